"""The cells that several tables have."""

from collections.abc import Callable, Iterable, Sequence

from pydantic.alias_generators import to_snake

from loopscore.figures import UNKNOWN, alike, dollars, marked, number, percent, seconds, signed, whole
from loopscore.results import wording
from loopscore.results.metrics import metric
from loopscore.results.models import Comparison, Figures, Summary, VariantSummary
from loopscore.text import plural
from loopscore.views.table import Cell, Row, address

FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "Overall": ("overall", number),
    "LLM Judge": ("judge", number),
    "Checks": ("checks", number),
    "Time (s)": ("seconds", seconds),
    "Tokens": ("tokens", whole),
    "Lines": ("lines", whole),
    "Est. cost": ("cost", dollars),
    "Per pass": ("costPerPass", dollars),
    "Pass rate": ("passRate", percent),
    "Complexity": ("complexity", lambda value: number(value, 1)),
    "Judge cost": ("judgeCost", dollars),
    "pass@{k}": ("passAtK", percent),
    "pass^{k}": ("passAllK", percent),
}


class FigureCells:
    """Writes the figures of a table's rows, with one precision for the money in a column."""

    def __init__(self, rows: Iterable[Figures], k: int = 0) -> None:
        self._k, self._columns, all_rows = k, {}, list(rows)
        for column, (name, show) in FIGURES.items():
            attribute = to_snake(name)
            self._columns[column] = name, attribute, alike(show, (getattr(r, attribute) for r in all_rows))

    def __call__(self, figures: Figures, *columns: str) -> Row:
        return {column.format(k=self._k): self._cell(figures, column) for column in columns}

    def _cell(self, figures: Figures, column: str) -> str | Cell:
        name, attribute, show = self._columns[column]
        value, source = getattr(figures, attribute), "cost" if name == "costPerPass" else name
        text = UNKNOWN if value is None else marked(show(value), source in figures.estimated)
        known = figures.partial.get(name)
        return Cell(text, f"{known} of {figures.runs} runs") if known else text


def with_unscored(text: str, figures: Figures) -> str:
    parts = [plural(figures.errors, "error")] if figures.errors else []
    if figures.pending:
        parts.append(f"{figures.pending:,} pending")
    missing = ", ".join(parts)
    return f"{text} (+{missing})" if missing and figures.runs else missing or text


def passed(figures: Figures) -> str:
    return with_unscored(f"{figures.passed}/{figures.runs}", figures)


def roles(summary: Summary, variant: VariantSummary) -> str:
    holds = {
        "baseline": any(each.baseline == variant.name for each in summary.variants),
        "choice": summary.decision and summary.decision.variant == variant.name,
        "new": variant.new,
    }
    return ", ".join(role for role, applies in holds.items() if applies)


def variant_cell(name: str, tag: str = "", **filters: str) -> Cell:
    return Cell(name, tag, address("runs", variant=name, **filters))


def on_metric(comparisons: Sequence[Comparison], name: str) -> dict[str, Comparison]:
    """By variant."""
    return {found.variant: found for found in comparisons if found.metric == name}


def comparison(found: Comparison) -> Row:
    change = marked(wording.difference(found, found.metric), found.estimated)
    if found.relative:
        change += f" ({signed(found.relative, percent)})"
    notes = [wording.outlook(found), f"leaves out {plural(found.left_out, 'run')}" if found.left_out else ""]
    return {
        "Variant": variant_cell(found.variant),
        "Baseline": found.baseline,
        "Metric": metric(found.metric).title,
        "Difference": change,
        "Interval": wording.interval(found, found.metric),
        "Verdict": wording.verdict(found.verdict),
        "On tasks like these": wording.similar(found),
        "Note": "; ".join(filter(None, notes)),
    }
