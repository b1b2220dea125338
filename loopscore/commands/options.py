"""What the commands share: their options, and the way that they end."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import click

from loopscore.agents import ADAPTERS
from loopscore.boundary import guarded, say
from loopscore.spec.discovery import find
from loopscore.spec.models import SYNONYMS
from loopscore.text import plain

Callback = Callable[..., Any]


class Guarded(click.Command):
    """A command whose function returns its exit code, and whose errors become a line for the user."""

    def invoke(self, ctx: click.Context) -> None:
        ctx.exit(guarded(partial(super().invoke, ctx), partial(say, err=True)))


class AgentChoice(click.Choice[str]):
    """The installed agent types, which are looked up only when they are needed."""

    def __init__(self, *unwanted: str) -> None:
        self.case_sensitive, self._unwanted = True, unwanted

    @property
    def choices(self) -> Sequence[str]:  # type: ignore[override]
        return [name for name in (*ADAPTERS, *SYNONYMS) if name not in self._unwanted]


def tell(*lines: str) -> None:
    """Print lines that may hold text from a file or an agent."""
    say(*map(plain, lines))


OPTIONS = {
    "variant": click.option("--variant", multiple=True, metavar="GLOBS", help="Only these variants."),
    "task": click.option("--task", multiple=True, metavar="GLOBS", help="Only these tasks."),
    "runs": click.option("--runs", type=click.IntRange(1), metavar="N", help="Overrides runCount."),
    "model": click.option("--model", metavar="M", help="Overrides every variant's model."),
    "against": click.option(
        "--against", metavar="REF", help="Compare with the benchmark as it is at a git ref."
    ),
    "shard": click.option("--shard", metavar="I/N", help="Only part I of N of the plan."),
    "rerun": click.option(
        "--rerun",
        type=click.Choice(["failed", "stale", "checks"]),
        help="Also redo runs that did not pass, those of another CLI version, or just the checks.",
    ),
    "fresh": click.option(
        "-f", "--fresh", is_flag=True, help="Redo every selected run. Earlier ones are kept."
    ),
    "jobs": click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Runs at once."),
    "max_cost": click.option(
        "--max-cost", type=click.FloatRange(0), metavar="DOLLARS", help="The most to spend."
    ),
    "fail_on": click.option(
        "--fail-on", type=click.Choice(["worse", "unproven"]), help="Exit with 3 on this."
    ),
    "sandbox": click.option(
        "--sandbox", type=click.Choice(["required", "auto", "off"]), help="Overrides options.sandbox."
    ),
    "cluster": click.option("--cluster", metavar="ADDRESS", help="Send runs to this Dask scheduler."),
    "verbose": click.option("--verbose", is_flag=True, help="Print every table and note."),
    "target": click.option("--target", metavar="TASK", help="Make just this one of `plan --tasks`."),
}
FILE = click.argument("file", type=find)


def options(*names: str) -> Callable[[Callback], Callback]:
    def add(command: Callback) -> Callback:
        for name in reversed(names):
            command = OPTIONS[name](command)
        return command

    return add
