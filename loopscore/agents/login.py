"""Carry the user's login into a run, and a token that the run refreshed back to the user."""

import contextlib
import json
import os
import re
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopscore.agents.output import parsed, small_file
from loopscore.secrets import SECRET_NAME

STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.S)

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


def _keeps_all_of(old: Any, new: Any) -> bool:
    """A refresh replaces values. A CLI that signs itself out drops them, and the user must not follow."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(_keeps_all_of(value, new.get(key)) for key, value in old.items())
    return bool(new) or not old


def _update(path: Path, values: dict[str, Any]) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(settings(path) | values, file, indent=2)
    os.replace(file.name, path)
