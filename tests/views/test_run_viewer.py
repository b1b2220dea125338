"""The page's list of runs and its view of one, in Chromium."""

import pytest
from busy_results import ASSERTION, FAILED, LONG_TASK, busy_results, check, stored
from fake_results import info, page_of, run, runs
from model_server import Say, Shell
from real_clis import CLIS, agent_block, environment, serving

from loopscore.records import Hosts, Step
from loopscore.results.summary import summarize
from loopscore.views import evidence
from loopscore.views.files import write_reports


def listed(tab, count):
    """The rows' variants, once the search is over and has left this many."""
    tab.wait_for(
        f"/^{count} of \\d+ runs(?! Searching)/.test(document.querySelector('[role=status]')?.innerText)"
    )
    return tab.texts("td.variant")


def names(tab):
    return tab.texts(".names button")


def test_the_list_filters_sorts_and_keeps_both_in_its_address(tab, busy):
    tab.open(busy.folder / "report.html", "#runs")
    chosen = {
        "status": ("failed", lambda each: each.status == "completed" and not each.passed),
        "variant": ("plain", lambda each: each.variant == "plain"),
        "test": ("tests.test_weeks.test_first_week", lambda each: each.failed_tests),
        "cause": ("claimed-success", lambda each: "claimed-success" in each.causes),
        "rule": ("runs the tests", lambda each: not each.rules["runs the tests"]),
    }
    left = busy.runs
    for facet, (value, holds) in chosen.items():
        tab.enter(f"[name={facet}]", value)
        left = list(filter(holds, left))
        listed(tab, len(left))
    tab.click("th:nth-child(7) button")
    tab.wait_for("document.querySelector('[aria-sort=ascending]')?.innerText")
    tab.click("th:nth-child(7) button")
    tab.reload()
    tokens = sorted((each.tokens.total for each in left), reverse=True)
    assert tab.texts("[data-title=Tokens]") == [f"{count:,}" for count in tokens]


def test_a_search_reads_the_evidence_and_the_run_shows_what_was_found(tab, busy):
    tab.open(busy.folder / "report.html", "#runs")
    tab.enter("[type=search]", "$ pytest")
    tab.enter("[type=search]", "FROMISOCALENDAR(*")
    listed(tab, sum(each.passed for each in busy.runs))
    tab.click("td.task")
    assert tab.texts("mark")[0] == "fromisocalendar(*"


def test_a_run_has_an_address_and_neighbours_and_back_closes_it(tab, busy):
    tab.open(busy.folder / "report.html", "#runs?variant=big-model&status=timeout")
    tab.click("td.why")
    assert tab.texts(".outcome p") == ["Stopped at the 60 s limit.", "Passed."]
    tab.click("[aria-label='Next run']")
    tab.reload()
    assert (names(tab)[0], tab.texts(".pager span")) == ("big-model #2 timeout", ["2 of 4"])
    tab.click("[aria-label='Previous run']")
    assert names(tab)[0] == "big-model #1 timeout"
    tab.evaluate("history.back()")
    assert listed(tab, 4) == ["big-model"] * 4


def test_a_failed_run_opens_with_all_its_evidence_beside_a_passing_one(tab, busy):
    tab.open(busy.folder / "report.html", f"#run?variant=plain&task={LONG_TASK}")
    assert [name.split()[-1] for name in names(tab)] == ["failed", "passed"]
    assert ASSERTION in tab.texts(".outcome pre")[0]
    assert "$ grep -rn 'def parse_date' shop\nshop/dates.py:11:" in tab.texts(".steps")[0]
    assert tab.texts("#Answer b") == ["ISO week dates"] * 2
    assert tab.texts("#Diff summary")[0] == "shop/dates.py +3 −1"
    assert "tests/test_weeks.py .......F....." in tab.texts("#Checks pre")[0]  # its colour codes are gone
    assert "Cached input" in tab.texts("#Tokens")[0] and "CLI version\n1.0" in tab.texts("#Set-up")[0]
    assert "  50    " not in tab.texts(".steps")[0]
    tab.click(".steps pre button")
    assert "  50    " in tab.texts(".steps")[0]


def test_on_a_phone_both_names_stay_in_view_and_switch_between_the_runs(tab, busy):
    tab.open(busy.folder / "report.html", f"#run?variant=plain&task={LONG_TASK}", width=390)
    tab.texts(".steps")
    tab.click(".names button:last-child")
    tab.evaluate("scrollTo(0, 2000)")
    assert tab.texts(".outcome p") == ["Passed."] and len(names(tab)) == 2
    assert tab.evaluate("scrollY > 1000 && document.querySelector('.names').getBoundingClientRect().top > 0")


def test_hosts_and_unconfined_runs_show_in_the_summary_the_list_and_the_run(tab, tmp_path):
    sealed, loose = run("a", "main", 1, 1), run("a", "main", 2, 1)
    sealed.hosts = sealed.agent.hosts = Hosts(reached=["pypi.org"], refused=["example.com"])
    loose.unconfined = loose.agent.workspace.unconfined = True
    tab.open(page_of([sealed, loose], tmp_path))
    assert "1 run ran unconfined" in tab.texts(".warnings")[0]
    assert "| a | example.com | 0 | 1 |\n| a | pypi.org | 1 | 0 |" in (tmp_path / "summary.md").read_text()
    tab.evaluate("document.querySelector('[href$=\"host=pypi.org\"]').click()")
    listed(tab, 1)
    tab.click("td.task")
    tab.texts("#Set-up .pane:last-child dl")
    left, right = tab.texts("#Set-up dl")
    assert "Hosts reached\npypi.org\nHosts refused\nexample.com" in left and "Sandbox\nnone" in right
    assert tab.texts(".outcome .label") == ["unconfined"]


