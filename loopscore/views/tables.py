"""The tables of a summary as plain text, laid out once for the terminal, Markdown and the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pydantic.alias_generators import to_snake

from loopscore.figures import ESTIMATED, UNKNOWN, dollars, marked, number, percent, seconds, signed, whole
from loopscore.results import wording
from loopscore.results.metrics import METRICS
from loopscore.results.models import Comparison, Figures, Summary
from loopscore.results.rows import Result
from loopscore.text import listing, plural

Cells = dict[str, str]

FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "Overall": ("overall", number),
    "LLM Judge": ("judge", number),
    "Checks": ("checks", number),
    "Time (s)": ("seconds", seconds),
    "Tokens": ("tokens", whole),
    "Lines": ("lines", whole),
    "Est. cost": ("cost", dollars),
    "Pass rate": ("passRate", percent),
    "Complexity": ("complexity", lambda value: number(value, 1)),
    "Judge cost": ("judgeCost", dollars),
    "pass@{k}": ("passAtK", percent),
    "pass^{k}": ("passAllK", percent),
}
ATTRIBUTES = {name: to_snake(name) for name, _ in FIGURES.values()}
NAMING_COLUMNS = ("Benchmark", "Task", "Question", "Variant")
PROSE_COLUMNS = ("Server's tools", "Missed", "Ahead on", "Behind on", "Level on")
TEXT_COLUMNS = {
    *NAMING_COLUMNS,
    *PROSE_COLUMNS,
    "Agent",
    "Model",
    "Baseline",
    "Metric",
    "Verdict",
    "Note",
    "Tool",
}


@dataclass
class Table:
    title: str
    rows: list[Cells]
    legend: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0]) if self.rows else []

    def trimmed(self, *unwanted: str) -> "Table":
        """Without these columns, and without those that have nothing in them."""
        wanted = (column for column in self.columns if column not in unwanted)
        used = [c for c in wanted if any(row[c] not in ("", UNKNOWN) for row in self.rows)]
        return Table(self.title, [{column: row[column] for column in used} for row in self.rows], self.legend)


def _figures(figures: Figures, *columns: str, k: int = 0) -> Cells:
    cells = {}
    for column in columns:
        name, show = FIGURES[column]
        value = getattr(figures, ATTRIBUTES[name])
        text = UNKNOWN if value is None else marked(show(value), name in figures.estimated)
        if name in figures.partial:
            text += f" ({figures.partial[name]} of {figures.runs} runs)"
        cells[column.format(k=k)] = text
    return cells


def _unscored(figures: Figures) -> str:
    parts = [plural(figures.errors, "error")] if figures.errors else []
    if figures.pending:
        parts.append(f"{figures.pending:,} pending")
    return ", ".join(parts)


def _with_unscored(text: str, figures: Figures) -> str:
    missing = _unscored(figures)
    return f"{text} (+{missing})" if missing and figures.runs else missing or text


def passed(figures: Figures) -> str:
    return _with_unscored(f"{figures.passed}/{figures.runs}", figures)


def _estimate_legend(summary: Summary) -> list[str]:
    any_marked = any(variant.estimated for variant in summary.variants)
    return [f"{ESTIMATED} is estimated: usage was not reported in full."] if any_marked else []


def variants(summary: Summary) -> Table:
    judged = ["Judge cost"] if any(variant.judge is not None for variant in summary.variants) else []
    rows = [
        {
            "Agent": variant.agent,
            "Variant": f"{variant.name} (new)" if variant.new else variant.name,
            "Model": variant.model or UNKNOWN,
            **_figures(variant, "Overall", "LLM Judge", "Checks", "Time (s)", "Tokens", "Lines", "Est. cost"),
            "Runs": _with_unscored(f"{variant.runs:,}", variant),
            **_figures(variant, "Pass rate", "Complexity", *judged),
        }
        for variant in summary.variants
    ]
    sources = {each.name: " and ".join(each.cost_sources) for each in summary.variants if each.cost_sources}
    if len(set(sources.values())) > 1:
        source = "; ".join(f"{source} for {name}" for name, source in sources.items())
    else:
        source = next(iter(sources.values()), "")
    legend = [
        f"Figures are means per run. Cost source: {source}." if source else "Figures are means per run."
    ]
    return Table("Variants", rows, legend + _estimate_legend(summary))


def variants_in_brief(summary: Summary) -> Table:
    """For a screen: what all variants share moves to the legend, and what only repeats Overall goes."""
    table = variants(summary)
    alike = [c for c in ("Agent", "Model") if len({row[c] for row in table.rows}) == 1]
    repeats = [c for c in ("Checks", "LLM Judge") if all(row[c] == row["Overall"] for row in table.rows)]
    table.legend[:0] = [f"{c}: {table.rows[0][c]}." for c in alike if table.rows[0][c] != UNKNOWN]
    return table.trimmed(*alike, *repeats)


def comparison_cells(found: Comparison) -> Cells:
    change = marked(wording.difference(found, found.metric), found.estimated)
    if found.relative:
        change += f" ({signed(found.relative, percent)})"
    notes = [wording.outlook(found), f"leaves out {plural(found.left_out, 'run')}" if found.left_out else ""]
    return {
        "Variant": found.variant,
        "Baseline": found.baseline,
        "Metric": METRICS[found.metric].title,
        "Difference": change,
        "Interval": wording.interval(found, found.metric),
        "Verdict": found.verdict,
        "Note": "; ".join(filter(None, notes)),
    }


def informative(summary: Summary) -> list[Comparison]:
    """Without the rows that only repeat that a figure is unknown or a variant unchanged."""
    return [
        found
        for found in summary.comparisons
        if found.metric == "overall" or (found.difference is not None and found.verdict != "unchanged")
    ]


def verdicts(summary: Summary) -> Table:
    legend = ["Intervals start at 96% and widen with more variants and more looks at the data."]
    return Table("Verdicts", [comparison_cells(found) for found in informative(summary)], legend).trimmed()


def _on_overall(summary: Summary) -> list[Comparison]:
    return [found for found in summary.comparisons if found.metric == "overall"]


def tasks(summary: Summary) -> Table:
    estimates = {found.variant: found.tasks for found in _on_overall(summary)}
    repeats = ("pass@{k}", "pass^{k}") if summary.k > 1 else ()

    def cells(task: str, variant: str, figures: Figures) -> Cells:
        estimate = estimates.get(variant, {}).get(task)
        return {
            "Task": task,
            "Variant": variant,
            "Passed": passed(figures),
            **_figures(figures, "Overall", *repeats, "Time (s)", "Tokens", "Est. cost", k=summary.k),
            "Difference": wording.difference(estimate) if estimate else "",
            "Interval": wording.interval(estimate) if estimate else "",
            "Verdict": estimate.verdict if estimate else "",
        }

    rows = [
        cells(task.name, name, figures) | {"Note": f"always {task.always}" if task.always else ""}
        for task in summary.tasks
        for name, figures in task.variants.items()
    ]
    if len(summary.tasks) > 1:
        rows += [cells("All tasks", each.name, each) | {"Note": ""} for each in summary.variants]
    k = summary.k
    legend = (
        [f"pass@{k}: the chance that one of {k} runs passes. pass^{k}: that all {k} do."] if repeats else []
    )
    return Table("Tasks", rows, legend).trimmed()


def questions(summary: Summary) -> Table:
    served = {variant.name for variant in summary.variants if variant.mcp_servers}

    def cells(question: str, variant: str, figures: Figures, missed: Sequence[str] = ()) -> Cells:
        answer = figures.answer
        calls = listing([f"{tool} ×{count}" for tool, count in figures.mcp_calls.items()]) or "none"
        return {
            "Question": question,
            "Variant": variant,
            "Success": passed(figures),
            "Correct": percent(answer.correctness) if answer else UNKNOWN,
            "Precise": percent(answer.precision) if answer else UNKNOWN,
            "Files": percent(answer.file_coverage) if answer else UNKNOWN,
            "Symbols": percent(answer.symbol_coverage) if answer else UNKNOWN,
            **_figures(figures, "Tokens", "Time (s)"),
            "Server's tools": calls if variant in served and figures.runs else "",
            "Missed": listing(missed),
        }

    rows = [
        cells(task.name, name, figures, figures.answer.missed if figures.answer else ())
        for task in summary.tasks
        if any(figures.answer for figures in task.variants.values())
        for name, figures in task.variants.items()
    ]
    if len(summary.tasks) > 1 and rows:
        rows += [cells("Total", variant.name, variant) for variant in summary.variants]
    return Table("Questions", rows).trimmed()


def head_to_head(summary: Summary) -> Table:
    rows = []
    for found in _on_overall(summary):
        if len(found.tasks) > 1 and found.verdict != "unchanged":
            gaps = {task: estimate.difference or 0 for task, estimate in found.tasks.items()}
            rows.append(
                {
                    "Variant": found.variant,
                    "Baseline": found.baseline,
                    "Ahead on": listing([task for task, gap in gaps.items() if gap > 0], 20) or "none",
                    "Behind on": listing([task for task, gap in gaps.items() if gap < 0], 20) or "none",
                    "Level on": plural(list(gaps.values()).count(0), "task"),
                }
            )
    return Table("Head to head", rows, ["By mean Overall in these runs. A lead on one task is often chance."])


def mcp_calls(summary: Summary) -> Table:
    rows = [
        {
            "Variant": variant.name,
            "Tool": tool,
            "Calls": f"{count:,}",
            "Per run": number(count / variant.runs, 1),
        }
        for variant in summary.variants
        for tool, count in variant.mcp_calls.items()
    ]
    return Table("MCP calls", rows)


def details(summary: Summary) -> list[Table]:
    found = (verdicts(summary), questions(summary), head_to_head(summary), mcp_calls(summary), tasks(summary))
    return [table for table in found if table.rows]


def footer(summary: Summary) -> str:
    now, ever = wording.bill(summary.spent_now), wording.bill(summary.spent)
    spent = f"{now}." if now == ever else f"{now} now; {ever} in all."
    return f"{wording.tally(summary.counts)}. Spent: {spent}"


def run_figures(run: Result) -> str:
    mark = ESTIMATED if run.tokens and run.tokens.estimated else ""
    parts = [
        run.overall is not None and f"Overall {number(run.overall)}",
        run.seconds is not None and f"{seconds(run.seconds)} s",
        run.tokens and f"{mark}{plural(run.tokens.total, 'token')}",
        run.cost is not None and f"{mark}{dollars(run.cost)}",
        run.lines is not None and plural(run.lines, "line"),
        run.passed_on_retry and "passed on retry",
    ]
    return " · ".join(part for part in parts if isinstance(part, str))


def scoreboard(summaries: Sequence[Summary]) -> Table:
    rows = []
    for summary in summaries:
        found = {each.variant: each.verdict for each in _on_overall(summary)}
        baselines = {each.baseline for each in summary.comparisons}
        for variant in summary.variants:
            role = "new" if variant.new else "baseline" if variant.name in baselines else ""
            rows.append(
                {
                    "Benchmark": summary.benchmark,
                    "Variant": variant.name,
                    "Verdict": found.get(variant.name, role),
                    **_figures(variant, "Overall", "Pass rate", "Time (s)", "Tokens", "Est. cost"),
                    "Runs": _with_unscored(f"{variant.runs:,}", variant),
                }
            )
    legend = {line for summary in summaries for line in _estimate_legend(summary)}
    return Table("Scoreboard", rows, list(legend)).trimmed()
