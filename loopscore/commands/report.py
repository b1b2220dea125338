"""`loopscore report`."""

from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.commands.options import FILE, Guarded, options
from loopscore.views.terminal import print_summary


@click.command(cls=Guarded)
@FILE
@options("variant", "task", "runs", "model", "against", "fail_on", "verbose")
def report(file: Path, verbose: bool, **choices: Any) -> int:
    """Rebuild the reports from stored runs."""
    summary = api.results(file, **choices)
    print_summary(summary, verbose=verbose)
    return summary.exit_code
