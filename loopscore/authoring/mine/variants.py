"""The variant `current`: today's instruction files and skills, laid over an old commit."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from loopscore.agents import ADAPTERS
from loopscore.authoring.mine.history import working_files
from loopscore.authoring.mine.paths import CONVENTIONS, STEERING, Names
from loopscore.authoring.writing import present
from loopscore.git import Repository
from loopscore.plan.instructions import imported_paths, is_prose

INITS_SKILL = ".agents/skills/write-benchmark/"  # no run is given it
Described = tuple[dict[str, Any], list[str]]  # the variant, and what the user should know about it


def current(repository: Repository, agent: str, tests: Names, folder: Path) -> Described:
    """`folder` holds the benchmark."""
    if repository.checkout:
        return _of_work_tree(repository, repository.checkout, agent, tests, folder)
    return _of_head(repository, agent, tests)


def _of_work_tree(repository: Repository, top: Path, agent: str, tests: Names, folder: Path) -> Described:
    found = [path for path in _steering(working_files(repository), tests) if (top / path).exists()]
    places, main, notes = _placed(found, agent)
    copies = {place: os.path.relpath(top / path, folder) for place, path in places.items()}
    variant: dict[str, Any] = {"name": "current"}
    awaited, read_as = os.path.relpath(top / "AGENTS.md", folder), ADAPTERS[agent].instructions
    if main:
        variant["agent"] = {"instructions": copies.pop(main)}
    elif re.fullmatch(r"[\w./ -]+", awaited):
        # `instructions` has to exist. A file that a command mentions is an input as soon as it does.
        file = f'"{{benchmarkDir}}/{awaited}"'
        variant["commands"] = {"prepare": [f"test ! -f {file} || cat {file} > {read_as}"]}
        notes.append(f"Write an AGENTS.md at the top of the repository, and `current` gets it as {read_as}.")
    if not folder.is_relative_to(top):
        notes.append("--against sees edits to these only if the benchmark is committed in their repository.")
    return variant | present(setup=present(copy=copies)), notes


def _of_head(repository: Repository, agent: str, tests: Names) -> Described:
    head = repository.commit("HEAD")
    files = repository.entries(head)
    found = _steering(files, tests)
    places, main, notes = _placed(found, agent)
    if main:
        places[ADAPTERS[agent].instructions] = main

    def read(path: str) -> str | None:
        if path not in files or not is_prose(path):
            return None
        return repository.git("cat-file", "blob", f"{head}:{path}").decode(errors="replace")

    # Planning follows the `@path` imports of local files only.
    imported = (path for file in found for path in imported_paths(file, agent, read))
    places |= {path: path for path in imported if path not in found}
    copies = {place: {"path": path, "ref": head} for place, path in places.items()}
    notes.append("`current` stays at today's commit. To try edits, mine a local clone.")
    return present(name="current", setup=present(copy=copies)), notes


def _steering(files: Iterable[str], tests: Names) -> list[str]:
    roots = STEERING.roots(path for path in files if not path.startswith(INITS_SKILL))
    return [path for path in roots if path not in tests]


def _placed(found: list[str], agent: str) -> tuple[dict[str, str], str | None, list[str]]:
    """What each place in the workspace is a copy of, the main instruction file, and notes on both."""
    if not found:
        return {}, None, ["The repository has no instruction files yet, so for now run `--variant none`."]
    cli = ADAPTERS[agent]
    places, notes = {path: path for path in found}, [f"`current` has {', '.join(found)}."]
    if skills := _first(found, cli.skills, *CONVENTIONS["skills"]):
        places[cli.skills] = skills
    if main := _first(found, cli.instructions, *CONVENTIONS["main_instructions"]):
        renamed = "" if main == cli.instructions else f" as {cli.instructions}"
        notes.append(f"The agent reads {main}{renamed}.")
    return places, main, notes


def _first(found: list[str], *patterns: str) -> str | None:
    paths = (pattern.removeprefix("/") for pattern in patterns)
    return next((path for path in paths if path in found), None)
