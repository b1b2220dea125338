"""What a sum of money buys: the runs, and the smallest drop that they would catch."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import variance

from loopscore.plan.plan import MAX_RUNS
from loopscore.results.further import Further
from loopscore.results.pairs import Pair, pairs_of
from loopscore.results.rows import Results
from loopscore.results.verdicts import MOST_RUNS
from loopscore.stats.permutation import mean
from loopscore.stats.power import PRIOR_VARIANCE, smallest_drop

PRIOR_PRICE = 0.50
ROUNDING = 1e-9


@dataclass(frozen=True)
class Purchase:
    budget: float
    run_count: int  # 0: not even one round
    runs: int  # those that would start, for that runCount or, at 0, for one round
    dollars: float
    guessed: dict[str, float]  # the price of a run, for the variants that have no stored one
    compares: bool  # whether any two variants have an Overall to compare
    drop: float | None  # None: too few runs to catch any
    from_prior: bool  # too few runs are stored to show how much they vary


def _variances(results: Results) -> dict[str, float]:
    """Between the runs of one variant, for each task that shows it."""
    cells, by_task = defaultdict(list), defaultdict(list)
    for run in results.runs:
        if run.overall is not None:
            cells[run.task, run.variant].append(run.overall)
    for (task, _), scores in cells.items():
        if len(scores) > 1:
            by_task[task].append(variance(scores))
    return {task: mean(each) for task, each in by_task.items()}


def _drop(pair: Pair, run_count: int, rivals: int, seen: Mapping[str, float]) -> float | None:
    bounds = pair.bounds
    variances = [seen.get(task, PRIOR_VARIANCE * (high - low) ** 2) for task, (low, high) in bounds.items()]
    sizes = run_count, max(run_count, pair.options.baseline_runs)
    return smallest_drop(variances, list(bounds.values()), sizes, pair.planned_look(run_count).level(rivals))


def purchase(results: Results, budget: float, prices: Mapping[str, float]) -> Purchase:
    """`prices` are of one run, for the variants that have a stored one."""
    further, guess = Further(results), mean(list(prices.values())) if prices else PRIOR_PRICE

    def cost(run_count: int) -> float:
        return sum(prices.get(name, guess) * count for name, count in further.starts(run_count).items())

    most = min(MOST_RUNS, MAX_RUNS // (len(results.variants) * len(results.tasks)))
    run_count = bisect(range(1, most + 1), budget + ROUNDING, key=cost)
    starts, seen = further.starts(run_count or 1), _variances(results)
    pairs = [pair for pair in pairs_of(results) if pair.bounds and not pair.unchanged]
    drops = [_drop(pair, run_count, len(pairs), seen) for pair in pairs if run_count]
    return Purchase(
        budget=budget,
        run_count=run_count,
        runs=starts.total(),
        dollars=cost(run_count or 1),
        guessed={name: guess for name in starts if name not in prices},
        compares=bool(pairs),
        drop=max(filter(None, drops)) if drops and all(drops) else None,
        from_prior=any(task not in seen for pair in pairs for task in pair.bounds),
    )
