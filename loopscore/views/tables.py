"""The tables that have a row for each variant, comparison or task."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from loopscore.figures import ESTIMATED, UNKNOWN, number, percent, signed
from loopscore.measures.grading import Grade
from loopscore.results import wording
from loopscore.results.metrics import metric
from loopscore.results.models import Comparison, Figures, Summary, VariantSummary
from loopscore.text import listing, plural
from loopscore.views import cells
from loopscore.views.cells import FigureCells, on_metric, variant_cell
from loopscore.views.table import Cell, Row, Table, address

AMOUNTS = {"Tokens": "tokens", "Est. cost": "cost", "Time (s)": "seconds"}
GRADES = {
    "Correct": "correctness",
    "Precise": "precision",
    "Files": "file_coverage",
    "Symbols": "symbol_coverage",
}
MOST_CHANGED = 5


def _estimate_legend(summary: Summary) -> list[str]:
    any_marked = any(variant.estimated for variant in summary.variants)
    return [f"{ESTIMATED} is estimated: usage was not reported in full."] if any_marked else []


def variants(summary: Summary) -> Table:
    judged = ["Judge cost"] if any(variant.judge is not None for variant in summary.variants) else []
    figures = FigureCells(summary.variants)
    rows: list[Row] = [
        {
            "Agent": variant.agent,
            "Variant": variant_cell(variant.name, cells.roles(summary, variant)),
            "Model": variant.model or UNKNOWN,
            **figures(variant, "Overall", "LLM Judge", "Checks", "Time (s)", "Tokens", "Lines", "Est. cost"),
            "Runs": cells.with_unscored(f"{variant.runs:,}", variant),
            **figures(variant, "Pass rate", "Complexity", "Per pass", *judged),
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
    return Table("Variants in full", rows, legend + _estimate_legend(summary))


def is_overall_the_pass_rate(summary: Summary) -> bool:
    return all(each.overall == each.pass_rate for each in summary.variants)


def variants_in_brief(summary: Summary) -> Table:
    """What a decision rests on. Where quality has no room to rise, the amounts come first."""
    table, on_overall = variants(summary), on_metric(summary.comparisons, "overall")
    for variant, row in zip(summary.variants, table.rows, strict=True):
        found = on_overall.get(variant.name)
        row["Verdict"] = wording.verdict(found.verdict) if found else ""
        for column, name in AMOUNTS.items() if summary.ceiling else ():
            change = on_metric(summary.comparisons, name).get(variant.name)
            if change and change.relative and change.verdict in ("better", "worse"):
                row[column] = Cell(str(row[column]), signed(change.relative, percent))
    is_pass_rate = is_overall_the_pass_rate(summary) or all(each.overall is None for each in summary.variants)
    quality = ["Pass rate", "Verdict"] if is_pass_rate else ["Overall", "Verdict", "Pass rate"]
    usual = [*quality, "Est. cost", "Per pass", "Tokens", "Time (s)"]
    table.title = "Variants"
    if on_overall:
        table.legend.insert(0, "Verdicts are against the baseline.")
    return table.only("Variant", *([*AMOUNTS, *quality] if summary.ceiling else usual), "Runs")


def informative(summary: Summary) -> list[Comparison]:
    """Without the rows that only repeat that a figure is unknown or a variant unchanged."""
    shown = [
        found
        for found in summary.comparisons
        if found.metric == "overall" or (found.difference is not None and found.verdict != "unchanged")
    ]
    return sorted(shown, key=lambda found: metric(found.metric).is_score) if summary.ceiling else shown


def verdicts(summary: Summary) -> Table:
    legend = ["Intervals start at 96% and widen with more variants and more looks at the data."]
    return Table("Verdicts", list(map(cells.comparison, informative(summary))), legend).trimmed()


def tasks(summary: Summary) -> Table:
    on_overall, k = on_metric(summary.comparisons, "overall"), summary.k
    repeats = ("pass@{k}", "pass^{k}") if k > 1 else ()
    shown = FigureCells((each for task in summary.tasks for each in task.variants.values()), k)

    def row(task: Cell, variant: str, figures: Figures) -> Row:
        estimate = on_overall[variant].tasks.get(task.text) if variant in on_overall else None
        return {
            "Task": task,
            "Variant": variant,
            "Passed": cells.passed(figures),
            "Difference": wording.difference(estimate) if estimate else "",
            "Verdict": wording.verdict(estimate.verdict) if estimate else "",
            "Interval": wording.interval(estimate) if estimate else "",
            **shown(figures, "Overall", *repeats, "Time (s)", "Tokens", "Est. cost"),
        }

    rows = [
        row(_task_cell(task.name, name, f"always {task.always}" if task.always else ""), name, figures)
        for task in summary.tasks
        for name, figures in task.variants.items()
    ]
    for each in summary.variants if len(summary.tasks) > 1 else ():
        rows.append(row(Cell("All tasks", link=address("runs", variant=each.name)), each.name, each))
    legend = f"pass@{k}: the chance that one of {k} runs passes. pass^{k}: that all {k} do."
    return Table("Tasks", rows, [legend] if repeats else []).trimmed()


def _task_cell(task: str, variant: str, tag: str = "") -> Cell:
    return Cell(task, tag, address("runs", variant=variant, task=task))


def changed_most(summary: Summary) -> Table:
    by_name = {task.name: task.variants for task in summary.tasks}
    changes = [
        (found, task, estimate)
        for found in on_metric(summary.comparisons, "overall").values()
        for task, estimate in found.tasks.items()
        if estimate.difference and len(found.tasks) > 1
    ]
    changes.sort(key=lambda change: -abs(change[2].difference or 0))
    rows: list[Row] = [
        {
            "Task": _task_cell(task, found.variant),
            "Variant": found.variant,
            "Passed": cells.passed(by_name[task][found.variant]),
            "Baseline passed": cells.passed(by_name[task][found.baseline]),
            "Overall": wording.difference(estimate),
        }
        for found, task, estimate in changes[:MOST_CHANGED]
    ]
    return Table("Tasks that changed most", rows, ["A change on one task is often chance."])


def _total(parts: Sequence[Figures]) -> Figures:
    """Of the figures that the table of questions shows."""
    counts = {name: sum(getattr(p, name) for p in parts) for name in ("runs", "passed", "errors", "pending")}
    known = {n: [value for p in parts if (value := getattr(p, n)) is not None] for n in ("tokens", "seconds")}
    means = {name: fmean(values) if values else None for name, values in known.items()}
    with_tokens = sum(part.partial.get("tokens", part.runs) for part in parts if part.tokens is not None)
    rest: dict[str, object] = {
        "answer": Grade.mean([part.answer for part in parts if part.answer]),
        "mcp_calls": sum((Counter(part.mcp_calls) for part in parts), Counter[str]()),
        "estimated": [name for part in parts for name in part.estimated],
        "partial": {"tokens": with_tokens} if 0 < with_tokens < counts["runs"] else {},
    }
    return parts[0].model_copy(update=counts | means | rest)


def questions(summary: Summary, *, totals_only: bool = False) -> Table:
    """Hard questions come first, and have a total of their own. Other kinds of task stay out."""
    served = {variant.name for variant in summary.variants if variant.mcp_servers}
    asked = [task for task in summary.tasks if any(figures.answer for figures in task.variants.values())]
    hard, easy = [task for task in asked if task.hard], [task for task in asked if not task.hard]
    shown = FigureCells(())

    def row(question: Cell, variant: str, figures: Figures, missed: Sequence[str] = ()) -> Row:
        answer, calls = figures.answer, listing([f"{tool} ×{n}" for tool, n in figures.mcp_calls.items()])
        shares = {column: getattr(answer, name, None) for column, name in GRADES.items()}
        return {
            "Question": question,
            "Variant": variant,
            "Success": cells.passed(figures),
            **{column: UNKNOWN if share is None else percent(share) for column, share in shares.items()},
            **shown(figures, "Tokens", "Time (s)"),
            "Server's tools": (calls or "none") if variant in served and figures.runs else "",
            "Missed": listing(missed),
        }

    rows = []
    for task in () if totals_only else (*hard, *easy):
        for name, figures in task.variants.items():
            missed = figures.answer.missed if figures.answer else ()
            rows.append(row(_task_cell(task.name, name, "hard" if task.hard else ""), name, figures, missed))
    groups = {"Hard questions": hard, "Other questions": easy} if hard else {"Total": asked}
    for title, group in groups.items() if len(summary.tasks) > 1 or totals_only else ():
        for name in (variant.name for variant in summary.variants):
            if parts := [task.variants[name] for task in group if name in task.variants]:
                link = address("runs", variant=name, question="hard" if group is hard else "other")
                rows.append(row(Cell(title, link=link), name, _total(parts)))
    legend = ["A search by name gets a hard question wrong."] if hard else []
    return Table("Questions", rows, legend).trimmed()


def head_to_head(summary: Summary) -> Table:
    rows: list[Row] = []
    for found in on_metric(summary.comparisons, "overall").values():
        if len(found.tasks) > 1 and found.verdict != "unchanged":
            gaps = {task: estimate.difference or 0 for task, estimate in found.tasks.items()}
            rows.append(
                {
                    "Variant": variant_cell(found.variant),
                    "Baseline": found.baseline,
                    "Ahead on": listing([task for task, gap in gaps.items() if gap > 0], 20) or "none",
                    "Behind on": listing([task for task, gap in gaps.items() if gap < 0], 20) or "none",
                    "Level on": plural(list(gaps.values()).count(0), "task"),
                }
            )
    return Table("Head to head", rows, ["By mean Overall in these runs. A lead on one task is often chance."])


def habits(summary: Summary) -> Table:
    rows: list[Row] = [
        {
            "Task": Cell(
                each.task, link=address("run", task=each.task, run=each.counterexample, beside=each.example)
            ),
            "Habit": each.sentence,
        }
        for each in summary.why.contrasts
    ]
    return Table("What the passing runs did", rows, ["A habit that goes with passing need not be its cause."])


def _failed(variant: VariantSummary, tool: str) -> str:
    count = variant.failed_mcp_calls.get(tool)
    return f"{count:,} failed" if count else ""


def mcp_calls(summary: Summary) -> Table:
    rows: list[Row] = [
        {
            "Variant": variant_cell(variant.name, tool=tool),
            "Tool": tool,
            "Calls": Cell(f"{count:,}", _failed(variant, tool)),
            "Per run": number(count / variant.runs, 1),
        }
        for variant in summary.variants
        for tool, count in variant.mcp_calls.items()
    ]
    return Table("MCP calls", rows)


def hosts(summary: Summary) -> Table:
    reached, refused = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for run in summary.runs:
        if run.hosts:
            reached.update((run.variant, host) for host in run.hosts.reached)
            refused.update((run.variant, host) for host in run.hosts.refused)
    rows: list[Row] = [
        {
            "Variant": variant_cell(variant, host=host),
            "Host": host,
            "Runs that reached it": f"{reached[variant, host]:,}",
            "Runs that were refused": f"{refused[variant, host]:,}",
        }
        for variant, host in sorted(reached | refused)
    ]
    return Table("Hosts", rows)


def scoreboard(summaries: Sequence[Summary]) -> Table:
    rows: list[Row] = []
    figures = FigureCells(variant for summary in summaries for variant in summary.variants)
    for summary in summaries:
        on_overall = on_metric(summary.comparisons, "overall")
        for variant in summary.variants:
            found = on_overall.get(variant.name)
            rows.append(
                {
                    "Benchmark": summary.benchmark,
                    "Variant": variant.name,
                    "Verdict": wording.verdict(found.verdict) if found else cells.roles(summary, variant),
                    **figures(variant, "Overall", "Pass rate", "Time (s)", "Tokens", "Est. cost"),
                    "Runs": cells.with_unscored(f"{variant.runs:,}", variant),
                }
            )
    legend = {line for summary in summaries for line in _estimate_legend(summary)}
    return Table("Scoreboard", rows, list(legend)).trimmed()
