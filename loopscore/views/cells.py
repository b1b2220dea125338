"""The cells that several tables have."""

from collections.abc import Callable, Sequence

from loopscore.figures import UNKNOWN, alike, dollars, marked, number, percent, seconds, signed, whole
from loopscore.results import wording
from loopscore.results.metrics import metric
from loopscore.results.models import Comparison, Figures, PastFigures, Summary, TaskSummary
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
    "Per pass": ("cost_per_pass", dollars),
    "Pass rate": ("pass_rate", percent),
    "Complexity": ("complexity", lambda value: number(value, 1)),
    "Judge cost": ("judge_cost", dollars),
    "pass@{k}": ("pass_at_k", percent),
    "pass^{k}": ("pass_all_k", percent),
}
MARKED_AS = {"cost_per_pass": "cost", "judge_cost": "judgeCost"}  # in `estimated` and `partial`


def figure(
    of: Figures | PastFigures, value: float | None, show: Callable[[float], str], key: str
) -> str | Cell:
    """Marked if it is estimated, or only some runs have it."""
    if value is None:
        return UNKNOWN
    text, known = marked(show(value), key in of.estimated), of.partial.get(key)
    return Cell(text, f"{known} of {of.runs} runs") if known else text


class FigureCells:
    """Writes the figures of a table's rows, with one precision for the money in a column."""

    def __init__(self, rows: Sequence[Figures], k: int = 0) -> None:
        self._k = k
        self._columns = {
            column: (name, alike(show, (getattr(row, name) for row in rows)))
            for column, (name, show) in FIGURES.items()
        }

    def __call__(self, of: Figures, *columns: str) -> Row:
        row = {}
        for column in columns:
            name, show = self._columns[column]
            row[column.format(k=self._k)] = figure(of, getattr(of, name), show, MARKED_AS.get(name, name))
        return row


def with_unscored(text: str, figures: Figures) -> str:
    parts = [plural(figures.errors, "error")] if figures.errors else []
    if figures.pending:
        parts.append(f"{figures.pending:,} pending")
    missing = ", ".join(parts)
    return f"{text} (+{missing})" if missing and figures.runs else missing or text


def passed(figures: Figures) -> str:
    return with_unscored(f"{figures.passed}/{figures.runs}", figures)


def roles(summary: Summary) -> dict[str, str]:
    """By variant, such as "baseline, choice"."""
    holders: dict[str, set[str | None]] = {
        "baseline": {variant.baseline for variant in summary.variants},
        "choice": {summary.decision.variant if summary.decision else None},
        "new": {variant.name for variant in summary.variants if variant.new},
    }
    names = (variant.name for variant in summary.variants)
    return {name: ", ".join(role for role in holders if name in holders[role]) for name in names}


def variant_cell(name: str, tag: str = "", **filters: str) -> Cell:
    return Cell(name, tag, address("runs", variant=name, **filters))


def task_cell(task: TaskSummary, **filters: str) -> Cell:
    tags = ["hard" if task.hard else "", f"always {task.always}" if task.always else ""]
    return Cell(task.name, ", ".join(filter(None, tags)), address("runs", **filters, task=task.name))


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
