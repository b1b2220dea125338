"""Runs that were not made with today's inputs, though nothing in the benchmark asks for new ones."""

from collections.abc import Iterable, Mapping, Sequence

from loopscore.figures import dollars
from loopscore.plan.case import Case
from loopscore.results.rows import Result
from loopscore.results.upgrading import is_of_0_3
from loopscore.store import Attempt
from loopscore.text import listing, plural


def untracked_in_0_3(name: str) -> str:
    return f"{name} (untracked in 0.3)"


def what_changed(case: Case, attempt: Attempt, absent_programs: Mapping[str, str]) -> list[str]:
    """What a fingerprint leaves to the attempt's own record: installed programs, and the sandbox."""
    if not attempt.agent:
        return []
    made, programs = attempt.agent.workspace, {**absent_programs, **case.programs}
    names = (name for name, version in programs.items() if made.programs.get(name) != version)
    causes = [untracked_in_0_3(name) if is_of_0_3(attempt) else f"{name} (changed)" for name in names]
    if made.unconfined and case.seal.network == "closed" and case.seal.mode == "required":
        causes.append("an open network (there was no sandbox)")
    return causes


def why_stale(runs: Iterable[Result]) -> str | None:
    """Which inputs are the cause, and what redoing the runs would cost."""
    stale = list({(run.key, run.todays_fingerprint): run for run in runs if run.stale}.values())
    if not stale:
        return None
    causes = listing(list(dict.fromkeys(cause for run in stale for cause in run.stale)))
    verb, them = ("is", "it") if len(stale) == 1 else ("are", "them")
    return f"{plural(len(stale), 'run')} {verb} stale, because of {causes}; {redoing(stale, them)}"


def redoing(runs: Sequence[Result], called: str) -> str:
    prices = [run.price for run in runs]
    price = "an unknown cost" if None in prices else f"about {dollars(sum(filter(None, prices)))}"
    return f"--rerun stale redoes {called} for {price}"
