"""Where the marks of the page's plots go, in percent of the plot."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil, floor, log10
from typing import Any

from loopscore.figures import alike, number
from loopscore.results import wording
from loopscore.results.metrics import metric
from loopscore.results.models import Comparison, Summary
from loopscore.views import cells, tables
from loopscore.views.table import Row, Table

LABEL_WIDTH, LABEL_HEIGHT = 9, 10  # of a dot's number, on the smallest screen


class Axis:
    """Spans the values and 0, and ends on round numbers."""

    def __init__(self, values: list[float], show: Callable[[float], str]) -> None:
        low, high = min(0, *values), max(0, *values)
        rough = (high - low or 1) / 4
        unit = 10.0 ** floor(log10(rough))
        step = next(n * unit for n in (1, 2, 5, 10) if n * unit >= rough)
        first = floor(round(low / step, 9))
        last = max(ceil(round(high / step, 9)), first + 1)
        self.low, self.high = first * step, last * step
        marks = [n * step for n in range(first, last + 1)]
        self.ticks = [(self.at(mark), alike(show, marks)(mark)) for mark in marks]

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


def _centred(value: float, reach: float) -> float:
    return round(50 + 47 * value / reach, 2)


def _bar(found: Comparison, reach: float) -> dict[str, Any]:
    """An interval without an end runs off the plot. A withheld verdict has none."""
    drawn = found.p is not None
    return {
        "cells": cells.comparison(found),
        "point": None if found.difference is None else _centred(found.difference, reach),
        "left": _centred(found.low, reach) if found.low is not None else 0 if drawn else None,
        "right": 100 if found.high is None else _centred(found.high, reach),
        "open": found.low is None or found.high is None,
    }


def differences(summary: Summary) -> Iterator[dict[str, Any]]:
    """A panel for each metric, with 0 in the middle."""
    informative = tables.informative(summary)
    for name in dict.fromkeys(found.metric for found in informative):
        if name == "passRate" and tables.is_overall_the_pass_rate(summary):
            continue
        shown, described = list(cells.on_metric(informative, name).values()), metric(name)
        margin = summary.margin if name == "overall" else None
        ends = [abs(end) for found in shown for end in (found.difference, found.low, found.high) if end]
        reach = max([*ends, margin or 0]) or 1
        yield {
            "name": described.title,
            "sides": ("worse", "better") if described.is_score else ("better", "worse"),
            "margin": margin and _centred(-margin, reach),
            "bars": [_bar(found, reach) for found in shown],
        }


def _labelled(dots: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """A place for each dot's number: on the dot if no other is near, else the nearest that is free."""
    places: list[tuple[float, float]] = []
    moves = [(x * LABEL_WIDTH, y * LABEL_HEIGHT) for x in range(-5, 6) for y in range(-5, 6)]
    moves.sort(key=lambda move: abs(move[0]) + abs(move[1]))
    for index, (x, y) in enumerate(dots):
        taken = [*places, *dots[:index], *dots[index + 1 :]]
        inside = ((x + dx, y + dy) for dx, dy in moves if 0 <= x + dx <= 100 and 0 <= y + dy <= 100)
        free = (
            (a, b)
            for a, b in inside
            if all(abs(a - c) > LABEL_WIDTH - 1 or abs(b - d) > LABEL_HEIGHT - 1 for c, d in taken)
        )
        places.append(next(free, (x, y)))
    return places


def quality_against_cost(summary: Summary) -> dict[str, Any] | None:
    """Against tokens, or else time, only where no variant has a price."""
    rows = zip(summary.variants, tables.variants(summary).rows, strict=True)
    scored = [(n, variant, row) for n, (variant, row) in enumerate(rows) if variant.overall is not None]
    for column, title in (("Est. cost", "cost"), ("Tokens", "tokens"), ("Time (s)", "time")):
        name, show = cells.FIGURES[column]
        known = [(n, each, row) for n, each, row in scored if getattr(each, name) is not None]
        values = [(getattr(each, name), each.overall or 0) for _, each, _ in known]
        if any(amount for amount, _ in values):
            across, up = Axis([x for x, _ in values], show), Axis([y for _, y in values], number)
            dots = [(across.at(x), up.at(y)) for x, y in values]
            return {
                "title": title,
                "column": column,
                "across": across.ticks,
                "up": up.ticks,
                "points": [
                    {"number": n + 1, "at": dot, "label": label, "cells": row}
                    for (n, _, row), dot, label in zip(known, dots, _labelled(dots), strict=True)
                ],
                "missing": [each.name for _, each, _ in scored if getattr(each, name) is None],
            }
    return None


def history(summary: Summary) -> dict[str, Any] | None:
    """The Overall of today's variants in each past report, evenly spaced."""
    past = summary.history
    scores = [{each.name: each.overall for each in entry.variants} for entry in past]
    lines = {
        (n + 1, variant.name): [
            (at, score) for at, each in enumerate(scores) if (score := each.get(variant.name)) is not None
        ]
        for n, variant in enumerate(summary.variants)
    }
    if len(past) < 2 or not any(lines.values()):
        return None
    up, last = Axis([score for line in lines.values() for _, score in line], number), len(past) - 1
    rows: list[Row] = [
        {
            "Date": f"{entry.date:%Y-%m-%d %H:%M}",
            "Commit": (entry.commit or "")[:7] + (", edited" if entry.commit and entry.dirty else ""),
            "Choice": entry.decision.variant if entry.decision else "",
            "Note": "; ".join(
                f"{each.variant}: {wording.verdict(each.verdict)}" for each in entry.comparisons
            ),
        }
        for entry in reversed(past)
    ]
    return {
        "up": up.ticks,
        "across": [(100 * at / last, f"{past[at].date:%b %d}") for at in sorted({0, last // 2, last})],
        "lines": [
            {"number": n, "name": name, "points": [(round(100 * at / last, 2), up.at(y)) for at, y in line]}
            for (n, name), line in lines.items()
            if line
        ],
        "table": Table("Past verdicts", rows, ["Times are UTC."]).trimmed(),
    }
