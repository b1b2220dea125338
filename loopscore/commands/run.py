"""`loopscore run`."""

from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.commands.options import FILE, OPTIONS, Guarded, options, tell
from loopscore.views.terminal import print_summary


@click.command(cls=Guarded)
@FILE
@options(*OPTIONS)
def run(file: Path, verbose: bool, **choices: Any) -> int:
    """Do what is missing, then report."""
    try:
        summary = api.run(file, **choices)
    except api.RunInterrupted as interrupted:
        summary = interrupted.summary
    if summary.folder:
        print_summary(summary, verbose=verbose)
    else:
        problems = [
            *filter(None, (each.message for each in summary.runs if each.status == "error")),
            *summary.notes,
        ]
        tell(
            f"{choices['target']}: {'not made' if summary.exit_code else 'done'}",
            *(problems if summary.exit_code else ()),
        )
    return summary.exit_code
