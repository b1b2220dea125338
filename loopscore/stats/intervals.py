"""Intervals: the differences that the runs do not rule out. Each holds 0 unless the test ruled 0 out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import copysign, fsum, inf, sqrt
from statistics import NormalDist

from loopscore.stats.permutation import Stratum, can_reach, difference, mean, p_value

Bounds = tuple[float, float]
POWER = NormalDist().inv_cdf(0.8)  # "would find" means four times in five


def z_score(level: float) -> float:
    return -NormalDist().inv_cdf(max(level, 1e-300) / 2)


def edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The last point at which a condition holds, going outwards."""
    if holds(outside):
        return outside
    for _ in range(40):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


class Sample:
    """One metric's values for a variant and its baseline. Scores come with each task's bounds."""

    def __init__(self, strata: Sequence[Stratum], bounds: Sequence[Bounds] | None = None) -> None:
        self.strata, self.bounds = strata, bounds
        self.sizes = [(len(ours), len(theirs)) for ours, theirs in strata]
        self.difference = difference(strata)
        self.ours, self.theirs = (mean([mean(stratum[side]) for stratum in strata]) for side in (0, 1))
        self.span = mean([high - low for low, high in bounds]) if bounds else inf

    @cached_property
    def p(self) -> float:
        return p_value(self.strata)

    @cached_property
    def _moments(self) -> list[float]:
        """Sums over tasks from which the variance over shuffles follows for any shift or factor."""
        rows = []
        for ours, theirs in self.strata:
            x, y = mean(ours), mean(theirs)
            share = 1 / (len(ours) + len(theirs) - 1) / len(self.strata) ** 2
            within = share * (1 / len(ours) + 1 / len(theirs))
            xx = within * fsum((value - x) ** 2 for value in ours)
            yy = within * fsum((value - y) ** 2 for value in theirs)
            shifts = (xx + yy + share * (x - y) ** 2, share * (x - y), share)
            rows.append((*shifts, xx + share * x * x, share * x * y, yy + share * y * y))
        return [fsum(column) for column in zip(*rows, strict=True)]

    @property
    def variance(self) -> float:
        """Of the difference over all shuffles."""
        return self._moments[0]

    @property
    def z(self) -> float:
        return abs(self.difference) / sqrt(self.variance) if self.variance else 0

    @cached_property
    def _unseen(self) -> float:
        """The variance that each unit of difference adds if it comes from rare runs at the bounds."""
        worst = 0.0
        for (ours, theirs), (low, high) in zip(self.strata, self.bounds or (), strict=False):
            centre = mean([*ours, *theirs])
            near, far = sorted(((high - centre) ** 2, (centre - low) ** 2))
            few, many = sorted((len(ours), len(theirs)))
            worst = max(worst, (far / few + near / many) / ((high - low) or inf))
        return worst / len(self.strata)

    def _agreeing(self, z: float, level: float, differs: bool) -> float:
        """z, or where a normal curve would contradict the test at 0, the z that the p-value implies."""
        if (self.z > z) == differs:
            return z
        implied = self.z * z_score(level) / z_score(min(self.p, 0.99))
        return min(implied, self.z * 0.999) if differs else max(implied, self.z)

    def _ends(self, holds: Callable[[float], bool], estimate: float, limits: Bounds, differs: bool) -> Bounds:
        low, high = limits
        if not differs:
            return edge(holds, min(estimate, 0), low), edge(holds, max(estimate, 0), high)
        low, high = (0, high) if estimate > 0 else (low, 0)
        return edge(holds, estimate, low), edge(holds, estimate, high)

    def _reach(self, delta: float, z_seen: float, z: float) -> float:
        """How far chance carries a score's difference from `delta`."""
        if not self.span:
            return 0
        room = max(0, 1 - abs(delta) / self.span)
        return sqrt(room * (z_seen**2 * self.variance + z**2 * abs(delta) * self._unseen))

    def interval(self, strictest: float, level: float, differs: bool) -> Bounds:
        """At the strictest level of the family, with `differs` decided at `level`. Ends may be infinite."""
        z, estimate = z_score(strictest), self.difference
        z_seen = self._agreeing(z, level, differs)
        if self.bounds:
            limits = (-self.span, self.span)
            return self._ends(
                lambda d: abs(estimate - d) <= self._reach(d, z_seen, z), estimate, limits, differs
            )
        if not can_reach(level, self.sizes):
            return -inf, inf
        at_zero, cross, square = self._moments[:3]
        far = 1e4 * (abs(estimate) + sqrt(at_zero)) or 1

        def holds(shift: float) -> bool:
            return (estimate - shift) ** 2 <= z_seen**2 * (at_zero - 2 * shift * cross + shift**2 * square)

        low, high = (copysign(inf, end) if abs(end) == far else end
                     for end in self._ends(holds, estimate, (-far, far), differs))  # fmt: skip
        return low, high

    def relative_interval(self, strictest: float, level: float, differs: bool) -> Bounds:
        """For amounts, as a share of the baseline's: -0.4 is 40% less."""
        if not can_reach(level, self.sizes):
            return -1, inf
        z = self._agreeing(z_score(strictest), level, differs)
        xx, xy, yy = self._moments[3:]
        estimate = self.difference / self.theirs
        far = 1e4 * (abs(estimate) + 1)

        def holds(change: float) -> bool:
            factor = 1 + change
            return (self.ours - factor * self.theirs) ** 2 <= z**2 * (xx - 2 * factor * xy + factor**2 * yy)

        low, high = self._ends(holds, estimate, (-1, far), differs)
        return low, inf if high == far else high

    def detectable(self, level: float) -> float | None:
        """The smallest difference that this many runs would find. None if they could find none."""
        if not can_reach(level, self.sizes):
            return None
        z = z_score(level) + POWER
        if not self.bounds or not self.span:
            return z * sqrt(self.variance)
        return edge(
            lambda d: d * d <= z * z * (self.variance + d * self._unseen * (1 - d / self.span / 2)),
            0,
            self.span,
        )

    def growth(self, run_count: int) -> float:
        """By what factor the variance would fall if both sides had this many runs of each task."""
        counts = [count for size in self.sizes for count in size]
        return fsum(1 / count for count in counts) / fsum(1 / max(count, run_count) for count in counts)

    def would_differ(self, level: float, run_count: int) -> bool:
        """Whether this runCount would find the observed difference, were it the true one."""
        return self.z * sqrt(self.growth(run_count)) > z_score(level) + POWER

    def would_fit(self, margin: float, estimate: float, level: float, run_count: int) -> bool:
        """Whether this runCount would put the interval around an estimate within the margin."""
        z = z_score(level)
        return abs(estimate) + self._reach(margin, z, z) / sqrt(self.growth(run_count)) < margin
