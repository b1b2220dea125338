"""Read files that an agent wrote, which may be huge, half written, or not files at all."""

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LINE_LIMIT = 8_000_000
# Event shapes change between versions of a CLI, and an agent can print anything.
ODD_OUTPUT = (AttributeError, LookupError, TypeError, ValueError, RecursionError, OverflowError, OSError)


def parsed(text: bytes | str) -> Any:
    """JSON, or None."""
    try:
        return json.loads(text.decode(errors="replace") if isinstance(text, bytes) else text)
    except (ValueError, RecursionError):
        return None


def small_file(path: Path, limit: int = LINE_LIMIT) -> bytes | None:
    """The start of a regular file. A link could lead out of the sandbox, and a pipe would block."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            return file.read(min(status.st_size, limit)) if stat.S_ISREG(status.st_mode) else None
    except OSError:
        return None


def rows(database: Path, query: str) -> Iterator[Any]:
    """From a CLI's session database, if it has one of this shape."""
    import sqlite3

    if database.is_file() and not database.is_symlink():
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(database)) as connection:
            connection.row_factory = sqlite3.Row
            yield from map(dict, connection.execute(query))


class NewLines:
    """The lines of a growing file, each given once. Those over the limit are passed over."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._overlong = False

    def new(self, *, ended: bool = True) -> Iterator[bytes]:
        """While the writer runs: whole lines only, and not so many that its time limit is missed."""
        if self._path.is_symlink() or not self._path.is_file():
            return
        with self._path.open("rb") as file:
            file.seek(self._offset)
            stop = self._offset + LINE_LIMIT
            while (ended or self._offset < stop) and (line := file.readline(LINE_LIMIT)):
                whole = line.endswith(b"\n")
                if not (whole or ended or len(line) == LINE_LIMIT):
                    return
                self._offset += len(line)
                skip = self._overlong or (not whole and len(line) == LINE_LIMIT)
                self._overlong = skip and not whole
                if not skip:
                    yield line


class SessionFiles:
    """The JSON lines that a CLI keeps of its sessions."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder, self._pattern = folder, pattern
        self._files: dict[Path, NewLines] = {}

    def new(self) -> Iterator[Any]:
        """Each once, as the files grow."""
        with contextlib.suppress(OSError):
            for path in sorted(self._folder.glob(self._pattern)):
                lines = self._files.setdefault(path, NewLines(path))
                while batch := list(lines.new(ended=False)):
                    yield from map(parsed, batch)

    def each(self) -> Iterator[tuple[Path, Iterator[Any]]]:
        """File by file, from their start."""
        for path in sorted(self._folder.glob(self._pattern)):
            yield path, map(parsed, NewLines(path).new())
