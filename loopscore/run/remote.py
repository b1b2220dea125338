"""--cluster: the stages run on Dask workers, and their files come back to this store."""

import contextlib
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from loopscore import __version__
from loopscore.agents.job import AgentError, AgentSetup
from loopscore.errors import BadInput, Interrupted, RunError
from loopscore.plan.case import Case
from loopscore.plan.exposure import Exposure
from loopscore.plan.plan import Plan
from loopscore.process import POLL_SECONDS, stopping
from loopscore.records import Dispatch
from loopscore.run import worker
from loopscore.run.chain import Chain
from loopscore.run.machine import Machine
from loopscore.run.parcel import Parcel, sendable
from loopscore.run.stages import Assignment
from loopscore.store import DISPATCH, is_target, unique_name

CONNECT_SECONDS = 20


class Cluster(Machine):
    def __init__(self, plan: Plan, address: str) -> None:
        super().__init__(plan.env, plan.places, plan.perimeter, Exposure.of(plan))
        self.address, self._plan, self._name = address, plan, unique_name()
        try:
            from distributed import Client
        except ImportError:
            raise BadInput('--cluster needs the dask extra: install loopscore with "[dask]"') from None
        try:
            self.client: Any = self.enter_context(
                Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            )
            self.client.wait_for_workers(1, timeout=CONNECT_SECONDS)
            versions = set(self.client.run(worker.version).values())
        except (OSError, ValueError, ImportError) as error:
            raise BadInput(f"--cluster {address}: no worker with loopscore {__version__}: {error}") from None
        if versions != {__version__}:
            raise BadInput(
                f"--cluster: the workers have loopscore {', '.join(sorted(versions))}, not {__version__}"
            )
        self.callback(self.tell_workers, worker.close)

    def submit(self, function: Callable[..., Any], *arguments: Any, **how: Any) -> Any:
        parcel = self.once(
            "parcel", lambda: self.client.scatter(Parcel.of(self._plan), broadcast=True, hash=False)
        )
        return self.client.submit(function, self._name, parcel, *arguments, pure=False, **how)

    def tell_workers(self, function: Callable[[str], None]) -> None:
        with contextlib.suppress(OSError):
            self.client.run(function, self._name, on_error="ignore")

    def version_of(self, agent: AgentSetup) -> str | None:
        versions = self.once(("version", agent.cmd), lambda: self._ask_each(Machine.version_of, agent))
        return next(iter(versions), None)

    def check_agent(self, agent: AgentSetup) -> None:
        self._ask_each(Machine.check_agent, agent)

    def check_environment(self, case: Case) -> str | None:
        return next(filter(None, self._ask_each(Machine.check_environment, case)), None)

    def check_system(self, case: Case) -> None:
        self._ask_each(Machine.check_system, case)

    def _ask_each(self, question: Callable[[Machine, Any], Any], subject: Any) -> list[Any]:
        asked = [
            self.submit(worker.ask, question, sendable(subject), workers=[each])
            for each in self.client.nthreads()
        ]
        return [answer.result() for answer in asked]


class RemoteChain(Chain):
    """The agent and the score are separate errands, so a worker lost while scoring costs no agent run."""

    machine: Cluster

    @property
    def _dataset(self) -> str:
        return f"loopscore-agent-{self.attempt.name}"

    def salvage(self) -> None:
        """An errand outlives the invocation that sent it, and its result waits on the cluster."""
        errand = self.machine.client.get_dataset(self._dataset, default=None)
        if errand is None:
            self._salvage_or_wait(self.machine.address)
        else:
            self._guarded("agent", lambda: self._receive(errand, of_agent=True))

    def _prepare(self) -> None:
        self._describe()

    def _run_agent(self) -> None:
        self.attempt.write(DISPATCH, Dispatch(address=self.machine.address), durable=True)
        errand = self._send(self.assignment)
        self.machine.client.publish_dataset(errand, name=self._dataset)
        self._receive(errand, of_agent=True)

    def _score(self) -> None:
        self._receive(self._send(replace(self.assignment, reason=None)), of_agent=False)

    def _send(self, assignment: Assignment) -> Any:
        attempt = self.attempt.again()
        files = {name: attempt.path(name).read_bytes() for name in attempt.files}
        sent = replace(assignment, teller=worker.RemoteTeller(attempt.name) if assignment.is_capped else None)
        return self.machine.submit(worker.carry_out, worker.Errand(sendable(sent), files))

    def _receive(self, errand: Any, *, of_agent: bool) -> None:
        done = threading.Event()
        errand.add_done_callback(lambda _: done.set())
        while not done.wait(POLL_SECONDS):
            if of_agent and self.assignment.is_capped and self.assignment.teller:
                worker.RemoteTeller(self.attempt.name).relay(self.machine.client, self.assignment.teller)
            if stopping.is_set():
                self.machine.tell_workers(worker.stop)
                if not done.wait(CONNECT_SECONDS):
                    raise Interrupted
        try:
            delivery: worker.Delivery | None = errand.result()
        except Exception as error:
            raise RunError(f"the cluster failed: {error!r}") from None
        files = delivery.files if delivery else {}
        for name in sorted(files, key=is_target):
            self.attempt.write(os.path.basename(name), files[name], durable=True)
        if of_agent:
            self.machine.client.unpublish_dataset(self._dataset)
        if delivery is None:
            raise AgentError("interrupt", "its worker was lost")
        self.error = delivery.error
