"""Bring the user's files and programs into a container."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopscore.environments.access import Access, Cli
from loopscore.environments.container import engine
from loopscore.environments.container.engine import Bind
from loopscore.environments.container.inside import BIN, BROUGHT
from loopscore.environments.toolchains import SYSTEM, installation, tools_of

OF_ANY_SYSTEM = re.compile(r"/(usr/)?s?bin/[^/]+")


@dataclass
class Launch:
    """How a command is started in a container."""

    argv: list[str]
    cli: list[str] = field(default_factory=list)  # how its agent's CLI is
    binds: set[Bind] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)  # those in BIN stand in for what the image lacks

    def bring(self, program: Path, needed: Iterable[Path]) -> str:
        """Returns its path in the container."""
        for path in needed:
            if path == program.resolve() or not (OF_ANY_SYSTEM.fullmatch(str(path)) or path == Path("/usr")):
                self.binds.add(Bind(path.resolve(), _place_of(path)))
        # A link is mounted as what it points to. Only a virtual environment's Python needs its own path.
        is_of_venv = (program.parent.parent / "pyvenv.cfg").exists()
        place = _place_of(program if is_of_venv else program.resolve())
        return self.links.setdefault(f"{BIN}/{program.name}", place)


def launch_of(argv: Sequence[str], access: Access, env: Mapping[str, str], build: Path | None) -> Launch:
    """An agent's CLI is the user's, or its Linux `build`. For any other program, the image's comes first."""
    launch, cli = Launch(list(argv)), access.cli
    first = next((each for each in access.programs if argv[0] in (each.name, str(each))), None)
    is_wrapped = bool(cli and first and _wraps(first, cli.name, access))
    own = (
        next((each for each in access.programs if cli and each.name == cli.name), None)
        if is_wrapped
        else first
    )
    if cli and build:
        _add_build(launch, build, cli)
    for program, needed in access.programs.items():
        is_cli = bool(cli) and program == own
        if (is_cli and build) or not _is_worth_bringing(program, is_cli):
            continue
        line = [launch.bring(program, needed)]
        node = shutil.which("node", path=env.get("PATH"))
        if node and engine.is_linux() and not build and _is_for_node(program):
            line.insert(0, launch.bring(Path(node), installation(Path(node).resolve(), tools_of(env).home)))
        if is_cli:
            launch.cli = line
        elif program == first and (os.sep in argv[0] or is_wrapped):
            launch.argv[:1] = line
    if cli:
        launch.cli = launch.cli or [cli.name]
        launch.argv[:1] = launch.argv[:1] if is_wrapped else launch.cli
    return launch


def _add_build(launch: Launch, folder: Path, cli: Cli) -> None:
    program, place = (folder / "node_modules/.bin" / cli.name).resolve(), f"{BROUGHT}/cli"
    node, inside = f"{place}/node", f"{place}/{program.relative_to(folder)}"
    launch.binds.add(Bind(folder, place))
    launch.links |= {f"{BIN}/node": node, f"{BIN}/{cli.name}": inside}
    launch.cli = [node, inside] if _is_for_node(program) else [inside]


def _wraps(program: Path, name: str, access: Access) -> bool:
    """Whether it is a script of the user's around the CLI, and no launcher that came with that."""
    is_the_users = program.name != name or any(map(program.is_relative_to, access.readable))
    return is_the_users and _first_line(program).startswith(b"#!") and not _is_for_node(program)


def _is_worth_bringing(program: Path, is_cli: bool) -> bool:
    if not engine.is_linux():
        return _first_line(program).startswith(b"#!") and not _would_hide_the_system(program)
    return is_cli or program.name == "node" or not OF_ANY_SYSTEM.fullmatch(str(program.resolve()))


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


def _place_of(path: Path) -> str:
    """A path stays as it is, unless the image has its own files there."""
    return f"{BROUGHT}{path}" if _would_hide_the_system(path) else str(path)


def _is_for_node(program: Path) -> bool:
    return bool(re.match(rb"#!.*\bnode\b", _first_line(program)))


def _first_line(program: Path) -> bytes:
    with program.open("rb") as file:
        return file.readline(200)
