"""Which runs to make next."""

from collections.abc import Collection, Container

from loopscore.plan.case import Run
from loopscore.results.collection import results_of
from loopscore.results.ledger import Ledger
from loopscore.results.rows import SCORED, Results
from loopscore.results.verdicts import is_settled


def allocate(results: Results, given_up: Container[str] = ()) -> set[str]:
    """The keys of the runs that are wanted now, finished ones too. With stopEarly, a round at a time."""
    runs = [run for run in results.runs if run.status != "skipped"]
    if not results.options.stop_early:
        return {run.key for run in runs}
    unfinished = (run for run in runs if run.status not in SCORED and run.key not in given_up)
    this_round = min((run.repeat for run in unfinished), default=0)
    return {run.key for run in runs if run.status in SCORED or run.repeat <= this_round}


def wanted(ledger: Ledger, given_up: Collection[str] = (), *, rounds: bool = True) -> list[Run]:
    """The selected runs that `allocate` asks for or, without `rounds`, all that it may come to ask for."""
    if not ledger.plan.options.stop_early:
        return ledger.selected
    results = results_of(ledger)
    unselected = {run.key for run in ledger.runs} - {run.key for run in ledger.selected}
    keys = (
        allocate(results, {*given_up, *unselected})
        if rounds
        else {r.key for r in results.runs if r.status != "skipped"}
    )
    return [run for run in ledger.selected if run.key in keys]


def has_stopped_early(ledger: Ledger) -> bool:
    """Then the runs that a --fresh has not redone are not needed, and another --fresh starts over."""
    return ledger.plan.choices.fresh and ledger.plan.options.stop_early and is_settled(results_of(ledger))
