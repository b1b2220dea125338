import csv
import io
import json
import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import pytest
from fake_results import info, results, run, runs
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from project import Project

from loopscore.figures import alike, dollars, number, percent
from loopscore.measures.answer import AnswerMeasure
from loopscore.measures.base import RuleInfo
from loopscore.measures.grading import Grade
from loopscore.records import Scored
from loopscore.results import wording
from loopscore.results.history import with_latest
from loopscore.results.models import Summary, read_summary
from loopscore.results.rows import Spend
from loopscore.results.summary import summarize
from loopscore.store import Store
from loopscore.text import one_line, printable
from loopscore.views import history
from loopscore.views.files import write_reports
from loopscore.views.listed import as_csv
from loopscore.views.templating import markdown, render
from loopscore.views.terminal import print_summary

NASTY = "[bold]x[/] \x1b[2J\x9b\x00\u202e <b>@ada</b> | #12 ]]> `*"
GITHUB = MarkdownIt().enable(["table", "strikethrough"])


@pytest.fixture
def reported(tmp_path, capsys, monkeypatch):
    """Every report's text, by file name."""
    monkeypatch.setenv("COLUMNS", "80")

    def report(all_runs, **options):
        data = results(all_runs, tmp_path, **options)
        summary = summarize(data)
        write_reports(data.store, summary)
        print_summary(summary, verbose=True)
        files = {path.name: path.read_text() for path in tmp_path.iterdir()}
        return files | {"terminal": capsys.readouterr().out}

    return report


def says(texts, phrase):
    page = re.sub(r'<span class="tag ">([^<]*)</span>', r"(\1)", texts["report.html"].partition("<script")[0])
    return all(
        phrase in " ".join(unescape(text).split()) for text in (texts["terminal"], texts["summary.md"], page)
    )


def answered(correctness, missed=()):
    figures = {"correctness": correctness, "precision": 1, "file_coverage": 0.5, "symbol_coverage": 0.25}
    result = Grade(**figures, missed=list(missed), extra=[]).as_measurement()
    result.type = "answer"
    return [Scored(name="Answer", hash="a", value=correctness, passed=not missed, result=result)]


def test_the_summary_opens_with_the_decision_and_marks_the_baseline_and_the_choice(reported):
    texts = reported(runs("plain", [0] * 8) + runs("terse", [1] * 8))
    assert texts["summary.md"].startswith("Use terse: it passes 100% against 0%")
    assert texts["terminal"].splitlines()[1].startswith("Use terse: it passes 100% against 0%")
    assert says(texts, "The lead of terse is unlikely to be luck; the tasks are too few")
    assert texts["summary.md"].partition("|")[0].count("to +1.00") == 1
    assert "| plain (baseline) | 0% |  | $0.010 | – |" in texts["summary.md"]
    assert "| terse (choice) | 100% | better | $0.010 | $0.010 |" in texts["summary.md"]
    columns = "Agent | Variant | Model | Overall | LLM Judge | Checks | Time (s) | Tokens | Lines | Est. cost"
    assert f"| {columns} | Runs | Pass rate | Complexity |" in texts["summary.md"]


def test_money_that_stands_together_has_one_precision(reported):
    assert list(map(alike(dollars, [0.12, 0.0684, None, 0]), [0.12, 0.0684])) == ["$0.120", "$0.068"]
    cheap = [run("b", "main", n, 1, cost=0.03 + n / 100) for n in range(1, 7)]
    text = reported([run("a", "main", n, 1, cost=0.12 + n / 80) for n in range(1, 7)] + cheap)["summary.md"]
    assert "| $0.164 |" in text and "| $0.065 |" in text
    (comparison,) = (line for line in text.splitlines() if "| Cost |" in line)
    assert [len(decimals) for decimals in re.findall(r"\$0\.(\d+)", comparison)] == [3, 3, 3]


