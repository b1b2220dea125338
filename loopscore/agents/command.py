"""Any program: the prompt goes to stdin, and stdout is the answer."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from loopscore.agents import atif
from loopscore.agents.base import LAST_WORDS, Adapter, flags
from loopscore.agents.faults import Trouble
from loopscore.agents.output import ODD_OUTPUT, NewLines, parsed, small_file
from loopscore.agents.reading import number
from loopscore.agents.steps import ANSWER_LIMIT, Origin
from loopscore.process import Log
from loopscore.records import Tokens
from loopscore.spec.models import Agent
from loopscore.text import excerpt

COUNTS = ("input", "cachedInput", "cacheWrite", "output", "reasoning")
TRAJECTORY_LIMIT = 50_000_000  # bytes


class Command(Adapter):
    """Its output has no events, so only the files that it chooses to write say what it did and used."""

    can_be_probed = False
    explains_failures = False
    exiting_seconds = 0.3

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

    def last_words(self, log: Log) -> str:
        return log.tail(LAST_WORDS)

    def trouble_in(self, last_words: str) -> Trouble | None:
        return None

    def false_start(self, timed_out: bool) -> str | None:
        return None

    def _file(self, name: str) -> Path:
        return self.state / f"{name}-{self.reading.turn}.json"

    def variables(self) -> dict[str, str]:
        return {
            "AGENT_USAGE_FILE": str(self._file("usage")),
            "AGENT_TRAJECTORY_FILE": str(self._file("trajectory")),
        }

    def arguments(self) -> list[str]:
        # The first of args is often a script, and flags before it would go to its interpreter.
        return [*self.agent.args, *flags(self.agent.options), *flags(self.agent.model_params, verbatim=True)]

    def count(self) -> None:
        reading = self.reading
        report = parsed(small_file(self._file("usage")) or b"null")
        if isinstance(report, dict):
            reading.charge(reading.turn, report.get("cost"))
            if not report.keys().isdisjoint(COUNTS):
                with contextlib.suppress(ValueError):
                    tokens = Tokens.model_validate({key: number(report, key) for key in COUNTS})
                    reading.totals[reading.turn] = (self.agent.model, tokens)

    def on_exit(self, log: Log, code: int | None) -> None:
        reading, steps = self.reading, self.reading.steps
        trajectory = parsed(small_file(self._file("trajectory"), TRAJECTORY_LIMIT) or b"null")
        try:
            atif.read_into(reading, trajectory)
        except ODD_OUTPUT:
            steps.whole = False
        reading.replied |= code is not None and bool(steps.tool_calls)
        self.count()
        answer = excerpt(log.stdout, ANSWER_LIMIT // 2).decode(errors="replace").strip()
        if steps.kept[-1].kind == "assistant" and steps.kept[-1].text.strip() == answer:
            reading.answer = answer
        else:
            reading.keep(answer, Origin())
