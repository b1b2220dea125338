"""Run the shell commands that a benchmark names, in a workspace."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopscore.environments.access import Access
from loopscore.environments.changes import Tree
from loopscore.environments.layers import ShellCommand
from loopscore.environments.workspace import Workspace
from loopscore.errors import RunError
from loopscore.process import Exit, Log

SETUP_SECONDS = 4 * 3600
SEARCHED_BYTES = 200_000
NOT_FOUND_CODE = 127
NOT_FOUND = re.compile(r"^/bin/sh: (?:(?:line )?\d+: )?([\w.+-]+): (?:command )?not found$", re.MULTILINE)
OWN_PATH = re.compile(r"PATH|activate")  # the program may then be one that the agent was to install
SHELL_PART = re.compile(r"""\\.|['"]|(\{(?:benchmarkDir|workspacePath)\})((?:/\.\.(?![\w.-]))*)""", re.DOTALL)


class CommandFailed(RunError):
    pass


@dataclass(frozen=True)
class Shell:
    workspace: Workspace
    env: Mapping[str, str]
    access: Access | None = None  # None: for the user's own set-up commands

    def run(self, command: ShellCommand, log: Log, timeout: float) -> Exit:
        paths = {"{benchmarkDir}": command.folder, "{workspacePath}": self.workspace.path}
        text = fill_paths(command.text, paths)
        argv = ["/bin/sh", "-c", text]
        access = self.access or Access(trusted=True, readable=(command.folder,))
        ended = self.workspace.run(argv, log, access=access, env=self.env, timeout=timeout)
        if ended.code:
            # A command that the machine or the environment made fail says nothing about the agent's work.
            output = log.tail(SEARCHED_BYTES)
            missing = _missing_program(command.text, output) if ended.code == NOT_FOUND_CODE else None
            if fault := missing or self.workspace.fault(output) or self.workspace.obstacle(output, text):
                raise RunError(fault)
        if ended.code != 0:
            self.doubt(command.text, ended, log)
        return ended

    def doubt(self, command: str, ended: Exit, log: Log) -> None:
        """Is told of a command that failed. A subclass may raise, if that was not the agent's doing."""

    def run_all(
        self, key: str, commands: Sequence[ShellCommand], timeout: float = SETUP_SECONDS
    ) -> list[str]:
        """Run `commands.<key>`, up to the first that fails. Returns the paths that private ones made."""
        folder, made = self.workspace.folder, []
        for command in commands:
            log = Log(folder.parent / key)
            earlier = Tree(folder).entries if command.private else None
            ended = self.run(command, log, timeout)
            if earlier is not None:
                made += sorted(Tree(folder).entries.keys() - earlier.keys())
            if ended.code != 0:
                how = "timed out" if ended.timed_out else f"exited with {ended.code}"
                raise CommandFailed(f"the {key} command `{command.text}` {how}\n{log.tail()}".strip())
        return made


def _missing_program(command: str, output: str) -> str | None:
    missing = NOT_FOUND.search(output)
    if missing and missing[1] in re.split(r"[\s;&|()]+", command) and not OWN_PATH.search(command):
        return f'"{missing[1]}" is not installed, and `{command.strip()}` needs it'
    return None


def fill_paths(command: str, paths: Mapping[str, Path]) -> str:
    """Fill in placeholders so that each path stays one word, inside the user's quotes or outside them."""
    quote = ""

    def fill(match: re.Match[str]) -> str:
        nonlocal quote
        part = match[0]
        if match[1] in paths:
            # The sandbox may lack the folder that a `..` passes through.
            path = os.path.normpath(f"{paths[match[1]]}{match[2]}")
            word = shlex.quote(path)
            return word if word == path else f"{quote}{word}{quote}"
        if quote == "'" and part == "\\'":
            quote = ""
        elif part in ("'", '"') and quote in ("", part):
            quote = "" if quote else part
        return part

    return SHELL_PART.sub(fill, command)
