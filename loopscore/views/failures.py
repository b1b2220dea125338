"""Why a run did not pass, in a sentence and in the words of the check that it failed."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from loopscore.measures import details_of
from loopscore.records import Scored
from loopscore.results.rows import Result
from loopscore.store import Attempt
from loopscore.text import clipped, listing, one_line, printable

# How test runners say what failed. The first is surer.
SIGNS = (
    re.compile(
        r"^(?:E {3}|> {3}|\s*--- FAIL|\s*not ok |\s*(?:Expected|Received)\b)|Assertion(?:Error|Failed)"
        r"|[Aa]ssertion .{0,200}failed|panicked at|_test\.go:\d|[Ee]xpected.{0,200} (?:got|but|to) "
    ),
    re.compile(r"FAIL|[Ff]ail(?:ed|ure)|Error\b|Exception\b|\berror[:\[]|[✗✕×●]"),
)
DIGITS = re.compile(r"\d+")
LINES_AFTER = 2  # where a runner gives the values that differed
LONGEST_LINE = 300
FAILURE_CHARACTERS = 1500
MOST_TESTS = 3
MOST_OUTPUT_BYTES = 1_000_000


def outcome(run: Result) -> str:
    if run.status != "completed":
        return run.status
    return "passed" if run.passed else "failed"


def _shortfalls(run: Result) -> Iterator[str]:
    if failed := [f'"{name}"' for name in run.failed_measures if name not in run.rules]:
        tests = f": {listing(run.failed_tests, 3)}" if run.failed_tests else ""
        yield f"Failed {listing(failed, 3)}{tests}."
    if broken := [f'"{name}"' for name in run.failed_measures if name in run.rules]:
        yield f"Broke the required rule {listing(broken, 3)}."


def reason(run: Result) -> str:
    """Empty for a run that passed."""
    message = one_line(run.message or "", 500)
    if run.passed:
        return ""
    if run.status == "timeout" and run.agent:
        is_past_a_newer_limit = run.agent.conversation.status != "timeout"
        limit = run.seconds if is_past_a_newer_limit else run.agent.limit
        return f"Stopped: {message}" if message else f"Stopped at the {limit:g} s limit."
    if run.status == "crashed":
        return f"The agent crashed: {message or 'it gave no reason.'}"
    if run.status == "error":
        return f"Not scored, because of an error: {message}"
    if run.status == "pending":
        return "The agent has finished, and is not scored yet." if run.agent else "Not run yet."
    return " ".join(_shortfalls(run)) or "Did not pass."


def _telling(lines: Sequence[str], sign: re.Pattern[str], room: int) -> dict[int, str]:
    """The lines that have the sign, and those after them, by number. Of lines that are alike, the first."""
    kept: dict[int, str] = {}
    seen = set()
    for at, found in enumerate(map(sign.search, lines)):
        if found and (shape := DIGITS.sub("", lines[at][:LONGEST_LINE])) not in seen:
            seen.add(shape)
            start = max(0, found.start() - LONGEST_LINE // 2) if len(lines[at]) > LONGEST_LINE else 0
            kept[at] = lines[at][start : start + LONGEST_LINE]
            following = enumerate(lines[at + 1 : at + 1 + LINES_AFTER], at + 1)
            kept |= {after: line[:LONGEST_LINE] for after, line in following}
            if sum(map(len, kept.values())) > room:
                break
    return kept


def failing_lines(text: str, room: int) -> str:
    """What a test runner's output says of its failures, if anything."""
    lines = text.splitlines()
    kept = next(filter(None, (_telling(lines, sign, room) for sign in SIGNS)), {})
    parts = (line if at - 1 in kept else f"…\n{line}" for at, line in sorted(kept.items()))
    return "\n".join(parts).removeprefix("…\n").strip("\n")


def cut(text: str, limit: int) -> str:
    """The text, or its start and end and any failing assertion from between them."""
    if len(text) <= limit:
        return text
    ends, failing = clipped(text, limit // 2), failing_lines(text, limit // 2)
    is_kept = all(line in ends for line in failing.splitlines() if line != "…")
    return ends if is_kept else f"{ends}\n[What failed, from the whole text]\n{failing}"


def _objections(measure: Scored, attempt: Attempt) -> Iterator[str]:
    details = details_of(measure, attempt.output(measure, MOST_OUTPUT_BYTES))
    if measure.result.type != "shell":
        yield clipped("\n".join(filter(None, chain.from_iterable(details))), FAILURE_CHARACTERS)
        return
    output, *notes = (printable(text) for _, text in details)
    yield (shown := failing_lines(output, FAILURE_CHARACTERS) or clipped(output, FAILURE_CHARACTERS))
    # The test report has the assertion even where the command printed none.
    unsaid = (note for note in notes[:MOST_TESTS] if note.partition("\n")[0] not in shown)
    yield from (cut(note, FAILURE_CHARACTERS // MOST_TESTS) for note in unsaid)


def failure(run: Result) -> str:
    """What the measures that it failed have to say."""
    if not (attempt := run.attempt):
        return ""
    parts = (part for each in run.measures if not each.passed for part in _objections(each, attempt))
    return printable("\n\n".join(filter(None, dict.fromkeys(parts))))
