import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import product
from random import Random

import pytest
from fake_results import info, results, run, runs
from hypothesis import given, settings
from hypothesis import strategies as st
from project import ROOT
from releases import Release
from scipy import stats

from loopscore.measures.base import RuleInfo
from loopscore.records import Measurement, Scored, Tokens, Usage
from loopscore.results.gate import gate_fails
from loopscore.results.rows import TaskInfo
from loopscore.results.summary import summarize
from loopscore.results.verdicts import compare, runs_needed_for_gate
from loopscore.stats.intervals import t_score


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


@settings(derandomize=True, deadline=None, max_examples=80)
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
                assert estimate.verdict.replace("noWorse", "inconclusive") == (
                    up if low > 0 else down if high < 0 else "inconclusive"
                )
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


def test_tokens_guessed_from_text_give_no_verdict():
    guessed = runs("b", [1] * 6, tokens=10, estimated=True)
    assert found(runs("a", [1] * 6) + guessed, "tokens").difference is None
    alike = found(runs("a", [1] * 6, estimated=True) + guessed, "tokens")
    assert (alike.verdict, alike.estimated, alike.difference) == ("inconclusive", True, -990)


@pytest.mark.parametrize(("tokens", "verdict"), [(9000, "worse"), (10, "withheld")])
def test_a_count_that_was_cut_short_can_prove_dearer_but_not_cheaper(tokens, verdict):
    cut_short = runs("b", [1] * 6, tokens=tokens, estimated=True, partial=True)
    assert found(runs("a", [1] * 6) + cut_short, "tokens").verdict == verdict


def test_losing_the_counts_of_its_dear_runs_does_not_make_a_variant_cheaper():
    def side(name, **dear):
        return runs(name, [1] * 12, tokens=1000) + runs(name, [1] * 12, first=13, **dear)

    all_runs = side("a", tokens=4000) + side("b", tokens=5, estimated=True, status="timeout")
    cost = found(all_runs, "cost")
    assert (cost.verdict, cost.reason) == ("withheld", "12 unknown figures could change it")


def test_a_saving_stands_if_no_unknown_figure_could_undo_it_and_its_interval_allows_for_them():
    known = runs("a", [1] * 20, tokens=1000) + runs("b", [1] * 19, tokens=500)
    tokens = found([*known, run("b", "main", 20, 1, tokens=5, estimated=True)], "tokens")
    assert (tokens.verdict, tokens.difference) == ("better", -500)
    assert tokens.high > -475


def invoked(all_runs, invocation=None, days_ago=None):
    for each in all_runs:
        each.agent.workspace.invocation = invocation
        if days_ago is not None:
            each.agent.workspace.started = datetime.now(UTC) - timedelta(days_ago)
    return all_runs


def test_time_is_compared_only_between_runs_that_took_turns():
    slow, quick = runs("a", [1] * 6, seconds=20.0), runs("b", [1] * 6)
    apart = found(invoked(slow, "monday") + invoked(quick, "tuesday"), "seconds")
    assert (apart.verdict, apart.difference, apart.low) == ("inconclusive", -10, None)
    assert "did not take turns" in apart.reason
    beside = invoked(runs("a", [1] * 6, first=7, seconds=5.0), "tuesday")
    together = found(slow + beside + quick, "seconds")
    assert (together.verdict, together.difference, together.left_out) == ("worse", 5, 6)


@pytest.mark.parametrize(
    ("ages", "max_age", "verdict"),
    [((40, 0), 30, "withheld"), ((40, 0), 45, "better"), ((90, 80), 30, "better")],
)
def test_sides_that_ran_far_apart_are_withheld(ages, max_age, verdict):
    old, new = invoked(runs("a", [0] * 6), days_ago=ages[0]), invoked(runs("b", [1] * 6), days_ago=ages[1])
    overall = found(old + new, maxAge=max_age)
    assert overall.verdict == verdict
    assert verdict == "better" or "--rerun stale redoes the 6 older runs for about $0.06" in overall.reason


@pytest.mark.parametrize(
    ("passes", "margin", "verdict"),
    [
        (14, 0.4, "equivalent"),
        (18, 0.4, "noWorse"),
        (20, 0.4, "better"),
        (11, 0.4, "inconclusive"),
        (18, None, "inconclusive"),
    ],
)
def test_no_worse_is_a_loss_beyond_the_margin_ruled_out(passes, margin, verdict):
    all_runs = runs("a", [1] * 14 + [0] * 6) + runs("b", [1] * passes + [0] * (20 - passes))
    summary = summarize(results(all_runs, margin=margin))
    assert summary.verdict == verdict
    assert gate_fails(summary, "unproven") == (verdict == "inconclusive")
    assert not margin or (summary.comparisons[0].floor > -margin) == (verdict != "inconclusive")


@pytest.mark.parametrize(
    ("ours", "theirs", "margin"),
    [(1, 1, 0.5), (3, 3, 0.1), (3, 3, 0.95), (5, 5, 0.5), (6, 6, 0.1), (3, 9, 0.8)],
)
def test_few_runs_keep_the_promise_at_the_margin_over_every_outcome(ours, theirs, margin):
    verdicts = {}
    for x, y in product(range(ours + 1), range(theirs + 1)):
        baseline, variant = runs("a", [1] * y + [0] * (theirs - y)), runs("b", [1] * x + [0] * (ours - x))
        overall = found(baseline + variant, margin=margin)
        verdicts[x, y] = overall.verdict
        assert overall.verdict != "inconclusive" or max(overall.low, overall.floor) <= -margin

    def chance(among, our_rate, their_rate):
        xs, ys = stats.binom.pmf(range(10), ours, our_rate), stats.binom.pmf(range(10), theirs, their_rate)
        return sum(xs[x] * ys[y] for (x, y), verdict in verdicts.items() if verdict in among)

    for rate in ((1 - margin) * n / 10 for n in range(11)):
        assert chance(("noWorse", "equivalent", "better"), rate, rate + margin) <= 0.05
        assert chance(("equivalent",), rate + margin, rate) <= 0.05


