"""`loopscore show`: one stored run in full, or a list of runs."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.agents.atif import trajectory_of
from loopscore.commands.options import FILE, Guarded, options, tell
from loopscore.errors import BadInput
from loopscore.figures import dollars, marked, seconds
from loopscore.measures import details_of, outcome_of
from loopscore.records import Scored, Step
from loopscore.results.collection import result_of
from loopscore.results.ledger import Ledger
from loopscore.results.payments import drop_guesses
from loopscore.results.rows import Result
from loopscore.results.standing import passed, timed_out
from loopscore.run.stored import SeveralRuns, StoredRun, listed
from loopscore.store import PATCH
from loopscore.text import one_line, plural


@click.command(cls=Guarded)
@FILE
@click.argument("name", metavar="[RUN]", required=False)
@click.option("--atif", is_flag=True, help="Print the run as an ATIF trajectory.")
@click.option("--checkout", type=Path, metavar="DIR", help="Restore the run's workspace here.")
@click.option("--rescore", is_flag=True, help="Run its checks again and print how they went. Stores nothing.")
@options("runs", "model", "against", "sandbox")
def show(
    file: Path, name: str | None, atif: bool, checkout: Path | None, rescore: bool, **choices: Any
) -> None:
    """Show one run, or list several. RUN is VARIANT/TASK/REPEAT, a prefix or glob of that, or its folder."""
    needs_one = atif or checkout or rescore
    if name is None and needs_one:
        raise click.UsageError("name a run; without this option, they are listed")
    if name is None:
        with api.opened(file, **choices) as plan:
            ledger = Ledger(plan)
            tell(*_list([result_of(run, ledger.standing(run)) for run, _ in listed(ledger)]))
        return
    try:
        with api.stored_run(file, name, **choices) as run:
            if checkout:
                run.check_out(checkout)
                tell(f"Restored the workspace of {run.label} in {checkout}")
            if rescore:
                redact = run.machine.secrets.redact_text
                tell(*(redact(_measure(each, each.result.output)) for each in run.rescore()))
            if atif:
                tell(_trajectory(run))
            if not needs_one:
                tell(*_overview(run), *_sections(run))
    except SeveralRuns as several:
        if needs_one:
            raise
        tell(*_list(several.results))


def _list(runs: Sequence[Result]) -> list[str]:
    drop_guesses(runs)
    rows = [
        (
            f"{run.variant}/{run.task}/{run.repeat}",
            ("passed" if run.passed else "failed") if run.status == "completed" else run.status,
            "" if run.seconds is None else f"{seconds(run.seconds)} s",
            "" if run.cost is None else marked(dollars(run.cost), "cost" in run.estimated),
            one_line(run.message or ", ".join(f"not met: {name}" for name in run.failed_measures), 80),
        )
        for run in sorted(runs, key=lambda run: (run.variant, run.task, run.repeat))
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines or ["Nothing has been run yet."]


def _trajectory(run: StoredRun) -> str:
    if not run.attempt.agent:
        raise BadInput(f"{run.label} has no trajectory: its agent did not finish")
    cost = run.cost
    return trajectory_of(run.attempt, cost.dollars if cost and not cost.guessed else None).decode()


def _overview(run: StoredRun) -> Iterator[str]:
    attempt, score, case = run.attempt, run.score, run.case
    if not attempt.agent:
        failed = attempt.errors and attempt.errors[-1].cause != "interrupt"
        yield f"{run.label}: {'error' if failed else 'pending'}"
    else:
        conversation = attempt.agent.conversation
        status = "timeout" if timed_out(attempt, case) else conversation.status
        verdict = "not scored" if not score else "passed" if passed(attempt, score, case) else "did not pass"
        yield f"{run.label}: {status}, {verdict}"
        if conversation.message:
            yield conversation.message
        tokens, cost = conversation.usage.tokens, run.cost
        price = (
            f"{marked(f'${cost.dollars:.4f}', cost.estimated)} ({cost.source})" if cost else "cost unknown"
        )
        used = marked(plural(tokens.total, "token"), tokens.estimated)
        yield f"{conversation.seconds:.1f} s, {used}, {price}" + (
            f", {conversation.model}" if conversation.model else ""
        )
        if hosts := attempt.agent.hosts:
            groups = {"Reached": hosts.reached, "Refused": hosts.refused}
            yield from (f"{title}: {', '.join(names)}" for title, names in groups.items() if names)
    yield os.path.relpath(attempt.folder)


def _sections(run: StoredRun) -> Iterator[str]:
    attempt = run.attempt
    yield _section("Prompt", "\n\n".join(attempt.inputs.get("prompts", ())))
    if transcript := attempt.transcript:
        began = next((step.time for step in transcript.steps if step.time), None)
        lines = [_step(step, began) for step in transcript.steps]
        if not transcript.whole:
            lines.append("(The agent may have made tool calls that are not shown.)")
        yield _section("Transcript", "\n".join(lines))
        yield _section("Diff", attempt.text(PATCH))
    for measure in run.score.measures if run.score else ():
        yield _measure(measure, attempt.output(measure))
    for error in attempt.errors:
        yield _section(f"Error in the {error.stage} stage", error.message)


def _step(step: Step, began: datetime | None) -> str:
    facts = [
        f"{(step.time - began).total_seconds():.1f} s" if step.time and began else "",
        plural(step.tokens.total, "token") if step.tokens else "",
        "failed" if step.failed else "",
    ]
    who = f"subagent {step.tool or step.kind}" if step.subagent else step.tool or step.kind
    heading = ", ".join(filter(None, (who, *facts)))
    said = step.text if step.command is None else "$ " + step.command.strip().replace("\n", "\n> ")
    text = f"[{heading}] {said}".rstrip()
    if step.output and step.output.strip():
        text += "\n" + textwrap.indent(step.output.strip("\n"), "    ")
    return textwrap.indent(text, "  | ") if step.subagent else text


def _measure(measure: Scored, output: str) -> str:
    title = f"{measure.name}: {outcome_of(measure)}"
    return _section(
        title, "\n".join(filter(None, (text for detail in details_of(measure, output) for text in detail)))
    )


def _section(title: str, body: str) -> str:
    return f"\n== {title} ==\n{body.strip(chr(10)) or '(empty)'}"
