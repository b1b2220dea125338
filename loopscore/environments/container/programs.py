"""Bring the user's files and programs into a container."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopscore.environments.access import Access
from loopscore.environments.container.engine import Bind
from loopscore.environments.container.inside import BIN, BROUGHT
from loopscore.environments.toolchains import SYSTEM, installation, tools_of

OF_ANY_SYSTEM = re.compile(r"/(usr/)?s?bin/[^/]+")


@dataclass
class Launch:
    """How a command is started in a container."""

    argv: list[str]
    binds: set[Bind] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)  # those in BIN stand in for what the image lacks

    def bring(self, program: Path, home: Path) -> str:
        """Returns its path in the container."""
        is_moved = _would_hide_the_system(program)
        for path in filter(os.path.exists, installation(program.resolve() if is_moved else program, home)):
            if not (OF_ANY_SYSTEM.fullmatch(str(path)) and path != program.resolve()) and path != Path(
                "/usr"
            ):
                self.binds.add(Bind(path.resolve(), place_of(path)))
        return place_of(program.resolve() if is_moved or _leaves_its_folder(program) else program)


def place_of(path: Path) -> str:
    """A path stays as it is, unless the image has its own files there."""
    return f"{BROUGHT}{path}" if _would_hide_the_system(path) else str(path)


def from_this_machine(argv: Sequence[str], access: Access, env: Mapping[str, str]) -> Launch:
    """An agent's CLI is the user's. Any other program is the image's, if that has one by the name."""
    launch, home = Launch(list(argv)), tools_of(env).home
    node = shutil.which("node", path=env.get("PATH"))
    for program in access.programs:
        is_first = argv[0] in (program.name, str(program))
        is_cli = is_first and access.release is not None
        if OF_ANY_SYSTEM.fullmatch(str(program.resolve())) and program.name != "node" and not is_cli:
            continue
        line = [launch.links.setdefault(f"{BIN}/{program.name}", launch.bring(program, home))]
        if node and _is_for_node(program):
            line.insert(0, launch.links.setdefault(f"{BIN}/node", launch.bring(Path(node), home)))
        if is_cli or (is_first and os.sep in argv[0]):
            launch.argv[:1] = line
    return launch


def from_build(argv: Sequence[str], folder: Path, release: str) -> Launch:
    """`folder` is a Linux build of the CLI, with its Node."""
    package, place = folder / "node_modules" / release.rpartition("@")[0], f"{BROUGHT}/cli"
    programs = (link.resolve() for link in sorted((folder / "node_modules/.bin").iterdir()))
    program = next(each for each in programs if each.is_relative_to(package))
    line = [f"{place}/node"] if _is_for_node(program) else []
    line.append(f"{place}/{program.relative_to(folder)}")
    return Launch([*line, *argv[1:]], {Bind(folder, place)}, {f"{BIN}/node": f"{place}/node"})


def outermost(binds: Iterable[Bind]) -> Iterator[Bind]:
    """Less those that another one shows already."""
    every = set(binds)
    folders = {(bind.place, bind.is_writable) for bind in every}
    for bind in every:
        is_shown = any((str(above), bind.is_writable) in folders for above in Path(bind.place).parents)
        if not is_shown and (bind.is_writable or (bind.place, True) not in folders):
            yield bind


def _would_hide_the_system(path: Path) -> bool:
    return any(map(path.is_relative_to, SYSTEM))


def _leaves_its_folder(program: Path) -> bool:
    """A link is mounted as what it points to. Only a virtual environment's Python needs its own path."""
    return program.is_symlink() and not (program.parent.parent / "pyvenv.cfg").exists()


def _is_for_node(program: Path) -> bool:
    with program.open("rb") as file:
        return bool(re.match(rb"#!.*\bnode\b", file.readline(200)))
