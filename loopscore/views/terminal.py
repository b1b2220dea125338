"""The summary in a terminal. Every text passes through one_line, so none holds an escape of its own."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import rich.table
from rich.cells import cell_len
from rich.console import Console, JustifyMethod, RenderableType
from rich.text import Text

from loopscore.boundary import say
from loopscore.figures import UNKNOWN
from loopscore.results.models import PastVerdict, Summary
from loopscore.store import PAGE, Store
from loopscore.text import one_line, plain, plural
from loopscore.views import cells, history, outline, tables
from loopscore.views.table import NAMING_COLUMNS, PROSE_COLUMNS, SUBJECT, TEXT_COLUMNS, Cell, Table

COLOURS = {
    "better": "green",
    "equivalent": "cyan",
    "no worse": "cyan",
    "worse": "red",
    "withheld": "yellow",
    "choice": "bold",
}
GAP = 2
MOST_LINES = 40
LINES_OF_A_SENTENCE = 8
NARROWEST_NAME = 24  # a longer name is folded before a column gives way
SPARE = ("Per pass", "Runs", "Tokens", "Time (s)", "Precise", "Files", "Symbols")  # the most wanted first


def _width() -> int:
    return max(40, shutil.get_terminal_size().columns)


def _lines(parts: Iterable[RenderableType]) -> list[str]:
    console = Console(width=_width(), highlight=False)
    with console.capture() as drawn:
        for part in parts:
            console.print(part)
    return [line.rstrip() for line in drawn.get().splitlines()]


def _text(text: str, style: str = "") -> Text:
    return Text(one_line(text), style, overflow="fold")


def _cell(cell: str | Cell, column: str) -> Text:
    if isinstance(cell, Cell):
        return _text(str(cell), COLOURS.get(cell.tag, ""))
    return _text(cell, COLOURS.get(cell, "") if column == "Verdict" else "")


def _fits(table: Table, columns: Sequence[str]) -> bool:
    def width(column: str) -> int:
        widest = max(cell_len(one_line(str(text))) for text in (column, *(row[column] for row in table.rows)))
        return min(widest, NARROWEST_NAME) if column in NAMING_COLUMNS else widest

    return sum(width(column) + GAP for column in columns) - GAP <= _width()


def _blocks(table: Table, spare: Sequence[str]) -> list[list[str]]:
    """No figure is cut. Spare columns go first; then the rest continue in a further table."""
    kept = [column for column in table.columns if column not in (*PROSE_COLUMNS, *spare)]
    for column in spare:
        if column in table.columns and _fits(table, [*kept, column]):
            kept.append(column)
    columns = [column for column in table.columns if column in kept]
    names = [column for column in columns if column in NAMING_COLUMNS]
    if columns == names:
        return []
    if _fits(table, columns):
        return [columns]
    blocks: list[list[str]] = []
    for column in (column for column in columns if column not in names):
        if blocks and _fits(table, [*blocks[-1], column]):
            blocks[-1].append(column)
        else:
            blocks.append([*names, column])
    return blocks


def _narrower(table: Table) -> Table:
    """Where it would not fit, the long tags move to the legend."""
    if _fits(table, table.columns):
        return table
    moved = []

    def shorter(cell: str | Cell) -> str | Cell:
        if isinstance(cell, Cell) and cell.tag == "inconclusive":
            moved.append("A rate with no verdict is inconclusive.")
            return cell.text
        if isinstance(cell, Cell) and cell.tag.endswith(" runs"):
            moved.append(f"*{cell}.")
            return f"*{cell.text}"
        return cell

    rows = [{column: shorter(cell) for column, cell in row.items()} for row in table.rows]
    return replace(table, rows=rows, legend=[*dict.fromkeys(moved), *table.legend])


def _table(table: Table, spare: Sequence[str] = (), *, titled: bool = True) -> Iterator[RenderableType]:
    """Long text goes under the table."""
    table = _narrower(table)
    if titled:
        yield ""
        if SUBJECT not in table.columns and table.columns[0] != table.title.removesuffix("s"):
            yield _text(table.title, "bold")
    for index, block in enumerate(_blocks(table, spare)):
        grid = rich.table.Table(box=None, pad_edge=False)
        for column in block:
            side: JustifyMethod = "left" if column in TEXT_COLUMNS else "right"
            may_fold = column in NAMING_COLUMNS
            grid.add_column(_text(column or table.title), justify=side, no_wrap=not may_fold, overflow="fold")
        for row in table.rows:
            grid.add_row(*(_cell(row[column], column) for column in block))
        yield from ("", grid) if index else (grid,)
    for row in table.rows:
        name = ", ".join(str(row[column]) for column in NAMING_COLUMNS if column in row)
        if prose := [f"{c}: {row[c]}." for c in PROSE_COLUMNS if row.get(c, "") not in ("", UNKNOWN)]:
            yield _text(f"{name}: {row['Habit']}." if "Habit" in row else " ".join([f"{name}.", *prose]))
    if table.legend:
        yield _text(" ".join(table.legend), "dim")


class Excerpt:
    """Sentences, or a table's rows, of which the summary shows as many as it has room for."""

    def __init__(self, size: int, draw: Callable[[int, list[str]], Iterable[RenderableType]]) -> None:
        self._size, self._draw = size, draw
        self.show(min(size, MOST_LINES))

    def show(self, count: int) -> None:
        more = [f"… and {self._size - count:,} more."] if count < self._size else []
        self.count, self.lines = count, _lines(self._draw(count, more)) if count else []

    @staticmethod
    def of_sentences(sentences: Sequence[str], style: str = "") -> "Excerpt":
        texts = [_text(one_line(each, LINES_OF_A_SENTENCE * _width()), style) for each in sentences]
        return Excerpt(len(texts), lambda count, more: [*texts[:count], *map(_text, more)])

    @staticmethod
    def of_table(table: Table, spare: Sequence[str], variants: Sequence[str]) -> "Excerpt":
        """Where the variants have a column each, those that come last in `variants` may have to go."""
        if SUBJECT in table.columns:
            spare = variants[1:]
            if hidden := len(table.columns) - sum(map(len, _blocks(_narrower(table), spare))):
                table = replace(table, legend=[f"No room for {plural(hidden, 'variant')}.", *table.legend])

        def draw(count: int, more: list[str]) -> Iterator[RenderableType]:
            return _table(replace(table.first(count), legend=more + table.legend), spare)

        return Excerpt(len(table.rows), draw)


