"""The permutation test: how often shuffling the runs within each task gives so large a difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import comb, erfc, exp, fsum, log, log1p, sqrt
from typing import NamedTuple

Stratum = tuple[Sequence[float], Sequence[float]]  # one task's values: the variant's, then the baseline's

GRID = 10**12  # values become integers up to this, so that equal sums are equal
EXACT_STEPS = 5000  # about a millisecond


class Pool(NamedTuple):
    """A task's weighted values, from the largest down to 0. A shuffle draws some for the variant."""

    values: list[int]
    draws: int


def mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def difference(strata: Sequence[Stratum]) -> float:
    """The variant's mean less the baseline's, tasks weighted equally."""
    return round(mean([mean(ours) - mean(theirs) for ours, theirs in strata]), 12) + 0.0


def can_reach(level: float, sizes: Iterable[tuple[int, int]]) -> bool:
    """Whether any outcome at all, with these numbers of runs per task, has a p-value within the level."""
    shuffles = 1
    for ours, theirs in sizes:
        shuffles *= comb(ours + theirs, ours)
        if 2 / shuffles <= level:
            return True
    return False


def p_value(strata: Sequence[Stratum]) -> float:
    """Twice the tail on the side of the observed difference. It draws no random numbers."""
    sign = 1 if difference(strata) >= 0 else -1
    weighted = [
        ([sign * value * (1 / len(ours) + 1 / len(theirs)) for value in (*ours, *theirs)], len(ours))
        for ours, theirs in strata
    ]
    widest = max(max(values) - min(values) for values, _ in weighted)
    if not widest:
        return 1.0
    pools, observed = [], 0
    for values, draws in weighted:
        least = min(values)
        whole = [round((value - least) / widest * GRID) for value in values]
        if any(whole):
            observed += sum(whole[:draws])
            pools.append(Pool(sorted(whole, reverse=True), draws))
    pools.sort(reverse=True)
    rounding = sum(len(pool.values) for pool in pools)
    tail = _exact_tail(pools, observed - rounding)
    return min(1.0, 2 * (_saddlepoint_tail(pools, observed, rounding) if tail is None else tail))


def _exact_tail(pools: list[Pool], target: int) -> float | None:
    """The chance that the draws sum to the target or more, or None if that takes too long to count."""
    later_most = sum(sum(values[:draws]) for values, draws in pools)
    later_least = sum(sum(values[-draws:]) for values, draws in pools)
    to_come = sum(len(pool.values) for pool in pools)
    tail, steps = 0.0, 0
    undecided = {(0, target): 1.0}  # by draws left in this pool and by what the sum still lacks
    for values, draws in pools:
        size, sums = len(values), [0, *accumulate(values)]
        later_most -= sums[draws]
        later_least -= sums[size] - sums[size - draws]
        undecided = {(draws, lacking): chance for (_, lacking), chance in undecided.items()}
        for index, value in enumerate(values):
            steps += len(undecided)
            to_come -= 1
            if steps + len(undecided) * to_come > EXACT_STEPS:
                return None
            before, undecided = undecided, defaultdict(float)
            for (left, lacking), chance in before.items():
                if lacking <= later_least + sums[size] - sums[size - left]:
                    tail += chance
                elif lacking <= later_most + sums[index + left] - sums[index]:
                    if left:
                        undecided[left - 1, lacking - value] += chance * left / (size - index)
                    if left < size - index:
                        undecided[left, lacking] += chance * (1 - left / (size - index))
    return tail


class _TiltedPool:
    """A pool's cumulant function: that of independent draws, rescaled to the pool's variance and range."""

    def __init__(self, pool: Pool) -> None:
        self.size, self.draws = len(pool.values), pool.draws
        self.centre = mean(pool.values) / GRID
        self.shrink = 1 - 1 / self.size
        self.counts = [((v / GRID - self.centre) / self.shrink, n) for v, n in Counter(pool.values).items()]
        self.odds = log(self.draws / (self.size - self.draws))
        self.at_rest = self.size * log1p(exp(self.odds)) - self.odds * self.draws

    def cumulants(self, tilt: float) -> tuple[float, float, float]:
        """The function and its first two derivatives. The log odds of a draw are solved for on the way."""
        low, high = sorted(-tilt * self.counts[end][0] for end in (0, -1))
        low, high = low - log(self.size), high + log(self.size)
        for _ in range(60):
            total = drawn = first = weight = weighted = second = 0.0
            for value, count in self.counts:
                odds = self.odds + tilt * value
                small = exp(-abs(odds))
                chance = count * (1 if odds > 0 else small) / (1 + small)
                spread = count * small / (1 + small) ** 2
                total += count * (log1p(small) + (odds if odds > 0 else 0))
                drawn += chance
                first += chance * value
                weight += spread
                weighted += spread * value
                second += spread * value * value
            excess, weight = drawn - self.draws, weight + 1e-300
            if excess * excess < 1e-6 * weight:
                break
            low, high = (low, self.odds) if excess > 0 else (self.odds, high)
            step = self.odds - excess / weight
            self.odds = step if low < step < high else (low + high) / 2
        return (
            self.shrink * (total - self.odds * self.draws - self.at_rest - excess * excess / weight / 2),
            self.shrink * (first - excess * weighted / weight),
            self.shrink * (second - weighted * weighted / weight),
        )


def _saddlepoint_tail(pools: list[Pool], observed: int, rounding: int) -> float:
    """Barndorff-Nielsen's approximation of the tail, corrected for the gap between neighbouring sums."""
    gaps = (a - b for pool in pools for a, b in pairwise(pool.values))
    gap = min(gap for gap in gaps if gap > rounding) / GRID
    tilted = [_TiltedPool(pool) for pool in pools]
    target = observed / GRID - gap / 2 - fsum(pool.centre * pool.draws for pool in tilted)
    tilt, low, high = 0.0, 0.0, float("inf")
    for _ in range(100):
        value, slope, variance = map(fsum, zip(*(pool.cumulants(tilt) for pool in tilted), strict=True))
        variance = max(variance, 1e-300)
        if not tilt and target < 0.05 * sqrt(variance):  # the formula is singular at the centre
            return erfc(target / sqrt(2 * variance)) / 2
        if (target - slope) ** 2 < 1e-6 * variance:
            break
        low, high = (tilt, high) if slope < target else (low, tilt)
        step = tilt + (target - slope) / variance
        tilt = step if low < step < high else (low + high) / 2
    root = sqrt(2 * (tilt * target - value))
    log_wald = tilt * gap / 2 + log1p(-exp(-tilt * gap)) + log(sqrt(variance) / gap)
    return erfc((root + (log_wald - log(root)) / root) / sqrt(2)) / 2
