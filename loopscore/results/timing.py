"""When the two sides' runs were made. A provider's speed changes by the hour, and its model by the month."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from loopscore.plan.case import Run
from loopscore.plan.plan import Plan
from loopscore.results.rows import Result
from loopscore.store import Attempt

DAY = timedelta(days=1)


def _batch(run: Result) -> str | None:
    """Its invocation. 0.3 stored none, but named all the attempts of a pass at once."""
    if not (run.agent and run.attempt):
        return None
    return run.agent.workspace.invocation or run.attempt.name.partition(".")[0]


def in_turns(sides: Sequence[Sequence[Result]]) -> list[list[Result]]:
    """Each side's runs from the invocations in which the other ran too."""
    shared = set(map(_batch, sides[0])) & set(map(_batch, sides[1]))
    return [[run for run in side if _batch(run) in shared] for side in sides]


def days_apart(ours: Sequence[datetime], theirs: Sequence[datetime]) -> float:
    """The furthest that a run is from the other side's nearest."""

    def gaps(moments: Sequence[datetime], others: Sequence[datetime]) -> Iterator[timedelta]:
        for moment in moments if others else ():
            index = bisect(others, moment)
            yield min(abs(moment - each) for each in others[max(0, index - 1) : index + 1])

    return max([*gaps(ours, sorted(theirs)), *gaps(theirs, sorted(ours))], default=timedelta()) / DAY


def is_older_than(started: datetime, days: float) -> bool:
    return (datetime.now(UTC) - started) / DAY > days


class Ageing:
    """Which runs are too old. Age alone is no fault: only beside much newer runs, made or about to be."""

    def __init__(self, plan: Plan, counted: Callable[[], Iterable[tuple[Run, Attempt | None]]]) -> None:
        self._baselines, self._max_age, self._counted = plan.baselines, plan.options.max_age, counted
        self._aged: set[str] = set()  # it only grows, so that a redo does not stop halfway
        self.is_current = False  # no run has changed since it last looked

    def is_too_old(self, run: Run, attempt: Attempt) -> bool:
        if not is_older_than(attempt.started, self._max_age):
            return False
        if run.case.variant not in self._aged and not self.is_current:
            self._aged = self._aged | self._look()
            self.is_current = True
        return run.case.variant in self._aged

    def _look(self) -> set[str]:
        """Redoing a baseline leaves its other variants behind, so they go together."""
        made, lacking = defaultdict(list), defaultdict(set)
        for run, attempt in self._counted():
            if attempt:
                made[run.case.variant].append(attempt.started)
            elif run.selected and run.repeat == 1:
                lacking[run.case.variant].add(run.case.task)
        pairs = [(name, baseline) for name, baseline in self._baselines.items() if baseline]
        aged = {
            baseline
            for name, baseline in pairs
            if lacking[name] != lacking[baseline] or days_apart(made[name], made[baseline]) > self._max_age
        }
        return {each for pair in pairs if pair[1] in aged for each in pair}