def _warnings(opening: outline.Opening) -> list[str]:
    return [f"! {each.text}" for each in opening.warnings]


def _in_brief(summary: Summary, room: int) -> list[str]:
    opening = outline.opening(summary)
    spare = ["Pass rate", *(c for c in SPARE if c not in tables.AMOUNTS)] if summary.ceiling else SPARE
    roles = cells.roles(summary)
    of_table = partial(
        Excerpt.of_table, spare=spare, variants=sorted(roles, key=lambda name: not roles[name])
    )
    said = [
        Excerpt.of_sentences(opening.answer, "bold"),
        Excerpt.of_sentences(opening.certainty),
        Excerpt.of_sentences(_warnings(opening), "yellow"),
    ]
    grounds = list(map(of_table, outline.grounds(summary)))
    notes = Excerpt.of_sentences([each.text for each in opening.notes])
    extras = [notes, *map(of_table, outline.findings(summary))]
    everything = [*said, *grounds, *extras]

    def shrink(passages: Sequence[Excerpt], least: int) -> None:
        """The last first, until all fits or each is down to `least`."""
        for passage in reversed(passages):
            while passage.count > least and sum(len(each.lines) for each in everything) > room:
                passage.show(passage.count - 1)

    shrink(extras, 0)
    for least in (8, 4, 2, 1):
        shrink([*said[:1], *grounds[:1], *said[1:], *grounds[1:]], least)
    shrink([*said, *grounds], 0)
    return [line for each in (*said, *grounds, *extras[1:]) for line in each.lines] + ["", *notes.lines]


def _in_full(summary: Summary) -> Iterator[RenderableType]:
    opening = outline.opening(summary)
    yield from (_text(each, "bold") for each in opening.answer)
    yield from map(_text, opening.certainty + opening.further)
    yield from (_text(each, "yellow") for each in _warnings(opening))
    for table in (*outline.grounds(summary), *outline.findings(summary), *outline.details(summary)):
        yield from _table(table)
    yield ""
    yield from (_text(each.text) for each in opening.notes)


def print_summary(summary: Summary, *, verbose: bool = False) -> None:
    title = f"{summary.benchmark} against {summary.against}" if summary.against else summary.benchmark
    head, foot = _lines([_text(title, "dim")]), _lines([_text(outline.footer(summary))])
    if not verbose:
        foot += _lines([_text("--verbose prints every table.", "dim")])
    if summary.folder:
        foot.append(plain(f"Report: {os.path.relpath(Store(summary.folder).report(PAGE))}"))
    room = MOST_LINES - len(head) - len(foot) - 1  # a blank line
    say(*head, *(_lines(_in_full(summary)) if verbose else _in_brief(summary, room)), *foot)


def print_table(table: Table, spare: Sequence[str] = ()) -> None:
    say(*_lines(_table(table, spare, titled=False)))


def print_history(past: Sequence[PastVerdict]) -> None:
    print_table(history.table(past), spare=("Rules", "Interval", "Cost", "Baseline", "Choice"))


def print_scoreboard(summaries: Sequence[Summary]) -> None:
    if (table := tables.scoreboard(summaries)).rows:
        print_table(table, ("Tokens", "Time (s)"))
    else:
        say("No benchmark has results yet.")