def test_each_rule_has_its_rate_and_verdict_and_each_check_its_rate(busy):
    kept = {each.name: percent(each.rules["runs the tests"]) for each in busy.variants}
    text, page = ((busy.folder / name).read_text() for name in ("summary.md", "report.html"))
    rates = "{plain} | {agents-md} (better) | {terse-skill} (inconclusive)".format_map(kept)
    assert f"| runs the tests | {rates} |" in text
    assert f'runs the tests, agents-md: {kept["agents-md"]} (better)"' in page
    assert "| Lint is clean | 100% | 100% | 100% | 100% |" in text
    assert "rule:runs the tests" in (busy.folder / "runs.csv").read_text().partition("\n")[0]


def test_the_total_of_the_questions_leaves_out_other_tasks(reported):
    unasked = AnswerMeasure(type="answer", expected=["parse"]).grade("load").as_measurement()
    unasked.type = "answer"
    wrong = [Scored(name="Answer", hash="a", value=0, passed=False, result=unasked)]
    text = reported(runs("a", [1, 1], "coding") + runs("a", [0, 0], "question", measures=wrong))["summary.md"]
    assert re.findall(r"\| Total \| a \| (\S+)", text) == ["0/2", "0/2"]
    assert "Files" not in text and "Symbols" not in text


def test_hard_questions_stand_apart_and_amounts_lead_where_the_control_passes_everything(tmp_path):
    all_runs = [
        run(variant, task, n, 1, measures=answered(1), tokens=tokens + n)
        for variant, tokens in (("control", 2000), ("indexed", 1000))
        for task in ("easy", "easy too", "tricky")
        for n in (1, 2, 3)
    ]
    data = results(all_runs, tmp_path)
    data.tasks[2] = replace(data.tasks[2], hard=True)
    summary = summarize(data)
    text = render("summary.md", summary)
    assert text.startswith(markdown(summary.ceiling)) and text.count(markdown(summary.ceiling)) == 1
    assert "| Variant | Tokens | Est. cost | Time (s) | Pass rate |" in text and "| 1,002 (-50%) |" in text
    assert "| Hard questions | indexed | 3/3 |" in text and "| Other questions | indexed | 6/6 |" in text
    assert text.index("| tricky (hard, always passes) |") < text.index("| easy (always passes) |")


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'=+-@;,"\t\r\n a1', "＝"]), min_size=1).map("".join))
def test_no_text_in_the_spreadsheet_is_a_formula(text):
    made = run(text, text, 1, "error", message=text, failed_tests=[text, text])
    written = as_csv(Summary.model_construct(runs=[made], rules=[]))
    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(written), delimiter=separator) for cell in row]
        assert not any(cell.lstrip().startswith((*"=+-@", "＝")) for cell in cells)


def test_the_spreadsheet_has_a_row_for_each_run_and_leaves_the_unknown_empty(reported):
    first, second = csv.DictReader(
        io.StringIO(
            reported([run("a", "x", 1, 0, complexity=-2), *runs("a", ["error", "skipped"], "x", 2)])[
                "runs.csv"
            ]
        )
    )
    columns = ("variant", "repeat", "passed", "cost", "total_tokens", "complexity")
    assert [first[name] for name in columns] == ["a", "1", "false", "0.01", "1000", "-2"]
    assert [second[name] for name in columns] == ["a", "2", "", "", "", ""]


def test_summary_json_has_the_promised_keys_and_null_for_the_unknown(reported, tmp_path):
    data = json.loads(
        reported(runs("a", [1, "error"], attempt=None, cost=None) + runs("b", [1], folder=tmp_path))[
            "summary.json"
        ]
    )
    promised = {
        "variants": "name agent model runs errors overall judge checks passRate seconds tokens lines",
        "runs": "variant task repeat status reused dir passed overall judge checks tokens toolCalls",
        "comparisons": "variant baseline metric difference low high verdict",
    }
    assert all(set(keys.split()) <= data[part][0].keys() for part, keys in promised.items())
    assert (data["format"], data["benchmark"], data["baseline"]) == (1, "demo", "a")
    assert (data["variants"][0]["cost"], data["runs"][1]["overall"], data["runs"][1]["tokens"]) == (None,) * 3
    assert (data["runs"][0]["tokens"]["total"], data["runs"][2]["dir"][:5]) == (1000, "runs/")


