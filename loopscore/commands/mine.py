"""`loopscore mine`."""

from pathlib import Path
from typing import Any

import click

from loopscore.authoring import mine as mining
from loopscore.commands.options import AgentChoice, Guarded, options, tell
from loopscore.spec.models import SYNONYMS


@click.command(cls=Guarded)
@click.argument("repo")
@click.option("--test", required=True, metavar="COMMAND", help="Runs the repository's tests.")
@click.option("-o", "--output", type=Path, required=True, metavar="FILE", help="The benchmark file to write.")
@click.option("--append", is_flag=True, help="Add the commits that the file lacks.")
@click.option("--prepare", multiple=True, metavar="COMMAND", help="Installs what the tests need.")
@click.option("--test-files", multiple=True, metavar="GLOB", help="Tests whose names are unusual.")
@click.option("--junit", metavar="FILE", help="The report that the tests write. pytest needs none.")
@click.option("--timeout", type=click.IntRange(1, 10**6), metavar="SECONDS", help="For one run of the tests.")
@click.option("--since", metavar="DATE|REF", help="Only later commits.")
@click.option("--path", multiple=True, metavar="PATH", help="Only commits that change something here.")
@click.option(
    "--limit", type=click.IntRange(1), default=20, show_default=True, help="The most tasks to keep."
)
@click.option("--describe-with", metavar="AGENT", help="Has this agent reword terse messages. Costs money.")
@click.option(
    "--agent", type=AgentChoice("command", *SYNONYMS), help="The agent to benchmark. Default: copilot."
)
@click.option("--model", metavar="M", help="Its model.")
@options("jobs", "sandbox")
def mine(repo: str, **settings: Any) -> int:
    """Write a benchmark of proved tasks from a repository's history."""
    return mining.mine(repo, say=tell, **settings)
