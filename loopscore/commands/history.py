"""`loopscore history`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from loopscore import api
from loopscore.commands.options import FILE, Guarded, tell
from loopscore.figures import UNKNOWN, dollars, percent
from loopscore.results import wording
from loopscore.results.models import PastVerdict
from loopscore.store import Store
from loopscore.views.table import Row, Table
from loopscore.views.terminal import print_table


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
        legend = [
            "Dates are in UTC.",
            *(["+ marks uncommitted changes."] if any(e.dirty for e in past) else []),
        ]
        table = Table("", [row for each in past for row in _rows(each)], legend)
        print_table(table.trimmed(), spare=("Interval", "Cost", "Baseline", "Choice"))


def _rows(past: PastVerdict) -> Iterator[Row]:
    """One for each variant that is not just a baseline."""
    compared = {each.variant: each for each in past.comparisons}
    baselines = {each.baseline for each in past.comparisons} - compared.keys()
    for variant in (each for each in past.variants if each.name not in baselines):
        found = compared.get(variant.name)
        yield {
            "Date": f"{past.date:%Y-%m-%d %H:%M}",
            "Commit": f"{past.commit[:7]}{'+' if past.dirty else ''}" if past.commit else UNKNOWN,
            "Variant": variant.name,
            "Baseline": found.baseline if found else UNKNOWN,
            "Verdict": wording.verdict(found.verdict) if found else UNKNOWN,
            "Overall": wording.difference(found) if found else UNKNOWN,
            "Interval": wording.interval(found) if found else UNKNOWN,
            "Passes": UNKNOWN if variant.pass_rate is None else percent(variant.pass_rate),
            "Cost": UNKNOWN if variant.cost is None else dollars(variant.cost),
            "Choice": past.decision.variant if past.decision else UNKNOWN,
        }
