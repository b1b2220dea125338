"""Carry the user's login into a run, and a token that the run refreshed back to the user."""

import contextlib
import functools
import json
import math
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopscore.agents.job import AgentError
from loopscore.agents.output import parsed, small_file
from loopscore.secrets import SECRET_NAME

STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.S)

INI_ENTRY = re.compile(r"^\s*([\w.-]+)\s*=\s*(\S+)", re.M)
HELPER_SECONDS = 60  # how long it may take, and how long what it printed is used
TOKEN_NAME = re.compile(f"{SECRET_NAME.pattern}|access|refresh", re.IGNORECASE)
SHORTEST_TOKEN = 12

_syncing = threading.Lock()
tokens_seen: set[str] = set()  # in the user's login files; like any secret, they are kept out of the store


def note_tokens(data: Any, under: str = "") -> None:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            note_tokens(value, f"{under}.{key}")
    elif isinstance(data, str) and len(data) >= SHORTEST_TOKEN and TOKEN_NAME.search(under):
        tokens_seen.add(data)


def note_tokens_in(path: Path) -> None:
    """A JSON or INI file, or a folder of them."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        note_tokens(_entries(small_file(file.resolve()) or b""))


@functools.lru_cache(maxsize=16)  # a bundle of certificates is long, and the same for every run
def _entries(content: bytes) -> Any:
    text = content.decode(errors="replace")
    return parsed(text) or [{key: value} for key, value in INI_ENTRY.findall(text)]


def settings(path: Path, keys: str = "") -> dict[str, Any]:
    """Those keys of a JSON file that match a pattern. Several CLIs allow comments and trailing commas."""
    text = (small_file(path) or b"").decode(errors="replace")
    content = parsed(text) or parsed(STRING_OR_COMMENT.sub(lambda match: match[1] or "", text))
    found = content.items() if isinstance(content, dict) else ()
    chosen = {key: value for key, value in found if re.search(keys, key)}
    note_tokens(chosen)
    return chosen


@dataclass
class Login:
    """A refresh token works once, so the user's file and the copies of all runs have to stay in step."""

    original: Path
    copy: Path
    keys: str = ""  # a pattern for the keys that make up the login, where the file holds more
    _shared: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.original = self.original.resolve()

    def resume(self) -> None:
        """After a kill: the newer of the two files has the token that works."""
        with contextlib.suppress(OSError):
            if self.copy.stat().st_mtime > self.original.stat().st_mtime:
                self._shared = settings(self.original, self.keys)
                self.sync()

    def sync(self) -> None:
        with _syncing, contextlib.suppress(OSError):
            users, runs = settings(self.original, self.keys), settings(self.copy, self.keys)
            if users and users != self._shared:
                self.copy.parent.mkdir(parents=True, exist_ok=True)
                _update(self.copy, users)
                self._shared = users
            elif users and runs != users and _keeps_all_of(users, runs):
                _update(self.original, runs)
                self._shared = runs


@dataclass
class KeyHelper(Login):
    """A command of the user's that prints a credential. It needs the user's files, so it runs outside.

    `original` is the file that names it, and `copy` gets what it printed.
    """

    command: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    _asked_at: float = -math.inf

    def resume(self) -> None:
        self._note(small_file(self.copy) or b"")

    def sync(self) -> None:
        if time.monotonic() - self._asked_at < HELPER_SECONDS:
            return
        is_first, self._asked_at = self._asked_at < 0, time.monotonic()
        try:
            printed = subprocess.run(
                self.command,
                shell=True,
                env=self.env,
                cwd=self.original.parent,
                input=b"",
                capture_output=True,
                timeout=HELPER_SECONDS,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError) as error:
            if is_first:
                said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-300:]
                message = f"the command for {self.copy.name} in {self.original} failed: {said or 'no output'}"
                raise AgentError("login", message) from None
            return
        self._note(printed)
        _replace(self.copy, printed)

    def _note(self, printed: bytes) -> None:
        text = printed.decode(errors="replace").strip()
        note_tokens(parsed(text) or text, "token")


def _keeps_all_of(old: Any, new: Any) -> bool:
    """A refresh replaces values. A CLI that signs itself out drops them, and the user must not follow."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(_keeps_all_of(value, new.get(key)) for key, value in old.items())
    return bool(new) or not old


def _update(path: Path, values: dict[str, Any]) -> None:
    _replace(path, json.dumps(settings(path) | values, indent=2).encode())


def _replace(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(content)
    os.replace(file.name, path)
