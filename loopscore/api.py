"""loopscore from Python. The commands, the Action and `mine` are built on this too.

`benchmark` is a file's path, a benchmark's name, or a mapping of the same shape as a file. A mapping is
named by `name`, and its relative paths start at `folder`. The other keywords are the command's options.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from loopscore.boundary import say
from loopscore.errors import INTERRUPTED, BadInput
from loopscore.plan.case import KINDS
from loopscore.plan.choices import Choices
from loopscore.plan.plan import Plan, planned, read_file
from loopscore.process import stopping_on_signals
from loopscore.results import history
from loopscore.results.causes import explain
from loopscore.results.collection import results_of
from loopscore.results.gate import check_gate, concluded
from loopscore.results.ledger import Ledger
from loopscore.results.models import Summary
from loopscore.results.rows import Result
from loopscore.run import stored
from loopscore.run.chain import Chain
from loopscore.run.machine import Machine
from loopscore.run.preview import Preview, preview
from loopscore.run.regrading import regrade
from loopscore.run.remote import Cluster, RemoteChain
from loopscore.run.session import Session
from loopscore.run.verification import Proof, proofs
from loopscore.spec.benchmark import Benchmark, read_benchmark
from loopscore.spec.discovery import find
from loopscore.spec.document import Document
from loopscore.store import Attempt
from loopscore.text import plain
from loopscore.views.files import write_reports

Source = str | os.PathLike[str] | Mapping[str, Any] | Benchmark


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C or a signal ended `run`. What had finished is stored, and is in `summary`."""

    def __init__(self, summary: Summary) -> None:
        super().__init__()
        self.summary = summary


def load(benchmark: Source, *, name: str = "benchmark", folder: str | os.PathLike[str] = ".") -> Benchmark:
    """Read and validate a benchmark. Like all here, it raises BadInput on what the user has to change."""
    if isinstance(benchmark, Benchmark):
        return benchmark
    if not isinstance(benchmark, Mapping):
        return read_file(find(os.fspath(benchmark)))
    if not name or os.sep in name:
        raise BadInput(f'"{name}" cannot name a benchmark, since it cannot name a folder')
    return read_benchmark(Document(benchmark, name), Path(folder, f"{name}.bench.json"), KINDS)


def plan(benchmark: Source, *, budget: float | None = None, **options: Any) -> Preview:
    """What `run` would do. It starts no agent and stores nothing."""
    with opened(benchmark, **options) as made, Machine.of(made) as machine:
        return preview(Ledger(made, machine.version_of), machine, budget)


def run(benchmark: Source, **options: Any) -> Summary:
    """Do what is missing, and write the reports."""
    with opened(benchmark, will_run=True, **options) as made:
        address = made.choices.cluster
        with Cluster(made, address) if address else Machine.of(made) as machine, stopping_on_signals():
            summary = Session(
                Ledger(made, machine.version_of), machine, RemoteChain if address else Chain
            ).run()
    if summary.exit_code == INTERRUPTED:
        raise RunInterrupted(summary)
    history.keep(summary)
    return summary


def results(benchmark: Source, **options: Any) -> Summary:
    """Write the reports from stored runs. What `invocation` paid for is shown as spent now."""
    with opened(benchmark, **options) as made:
        regrade(made)
        ledger = Ledger(made)
        check_gate(ledger)
        found = results_of(ledger, made.choices.invocation)
    if made.choices.invocation and any(each.status == "pending" for each in found.runs):
        found.notes.append("A shard reached its cap, failed or was cancelled; its log says which.")
    summary = concluded(ledger, found)
    write_reports(ledger.store, summary)
    ledger.save()
    history.keep(summary)
    return summary


def explained(benchmark: Source, **options: Any) -> list[Result]:
    """The selected runs as they are stored, with their causes and flags. It writes no report."""
    with opened(benchmark, **options) as made:
        regrade(made)
        found = results_of(Ledger(made))
        explain(made.cases, found)
    selected = {run.label for run in made.runs if run.selected}
    return [run for run in found.runs if run.label in selected and run.status != "skipped"]


def verify(benchmark: Source, *, rounds: int = 1, **options: Any) -> Iterator[Proof]:
    """Prove each task against its solution, `rounds` times."""
    with opened(benchmark, **options) as made, stopping_on_signals():
        yield from proofs(made, rounds)


@contextlib.contextmanager
def stored_run(benchmark: Source, name: str, **options: Any) -> Iterator[stored.StoredRun]:
    """`name` is variant/task/repeat, or an attempt's folder. A folder needs no plan."""
    attempt = Attempt.at(Path(name)) or Attempt.at(load(benchmark).results / name)
    with contextlib.ExitStack() as stack:
        alone = stack.enter_context(stored.from_its_folder(attempt)) if attempt else None
        try:
            # Today's plan has the case of an attempt that 0.3 stored, unless the benchmark has changed.
            found = alone if alone and alone.case else _in_plan(stack, benchmark, name, attempt, options)
        except BadInput:
            if not alone:
                raise
            found = alone
        yield found


def _in_plan(
    stack: contextlib.ExitStack,
    benchmark: Source,
    name: str,
    attempt: Attempt | None,
    options: dict[str, Any],
) -> stored.StoredRun:
    ledger = Ledger(stack.enter_context(opened(benchmark, **options)))
    run, counted = stored.in_ledger(ledger, name)
    return stored.StoredRun(
        run.label, attempt or counted, run.case, stack.enter_context(Machine.of(ledger.plan))
    )


def opened(
    benchmark: Source, *, will_run: bool = False, **options: Any
) -> contextlib.AbstractContextManager[Plan]:
    """The plan, for as long as the block lasts."""
    naming = {key: options.pop(key) for key in ("name", "folder") if key in options}
    loaded = load(benchmark, **naming)
    say(*map(plain, loaded.notes), err=True)
    return planned(loaded, Choices.of(options), will_run=will_run)
