"""A variant and its baseline as rounds of runs: how far they have come, and which tasks rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, exp, lgamma, log

from loopscore.stats.looks import Look
from loopscore.stats.permutation import mean
from loopscore.stats.trials import Sides, known

Slot = tuple[str, str, int]  # a variant, a task and a repeat

FEWEST_TO_REST = 10  # with fewer tasks, too few are nearly calm to tell what the resting ones hide
HARD_TO_MISS = 3.5  # where so many rare events are expected, none comes in 3% of cases
UNLIKELY = 0.1


@dataclass(frozen=True)
class Contest:
    """Its sides hold every task that is to be run, and the runs that have ended. An error is None."""

    variant: str
    baseline: str
    scores: Sides
    look: Look  # that the runs so far belong to
    plan: Look  # that further runs would belong to
    margin: float | None = None
    baseline_runs: int = 0
    required: Sequence[Sides] = ()  # the required rules
    rules: int = 0  # required or not
    barred: Collection[Slot] = ()  # runs that were not selected

    @cached_property
    def rounds(self) -> int:
        """The latest that the variant has begun."""
        latest = max((max(runs, default=0) for runs in self.scores.ours.values()), default=0)
        return min(latest, self.plan.run_count)

    @cached_property
    def _screen(self) -> tuple[int, int]:
        """The first third of each side's runs. Fewer would rest too many tasks that do vary."""
        most = self.look.run_count
        ours = max(2, ceil(most / 3))
        return ours, ceil(ours * max(most, self.baseline_runs) / most)

    @cached_property
    def _screened(self) -> dict[str, tuple[list[float], list[float]]]:
        """The tasks that have all those runs."""
        found = {}
        for task in self.scores.tasks:
            cells = zip((self.scores.ours[task], self.scores.theirs[task]), self._screen, strict=True)
            ours, theirs = (known({n: runs.get(n) for n in range(1, last + 1)}) for runs, last in cells)
            if (len(ours), len(theirs)) == self._screen:
                found[task] = ours, theirs
        return found

    @cached_property
    def resting(self) -> set[str]:
        """The tasks on which all those runs had one score. Once one is run again, none rests."""
        if not (self.look.stop_early and self.look.late) or self.margin or self.required:
            return set()
        is_too_soon_or_late = self.rounds < self._screen[0] or self.look.run_count <= self._screen[0]
        if is_too_soon_or_late or len(self.scores.tasks) < FEWEST_TO_REST:
            return set()
        calm = {task for task, (ours, theirs) in self._screened.items() if len({*ours, *theirs}) == 1}
        return set() if any(max(self.scores.ours[task]) > self._screen[0] for task in calm) else calm

    @property
    def screen(self) -> tuple[int, int] | None:
        """Once the other tasks have gone on without the resting ones."""
        return self._screen if self.resting and self.rounds > self._screen[0] else None

    @cached_property
    def sides(self) -> Sides:
        return replace(self.scores, screen=self.screen)

    @cached_property
    def _near_misses(self) -> list[float]:
        """The differences on tasks that one odd run kept from resting: a guess at what resting hides."""
        found = []
        for ours, theirs in self._screened.values():
            values = sorted((*ours, *theirs))
            if values[0] == values[-2] or values[1] == values[-1]:
                found.append(mean(ours) - mean(theirs))
        return found

    @property
    def lean(self) -> float:
        return round(sum(self._near_misses), 9)

    def may_be_undone(self, difference: float, rivals: int) -> bool:
        """Whether rare runs on the resting tasks could cancel this difference in the mean."""
        if not (self.screen and self.scores.bounds):
            return False
        per_unit = self.screen[0] / max(high - low for low, high in self.scores.bounds.values())
        # If they did, the first rounds should have shown about this many odd runs that speak against it.
        expected = abs(difference) * len(self.scores.tasks) * per_unit
        if self.lean * difference < 0 or expected < HARD_TO_MISS:
            return True
        if self.screen[0] == self.screen[1] and rivals == 1:
            return False
        # A larger baseline lets smaller differences through, and each rival is another chance of one.
        seen = round(per_unit * sum(abs(each) for each in self._near_misses if each * difference < 0))
        so_few = sum(exp(n * log(expected) - expected - lgamma(n + 1)) for n in range(seen + 1))  # Poisson's
        return so_few > UNLIKELY / rivals
