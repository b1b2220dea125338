"""Runs that 0.3 stored, read again from their raw logs. It kept no outputs, and misjudged some endings."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from loopscore import store
from loopscore.agents import ADAPTERS
from loopscore.agents.base import Adapter
from loopscore.agents.endings import conclude
from loopscore.agents.job import AgentError, Job
from loopscore.agents.output import ODD_OUTPUT, parsed
from loopscore.agents.steps import Origin, Steps, moment
from loopscore.agents.watch import LONGEST_LINGER_SECONDS
from loopscore.environments.access import Access
from loopscore.environments.workspace import Workspace
from loopscore.process import Exit, Log
from loopscore.records import (
    AgentRecord,
    Conversation,
    ErrorRecord,
    Measurement,
    ScoreRecord,
    Step,
    Stored,
    Transcript,
)
from loopscore.spec.models import Agent
from loopscore.store import Attempt, Store

R = TypeVar("R", bound=Stored)

NOWHERE = Path("/nonexistent")  # its workspace and the CLI's own files are gone
# Without one of these, a run that completed is as it was stored, and its log need not be parsed.
WORTH_READING = re.compile(rb'plugin_errors":\s*\[\s*\{|is_backgrounded":\s*true|compaction_continue')
CUT = re.compile(rb"^\[\d+ bytes left out\]$", re.M)


class ReplayingStore(Store):
    def attempt(self, key: str, name: str) -> Attempt:
        return ReplayedAttempt(self, key, name)


@dataclass(frozen=True)
class _StoredLog(Log):
    def file(self, suffix: str) -> Path:
        path = self.stem / (store.STDOUT if suffix == "out" else store.STDERR)
        return path if path.exists() else Path("/dev/null")


class ReplayedAttempt(Attempt):
    """Its files stay as they are."""

    def read(self, name: str, kind: type[R]) -> R | None:
        record = super().read(name, kind)
        for usage in (each.usage for each in _paid_parts(record) if each.usage and not each.usage.day):
            usage.day = store.time_of(self.name).date()
        return record

    @cached_property
    def agent(self) -> AgentRecord | None:
        if not (stored := self._stored) or stored.format > 1:
            return stored
        ending = self._ending
        return None if isinstance(ending, ErrorRecord) else stored.model_copy(update={"conversation": ending})

    @cached_property
    def errors(self) -> list[ErrorRecord]:
        errors = super().errors
        if self._stored and self._stored.format == 1 and isinstance(self._ending, ErrorRecord):
            return [*(error for error in errors if error.cause != "damage"), self._ending]
        return errors

    @property
    def transcript(self) -> Transcript | None:
        stored = super().transcript
        if not (stored and self._stored and self._stored.format == 1 and self._type):
            return stored
        replayed = self._replay().reading.steps
        if not replayed.kept:
            return stored
        has_all = sum(bool(step.tool) for step in stored.steps) >= sum(
            self._stored.conversation.tool_calls.values()
        )
        if CUT.search(self._log):
            return Transcript(steps=list(map(_with_command, stored.steps)), whole=has_all)
        return Transcript(steps=_merged(stored.steps, replayed.kept), whole=has_all and replayed.whole)

    @cached_property
    def _stored(self) -> AgentRecord | None:
        return self.read(store.AGENT, AgentRecord)

    @cached_property
    def _type(self) -> str | None:
        name = self.inputs.get("agent", {}).get("type")
        return name if name in ADAPTERS else None

    @property
    def _log(self) -> bytes:
        return _StoredLog(self.folder).stdout.read_bytes()

    @cached_property
    def _ending(self) -> Conversation | ErrorRecord:
        assert self._stored
        old = self._stored.conversation
        is_plain = old.status == "completed" and not any("/" in tool for tool in old.tool_calls)
        if (is_plain and not WORTH_READING.search(self._log)) or not self._type:
            return old
        adapter = self._replay()
        reading = adapter.reading
        if adapter.explains_failures and not reading.replied:
            return old  # its log is gone, or is in a form that is no longer read
        reading.totals["stored"] = (old.model, old.usage.tokens)  # so that it counts as paid for
        reading.turn = sum(step.kind == "user" for step in self._old_steps) or 1
        if reading.fatal and reading.fatal.cause == "mcp":
            reading.fatal = None  # a server of the workspace's own; 0.3 checked the variant's
        reading.denial = None
        code = re.search(r"exited with code (\d+)", old.message or "")
        timed_out = old.status == "timeout"
        ended = Exit(None if timed_out else int(code[1]) if code else 0, old.seconds, timed_out)
        ended = adapter.true_exit(ended, self._began(reading.steps) if reading.turn == 1 else None)
        if not timed_out and old.seconds - ended.seconds < LONGEST_LINGER_SECONDS:
            ended = replace(ended, seconds=old.seconds)  # the rest was the CLI's start, which is in no log
        with contextlib.suppress(*ODD_OUTPUT):
            if adapter.explains_failures:
                adapter.on_exit(_StoredLog(self.folder), ended.code)
        waited_on = reading.trouble if ended.timed_out and reading.stalls > 1 else None
        try:
            new = conclude(adapter, ended, [_StoredLog(self.folder)], waited_on).conversation
        except AgentError as error:
            return ErrorRecord(stage="agent", cause=error.cause, message=str(error), usage=old.usage)
        update: dict[str, object] = {
            "status": new.status,
            "seconds": new.seconds,
            "failed_calls": new.failed_calls,
        }
        if new.status == "completed" and new.answer:
            update |= {"message": None, "answer": new.answer}
        return old.model_copy(update=update)

    def _began(self, steps: Steps) -> datetime | None:
        first = parsed(self._log.partition(b"\n")[0])
        logged = moment(first.get("written_at")) if isinstance(first, dict) else None
        return logged or next((step.time for step in steps.kept), None)

    @property
    def _old_steps(self) -> list[Step]:
        stored = self.read(store.TRANSCRIPT, Transcript)
        return stored.steps if stored else []

    def _replay(self) -> Adapter:
        """An adapter that has read the logs."""
        written, prompts = self.inputs["agent"], self.inputs.get("prompts", [""])
        agent = Agent.model_construct(
            type=self._type, cmd=written.get("cmd"), mcp_servers=written.get("mcpServers", {})
        )
        job = Job(agent, prompts, Workspace(NOWHERE), NOWHERE, {}, 0, Access())
        adapter = ADAPTERS[str(self._type)](job)
        for lines, take in reversed(adapter.streams(_StoredLog(self.folder))):
            for line in lines.new():
                with contextlib.suppress(*ODD_OUTPUT):
                    take(line)
        return adapter


def _paid_parts(record: Stored | None) -> Sequence[Conversation | Measurement | ErrorRecord]:
    match record:
        case AgentRecord():
            return [record.conversation]
        case ScoreRecord():
            return [each.result for each in record.measures]
        case Measurement() | ErrorRecord():
            return [record]
    return []


def _merged(stored: Sequence[Step], replayed: Sequence[Step]) -> list[Step]:
    """The log has neither the prompts, nor the calls of subagents that came last in the stored steps."""
    calls = [step for step in stored if step.tool]
    steps = [*replayed, *map(_with_command, calls[sum(bool(step.tool) for step in replayed) :])]
    for index, step in enumerate(stored):
        if step.kind == "user":
            steps.insert(index, step)
    return steps


def _with_command(step: Step) -> Step:
    if not step.tool:
        return step
    steps = Steps()
    arguments = {"command": step.text} if step.tool == "command_execution" else parsed(step.text)
    steps.call(None, step.tool, arguments or step.text, Origin())
    return steps.kept[0]
