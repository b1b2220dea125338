import subprocess
import sys
from random import Random

import pytest
from fake_results import info, results, run, runs
from hypothesis import given, settings
from hypothesis import strategies as st
from project import ROOT

from loopscore.results.gate import gate_fails
from loopscore.results.rows import TaskInfo
from loopscore.results.summary import summarize
from loopscore.results.verdicts import compare, is_settled, runs_needed_for_gate


def found(all_runs, metric="overall", **options):
    return compare(results(all_runs, **options), [metric])[-1]


def rounds(outcomes, run_count, first=1, look=None):
    """Interleaved as a real run is, with what is left up to run_count pending."""
    look = look or f"{run_count}-early-all"
    return [
        run(name, "main", repeat, (own[repeat - first :] or ["pending"])[0], look=look)
        for repeat in range(first, run_count + 1)
        for name, own in outcomes.items()
    ]


def test_three_runs_of_one_task_never_name_a_winner_and_say_what_would():
    overall = found(runs("a", [0] * 3) + runs("b", [1] * 3))
    assert (overall.verdict, overall.difference, overall.detectable) == ("inconclusive", 1, None)
    needed = overall.run_count_needed
    assert overall.more_runs == 2 * (needed - 3)
    assert found(runs("a", [0] * needed) + runs("b", [1] * needed)).verdict == "better"


def test_more_is_better_for_scores_and_worse_for_amounts():
    all_runs = runs("a", [0] * 6) + runs("b", [1] * 6, tokens=2000, seconds=5.0)
    verdicts = {each.metric: (each.verdict, each.relative) for each in compare(results(all_runs))}
    assert verdicts == {
        "overall": ("better", None),
        "passRate": ("better", None),
        "tokens": ("worse", 1),
        "cost": ("worse", 1),
        "seconds": ("better", -0.5),
    }


def test_an_easy_task_that_only_one_side_ran_gives_it_no_lead():
    overall = found(runs("a", [0] * 9) + runs("b", [0] * 9) + runs("b", [1] * 9, "easy"))
    assert (overall.verdict, overall.difference, overall.left_out) == ("inconclusive", 0, 9)


@pytest.mark.parametrize(
    ("count", "verdict"), [(5, "inconclusive"), (40, "inconclusive"), (100, "equivalent")]
)
def test_equivalence_takes_enough_runs_to_rule_out_rare_failures(count, verdict):
    assert found(runs("a", [1] * count) + runs("b", [1] * count), margin=0.05).verdict == verdict


def test_equivalence_allows_for_the_task_with_the_widest_range():
    data = results([each for v in "ab" for t in "xy" for each in runs(v, [1] * 50, t)], margin=0.05)
    assert compare(data)[0].verdict == "equivalent"
    data.tasks[0] = TaskInfo("x", (-10, 10))
    assert compare(data)[0].verdict == "inconclusive"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 10**9))
def test_interval_and_verdict_agree_and_the_order_of_runs_does_not_matter(seed):
    random = Random(seed)
    count, noise = random.choice([1, 2, 4, 7, 15]), random.choice([0, 0.01, 1])
    tasks, margin = "xyz"[: random.randint(1, 3)], random.choice([None, 0.3])
    all_runs = []
    for variant in "abcd"[: random.randint(2, 4)]:
        skill = random.choice([0, 0.5, 0.6, 1])
        for task in tasks:
            for repeat in range(1, random.choice([count, count, random.randint(1, count)]) + 1):
                score = abs((random.random() < skill) - noise * random.random())
                tokens = int(1000 * skill * random.lognormvariate(0, 2 * noise))
                all_runs.append(run(variant, task, repeat, score, tokens=tokens, seconds=skill + score))
    data = results(all_runs, margin=margin)
    comparisons = compare(data)
    for each in comparisons:
        for estimate in (each, *each.tasks.values()):
            low, high = (estimate.low, estimate.high)
            low, high = -1e99 if low is None else low, 1e99 if high is None else high
            assert low - 1e-6 <= estimate.difference <= high + 1e-6
            if estimate.verdict == "equivalent":
                assert -margin < low <= high < margin
            else:
                up, down = (
                    ("better", "worse") if each.metric in ("overall", "passRate") else ("worse", "better")
                )
                assert estimate.verdict == (up if low > 0 else down if high < 0 else "inconclusive")
        if each.relative is not None:
            excludes_zero = each.relative_low > 0 or (each.relative_high or 0) < 0
            assert excludes_zero == (each.verdict != "inconclusive")
    random.shuffle(data.runs)
    assert compare(data) == comparisons


