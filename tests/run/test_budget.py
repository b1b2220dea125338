"""The cap, apart from any agent."""

from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.agents.cost import Cost
from loopscore.run.budget import Budget

A, JUDGE = ("a", "agent"), ("a", "judge")


def spend(budget, payer, dollars):
    """Whether the run was let in."""
    if not budget.admit([payer]):
        return False
    paid = [(payer, None if dollars is None else Cost(dollars, "pricing"))]
    budget.settle([payer], paid, paid)
    return True


def test_without_a_cap_everything_is_let_in():
    assert all(spend(Budget(None), A, dollars) for dollars in (None, 1e9))


def test_a_run_is_taken_at_the_highest_cost_seen():
    budget = Budget(10)
    assert [spend(budget, A, dollars) for dollars in (4, 1, 2, 1)] == [True, True, True, False]
    assert "cap of $10" in budget.closed


def test_stored_runs_count_before_anything_is_spent():
    budget = Budget(5)
    budget.learn([(A, Cost(3, "pricing")), (JUDGE, Cost(3, "pricing"))])
    assert not budget.admit([A, JUDGE])


def test_an_unknown_cost_closes_the_budget():
    budget = Budget(100)
    assert [spend(budget, A, None), spend(budget, A, 1)] == [True, False]
    assert "no known cost" in budget.closed


@settings(derandomize=True, database=None)
@given(st.floats(1, 50), st.lists(st.floats(0.01, 1), min_size=1, max_size=80))
def test_the_cap_holds_when_no_run_costs_more_than_the_first(cap, costs):
    budget = Budget(cap)
    paid = [dollars for dollars in sorted(costs, reverse=True) if spend(budget, A, dollars)]
    assert sum(paid) <= cap + 1e-6
    assert len(paid) == len(costs) or sum(paid) + max(costs) > cap
