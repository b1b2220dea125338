"""The tables that have a row for each variant, comparison or task."""

from collections import Counter
from collections.abc import Sequence

from loopscore.figures import ESTIMATED, UNKNOWN, number, percent, signed
from loopscore.results import wording
from loopscore.results.metrics import metric
from loopscore.results.models import Comparison, Figures, Summary
from loopscore.text import listing, plural
from loopscore.views import cells
from loopscore.views.cells import FigureCells, variant_cell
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
    figures, roles = FigureCells(summary.variants), cells.roles(summary)
    rows: list[Row] = [
        {
            "Agent": variant.agent,
            "Variant": variant_cell(variant.name, roles[variant.name]),
            "Model": variant.model or UNKNOWN,
            **figures(variant, "Overall", "LLM Judge", "Checks", "Time (s)", "Tokens", "Lines", "Est. cost"),
            "Runs": cells.with_unscored(f"{variant.runs:,}", variant),
            **figures(variant, "Pass rate", "Complexity", "Per pass", *judged),
        }
        for variant in summary.variants
    ]
    sources = {each.name: " and ".join(each.cost_sources) for each in summary.variants if each.cost_sources}
    legend = ["Figures are means per run."]
    if len(set(sources.values())) > 1:
        legend.append(
            f"Cost source: {'; '.join(f'{source} for {name}' for name, source in sources.items())}."
        )
    elif sources:
        legend.append(f"Cost source: {next(iter(sources.values()))}.")
    return Table("Variants in full", rows, legend + _estimate_legend(summary))


def is_overall_the_pass_rate(summary: Summary) -> bool:
    return all(each.overall == each.pass_rate for each in summary.variants)


def variants_in_brief(summary: Summary) -> Table:
    """What a decision rests on. Where quality has no room to rise, the amounts come first."""
    table, on_overall = variants(summary), summary.on("overall")
    for variant, row in zip(summary.variants, table.rows, strict=True):
        found = on_overall.get(variant.name)
        row["Verdict"] = wording.verdict(found.verdict) if found else ""
        for column, name in AMOUNTS.items() if summary.ceiling else ():
            change = summary.on(name).get(variant.name)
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
    on_overall, k = summary.on("overall"), summary.k
    repeats = ("pass@{k}", "pass^{k}") if k > 1 else ()
    shown = FigureCells([each for task in summary.tasks for each in task.variants.values()], k)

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
        row(cells.task_cell(task, variant=name), name, figures)
        for task in summary.tasks
        for name, figures in task.variants.items()
    ]
    for each in summary.variants if len(summary.tasks) > 1 else ():
        rows.append(row(Cell("All tasks", link=address("runs", variant=each.name)), each.name, each))
    legend = f"pass@{k}: the chance that one of {k} runs passes. pass^{k}: that all {k} do."
    return Table("Tasks", rows, [legend] if repeats else []).trimmed()


def changed_most(summary: Summary) -> Table:
    by_name = {task.name: task for task in summary.tasks}
    changes = [
        (found, task, estimate)
        for found in summary.on("overall").values()
        for task, estimate in found.tasks.items()
        if estimate.difference and len(found.tasks) > 1
    ]
    changes.sort(key=lambda change: -abs(change[2].difference or 0))
    rows: list[Row] = [
        {
            "Task": cells.task_cell(by_name[task], variant=found.variant),
            "Variant": found.variant,
            "Passed": cells.passed(by_name[task].variants[found.variant]),
            "Baseline passed": cells.passed(by_name[task].variants[found.baseline]),
            "Overall": wording.difference(estimate),
        }
        for found, task, estimate in changes[:MOST_CHANGED]
    ]
    return Table("Tasks that changed most", rows, ["A change on one task is often chance."])


