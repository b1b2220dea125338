"""When the two sides' runs were made. A provider's speed changes by the hour, and its model by the month."""

from bisect import bisect
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from loopscore.results.rows import Result


def _batch(run: Result) -> str | None:
    """Its invocation. 0.3 stored none, but named all the attempts of a pass at once."""
    if not (run.agent and run.attempt):
        return None
    return run.agent.workspace.invocation or run.attempt.name.partition(".")[0]


def in_turns(sides: Sequence[Sequence[Result]]) -> list[list[Result]]:
    """Each side's runs from the invocations in which the other ran too."""
    shared = set(map(_batch, sides[0])) & set(map(_batch, sides[1]))
    return [[run for run in side if _batch(run) in shared] for side in sides]


def days_apart(sides: Sequence[Sequence[Result]]) -> float:
    """The furthest that a run is from the other side's nearest."""
    ours, theirs = (sorted(run.attempt.started for run in side if run.attempt) for side in sides)

    def gap(moment: datetime, others: Sequence[datetime]) -> timedelta:
        index = bisect(others, moment)
        return min(
            (abs(moment - each) for each in others[max(0, index - 1) : index + 1]), default=timedelta()
        )

    gaps = [*(gap(each, theirs) for each in ours), *(gap(each, ours) for each in theirs)]
    return max(gaps, default=timedelta()) / timedelta(days=1)


def is_older_than(started: datetime, days: float) -> bool:
    return (datetime.now(UTC) - started) / timedelta(days=1) > days
