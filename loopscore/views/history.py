"""Past verdicts, as a table and as a plot."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from loopscore.figures import ESTIMATED, UNKNOWN, dollars, number, percent
from loopscore.results import wording
from loopscore.results.models import PastComparison, PastVerdict, Summary
from loopscore.views import cells
from loopscore.views.plots import Axis
from loopscore.views.table import Cell, Row, Table


def table(past: Sequence[PastVerdict]) -> Table:
    legend = ["Dates are in UTC. The difference is in Overall."]
    if any(entry.dirty for entry in past):
        legend.append("+ marks uncommitted changes.")
    if any("cost" in variant.estimated for entry in past for variant in entry.variants):
        legend.append(f"{ESTIMATED} is estimated.")
    rows = [row for index, entry in enumerate(past) for row in _rows(entry, f"past-{index}")]
    return Table("Past verdicts", rows, legend).trimmed()


def _rows(entry: PastVerdict, anchor: str) -> Iterator[Row]:
    """One for each variant that is not just a baseline."""
    compared = {each.variant: each for each in entry.comparisons}
    baselines = {each.baseline for each in entry.comparisons} - compared.keys()
    for index, variant in enumerate(each for each in entry.variants if each.name not in baselines):
        found = compared.get(variant.name)
        yield {
            "Date": Cell(f"{entry.date:%Y-%m-%d %H:%M}", anchor="" if index else anchor),
            "Commit": f"{entry.commit[:7]}{'+' if entry.dirty else ''}" if entry.commit else UNKNOWN,
            "Variant": variant.name,
            "Baseline": found.baseline if found else UNKNOWN,
            "Verdict": wording.verdict(found.verdict) if found else UNKNOWN,
            "Difference": wording.difference(found) if found else UNKNOWN,
            "Interval": wording.interval(found) if found else UNKNOWN,
            "Rules": _rules(found) if found else "",
            "Passes": UNKNOWN if variant.pass_rate is None else percent(variant.pass_rate),
            "Cost": cells.figure(variant, variant.cost, dollars, "cost"),
            "Choice": entry.decision.variant if entry.decision else UNKNOWN,
        }


def _rules(found: PastComparison) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(found.rules.values()).items()))


def plot(summary: Summary) -> dict[str, Any] | None:
    """The Overall of today's variants in each past report, evenly spaced. A dot leads to its verdict."""
    past, last = summary.history, len(summary.history) - 1
    scores: dict[str, dict[int, float]] = {variant.name: {} for variant in summary.variants}
    for index, entry in enumerate(past):
        for variant in entry.variants:
            if variant.name in scores and variant.overall is not None:
                scores[variant.name][index] = variant.overall
    if last < 1 or not any(scores.values()):
        return None
    up = Axis([score for line in scores.values() for score in line.values()], number)

    def point(name: str, index: int, score: float) -> dict[str, Any]:
        title = f"{name}: {number(score)} on {past[index].date:%Y-%m-%d %H:%M}"
        return {"at": (round(100 * index / last, 2), up.at(score)), "link": f"#past-{index}", "title": title}

    return {
        "up": up.ticks,
        "across": [
            (100 * index / last, f"{past[index].date:%b %d}") for index in sorted({0, last // 2, last})
        ],
        "lines": [
            {"number": n, "name": name, "points": [point(name, *each) for each in line.items()]}
            for n, (name, line) in enumerate(scores.items(), 1)
            if line
        ],
    }
