"""`loopscore init`."""

from pathlib import Path
from typing import Any

import click

from loopscore.authoring.init import initialize
from loopscore.commands.options import AgentChoice, Guarded, tell
from loopscore.spec.models import SYNONYMS


@click.command(cls=Guarded)
@click.option("--agent", type=AgentChoice("command", *SYNONYMS), help="The CLI to set the workflow up for.")
@click.option("--model", metavar="M", help="Its model.")
@click.option("--skill", type=Path, metavar="DIR", help="Write a benchmark from this skill's evals.")
@click.option("--examples", is_flag=True, help="Write the demo and all the example benchmarks.")
def init(**settings: Any) -> None:
    """Set up this folder, with a workflow for pull requests. Overwrites nothing."""
    for line in initialize(**settings):
        tell(line)
