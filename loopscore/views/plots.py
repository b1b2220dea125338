"""Where the marks of the page's plots go, in percent of the plot."""

from collections.abc import Callable, Iterator
from math import ceil, floor, log10
from typing import Any

from loopscore.figures import number
from loopscore.results.metrics import METRICS
from loopscore.results.models import Comparison, Summary
from loopscore.views import tables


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
        self.ticks = [(self.at(n * step), show(n * step)) for n in range(first, last + 1)]

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


def _centred(value: float, reach: float) -> float:
    return round(50 + 47 * value / reach, 2)


def _bar(found: Comparison, reach: float) -> dict[str, Any]:
    """An interval without an end runs off the plot. A withheld verdict has none."""
    drawn = found.p is not None
    return {
        "cells": tables.comparison_cells(found),
        "point": None if found.difference is None else _centred(found.difference, reach),
        "left": _centred(found.low, reach) if found.low is not None else 0 if drawn else None,
        "right": 100 if found.high is None else _centred(found.high, reach),
        "open": found.low is None or found.high is None,
    }


def differences(summary: Summary) -> Iterator[dict[str, Any]]:
    """A panel for each metric, with 0 in the middle."""
    for metric, described in METRICS.items():
        if not (shown := [found for found in tables.informative(summary) if found.metric == metric]):
            continue
        margin = summary.margin if metric == "overall" else None
        ends = [abs(end) for found in shown for end in (found.difference, found.low, found.high) if end]
        reach = max([*ends, margin or 0]) or 1
        yield {
            "name": described.title,
            "sides": ("worse", "better") if described.is_score else ("better", "worse"),
            "margin": margin and _centred(-margin, reach),
            "bars": [_bar(found, reach) for found in shown],
        }


def quality_against_cost(summary: Summary) -> dict[str, Any] | None:
    """Against the first of cost, tokens and time that every scored variant has in full."""
    rows = zip(summary.variants, tables.variants(summary).rows, strict=True)
    scored = [(variant, cells, variant.overall) for variant, cells in rows if variant.overall is not None]
    for column in ("Est. cost", "Tokens", "Time (s)"):
        name, show = tables.FIGURES[column]
        amounts = [getattr(variant, name) for variant, _, _ in scored if name not in variant.partial]
        if len(amounts) == len(scored) and None not in amounts and any(amounts):
            across, up = Axis(amounts, show), Axis([overall for _, _, overall in scored], number)
            points = [
                {"x": across.at(amount), "y": up.at(overall), "cells": cells}
                for (_, cells, overall), amount in zip(scored, amounts, strict=True)
            ]
            return {"column": column, "across": across.ticks, "up": up.ticks, "points": points}
    return None