def questions(summary: Summary, *, totals_only: bool = False) -> Table:
    """Hard questions come first, and have a total of their own. Other kinds of task stay out."""
    served = {variant.name for variant in summary.variants if variant.mcp_servers}
    asked = sorted((task for task in summary.tasks if task.is_question), key=lambda task: not task.hard)
    has_hard, shown = any(task.hard for task in asked), FigureCells(())

    def row(question: Cell, variant: str, figures: Figures) -> Row:
        answer, calls = figures.answer, listing([f"{tool} ×{n}" for tool, n in figures.mcp_calls.items()])
        shares = {column: getattr(answer, name, None) for column, name in GRADES.items()}
        return {
            "Question": question,
            "Variant": variant,
            "Success": cells.passed(figures),
            **{column: UNKNOWN if share is None else percent(share) for column, share in shares.items()},
            **shown(figures, "Tokens", "Time (s)"),
            "Server's tools": (calls or "none") if variant in served and figures.runs else "",
            "Missed": listing(answer.missed) if answer else "",
        }

    each_question = [
        row(cells.task_cell(task, variant=name), name, figures)
        for task in asked
        for name, figures in task.variants.items()
    ]
    totals = []
    for kind, title in (("hard", "Hard questions"), ("other", "Other questions" if has_hard else "Total")):
        for variant in summary.variants:
            if total := variant.hard if kind == "hard" else variant.easy:
                link = address("runs", variant=variant.name, question=kind)
                totals.append(row(Cell(title, link=link), variant.name, total) | {"Missed": ""})
    rows = totals if totals_only else each_question + (totals if len(summary.tasks) > 1 else [])
    legend = ["A search by name gets a hard question wrong."] if has_hard else []
    return Table("Questions", rows, legend).trimmed()


def head_to_head(summary: Summary) -> Table:
    rows: list[Row] = []
    for found in summary.on("overall").values():
        if len(found.tasks) < 2 or found.verdict == "unchanged":
            continue
        gaps = {task: estimate.difference or 0 for task, estimate in found.tasks.items()}
        row: Row = {"Variant": variant_cell(found.variant), "Baseline": found.baseline}
        row["Ahead on"] = listing([task for task, gap in gaps.items() if gap > 0], 20) or "none"
        row["Behind on"] = listing([task for task, gap in gaps.items() if gap < 0], 20) or "none"
        row["Level on"] = plural(list(gaps.values()).count(0), "task")
        rows.append(row)
    return Table("Head to head", rows, ["By mean Overall in these runs. A lead on one task is often chance."])


def habits(summary: Summary) -> Table:
    rows: list[Row] = []
    for each in summary.why.contrasts:
        link = address("run", task=each.task, run=each.counterexample, beside=each.example)
        rows.append({"Task": Cell(each.task, link=link), "Habit": each.sentence})
    return Table("What the passing runs did", rows, ["A habit that goes with passing need not be its cause."])


def mcp_calls(summary: Summary) -> Table:
    rows: list[Row] = []
    for variant in summary.variants:
        for tool, count in variant.mcp_calls.items():
            failed = variant.failed_mcp_calls.get(tool)
            calls = Cell(f"{count:,}", f"{failed:,} failed" if failed else "")
            name, each = variant_cell(variant.name, tool=tool), number(count / variant.runs, 1)
            rows.append({"Variant": name, "Tool": tool, "Calls": calls, "Per run": each})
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
    figures = FigureCells([variant for summary in summaries for variant in summary.variants])
    for summary in summaries:
        verdicts = {name: wording.verdict(found.verdict) for name, found in summary.on("overall").items()}
        rows += [
            {
                "Benchmark": summary.benchmark,
                "Variant": variant.name,
                "Verdict": verdicts.get(variant.name) or cells.roles(summary)[variant.name],
                **figures(variant, "Overall", "Pass rate", "Time (s)", "Tokens", "Est. cost"),
                "Runs": cells.with_unscored(f"{variant.runs:,}", variant),
            }
            for variant in summary.variants
        ]
    legend = {line for summary in summaries for line in _estimate_legend(summary)}
    return Table("Scoreboard", rows, list(legend)).trimmed()