def test_the_markdown_needs_nothing_but_summary_json(reported, tmp_path):
    texts = reported(runs("a", [0, 1, "error"], "x") + runs("b", [1] * 3, "x") + runs("b", [1], "y"))
    assert render("summary.md", read_summary(tmp_path / "summary.json")) == texts["summary.md"]


def test_tasks_weigh_equally_and_errors_are_no_zeros():
    variant = summarize(results(runs("a", [1, 1, 1], "x") + runs("a", [0, "error", "error"], "y"))).variants[
        0
    ]
    assert (variant.overall, variant.pass_rate, variant.runs, variant.errors) == (0.5, 0.5, 4, 2)
    assert variant.pass_at_k is None


def test_pass_at_k_and_the_tasks_that_tell_nothing():
    outcomes = {"easy": [1] * 5, "hard": [0] * 5, "mixed": [1, 1, 1, 1, 0], "rare": [1, 0, 0, 0, 0]}
    tasks = summarize(
        results([r for v in "ab" for t, own in outcomes.items() for r in runs(v, own, t)])
    ).tasks
    assert [task.always for task in tasks] == ["passes", "fails", None, None]
    figures = [(task.variants["a"].pass_at_k, task.variants["a"].pass_all_k) for task in tasks]
    assert figures == [(1, 1), (0, 0), (1, 0.4), (0.6, 0)]


def test_a_mean_of_some_runs_an_estimate_and_the_cost_source_are_marked(reported):
    texts = reported(runs("a", [1, 1], estimated=True) + runs("a", [1], first=3, cost=None))
    assert says(texts, "≈$0.010 (2 of 3 runs)") and says(texts, "≈1,000")
    assert says(texts, "≈ is estimated") and says(texts, "Cost source: pricing")


def test_a_mean_of_tokens_says_when_some_runs_have_none(reported):
    first, second = runs("a", [1, 1], "x", measures=answered(1))
    second.tokens = None
    text = reported([first, second, *runs("a", [1], "y", measures=answered(1))])["summary.md"]
    rows = [line for line in text.splitlines() if line.startswith(("| a |", "| Total |"))]
    assert len(rows) == 3 and all("| 1,000 (2 of 3 runs) |" in row for row in rows)


def test_the_judges_cost_stands_apart(reported):
    texts = reported(runs("a", [1], judge=0.9, judge_cost=0.5))
    assert says(texts, "Judge cost") and says(texts, "$0.50") and says(texts, "$0.010")


@pytest.mark.parametrize(
    ("spend", "text"),
    [
        (Spend(), "$0.00"),
        (Spend.of([None, None]), "an unknown amount"),
        (Spend(dollars=1.5, known=3, unknown=2), "at least $1.50 (2 without a price)"),
    ],
)
def test_an_unknown_spend_is_never_zero(spend, text):
    data = results(runs("a", [1]))
    data.spent.agents = spend
    assert wording.bill(summarize(data).spent) == text


def test_rounding_never_turns_a_little_into_none_or_most_into_all():
    assert [percent(share) for share in (0, 0.001, 0.996, 0.9999, 1)] == [
        *("0%", "0.1%", "99.6%", "99.99%", "100%")
    ]
    assert number(0.1 + 0.2 - 0.3) == "0.00"
    assert (dollars(0.00002), number(-0.004)) == ("$0.000020", "-0.004")


def test_questions_servers_and_skills_are_in_every_report(reported):
    served = {"mcp_servers": ("index",), "skills": {"terse": "terse"}}
    calls = {"tool_calls": {"index/find": 2, "bash": 1}, "skills_opened": ["terse"], "prepare_seconds": 75.0}
    texts = reported(
        [
            run("control", "callers", 1, 0.5, measures=answered(0.5, ["load_config"])),
            run("control", "callees", 1, 0, measures=answered(0, ["parse"]), status="timeout"),
            run("indexed", "callers", 1, 1, measures=answered(1), **calls),
            run("indexed", "callees", 1, 0, measures=answered(0, ["parse"]), skills_opened=[]),
            run("unused", "callers", 1, 1, measures=answered(1)),
        ],
        variants=[info("control"), info("indexed", "control", **served), info("unused", "control", **served)],
    )
    for phrase in (
        "index/find ×2",
        "load_config",
        "unused never called its server index",
        "indexed opened the skill terse in 1 of 2 runs",
        "indexed: prepare took 75.0 s",
        "control: 1 run timed out, on callees",
        "unused is scored on 1 of the 2 tasks",
    ):
        assert says(texts, phrase), phrase
    assert "unused opened" not in texts["summary.md"]
    assert "| indexed | control | callers | none | 1 task |" in texts["summary.md"]
    assert "| Total | control | 0/2 | 25% | 100% | 50% | 25% | 1,000 | 10.0 |" in texts["summary.md"]
    assert max(map(len, texts["terminal"].splitlines()[:-1])) <= 80  # the last is a path, which stays whole


