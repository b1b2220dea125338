"""The benchmark file that `mine` writes, or adds to."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from loopscore import api
from loopscore.authoring.mine.paths import STEERING
from loopscore.authoring.mine.queries import query_of
from loopscore.authoring.mine.tasks import Candidate
from loopscore.authoring.writing import as_yaml, present, write_benchmark
from loopscore.errors import BadInput
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.discovery import name_of
from loopscore.spec.merging import commands_of
from loopscore.spec.models import VariantDefaults
from loopscore.store import writing
from loopscore.text import texts_in

HEADER = "Written by `loopscore mine`. Each task failed untouched and passed with its solution, twice."


@dataclass(frozen=True)
class Draft:
    """The benchmark, but for its new tasks."""

    document: dict[str, Any]
    output: Path
    notes: Sequence[str] = ()
    exists: bool = False
    mined: frozenset[str] = frozenset()  # the commits that its tasks were made from, some by a short hash

    @staticmethod
    def new(
        output: Path, agent: dict[str, str], prepare: Sequence[str], current: dict[str, Any], notes: list[str]
    ) -> "Draft":
        if output.exists() or output.is_symlink():
            raise BadInput(f"{output} exists; add to it with --append, or choose another name with -o")
        write_benchmark("", output)  # to refuse the path before any work
        output.unlink()
        document = {
            "description": "Do the repository's instruction files help?",
            # With the network open, an agent could download the fix.
            "options": {"network": "closed", "stopEarly": True},
            "variantDefaults": present(
                agent=agent,
                setup={"remove": STEERING.globs()},
                commands=present(prepare=list(prepare)),
                query="Make the following change in this repository.\n",
            ),
            "variants": [{"name": "none"}, current],
        }
        return Draft(document, output, notes)

    @staticmethod
    def continuing(output: Path) -> "Draft":
        benchmark = api.load(output)
        _with_entries(output, "")  # to refuse it before any work
        solutions = [task.solution.model_dump() for task in benchmark.tasks if task.solution]
        refs = frozenset(text for key, text in texts_in(solutions) if key == "ref")
        # A solution that only deletes names no commit, but the task's name does.
        names = frozenset(task.name.partition("-")[0] for task in benchmark.tasks)
        return Draft(benchmark.document.data, output, exists=True, mined=refs | names)

    def has(self, commit: str) -> bool:
        return commit in self.mined or commit[:8] in self.mined

    def lacking(self, prepare: Sequence[str]) -> list[str]:
        """Those of the commands that the benchmark does not run for every task."""
        defaults = VariantDefaults.model_validate(self.document.get("variantDefaults") or {})
        return [command for command in prepare if command not in commands_of(defaults).prepare]

    def load(self, chosen: Sequence[Candidate]) -> Benchmark:
        document = self.document | {"tasks": [candidate.task for candidate in chosen]}
        return api.load(document, name=name_of(self.output), folder=self.output.parent)

    def save(self, kept: Sequence[Candidate]) -> None:
        entries = "".join(map(_entry, kept))
        if self.exists:
            text = _with_entries(self.output, entries)
        else:
            head = as_yaml(self.document, "\n".join([HEADER, *self.notes]))
            text = f"{head}tasks:\n{textwrap.indent(entries, '  ')}"
        with writing(self.output.resolve()) as file:
            file.write(text.encode())


def _entry(candidate: Candidate) -> str:
    remark = "An agent wrote this request." if candidate.is_reworded else ""
    return as_yaml([candidate.task | {"query": query_of(candidate)}], remark)


def _with_entries(file: Path, entries: str) -> str:
    """Its text, with more entries at the end of `tasks`. Comments and layout stay as the user has them."""
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{file}: --append needs it to be saved as UTF-8") from None
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.removesuffix(newline) + newline
    root: Any = yaml.compose(text, yaml.CSafeLoader)
    tasks = next((value for key, value in root.value if key.value == "tasks"), None)
    if not isinstance(tasks, yaml.SequenceNode) or tasks.flow_style:
        raise BadInput(f'{file}: --append needs "tasks" to be a YAML list, with a "-" before each')
    added = textwrap.indent(entries, " " * tasks.start_mark.column).replace("\n", newline)
    end = tasks.end_mark.index - tasks.end_mark.column
    return text[:end] + added + text[end:]
