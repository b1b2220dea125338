"""What the pipeline asks of an agent, and what it gets back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from loopscore.environments.access import Access
from loopscore.environments.layers import LocalSource, Overlay
from loopscore.environments.workspace import Workspace
from loopscore.errors import RunError
from loopscore.process import Log
from loopscore.records import Cause, Conversation, Transcript, Usage
from loopscore.spec.models import Agent


@dataclass(frozen=True, eq=False)
class AgentSetup:
    """An agent block made ready to start, beside what a fingerprint takes from it."""

    settings: Agent  # merged, with ${VARIABLES} and {benchmarkDir} filled in and its files named absolutely
    described: dict[str, Any]
    inputs: dict[str, LocalSource]  # used where they are
    context: Overlay  # instructions and skills, copied into the workspace
    unset_secrets: list[str]  # only needed once it has to start, so reports work without them

    @property
    def cmd(self) -> str:
        return self.settings.executable

    @property
    def name(self) -> str:
        """Its command as the benchmark has it."""
        return str(self.described.get("cmd") or self.cmd)


class Overspent(NamedTuple):
    """Why a conversation may not go on."""

    message: str
    by_this_run: bool  # it is then scored like a timeout; otherwise it is left pending


@dataclass(frozen=True)
class Job:
    agent: Agent
    prompts: Sequence[str]  # the prompt, then the follow-ups
    workspace: Workspace
    scratch: Path  # an empty folder for logs and the CLI's state; deleted with the workspace
    env: Mapping[str, str]  # the user's environment and .env, without agent.env
    timeout: float  # for all turns together
    access: Access
    repeat: int = 1
    meter: Callable[[Usage], Overspent | None] = lambda _: None  # is told all that has been used
    is_limited: bool = False  # the meter is then told as that grows, and not only at the end
    setting_up: Callable[[], None] | None = None  # is called once all is ready for the first turn


@dataclass(frozen=True)
class Outcome:
    conversation: Conversation
    transcript: Transcript
    logs: list[Log]  # raw output, a turn each


class AgentError(RunError):
    """The conversation failed for a cause outside the agent's work."""

    def __init__(
        self, cause: Cause, message: str, usage: Usage | None = None, outcome: Outcome | None = None
    ):
        super().__init__(message)
        self.cause = cause
        self.usage = usage  # None: nothing was consumed
        # What is scored after all, should the workspace prove to have changed or, with a cause that is
        # DOUBTFUL, should it prove to be the agent's own doing.
        self.outcome = outcome