def test_failed_calls_stand_beside_the_calls_of_a_server(reported):
    made = run("a", "main", 1, 1, tool_calls={"index/find": 3, "index/list": 1})
    made.agent.conversation.failed_calls = {"index/find": 2}
    text = reported([made])["summary.md"]
    assert "| index/find | 3 (2 failed) |" in text and "| index/list | 1 |" in text


def test_against_a_ref_shows_unchanged_new_and_age_and_counts_shared_runs_once(reported):
    shared = [
        run(name, "main", n, 1, key=f"same-{n}", reused=True) for name in ("a@main", "a") for n in (1, 2)
    ]
    variants = [info("a@main", at_ref=True), info("a", "a@main"), info("b")]
    texts = reported(shared + runs("b", [1, 0]), variants=variants, against="main")
    assert json.loads(texts["summary.json"])["verdict"] == "unchanged"
    for phrase in (
        "a is unchanged from a@main",
        "it is new since main",
        "4 runs scored (2 reused)",
        "days old",
    ):
        assert says(texts, phrase), phrase


def test_junit_has_a_case_for_each_selected_run(reported):
    all_runs = runs("a", [1, 0, "error", "pending", "skipped"]) + runs(
        NASTY, ["error"], message=NASTY + "\udcff"
    )
    first, second = ElementTree.fromstring(reported(all_runs)["junit.xml"])
    assert [[part.tag for part in case] for case in first.iter("testcase")] == [
        *([], ["failure"], ["error"], ["skipped"])
    ]
    assert [first.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "1"]
    assert second.get("name") == printable(NASTY)


def test_names_and_messages_cannot_steer_a_terminal(reported):
    shown = reported(runs("a", [1]) + runs(NASTY, [1, "error"], message=NASTY))["terminal"]
    assert "[bold]x[/]" in shown and "[2J" not in shown
    assert all(line.isprintable() for line in shown.splitlines())


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from([*"\\`*_[]()<>|~&#!-+=.:@$ \na1", "amp;", "http://", "<b>"])).map("".join))
@example("1. x")
@example("snake_case __bold__ ![a](b)")
def test_any_text_stays_text_in_markdown(text):
    for document in (f"{markdown(text)}\n", f"- {markdown(text)}\n", f"| a |\n|---|\n| {markdown(text)} |\n"):
        inline = [token for token in GITHUB.parse(document) if token.type == "inline"]
        parts = inline[-1].children if inline else []
        assert {part.type for part in parts} <= {"text"}
        assert "".join(part.content for part in parts).replace("\u200b", "") == one_line(text)


@pytest.mark.parametrize(
    "link", ["@ada", "#12", "GH-12", "https://a.example", "www.a.example", "a@b.example"]
)
def test_mentions_references_and_links_are_broken_up(link):
    assert link not in GITHUB.render(markdown(f"see {link}"))


def test_a_benchmark_with_nothing_scored_still_reports(reported):
    assert says(reported(runs("a", ["pending"]) + runs("b", ["pending"])), "2 pending runs could change it")
    assert says(reported(runs("a", ["skipped"])), "No run was selected")


