"""Find what failed in a test runner's output, so that a cut can keep it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile

from loopscore.text import ESCAPE_SEQUENCE, clipped

CERTAIN = re.compile(
    r"^(?:[E>] {3}|\s*(?:--- FAIL|not ok |Expected\b|Received\b))"
    r"|Assertion(?:Error|Failed)|[Aa]ssertion .{0,200}failed|panicked at"
)
LIKELY = re.compile(r"^\s*(?:self\.)?assert|_test\.go:\d|[Ee]xpected.{0,200} (?:got|but|to) ")
POSSIBLE = re.compile(r"FAIL|[Ff]ail(?:ed|ure)|Error\b|Exception\b|\berror[:\[]|[✗✕×●]")
DIGITS = re.compile(r"\d+")
LINES_AFTER = 2  # where a runner gives the values that differed
MOST_ALIKE = 3  # of lines that differ only in their numbers
LONGEST_LINE = 300


def _around(line: str, at: int) -> str:
    """A word that is cut goes altogether, since half of a secret would escape redaction."""
    if len(line) <= LONGEST_LINE:
        return line
    start = max(0, at - LONGEST_LINE // 2)
    words = line[start : start + LONGEST_LINE].split(" ")
    if start:
        words[0] = "…"
    if start + LONGEST_LINE < len(line):
        words[-1] = "…"
    return " ".join(words)


def _with_sign(lines: Sequence[str], sign: re.Pattern[str]) -> Iterator[dict[int, str]]:
    """Each line that has it, with those that follow, by number."""
    seen: Counter[str] = Counter()
    for at, found in enumerate(map(sign.search, lines)):
        if found and seen[shape := DIGITS.sub("", lines[at])] < MOST_ALIKE:
            seen[shape] += 1
            following = enumerate(takewhile(str.strip, lines[at + 1 : at + 1 + LINES_AFTER]), at + 1)
            yield {n: _around(line, 0) for n, line in following} | {at: _around(lines[at], found.start())}


def failing_lines(text: str, room: int) -> str:
    """About `room` characters of what the text says of its failures, if anything."""
    lines = ESCAPE_SEQUENCE.sub("", text).splitlines()
    kept: dict[int, str] = {}
    for sign in (CERTAIN, LIKELY, POSSIBLE):
        if kept and sign is POSSIBLE:
            break
        for passage in _with_sign(lines, sign):
            if room < 0:
                break
            room -= sum(len(line) + 1 for at, line in passage.items() if at not in kept)
            kept |= passage
    parts = (line if at - 1 in kept else f"…\n{line}" for at, line in sorted(kept.items()))
    return "\n".join(parts).removeprefix("…\n").strip("\n")


def cut(text: str, limit: int) -> str:
    """The text, or its start and end and any failing assertion from between them."""
    if len(text) <= limit:
        return text
    failing = failing_lines(text, limit // 4)
    ends = clipped(text, max(limit - len(failing), limit // 2))
    left = ESCAPE_SEQUENCE.sub("", ends)
    is_kept = all(line in left for line in failing.splitlines() if line != "…")
    return ends if is_kept else f"{ends}\n[What failed, from the whole text]\n{failing}"
