"""Prove tasks: each must fail when nothing is done, and pass with its solution."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from loopscore.agents.faults import mishap
from loopscore.environments.changes import Tree
from loopscore.environments.container.block import filled_in
from loopscore.environments.layers import Overlay, ShellCommand
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import Shell
from loopscore.errors import RunError
from loopscore.files import make_room
from loopscore.measures import junit
from loopscore.measures.code import NEVER_CODE
from loopscore.measures.conduct import RUNS_TESTS, programs_of
from loopscore.measures.paths import CONVENTIONS, TESTS
from loopscore.measures.scripts import all_calls_in
from loopscore.plan.case import Case, PlannedMeasure, verifier_among
from loopscore.plan.plan import Plan
from loopscore.plan.resolve import Resolver
from loopscore.process import Exit
from loopscore.records import Change, Measurement
from loopscore.run import fairness, steps
from loopscore.run.machine import Machine
from loopscore.run.measuring import measurements
from loopscore.run.preflight import check_environments
from loopscore.spec.document import Place
from loopscore.spec.models import Task

MOST_OUTPUT_LINES = 15
EXITS = {ending: text for endings, text in CONVENTIONS["exits"].items() for ending in endings.split()}
ADVICE = 'Have it write a test report, and name that in "junit".'


@dataclass(frozen=True)
class Proof:
    task: str
    verdict: Literal["proved", "unproved", "faulty"]
    reason: str
    output: str = ""
    # By the name of each check that left a test report.
    fixed_tests: Mapping[str, list[str]] = field(default_factory=dict)  # those that the solution makes pass
    must_pass: Mapping[str, list[str]] = field(default_factory=dict)  # with those that it does not break
    warnings: Sequence[str] = ()
    requirements: Sequence[fairness.Requirement] = ()  # what the checks take from the solution


Trial = dict[PlannedMeasure, Measurement]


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


def solution_passes(machine: Machine, plan: Plan, case: Case) -> bool:
    index = [task.name for task in plan.benchmark.tasks].index(case.task)
    remedy = _remedy(plan.resolvers[0], case, plan.benchmark.tasks[index], plan.benchmark.task_places[index])
    checks = [each for each in case.measures if each.measure.is_check]
    trial = _try(machine, case, checks, remedy) if remedy else {}
    return bool(trial) and all(each.scored(taken).passed for each, taken in trial.items())


def check_verifier(machine: Machine, case: Case) -> None:
    """Raises unless a Harbor task's verifier can pass here. One that lacks its tools may well write 0."""
    if not (case.verifier and (harbor := verifier_among(case.measures))):
        return
    for step in harbor.steps:
        filled_in(step.env, machine.env)
    machine.image(case)
    key = "solved", case.task, case.verifier.hash
    if harbor.has_solution and (found := machine.once(key, partial(_why_unsolved, machine, case))):
        raise RunError(f"the task's own solution does not pass here, so its verifier is not trusted: {found}")


def solution_passes_now(machine: Machine, case: Case) -> bool:
    return _has_steps_to_solve(case) and not _why_unsolved(machine, case)


def _why_unsolved(machine: Machine, case: Case) -> str | None:
    assert case.verifier
    try:
        taken = _try(machine, case, [case.verifier], Remedy(Overlay(), []))[case.verifier]
    except RunError as error:
        return str(error)
    if not case.verifier.scored(taken).passed:
        reward = taken.values["reward"]
        advice = (
            f'; if that is all it can earn, put "passAt: {reward:g}" beside "harbor"' if reward > 0 else ""
        )
        return f"it got {reward:g}{advice}\n{_last_lines(machine, taken)}"
    if mishap(Exit(0, 0), taken.output):
        machine.noisy.add(case.verifier.hash)
    return None


def _has_steps_to_solve(case: Case) -> bool:
    harbor = verifier_among(case.measures)
    return bool(harbor and harbor.has_solution)


def _last_lines(machine: Machine, taken: Measurement) -> str:
    return "\n".join(machine.secrets.redact_text(taken.output).splitlines()[-MOST_OUTPUT_LINES:])


def _remedy(resolver: Resolver, case: Case, task: Task, place: Place) -> Remedy | None:
    if _has_steps_to_solve(case):
        return Remedy(Overlay(), [])
    if task.solution is None:
        return None
    files = resolver.overlay(task.solution, case.recipe.checkout, (*place, "solution"), for_agent=False)
    return Remedy(files, [ShellCommand(task.solution.command, case.folder)] if task.solution.command else [])


def _repeated(machine: Machine, rounds: int, case: Case, remedy: Remedy | None) -> Proof:
    proof = _prove(machine, case, remedy, probe=True)
    for _ in range(rounds - 1 if proof.verdict == "proved" else 0):
        if (again := _prove(machine, case, remedy, probe=False)).verdict != "proved":
            return replace(again, reason=f"it is flaky: on another try, {again.reason}")
        # A test whose name or outcome changes from one try to the next cannot be asked for.
        fixed, must = (
            _in_both(proof.fixed_tests, again.fixed_tests),
            _in_both(proof.must_pass, again.must_pass),
        )
        proof = replace(proof, fixed_tests=fixed, must_pass=must)
    if proof.verdict != "proved" or remedy is None or case.verifier:
        return proof
    found = fairness.requirements_of(machine, case, partial(_solve, machine, case, remedy))
    unsaid = map(machine.secrets.redact_text, fairness.warnings(found, "\n".join(case.prompts)))
    return replace(proof, requirements=found, warnings=[*proof.warnings, *unsaid])


