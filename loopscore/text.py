"""Text from users and agents, made safe to print and cut to size."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff"
CONTROL = re.compile(f"[{CONTROLS}]")
# Also the marks that reverse the text around them, and two characters that XML forbids.
UNPRINTABLE = re.compile(rf"[{CONTROLS}\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# Colours, moves of the cursor, links and titles, as programs write them for a terminal.
ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")


def plain(text: str) -> str:
    """Unable to steer a terminal."""
    return CONTROL.sub("", text)


def printable(text: str) -> str:
    """For a report, which drops colour codes and shows where any other character was taken out."""
    return UNPRINTABLE.sub("\ufffd", ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    line = printable(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else f"{line[: limit - 1]}…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int = 8) -> str:
    separator = "; " if any(", " in item for item in items[:most]) else ", "
    shown = separator.join(one_line(item, 80) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def clipped(text: str, limit: int) -> str:
    """The text, or its start and end. It can be stored: JSON may hold half of a surrogate pair."""
    whole = text.encode(errors="replace")
    if len(text) > limit:
        parts = (text[: limit // 4], text[len(text) - limit * 3 // 4 :])
        head, tail = (part.encode(errors="replace") for part in parts)
        whole = _joined_ends(head, tail, len(whole))
    return whole.decode()


def excerpt(path: Path, size: int) -> bytes:
    """A file, or its start and end, without reading what lies between."""
    if not (total := path.stat().st_size):
        return b""
    with path.open("rb", buffering=0) as file:
        if total <= size:
            return file.read(total)
        head = file.read(size // 4)
        file.seek(total - size * 3 // 4)
        return _joined_ends(head, file.read(size * 3 // 4), total)


def _joined_ends(head: bytes, tail: bytes, total: int) -> bytes:
    """The line or word that was cut goes altogether, since half of a secret would escape redaction."""
    head = head.rpartition(b"\n")[0] or head.rpartition(b" ")[0]
    tail = tail.partition(b"\n")[2] or tail.partition(b" ")[2]
    return b"%s\n[%d bytes left out]\n%s" % (head, total - len(head) - len(tail), tail)


def map_text(data: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """`data` with `change(key, text)` applied to each string."""
    if isinstance(data, dict):
        return {name: map_text(value, change, name) for name, value in data.items()}
    if isinstance(data, list):
        return [map_text(value, change, key) for value in data]
    return change(key, data) if isinstance(data, str) else data


def texts_in(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from texts_in(value, name)
    elif isinstance(data, list):
        for value in data:
            yield from texts_in(value, key)
    elif isinstance(data, str):
        yield key, data


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else os.fsencode(content)).hexdigest()[:16]


def fingerprint(described: Any) -> str:
    return digest(json.dumps(described, sort_keys=True))


def suggest(word: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, 1)
    if close:
        return f'did you mean "{by_lower[close[0]]}"?'
    return "expected one of: " + ", ".join(list(by_lower.values())[:20])
