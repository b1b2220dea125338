"""What the page shows of each run, cut so that the page stays small however many runs there are."""

import json
from collections.abc import Iterator
from typing import Any

import click

from loopscore.measures import details_of, outcome_of
from loopscore.records import Scored, Step
from loopscore.results.models import Summary
from loopscore.results.rows import Result
from loopscore.store import PATCH, TRANSCRIPT, Attempt
from loopscore.text import clipped, plural
from loopscore.views import tables

PAGE_CHARACTERS = 3_000_000
RUN_CHARACTERS = 400_000
MOST_RUNS = 1000
TRANSCRIPT_BYTES = 40_000_000  # parsed for the whole page; after that, runs show their final answer only
STEP_CHARACTERS = 200  # the least that is worth showing of a step

Fold = dict[str, Any]


def _measure(measure: Scored, attempt: Attempt, limit: int) -> Fold:
    details = details_of(measure, click.unstyle(attempt.output(measure, limit)))
    share = limit // max(1, len(details))
    parts = [
        (clipped(heading, share + STEP_CHARACTERS), clipped(text, 2 * share)) for heading, text in details
    ]
    return {"title": f"{measure.name}: {outcome_of(measure)}", "passed": measure.passed, "parts": parts}


def _steps(steps: list[Step], limit: int) -> Iterator[tuple[str, str]]:
    """Of a long conversation, the start and the end."""
    half = max(1, limit // STEP_CHARACTERS // 2)
    if (skipped := len(steps) - 2 * half) > 0:
        steps = [*steps[:half], *steps[-half:]]
    whole = sum(len(step.text) for step in steps) <= limit
    for index, step in enumerate(steps):
        if index == half and skipped > 0:
            yield f"{plural(skipped, 'step')} left out", ""
        yield step.tool or step.kind, clipped(step.text, limit if whole else limit // len(steps))


def _sections(run: Result, attempt: Attempt, limit: int, with_transcript: bool) -> Iterator[Fold]:
    for measure in run.measures:
        yield _measure(measure, attempt, limit // 4 // len(run.measures))
    if PATCH in attempt.files:
        patch = attempt.text(PATCH, limit // 4)
        yield {"title": "Diff", "diff": True, "parts": [("", patch or "No file changed.")]}
    if with_transcript and (transcript := attempt.transcript):
        yield {"title": "Transcript", "parts": list(_steps(transcript.steps, limit // 2))}
    elif run.agent and run.agent.conversation.answer:
        yield {"title": "Final answer", "parts": [("", clipped(run.agent.conversation.answer, limit // 2))]}


def evidence(summary: Summary) -> Iterator[str]:
    """JSON for a script element, a line a run. Early repeats get detail first, so each cell has some."""
    selected = [run for run in summary.runs if run.status != "skipped"]
    selected.sort(key=lambda run: (run.repeat, bool(run.passed)))
    limit = min(RUN_CHARACTERS, PAGE_CHARACTERS // max(1, min(len(selected), MOST_RUNS)))
    unparsed = TRANSCRIPT_BYTES
    for index, run in enumerate(selected):
        entry = run.model_dump(include={"variant", "task", "repeat", "status", "passed", "dir", "message"})
        entry["figures"] = tables.run_figures(run)
        if run.attempt and index < MOST_RUNS:
            unparsed -= run.attempt.path(TRANSCRIPT).stat().st_size if TRANSCRIPT in run.attempt.files else 0
            entry["sections"] = list(_sections(run, run.attempt, limit, unparsed >= 0))
        yield json.dumps(entry, separators=(",", ":")).replace("<", "\\u003c") + "\n"
