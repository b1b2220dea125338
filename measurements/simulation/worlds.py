"""Made-up agents: for each variant, the baseline first, its chance of passing each task."""

from collections.abc import Callable
from math import exp
from random import Random
from statistics import fmean

from loopscore.stats.intervals import edge
from loopscore.stats.power import PRIOR

Chances = list[float]
World = Callable[[Random, int], list[Chances]]  # from the number of tasks
Draw = Callable[[Random, float], float]  # a run's value, from its chance


def pass_or_fail(random: Random, chance: float) -> float:
    return float(random.random() < chance)


def continuous(random: Random, chance: float) -> float:
    return random.betavariate(0.5 + 5 * chance, 5.5 - 5 * chance)


def two_clusters(random: Random, chance: float) -> float:
    return random.uniform(0, 0.1) + 0.9 * pass_or_fail(random, chance)


def heavy_tailed(random: Random, chance: float) -> float:
    return random.lognormvariate(-3 * chance, 1.5)


def typical(random: Random, tasks: int) -> Chances:
    return [min(max(random.betavariate(*PRIOR), 1e-9), 1 - 1e-9) for _ in range(tasks)]


def shifted(chance: float, log_odds: float) -> float:
    odds = chance * exp(log_odds)
    return odds / (odds + 1 - chance)


def shift_for(chances: Chances, mean: float) -> float:
    return edge(lambda shift: fmean(shifted(each, shift) for each in chances) <= mean, -30, 30)


def moved(chances: Chances, mean: float) -> Chances:
    """To this mean, by one change of log odds on every task."""
    shift = shift_for(chances, mean)
    return [shifted(each, shift) for each in chances]


def apart(gain: float, others: int = 0) -> World:
    """One variant with this gain, then others that are the same as the baseline."""

    def world(random: Random, tasks: int) -> list[Chances]:
        base = typical(random, tasks)
        return [base, moved(base, fmean(base) + gain) if gain else base, *[base] * others]

    return world


def flat(*chances: float) -> World:
    return lambda _, tasks: [[chance] * tasks for chance in chances]


def unequal(variants: int) -> World:
    """Identical variants on tasks that all vary."""
    return lambda random, tasks: [[random.uniform(0.1, 0.9) for _ in range(tasks)]] * variants


def both_ways(others: int = 0, gain: float = 0) -> World:
    """Each variant moves each task's log odds at random, and its mean by `gain` only."""

    def world(random: Random, tasks: int) -> list[Chances]:
        base = typical(random, tasks)
        variants = ([shifted(each, random.gauss(0, 2)) for each in base] for _ in range(1 + others))
        return [base, *(moved(each, fmean(base) + gain) for each in variants)]

    return world


def two_fixed(others: int = 0) -> World:
    """The two hardest tasks always pass, and all others fail more often, to the same mean."""

    def world(random: Random, tasks: int) -> list[Chances]:
        base = sorted(typical(random, tasks))
        kept = 1 - sum(1 - each for each in base[:2]) / sum(base[2:])
        return [base, *[[1, 1, *(each * kept for each in base[2:])]] * (1 + others)]

    return world


def rare_losses(others: int = 0) -> World:
    """Four impossible tasks now pass at times, and all others, once certain, fail as often in all."""

    def world(_: Random, tasks: int) -> list[Chances]:
        variant = [0.4] * 4 + [1 - 1.6 / (tasks - 4)] * (tasks - 4)
        return [[0] * 4 + [1] * (tasks - 4), *[variant] * (1 + others)]

    return world
