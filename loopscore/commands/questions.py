"""`loopscore questions`."""

from pathlib import Path
from typing import Any

import click

from loopscore.authoring.questions import write_questions
from loopscore.commands.options import AgentChoice, Guarded, tell


@click.command(cls=Guarded)
@click.argument("repo")
@click.option("-o", "--output", type=Path, required=True, metavar="FILE", help="The benchmark file to write.")
@click.option("--ref", help="The commit to ask about.")
@click.option("--mcp", metavar="COMMAND", help="Adds a variant that has this MCP server.")
@click.option("--prepare", multiple=True, metavar="COMMAND", help="Builds the server's index, once.")
@click.option("--per-kind", type=click.IntRange(1), metavar="N", help="The most questions of each kind.")
@click.option("--easy", is_flag=True, help="Keep the kinds that a plain search answers, too.")
@click.option("--agent", type=AgentChoice(), default="copilot", show_default=True, help="The agent to ask.")
@click.option("--model", metavar="M", help="Its model.")
def questions(repo: str, **settings: Any) -> None:
    """Write a benchmark of questions about a codebase.

    REPO is a path, a URL with --ref, or a preset:
    zod, fastapi, esbuild, jackson-databind, postgres, lore-self.
    """
    tell(write_questions(repo, **settings))