def test_the_scoreboard_survives_a_damaged_summary(reported, tmp_path, tmp_path_factory):
    reported(runs("a", [0] * 5) + runs("b", [1] * 5))
    project = Project(tmp_path_factory.mktemp("user"))
    project.benchmark()
    project.write("demo.bench.yaml", (project.folder / "b.bench.yaml").read_text())
    project.write("results/b/summary.json", "{")
    project.write("results/demo/summary.json", (tmp_path / "summary.json").read_text())
    complaint, _, *rows = project.cli("scoreboard").splitlines()
    assert [row.split()[:4] for row in rows] == [
        ["demo", "a", "baseline", "0.00"],
        ["demo", "b", "better", "1.00"],
    ]
    assert "summary.json is not a readable summary" in complaint


def test_a_cause_or_test_that_a_variant_could_not_show_is_unknown_and_not_zero(reported):
    seen = {"habits": {"ran": []}, "causes": ["never-tested"], "failed_tests": ["test_x"]}
    all_runs = runs("seen", [0], "x", **seen) + runs("unseen", [0], "y") + runs("passes", [1], "x")
    text = reported(all_runs)["summary.md"]
    assert "| never ran the tests | 1 | – | 0 |" in text and "| test_x (x) | 1 | – | 0 |" in text


def test_a_rule_without_a_rate_or_a_required_one_without_a_verdict_says_why():
    def side(name, kept):
        return [run(name, "t", n, 1, rules={"blind": None, "vital": each}) for n, each in enumerate(kept, 1)]

    data = results(side("a", [True] * 8) + side("b", [True] + [None] * 7))
    data.rules = [RuleInfo(name="blind"), RuleInfo(name="vital", required=True)]
    blind, withheld = summarize(data).notes
    assert withheld == 'b: the verdict on the rule "vital" is withheld: 7 unknown figures could change it.'
    assert blind.startswith('No run of a, b shows whether it kept the rule "blind". A command')


def test_a_run_that_was_stopped_for_its_cost_is_not_said_to_have_timed_out():
    slow, dear = runs("a", [0, 0], status="timeout")
    dear.agent.conversation.overspent = True
    notes = summarize(results([slow, dear])).notes
    assert notes == ["a: 1 run timed out, on main.", "a: 1 run cost more than maxCostPerRun, on main."]


def test_a_colour_code_that_is_left_open_swallows_no_markup(reported):
    page = reported(runs("a", [1], tool_calls={"index/find\x1b[": 1}))["report.html"]
    assert "index/find\ufffd[</td>" in page


def test_the_history_marks_a_cost_that_is_estimated_or_of_some_runs(tmp_path):
    data = results(runs("a", [1, 1], estimated=True) + runs("a", [1], first=3, cost=None), tmp_path)
    (row,) = history.table(with_latest(data.store, summarize(data), tmp_path)).rows
    assert str(row["Cost"]) == "≈$0.010 (2 of 3 runs)"


def test_tests_and_habits_of_the_very_same_runs_are_said_once():
    def made(repeat, ran, *failed):
        return run("a", "t", repeat, float(not failed), habits={"ran": ran}, failed_tests=list(failed))

    all_runs = [made(1, ["ls", "pytest", "ruff"]), made(2, ["ls"], "x", "y", "z"), made(3, ["ls"], "z")]
    why = summarize(results(all_runs)).why
    assert [(each.title, each.count) for each in why.tests] == [("z", 2), ("x and 1 more", 1)]
    (contrast,) = why.contrasts
    assert contrast.sentence == "1 of 1 passing runs ran `pytest`, `ruff`, and 0 of 2 failing"


def test_the_history_shows_the_verdicts_on_rules(busy):
    rows = history.table(with_latest(Store(busy.folder), busy, busy.folder)).rows
    assert (rows[0]["Variant"], rows[0]["Rules"]) == ("agents-md", "1 better, 1 inconclusive")


def test_a_difference_in_time_that_the_means_do_not_give_says_why(reported):
    earlier = runs("a", [1] * 3, first=6, seconds=50)
    for each in earlier:
        each.agent.workspace.invocation = "earlier"
    texts = reported(runs("a", [1] * 5) + earlier + runs("b", [1] * 5, seconds=12))
    assert says(texts, "took turns on the same tasks, which leaves out 3 runs that the means have")
    assert "on some runs only</span>" in texts["report.html"]
