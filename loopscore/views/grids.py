"""The tables that have a column for each variant."""

from collections.abc import Sequence

from loopscore.figures import UNKNOWN, percent
from loopscore.results import wording
from loopscore.results.metrics import RULE
from loopscore.results.models import Summary
from loopscore.results.why import RunGroup
from loopscore.views import cells
from loopscore.views.table import SUBJECT, Cell, Row, Table, address


def _rate(rate: float | None, variant: str, tags: Sequence[str] = (), **shortfall: str) -> Cell:
    """It leads to the runs that fell short, or to all of the variant's where none did."""
    if rate is None:
        return Cell(UNKNOWN)
    link = address("runs", variant=variant, **(shortfall if rate < 1 else {}))
    return Cell(percent(rate), ", ".join(filter(None, tags)), link, good=rate)


def rules(summary: Summary) -> Table:
    rows = []
    for rule in summary.rules:
        name, compared = rule.name, summary.on(RULE + rule.name)
        row: Row = {SUBJECT: Cell(name, "required" if rule.required else "")}
        for variant in summary.variants:
            found, known = compared.get(variant.name), variant.partial.get(RULE + name)
            tags = [wording.verdict(found.verdict) if found else "", f"known in {known}" if known else ""]
            row[variant.name] = _rate(variant.rules.get(name), variant.name, tags, rule=name)
        rows.append(row)
    return Table("Rules kept", rows)


def checks(summary: Summary) -> Table:
    """Only where some task has several: one check's rate is its task's."""
    names = dict.fromkeys(name for variant in summary.variants for name in variant.check_rates)
    are_several = any(len(each.check_rates) > 1 for task in summary.tasks for each in task.variants.values())
    rows = []
    for name in names if are_several else ():
        rates = {
            each.name: _rate(each.check_rates.get(name), each.name, check=name) for each in summary.variants
        }
        rows.append(Row({SUBJECT: name, **rates}))
    return Table("Checks passed", rows)


def _counted(summary: Summary, groups: Sequence[RunGroup], facet: str) -> list[Row]:
    rows, on_task = [], {task.name: task.variants for task in summary.tasks}
    for group in groups:
        filters = {facet: group.name} | ({"task": group.task} if group.task else {})
        task = group.task if group.task and len(summary.tasks) > 1 else ""
        row: Row = {SUBJECT: Cell(group.title, task, address("runs", **filters))}
        for variant in summary.variants:
            figures = on_task[group.task].get(variant.name) if group.task else variant
            if count := len(group.runs.get(variant.name, ())):
                link = address("runs", variant=variant.name, **filters)
                row[variant.name] = Cell(f"{count:,}", link=link, bad=count / variant.runs)
            else:
                could_show = figures and figures.runs and variant.name not in group.unknown
                row[variant.name] = "0" if could_show else UNKNOWN
        rows.append(row)
    return rows


def causes(summary: Summary) -> Table:
    rows = _counted(summary, sorted(summary.why.causes, key=lambda group: -group.count), "cause")
    return Table("Why runs did not pass", rows, ["A run can have several causes."])


def failed_tests(summary: Summary) -> Table:
    return Table("Tests that failed most", _counted(summary, summary.why.tests, "test"))


def passes(summary: Summary) -> Table:
    rows = []
    for task in summary.tasks:
        tags = ["hard" if task.hard else "", f"always {task.always}" if task.always else ""]
        row: Row = {SUBJECT: Cell(task.name, ", ".join(filter(None, tags)), address("runs", task=task.name))}
        for name in (variant.name for variant in summary.variants):
            row[name] = ""
            if figures := task.variants.get(name):
                link = address("run", variant=name, task=task.name)
                row[name] = Cell(cells.passed(figures), link=link, good=figures.pass_rate)
        rows.append(row)
    return Table("Runs passed", rows, ["A cell opens one of its runs, beside another of the same task."])
