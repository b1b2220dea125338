"""What a Dask worker does for --cluster: the same chain as on one machine, into a store of its own."""

import threading
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

from loopscore import __version__, process
from loopscore.agents.cost import Cost
from loopscore.agents.replay import ReplayingStore
from loopscore.environments.scratch import Scratch, sweep
from loopscore.files import remove
from loopscore.plan.portable import moved
from loopscore.records import ErrorRecord
from loopscore.run.budget import Teller
from loopscore.run.chain import Chain
from loopscore.run.graph import STAGES
from loopscore.run.machine import Machine
from loopscore.run.parcel import Parcel
from loopscore.run.stages import Assignment
from loopscore.spec.variables import load_environment

_workers: dict[str, "Worker"] = {}  # by invocation, so that prepared trees are built once on each worker
_stops: dict[str, threading.Event] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class Errand:
    assignment: Assignment
    files: dict[str, bytes]  # what its attempt holds so far


@dataclass(frozen=True)
class Delivery:
    files: dict[str, bytes]  # what has been added
    error: ErrorRecord | None


@dataclass(frozen=True)
class RemoteTeller:
    """Carries an agent's cost to the machine that keeps the cap, and its answer back."""

    attempt: str

    def __call__(self, cost: Cost | None) -> str | None:
        from distributed import get_client

        client: Any = get_client()
        client.set_metadata(f"loopscore-cost-{self.attempt}", cost and astuple(cost))
        return client.get_metadata(f"loopscore-stop-{self.attempt}", None) or None

    def relay(self, client: Any, teller: Teller) -> None:
        cost = client.get_metadata(f"loopscore-cost-{self.attempt}", None)
        if reason := teller(Cost(*cost) if cost else None):
            client.set_metadata(f"loopscore-stop-{self.attempt}", reason)


class Worker(Machine):
    def __init__(self, parcel: Parcel) -> None:
        sweep()
        home = Scratch()
        root, self.store = home.folder / "files", ReplayingStore(home.folder / "results")
        self.places = parcel.unpack(root)
        super().__init__(
            load_environment() | parcel.variables,
            parcel.agents,
            partial(parcel.perimeter_under, root),
            parcel.exposure,
        )
        self.callback(home.close)


class WorkerChain(Chain):
    def _describe(self) -> None:
        """The machine that sent the errand has done that, with its own paths."""


def version() -> str:
    return __version__


def ask(invocation: str, parcel: Parcel, question: Callable[[Machine, Any], Any], subject: Any) -> Any:
    """`question` is a method of Machine."""
    worker = _worker(invocation, parcel)
    return question(worker, moved(subject, worker.places))


def carry_out(invocation: str, parcel: Parcel, errand: Errand) -> Delivery | None:
    """None if a worker that has since died began this errand: Dask's own retry would hide what that cost."""
    from distributed import Event, get_worker

    begun = Event(f"loopscore-{get_worker().get_current_task()}")
    if begun.is_set():
        return None
    begun.set()
    worker, sent = _worker(invocation, parcel), errand.assignment
    name = (sent.case.variant, sent.case.task, sent.case.score_hash)
    case = worker.once(("case", *name), partial(moved, sent.case, worker.places))
    attempt = worker.store.attempt(sent.attempt.key, sent.attempt.name)
    attempt.folder.mkdir(parents=True)
    for file, content in errand.files.items():
        attempt.write(file, content)
    chain = WorkerChain(worker, replace(sent, case=case, attempt=attempt))
    with process.stopping.also_on(_stops[invocation]), chain.cleanup:
        for stage in STAGES[:2] if sent.reason else STAGES[2:]:
            chain.perform(stage)
    made = {
        file: attempt.path(file).read_bytes() for file in attempt.again().files if file not in errand.files
    }
    remove(attempt.folder)
    return Delivery(made, chain.error)


def stop(invocation: str) -> None:
    _stops.setdefault(invocation, threading.Event()).set()


def close(invocation: str) -> None:
    if worker := _workers.pop(invocation, None):
        worker.close()


def _worker(invocation: str, parcel: Parcel) -> Worker:
    with _opening:
        if invocation not in _workers:
            _stops.setdefault(invocation, threading.Event())
            _workers[invocation] = Worker(parcel)
    return _workers[invocation]
