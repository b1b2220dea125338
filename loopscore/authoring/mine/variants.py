"""The variant `current`: today's instruction files and skills, laid over an old commit."""

import os
import re
from pathlib import Path
from typing import Any

from loopscore.agents import ADAPTERS
from loopscore.authoring.mine.history import modes_at, working_files
from loopscore.authoring.mine.paths import CONVENTIONS, STEERING, Names
from loopscore.git import Repository
from loopscore.plan.instructions import imported_paths, is_prose

INITS_SKILL = ".agents/skills/write-benchmark/"  # no run is given it


def current(
    repository: Repository, agent: str, tests: Names, folder: Path
) -> tuple[dict[str, Any], list[str]]:
    """The variant, and what the user should know about it. `folder` holds the benchmark."""
    cli = ADAPTERS[agent]
    top, head = repository.checkout, repository.commit("HEAD")
    files = working_files(repository) if top else modes_at(repository, head)
    listed = STEERING.roots(path for path in files if not path.startswith(INITS_SKILL))
    found = [path for path in listed if not tests.root_of(path) and (not top or (top / path).exists())]
    copies: dict[str, Any] = {
        path: os.path.relpath(top / path, folder) if top else {"path": path, "ref": head} for path in found
    }
    variant: dict[str, Any] = {"name": "current"}
    notes = [f"`current` has {', '.join(found)}."] if found else []
    if skills := _first(found, cli.skills, *CONVENTIONS["skills"]):
        copies[cli.skills] = copies[skills]
    if main := _first(found, cli.instructions, *CONVENTIONS["main_instructions"]):
        renamed = "" if main == cli.instructions else f" as {cli.instructions}"
        notes.append(f"The agent reads {main}{renamed}.")
        if top:
            variant["agent"] = {"instructions": copies.pop(main)}
        else:
            copies[cli.instructions] = copies[main]
    if not top:  # planning follows the imports of local files itself
        copies |= {path: {"path": path, "ref": head} for path in _imported(repository, head, agent, found)}
    if copies:
        variant["setup"] = {"copy": copies}
    if not found:
        notes.append(
            "The repository has no instruction files yet, so for now `--variant none` is all to run."
        )
    if not top:
        return variant, [*notes, "`current` stays at today's commit. To try edits, mine a local clone."]
    awaited = os.path.relpath(top / "AGENTS.md", folder)
    # A copy needs its source to exist. A file that a command mentions is an input as soon as it does.
    if "AGENTS.md" not in found and re.fullmatch(r"[\w./ -]+", awaited):
        file = f'"{{benchmarkDir}}/{awaited}"'
        variant["commands"] = {"prepare": [f"test ! -f {file} || (echo; cat {file}) >> {cli.instructions}"]}
        notes.append(
            f"Write an AGENTS.md at the top of the repository, and `current` gets it as {cli.instructions}."
        )
    if not folder.is_relative_to(top):
        notes.append(
            "--against sees edits to these files only if the benchmark is committed in their repository."
        )
    return variant, notes


def _imported(repository: Repository, commit: str, agent: str, files: list[str]) -> list[str]:
    """The prose that these files bring in with `@path`."""
    present = modes_at(repository, commit)

    def read(path: str) -> str | None:
        if path not in present or not is_prose(path):
            return None
        return repository.git("cat-file", "blob", f"{commit}:{path}").decode(errors="replace")

    return [path for file in files for path in imported_paths(file, agent, read) if path not in files]


def _first(found: list[str], *patterns: str) -> str | None:
    return next((path for pattern in patterns if (path := pattern.removeprefix("/")) in found), None)
