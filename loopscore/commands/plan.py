"""`loopscore plan`."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.commands.options import FILE, Guarded, options, tell
from loopscore.figures import dollars, number
from loopscore.results.purchase import Purchase
from loopscore.run.preview import Forecast, Preview
from loopscore.text import listing, plural

MOST_REASONS = 8


@click.command(cls=Guarded)
@FILE
@options("variant", "task", "runs", "model", "against", "shard", "rerun", "fresh", "jobs", "sandbox")
@click.option("--budget", type=click.FloatRange(0), metavar="DOLLARS", help="Say what this much would buy.")
@click.option("--tasks", "list_tasks", is_flag=True, help="List the doit tasks and their targets.")
def plan(file: Path, list_tasks: bool, **choices: Any) -> None:
    """Say what would run and why. Starts no agent."""
    found = api.plan(file, **choices)
    if list_tasks:
        tell(
            *(
                f"{'done ' if done else 'to do'}  {name}  {os.path.relpath(target)}"
                for name, target, done in found.tasks
            )
        )
    else:
        tell(*_lines(found, choices["against"]))


def _lines(found: Preview, against: str | None) -> Iterator[str]:
    yield f"{found.benchmark}: {found.to_run} to run, {found.to_score} to score, {found.reused} reused"
    for variant, reasons in found.reasons.items():
        note = (
            f" (not at {against}, so it has nothing to be compared with)"
            if variant in found.new_variants
            else ""
        )
        yield f"  {variant}{note}: " + (f"{reasons.total()} to do" if reasons else "nothing to do")
        commonest = reasons.most_common()
        yield from (f"    {count} × {reason}" for reason, count in commonest[:MOST_REASONS])
        if commonest[MOST_REASONS:]:
            yield f"    {sum(count for _, count in commonest[MOST_REASONS:])} × other changes"
    if found.dollars:
        cost = _about(found.dollars, lambda total: f"${total:.2f}")
        time = _about(found.seconds, lambda total: _duration(total / found.jobs))
        yield f"Cost: {cost}. Agents' time, {found.jobs} at once: {time}."
        if found.dollars.total is None and not found.reused:
            yield "`run --runs 1 --max-cost DOLLARS` gives a first figure, and its runs are reused."
    elif found.to_score:
        yield "Cost: nothing; no agent or judge starts."
    if found.stop_early and found.to_run:
        yield "With stopEarly, that is the most: each variant stops once it is decided or hopeless."
    if found.stale:
        yield f"{found.stale}."
    yield from (f"Before this can run: {obstacle}" for obstacle in found.obstacles)
    if found.purchase:
        yield from ("", *_bought(found.purchase))


def _bought(found: Purchase) -> Iterator[str]:
    runs = f"{plural(found.runs, 'new run')}, for about {dollars(found.dollars)}"
    if not found.run_count:
        yield f"{dollars(found.budget)} does not buy one round, which is {runs}."
    else:
        yield f"{dollars(found.budget)} buys runCount {found.run_count:,}: {runs}."
        if not found.compares:
            yield "Nothing is compared: that takes a measure, and a second variant or --against."
        elif found.drop is None:
            yield "That is too few to catch any drop."
        else:
            yield f"That would catch a drop in Overall of {number(found.drop)} or more, four times in five."
    if found.guessed:
        price = dollars(max(found.guessed.values()))
        yield f"It assumes {price} a run for {listing(list(found.guessed))}, with no stored price to go by."
    if found.drop and found.from_prior:
        yield (
            "Too few runs are stored to show how much they vary, so it assumes a prior from public results: "
            "most tasks nearly always pass or nearly always fail. Tasks that are a toss-up need more runs."
        )


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _about(forecast: Forecast, show: Callable[[float], str]) -> str:
    if forecast.total is None:
        return "unknown"
    rest = ", plus variants with no stored figure" if forecast.partial else ""
    return f"about {show(forecast.total)}{rest}"
