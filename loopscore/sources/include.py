"""`include`: the tasks of another benchmark file, with all that the file gives to each of them."""

import os
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from loopscore.errors import BadInput
from loopscore.git import URL
from loopscore.sources.base import Asker, TaskSource
from loopscore.spec.discovery import name_of
from loopscore.spec.document import Document
from loopscore.spec.merging import commands_of, complete_prices
from loopscore.spec.models import BenchmarkFile, Layer, Section, Task
from loopscore.spec.sourcing import supplied
from loopscore.spec.validation import validate

FOLDER = "{benchmarkDir}"
OPTIONS_OF_A_TASK = ("timeout", "network", "hosts")
NOT_TAKEN = ("build", "passEnv", "readable", "writable")  # though its tasks may need them
PATH_KEYS = {"instructions", "skills", "inputs", "dockerfile"}


class Include(TaskSource):
    include: str = Field(min_length=1, description="A benchmark file, whose tasks are taken.")

    def supply(self, asker: Asker) -> Iterator[dict[str, Any]]:
        path, above = asker.resolve(self.include), (*asker.includers, asker.path.resolve())
        if path.resolve() in above:
            raise BadInput(f'"{self.include}" would include itself')
        document = Document(path, os.path.relpath(path))
        if isinstance(document.data, dict):
            document.data.setdefault("variants", [{"name": "any"}])  # it may hold nothing but tasks
        complete_prices(document.data)
        file = validate(document, asker.kinds)
        asker.withheld.extend([path, path.parent / file.options.output_dir / name_of(path)])
        theirs, ours = (_written(each.options) | {"build": each.build} for each in (file, asker.file))
        for key in (key for key in NOT_TAKEN if theirs.get(key) and theirs[key] != ours.get(key)):
            asker.notes.append(f'{document.label}: ignored the key "{key}".')
        moved = partial(_rebased, old=path.parent, new=asker.folder)
        for entry in supplied(document, path, file, asker.kinds, above):
            asker.withheld.extend(entry.withheld)
            asker.notes.extend(entry.notes)
            for task in entry.tasks:
                yield _completed(task, file, asker.file, moved)


def _completed(
    task: Task, origin: BenchmarkFile, host: BenchmarkFile, moved: Callable[[Any], Any]
) -> dict[str, Any]:
    """With what its file gives every task, less what the including file gives it anyway."""
    own = moved(_layer(task))
    _add_defaults(own, moved(_layer(origin.variant_defaults)), _layer(host.variant_defaults))
    layers = (host.variant_defaults, *host.variants)
    if not any(layer.query for layer in layers):
        own["query"] = [*origin.variant_defaults.query, *task.query]
    if not any(layer.follow_ups for layer in layers):
        own["followUps"] = [*origin.variant_defaults.follow_ups, *task.follow_ups]
    measures = (moved(_written(measure)) for measure in origin.measure)
    already = list(map(_written, host.measure))
    own["measure"] = [each for each in measures if each not in already] + own.get("measure", [])
    options, overridden = _written(origin.options), _written(host.options)
    inherited = {key: options[key] for key in OPTIONS_OF_A_TASK if key in options.keys() - overridden.keys()}
    if "hosts" in inherited:  # a task's are added to its file's
        own["hosts"] = [*inherited["hosts"], *task.hosts]
    if origin.environment and not host.environment:
        inherited["environment"] = moved(_written(origin.environment))
    return inherited | {key: value for key, value in own.items() if value is not None}


def _add_defaults(task: dict[str, Any], theirs: dict[str, Any], ours: dict[str, Any]) -> None:
    """The set-up and commands of the included file's `variantDefaults` that the including file's lack."""
    for key, lines in theirs["commands"].items():
        task["commands"][key] += [line for line in lines if line not in ours["commands"][key]]
    setup = task["setup"]
    removals = [glob for glob in theirs["setup"]["remove"] if glob not in ours["setup"]["remove"]]
    if removals and (setup["copy"] or setup["files"]):
        # A task's removals come before its copies, so these would no longer reach what it lays down.
        raise BadInput(f'copy "variantDefaults.setup.remove" into this file; "{task["name"]}" needs it')
    setup["remove"] += removals
    for key, other in (("copy", "files"), ("files", "copy")):
        for place, source in theirs["setup"][key].items():
            if ours["setup"][key].get(place) != source:
                setup[key][place] = source
                setup[other].pop(place, None)


def _written(section: Section) -> dict[str, Any]:
    return section.model_dump(by_alias=True, exclude_unset=True, serialize_as_any=True)


def _layer(layer: Layer) -> dict[str, Any]:
    """As it was written, but with every key of `setup` and `commands`."""
    setup = layer.setup.model_dump(by_alias=True, exclude={"commands"})
    return _written(layer) | {"setup": setup, "commands": commands_of(layer).model_dump()}


def _rebased(data: Any, keys: tuple[str, ...] = ("", ""), *, old: Path, new: Path) -> Any:
    """With the paths that started at the folder `old` starting at `new`. `keys` lead to `data`."""
    if isinstance(data, dict):
        return {key: _rebased(value, (*keys, key), old=old, new=new) for key, value in data.items()}
    if isinstance(data, list):
        return [_rebased(value, keys, old=old, new=new) for value in data]
    *above, section, key = keys
    is_prose = section == "files" or key in ("query", "followUps")
    if not isinstance(data, str) or old == new or is_prose:
        return data
    steps = os.path.relpath(old, new)
    if FOLDER in data:
        if shlex.quote(steps) != steps:
            raise BadInput(f'{FOLDER} cannot stand for "{steps}" in a command; give the folder a plain name')
        return data.replace(FOLDER, f"{FOLDER}/{steps}")
    is_path = section == "copy" or (section, key) == ("repo", "path") or key in PATH_KEYS
    starts_a_program = key in ("cmd", "args") or (key == "command" and "mcpServers" in above)
    is_local = not (data.startswith(("~", "${")) or URL.match(data))
    if is_local and (is_path or (starts_a_program and os.path.isfile(old / data))):
        return os.path.normpath(os.path.join(steps, data))
    return data
