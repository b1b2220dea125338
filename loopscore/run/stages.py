"""The three stages of an attempt: prepare a workspace, run the agent, score what it did."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from loopscore import store
from loopscore.agents import conversation
from loopscore.agents.faults import DOUBTFUL
from loopscore.agents.job import AgentError, Job, Outcome
from loopscore.environments import snapshot
from loopscore.environments.changes import Tree, changes_between
from loopscore.environments.container.site import Lost
from loopscore.environments.scratch import Scratch
from loopscore.errors import RunError
from loopscore.files import quoted_paths
from loopscore.measures import code, packages
from loopscore.plan.case import Case, PlannedMeasure
from loopscore.process import stopping
from loopscore.records import AgentRecord, Measurement, Reason, Sampling, ScoreRecord, WorkspaceRecord
from loopscore.run import delivery, steps
from loopscore.run.budget import Teller, metered
from loopscore.run.machine import Machine
from loopscore.run.measuring import measurements
from loopscore.run.verification import check_verifier, solution_passes_now
from loopscore.store import Attempt
from loopscore.text import excerpt

MAX_LOG_BYTES = 20_000_000


@dataclass(frozen=True)
class Assignment:
    """An attempt, and what it is for."""

    case: Case
    repeat: int
    attempt: Attempt
    reason: Reason | None  # None: its agent has finished, and it is only to be scored
    sampling: Sampling
    invocation: str | None
    teller: Teller | None = None
    is_capped: bool = False
    is_own_doing: bool = False  # a kill, a full disk or a network failure has recurred, and is now scored


def prepare(machine: Machine, assignment: Assignment, live: Scratch) -> WorkspaceRecord:
    case = assignment.case
    assert assignment.reason
    version = machine.version_of(case.agent)
    check_verifier(machine, case)
    copied_at, private_paths = machine.lay_out(case, live)
    images = machine.once(("images", case), lambda: machine.environment(case).versions(case.recipe.system))
    if other := next(
        (name for name in images if case.programs.get(name, images[name]) != images[name]), None
    ):
        raise RunError(f"{other} is not the one that the benchmark was planned with; pull it, and run again")
    record = WorkspaceRecord(
        variant=case.variant,
        task=case.task,
        reason=assignment.reason,
        look=assignment.sampling,
        limit=case.timeout,
        cost_limit=case.cost_limit,
        version=version,
        programs=case.programs | images,
        path=str(live.workspace),
        copied_at=copied_at,
        prepare_seconds=machine.image(case).seconds,
        started=datetime.now(UTC),
        invocation=assignment.invocation,
        private_paths=quoted_paths(private_paths),
        tree=machine.image(case).digest,
        unconfined=not machine.environment(case).confines,
    )
    assignment.attempt.write(store.WORKSPACE, record)
    return record


def run_agent(machine: Machine, assignment: Assignment, live: Scratch, prepared: WorkspaceRecord) -> None:
    for source in (*assignment.case.command_files, *assignment.case.agent.inputs.values()):
        source.check_unchanged()
    delivery.check_workspace(assignment.case, live.workspace)
    live.keep(True)
    _store_outcome(machine, assignment, live, prepared, conversation.converse)
    if assignment.case.verifier:
        _verify_at_once(machine, replace(assignment, attempt=assignment.attempt.again()), live)


def _verify_at_once(machine: Machine, assignment: Assignment, live: Scratch) -> None:
    """Where only this container will do. Scoring may come later or elsewhere, and Ctrl-C has to wait."""
    case, record = assignment.case, assignment.attempt.agent
    if case.verifier and record and record.installs and record.installs.is_fleeting:
        # After an error, scoring tries again and says why.
        with stopping.unheeded(), machine.open(case, live.workspace).fork(), contextlib.suppress(RunError):
            try:
                take(machine, assignment, live, [case.verifier])
            except AgentError:  # it looks like an outage
                if solution_passes_now(machine, case):
                    take(machine, replace(assignment, is_own_doing=True), live, [case.verifier])


def score(
    machine: Machine, assignment: Assignment, live: Scratch, vouch: Callable[[Machine, Assignment], bool]
) -> None:
    """Take each measure that has no stored measurement, and give the points."""
    case, attempt = assignment.case, assignment.attempt
    assert attempt.agent
    found = {each.hash: each.stored_in(attempt) for each in case.measures}
    missing = list({each.hash: each for each in case.measures if not found[each.hash]}.values())
    if case.verifier in missing:
        check_verifier(machine, case)
    rebuilt_tree = False
    if any(each.measure.needs_workspace for each in missing) and not live.workspace.exists():
        rebuilt_tree = vouch(machine, assignment)
        restore(machine, case, attempt, live.workspace)
    found |= take(machine, assignment, live, missing, rebuilt_tree=rebuilt_tree)
    scored = [each.scored(measurement) for each in case.measures if (measurement := found[each.hash])]
    attempt.write(store.score_file(case.score_hash), ScoreRecord(measures=scored))


def take(
    machine: Machine,
    assignment: Assignment,
    live: Scratch,
    missing: Sequence[PlannedMeasure],
    *,
    rebuilt_tree: bool = False,
) -> dict[str, Measurement]:
    """Each measurement is stored as soon as it is taken. Returns them by hash."""
    case, attempt, found = assignment.case, assignment.attempt, {}
    assert attempt.agent
    answer = machine.secrets.reveal_text(attempt.agent.conversation.answer)
    is_wary = not assignment.is_own_doing
    for planned, taken in measurements(
        machine, case, missing, live.workspace, answer, attempt, is_wary=is_wary
    ):
        kind, taken.invocation = planned.measure.type, assignment.invocation
        taken.rebuilt_tree = rebuilt_tree and planned.measure.needs_workspace
        if taken.output:
            output = machine.secrets.redact_text(taken.output)
            attempt.write(store.measure_file(kind, planned.hash, "log"), output.encode())
        found[planned.hash] = taken = machine.redacted(taken)
        attempt.write(store.measure_file(kind, planned.hash), taken, durable=taken.usage is not None)
    return found


def salvage(machine: Machine, assignment: Assignment, live: Scratch, prepared: WorkspaceRecord) -> None:
    """Store the work of an agent that had exited when its invocation was killed."""
    _store_outcome(machine, assignment, live, prepared, conversation.recover)


def restore(machine: Machine, case: Case, attempt: Attempt, folder: Path) -> None:
    """Rebuild a workspace as its agent left it."""
    assert attempt.agent
    machine.fill(case, folder)
    archive, keeps_times = attempt.path(store.ARCHIVE), bool(case.verifier)  # which may look at them
    snapshot.restore(attempt.agent.snapshot, archive, folder, machine.secrets, keeps_times=keeps_times)
    if installs := attempt.agent.installs:
        machine.open(case, folder).restore_installs(installs, attempt.path(store.INSTALLS), machine.secrets)


def _store_outcome(
    machine: Machine,
    assignment: Assignment,
    live: Scratch,
    prepared: WorkspaceRecord,
    obtain: Callable[[Job], Outcome | None],
) -> None:
    case, attempt = assignment.case, assignment.attempt
    workspace, access = machine.open(case, live.workspace), machine.agent_access(case, case.agent)
    never_got_going, stepper = None, None
    if case.verifier:
        is_wary = not assignment.is_own_doing and case.verifier.hash not in machine.noisy
        vouches = partial(solution_passes_now, machine, case) if is_wary else None
        work = steps.work_on(machine, case, workspace, vouches)
        obtain = stepper = steps.Stepper(work, obtain, is_live=obtain is conversation.converse)
    try:
        outcome = obtain(
            Job(
                case.agent.settings,
                case.prompts,
                workspace,
                live.conversation,
                machine.env,
                prepared.limit,
                access,
                assignment.repeat,
                partial(metered, case, assignment.teller),
                assignment.is_capped or case.cost_limit is not None,
            )
        )
    except AgentError as error:
        if error.cause in DOUBTFUL and not assignment.is_own_doing:
            raise
        outcome, never_got_going = error.outcome, None if error.cause in DOUBTFUL else error
    if outcome is None:
        raise never_got_going or AgentError("interrupt", "its invocation was killed")
    own = all_changes = workspace.changes(prepared.copied_at)
    if live.start.exists():
        own = changes_between(Tree(live.start), all_changes.after, prepared.copied_at)
    outside = packages.edits_outside(workspace, prepared.copied_at)
    size, patch = code.measure(own, machine.image(case).given, live.folder, outside)
    secrets = machine.secrets
    try:
        installs = workspace.save_installs(prepared.copied_at, attempt.path(store.INSTALLS), secrets)
    except Lost as error:
        raise AgentError("interrupt", f"{error}, with the agent's work", outcome.conversation.usage) from None
    if installs and installs.holds_work and not patch:
        size = None  # its work is elsewhere in the container
    elif never_got_going and not patch:
        raise never_got_going
    saved = snapshot.save(all_changes, attempt.path(store.ARCHIVE), secrets)
    attempt.write(store.PATCH, secrets.redact(patch))
    for name, ending in ((store.STDOUT, "out"), (store.STDERR, "err")):
        if output := b"".join(excerpt(log.file(ending), MAX_LOG_BYTES) for log in outcome.logs):
            attempt.write(name, secrets.redact(output))
    attempt.write(store.TRANSCRIPT, machine.redacted(outcome.transcript))
    record = AgentRecord(
        workspace=prepared,
        conversation=machine.redacted(outcome.conversation),
        snapshot=saved,
        code=size,
        installs=installs,
        hosts=workspace.hosts and machine.redacted(workspace.hosts),
        rewards=stepper.rewards if stepper else [],
    )
    attempt.write(store.AGENT, record, durable=True)
    live.keep(False)
