"""Whether a run may be scored on a prepared tree that was built again, and has come out different."""

from collections.abc import Iterator, Sequence

from loopscore.environments.scratch import scratch
from loopscore.errors import RunError
from loopscore.plan.case import Case, PlannedMeasure
from loopscore.run.keeping import case_in, with_its_files
from loopscore.run.machine import Machine
from loopscore.run.measuring import measurements
from loopscore.run.stages import Assignment, restore
from loopscore.run.verification import solution_passes
from loopscore.store import Attempt

REBUILT = "its prepared tree was built again, and differs from the one that its agent had"


def vouch(machine: Machine, assignment: Assignment) -> bool:
    """Returns whether the tree differs. Raises unless something shows that it still works as it did."""
    case, attempt = assignment.case, assignment.attempt
    assert attempt.agent
    then, now = attempt.agent.workspace, machine.image(case).digest
    # Each worker of a cluster builds its own, within the one invocation.
    if now is None or then.tree == now or (then.invocation and then.invocation == assignment.invocation):
        return False
    own = _still_passes(machine, attempt)
    if own is False:
        raise RunError(
            f"{REBUILT}: a check that passed then fails now. "
            "Pin what commands.prepare installs, or redo the run with --fresh"
        )
    key = ("vouched", case.task, then.tree, now)
    if own is None and not machine.once(key, lambda: _works_for_others(machine, case, attempt)):
        raise RunError(
            f"{REBUILT}, and no check that passed then shows that it still works. "
            "Give the task a solution that passes, or redo the run with --fresh"
        )
    return True


def _works_for_others(machine: Machine, case: Case, attempt: Attempt) -> bool:
    if machine.plan and solution_passes(machine, machine.plan, case):
        return True
    for other in _on_the_same_tree(attempt):
        passes = _still_passes(machine, other)
        if passes is None and other.key.startswith(case.fingerprint):
            passes = _passes_by_name(machine, case, other) or None
        if passes is not None:
            return passes
    return False


def _on_the_same_tree(attempt: Attempt) -> Iterator[Attempt]:
    """Itself included."""
    assert attempt.agent
    own, store = attempt.agent.workspace, attempt.store
    for other in (each for key in store.run_keys() for each in store.attempts(key)):
        if other.agent and (other.agent.workspace.task, other.agent.workspace.tree) == (own.task, own.tree):
            yield other


def _still_passes(machine: Machine, attempt: Attempt) -> bool | None:
    """The checks that it was made with and passed, as they were then. None if there are none."""
    if not (case := case_in(attempt, machine.secrets)) or not _passed(case, attempt):
        return None
    with scratch() as files:
        try:
            case = with_its_files(case, attempt.store, files.folder)
        except RunError:  # the store has no copy of what the checks were
            return None
        return _all_pass(machine, case, attempt, _passed(case, attempt))


def _passes_by_name(machine: Machine, case: Case, attempt: Attempt) -> bool:
    """Where the checks of the time are not known, today's of the same name stand in."""
    names = {each.name for each in attempt.last_score.measures if each.passed} if attempt.last_score else ()
    checks = [each for each in _checks(case) if each.measure.title in names]
    return bool(checks) and _all_pass(machine, case, attempt, checks)


def _checks(case: Case) -> list[PlannedMeasure]:
    return [each for each in case.measures if each.measure.is_check]


def _passed(case: Case, attempt: Attempt) -> list[PlannedMeasure]:
    return [
        each for each in _checks(case) if (found := each.stored_in(attempt)) and each.scored(found).passed
    ]


def _all_pass(machine: Machine, case: Case, attempt: Attempt, checks: Sequence[PlannedMeasure]) -> bool:
    assert attempt.agent
    with scratch() as live:
        restore(machine, case, attempt, live.workspace)
        answer = machine.secrets.reveal_text(attempt.agent.conversation.answer)
        taken = list(measurements(machine, case, checks, live.workspace, answer, attempt))
    return all(each.scored(found).passed for each, found in taken)
