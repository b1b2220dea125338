"""`loopscore show`: one stored run, in full."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.agents.cost import cost_of
from loopscore.commands.options import FILE, Guarded, options, tell
from loopscore.figures import marked
from loopscore.measures import details_of, outcome_of
from loopscore.records import Scored
from loopscore.results.standing import passed, timed_out
from loopscore.run.stored import StoredRun
from loopscore.store import PATCH
from loopscore.text import plural


@click.command(cls=Guarded)
@FILE
@click.argument("name", metavar="RUN")
@click.option("--checkout", type=Path, metavar="DIR", help="Restore the run's workspace here.")
@click.option("--rescore", is_flag=True, help="Run its checks again and print how they went. Stores nothing.")
@options("runs", "model", "against")
def show(file: Path, name: str, checkout: Path | None, rescore: bool, **choices: Any) -> None:
    """Show one run. RUN is VARIANT/TASK/REPEAT, or its folder."""
    with api.stored_run(file, name, **choices) as run:
        if checkout:
            run.check_out(checkout)
            tell(f"Restored the workspace of {run.label} in {checkout}")
        if rescore:
            redact = run.machine.secrets.redact_text
            tell(*(redact(_measure(each, each.result.output)) for each in run.rescore()))
        if not (checkout or rescore):
            tell(*_overview(run), *_sections(run))


def _overview(run: StoredRun) -> Iterator[str]:
    attempt, score, case = run.attempt, run.score, run.case
    if not attempt.agent:
        failed = attempt.errors and attempt.errors[-1].cause != "interrupt"
        yield f"{run.label}: {'error' if failed else 'pending'}"
    else:
        conversation, limit = attempt.agent.conversation, case.timeout if case else attempt.agent.limit
        status = "timeout" if timed_out(attempt, limit) else conversation.status
        verdict = "not scored" if not score else "passed" if passed(attempt, score, limit) else "did not pass"
        yield f"{run.label}: {status}, {verdict}"
        if conversation.message:
            yield conversation.message
        tokens = conversation.usage.tokens
        cost = cost_of(conversation.usage, case.agent.settings, conversation.model) if case else None
        price = (
            f"{marked(f'${cost.dollars:.4f}', cost.estimated)} ({cost.source})" if cost else "cost unknown"
        )
        used = marked(plural(tokens.total, "token"), tokens.estimated)
        yield f"{conversation.seconds:.1f} s, {used}, {price}"
    yield os.path.relpath(attempt.folder)


def _sections(run: StoredRun) -> Iterator[str]:
    attempt = run.attempt
    yield _section("Prompt", "\n\n".join(attempt.inputs.get("prompts", ())))
    if transcript := attempt.transcript:
        yield _section(
            "Transcript", "\n".join(f"[{step.tool or step.kind}] {step.text}" for step in transcript.steps)
        )
        yield _section("Diff", attempt.text(PATCH))
    for measure in run.score.measures if run.score else ():
        yield _measure(measure, attempt.output(measure))
    for error in attempt.errors:
        yield _section(f"Error in the {error.stage} stage", error.message)


def _measure(measure: Scored, output: str) -> str:
    title = f"{measure.name}: {outcome_of(measure)}"
    return _section(
        title, "\n".join(filter(None, (text for detail in details_of(measure, output) for text in detail)))
    )


def _section(title: str, body: str) -> str:
    return f"\n== {title} ==\n{body.strip(chr(10)) or '(empty)'}"