@pytest.mark.parametrize(("count", "spread"), [(5, 0.2), (12, 1.0)])
def test_the_interval_on_a_saving_usually_holds_the_true_one(count, spread):
    random = Random(count)

    def side(name, scale):
        amounts = (scale * random.lognormvariate(0, spread) for _ in range(count))
        return [run(name, "main", n, 1, seconds=amount) for n, amount in enumerate(amounts, 1)]

    intervals = [found(side("a", 100) + side("b", 60), "seconds") for _ in range(300)]
    assert sum(each.relative_low <= -0.4 <= (each.relative_high or 1e9) for each in intervals) >= 0.94 * 300


def test_rival_variants_raise_the_bar_and_decided_ones_lower_it_again():
    base = runs("a", [0] * 4)
    assert found(base + runs("b", [1] * 4)).verdict == "better"
    assert found(base + runs("c", [0] * 4) + runs("b", [1] * 4)).verdict == "inconclusive"
    assert found(base + runs("c", [1] * 20) + runs("b", [1] * 4)).verdict == "better"


def test_a_task_differs_only_where_the_whole_does():
    def tasks(other):
        sides = runs("a", [0] * 8, "x") + runs("b", [1] * 8, "x") + runs("a", [other] * 8, "y")
        return {name: each.verdict for name, each in found(sides + runs("b", [0] * 8, "y")).tasks.items()}

    assert tasks(other=0) == {"x": "better", "y": "inconclusive"}
    assert tasks(other=1) == {"x": "inconclusive", "y": "inconclusive"}


def test_runs_added_after_a_look_need_stronger_evidence():
    a, b = [0] * 8 + [1] * 2, [1] * 8 + [0] * 2
    assert found(rounds({"a": a, "b": b}, 10, look="10-fixed-all")).verdict == "better"
    first = rounds({"a": a, "b": b}, 5, look="5-fixed-all")
    again = found(first + rounds({"a": a[5:], "b": b[5:]}, 10, first=6, look="10-fixed-all"))
    assert (again.look, again.verdict) == (2, "inconclusive")


def test_a_look_that_could_not_give_a_verdict_costs_nothing():
    outcomes = {"a": [0] * 3, "b": [1] * 3}
    all_runs = rounds(outcomes, 3, look="3-fixed-all") + rounds(outcomes, 4, first=4, look="4-fixed-all")
    assert (found(all_runs).look, found(all_runs).verdict) == (1, "better")


def test_a_baselines_own_history_is_no_look_at_a_new_variant():
    old = runs("a", [0] * 5, look="5-fixed-all") + runs("a", [0] * 5, first=6, look="10-fixed-all")
    assert found(old + runs("b", [1] * 10, look="10-fixed-all")).look == 1


@pytest.mark.parametrize(
    ("passes", "missing", "verdict"),
    [(5, "error", "withheld"), (5, "pending", "withheld"), (5, "skipped", "better"), (20, "error", "better")],
)
def test_missing_runs_withhold_a_verdict_only_if_they_could_change_it(passes, missing, verdict):
    overall = found(runs("a", [0] * passes + [missing]) + runs("b", [1] * passes + [missing]))
    assert (overall.verdict, overall.difference) == (verdict, 1)
    assert (overall.low is None) == (verdict == "withheld")


def test_a_side_with_only_errors_withholds_every_metric():
    comparisons = compare(results(runs("a", [1] * 3) + runs("b", ["error"] * 3)))
    assert {(each.verdict, each.difference) for each in comparisons} == {("withheld", None)}


def test_two_versions_of_one_command_are_withheld_with_the_price_of_redoing_the_older():
    all_runs = runs("a", [0] * 5, version="1.0", tokens=20_000) + runs("b", [1] * 5, version="1.1")
    assert found(all_runs).verdict == "withheld"
    assert "--rerun stale redoes the 5 older runs for about $1.00" in found(all_runs).reason
    assert found(all_runs, variants=[info("a", cmd="other"), info("b", "a")]).verdict == "better"


