"""`loopscore scoreboard`."""

from pathlib import Path

import click

from loopscore import api
from loopscore.boundary import explained, say
from loopscore.commands.options import Guarded
from loopscore.errors import BadInput
from loopscore.results.models import read_summary
from loopscore.spec.discovery import benchmark_files, find
from loopscore.store import SUMMARY, Store
from loopscore.views.terminal import print_scoreboard


@click.command(cls=Guarded)
@click.argument("files", nargs=-1, type=find)
def scoreboard(files: tuple[Path, ...]) -> None:
    """Show the last results of all benchmarks in one table."""
    summaries = []
    for file in files or benchmark_files():
        try:
            if (path := Store(api.load(file).results).report(SUMMARY)).exists():
                summaries.append(read_summary(path))
        except BadInput as error:  # one broken file does not hide the others
            say(explained(error), err=True)
    print_scoreboard(summaries)
