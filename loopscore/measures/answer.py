"""The answer measure: the agent's last message against the lines that are expected."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from loopscore.measures.base import Detail, FinishedRun, Inputs, Measure, Score
from loopscore.measures.grading import Grade
from loopscore.records import Measurement
from loopscore.spec.models import Section, Share
from loopscore.spec.scalars import Lines
from loopscore.store import Attempt


class Thresholds(Section):
    correctness: Share = 0.8
    precision: Share = 0.5
    file_coverage: Share = 0.6
    symbol_coverage: Share = 0.6


class AnswerMeasure(Measure):
    expected: Annotated[Lines, Field(min_length=1)]
    files: Lines = Field([])
    symbols: Lines = Field([])
    thresholds: Thresholds = Thresholds.model_construct()
    hard: bool = False  # a search by name gets it wrong; the reports show such questions apart

    version = 2
    needs_workspace = False
    scoring_keys = frozenset({"thresholds"})

    def decisive(self, inputs: Inputs) -> list[Any]:
        return [self.expected, self.files, self.symbols]

    def from_record(self, attempt: Attempt, answer: str, prompts: Sequence[str]) -> Measurement:
        return self._read(answer, prompts)

    def take(self, run: FinishedRun) -> Measurement:
        return self._read(run.answer, run.prompts)

    def _read(self, message: str, prompts: Sequence[str]) -> Measurement:
        return self.grade(message, prompts[-1] if prompts else "").as_measurement()

    def grade(self, message: str, question: str = "") -> Grade:
        from loopscore.measures.prose import grade, reader  # its many patterns are slow to compile

        return grade(reader.Reader(self.expected, self.files, self.symbols), message, question)

    def succeeded(self, found: Grade) -> bool:
        reached = all(value >= getattr(self.thresholds, name) for name, value in found.figures.items())
        return reached and not found.unfinished

    def score(self, found: Measurement) -> Score:
        graded = Grade.of(found)
        return Score(graded.f1, self.succeeded(graded))

    def model_answer(self) -> str:
        entries = "".join(f"- {line}\n" for line in self.expected)
        return f"{entries}\nI looked at {' and '.join(self.files + self.symbols)}."

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        graded = Grade.of(found)
        figures = ", ".join(f"{name.replace('_', ' ')} {value:.2f}" for name, value in graded.figures.items())
        if graded.unfinished:
            figures += "; it says that it did not finish"
        lists = {"missed": graded.missed, "extra": graded.extra}
        return [Detail(figures), *(Detail(name, "\n".join(lines)) for name, lines in lists.items() if lines)]
