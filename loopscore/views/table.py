"""A table as plain text, laid out once for the terminal, Markdown and the page."""

from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from loopscore.figures import UNKNOWN

SUBJECT = ""  # heads the first column where the variants head the others, since no variant has this name
NAMING_COLUMNS = (SUBJECT, "Benchmark", "Task", "Question", "Variant", "Metric")
PROSE_COLUMNS = ("Server's tools", "Missed", "Ahead on", "Behind on", "Level on", "Habit", "Note")
TEXT_COLUMNS = {
    *NAMING_COLUMNS,
    *PROSE_COLUMNS,
    *("Agent", "Model", "Baseline", "Verdict", "Tool", "Host", "Kind", "Advice"),
    *("Date", "Commit", "Choice", "Rules"),
}


def address(view: str, **choices: str) -> str:
    """A place in the page: the list "runs", or one "run" of those that the choices leave."""
    return f"#{view}?{urlencode(choices)}" if choices else f"#{view}"


@dataclass(frozen=True, slots=True)
class Cell:
    """Text with a tag, such as a verdict. Only the page shows the rest."""

    text: str
    tag: str = ""
    link: str = ""
    anchor: str = ""  # what a link to it says
    good: float | None = None  # a share that colours it from red to green
    bad: float | None = None  # a share that colours it from nothing to red

    def __str__(self) -> str:
        return f"{self.text} ({self.tag})" if self.tag else self.text


Row = dict[str, str | Cell]


@dataclass
class Table:
    title: str
    rows: list[Row]
    legend: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0]) if self.rows else []

    def only(self, *columns: str) -> "Table":
        """Those of these columns that have something in them, in this order."""
        present = [column for column in columns if column in self.columns]
        used = [c for c in present if any(str(row[c]) not in ("", UNKNOWN) for row in self.rows)]
        return replace(self, rows=[{column: row[column] for column in used} for row in self.rows])

    def trimmed(self, *unwanted: str) -> "Table":
        return self.only(*(column for column in self.columns if column not in unwanted))

    def first(self, most: int) -> "Table":
        return replace(self, rows=self.rows[:most])
