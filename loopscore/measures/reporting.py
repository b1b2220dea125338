"""Get a check's test reports: have pytest write them, or find those that the check names."""

import glob
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from loopscore.environments.layers import matches
from loopscore.measures import junit
from loopscore.measures.scripts import Call, calls_in

PYTEST = ("pytest", "py.test")
NO_REPORT = {"--co", "--collect-only", "--version", "--help", "-h", "--fixtures"}
NO_REPORT |= {"no:junitxml", "-pno:junitxml"}
OWN_REPORT = re.compile(r"--junit-?xml[= ](\S+)")
BRANCHING = {"if", "for", "while", "until", "case", "!"}


def deciding_pytests(command: str) -> list[Call]:
    """The calls of pytest that must have run and exited with 0, if the command does."""
    calls = calls_in(command)
    if any(call.words == ["exit", "0"] for call in calls):
        return []
    strict = any(re.match(r"set -\w*e", " ".join(call.words)) for call in calls)
    strict &= not any(call.words[0] in BRANCHING for call in calls)
    return [
        call
        for at, call in enumerate(calls)
        if call.program in PYTEST
        and BRANCHING.isdisjoint(call.words[: call.start])
        and NO_REPORT.isdisjoint(call.arguments)
        and (at == 0 or calls[at - 1].joint != "||")
        and _failure_ends_in_failure(calls[at:], strict)
    ]


def _failure_ends_in_failure(calls: Sequence[Call], strict: bool) -> bool:
    """Whether the script fails if the first of these does. With `strict`, `set -e` holds."""
    if calls[0].joint == "|":
        return False
    for at, (call, following) in enumerate(pairwise(calls)):
        if call.joint in ("||", ";") and re.fullmatch(r"exit( \$\?| [1-9]\d*)?", " ".join(following.words)):
            return True
        if call.joint not in ("&&", "|"):
            return call.joint == ";" and strict and at == 0
    return calls[-1].joint != "&"


class Reports:
    """For one run of a check. `folder` is empty, and outside the workspace."""

    def __init__(self, command: str, named: Sequence[str], workspace: Path, folder: Path) -> None:
        self.command, self._workspace, self._folder = command, workspace, folder
        self._globs, self._due = list(named), list[Path]()
        for call in () if named else reversed(deciding_pytests(command)):
            if own := OWN_REPORT.search(" ".join(call.arguments)):
                self._globs += _found_again(own[1], command)
            else:
                self._due.append(folder / f"pytest-{len(self._due)}.xml")
                at, option = call.ends[call.start], shlex.quote(f"--junitxml={self._due[-1]}")
                self.command = f"{self.command[:at]} {option}{self.command[at:]}"
        self.are_due = bool(self._globs or self._due)
        # One that the agent left is no evidence.
        for file in self._named():
            file.unlink()

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Where none is due, a pytest that runs under `make` or a script still tells which tests failed."""
        if self.are_due or "no:junitxml" in self.command:
            return {}
        option = shlex.quote(f"--junitxml={self._folder / 'pytest.xml'}")
        return {"PYTEST_ADDOPTS": f"{env.get('PYTEST_ADDOPTS', '')} {option}".strip()}

    def read(self) -> junit.Tests:
        """Raises ValueError if one is missing or cannot be read."""
        written = [file for file in self._folder.iterdir() if _is_report(file)]
        if not set(self._due) <= set(written):
            raise ValueError("pytest ended without a report of its tests")
        named = list(self._named())
        if self._globs and not named:
            raise ValueError(f"it wrote no test report at {', '.join(self._globs)}")
        return junit.read([*written, *named])

    def _named(self) -> Iterator[Path]:
        found = {file for pattern in self._globs for file in matches(pattern, self._workspace)}
        found |= {file for folder in found if not folder.is_symlink() for file in folder.glob("*.xml")}
        return filter(_is_report, sorted(found))


def _is_report(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and junit.is_report(file)


def _found_again(path: str, command: str) -> list[str]:
    """A glob for the path that a command gives to pytest, unless that leads out of the workspace."""
    path = path.removeprefix("{workspacePath}/")
    if re.search(r"^[/~]|\.\.|[${]", path):
        return []
    has_moved = any(call.program == "cd" for call in calls_in(command))
    return [f"**/{glob.escape(path)}" if has_moved else glob.escape(path)]
