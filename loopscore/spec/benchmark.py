"""A benchmark file, loaded: valid, with defaults merged and every name checked."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from loopscore.errors import BadInput
from loopscore.spec.discovery import name_of
from loopscore.spec.document import Document, Place
from loopscore.spec.merging import complete_prices, with_defaults
from loopscore.spec.models import Agent, BenchmarkFile, Kinds, Task, Variant
from loopscore.spec.sourcing import supplied
from loopscore.spec.validation import validate
from loopscore.text import suggest


@dataclass(frozen=True)
class Benchmark:
    path: Path
    document: Document
    file: BenchmarkFile
    variants: list[Variant]
    tasks: list[Task]
    task_places: list[Place]  # a source's tasks all stand at its entry
    withheld: list[Path]  # what its sources keep from every run
    notes: list[str]  # what they have to say
    agents: Mapping[str, Agent] = field(
        default_factory=dict
    )  # by task, in place of the variant's: for ablate

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def output(self) -> Path:
        return self.resolve(self.file.options.output_dir)

    @property
    def results(self) -> Path:
        return self.output / self.name

    @cached_property
    def project(self) -> Path:
        """The git checkout that holds the file; failing that, the working directory or the file's folder."""
        checkouts = (folder for folder in self.path.parents if (folder / ".git").exists())
        around = (folder for folder in (*checkouts, Path.cwd()) if self.path.is_relative_to(folder))
        return next(around, self.folder)

    def resolve(self, text: str) -> Path:
        return Path(os.path.abspath(self.folder / os.path.expanduser(text)))

    def baseline_of(self, variant: Variant) -> str | None:
        baseline = variant.baseline or self.file.options.baseline or self.variants[0].name
        return None if baseline == variant.name else baseline


def read_benchmark(
    document: Document, path: Path, kinds: Kinds, tasks_of: Benchmark | None = None
) -> Benchmark:
    """`path` gives it its name and folder. The tasks of `tasks_of` stand in for its own."""
    if path.name.startswith("."):
        raise BadInput(f"{document.label}: a benchmark is named by its file, which cannot start with a dot")
    path = path.parent.resolve() / path.name
    complete_prices(document.data)
    file = validate(document, kinds)
    variants = [with_defaults(variant, file.variant_defaults) for variant in file.variants]
    _check_unique(document, [(("variants", index), each.name) for index, each in enumerate(variants)])
    if tasks_of:
        tasks, places = tasks_of.tasks, tasks_of.task_places
        withheld, notes = tasks_of.withheld, tasks_of.notes
    else:
        entries = list(supplied(document, path, file, kinds))
        withheld = [kept for entry in entries for kept in entry.withheld]
        notes = [note for entry in entries for note in entry.notes]
        found = [(entry.place, task) for entry in entries for task in entry.tasks]
        if entries and not found:
            raise document.error_at(entries[0].place, "\n".join(["no task is left to run.", *notes]))
        found = found or [((), Task.model_construct(name="main"))]
        _check_unique(document, [(place, task.name) for place, task in found])
        tasks, places = [task for _, task in found], [place for place, _ in found]
    names = {variant.name: variant for variant in variants}
    if (baseline := file.options.baseline) and baseline not in names:
        raise document.error_at(("options", "baseline"), _no_such_baseline(baseline, names))
    silent = next((task for task in tasks if not _asks(task)), None)
    for index, variant in enumerate(variants):
        place = ("variants", index)
        if variant.baseline and variant.baseline not in names:
            raise document.error_about(variant.baseline, _no_such_baseline(variant.baseline, names), place)
        if variant.agent.type is None:
            raise document.error_at((*place, "agent"), f'variant "{variant.name}" has no "agent.type"')
        if silent and not _asks(variant):
            message = f'no "query" for variant "{variant.name}" on task "{silent.name}"; give either one'
            raise document.error_at(places[tasks.index(silent)] or place, message)
    benchmark = Benchmark(path, document, file, variants, tasks, places, withheld, notes)
    results = benchmark.results
    if obstacle := next(filter(os.path.isfile, (results, *results.parents)), None):
        message = f'results cannot go to {results}, since {obstacle} is a file; change "outputDir"'
        raise document.error_at(("options", "outputDir"), message)
    return benchmark


def _asks(layer: Task | Variant) -> bool:
    return any(line.strip() for line in layer.query)


def _no_such_baseline(name: str, names: Iterable[str]) -> str:
    return f'the baseline "{name}" is not a variant; {suggest(name, names)}'


def _check_unique(document: Document, names: Sequence[tuple[Place, str]]) -> None:
    first: dict[str, Place] = {}
    for place, name in names:
        if name in first:
            message = (
                f'duplicate name "{name}"; it is also on line {document.line_of((*first[name], "name"))}'
            )
            raise document.error_at((*place, "name"), message)
        first[name] = place
