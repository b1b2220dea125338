"""The summary in a terminal. Every text passes through one_line, so none holds an escape of its own."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import rich.table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.text import Text

from loopscore.boundary import say
from loopscore.figures import UNKNOWN
from loopscore.results.models import Summary
from loopscore.store import PAGE, Store
from loopscore.text import one_line, plain
from loopscore.views import tables
from loopscore.views.tables import NAMING_COLUMNS, PROSE_COLUMNS, TEXT_COLUMNS, Table

COLOURS = {"better": "green", "equivalent": "cyan", "worse": "red", "withheld": "yellow"}
GAP = 2
MOST_TASK_ROWS = 60


def _width() -> int:
    return max(40, shutil.get_terminal_size().columns)


def _print(parts: Iterable[RenderableType]) -> None:
    console = Console(width=_width(), highlight=False)
    with console.capture() as drawn:
        for part in parts:
            console.print(part)
    say(*(line.rstrip() for line in drawn.get().strip("\n").splitlines()))


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, overflow="fold")


def _blocks(table: Table, spare: Sequence[str]) -> list[list[str]]:
    """No figure is cut. Spare columns go first; then the rest continue in a further table."""
    columns = [column for column in table.columns if column not in PROSE_COLUMNS]
    widths = {
        c: max(cell_len(one_line(text)) for text in (c, *(row[c] for row in table.rows))) for c in columns
    }

    def fits(block: Sequence[str]) -> bool:
        return sum(widths[column] + GAP for column in block) - GAP <= _width()

    for dropped in spare:
        if not fits(columns):
            columns = [column for column in columns if column != dropped]
    names = [column for column in columns if column in NAMING_COLUMNS]
    blocks = [names]
    for column in (column for column in columns if column not in names):
        if blocks[-1] != names and not fits([*blocks[-1], column]):
            blocks.append(names)
        blocks[-1] = [*blocks[-1], column]
    return [columns] if fits(columns) else blocks


def _table(table: Table, heading: str = "", spare: Sequence[str] = ()) -> Iterator[RenderableType]:
    """Long text goes under the table."""
    if not table.rows:
        return
    for block in _blocks(table, spare):
        grid = rich.table.Table(box=None, pad_edge=False)
        for column in block:
            is_name, is_text = column in NAMING_COLUMNS, column in TEXT_COLUMNS
            grid.add_column(
                Text(column), justify="left" if is_text else "right", no_wrap=not is_name, overflow="fold"
            )
        for row in table.rows:
            grid.add_row(*(_text(row[c], COLOURS.get(row[c], "") if c == "Verdict" else "") for c in block))
        yield ""
        if heading:
            yield _text(heading, "bold")
        yield grid
    for row in table.rows:
        name = ", ".join(row[column] for column in NAMING_COLUMNS if column in row)
        if prose := [f"{c}: {row[c]}." for c in PROSE_COLUMNS if row.get(c, "") not in ("", UNKNOWN)]:
            yield _text(" ".join([f"{name}.", *prose]), "dim")
    if table.legend:
        yield _text(" ".join(table.legend), "dim")


def _summary(summary: Summary) -> Iterator[RenderableType]:
    yield _text(
        f"{summary.benchmark} against {summary.against}" if summary.against else summary.benchmark, "bold"
    )
    yield from map(_text, summary.headline)
    yield from _table(tables.variants_in_brief(summary), spare=("Complexity", "Lines"))
    for names, group in groupby(tables.verdicts(summary).rows, lambda row: (row["Variant"], row["Baseline"])):
        if len(rows := list(group)) > 1:  # Overall alone is in the headline
            yield from _table(Table("", rows).trimmed("Variant", "Baseline", "Note"), " against ".join(names))
    if (questions := tables.questions(summary)).rows:
        yield from _table(questions, spare=("Precise",))
        yield from _table(tables.head_to_head(summary))
    elif 1 < len(summary.tasks) <= MOST_TASK_ROWS / max(1, len(summary.variants)):
        spare = ("Time (s)", "Est. cost", "Tokens", "Interval", "Overall", "Difference", "Verdict")
        yield from _table(tables.tasks(summary), spare=spare)
    yield from _table(tables.mcp_calls(summary))
    yield ""
    yield from map(_text, (*summary.notes, tables.footer(summary)))


def print_summary(summary: Summary) -> None:
    _print(_summary(summary))
    if summary.folder:
        say(plain(f"Report: {os.path.relpath(Store(summary.folder).report(PAGE))}"))


def print_scoreboard(summaries: Sequence[Summary]) -> None:
    _print(
        list(_table(tables.scoreboard(summaries), spare=("Time (s)", "Tokens")))
        or ["No benchmark has results yet."]
    )
