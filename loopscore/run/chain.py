"""An attempt on its way through the stages. An error ends it, and is recorded for that run alone."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from loopscore.agents.job import AgentError, AgentSetup
from loopscore.boundary import explained
from loopscore.environments.scratch import Scratch, scratch
from loopscore.errors import Interrupted
from loopscore.process import stopping
from loopscore.records import Dispatch, ErrorRecord, Stage, WorkspaceRecord
from loopscore.run import stages
from loopscore.run.drift import vouch
from loopscore.run.keeping import describe
from loopscore.run.machine import Machine
from loopscore.run.measuring import JudgeError
from loopscore.run.stages import Assignment
from loopscore.store import DISPATCH, UNSTARTED


class Chain:
    def __init__(self, machine: Machine, assignment: Assignment) -> None:
        self.machine, self.assignment = machine, assignment
        self.case, self.attempt = assignment.case, assignment.attempt
        self.cleanup = contextlib.ExitStack()
        self.error: ErrorRecord | None = None
        self.scored = False
        self._live: Scratch | None = None
        self._prepared: WorkspaceRecord | None = None

    @property
    def live(self) -> Scratch:
        if self._live is None:
            self._live = self.cleanup.enter_context(scratch(self.attempt.name))
        return self._live

    @property
    def at_fault(self) -> AgentSetup | None:
        if self.error and self.error.measure:
            return self.case.judges.get(self.error.measure)
        return self.case.agent if self.error and self.error.stage == "agent" else None

    def perform(self, stage: Stage) -> None:
        if stage == "score":
            self._guarded(stage, self._score)
            self.scored = self.error is None
            return
        # `doit run workspace:…` leaves a workspace task done, and its folder gone.
        if stage == "workspace" or UNSTARTED in self.attempt.files:
            self._guarded("workspace", self._prepare)
        if stage == "agent":
            self._guarded(stage, self._run_agent)

    def salvage(self) -> None:
        """Close an attempt whose invocation was killed, storing its agent's work if that had exited."""
        self._salvage_or_wait(None)

    def _salvage_or_wait(self, cluster: str | None) -> None:
        """`cluster` is known not to have the attempt. One that was sent to another stays open."""
        prepared, sent = self.attempt.workspace, self.attempt.read(DISPATCH, Dispatch)
        if sent and sent.address != cluster:
            message = (
                f"its agent may have finished on a cluster. Run with --cluster {sent.address} "
                f"to collect it; if that cluster has gone, delete {os.path.relpath(self.attempt.folder)}"
            )
            self.error = ErrorRecord(stage="agent", cause="other", message=message)
            return

        def recover() -> None:
            self.attempt.drop_partial_files()
            if not (prepared and Scratch.is_kept(self.attempt.name)):
                raise AgentError("interrupt", "its invocation was killed")
            stages.salvage(self.machine, self.assignment, self.live, prepared)

        with self.cleanup:
            self._live = self.cleanup.enter_context(contextlib.closing(Scratch(self.attempt.name)))
            self._guarded("agent" if prepared or sent else "workspace", recover)

    def _describe(self) -> None:
        """Say in the attempt's folder what it is an attempt at."""
        store, secrets, once = self.attempt.store, self.machine.secrets, self.machine.once
        files = once(("described", self.case, secrets), partial(describe, self.case, store, secrets, once))
        if UNSTARTED in self.attempt.files:
            self.attempt.path(UNSTARTED).unlink()
        self.attempt.folder.mkdir(exist_ok=True)
        for name, content in files.items():
            self.attempt.write(name, content)

    def _prepare(self) -> None:
        self._describe()
        self._prepared = stages.prepare(self.machine, self.assignment, self.live)

    def _run_agent(self) -> None:
        assert self._prepared
        stages.run_agent(self.machine, self.assignment, self.live, self._prepared)

    def _score(self) -> None:
        stages.score(self.machine, replace(self.assignment, attempt=self.attempt.again()), self.live, vouch)

    def _guarded(self, stage: Stage, action: Callable[[], None]) -> None:
        if self.error:
            return
        try:
            action()
        except Exception as failure:
            self.error = self.machine.redacted(_record_of(failure, stage, self.assignment.invocation))
            with contextlib.suppress(OSError):  # on a full disk the error is still reported, from memory
                self.attempt.add_error(self.error)
            # After any other failure the folder may hold a finished conversation, for the next run to store.
            was_stopped = isinstance(failure, Interrupted) and self.assignment.reason
            if self._live and (isinstance(failure, AgentError) or was_stopped):
                self._live.keep(False)


def _record_of(failure: Exception, stage: Stage, invocation: str | None) -> ErrorRecord:
    if isinstance(failure, Interrupted) or (stopping.is_set() and stage == "workspace"):
        return ErrorRecord(stage=stage, cause="interrupt", message="interrupted", invocation=invocation)
    error = ErrorRecord(stage=stage, cause="other", message=explained(failure), invocation=invocation)
    if isinstance(failure, AgentError):
        error.cause, error.usage = failure.cause, failure.usage
    if isinstance(failure, JudgeError):
        error.measure = failure.measure_hash
    return error
