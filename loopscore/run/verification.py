"""Prove tasks: each must fail when nothing is done, and pass with its solution."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from loopscore.environments.layers import Overlay, ShellCommand
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import Shell
from loopscore.errors import RunError
from loopscore.plan.case import Case, PlannedMeasure
from loopscore.plan.plan import Plan
from loopscore.plan.resolve import Resolver
from loopscore.run.machine import Machine
from loopscore.run.measuring import measurements
from loopscore.run.preflight import check_environments
from loopscore.run.stages import lay_out
from loopscore.spec.document import Place
from loopscore.spec.models import Task

MOST_OUTPUT_LINES = 15


@dataclass(frozen=True)
class Proof:
    task: str
    verdict: Literal["proved", "unproved", "faulty"]
    reason: str
    output: str = ""


class Remedy(NamedTuple):
    """A task's solution, with its files found."""

    files: Overlay
    commands: list[ShellCommand]


def proofs(plan: Plan, rounds: int = 1) -> Iterator[Proof]:
    """Tasks are set up as the first selected variant has them. Judges cost money, and are left out."""
    selected = {run.case for run in plan.runs if run.selected}
    variant = next(case.variant for case in plan.cases if case in selected)
    cases = [case for case in plan.cases if case in selected and case.variant == variant]
    benchmark = plan.benchmark
    tasks = {
        task.name: (task, place) for task, place in zip(benchmark.tasks, benchmark.task_places, strict=True)
    }
    remedies = [_remedy(plan.resolvers[0], case, *tasks[case.task]) for case in cases]
    with Machine.of(plan) as machine, ThreadPoolExecutor(plan.jobs) as pool:
        check_environments(machine, plan, cases)
        yield from pool.map(partial(_repeated, machine, rounds), cases, remedies)


def _remedy(resolver: Resolver, case: Case, task: Task, place: Place) -> Remedy | None:
    if task.solution is None:
        return None
    files = resolver.overlay(task.solution, case.recipe.checkout, (*place, "solution"), for_agent=False)
    return Remedy(files, [ShellCommand(task.solution.command, case.folder)] if task.solution.command else [])


def _repeated(machine: Machine, rounds: int, case: Case, remedy: Remedy | None) -> Proof:
    proof = _prove(machine, case, remedy)
    for _ in range(rounds - 1 if proof.verdict == "proved" else 0):
        if (again := _prove(machine, case, remedy)).verdict != "proved":
            return replace(again, reason=f"it is flaky: on another try, {again.reason}")
    return proof


def _prove(machine: Machine, case: Case, remedy: Remedy | None) -> Proof:
    name, free = case.task, [each for each in case.measures if not each.inputs.agent]
    if not free:
        return Proof(name, "unproved", "it has no check or answer to verify")
    try:
        if _first_failure(machine, case, free, None, "") is None:
            return Proof(name, "faulty", "it passes when nothing is done")
        if remedy is None and any(each.measure.needs_workspace for each in free):
            return Proof(name, "unproved", 'it fails untouched, but has no "solution"')
        # Each answer measure is tried on its own model answer.
        by_answer = defaultdict(list)
        for each in free:
            by_answer[each.measure.model_answer()].append(each)
        for answer, measures in by_answer.items():
            if failure := _first_failure(machine, case, measures, remedy, answer):
                return Proof(name, "faulty", f'"{failure[0]}" fails with the solution', failure[1])
    except (RunError, OSError) as error:
        reason, _, output = machine.secrets.redact_text(str(error)).partition("\n")
        return Proof(name, "faulty", reason, output)
    return Proof(name, "proved", "fails untouched, passes with its solution")


def _first_failure(
    machine: Machine, case: Case, measures: Sequence[PlannedMeasure], remedy: Remedy | None, answer: str
) -> tuple[str, str] | None:
    """The name and output of a measure that fails."""
    with scratch() as live:
        lay_out(machine, case, live)
        if remedy:
            remedy.files.apply(live.workspace)
            Shell(machine.open(case, live.workspace), machine.env).run_all("solution", remedy.commands)
        for planned, taken in measurements(machine, case, measures, live.workspace, answer, None):
            if not planned.scored(taken).passed:
                lines = machine.secrets.redact_text(taken.output).splitlines()
                return planned.measure.title, "\n".join(lines[-MOST_OUTPUT_LINES:])
    return None