def _in_both(first: Mapping[str, list[str]], second: Mapping[str, list[str]]) -> dict[str, list[str]]:
    shared = {check: [name for name in first[check] if name in second.get(check, ())] for check in first}
    return {check: names for check, names in shared.items() if names}


def _prove(machine: Machine, case: Case, remedy: Remedy | None, *, probe: bool) -> Proof:
    name = case.task
    free = [each for each in case.measures if not (each.inputs.agent or each.measure.rule)]
    if not free:
        return Proof(name, "unproved", "it has no check or answer to verify")
    try:
        untouched, solved = _try(machine, case, free), Trial()
        if all(each.scored(taken).passed for each, taken in untouched.items()):
            return Proof(name, "faulty", "it passes when nothing is done")
        if remedy is None and any(each.measure.needs_workspace for each in free):
            warnings = list(_doubts(machine, case, free, None))
            return Proof(name, "unproved", 'it fails untouched, but has no "solution"', warnings=warnings)
        # Each answer measure is tried on its own model answer.
        by_answer = defaultdict(list)
        for each in free:
            by_answer[each.measure.model_answer()].append(each)
        for answer, measures in by_answer.items():
            solved |= _try(machine, case, measures, remedy, answer)
        for each, taken in solved.items():
            if not each.scored(taken).passed:
                lines = _last_lines(machine, taken)
                return Proof(name, "faulty", f'"{each.measure.title}" fails with the solution', lines)
        deciding = [each for each, taken in untouched.items() if not each.scored(taken).passed]
        warnings = list(_doubts(machine, case, deciding, remedy)) if probe else []
    except (RunError, OSError) as error:
        reason, _, output = machine.secrets.redact_text(str(error)).partition("\n")
        return Proof(name, "faulty", reason, output)
    fixed, must_pass = {}, {}
    for each in free:
        before, after = (each.measure.all_tests(trial[each]) for trial in (untouched, solved))
        if after:
            fixed[each.measure.title] = names = sorted(junit.passing(after) - junit.passing(before))
            must_pass[each.measure.title] = junit.globs_for(names, after)
    return Proof(name, "proved", "fails untouched, passes with its solution", "", fixed, must_pass, warnings)


def _doubts(
    machine: Machine, case: Case, measures: Sequence[PlannedMeasure], remedy: Remedy | None
) -> Iterator[str]:
    """On checks that go by their exit code alone. They are tried on a solution whose code just exits."""
    plain = [each for each in measures if each.measure.trusts_exit_code]
    probed = _try(machine, case, plain, remedy, exits=True) if plain and remedy else {}
    for each in plain:
        title, programs = each.measure.title, programs_of(all_calls_in(each.measure.needs().command))
        if each in probed and each.scored(probed[each]).passed:
            yield f'"{title}" would pass with no test run: it does when the code just exits with 0. {ADVICE}'
        elif each not in probed and any(map(RUNS_TESTS.match, programs)):
            yield f'"{title}" would pass with no test run, should it exit with 0 all the same. {ADVICE}'


def _try(
    machine: Machine,
    case: Case,
    measures: Sequence[PlannedMeasure],
    remedy: Remedy | None = None,
    answer: str = "",
    *,
    exits: bool = False,
) -> Trial:
    """With `exits`, the source files of the solution do nothing but exit. Nothing is tried if none can."""
    with scratch() as live:
        machine.lay_out(case, live)
        rewards = []
        if case.verifier:
            work = steps.work_on(machine, case, machine.open(case, live.workspace))
            rewards = steps.without_an_agent(work, solves=bool(remedy))
        changes = _solve(machine, case, remedy, live.workspace) if remedy else {}
        sources = [path for path in changes if Path(path).suffix in EXITS and path not in TESTS]
        if exits and not sources:
            return {}
        for path in sources if exits else ():
            file = make_room(live.workspace, path)
            file.write_text(EXITS[file.suffix])
            file.chmod(0o755)
        return dict(
            measurements(machine, case, measures, live.workspace, answer, None, changes, rewards=rewards)
        )


def _solve(machine: Machine, case: Case, remedy: Remedy, folder: Path) -> dict[str, Change]:
    """Returns what it changed, so that checks treat that as they would an agent's work."""
    before = Tree(folder).entries
    remedy.files.apply(folder)
    Shell(machine.open(case, folder), machine.env).run_all("solution", remedy.commands)
    after = Tree(folder)
    changes: dict[str, Change] = dict.fromkeys(before.keys() - after.entries.keys(), "removed")
    for path, entry in after.entries.items():
        if after.has_file(path) and entry != before.get(path):
            changes[path] = "edited" if path in before else "added"
    return {path: change for path, change in changes.items() if NEVER_CODE.isdisjoint(path.split("/"))}
