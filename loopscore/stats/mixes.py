"""Ablation's design: which parts each run has, so that every run tells about every part."""

from collections.abc import Iterator
from itertools import count, islice
from math import isqrt
from random import Random

Mix = tuple[bool, ...]  # for each part, whether a run has it

LEAST_COLUMNS = 11  # in smaller tables, two parts that act together can look exactly like a third


def _table(parts: int) -> list[list[bool]]:
    """Paley's Hadamard matrix: any two columns agree in exactly half of the rows."""
    primes = (n for n in count(LEAST_COLUMNS, 4) if all(n % d for d in range(2, isqrt(n) + 1)))
    size = next(n for n in primes if n >= parts)
    squares = {n * n % size for n in range(size)}
    rows = [[(column - row) % size in squares for column in range(size)] for row in range(size)]
    return [*rows, [False] * size]


def mixes(seed: str, parts: int, runs: int) -> list[Mix]:
    """One task's runs. More runs only add to them. Each pass through the table is dealt anew."""
    table, random = _table(parts), Random(seed)

    def dealt() -> Iterator[Mix]:
        while True:
            columns = [(each, random.random() < 0.5) for each in random.sample(range(len(table) - 1), parts)]
            for row in random.sample(table, len(table)):
                yield tuple(row[column] != is_flipped for column, is_flipped in columns)

    return list(islice(dealt(), runs))
