"""The tables that have a column for each variant."""

from collections.abc import Sequence

from loopscore.figures import UNKNOWN, percent
from loopscore.results import wording
from loopscore.results.metrics import RULE
from loopscore.results.models import Summary
from loopscore.results.why import RunGroup
from loopscore.views import cells
from loopscore.views.table import SUBJECT, Cell, Row, Table, address


def _rate(rate: float | None, tag: str, variant: str, **shortfall: str) -> Cell:
    """It leads to the runs that fell short, or to all of the variant's where none did."""
    if rate is None:
        return Cell(UNKNOWN)
    return Cell(percent(rate), tag, address("runs", variant=variant, **(shortfall if rate < 1 else {})), rate)


def rules(summary: Summary) -> Table:
    rows = []
    for rule in summary.rules:
        name, compared = rule.name, cells.on_metric(summary.comparisons, RULE + rule.name)
        row: Row = {SUBJECT: Cell(name, "required" if rule.required else "")}
        for variant in summary.variants:
            found, known = compared.get(variant.name), variant.partial.get(RULE + name)
            tags = [found and wording.verdict(found.verdict), known and f"known in {known}"]
            tag = ", ".join(each for each in tags if isinstance(each, str))
            row[variant.name] = _rate(variant.rules.get(name), tag, variant.name, rule=name)
        rows.append(row)
    return Table("Rules kept", rows)


def checks(summary: Summary) -> Table:
    """Only where some task has several: one check's rate is its task's."""
    names = dict.fromkeys(name for variant in summary.variants for name in variant.check_rates)
    are_several = any(len(each.check_rates) > 1 for task in summary.tasks for each in task.variants.values())
    rows: list[Row] = [
        {SUBJECT: name}
        | {
            each.name: _rate(each.check_rates.get(name), "", each.name, check=name)
            for each in summary.variants
        }
        for name in names
    ]
    return Table("Checks passed", rows if are_several else [])


def _counted(summary: Summary, groups: Sequence[RunGroup], facet: str) -> list[Row]:
    rows = []
    for group in groups:
        filters = {facet: group.name} | ({"task": group.task} if group.task else {})
        task = group.task if group.task and len(summary.tasks) > 1 else ""
        row: Row = {SUBJECT: Cell(group.title, task, address("runs", **filters))}
        for variant in summary.variants:
            row[variant.name] = "0" if variant.runs else UNKNOWN
            if count := len(group.runs.get(variant.name, ())):
                link = address("runs", variant=variant.name, **filters)
                row[variant.name] = Cell(f"{count:,}", link=link, bad=count / variant.runs)
        rows.append(row)
    return rows


def causes(summary: Summary) -> Table:
    commonest_first = sorted(summary.why.causes, key=lambda group: -group.count)
    return Table(
        "Why runs did not pass",
        _counted(summary, commonest_first, "cause"),
        ["A run can have several causes."],
    )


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
