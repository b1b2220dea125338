"""Ablation's design: which parts each run has, so that every run tells about every part."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from math import isqrt
from random import Random

from loopscore.stats.trials import Side

Mix = Sequence[bool]  # for each part, whether a run has it

LEAST_COLUMNS = 11  # in smaller tables, two parts that act together can look exactly like a third


def _table(parts: int) -> list[list[bool]]:
    """Paley's Hadamard matrix: any two columns agree in exactly half of the rows."""
    primes = (n for n in count(LEAST_COLUMNS, 4) if all(n % d for d in range(2, isqrt(n) + 1)))
    size = next(n for n in primes if n >= parts)
    squares = {n * n % size for n in range(size)}
    return [[(column - row) % size in squares for column in range(size)] for row in range(size)] + [
        [False] * size
    ]


def mixes(seed: str, parts: int, runs: int) -> list[Mix]:
    """One task's runs. More runs only add to them. Each pass through the table is dealt anew."""
    table, random = _table(parts), Random(seed)

    def dealt() -> Iterator[Mix]:
        while True:
            columns = [(each, random.random() < 0.5) for each in random.sample(range(len(table) - 1), parts)]
            for row in random.sample(table, len(table)):
                yield [row[column] != is_flipped for column, is_flipped in columns]

    return list(islice(dealt(), runs))


def split(values: Side, design: Mapping[str, Sequence[Mix]], part: int) -> tuple[Side, Side]:
    """The runs with a part, and those without. A run's repeat is its place in the design, from 1."""

    def side(has_it: bool) -> Side:
        return {
            task: {n: value for n, value in runs.items() if design[task][n - 1][part] == has_it}
            for task, runs in values.items()
        }

    return side(True), side(False)
