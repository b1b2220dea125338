"""Where the marks of the page's plots go, in percent of the plot."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil, floor, log10
from typing import Any

from loopscore.figures import alike, number
from loopscore.results.metrics import metric
from loopscore.results.models import Comparison, Summary, VariantSummary
from loopscore.views import cells, tables

Point = tuple[float, float]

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
    left = 0 if found.low is None else _centred(found.low, reach)
    return {
        "cells": cells.comparison(found),
        "point": None if found.difference is None else _centred(found.difference, reach),
        "left": None if found.low is None and found.p is None else left,
        "right": 100 if found.high is None else _centred(found.high, reach),
        "left_out": found.left_out,
        "open": found.low is None or found.high is None,
    }


def differences(summary: Summary) -> Iterator[dict[str, Any]]:
    """A panel for each metric, with 0 in the middle."""
    informative = tables.informative(summary)
    for name in dict.fromkeys(found.metric for found in informative):
        if name == "passRate" and tables.is_overall_the_pass_rate(summary):
            continue
        shown, described = [found for found in informative if found.metric == name], metric(name)
        margin = summary.margin if name == "overall" else None
        ends = [abs(end) for found in shown for end in (found.difference, found.low, found.high) if end]
        reach = max([*ends, margin or 0]) or 1
        yield {
            "name": described.title,
            "sides": ("worse", "better") if described.is_score else ("better", "worse"),
            "margin": margin and _centred(-margin, reach),
            "bars": [_bar(found, reach) for found in shown],
        }


def _is_free(place: Point, taken: Sequence[Point]) -> bool:
    x, y = place
    is_clear = all(abs(x - a) > LABEL_WIDTH - 1 or abs(y - b) > LABEL_HEIGHT - 1 for a, b in taken)
    return is_clear and 0 <= x <= 100 and 0 <= y <= 100


def _labelled(dots: Sequence[Point]) -> list[Point]:
    """A place for each dot's number: on the dot if no other is near, else the nearest that is free."""
    places: list[Point] = []
    moves = [(x * LABEL_WIDTH, y * LABEL_HEIGHT) for x in range(-5, 6) for y in range(-5, 6)]
    moves.sort(key=lambda move: abs(move[0]) + abs(move[1]))
    for index, (x, y) in enumerate(dots):
        taken = [*places, *dots[:index], *dots[index + 1 :]]
        nearby = ((x + right, y + up) for right, up in moves)
        places.append(next((place for place in nearby if _is_free(place, taken)), (x, y)))
    return places


def quality_against_cost(summary: Summary) -> dict[str, Any] | None:
    """Against tokens, or else time, only where no variant has a price."""
    scored = [variant for variant in summary.variants if variant.overall is not None]
    for column, title in (("Est. cost", "cost"), ("Tokens", "tokens"), ("Time (s)", "time")):
        if any(getattr(variant, cells.FIGURES[column][0]) for variant in scored):
            return _scatter(summary, scored, column, title)
    return None


def _scatter(summary: Summary, scored: Sequence[VariantSummary], column: str, title: str) -> dict[str, Any]:
    name, show = cells.FIGURES[column]
    known = [variant for variant in scored if getattr(variant, name) is not None]
    amounts, scores = [getattr(each, name) for each in known], [each.overall or 0 for each in known]
    across, up, rows = Axis(amounts, show), Axis(scores, number), tables.variants(summary).rows
    dots = list(zip(map(across.at, amounts), map(up.at, scores), strict=True))
    places = (summary.variants.index(variant) for variant in known)
    return {
        "title": title,
        "column": column,
        "across": across.ticks,
        "up": up.ticks,
        "points": [
            {"number": place + 1, "at": dot, "label": label, "cells": rows[place]}
            for place, dot, label in zip(places, dots, _labelled(dots), strict=True)
        ],
        "missing": [variant.name for variant in scored if variant not in known],
    }
