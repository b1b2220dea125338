import pytest
from fake_results import results, runs

from loopscore.results.summary import summarize


def side(name, passes, tokens=24_000, count=30, **given):
    return runs(name, [1] * passes + [0] * (count - passes), tokens=tokens, **given)


def decided(*sides, **options):
    return summarize(results([each for own in sides for each in own], **options)).decision


def test_the_cheapest_better_variant_is_chosen_and_the_dearer_one_explained():
    decision = decided(side("plain", 10), side("agents-md", 23), side("big-model", 25, 84_000))
    assert (decision.variant, decision.reason) == (
        "agents-md",
        "Use agents-md: it passes 77% against 33% on these tasks, at $0.24 a run. "
        "big-model costs 3.5 times as much and is not shown to be better than agents-md.",
    )
    assert "too few to speak for others" in decision.certainty


def test_a_cheap_variant_that_is_shown_worse_than_the_best_is_not_chosen():
    decision = decided(side("plain", 2), side("cheap", 15), side("best", 30, 84_000))
    assert decision.variant == "best"
    assert decision.reason.endswith("cheap is worse than best.")


def test_an_unknown_cost_is_never_the_cheapest():
    assert decided(side("a", 5), side("b", 28, cost=None), side("c", 25, 90_000)).variant == "c"


@pytest.mark.parametrize(
    ("tokens", "margin", "chosen"), [(12_000, 0.3, "small"), (24_000, 0.3, "big"), (12_000, None, "big")]
)
def test_no_worse_wins_only_if_it_is_proved_cheaper(tokens, margin, chosen):
    assert decided(side("big", 27), side("small", 27, tokens), margin=margin).variant == chosen


def test_there_is_no_decision_while_overall_is_withheld_or_nothing_is_compared():
    assert decided(side("a", 5), runs("b", ["error"] * 30)) is None
    assert decided(side("a", 5)) is None


def test_cost_per_pass_is_unknown_where_nothing_passed():
    summary = summarize(results(side("a", 0) + side("b", 15)))
    assert [each.cost_per_pass for each in summary.variants] == [None, pytest.approx(0.48)]


@pytest.mark.parametrize(
    ("small", "objection"),
    [
        (side("small", 27), "small is equivalent to big, but not shown to be cheaper."),
        (
            side("small", 26, 12_000, 29) + runs("small", [1], first=30, cost=None),
            "small is equivalent to big and cheaper, but some of its runs have no counted cost.",
        ),
    ],
)
def test_a_variant_that_is_as_good_is_told_what_it_lacks(small, objection):
    assert decided(side("big", 27), small, margin=0.4).reason.endswith(objection)
