"""Any program: the prompt goes to stdin, and stdout is the answer."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from loopscore.agents.base import LAST_WORDS, Adapter, flags
from loopscore.agents.output import NewLines, parsed, small_file
from loopscore.agents.reading import ANSWER_LIMIT, Trouble, number
from loopscore.process import Log
from loopscore.records import Tokens
from loopscore.spec.models import Agent
from loopscore.text import excerpt

COUNTS = ("input", "cachedInput", "cacheWrite", "output", "reasoning")


class Command(Adapter):
    """Its output has no events, so nothing is known of models, sessions or skills."""

    can_be_probed = False

    @classmethod
    def objection(cls, agent: Agent) -> str | None:
        if not agent.cmd:
            return '"command" as the type of an agent needs cmd, the program to run'
        for key, value in {"mcpServers": agent.mcp_servers, "config": agent.config}.items():
            if value:
                return (
                    f'"{key}" would not reach an agent of type command; pass it in args, env or a set-up file'
                )
        return None

    @classmethod
    def is_priced(cls, agent: Agent, listed: bool) -> bool | None:
        return None  # it may write no usage

    @staticmethod
    def verbatim(prompt: str) -> str:
        return prompt

    def begin(self) -> None:
        self.configure()

    def stdin(self, prompt: str) -> str:
        return prompt

    def streams(self, log: Log) -> list[tuple[NewLines, Callable[[bytes], None]]]:
        return []

    def after_turn(self, prompt: str, code: int | None) -> None:
        self.reading.cut_short |= code is None or self.reading.turn not in self.reading.totals

    def can_resume(self) -> bool:
        return True

    def skills_opened(self) -> list[str] | None:
        return None

    def last_words(self, log: Log) -> str:
        return log.tail(LAST_WORDS)

    def trouble_in(self, last_words: str) -> Trouble | None:
        return None

    def false_start(self, timed_out: bool) -> str | None:
        return None

    def usage_file(self) -> str:
        return f"{self.state}/usage-{self.reading.turn}.json"

    def variables(self) -> dict[str, str]:
        return {"AGENT_USAGE_FILE": self.usage_file()}

    def arguments(self) -> list[str]:
        # The first of args is often a script, and flags before it would go to its interpreter.
        return [*self.agent.args, *flags(self.agent.options), *flags(self.agent.model_params, verbatim=True)]

    def on_exit(self, log: Log, code: int | None) -> None:
        reading = self.reading
        report = parsed(small_file(Path(self.usage_file())) or b"null")
        if isinstance(report, dict):
            reading.charge(reading.turn, report.get("cost"))
            if not report.keys().isdisjoint(COUNTS):
                with contextlib.suppress(ValueError):
                    tokens = Tokens.model_validate({key: number(report, key) for key in COUNTS})
                    reading.totals[reading.turn] = (self.agent.model, tokens)
        reading.say(excerpt(log.stdout, ANSWER_LIMIT // 2).decode(errors="replace").strip())
        reading.replied = False  # printing is no sign of a model's work: it may be a usage message
