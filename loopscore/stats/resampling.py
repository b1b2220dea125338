"""The tail of the permutation test where the shuffles are too many to count."""

from collections.abc import Sequence
from math import comb, log

import numpy as np

Pools = Sequence[tuple[Sequence[int], int]]  # values, and how many of them a shuffle draws

BATCHES = (2000, 8000, *[10_000] * 9)
ENOUGH_HITS = 2000  # the standard error is then about 2% of the p-value
FAR_FROM_A_VERDICT = 0.06


def resampled_tail(pools: Pools, target: int) -> float:
    """The chance that the draws sum to the target or more. The seed is fixed."""
    random = np.random.Generator(np.random.PCG64(0))
    hits = shuffles = 1  # the observed one
    for size in BATCHES:
        totals = np.zeros(size, np.int64)
        for values, draws in pools:
            left = np.full(size, draws, np.float32)
            for index, value in enumerate(filter(None, values)):  # the zeros come last, and add nothing
                drawn = random.random(size, np.float32) * (len(values) - index) < left
                left -= drawn
                totals += drawn * value
        hits, shuffles = hits + int((totals >= target).sum()), shuffles + size
        if hits >= ENOUGH_HITS or hits > FAR_FROM_A_VERDICT * shuffles:
            break
        if hits == 1 and size == BATCHES[0] and (bound := _bound(pools, target)) < 1 / sum(BATCHES):
            return bound
    return hits / shuffles


def _bound(pools: Pools, target: int) -> float:
    """Chernoff's, which the tail cannot exceed. It serves where too few shuffles would ever hit."""
    excess = target - sum(draws * np.mean(values) for values, draws in pools)
    variance = sum(np.var(values) * draws * (1 - (draws - 1) / (len(values) - 1)) for values, draws in pools)
    tilts = excess / variance * np.array([0.5, 1, 1.5, 3, 10])
    exponents = -tilts * target
    for values, draws in pools:
        by_draws = np.full((draws + 1, len(tilts)), -np.inf)  # the log of the sum of exp(tilt * total)
        by_draws[0] = 0
        for value in values:
            by_draws[1:] = np.logaddexp(by_draws[1:], by_draws[:-1] + tilts * value)
        exponents += by_draws[draws] - log(comb(len(values), draws))
    return float(np.exp(min(0, exponents.min())))
