"""Tell a kill, a full disk or a network failure from what the agent's own work brings about each time."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from loopscore import store
from loopscore.agents.faults import DOUBTFUL, mishap
from loopscore.agents.job import AgentError
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import SEARCHED_BYTES, Shell
from loopscore.plan.case import Run
from loopscore.process import Exit, Log
from loopscore.records import ErrorRecord
from loopscore.results.ledger import Ledger, Work
from loopscore.store import Attempt, Store

NEEDED_TO_SCORE = (store.AGENT, store.ARCHIVE, store.INSTALLS, store.PATCH, store.TRANSCRIPT, store.INPUTS)


@dataclass(frozen=True)
class WaryShell(Shell):
    """A command that fails, and looks to have met an outage, makes the run an error."""

    def doubt(self, command: str, ended: Exit, log: Log) -> None:
        if met := mishap(ended, log.tail(SEARCHED_BYTES)):
            raise AgentError(
                met.cause,
                f"`{command.strip()}` {met.message}. The next `run` tries it again, without the agent. "
                "If the agent's work is the cause, `--rerun checks` scores it as it is.",
            )


def wary(shell: Shell) -> Shell:
    return WaryShell(**vars(shell))


def is_own_doing(ledger: Ledger, work: Work, invocation: str, scores: Callable[[Run, Attempt], bool]) -> bool:
    """Whether a mishap that recurs now is the agent's. `scores` says if an attempt is scored without one."""
    run = work.run
    if work.reason:
        earlier = [each for each in ledger.standing(run).attempts if not each.agent and _mishaps(each)]
        return bool(earlier) and _agent_brings_it_about(_others(ledger, run), earlier)
    if not (work.attempt and _mishaps(work.attempt)):
        return False
    was_told = any(error.invocation != invocation for error in _mishaps(work.attempt))
    if was_told and ledger.plan.choices.rerun == "checks":
        return True
    # Only checks that passed are sure to have gone as far as the step that now fails.
    alike = (pair for pair in _others(ledger, run) if pair[0].case.after_digest == run.case.after_digest)
    witness = next((pair for pair in alike if _passed_its_checks(*pair)), None)
    return witness is not None and _is_unaffected(*witness, scores)


def _mishaps(attempt: Attempt) -> list[ErrorRecord]:
    return [error for error in attempt.errors if error.cause in DOUBTFUL and not error.measure]


def _others(ledger: Ledger, run: Run) -> list[tuple[Run, Attempt]]:
    """The task's other runs whose agent finished."""
    others = (other for other in ledger.runs if other.case.task == run.case.task and other.key != run.key)
    return [(other, counted) for other in others if (counted := ledger.standing(other).counted)]


def _agent_brings_it_about(others: list[tuple[Run, Attempt]], earlier: list[Attempt]) -> bool:
    """An agent is too dear to start as a test, so this goes by the runs that there are."""
    agents = [(each.started, each.agent.conversation) for _, each in others if each.agent]
    ends = [began + timedelta(seconds=done.seconds) for began, done in agents if done.status == "completed"]
    if _mishaps(earlier[-1])[-1].cause == "machine":
        return bool(ends) or len(earlier) > 1
    return any(end > earlier[-1].started for end in ends)  # a network can be down for long


def _passed_its_checks(run: Run, attempt: Attempt) -> bool:
    score = attempt.score(run.case.score_hash)
    checks = {each.hash for each in run.case.measures if each.measure.is_check}
    return bool(score) and not any(
        each.result.after_failed or (each.hash in checks and not each.passed)
        for each in (score.measures if score else ())
    )


def _is_unaffected(run: Run, attempt: Attempt, scores: Callable[[Run, Attempt], bool]) -> bool:
    """Its `after` and checks are tried now, on a copy."""
    free = replace(run.case, measures=[each for each in run.case.measures if not each.inputs.agent])
    with scratch() as place:
        copy = Attempt(Store(place.folder), attempt.key, store.unique_name())
        try:
            copy.folder.mkdir(parents=True)
            for name in set(NEEDED_TO_SCORE) & set(attempt.files):
                shutil.copy(attempt.path(name), copy.path(name))
        except OSError:
            return False
        trial = replace(run, case=free)
        return scores(trial, copy) and _passed_its_checks(trial, copy.again())
