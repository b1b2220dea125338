"""What the page holds of each run: compressed, and cut only where the page would grow too large."""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from loopscore.assertions import cut
from loopscore.figures import marked, seconds, whole
from loopscore.measures import details_of, outcome_of
from loopscore.records import Scored, Step
from loopscore.results.rows import Result
from loopscore.store import INPUTS, PATCH, STDERR, Attempt
from loopscore.text import clipped, digest, listing, map_text, plural, printable
from loopscore.views.failures import MOST_OUTPUT_BYTES, failure

WHOLE_BYTES = 20_000_000  # of the page; runs that come later are shown in brief
BRIEF_BYTES = 25_000_000  # runs that come later have only their row in the list, if they passed
COMPRESSION = 3  # higher levels take twice the time to save a tenth
MOST_STEPS = 2000
TOKEN_KINDS = {
    "input": "Input",
    "cached_input": "Cached input",
    "cache_write": "Cache writes",
    "output": "Output",
    "reasoning": "Reasoning",
    "total": "Total",
}


@dataclass(frozen=True)
class Room:
    """In characters."""

    steps: int
    text: int  # a check's output, the diff or the answer


WHOLE, BRIEF = Room(steps=2_000_000, text=400_000), Room(steps=0, text=4000)


@dataclass(frozen=True)
class Packed:
    id: str
    data: str
    is_whole: bool


def _step(step: Step, start: datetime | None, limit: int) -> dict[str, Any]:
    asides = []
    if step.tokens:
        asides.append(marked(plural(step.tokens.total, "token"), step.tokens.estimated))
    if step.time and start:
        asides.append(f"at {seconds((step.time - start).total_seconds())} s")
    return step.model_dump(include={"kind", "tool", "failed", "subagent"}, exclude_none=True) | {
        "text": "" if step.command else clipped(step.text, limit),
        "command": clipped(step.command or "", limit),
        "output": cut(step.output or "", limit),
        "aside": " · ".join(asides),
    }


def _steps(run: Result, attempt: Attempt, room: int) -> dict[str, Any]:
    """Of a very long conversation, the start and the end."""
    transcript = attempt.transcript
    steps, notes = transcript.steps if transcript else [], []
    answer = run.agent.conversation.answer if run.agent else None
    if steps and steps[-1].kind == "assistant" and steps[-1].text == answer:
        steps = steps[:-1]  # it has a section of its own
    if (skipped := len(steps) - MOST_STEPS) > 0:
        steps = steps[: MOST_STEPS // 2] + steps[-MOST_STEPS // 2 :]
        notes.append(f"After the first {MOST_STEPS // 2:,} steps, {skipped:,} are left out.")
    if not (transcript and transcript.whole):
        notes.append("The record may lack some of the agent's calls.")
    size = sum(len(step.text) + len(step.output or "") for step in steps)
    limit = room if size <= room else room // len(steps)
    start = next((step.time for step in steps if step.time), None)
    shown = [_step(step, start, limit) for step in steps]
    if run.status in ("crashed", "error") and (errors := attempt.text(STDERR, BRIEF.text)):
        shown.append({"kind": "tool", "tool": "The agent's error output", "text": "", "output": errors})
    return {"steps": shown, "stepsNote": " ".join(notes)}


def _check(run: Result, measure: Scored, attempt: Attempt, limit: int) -> dict[str, Any]:
    details = details_of(measure, attempt.output(measure, MOST_OUTPUT_BYTES))
    is_met = run.rules.get(measure.name, measure.passed)
    return {
        "name": measure.name,
        "outcome": outcome_of(measure),
        "tone": {True: "passed", False: "failed", None: ""}[is_met],
        "details": [[clipped(heading, limit), cut(text, limit)] for heading, text in details[: limit // 100]],
    }


def _facts(attempt: Attempt) -> Iterator[tuple[str, str | None]]:
    yield "Started", f"{attempt.started:%Y-%m-%d %H:%M:%S} UTC"
    if agent := attempt.agent:
        conversation, prepare_seconds = agent.conversation, agent.workspace.prepare_seconds
        yield "Model", conversation.model
        yield "CLI version", agent.version
        yield "Time limit", f"{agent.limit:g} s"
        yield "Prepare took", None if prepare_seconds is None else f"{seconds(prepare_seconds)} s"
        yield "Tools called", listing([f"{tool} ×{n}" for tool, n in conversation.tool_calls.items()], 30)
        yield "Skills opened", listing(conversation.skills_opened or ())
        yield "Sandbox", {True: "none", False: "yes", None: None}[agent.workspace.unconfined]
        if agent.hosts:
            yield "Hosts reached", listing(agent.hosts.reached, 30) or "none"
            yield "Hosts refused", listing(agent.hosts.refused, 30)


def _evidence(run: Result, attempt: Attempt, room: Room) -> dict[str, Any]:
    """It may rest only on what `_id` covers."""
    used = run.tokens
    return {
        "failure": failure(run),
        **(_steps(run, attempt, room.steps) if room.steps else {}),
        "answer": clipped(run.agent.conversation.answer, room.text) if run.agent else "",
        "patch": attempt.text(PATCH, room.text) if PATCH in attempt.files else None,
        "checks": [_check(run, each, attempt, room.text) for each in run.measures],
        "tokens": [
            [title, marked(whole(getattr(used, kind)), used.estimated)]
            for kind, title in TOKEN_KINDS.items()
            if used
        ],
        "facts": [[name, value] for name, value in _facts(attempt) if value],
        "inputs": attempt.text(INPUTS, room.text),
    }


def _pack(evidence: dict[str, Any]) -> str:
    readable = map_text(evidence, lambda _, text: printable(text))
    return b64encode(zlib.compress(json.dumps(readable).encode(), COMPRESSION)).decode()


def _id(run: Result, attempt: Attempt, room: Room, edition: str) -> str:
    """An attempt's files are added and never rewritten, so their names say what they hold."""
    shown_of_the_run = run.score_hash, run.status, bool(run.tokens)
    return digest(repr((edition, room, attempt.key, attempt.name, attempt.files, shown_of_the_run)))


def packed(runs: Sequence[Result], earlier: Mapping[str, str], edition: str) -> dict[str, Packed]:
    """By run. Those that did not pass come first, and early repeats before late ones.

    `earlier` has the last page's data by id, which saves reading and compressing the same files again.
    """
    found: dict[str, Packed] = {}
    data: dict[str, str] = {}
    used = 0
    for run in sorted(runs, key=lambda run: (bool(run.passed), run.repeat)):
        if run.attempt and (used < BRIEF_BYTES or not run.passed):
            room = WHOLE if used < WHOLE_BYTES else BRIEF
            if (id := _id(run, run.attempt, room, edition)) not in data:
                data[id] = earlier.get(id) or _pack(_evidence(run, run.attempt, room))
                used += len(data[id])
            found[run.label] = Packed(id, data[id], room is WHOLE)
    return found
