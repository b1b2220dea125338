"""How well an answer matches the expected lines."""

from collections.abc import Sequence
from statistics import fmean

from pydantic import Field

from loopscore.records import Item, Measurement, Record

FIGURES = ("correctness", "precision", "file_coverage", "symbol_coverage")
LISTS = ("missed", "extra")


class Grade(Record):
    correctness: float
    precision: float
    file_coverage: float | None = None  # None: no file was asked for
    symbol_coverage: float | None = None
    missed: list[str]
    extra: list[str]
    unfinished: bool = Field(False, exclude=True)  # by its own account

    @property
    def figures(self) -> dict[str, float]:
        return {name: value for name in FIGURES if (value := getattr(self, name)) is not None}

    @property
    def f1(self) -> float:
        both = self.correctness + self.precision
        return 2 * self.correctness * self.precision / both if both else 0

    @staticmethod
    def of(found: Measurement) -> "Grade":
        lines = {kind: [item.name for item in found.items if item.outcome == kind] for kind in LISTS}
        return Grade.model_validate(found.values | lines)

    @staticmethod
    def mean(grades: "Sequence[Grade]") -> "Grade | None":
        """With the lines that any of them missed or added."""
        if not grades:
            return None
        known = {name: [each.figures[name] for each in grades if name in each.figures] for name in FIGURES}
        figures = {name: fmean(values) for name, values in known.items() if values}
        lines = {
            kind: list(dict.fromkeys(line for each in grades for line in getattr(each, kind)))
            for kind in LISTS
        }
        return Grade.model_validate(figures | lines)

    def as_measurement(self) -> Measurement:
        items = [Item(name=line, outcome=kind) for kind in LISTS for line in getattr(self, kind)]
        values = self.model_dump(include=set(self.figures)) | ({"unfinished": 1} if self.unfinished else {})
        return Measurement(values=values, items=items)
