"""From plain numbers to a verdict: one metric of a variant against its baseline, among its rivals."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt
from typing import Literal

from loopscore.stats.intervals import Bounds, Sample, z_score
from loopscore.stats.looks import Look, holm

Side = Mapping[str, Mapping[int, float | None]]  # by task and repeat; None where the value is missing
Outcome = Literal["better", "worse", "equivalent", "noWorse", "inconclusive"]

HOPELESS = -1.28  # a z-score: a verdict by the last round has less than a 10% chance


def known(runs: Mapping[int, float | None]) -> list[float]:
    return [value for value in runs.values() if value is not None]


def _split(runs: Mapping[int, float | None], repeat: int) -> tuple[list[float], list[float]]:
    """The known values up to this repeat, and those after it."""
    early = {n: value for n, value in runs.items() if n <= repeat}
    return known(early), known({n: value for n, value in runs.items() if n > repeat})


@dataclass(frozen=True)
class Sides:
    """One metric's values. A score has bounds for each task that it applies to; an amount has none."""

    ours: Side
    theirs: Side
    bounds: Mapping[str, Bounds] | None = None
    cut_short: Collection[tuple[int, str, int]] = ()  # the side, task and repeat of values that may be higher
    screen: tuple[int, int] | None = None  # each side's repeats on which tasks were chosen to rest

    @cached_property
    def tasks(self) -> list[str]:
        shared = self.ours.keys() & self.theirs.keys()
        return sorted(shared if self.bounds is None else shared & self.bounds.keys())

    def _blocks(self, task: str) -> list[tuple[list[float], list[float]]]:
        """The runs that decided whether a task rests are shuffled only among themselves."""
        ours, theirs = self.ours[task], self.theirs[task]
        if self.screen:
            blocks = list(zip(_split(ours, self.screen[0]), _split(theirs, self.screen[1]), strict=True))
        else:
            blocks = [(known(ours), known(theirs))]
        return [block for block in blocks if all(block)]

    @cached_property
    def sample(self) -> Sample | None:
        """Of the known values. Tasks weigh the same, and a task's blocks by their precision."""
        by_task = {task: blocks for task in self.tasks if (blocks := self._blocks(task))}
        strata, bounds, shares = [], [], []
        for task, blocks in by_task.items():
            precisions = [1 / (1 / len(ours) + 1 / len(theirs)) for ours, theirs in blocks]
            strata += blocks
            shares += [each / sum(precisions) / len(by_task) for each in precisions]
            bounds += [self.bounds[task]] * len(blocks) if self.bounds else []
        return Sample(strata, bounds, shares) if strata else None

    @cached_property
    def has_gaps(self) -> bool:
        cells = (side[task] for side in (self.ours, self.theirs) for task in self.tasks)
        return bool(self.cut_short) or any(None in runs.values() for runs in cells)

    def extremes(self) -> Iterator["Sides"]:
        """With the missing values at their highest on one side and their lowest on the other, both ways."""
        limits = self._seen() if self.bounds is None else self.bounds

        def filled(side: int, is_high: bool) -> Side:
            def fill(task: str, repeat: int, value: float | None) -> float:
                low, high = limits[task]
                if value is None:
                    return high if is_high else low
                return high if is_high and (side, task, repeat) in self.cut_short else value

            runs = (self.ours, self.theirs)[side]
            return {task: {n: fill(task, n, value) for n, value in runs[task].items()} for task in self.tasks}

        for ours_high in (True, False):
            yield replace(self, ours=filled(0, ours_high), theirs=filled(1, not ours_high), cut_short=())

    def _seen(self) -> dict[str, Bounds]:
        """An amount has no bounds, so what was seen on the task stands in, or else on any."""
        seen = {task: known(self.ours[task]) + known(self.theirs[task]) for task in self.tasks}
        anywhere = [value for values in seen.values() for value in values]
        return {task: (min(values or anywhere), max(values or anywhere)) for task, values in seen.items()}


@dataclass(frozen=True)
class Trial:
    """Sides, at the level that their look and their place among their rivals give them."""

    sides: Sides
    look: Look
    rivals: int
    level: float
    margin: float | None = None
    may_differ: bool = True

    @property
    def sample(self) -> Sample:
        """Only where there are values to compare."""
        assert self.sides.sample
        return self.sides.sample

    @property
    def strictest(self) -> float:
        return self.look.level(self.rivals)

    @property
    def one_sided(self) -> float:
        """The two-sided level that has all of this comparison's share in one tail."""
        return self.look.level(self.rivals / 2)

    @cached_property
    def differs(self) -> bool:
        return bool(self.may_differ and self.sides.sample and self.sides.sample.guarded_p <= self.level)

    @cached_property
    def interval(self) -> Bounds:
        low, high = self.sample.interval(self.strictest, self.level, self.differs)
        if not self.margin:
            return low, high
        # Ends that are held against a margin need the correction for few runs. It may not bring 0 back in.
        floor, ceiling = self.floor, self.sample.ceiling(self.one_sided)
        return low if low > 0 else min(low, floor), high if high < 0 else max(high, ceiling)

    @property
    def relative_interval(self) -> Bounds:
        if self.sample.theirs <= 0:
            return -1, inf
        return self.sample.relative_interval(self.strictest, self.level, self.differs)

    @property
    def floor(self) -> float:
        return self.sample.floor(self.one_sided)

    @property
    def catchable(self) -> float | None:
        """The difference that would be found. Rounds would have gone on to the last, had there been one."""
        sample, look = replace(self.sides, screen=None).sample, self.look
        assert sample
        if not look.stop_early:
            return sample.detectable(self.level)
        return sample.detectable(look.after(look.run_count).level(self.rivals), look.run_count)

    @cached_property
    def outcome(self) -> Outcome:
        if not (sample := self.sides.sample):
            return "inconclusive"
        margin = self.margin or 0
        is_no_worse = margin and sample.clears(margin, self.one_sided)
        if is_no_worse and -margin < self.interval[0] and self.interval[1] < margin:
            return "equivalent"
        if self.differs:
            is_gain = sample.difference > 0 if sample.bounds else sample.difference <= 0  # of an amount, less
            return "better" if is_gain else "worse"
        return "noWorse" if is_no_worse else "inconclusive"

    @cached_property
    def extremes(self) -> list["Trial"]:
        if not (self.sides.sample and self.sides.has_gaps):
            return []
        return [replace(self, sides=sides) for sides in self.sides.extremes()]

    @property
    def is_firm(self) -> bool:
        """Whether the outcome holds whatever the missing values are."""
        allowed = ("noWorse", "better", "equivalent") if self.outcome == "noWorse" else (self.outcome,)
        return all(each.outcome in allowed for each in self.extremes)


def trials(family: Sequence[tuple[Sides, Look]], margin: float | None = None) -> list[Trial]:
    """Comparisons that keep the promise together."""
    levels = holm([(sides.sample.guarded_p if sides.sample else 1, look) for sides, look in family])
    return [Trial(*each, len(family), level, margin) for each, level in zip(family, levels, strict=True)]


def is_in_reach(z: float, level: float, done: float) -> bool:
    """Whether a z-score, after this share of the evidence, has a fair chance of ending beyond the level."""
    return done < 1 and (z - z_score(level) * sqrt(done)) / sqrt(1 - done) >= HOPELESS
