"""Runs that were not made with today's inputs, though nothing in the benchmark asks for new ones."""

from collections.abc import Iterable

from loopscore.figures import dollars
from loopscore.results.rows import Result
from loopscore.text import listing, plural


def why_stale(runs: Iterable[Result]) -> str | None:
    """Which inputs are the cause, and what redoing the runs would cost."""
    stale = list({(run.key, run.todays_fingerprint): run for run in runs if run.stale}.values())
    if not stale:
        return None
    causes = listing(list(dict.fromkeys(cause for run in stale for cause in run.stale)))
    total = sum((run.cost or 0) + (run.judge_cost or 0) for run in stale)
    price = f"about {dollars(total)}" if all(run.cost is not None for run in stale) else "an unknown cost"
    verb, them = ("is", "it") if len(stale) == 1 else ("are", "them")
    count = plural(len(stale), "run")
    return f"{count} {verb} stale, because of {causes}; --rerun stale redoes {them} for {price}"
