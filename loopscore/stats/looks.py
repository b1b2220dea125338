"""How the 5% of false verdicts is shared out over looks at the data, rounds and variants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import exp, sqrt
from statistics import NormalDist
from typing import Self

from loopscore.stats.intervals import edge, level_of, z_score
from loopscore.stats.permutation import can_reach

FIRST_LOOK = 0.04
LATER_LOOKS = 0.01
OVERSHOOT = 0.583  # Siegmund's correction for watching a random walk only at whole steps


@dataclass(frozen=True)
class Look:
    """One decision on how many runs to make."""

    number: int
    run_count: int
    stop_early: bool
    late: bool = True  # early rounds are strict, to spare the last; otherwise all rounds have one level
    rounds: int | None = None  # those made, if not all

    def level(self, rivals: float) -> float:
        """The p-value that gives a verdict, while this many comparisons are undecided."""
        share = FIRST_LOOK if self.number == 1 else LATER_LOOKS / (self.number * (self.number - 1))
        if not self.stop_early:
            return share / rivals
        if not self.late:
            return _level_per_round(share / rivals, self.run_count)
        return _late_level(share / rivals, self.run_count, self.rounds or self.run_count)

    def after(self, rounds: int) -> Self:
        return replace(self, rounds=min(rounds, self.run_count))

    def then(self, run_count: int, stop_early: bool, sizes: Sequence[tuple[int, int]]) -> Self:
        """The next look. One that had too few runs for any verdict has used nothing up."""
        is_used = can_reach(self.after(self.run_count).level(1), sizes)
        return type(self)(self.number + 1 if is_used else self.number, run_count, stop_early)


@cache
def _late_level(share: float, most: int, rounds: int) -> float:
    """O'Brien and Fleming's boundary: the sum of the evidence has to cross one line, whenever it does."""
    line = max(z_score(share), z_score(share / 2) - OVERSHOOT / sqrt(most) + 0.3 / most)
    return level_of(line * sqrt(most / rounds))


@cache
def _level_per_round(share: float, rounds: int) -> float:
    def risk(level: float) -> float:
        z = z_score(level)
        later_rounds = sum(exp(-OVERSHOOT * z / sqrt(n)) / n for n in range(2, rounds + 1))
        return level + z * NormalDist().pdf(z) * later_rounds

    return edge(lambda level: risk(level) <= share, 0, share)


def holm(tests: Sequence[tuple[float, Look]]) -> list[float]:
    """The level at which each p-value is decided: every verdict makes the rest a little easier."""
    levels = [0.0] * len(tests)
    undecided = list(range(len(tests)))
    while True:
        for index in undecided:
            levels[index] = tests[index][1].level(len(undecided))
        remaining = [index for index in undecided if tests[index][0] > levels[index]]
        if remaining == undecided:
            return levels
        undecided = remaining
