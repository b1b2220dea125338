"""The doit tasks of a benchmark: three for each run, and a report that depends on every score."""

import contextlib
import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from loopscore.plan.case import Run
from loopscore.process import POLL_SECONDS
from loopscore.records import Stage
from loopscore.results.ledger import Work
from loopscore.spec.discovery import task_name
from loopscore.store import AGENT, SUMMARY, WORKSPACE, Attempt, Store, score_file

STAGES: tuple[Stage, ...] = ("workspace", "agent", "score")


@dataclass(frozen=True)
class Node:
    """A doit task. It is up to date when its target reads as a valid record."""

    name: str
    target: Path
    stage: Stage
    work: Work
    attempt: Attempt  # the one that `work` names, or the one that it will make

    def is_up_to_date(self) -> bool:
        return is_up_to_date(self.work, self.stage)


def is_up_to_date(work: Work, stage: Stage) -> bool:
    if stage == "score" or not work.attempt:
        return work.is_done
    return bool(work.attempt.agent or (stage == "workspace" and work.attempt.workspace))


def nodes_of(work: Work, store: Store, new_name: Callable[[], str]) -> list[Node]:
    run = work.run
    attempt = work.attempt or Attempt(store, run.key, new_name())
    targets = (WORKSPACE, AGENT, score_file(run.case.score_hash))
    names = names_of(run, store)
    return [
        Node(name, attempt.path(file), stage, work, attempt)
        for name, file, stage in zip(names, targets, STAGES, strict=True)
    ]


def names_of(run: Run, store: Store) -> list[str]:
    # The key keeps names apart that differ only in what doit does not allow.
    return [f"{stage}:{task_name(f'{store.name}/{run.label}')}-{run.key[:8]}" for stage in STAGES]


def report_name(store: Store) -> str:
    return f"report:{task_name(store.name)}"


class _Queue(queue.SimpleQueue[Any]):
    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """A Ctrl-C that comes just as an endless wait begins would not be handled until its end."""
        while True:
            with contextlib.suppress(queue.Empty):
                return super().get(timeout=POLL_SECONDS)


def execute(
    chains: Sequence[Sequence[Node]],
    perform: Callable[[Node], None],
    report: Callable[[], None] | None,
    store: Store,
    jobs: int,
) -> None:
    """Have doit make the last task of each chain, with whatever that needs, and then the report."""
    from doit.control import TaskControl
    from doit.dependency import Dependency, JsonDB
    from doit.reporter import ZeroReporter
    from doit.runner import MThreadRunner
    from doit.task import Task

    class Unsaved(JsonDB):  # type: ignore[misc]
        def dump(self) -> None:
            """The targets are the only state."""

    class Runner(MThreadRunner):  # type: ignore[misc]
        Queue = _Queue

    failures: list[Exception] = []

    def action(function: Callable[..., None], *arguments: Any) -> Callable[[], None]:
        def act() -> None:
            try:
                function(*arguments)
            except Exception as failure:  # doit would turn it into text
                failures.append(failure)

        return act

    define = partial(Task, io={"capture": False})
    tasks = []
    # The sides of --against can share an agent's run and differ in `after`. doit wants one task to a target.
    makers = {node.target: node for chain in chains for node in chain}
    for chain in chains:
        setup: list[str] = []  # unlike a task_dep, it is passed over when the task itself is up to date
        for node in chain:
            actions = [action(perform, node)]
            targets = [str(node.target)] if makers[node.target] is node else []
            tasks.append(
                define(
                    node.name,
                    actions,
                    targets=targets,
                    setup=setup,
                    uptodate=[node.is_up_to_date()],
                )
            )
            setup = [node.name]
    # Naming each of these keeps as few workspaces alive as there are threads.
    goals = [chain[-1].name for chain in chains]
    if report:
        tasks.append(
            define(
                report_name(store),
                [action(report)],
                targets=[str(store.report(SUMMARY))],
                task_dep=list(goals),
            )
        )
        goals.append(tasks[-1].name)
    control = TaskControl(tasks)
    control.process(goals)
    runner = Runner(Dependency(Unsaved, ""), ZeroReporter(None, {}), continue_=True, num_process=jobs)
    runner.run_all(control.task_dispatcher())
    if failures:
        raise failures[0]
