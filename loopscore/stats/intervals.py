"""Intervals: the differences that the runs do not rule out. Each holds 0 unless the test ruled 0 out."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from math import cos, erfc, exp, fsum, inf, pi, sin, sqrt, tan
from operator import mul, sub
from statistics import NormalDist, stdev
from typing import NamedTuple

from loopscore.stats.permutation import Stratum, can_reach, mean, p_value

Bounds = tuple[float, float]
POWER = NormalDist().inv_cdf(0.8)  # "would find" means four times in five
UNEQUAL = 1.25  # one side has this many times the other's runs
FAR = 1e4  # an interval that reaches this many times the difference has no end
# A few runs move a score in steps, which a normal curve lacks. The usual correction is half a step;
# with skewed scores or several looks, counting every outcome shows that it takes this much.
STEP_CORRECTION = 0.75


def z_score(level: float) -> float:
    return -NormalDist().inv_cdf(max(level, 1e-300) / 2)


def level_of(z: float) -> float:
    return erfc(z / sqrt(2))


def edge(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The last point at which a condition holds, going outwards."""
    if holds(outside):
        return outside
    for _ in range(40):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


def t_score(level: float, freedom: int) -> float:
    """Student's, from the finite series for the chance between -t and t."""

    def within(angle: float) -> float:
        is_odd = freedom % 2 == 1
        term, total = cos(angle) if is_odd else 1.0, 0.0
        for n in range(freedom % 2 + 2, freedom + 1, 2):
            total += term
            term *= cos(angle) ** 2 * (n - 1) / n
        return (angle + sin(angle) * total) * 2 / pi if is_odd else sin(angle) * total

    return sqrt(freedom) * tan(edge(lambda angle: within(angle) <= 1 - level, 0, pi / 2))


def across_tasks(differences: Sequence[float], level: float = 0.05) -> Bounds:
    """For the mean difference on tasks of which these are a random sample."""
    reach = t_score(level, len(differences) - 1) * stdev(differences) / sqrt(len(differences))
    return mean(differences) - reach, mean(differences) + reach


def smallest_found(level: float, variance: float, unseen: float, span: float) -> float:
    """The smallest difference in a score that a test finds four times in five. See Sample for the terms."""
    z = z_score(level) + POWER
    return edge(lambda d: d * d <= z * z * (variance + d * unseen * (1 - d / span / 2)), 0, span)


class Moments(NamedTuple):
    """From these follows the variance of a difference over all shuffles, under any shift or factor."""

    # With the variant's values less a shift s, it is at_zero - 2 s cross + s² square.
    at_zero: float
    cross: float
    square: float
    # With the baseline's values times a factor f, it is xx - 2 f xy + f² yy.
    xx: float
    xy: float
    yy: float


@lru_cache(4096)
def _describe(ours: tuple[float, ...], theirs: tuple[float, ...]) -> tuple[float, float, Moments]:
    """One stratum's two means, and its moments."""
    x, y = mean(ours), mean(theirs)
    share = 1 / (len(ours) + len(theirs) - 1)
    within = share * (1 / len(ours) + 1 / len(theirs))
    xx = within * fsum((value - x) ** 2 for value in ours)
    yy = within * fsum((value - y) ** 2 for value in theirs)
    shifted = xx + yy + share * (x - y) ** 2, share * (x - y), share
    return x, y, Moments(*shifted, xx + share * x * x, share * x * y, yy + share * y * y)


