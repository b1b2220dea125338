"""Watch a running CLI, for the moment after which waiting gains nothing."""

import time

from loopscore.agents.base import Adapter
from loopscore.agents.faults import Trouble
from loopscore.process import Exit, Log

FEWEST_STALLS = 3
PATIENCE_SECONDS = 8.0
STALLED_SHARE = 0.1  # of the time limit; a timeout after a longer wait for the provider is not the agent's
LONGEST_REPLY_SECONDS = 300
IDLE_SECONDS = 60.0
BUSY_SHARE = 0.05  # of one processor
LONGEST_LINGER_SECONDS = 570  # at 600, Claude Code kills its jobs and pays for one more turn


class Watch:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._reading = adapter, adapter.reading
        self._polled = time.monotonic()
        self._stalls = 0
        self._stalled_since: float | None = None
        self._stalled_seconds = 0.0
        self._last_trouble: Trouble | None = None
        self._lingers_since: float | None = None
        self._sampled: tuple[float, float | None] = (0, None)  # when, and the processor's seconds by then

    def is_over(self, log: Log) -> bool:
        return bool(self._reading.fatal) or self._is_hopeless() or self._only_serves(log)

    def waited_on(self, ended: Exit, log: Log, *, live: bool) -> Trouble | None:
        """The outside cause for which it was stopped, or to which it lost its time."""
        reading, limit = self._reading, self._adapter.job.timeout
        if ended.code is not None:
            return None
        if not (ended.timed_out and live):
            return reading.trouble or self._last_trouble
        if self._stalled_seconds > STALLED_SHARE * limit:
            return self._last_trouble
        silence = time.time() - log.stdout.stat().st_mtime
        awaits_model = reading.replied and not reading.steps.unanswered
        if awaits_model and silence > max(LONGEST_REPLY_SECONDS, limit / 2):
            return Trouble("outage", f"nothing, for the last {silence:.0f} s of its time")
        return None

    def _is_hopeless(self) -> bool:
        """Whether to stop a CLI that keeps retrying. One that has been paid for may wait out a limit."""
        reading, now = self._reading, time.monotonic()
        has_just_failed, waited = reading.stalls > self._stalls, now - self._polled
        self._polled, self._stalls = now, reading.stalls
        if not reading.trouble:
            self._stalled_since = None
            return False
        self._last_trouble = reading.trouble
        self._stalled_seconds += waited
        self._stalled_since = self._stalled_since or now
        # Only just after a failure is it certain that no request is being answered.
        if reading.failure or not has_just_failed or reading.stalls < FEWEST_STALLS:
            return False
        is_lost = reading.trouble.cause == "model" or now - self._stalled_since >= PATIENCE_SECONDS
        return reading.trouble.cause == "login" or (is_lost and not reading.spent)

    def _only_serves(self, log: Log) -> bool:
        """A job left in the background wakes the agent when it ends. One that sits idle is a server."""
        now, processor_seconds = time.monotonic(), self._adapter.job.workspace.processor_seconds
        if not self._adapter.lingers():
            self._lingers_since = None
            return False
        if self._lingers_since is None:
            self._lingers_since, self._sampled = now, (now, processor_seconds(log))
        since, before = self._sampled
        if now - since >= IDLE_SECONDS:
            self._sampled = (now, used := processor_seconds(log))
            if used is not None and before is not None and used - before < BUSY_SHARE * (now - since):
                return True
        return now - self._lingers_since >= LONGEST_LINGER_SECONDS
