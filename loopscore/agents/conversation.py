"""Hold a conversation with any type of agent."""

import contextlib
import re
import time
from dataclasses import replace

from loopscore import process
from loopscore.agents import adapter_for
from loopscore.agents.base import Adapter
from loopscore.agents.job import AgentError, Job, Outcome
from loopscore.agents.placeholders import filled
from loopscore.agents.reading import Trouble
from loopscore.process import Exit, Log
from loopscore.records import AgentStatus, Conversation

# Event shapes change between versions of a CLI, and an agent can print anything.
ODD_OUTPUT = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
FEWEST_STALLS = 3
PATIENCE_SECONDS = 8.0
STALLED_SHARE = 0.1  # of the time limit; a timeout after a longer wait for the provider is not the agent's
ADVICE = {
    "login": "is not logged in. {login}",
    "rate_limit": "hit a rate limit or quota. Run again later, or lower options.parallel.",
    "outage": "got no answer from its model. Check the network and the provider, then run again.",
    "options": "rejected its command line. Correct the agent's args or options.",
}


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
        self.polled = time.monotonic()
        self.stalled_since: float | None = None
        self.stalled_seconds = 0.0
        self.last_trouble: Trouble | None = None

    def hold(self) -> Outcome | None:
        for prompt in self.job.prompts:
            ended = self._turn(prompt)
            if ended is None:
                return None
            if not self._can_go_on(ended):
                break
        assert ended
        with contextlib.suppress(*ODD_OUTPUT):
            self.adapter.on_end()
        return self._conclude(ended)

    def _turn(self, prompt: str) -> Exit | None:
        self.reading.ask(prompt)
        log = Log(self.job.scratch / f"turn-{self.reading.turn}")
        self.logs.append(log)
        self.streams = self.adapter.streams(log)
        if self.live:
            ended: Exit | None = self._run(prompt, log)
        else:
            for login in self.logins:
                login.resume()
            ended = log.exit()
        if ended is None or (not self.live and ended.code in process.SIGNALLED):
            return None
        self.seconds += ended.seconds
        self._read(ended=True)
        with contextlib.suppress(*ODD_OUTPUT):
            self.adapter.on_exit(log, ended.code)
        self.adapter.after_turn(prompt, ended.code)
        return ended

    def _run(self, prompt: str, log: Log) -> Exit:
        job, adapter = self.job, self.adapter
        adapter.agent = filled(job, prompt)
        if self.reading.turn == 1:
            adapter.state.mkdir(mode=0o700, parents=True, exist_ok=True)
            adapter.begin()
        argv = [job.agent.executable, *adapter.arguments()]
        self._sync_logins()
        try:
            return job.workspace.run(
                argv,
                log,
                access=job.access.writing(adapter.state),
                env={**adapter.env, **adapter.agent.env, **adapter.variables()},
                timeout=job.timeout - self.seconds,
                stdin=adapter.stdin(prompt),
                give_up=self._hopeless,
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
        # Retries are seconds apart, so one that is logged within a poll came after that poll's events.
        # Read afterwards, the order is unknown, and an event is taken to end the trouble.
        for lines, take in self.streams if self.live else reversed(self.streams):
            for line in lines.new(ended=ended):
                with contextlib.suppress(*ODD_OUTPUT):
                    take(line)

    def _hopeless(self) -> bool:
        """Whether to stop a CLI that keeps retrying. One that has been paid for may wait out a limit."""
        reading, stalls = self.reading, self.reading.stalls
        self._sync_logins()
        self._read(ended=False)
        now, before = time.monotonic(), self.polled
        self.polled = now
        if reading.fatal or not reading.trouble:
            self.stalled_since = None
            return bool(reading.fatal)
        self.last_trouble = reading.trouble
        self.stalled_seconds += now - before
        self.stalled_since = self.stalled_since or now
        # Only just after a failure is it certain that no request is being answered.
        if reading.failure or reading.stalls == stalls or reading.stalls < FEWEST_STALLS:
            return False
        unpaid_and_slow = not reading.spent and now - self.stalled_since >= PATIENCE_SECONDS
        return reading.trouble.cause == "login" or unpaid_and_slow

    def _can_go_on(self, ended: Exit) -> bool:
        reading = self.reading
        return ended.code == 0 and self.adapter.can_resume() and not reading.failure and not reading.fatal

    def _conclude(self, ended: Exit) -> Outcome:
        reading, name = self.reading, self.job.agent.executable
        usage = reading.usage()
        failed = not ended.timed_out and (ended.code != 0 or reading.failure is not None)
        said = (reading.failure or COLOUR.sub("", self.adapter.last_words(self.logs[-1]))) if failed else None
        trouble = reading.fatal or self._outside_trouble(ended, said)
        if not (trouble or failed) and (problem := self.adapter.false_start(ended.timed_out)):
            trouble = Trouble("start", f"{name} {problem}")
        if trouble:
            raise AgentError(trouble.cause, trouble.message, usage if reading.spent else None)
        status: AgentStatus = "timeout" if ended.timed_out else "crashed" if failed else "completed"
        busiest = max(usage.by_model, key=lambda model: usage.by_model[model].total, default=None)
        conversation = Conversation(
            status=status,
            seconds=self.seconds,
            usage=usage,
            answer=reading.answer,
            model=busiest or self.job.agent.model,
            message=f"{name} exited with code {ended.code}: {said}".removesuffix(": ") if failed else None,
            tool_calls=reading.tool_calls,
            skills_opened=self.adapter.skills_opened(),
        )
        outcome = Outcome(conversation, reading.steps, self.logs)
        if failed and not reading.spent and reading.turn == 1:
            # After a CLI's own report that no model answered, changed files are not an agent's work.
            crash = None if reading.failure else outcome
            raise AgentError(
                "start", f"{conversation.message}\nCheck the agent's cmd, args and model.", outcome=crash
            )
        return outcome

    def _outside_trouble(self, ended: Exit, said: str | None) -> Trouble | None:
        reading, trouble = self.reading, None
        if fault := said and self.job.workspace.fault(said):
            return Trouble("other", fault)
        if ended.timed_out and self.live:
            trouble = self.last_trouble if self.stalled_seconds > STALLED_SHARE * self.job.timeout else None
        elif ended.code is None:
            trouble = reading.trouble or self.last_trouble
        elif said is not None:
            trouble = self.adapter.trouble_in(said)
        if trouble is None:
            return None
        advice = ADVICE[trouble.cause].format(login=self.adapter.login_advice)
        return Trouble(trouble.cause, f"{self.job.agent.executable} {advice} It said: {trouble.message}")
