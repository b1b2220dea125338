"""The tables that have a column for each variant."""

from collections.abc import Callable
from functools import partial

from loopscore.figures import UNKNOWN, percent
from loopscore.results import wording
from loopscore.results.metrics import RULE
from loopscore.results.models import Summary, TaskSummary, VariantSummary
from loopscore.results.why import RunGroup
from loopscore.views import cells
from loopscore.views.table import SUBJECT, Cell, Row, Table, address


def _row(summary: Summary, subject: str | Cell, cell_of: Callable[[VariantSummary], str | Cell]) -> Row:
    return {SUBJECT: subject} | {variant.name: cell_of(variant) for variant in summary.variants}


def _rate(rate: float | None, variant: str, tag: str = "", **shortfall: str) -> str | Cell:
    """It leads to the runs that fell short, or to all of the variant's where none did."""
    if rate is None:
        return UNKNOWN
    return Cell(
        percent(rate), tag, address("runs", variant=variant, **(shortfall if rate < 1 else {})), good=rate
    )


def rules(summary: Summary) -> Table:
    def cell(rule: str, variant: VariantSummary) -> str | Cell:
        found, known = summary.on(RULE + rule).get(variant.name), variant.partial.get(RULE + rule)
        tags = [wording.verdict(found.verdict) if found else "", f"known in {known}" if known else ""]
        return _rate(variant.rules.get(rule), variant.name, ", ".join(filter(None, tags)), rule=rule)

    subjects = (Cell(rule.name, "required" if rule.required else "") for rule in summary.rules)
    return Table("Rules kept", [_row(summary, each, partial(cell, each.text)) for each in subjects])


def checks(summary: Summary) -> Table:
    """Only where some task has several: one check's rate is its task's."""

    def cell(check: str, variant: VariantSummary) -> str | Cell:
        return _rate(variant.check_rates.get(check), variant.name, check=check)

    names = dict.fromkeys(name for variant in summary.variants for name in variant.check_rates)
    are_several = any(len(each.check_rates) > 1 for task in summary.tasks for each in task.variants.values())
    return Table("Checks passed", [_row(summary, name, partial(cell, name)) for name in names if are_several])


def _counted(summary: Summary, group: RunGroup, **filters: str) -> Row:
    def cell(variant: VariantSummary) -> str | Cell:
        if count := len(group.runs.get(variant.name, ())):
            link = address("runs", variant=variant.name, **filters)
            return Cell(f"{count:,}", link=link, bad=count / variant.runs)
        return "0" if variant.runs and variant.name not in group.unknown else UNKNOWN

    task = group.task if group.task and len(summary.tasks) > 1 else ""
    return _row(summary, Cell(group.title, task, address("runs", **filters)), cell)


def causes(summary: Summary) -> Table:
    commonest_first = sorted(summary.why.causes, key=lambda group: -group.count)
    rows = [_counted(summary, group, cause=group.name) for group in commonest_first]
    return Table("Why runs did not pass", rows, ["A run can have several causes."])


def failed_tests(summary: Summary) -> Table:
    rows = [_counted(summary, group, test=group.name, task=group.task or "") for group in summary.why.tests]
    return Table("Tests that failed most", rows)


def passes(summary: Summary) -> Table:
    def cell(task: TaskSummary, variant: VariantSummary) -> str | Cell:
        if not (figures := task.variants.get(variant.name)):
            return ""
        link = address("run", variant=variant.name, task=task.name)
        return Cell(cells.passed(figures), link=link, good=figures.pass_rate)

    rows = [_row(summary, cells.task_cell(task), partial(cell, task)) for task in summary.tasks]
    return Table("Runs passed", rows, ["A cell opens one of its runs, beside another of the same task."])