def test_tokens_guessed_from_text_are_not_compared_with_counted_ones():
    guessed = runs("b", [1] * 6, tokens=10, estimated=True)
    assert found(runs("a", [1] * 6) + guessed, "tokens").difference is None
    alike = found(runs("a", [1] * 6, estimated=True) + guessed, "tokens")
    assert (alike.verdict, alike.estimated) == ("better", True)
    cut_short = found(
        runs("a", [1] * 6) + runs("b", [1] * 6, tokens=9000, estimated=True, partial=True), "tokens"
    )
    assert (cut_short.verdict, cut_short.estimated) == ("worse", True)


def test_early_stopping_waits_for_every_variant():
    outcomes = {"a": [0] * 8, "b": [1] * 8}
    assert is_settled(results(rounds(outcomes, 40), stopEarly=True))
    assert not is_settled(results(rounds(outcomes | {"c": [0, 1, 0, 0] * 2}, 40), stopEarly=True))


@pytest.mark.parametrize("outcomes", [{"a": [], "b": []}, {"a": [1] * 30}, {"a": [0] * 9, "b": [1] * 8}])
def test_nothing_is_settled_without_runs_without_a_rival_or_in_mid_round(outcomes):
    assert not is_settled(results(rounds(outcomes, 40), stopEarly=True))


def test_early_stopping_gives_up_on_a_tie_unless_equivalence_is_in_reach():
    tie = rounds({"a": [1] * 20, "b": [1] * 20}, 40)
    assert is_settled(results(tie, stopEarly=True))
    assert not is_settled(results(tie, stopEarly=True, margin=0.2))


def test_the_verdict_that_stopped_the_runs_is_the_one_reported():
    random, verdicts = Random(3), set()
    for _ in range(12):
        outcomes = {"a": [], "b": []}
        while not is_settled(data := results(rounds(outcomes, 30), stopEarly=True)):
            outcomes["a"].append(float(random.random() < 0.1))
            outcomes["b"].append(float(random.random() < 0.95))
        for each in data.runs:
            each.status = each.status.replace("pending", "skipped")
        verdicts.add(summarize(data).verdict)
    assert verdicts == {"better"}


@pytest.mark.parametrize(
    ("variants", "tasks", "stop_early", "needed"),
    [("ab", "x", False, 4), ("abc", "x", False, 5), ("ab", "x", True, 5), ("ab", "xy", False, None)],
)
def test_a_gate_that_cannot_fire_names_the_run_count_with_which_it_can(variants, tasks, stop_early, needed):
    def made(count, outcome):
        look = f"{count}-{'early' if stop_early else 'fixed'}-all"
        cells = (runs(v, [outcome(v)] * count, t, look=look) for v in variants for t in tasks)
        return results([each for cell in cells for each in cell], stopEarly=stop_early)

    def fires(count):
        return gate_fails(summarize(made(count, lambda variant: float(variant != "b"))), "worse")

    assert runs_needed_for_gate(made(3, lambda _: "pending")) == needed
    assert fires(needed or 3)
    assert not (needed and fires(needed - 1))


@pytest.mark.parametrize(
    ("outcomes", "verdict", "failing"),
    [
        ([[0], [1]], "better", set()),
        ([[1], [0], [1]], "worse", {"worse", "unproven"}),
        ([[0], [1], [0]], "inconclusive", {"unproven"}),
        ([[0], ["error"]], "withheld", {"unproven"}),
        ([[1]], "none", {"unproven"}),
    ],
)
def test_the_gate_reads_the_weakest_verdict_on_overall(outcomes, verdict, failing):
    summary = summarize(results([each for n, own in enumerate(outcomes) for each in runs(f"v{n}", own * 6)]))
    assert summary.verdict == verdict
    assert {gate for gate in ("worse", "unproven") if gate_fails(summary, gate)} == failing


def test_the_simulation_runs():
    script = ROOT / "measurements" / "verdicts.py"
    done = subprocess.run([sys.executable, script, "1"], capture_output=True, text=True)
    assert (done.stderr, done.stdout.count("\n|---")) == ("", 3)
