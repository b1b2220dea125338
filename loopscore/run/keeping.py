"""Store a case with its attempts, so that a run can be restored when its benchmark has changed or gone."""

import json
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import tomli_w

from loopscore.environments.layers import LocalSource, ShellCommand
from loopscore.environments.scratch import scratch_root
from loopscore.errors import RunError
from loopscore.files import is_inside, make_room
from loopscore.git import CREDENTIALS, any_ignored
from loopscore.once import Once
from loopscore.plan.case import KINDS, Case, PlannedMeasure
from loopscore.plan.portable import as_json, moved, packed, parts_of, rebuilt, unpack_files
from loopscore.records import Stored
from loopscore.secrets import HIDDEN, Secrets, is_secret, without_credentials
from loopscore.spec.models import Agent, Section
from loopscore.store import CASE, INPUTS, Attempt, Store
from loopscore.text import map_text

S = TypeVar("S", bound=Section)
MOST_KEPT_BYTES = 50_000_000  # of one file or folder


class CaseRecord(Stored):
    format: int = 2
    case: Case
    project_from_store: str  # the way to the case's project, which still holds when both have moved


def describe(case: Case, store: Store, secrets: Secrets, once: Once) -> dict[str, bytes]:
    """The files that each of its attempts starts with. The files that it names are archived on the way."""
    for source in _sources(case):
        key = "kept", store.folder, case.project, source.path, source.digest
        once(key, partial(_keep, source, case.project, store, secrets))

    def public(key: str, text: str) -> str:
        return CREDENTIALS.sub("", text) if key == "url" else secrets.less_ordinary_words.redact_text(text)

    record = {
        "format": 2,
        "case": map_text(as_json(rebuilt(replace(case, variables={}), _without_secrets)), public),
        "projectFromStore": os.path.relpath(case.project, store.folder),
    }
    return {CASE: json.dumps(record).encode(), INPUTS: readable_inputs(case, secrets)}


def readable_inputs(case: Case, secrets: Secrets) -> bytes:
    redact = secrets.less_ordinary_words.redact_text
    inputs = map_text(_without_nulls(case.inputs), lambda _, text: redact(text))
    return tomli_w.dumps(inputs, multiline_strings=True).encode(errors="replace")


def case_in(attempt: Attempt, secrets: Secrets) -> Case | None:
    """The case that an attempt was made for. Attempts of 0.3 have none."""
    try:
        stored = map_text(json.loads(attempt.text(CASE)), lambda _, text: secrets.reveal_known(text))
        record = CaseRecord.model_validate(stored, context=KINDS)
    except ValueError:
        return None
    project = os.path.normpath(attempt.store.folder / record.project_from_store)
    return moved(record.case, {str(record.case.project): project})


def inputs_named_by(attempts: Iterable[Attempt]) -> set[str]:
    """The digests in their cases, whether or not those can be loaded today."""
    return {found for attempt in attempts for found in re.findall(r'"digest": "(\w+)"', attempt.text(CASE))}


def with_its_files(case: Case, store: Store, folder: Path) -> Case:
    """The case, with the files that have changed since put into `folder` as they were."""
    changed = {source for source in _sources(case) if not source.is_unchanged()}
    used_in_place = {
        *case.command_files,
        *case.after_files,
        *(f for m in case.measures for f in m.inputs.files.values()),
    }
    moves_folder = not changed.isdisjoint(used_in_place)  # commands find them through {benchmarkDir}
    restored = {}
    for source in sorted(
        changed | used_in_place if moves_folder else changed, key=lambda source: source.path
    ):
        place = make_room(folder, str(source.path).lstrip("/"))
        if source not in changed:
            source.copy_to(place.parent, place.name)
        elif (archive := store.kept_input(source.digest)).exists():
            unpack_files(archive.read_bytes(), folder)
            (folder / "input").rename(place)
        else:
            raise RunError(f"{source.path} has changed since this run, and the store has no copy of it")
        restored[source] = LocalSource.of(place)
        # A command may name it by its full path, and its packages stay where they are installed.
        shown = [*source.installed, *([] if source in changed else [source.path])]
        for packages in filter(os.path.isdir, source.installed):
            make_room(folder, str(packages).lstrip("/")).symlink_to(packages)
            shown.append(Path(f"{folder}{packages}"))
        restored[source] = replace(restored[source], installed=shown)

    def there(path: Path) -> Path:
        return Path(f"{folder}{path}") if moves_folder else path

    def change(part: Any) -> Any:
        if isinstance(part, ShellCommand):
            return replace(part, folder=there(part.folder))
        return restored.get(part) if isinstance(part, LocalSource) else None

    return replace(rebuilt(case, change), folder=there(case.folder))


def _sources(case: Case) -> list[LocalSource]:
    """All that restoring and checking a run needs. The programs of agents and judges are not part of that."""
    checks = [each.inputs for each in case.measures if not each.inputs.agent]
    parts = [case.recipe, case.blinding, case.command_files, case.after_files, checks]
    return parts_of(parts, LocalSource)


def _keep(source: LocalSource, project: Path, store: Store, secrets: Secrets) -> None:
    if not store.kept_input(source.digest).exists() and _may_be_kept(source, project, secrets):
        store.keep_input(source.digest, packed({"input": source}))


def _may_be_kept(source: LocalSource, project: Path, secrets: Secrets) -> bool:
    """Stores get uploaded, so only what the project could commit goes in."""
    at_ref = source.path.is_relative_to(scratch_root())
    entries = source.listing.entries
    if not (at_ref or all(is_inside(path, project) for path in (source.path, *source.links))):
        return False
    if sum(size for _, _, size, _ in entries) > MOST_KEPT_BYTES:
        return False
    files = [source.path / relative for relative, mode, _, _ in entries if stat.S_ISREG(mode)]
    if any(secrets.occur_in(file.read_bytes()) for file in files):
        return False
    return at_ref or not any_ignored([file.resolve() for file in files], project)


def _without_secrets(part: Any) -> Agent | PlannedMeasure | None:
    """Also those too short to be redacted. A stored case is never hashed again, nor is its agent started."""
    if isinstance(part, PlannedMeasure):
        inputs = rebuilt(replace(part.inputs, variables={}), _without_secrets)
        return replace(
            part, measure=_without_secrets_in(part.measure), inputs=inputs, decisive=[], former=None
        )
    return _without_secrets_in(part) if isinstance(part, Agent) else None


def _without_secrets_in(block: S) -> S:
    if not isinstance(block, Agent):
        return block.model_copy(
            update={key: _without_secrets_in(v) for key, v in block if isinstance(v, Agent)}
        )
    settings = block.model_dump(by_alias=True, exclude_defaults=True)
    return block.model_validate(
        map_text(settings, lambda key, text: HIDDEN if is_secret(key, text) else without_credentials(text))
    )


def _without_nulls(data: Any) -> Any:
    """TOML has no null."""
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in sorted(data.items())}
    if isinstance(data, list):
        return [_without_nulls(value) for value in data]
    return "null" if data is None else data
