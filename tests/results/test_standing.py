"""Which attempt counts."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.records import AgentRecord, WorkspaceRecord
from loopscore.results.standing import stand
from loopscore.store import Attempt, Store


def attempt(name, reason="new", limit=60, version="1"):
    """With no reason, its agent did not finish."""
    made = Attempt(Store(Path("unused")), "key", name)
    workspace = WorkspaceRecord.model_construct(reason=reason, limit=limit, version=version)
    made.agent = AgentRecord.model_construct(workspace=workspace) if reason else None
    return made


def names(standing):
    return "".join(each.name for each in standing.finished)


@pytest.mark.parametrize(
    ("reasons", "finished"),
    [
        (["new", "new"], "a"),
        ([None, "retry"], "b"),
        (["new", "failed", "failed"], "abc"),
        (["new", "failed", "fresh"], "c"),
        (["new", "stale", None], "b"),
    ],
)
def test_the_first_finished_attempt_counts_until_one_starts_over(reasons, finished):
    assert (
        names(stand([attempt(name, reason) for name, reason in zip("abc", reasons, strict=False)]))
        == finished
    )


def test_what_is_owed_says_why():
    assert stand([]).owed == "new"
    assert (stand([attempt("a", None)]).owed, stand([attempt("a", None)]).latest.name) == ("retry", "a")
    assert stand([attempt("a")], since="b").owed == "fresh"
    assert stand([attempt("a", limit=5)], least_limit=60).owed == "timeout"


def test_a_loan_counts_only_where_there_is_nothing_of_ones_own():
    assert names(stand([], attempt("a"))) == "a"
    assert names(stand([attempt("b")], attempt("a"))) == "b"
    assert names(stand([attempt("a")], attempt("b", "fresh"))) == "a"
    assert names(stand([attempt("b", "failed")], attempt("a"))) == "ab"
    assert stand([], attempt("a"), since="b").owed == "fresh"


def test_a_loan_of_a_later_version_replaces_a_stale_attempt():
    assert names(stand([attempt("a")], attempt("b", version="2"))) == "b"


@settings(derandomize=True, database=None)
@given(st.lists(st.sampled_from([None, "new", "retry", "fresh", "stale", "failed"]), max_size=6))
def test_neither_a_retry_of_a_failure_nor_an_error_changes_what_counts(reasons):
    attempts = [attempt("0"), *(attempt(str(n), reason) for n, reason in enumerate(reasons, 1))]
    counted = stand(attempts).counted
    assert stand([*attempts, attempt("8", "failed"), attempt("9", None)]).counted is counted
