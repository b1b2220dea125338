"""What a number of runs could find, before any of them is made."""

from collections.abc import Sequence

from loopscore.stats.intervals import Bounds, smallest_found
from loopscore.stats.permutation import can_reach, mean

# Public results of ten agents on Terminal-Bench 1 fit pass chances drawn from this Beta distribution.
PRIOR = (0.17, 0.20)
PRIOR_VARIANCE = PRIOR[0] * PRIOR[1] / (sum(PRIOR) * (sum(PRIOR) + 1))  # between runs of one task


def smallest_drop(
    variances: Sequence[float], bounds: Sequence[Bounds], sizes: tuple[int, int], level: float
) -> float | None:
    """The drop that is caught four times in five, from each task's variance between runs. None if none is."""
    tasks, span = len(bounds), mean([high - low for low, high in bounds])
    if not span or not can_reach(level, [sizes] * tasks):
        return None
    variance = mean(variances) * (1 / sizes[0] + 1 / sizes[1]) / tasks
    unseen = max(high - low for low, high in bounds) / min(sizes) / tasks
    return smallest_found(level, variance, unseen, span)
