"""The permutation test: how often shuffling the runs within each task gives so large a difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from math import comb, fsum, lcm, prod
from typing import NamedTuple

Stratum = tuple[Sequence[float], Sequence[float]]  # one task's values: the variant's, then the baseline's

GRID = 10**12  # values that are no simple fractions become integers up to this, so that equal sums are equal
MOST_PARTS = 10_000
LEAST_STEPS, STEPS_PER_RUN = 50_000, 1000  # counting is given about as long as resampling would take


class Pool(NamedTuple):
    """A task's weighted values, from the largest down to 0. A shuffle draws some for the variant."""

    values: tuple[int, ...]
    draws: int


def mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def can_reach(level: float, sizes: Iterable[tuple[int, int]]) -> bool:
    """Whether any outcome at all, with these numbers of runs per task, has a p-value within the level."""
    shuffles = 1
    for ours, theirs in sizes:
        shuffles *= comb(ours + theirs, ours)
        if 2 / shuffles <= level:
            return True
    return False


def p_value(strata: Sequence[Stratum], shares: Sequence[float] | None = None) -> float:
    """Twice the tail on the side of the observed difference. `shares` weigh the strata."""
    weighted = []  # of each stratum that varies: all its values, and how many are the variant's
    for (ours, theirs), share in zip(strata, shares or [1] * len(strata), strict=True):
        values = (*ours, *theirs)
        if (least := min(values)) < max(values):
            weight = share * (1 / len(ours) + 1 / len(theirs))
            weighted.append(([(value - least) * weight for value in values], len(ours)))
    if not weighted:
        return 1.0
    widest = max(max(values) for values, _ in weighted)
    grid = _grid({value / widest for values, _ in weighted for value in values})
    wholes = [([round(value / widest * grid) for value in values], draws) for values, draws in weighted]
    if fsum(sum(whole[:draws]) - draws * mean(whole) for whole, draws in wholes) < 0:
        # The variant's values are the lower, so count the baseline's upper tail.
        wholes = [(whole[draws:] + whole[:draws], len(whole) - draws) for whole, draws in wholes]
    pools = sorted(Pool(tuple(sorted(whole, reverse=True)), draws) for whole, draws in wholes)
    runs = sum(len(pool.values) for pool in pools)
    rounding = runs if grid == GRID else 0  # a sum that only rounding made lower still counts
    target = sum(sum(whole[:draws]) for whole, draws in wholes) - rounding
    if _steps(pools) <= max(LEAST_STEPS, STEPS_PER_RUN * runs):
        return min(1.0, 2 * _counted_tail(pools, target))
    from loopscore.stats.resampling import resampled_tail  # numpy is slow to import

    return min(1.0, 2 * resampled_tail(pools, target))


@lru_cache(1024)
def _denominator(share: float) -> int:
    fraction = Fraction(share).limit_denominator(MOST_PARTS)
    return fraction.denominator if abs(fraction - share) < 1e-9 else GRID


def _grid(shares: Iterable[float]) -> int:
    """The fewest parts of 1 that each of these is a whole number of."""
    parts = 1
    for share in shares:
        parts = lcm(parts, _denominator(share))
        if parts > MOST_PARTS:
            return GRID
    return parts


def _steps(pools: Sequence[Pool]) -> int:
    """About how many steps counting takes."""
    steps, so_far, reach = 0, 1, 1
    for values, draws in pools:
        *others, _ = Counter(values).values()
        span = sum(values[:draws]) - sum(values[-draws:])
        ways = prod(min(count, draws) + 1 for count in others[:64])
        steps += min(2 * ways, len(values) * draws * (sum(values[:draws]) + 1))
        sums = min(ways, span + 1)
        steps += so_far * sums
        reach += span
        so_far = min(so_far * sums, reach)
    return steps


@lru_cache(4096)
def _sums(pool: Pool) -> dict[int, float]:
    """The chance of each sum that the draws can have."""
    ways, later = {(pool.draws, 0): 1}, len(pool.values)  # by the draws that are left, and the sum
    for value, count in Counter(pool.values).items():
        later -= count
        before, ways = ways, defaultdict(int)
        for (left, total), number in before.items():
            for taken in range(max(0, left - later), min(left, count) + 1):
                ways[left - taken, total + taken * value] += number * comb(count, taken)
    shuffles = comb(len(pool.values), pool.draws)
    return {total: number / shuffles for (_, total), number in ways.items()}


def _counted_tail(pools: Sequence[Pool], target: int) -> float:
    """The chance that the draws sum to the target or more."""
    chances = {0: 1.0}
    for pool in pools:
        before, chances = chances, defaultdict(float)
        for added, likelihood in _sums(pool).items():
            for total, chance in before.items():
                chances[total + added] += chance * likelihood
    return fsum(chance for total, chance in chances.items() if total >= target)
