"""What stopEarly makes of a benchmark's unfinished runs: wanted now, perhaps later, or not at all."""

from collections.abc import Container
from dataclasses import replace

from loopscore.results.allocation import allocate
from loopscore.results.pairs import pairs_of
from loopscore.results.rows import Results
from loopscore.results.values import contests_of


def _needs(results: Results) -> tuple[set[str], set[str]]:
    """The keys of the runs that are needed next, and of all that may come to be."""
    pairs, options = pairs_of(results), results.options
    contests = contests_of(results, [pair for pair in pairs if not pair.unchanged])
    slots = allocate(contests)
    next_slots = {slot for each in slots.values() for slot in each}
    undecided = {name for each in contests if slots[each.variant] for name in (each.variant, each.baseline)}
    compared = {(name, task) for pair in pairs for name in pair.names for task in pair.tasks}
    # One round shows that an unchanged variant still works.
    least = {name: 1 for pair in pairs for name in pair.names}
    least |= {pair.baseline.name: max(1, options.baseline_runs) for pair in pairs}
    now, ever = set(), set()
    for run in results.runs:
        is_free = (run.variant, run.task) not in compared
        if is_free or run.repeat <= least[run.variant] or (run.variant, run.task, run.repeat) in next_slots:
            now.add(run.key)
        elif run.variant in undecided or run.agent:
            ever.add(run.key)
    return now, now | ever


def stopped_at(results: Results, run_count: int) -> set[str]:
    """The variants that a higher runCount would not run again."""
    pairs = pairs_of(results)
    changed = [pair for pair in pairs if not pair.unchanged]
    contests = zip(contests_of(results, changed), changed, strict=True)
    slots = allocate([replace(each, plan=pair.planned_look(run_count), barred=()) for each, pair in contests])
    going = {name for pair in changed if slots[pair.variant.name] for name in pair.names}
    return {name for pair in pairs for name in pair.names} - going


def skip_needless(results: Results) -> None:
    pending = [run for run in results.runs if run.status == "pending"]
    if pending and results.options.stop_early:
        _, needed = _needs(results)
        for run in pending:
            if run.key not in needed:
                run.status = "skipped"


def next_keys(results: Results, given_up: Container[str] = ()) -> set[str]:
    """Finished runs too. Errors and paid runs that lack a score come before any new round."""
    runs = [run for run in results.runs if run.status != "skipped"]
    begun = [run for run in runs if run.status != "pending" or run.agent]
    if any(not run.is_scored and run.key not in given_up for run in begun):
        return {run.key for run in begun}
    return {run.key for run in begun} | (_needs(results)[0] & {run.key for run in runs})