AGAINST = [info("a@main", at_ref=True), info("a", "a@main"), info("b@main", at_ref=True), info("b", "b@main")]


@pytest.mark.parametrize(
    ("outcomes", "variant", "shown"),
    [
        ({"a": ["pending", 1], "b": ["pending", 1]}, "b", ["b #2 passed", "a #2 passed"]),
        ({"a": ["pending"], "b": [1]}, "a", ["a #1 pending", "b #1 passed"]),
        ({"a": [1, 0]}, "a", ["a #2 failed", "a #1 passed"]),
        ({"a": [0]}, "a", ["a #1 failed"]),
        ({"a": [0], "b": [1], "c": [0]}, "c", ["c #1 failed", "b #1 passed"]),
        ({"a@main": [1], "a": [1], "b@main": [0], "b": [0]}, "b@main", ["b@main #1 failed", "b #1 failed"]),
        ({"a@main": [1], "a": [1], "b@main": [1], "b": [1]}, "b", ["b #1 passed", "b@main #1 passed"]),
    ],
)
def test_a_cell_opens_a_scored_run_beside_its_counterpart(tab, tmp_path, outcomes, variant, shown):
    against = {"variants": AGAINST, "against": "main"} if "a@main" in outcomes else {}
    all_runs = [each for name, own in outcomes.items() for each in runs(name, own)]
    tab.open(page_of(all_runs, tmp_path, **against))
    tab.click(f"#passes [aria-label*=', {variant}:']")
    assert names(tab) == shown


def test_a_run_that_both_sides_share_is_not_set_beside_itself(tab, tmp_path):
    shared = runs("a@main", [1, 1])
    both = shared + [each.model_copy(update={"variant": "a"}) for each in shared]
    tab.open(page_of(both, tmp_path, variants=AGAINST[:2], against="main"), "#run?variant=a")
    assert names(tab) == ["a #1 passed", "a@main #2 passed"]


def test_a_full_page_favours_failed_runs_and_keeps_every_failing_assertion(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "WHOLE_BYTES", 1)
    monkeypatch.setattr(evidence, "BRIEF_BYTES", 1)
    noise = "".join(f"building part {n}\n" for n in range(5000))
    all_runs = [
        run("a", "main", n, int(n == 1), tmp_path, measures=[check("Tests", n == 1)]) for n in (1, 2, 3)
    ]
    for each in all_runs:
        stored(each, [Step(kind="assistant", text="Looking.")], outputs={"Test": noise + FAILED + noise})
    page = page_of(all_runs, tmp_path)
    tab.open(page, "#run?run=a/main/3&beside=a/main/2&search=assert")
    brief, whole = tab.texts("#Checks pre")
    assert ASSERTION in brief and "bytes left out" in brief and whole.count("building part") == 10_000
    assert ["no room" in text for text in tab.texts("#Steps .pane")] == [True, False]
    tab.open(page, "#run?run=a/main/1")
    assert all_runs[0].dir in tab.texts("#Steps .pane")[0]


def test_evidence_is_packed_once_and_again_when_the_run_or_the_page_has_changed(tmp_path, monkeypatch):
    data, page = busy_results(tmp_path, tasks=1, repeats=2), tmp_path / "report.html"
    summary = summarize(data)
    write_reports(data.store, summary)
    first, read, original = page.read_bytes(), [], evidence._evidence
    monkeypatch.setattr(evidence, "_evidence", lambda run, *rest: read.append(run) or original(run, *rest))
    write_reports(data.store, summary)
    assert (page.read_bytes(), read) == (first, [])

    page.write_bytes(first[:-100])
    write_reports(data.store, summary)
    assert (page.read_bytes(), len(read)) == (first, 1)

    summary.runs[0].score_hash = "another"
    write_reports(data.store, summary)
    assert read[1:] == summary.runs[:1]


def test_each_real_clis_command_and_output_reach_the_page(tab, project):
    project.env = environment(project.root / "home") | {"TMPDIR": project.env["TMPDIR"]}
    command = "printf '\\033[32m%s\\033[0m\\n' sum-$((40 + 2))"
    with serving([Shell(command), Say("It is **done**.")]) as server:
        project.benchmark(
            variantDefaults={"query": "Add."},
            variants=[{"name": cli, "agent": agent_block(cli, server)} for cli in CLIS],
            options={"runCount": 1},
            measure=[{"type": "shell", "command": "true"}],
        )
        project.run()
    for cli in CLIS:
        tab.open(project.results / "report.html", f"#run?variant={cli}&beside=none")
        call, output = tab.texts(".steps .tool pre")
        assert call == f"$ {command}" and "sum-42" in output and "[32m" not in output, cli
        assert tab.texts("#Answer b") == ["done"]
