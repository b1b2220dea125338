"""Back off from a provider that is refusing, and halt an agent that would only fail again."""

import json
import threading
import time
from dataclasses import dataclass

from loopscore.agents.job import AgentSetup
from loopscore.process import POLL_SECONDS, stopping
from loopscore.records import Cause

BACKOFF_SECONDS = (5, 20)  # after the first and second error in a row; the third halts the agent
PASSING: tuple[Cause, ...] = ("rate_limit", "outage")
OF_THE_VARIANT: tuple[Cause, ...] = ("mcp", "options", "delivery", "request")
TRIES = len(BACKOFF_SECONDS) + 1


@dataclass
class _Streak:
    errors: int = 0
    last_error: float = 0
    not_before: float = 0


class Backoff:
    def __init__(self) -> None:
        self.halted: dict[object, str] = {}
        self._streaks: dict[object, _Streak] = {}
        self._lock = threading.Lock()

    def is_halted(self, agent: AgentSetup) -> bool:
        return bool(self.halted) and (agent in self.halted or _account(agent) in self.halted)

    def wait_for(self, agent: AgentSetup) -> bool:
        """Whether the agent may start, once any back-off is over."""
        while self._streaks and not self.is_halted(agent):
            remaining = self._streaks.get(_account(agent), _Streak()).not_before - time.monotonic()
            if remaining <= 0 or stopping.wait(min(remaining, POLL_SECONDS)):
                break
        return not self.is_halted(agent) and not stopping.is_set()

    def succeeded(self, agent: AgentSetup) -> None:
        with self._lock:
            for key in (agent, _account(agent)) if self._streaks else ():
                self._streaks.pop(key, None)

    def failed(self, agent: AgentSetup, cause: Cause, message: str, started: float) -> None:
        name, said = agent.name, message.strip()
        with self._lock:
            if cause in ("login", "model"):
                halted = _account(agent) if cause == "login" else agent
                self.halted.setdefault(halted, f"{name} was not started again: {said}")
            elif cause in PASSING or cause in OF_THE_VARIANT:
                key = _account(agent) if cause in PASSING else agent
                streak = self._streaks.setdefault(key, _Streak())
                if cause in PASSING and started < streak.last_error:
                    return  # runs that were under way together met one refusal, not several
                streak.errors, streak.last_error = streak.errors + 1, time.monotonic()
                if streak.errors >= TRIES:
                    self.halted.setdefault(
                        key, f"{name} was not started again after {TRIES} errors in a row: {said}"
                    )
                else:
                    streak.not_before = streak.last_error + BACKOFF_SECONDS[streak.errors - 1]


def _account(agent: AgentSetup) -> str:
    """Agents with the same one share a login and its limits."""
    settings = agent.settings
    provider = (settings.model or "").rpartition("/")[0]
    return json.dumps([agent.cmd, provider, settings.env, settings.config], sort_keys=True)
