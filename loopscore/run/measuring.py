"""Take measures of a final workspace. None sees what another did, so each can be redone alone."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from loopscore.agents.atif import trajectory_of
from loopscore.agents.job import AgentError
from loopscore.environments.layers import matches
from loopscore.environments.shell import CommandFailed, Shell
from loopscore.environments.workspace import Workspace
from loopscore.errors import Interrupted
from loopscore.files import unquoted_paths
from loopscore.measures.base import FinishedRun
from loopscore.measures.changed import changes_of
from loopscore.measures.harbor import HarborVerifier, Rewards
from loopscore.plan.case import Case, PlannedMeasure
from loopscore.records import Change, Measurement
from loopscore.run.machine import Machine
from loopscore.run.outages import wary
from loopscore.store import Attempt


class JudgeError(AgentError):
    def __init__(self, error: AgentError, measure_hash: str) -> None:
        super().__init__(error.cause, f"the judge failed: {error}", error.usage)
        self.measure_hash = measure_hash


def measurements(
    machine: Machine,
    case: Case,
    measures: Sequence[PlannedMeasure],
    folder: Path,
    answer: str,
    attempt: Attempt | None,
    changes: Mapping[str, Change] | None = None,
    *,
    is_wary: bool = False,
    rewards: Sequence[Rewards] = (),
) -> Iterator[tuple[PlannedMeasure, Measurement]]:
    """Those that cost nothing come first, and are kept even if a judge then fails.

    Without an attempt, `changes` and `rewards` stand in for its own. `is_wary`: an outage is an error.
    """
    changed = cache(lambda: (changes_of(attempt) if attempt else changes) or {})
    rewards = attempt.agent.rewards if attempt and attempt.agent else rewards
    ordered = sorted(measures, key=_rank)
    on_files = [each for each in ordered if each.measure.needs_workspace]
    workspace = machine.open(case, folder) if on_files else machine.environment(case).open(folder)
    after_failure, after_paths = _run_after(machine, case, workspace, is_wary) if on_files else ("", [])
    private_paths = partial(_private_paths, machine, case, attempt, after_paths)
    for planned in ordered:
        measure, inputs = planned.measure, planned.inputs
        for source in inputs.files.values():
            source.check_unchanged()
        if inputs.agent:
            shell = Shell(workspace, machine.env, machine.agent_access(case, inputs.agent))
        else:
            access = machine.check_access(case, inputs.files.values(), planned.named_variables)
            shell = machine.shell(workspace, access)
        if measure.is_check and is_wary and planned.hash not in machine.noisy:
            shell = wary(shell)
        if measure.is_check and not isinstance(measure, HarborVerifier):
            shell = _with_trajectory(shell, attempt)
        run = FinishedRun(
            answer,
            attempt,
            case.blinding.prompts,
            inputs,
            shell,
            case.folder,
            private_paths,
            changed,
            rewards,
        )
        with workspace.fork() if planned in on_files[:-1] else contextlib.nullcontext():
            taken = _take(planned, run)
            taken.type = measure.type
            if after_failure and measure.needs_workspace:
                taken.after_failed, taken.output = True, f"{after_failure}\n\n{taken.output}"
            yield planned, taken


def _rank(planned: PlannedMeasure) -> tuple[bool, bool, bool]:
    """A Harbor task's verifier gets the container as the agent left it, programs and all."""
    measure = planned.measure
    return measure.needs_workspace, planned.inputs.agent is not None, not isinstance(measure, HarborVerifier)


def _with_trajectory(shell: Shell, attempt: Attempt | None) -> Shell:
    file = shell.workspace.folder.parent / "trajectory.json"
    file.write_bytes(trajectory_of(attempt))
    access = shell.access and replace(shell.access, readable=(*shell.access.readable, file))
    return replace(shell, env={**shell.env, "TRAJECTORY_FILE": str(file)}, access=access)


def _take(planned: PlannedMeasure, run: FinishedRun) -> Measurement:
    try:
        return planned.measure.take(run)
    except AgentError as error:
        if not planned.inputs.agent:
            raise
        raise JudgeError(error, planned.hash) from None
    except Interrupted:
        if planned.inputs.agent:  # what it had spent is unknown
            raise JudgeError(AgentError("interrupt", "interrupted"), planned.hash) from None
        raise


def _run_after(machine: Machine, case: Case, workspace: Workspace, is_wary: bool) -> tuple[str, list[str]]:
    """How `commands.after` failed, if it did, and the private paths that it made.

    A failure is no error: the agent may have broken the build, and leaving such runs out would flatter it.
    """
    if not case.after:
        return "", []
    for source in case.after_files:
        source.check_unchanged()
    sources = (*case.command_files, *case.after_files, *case.agent.inputs.values())
    shell = machine.shell(workspace, machine.check_access(case, sources, case.after_variables))
    try:
        return "", (wary(shell) if is_wary else shell).run_all("after", case.after, case.timeout)
    except CommandFailed as error:
        return str(error), []


def _private_paths(
    machine: Machine, case: Case, attempt: Attempt | None, of_after: Sequence[str]
) -> dict[str, Path | None]:
    blinding = case.blinding
    of_before = unquoted_paths(attempt.agent.workspace.private_paths) if attempt and attempt.agent else []
    paths: dict[str, Path | None] = dict.fromkeys((*machine.image(case).private_paths, *of_before, *of_after))
    if blinding.files or blinding.removals:
        original = machine.image(case, blinding.task_only).tree
        tops = (match for pattern in blinding.removals for match in matches(pattern, original.root))
        removed = (str(path.relative_to(original.root)) for top in tops for path in (top, *top.rglob("*")))
        paths |= {path: original.root / path for path in removed if original.has_file(path)}
        paths |= {path: original.root / path if original.has_file(path) else None for path in blinding.files}
    return paths
