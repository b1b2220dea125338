import re

import pytest
from fake_results import results, run, runs

from loopscore.results.summary import summarize
from loopscore.views.terminal import print_summary


@pytest.fixture
def printed(capsys, monkeypatch):
    def lines(summary, columns=80, **how):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_summary(summary, **how)
        return capsys.readouterr().out.splitlines()

    return lines


def test_the_decision_comes_first_then_what_undermines_it_then_rules_and_causes(busy, printed):
    lines = printed(busy)
    assert len(lines) <= 40
    parts = [
        *(
            "Use agents-md",
            "$0.24 a run",
            "unlikely to be luck",
            "edited the test settings",
            "4 runs timed out",
        ),
        *("plain (baseline)", "agents-md (choice)", "runs the tests", "claimed success", "Report:"),
    ]
    assert sorted(parts, key=" ".join(lines).index) == parts


def test_verbose_has_the_rest(busy, printed):
    brief, whole = ("\n".join(printed(busy, 200, verbose=verbose)) for verbose in (False, True))
    for part in ("slug-collisions", "pass@3", "Interval"):
        assert part in whole.partition("Verdicts\n")[2]
    assert "pass@3" not in brief and "Lint is clean" in whole


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_a_crowded_summary_keeps_to_40_lines_and_says_that_there_is_more(printed, columns):
    names = [f"variant-{n}-with-a-rather-long-name" for n in range(30)]
    all_runs = [
        run(name, "main", n, 0, status="crashed", causes=["crashed"]) for name in names for n in (1, 2)
    ]
    lines = printed(summarize(results(all_runs)), columns)
    assert len(lines) <= 40
    assert max(map(len, lines[:-1])) <= columns  # the last is a path, which stays whole
    assert all(part in " ".join(lines) for part in ("Keep variant", "! variant", "… and", "Pass rate"))
    assert columns < 80 or re.search(r"No room for 2\d variants", " ".join(lines))


def test_empty_sections_are_left_out(printed):
    text = "\n".join(printed(summarize(results(runs("a", [1, 1])))))
    assert "a passed 2 of 2" in text
    assert not any(part in text for part in ("Rules", "Why runs", "Verdict", "Checks", "!", "\n\n\n"))
