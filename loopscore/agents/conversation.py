"""Hold a conversation with any type of agent."""

import contextlib
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from loopscore import process
from loopscore.agents import adapter_for
from loopscore.agents.base import Adapter
from loopscore.agents.endings import conclude
from loopscore.agents.job import AgentError, Job, Outcome, Overspent
from loopscore.agents.output import ODD_OUTPUT
from loopscore.agents.placeholders import filled
from loopscore.agents.renewal import Renewal
from loopscore.agents.watch import Watch
from loopscore.process import Exit, Log
from loopscore.records import Conversation


def converse(job: Job) -> Outcome:
    outcome = _Dialogue(job, live=True).hold()
    assert outcome
    return outcome


def ask(job: Job) -> Conversation:
    """Put one prompt to an agent, as plain text. Anything but a whole reply is an error."""
    prompts = list(map(adapter_for(job.agent).verbatim, job.prompts))
    job.scratch.mkdir()
    reply = converse(replace(job, prompts=prompts)).conversation
    if reply.status != "completed":
        raise AgentError(
            "other", reply.message or f"it took over its timeout of {job.timeout:g} s", reply.usage
        )
    return reply


def recover(job: Job) -> Outcome | None:
    """What `converse` would have returned or raised, from the files it left. None if it had not ended."""
    return _Dialogue(job, live=False).hold()


class _Dialogue:
    def __init__(self, job: Job, *, live: bool) -> None:
        self.job = job
        self.live = live
        self.adapter: Adapter = adapter_for(job.agent)(job)
        self.reading = self.adapter.reading
        self.logins = self.adapter.logins()
        self.logs: list[Log] = []
        self.seconds = 0.0
        self.renewal = Renewal(self.logins)
        self.watch = Watch(self.adapter)
        self.overspent: Overspent | None = None
        self.overspent_since: float | None = None

    def hold(self) -> Outcome | None:
        for prompt in self.job.prompts:
            ended = self._turn(prompt)
            if ended is None:
                return None
            if not self._can_go_on(ended):
                break
        assert ended
        with contextlib.suppress(*ODD_OUTPUT):
            self.adapter.count()
        with contextlib.suppress(*ODD_OUTPUT):
            self.adapter.on_end()
        return self._conclude(ended)

    def _turn(self, prompt: str) -> Exit | None:
        asked = self.reading.ask(prompt)
        log = Log(self.job.scratch / f"turn-{self.reading.turn}")
        self.logs.append(log)
        self.streams = self.adapter.streams(log)
        if self.live:
            with self.renewal.taking_turns():
                ended: Exit | None = self._run(prompt, log)
        else:
            for login in self.logins:
                login.resume()
            ended = log.exit()
        if ended is None or (not self.live and ended.code in process.SIGNALLED):
            return None
        asked.time = _changed(log.file("in"))
        self._read(ended=True)
        ended = self.adapter.true_exit(ended, asked.time)
        self.seconds += ended.seconds
        with contextlib.suppress(*ODD_OUTPUT):
            self.adapter.on_exit(log, ended.code)
        self.adapter.after_turn(prompt, ended.code)
        return ended

    def _run(self, prompt: str, log: Log) -> Exit:
        job, adapter = self.job, self.adapter
        adapter.agent = filled(job, prompt)
        if job.access.network == "closed":
            adapter.agent = adapter.provider.offline(adapter.agent)
        if self.reading.turn == 1:
            adapter.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            adapter.begin()
        argv = [job.agent.executable, *adapter.arguments()]
        access, env = adapter.sealed()
        self._sync_logins()
        if job.setting_up and self.reading.turn == 1:
            job.workspace.start_for(argv, access, env)
            job.setting_up()
        try:
            return job.workspace.run(
                argv,
                log,
                access=access,
                env=env,
                timeout=job.timeout - self.seconds,
                stdin=adapter.stdin(prompt),
                give_up=self._should_stop,
            )
        except (OSError, ValueError) as error:  # arguments that are too long or hold a NUL, or no workspace
            usage = self.reading.usage() if self.reading.spent else None
            raise AgentError(
                "start", f"{job.agent.executable} could not be started: {error}", usage
            ) from error
        finally:
            self._sync_logins()

    def _sync_logins(self) -> None:
        for login in self.logins:
            # An agent may have turned the folder into a link that leads out of its sandbox.
            if login.copy.parent.resolve().is_relative_to(
                self.job.scratch.resolve() / self.adapter.state.name
            ):
                login.sync()

    def _read(self, *, ended: bool) -> None:
        self.reading.steps.clock = _changed(self.logs[-1].stdout)
        # Retries are seconds apart, so one that is logged within a poll came after that poll's events.
        # Read afterwards, the order is unknown, and an event is taken to end the trouble.
        for lines, take in self.streams if self.live else reversed(self.streams):
            for line in lines.new(ended=ended):
                with contextlib.suppress(*ODD_OUTPUT):
                    take(line)

    def _should_stop(self) -> bool:
        self._sync_logins()
        self._read(ended=False)
        self.renewal.notice(replied=self.reading.replied)
        return self.watch.is_over(self.logs[-1]) or self._is_overspent()

    def _is_overspent(self) -> bool:
        if not self.job.is_limited:
            return False
        with contextlib.suppress(*ODD_OUTPUT):
            self.adapter.count()
        self.overspent = self.overspent or self.job.meter(self.reading.usage())
        if not self.overspent:
            return False
        # Work that is done and paid for is not thrown away at its last moment.
        self.overspent_since = self.overspent_since or time.monotonic()
        patience = process.GRACE_SECONDS if self.reading.finished else self.adapter.exiting_seconds
        return time.monotonic() - self.overspent_since >= patience

    def _can_go_on(self, ended: Exit) -> bool:
        reading = self.reading
        went_well = ended.code == 0 and not reading.failure and not reading.fatal
        return went_well and self.adapter.can_resume() and not self.overspent

    def _conclude(self, ended: Exit) -> Outcome:
        usage = self.reading.usage()
        overspent = (
            self.job.meter(usage) if self.reading.spent or ended.code == 0 else None
        ) or self.overspent
        stop = overspent.message if overspent and overspent.by_this_run else None
        is_unfinished = ended.code is None or self.reading.turn < len(self.job.prompts)
        if self.overspent and not stop and is_unfinished and not ended.timed_out:
            raise AgentError("interrupt", self.overspent.message, usage)
        waited_on = None if stop else self.watch.waited_on(ended, self.logs[-1], live=self.live)
        try:
            return conclude(self.adapter, replace(ended, seconds=self.seconds), self.logs, waited_on, stop)
        except AgentError as error:
            if error.cause == "login" and self.live and self.renewal.was_overtaken():
                message = "another run renewed the login while this one used it"
                raise AgentError("outage", message, error.usage) from None
            raise


def _changed(path: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(path.stat().st_mtime, UTC)
    except OSError:
        return None
