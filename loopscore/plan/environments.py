"""Find what an environment is made from: a Dockerfile's files, its variables and its images."""

import contextlib
import fnmatch
import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopscore.environments.base import Environment
from loopscore.environments.container import Container, dockerfile, engine, systems
from loopscore.environments.container.block import referred_to
from loopscore.environments.layers import LITTER, Overlay
from loopscore.errors import RunError
from loopscore.plan.resolve import Resolver, digests_of
from loopscore.spec.document import Place
from loopscore.spec.models import EnvironmentBlock

IGNORED = ".dockerignore"


@dataclass(frozen=True)
class PlannedEnvironment:
    environment: Environment | None = None
    described: dict[str, Any] | None = None
    system: Overlay = field(default_factory=Overlay)
    variables: tuple[str, ...] = ()  # that every command is given
    images: dict[str, str] = field(default_factory=dict)  # the version of each that this machine has


def planned_environment(
    block: EnvironmentBlock | None, resolver: Resolver, place: Place, *, pulls: bool
) -> PlannedEnvironment:
    assert block is None or isinstance(block, Environment)
    if block is None:
        return PlannedEnvironment()
    if not isinstance(block, Container):
        return PlannedEnvironment(block, block.model_dump(mode="json", exclude_defaults=True))
    system = _build_files(block.dockerfile, resolver, place) if block.dockerfile else Overlay()
    for name in systems.names_in(block, system) if pulls else ():
        with contextlib.suppress(RunError):  # the runs that need it will say why
            engine.obtain(name)
    variables = referred_to(block.env)
    described = block.model_dump(mode="json", exclude_defaults=True, exclude={"dockerfile", "build_timeout"})
    described |= {"type": block.type, "env": digests_of(block.env | resolver.values(variables))}
    return PlannedEnvironment(block, described, system, tuple(variables), block.versions(system))


def _build_files(written: str, resolver: Resolver, place: Place) -> Overlay:
    """Only what it copies counts, so that an edit elsewhere in its folder redoes no run."""
    file = resolver.locate(written)
    file = file / systems.DOCKERFILE if file.is_dir() else file
    resolver.source(written if file == resolver.locate(written) else str(file), place)
    try:
        text = file.read_text("utf-8-sig").rstrip() + "\n"
    except UnicodeDecodeError as error:
        raise resolver.error(written, f"{file}: {error.reason}; save it as UTF-8 text", place) from None
    folder, patterns = file.parent, [*dockerfile.copied(text), IGNORED]
    found = {match for pattern in patterns for match in _matches(pattern, folder)}
    paths = sorted(
        path for path in found if not {folder / path, *(folder / path).parents} & _unseen(resolver, folder)
    )
    copies = {f"{systems.CONTEXT}/{path}": resolver.source(str(folder / path), place) for path in paths}
    return Overlay((), copies, {systems.DOCKERFILE: text})


def _unseen(resolver: Resolver, folder: Path) -> set[Path]:
    return {path for path in resolver.withheld if folder in path.parents}


def _matches(pattern: str, folder: Path) -> Iterator[str]:
    if os.path.normpath(pattern) != ".":
        found = glob.glob(pattern, root_dir=folder, include_hidden=True)
        yield from (path for path in map(os.path.normpath, found) if not path.startswith(".."))
        return
    # The engine applies the whole of .dockerignore. This only keeps folders such as node_modules unhashed.
    lines = (
        (folder / IGNORED).read_text("utf-8-sig", "replace").split() if (folder / IGNORED).is_file() else []
    )
    rules = [] if any(line.startswith("!") for line in lines) else [line.strip("/") for line in lines]
    names = set(os.listdir(folder)) - LITTER
    yield from names.difference(*(fnmatch.filter(names, rule.removeprefix("**/")) for rule in rules))
