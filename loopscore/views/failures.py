"""Why a run did not pass, in a sentence and in the words of the check that it failed."""

from collections.abc import Iterator
from itertools import chain

from loopscore.assertions import cut, failing_lines
from loopscore.figures import seconds
from loopscore.measures import details_of
from loopscore.records import AgentRecord, Scored
from loopscore.results.rows import Result
from loopscore.store import Attempt
from loopscore.text import clipped, listing, one_line, printable

FAILURE_CHARACTERS = 1500
MOST_OUTPUT_BYTES = 1_000_000


def outcome(run: Result) -> str:
    if run.status != "completed":
        return run.status
    return "passed" if run.passed else "failed"


def _shortfalls(run: Result) -> Iterator[str]:
    if failed := [f'"{name}"' for name in run.failed_measures if name not in run.rules]:
        missed = [f"missed {line}" for line in run.answer.missed] if run.answer else []
        particulars = listing(run.failed_tests + missed, 3)
        yield f"Failed {listing(failed, 3)}" + (f": {particulars}." if particulars else ".")
    if broken := [f'"{name}"' for name in run.failed_measures if name in run.rules]:
        yield f"Broke the required rule {listing(broken, 3)}."


def _over_its_limit(run: Result, agent: AgentRecord, message: str) -> str:
    """A run that finished can be past a limit that was lowered since."""
    if agent.conversation.status == "timeout":
        return f"Stopped. {message}" if message else f"Stopped at the {agent.limit:g} s limit."
    if run.overspent:
        return "It cost more than maxCostPerRun allows."
    return f"It took {seconds(agent.conversation.seconds)} s, past the {run.seconds:g} s limit."


def reason(run: Result) -> str:
    """Empty for a run that passed."""
    if run.passed:
        return ""
    message = one_line(run.message or "", 500)
    if run.status == "timeout" and run.agent:
        return _over_its_limit(run, run.agent, message)
    if run.status == "crashed":
        return f"The agent crashed: {message or 'it gave no reason.'}"
    if run.status == "error":
        return f"Not scored, because of an error: {message}"
    if run.status == "pending":
        return "The agent has finished, and is not scored yet." if run.agent else "Not run yet."
    return " ".join(_shortfalls(run)) or "Did not pass."


def _objection(measure: Scored, attempt: Attempt) -> str:
    details = details_of(measure, attempt.output(measure, MOST_OUTPUT_BYTES))
    everything = f"{one_line(measure.name, 80)}: " + "\n".join(filter(None, chain.from_iterable(details)))
    if measure.result.type != "shell":
        return clipped(everything, FAILURE_CHARACTERS)
    # A test report has the assertion even where the command printed none.
    return failing_lines(details[0].text, FAILURE_CHARACTERS) or cut(everything, FAILURE_CHARACTERS)


def failure(run: Result) -> str:
    """What the measures that it failed have to say."""
    if not (attempt := run.attempt):
        return ""
    parts = (_objection(each, attempt) for each in run.measures if not each.passed)
    return printable("\n\n".join(filter(None, dict.fromkeys(parts))))