@pytest.mark.parametrize(("passes", "verdict"), [(2, "inconclusive"), (3, "noWorse")])
def test_against_three_failures_only_three_passes_are_no_worse(passes, verdict):
    variant = runs("b", [1] * passes + [0] * (3 - passes))
    assert found(runs("a", [0] * 3) + variant, margin=0.1).verdict == verdict


def test_a_gain_on_one_task_in_five_is_not_claimed_for_tasks_like_these():
    cells = (runs(v, [float(v == "b" or t > 0)] * 8, f"t{t}") for v in "ab" for t in range(5))
    overall = found([each for cell in cells for each in cell])
    assert overall.verdict == "better"
    expected = stats.ttest_1samp([1, 0, 0, 0, 0], 0).confidence_interval()
    assert (overall.similar_low, overall.similar_high) == pytest.approx(expected)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 30, 501])
def test_students_t_is_scipys(freedom):
    assert t_score(0.05, freedom) == pytest.approx(stats.t.ppf(0.975, freedom))


def test_a_large_steady_baseline_does_not_hide_the_noise_of_a_few_runs():
    outcomes = [(0, [1, 1, 0])] * 3 + [(0, [1, 0, 0])] + [(1, [1, 1, 0])] * 2 + [(1, [1, 1, 1])] * 10
    cells = (
        runs("a", [old] * 12, f"t{n}") + runs("b", new, f"t{n}") for n, (old, new) in enumerate(outcomes)
    )
    overall = found([each for cell in cells for each in cell])
    assert overall.p < overall.level
    assert (overall.verdict, overall.low <= 0) == ("inconclusive", True)


def test_more_runs_counts_and_prices_every_variant():
    all_runs = runs("a", [1, 1, 1, 0]) + runs("c", [1] * 4, tokens=3000) + runs("b", [1, 0, 0, 0])
    overall = found(all_runs)
    each = overall.run_count_needed - 4
    assert (overall.more_runs, overall.more_dollars) == (3 * each, pytest.approx(0.05 * each))


def with_rules(kept, required=()):
    """`kept` is, for each rule, what the baseline's runs and the variant's did."""
    count = len(next(iter(kept.values()))[0])
    all_runs = [
        run(name, "main", n + 1, 1, rules={rule: sides[side][n] for rule, sides in kept.items()})
        for side, name in enumerate("ab")
        for n in range(count)
    ]
    data = results(all_runs)
    data.rules = [RuleInfo(name=name, required=name in required, part=None) for name in kept]
    return summarize(data)


def test_all_rules_share_one_promise():
    changed, same = ([False] * 4, [True] * 4), ([True] * 4, [True] * 4)
    alone, together = with_rules({"tests": changed}), with_rules({"tests": changed, "docs": same})
    assert (alone.comparisons[-1].metric, alone.comparisons[-1].verdict) == ("rule:tests", "better")
    assert 'keeps the rule "tests" more often' in alone.headline[0]
    assert [each.verdict for each in together.comparisons[-2:]] == ["inconclusive"] * 2


@pytest.mark.parametrize("required", [(), ("tests",)])
def test_the_gate_reads_a_rule_only_if_it_is_required(required):
    summary = with_rules({"tests": ([True] * 6, [False] * 6)}, required)
    assert gate_fails(summary, "worse") == bool(required)


def test_a_rule_that_is_unknown_for_some_runs_is_filled_in_at_its_extremes():
    summary = with_rules({"tests": ([False] * 8, [True] * 4 + [None] * 4)})
    assert summary.comparisons[-1].verdict == "withheld"


@pytest.mark.parametrize(
    ("variants", "tasks", "stop_early", "needed"),
    [("ab", "x", False, 4), ("abc", "x", False, 5), ("ab", "x", True, 4), ("ab", "xy", False, None)],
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


def test_the_simulation_runs(tmp_path):
    Release("0.3.0", tmp_path)  # it skips the test where the checkout lacks that commit
    script = ROOT / "measurements" / "verdicts.py"
    done = subprocess.run([sys.executable, script, "1"], capture_output=True, text=True)
    assert (done.stderr, done.stdout.count("\n|---")) == ("", 8)


def test_the_interval_for_similar_tasks_covers_the_missing_runs_too():
    outcomes = {"a": [0, 1] * 4, "b": [0, 1] * 3 + [1, "error"]}
    found = compare(results([r for v, own in outcomes.items() for t in "xyz" for r in runs(v, own, t)]))[0]
    assert found.verdict == "inconclusive"
    assert (found.similar_low, found.similar_high) == (found.low, found.high)


@pytest.mark.parametrize(("judge_cost", "price"), [(0.5, 0.51), (None, None)])
def test_a_judge_without_a_price_is_not_counted_as_free(judge_cost, price):
    asked = Measurement(type="judge", usage=Usage(tokens=Tokens(input=9)))
    judged = {"measures": [Scored(name="j", hash="j", value=1, passed=True, result=asked)]}
    all_runs = runs("a", [0, 0, 1], **judged) + runs("b", [0, 1, 1], **judged)
    for each in all_runs:
        each.judge_cost = judge_cost
    found = compare(results(all_runs))[0]
    assert found.more_dollars == (price and pytest.approx(price * found.more_runs))
    all_runs[0].stale = ["a server"]
    assert compare(results(all_runs))[0].reason.endswith("about $0.51" if price else "an unknown cost")
