"""`loopscore history`."""

import json
from pathlib import Path

import click

from loopscore import api
from loopscore.commands.options import FILE, Guarded, tell
from loopscore.results.models import PastVerdict
from loopscore.store import Store
from loopscore.views.terminal import print_history


@click.command(cls=Guarded)
@FILE
@click.option("--json", "as_json", is_flag=True, help="Print all that is stored of each verdict.")
def history(file: Path, as_json: bool) -> None:
    """List each past verdict with its date and commit."""
    benchmark = api.load(file)
    past = Store(benchmark.results).history(PastVerdict)
    if as_json:
        tell(json.dumps([each.model_dump(mode="json") for each in past], indent=1))
    elif not past:
        tell(f"{benchmark.name} has no verdict yet. `loopscore run` and `loopscore report` each add theirs.")
    else:
        print_history(past)
