from collections import Counter
from random import Random

import pytest
from fake_results import results, run

from loopscore.measures.base import RuleInfo
from loopscore.results.rounds import next_keys, skip_needless
from loopscore.results.summary import summarize


def played(score, variants="ab", tasks=1, count=40, rules=None, **options):
    """Runs a benchmark round by round. `score` takes a variant, a task's number and a repeat."""
    last = dict.fromkeys(variants, count) | {"a": max(count, options.get("baselineRuns", 0))}
    cells = [(v, t, n) for v in variants for t in range(tasks) for n in range(1, last[v] + 1)]
    made = {}
    while True:
        rows = [made.get((v, t, n)) or run(v, f"t{t}", n, "pending") for v, t, n in cells]
        data = results(rows, runCount=count, stopEarly=True, **options)
        data.rules = [RuleInfo(name="rule", required=True, part=None)] if rules else []
        skip_needless(data)
        keys = next_keys(data, {row.key for row in made.values()})
        due = [cell for cell, row in zip(cells, rows, strict=True) if row.key in keys and cell not in made]
        if not due:
            assert all(row.status != "pending" for row in rows)
            return summarize(data), Counter((v, t) for v, t, _ in made)
        for v, t, n in sorted(due, key=lambda cell: cell[2]):
            kept = {"rule": rules(v, n)} if rules else {}
            made[v, t, n] = run(v, f"t{t}", n, score(v, t, n), look=f"{count}-early-all", rules=kept)


def verdicts(summary):
    return {each.variant: each.verdict for each in summary.comparisons if each.metric == "overall"}


def test_a_decided_variant_stops_while_a_close_one_goes_on():
    summary, made = played(lambda v, t, n: {"a": n % 5 > 0, "b": 0, "c": 1}[v], "abc")
    assert verdicts(summary)["b"] == "worse"
    assert made["b", 0] < 15 < made["c", 0] == made["a", 0]


def test_a_tie_is_given_up_unless_no_worse_is_in_reach():
    summary, made = played(lambda *_: 1)
    assert (summary.verdict, made["b", 0]) == ("inconclusive", 10)
    assert played(lambda *_: 1, margin=0.2)[0].verdict == "equivalent"


def test_no_worse_does_not_stop_a_variant_that_is_heading_for_better():
    assert played(lambda v, t, n: float(v == "b" or n % 2), margin=0.3)[0].verdict == "better"


def test_the_last_round_needs_hardly_more_evidence_than_a_fixed_run_count():
    summary, made = played(lambda v, t, n: float(v == "b"), count=4)
    assert (summary.verdict, made["b", 0]) == ("better", 4)
    assert 0.03 < summary.comparisons[0].level < 0.04


def test_tasks_that_never_vary_rest_after_a_third_of_the_rounds():
    summary, made = played(lambda v, t, n: float(t % 2 if t > 1 else v == "b"), tasks=10, count=9)
    assert (summary.verdict, summary.comparisons[0].rested) == ("better", 8)
    assert made["b", 5] == made["a", 5] == 3 < made["b", 0]
    assert summary.comparisons[0].difference == pytest.approx(2 / 10)
    assert any("rested 8 tasks" in note for note in summary.notes)


def test_resting_tasks_wake_before_a_verdict_that_they_may_undo():
    def score(variant, task, repeat):
        """Two tasks are fixed, and each other one now fails one run in six: the means are equal."""
        return float(variant == "b" if task < 2 else variant == "a" or (task + repeat) % 6 > 0)

    summary, _ = played(score, tasks=14, count=6)
    assert summary.verdict == "inconclusive"


@pytest.mark.parametrize(("tasks", "margin"), [(10, 0.01), (9, None)])
def test_no_task_rests_with_a_margin_or_among_few(tasks, margin):
    _, made = played(lambda v, t, n: float(t > 0 or v == "b"), tasks=tasks, count=9, margin=margin)
    assert len(set(made.values())) == 1


def test_a_larger_baseline_runs_whole_and_spares_the_variant():
    def score(variant, task, repeat):
        return float(repeat % 4 > 0 if variant == "b" else repeat % 4 == 1)

    (_, equal), (summary, made) = played(score, count=30), played(score, count=30, baselineRuns=90)
    assert (summary.verdict, made["a", 0]) == ("better", 90)
    assert made["b", 0] < equal["b", 0]


def test_a_tie_on_overall_goes_on_while_a_required_rule_may_be_found_broken():
    summary, made = played(lambda *_: 1, rules=lambda v, n: v == "a" or n % 3 > 0)
    assert (summary.comparisons[-1].verdict, made["b", 0] > 11) == ("worse", True)


def test_an_error_holds_up_no_round():
    summary, _ = played(lambda v, t, n: "error" if (v, n) == ("b", 2) else float(v == "b"))
    assert (summary.verdict, summary.counts.errors) == ("better", 1)


def test_a_round_that_was_cut_short_is_finished():
    rows = [run(v, "t", n, "pending") for v in "ab" for n in range(21, 41)]
    rows += [run(v, "t", n, float(v == "b"), look="40-early-all") for v in "ab" for n in range(1, 20)]
    rows += [run("b", "t", 20, 1, look="40-early-all"), lacking := run("a", "t", 20, "pending")]
    keys = next_keys(results(rows, stopEarly=True))
    assert [row for row in rows if row.key in keys and row.status == "pending"] == [lacking]


def test_a_paid_run_that_lacks_a_score_is_scored_before_any_agent_starts():
    rows = [run(v, "t", n, "pending") for v in "ab" for n in range(1, 6)]
    rows[3].agent = run("a", "t", 4, 1).agent
    assert next_keys(results(rows, stopEarly=True)) == {rows[3].key}


@pytest.mark.parametrize("seed", range(6))
def test_rounds_end_with_no_verdict_withheld_and_none_beyond_run_count(seed):
    random = Random(seed)
    chances = {(v, t): random.choice([0, 1, 1, 0.5]) for v in "abc" for t in range(5)}
    summary, made = played(
        lambda v, t, n: float(random.random() < chances[v, t]), "abc", 5, 8, baselineRuns=seed % 2 * 12
    )
    assert "withheld" not in verdicts(summary).values()
    assert max(count for (variant, _), count in made.items() if variant != "a") <= 8


def test_a_verdict_that_rests_on_one_task_wakes_the_others():
    def score(variant, task, repeat):
        return float(variant == "b" if task == 0 else (variant, repeat) != ("b", 5) or task > 6)

    summary, made = played(score, tasks=10, count=6)
    assert (summary.verdict, set(made.values())) == ("inconclusive", {5})


def test_more_runs_leaves_out_the_variants_that_would_stay_stopped():
    summary, made = played(lambda v, t, n: {"a": n % 2, "b": n % 4 > 0, "c": 0}[v], "abc", count=24)
    found = summary.comparisons[0]
    assert (verdicts(summary), found.at_most) == ({"b": "inconclusive", "c": "worse"}, True)
    assert found.more_runs == 2 * found.run_count_needed - made["a", 0] - made["b", 0]
