"""The runs of a ledger that an invocation is to make."""

from collections.abc import Collection

from loopscore.plan.case import Run
from loopscore.results.collection import results_of
from loopscore.results.ledger import Ledger
from loopscore.results.rounds import next_keys


def wanted(ledger: Ledger, given_up: Collection[str] = (), *, rounds: bool = True) -> list[Run]:
    """The selected runs that are wanted now or, without `rounds`, all that may come to be."""
    if not ledger.plan.options.stop_early:
        return ledger.selected
    results = results_of(ledger)
    unselected = {run.key for run in ledger.runs} - {run.key for run in ledger.selected}
    if rounds:
        keys = next_keys(results, {*given_up, *unselected})
    else:
        keys = {run.key for run in results.runs if run.status != "skipped"}
    return [run for run in ledger.selected if run.key in keys]


def has_stopped_early(ledger: Ledger) -> bool:
    """Then the runs that a --fresh has not redone are not needed, and another --fresh starts over."""
    if not (ledger.plan.choices.fresh and ledger.plan.options.stop_early):
        return False
    return all(run.status != "pending" for run in results_of(ledger).runs)