def _dilution(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """The variance of a stratum's difference with each side's own spread, less that with their pooled one."""
    few, many = sorted((ours, theirs), key=len)
    if len(few) == len(many):
        return 0
    m, n, x, y = len(few), len(many), mean(few), mean(many)
    of_many = fsum((value - y) ** 2 for value in many) / (n - 1)
    if m == 1:  # all that is known of its spread is how far it lies from the others
        return ((x - y) ** 2 - of_many * (1 + 1 / n)) * (1 - 1 / n)
    of_few = fsum((value - x) ** 2 for value in few) / (m - 1)
    return of_few / m + of_many / n - (1 / m + 1 / n) * ((m - 1) * of_few + (n - 1) * of_many) / (m + n - 2)


class Sample:
    """One metric's values for a variant and its baseline. Scores come with each stratum's bounds."""

    def __init__(
        self, strata: Sequence[Stratum], bounds: Sequence[Bounds] = (), shares: Sequence[float] = ()
    ) -> None:
        """`shares` weigh the strata, and add up to 1."""
        self.strata, self.bounds = strata, bounds
        self.shares = shares or [1 / len(strata)] * len(strata)
        self.sizes = [(len(ours), len(theirs)) for ours, theirs in strata]
        described = (_describe(tuple(sorted(ours)), tuple(sorted(theirs))) for ours, theirs in strata)
        our_means, their_means, self._by_stratum = zip(*described, strict=True)
        self.ours, self.theirs = self._mean(our_means), self._mean(their_means)
        self.difference = round(self._mean(map(sub, our_means, their_means)), 12) + 0.0  # never -0.0
        self.span = self._mean(high - low for low, high in bounds) if bounds else inf

    def _mean(self, by_stratum: Iterable[float]) -> float:
        return fsum(map(mul, by_stratum, self.shares))

    @cached_property
    def p(self) -> float:
        return p_value(self.strata, self.shares)

    @cached_property
    def guarded_p(self) -> float:
        """Shuffling sides of unequal size dilutes the noise of the smaller, where tasks differ both ways."""
        few, many = sorted(map(sum, zip(*self.sizes, strict=True)))
        if not self.bounds or len(self.strata) == 1 or many < UNEQUAL * few or self.p == 1:
            return self.p
        diluted = self._of_the_mean(_dilution(*each) for each in self.strata)
        widened = level_of(z_score(self.p) / sqrt(1 + max(0, diluted) / self.variance))
        # The chance that rare runs cancel the difference, and the smaller side shows none of them.
        widest = max(max(*ours, *theirs) - min(*ours, *theirs) for ours, theirs in self.strata)
        unseen = exp(-abs(self.difference) * few / widest)
        return max(self.p, widened, unseen)

    def _of_the_mean(self, variances: Iterable[float]) -> float:
        """The strata's variances add up by the squares of their shares."""
        return self._mean(map(mul, variances, self.shares))

    @cached_property
    def _moments(self) -> Moments:
        return Moments(*map(self._of_the_mean, zip(*self._by_stratum, strict=True)))

    @property
    def variance(self) -> float:
        """Of the difference over all shuffles."""
        return self._moments.at_zero

    @property
    def z(self) -> float:
        return abs(self.difference) / sqrt(self.variance) if self.variance else 0

    def _variance_at(self, run_count: int) -> float:
        """Were each side of each stratum made up to this many runs."""
        falls = ((1 / max(a, run_count) + 1 / max(b, run_count)) / (1 / a + 1 / b) for a, b in self.sizes)
        return self._of_the_mean(map(mul, (each.at_zero for each in self._by_stratum), falls))

    def _unseen_at(self, run_count: int) -> float:
        """The variance that each unit of difference adds if it comes from rare runs at the bounds."""
        worst = 0.0
        for (ours, theirs), (low, high), share in zip(self.strata, self.bounds, self.shares, strict=False):
            centre = mean([*ours, *theirs])
            near, far = sorted(((high - centre) ** 2, (centre - low) ** 2))
            few, many = sorted((max(len(ours), run_count), max(len(theirs), run_count)))
            worst = max(worst, share * (far / few + near / many) / ((high - low) or inf))
        return worst

    @cached_property
    def _unseen(self) -> float:
        return self._unseen_at(0)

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
        at_zero, cross, square, *_ = self._moments

        def holds(shift: float) -> bool:
            if self.bounds:
                return abs(estimate - shift) <= self._reach(shift, z_seen, z)
            return (estimate - shift) ** 2 <= z_seen**2 * (at_zero - 2 * shift * cross + shift**2 * square)

        if self.bounds:
            return self._ends(holds, estimate, (-self.span, self.span), differs)
        if not can_reach(level, self.sizes):
            return -inf, inf
        far = FAR * (abs(estimate) + sqrt(at_zero)) or 1
        low, high = self._ends(holds, estimate, (-far, far), differs)
        return -inf if low == -far else low, inf if high == far else high

    def relative_interval(self, strictest: float, level: float, differs: bool) -> Bounds:
        """For amounts, as a share of the baseline's: -0.4 is 40% less."""
        if not can_reach(level, self.sizes):
            return -1, inf
        z = self._agreeing(z_score(strictest), level, differs)
        *_, xx, xy, yy = self._moments
        estimate = self.difference / self.theirs
        far = FAR * (abs(estimate) + 1)

        def holds(change: float) -> bool:
            factor = 1 + change
            return (self.ours - factor * self.theirs) ** 2 <= z**2 * (xx - 2 * factor * xy + factor**2 * yy)

        low, high = self._ends(holds, estimate, (-1, far), differs)
        return low, inf if high == far else high

    def z_above(self, margin: float) -> float:
        """By how many standard errors a score's difference lies above a loss of the margin."""
        error = self._reach(-margin, 1, 1)
        return (self.difference + margin) / error if error else inf

    def _correction_at(self, run_count: int) -> float:
        """A share of the most that one run can move a score's difference."""
        cells = zip(self.sizes, self.bounds, self.shares, strict=True)
        steps = (share * (high - low) / max(min(sizes), run_count) for sizes, (low, high), share in cells)
        return STEP_CORRECTION * max(steps)

    def clears(self, margin: float, level: float) -> bool:
        """Whether a score's loss of more than the margin is ruled out."""
        z, lowered = z_score(level), self.difference - self._correction_at(0)
        return margin >= self.span or lowered + margin > self._reach(-margin, z, z)

    def _highest(self, estimate: float, level: float) -> float:
        z, raised = z_score(level), estimate + self._correction_at(0)
        return edge(lambda d: d - raised <= self._reach(d, z, z), raised, self.span)

    def floor(self, level: float) -> float:
        """The lowest difference in a score that is not ruled out, one-sided."""
        return -self._highest(-self.difference, level)

    def ceiling(self, level: float) -> float:
        return self._highest(self.difference, level)

    def detectable(self, level: float, run_count: int = 0) -> float | None:
        """The smallest difference that these runs would find, made up to a runCount; None if none."""
        if not can_reach(level, ((max(a, run_count), max(b, run_count)) for a, b in self.sizes)):
            return None
        variance = self._variance_at(run_count)
        if not self.bounds or not self.span:
            return (z_score(level) + POWER) * sqrt(variance)
        return smallest_found(level, variance, self._unseen_at(run_count), self.span)

    def would_differ(self, level: float, run_count: int) -> bool:
        """Whether this runCount would find the observed difference, were it the true one."""
        return abs(self.difference) > (z_score(level) + POWER) * sqrt(self._variance_at(run_count))

    def would_clear(self, margin: float, level: float, run_count: int) -> bool:
        """Whether this runCount would rule out a loss of the margin, were the observed difference true."""
        error = sqrt(self._variance_at(run_count) + margin * self._unseen_at(run_count))
        return self.difference - self._correction_at(run_count) + margin > (z_score(level) + POWER) * error
