"""What a CLI's output has said so far, in one form for all of them and in bounded memory."""

import json
import math
import re
from collections import Counter
from typing import Any, Literal, NamedTuple

from loopscore.records import Cause, Step, Tokens, Usage
from loopscore.text import clipped

ANSWER_LIMIT = 200_000
STEP_LIMIT = 10_000
TRANSCRIPT_LIMIT = 2_000_000
NAME_LIMIT = 200
MOST_NAMES = 1000
CHARACTERS_PER_TOKEN = 4
SKILL_FILE = re.compile(r"skills/([^/\s\"']{1,100})/SKILL\.md")
STATUS = r"(?:^|status|code|error|http)\W{0,4}"
# The first match wins: a provider may send "quota exceeded" with 403, and "overloaded" with 429.
SYMPTOMS: dict[Cause, str] = {
    "rate_limit": rf"{STATUS}(402|429)\b|rate.?limit|too many requests|quota|usage limit|credit balance"
    r"|resource.exhausted",
    "login": rf"{STATUS}40[13]\b|unauthori[sz]ed|authenticat|api.?key|auth method|logged in"
    r"|\b(log|sign).?in\b|refresh token|missing environment variable",
    "outage": rf"{STATUS}(408|5\d\d)\b|overloaded|high demand|unavailable|ECONN|ENOTFOUND|EAI_AGAIN|timed out"
    r"|fetch failed|connect|network|error sending request|socket|failed to get response",
}

Account = dict[
    object, tuple[object, Tokens]
]  # model and tokens, under a key that keeps them from counting twice


class Trouble(NamedTuple):
    cause: Cause
    message: str


def diagnose(message: str) -> Cause | None:
    """The outside cause that a CLI's error message points to."""
    return next((cause for cause, signs in SYMPTOMS.items() if re.search(signs, message, re.I)), None)


def number(counts: Any, *keys: str) -> int:
    """A token count under nested keys. One that is absent is 0; one that is nonsense is a ValueError."""
    for key in keys:
        counts = counts.get(key) if isinstance(counts, dict) else None
    if counts is None:
        return 0
    if type(counts) not in (int, float) or not 0 <= counts < 2**53:
        raise ValueError(f"{counts!r} is not a number of tokens")
    return int(counts)


def disjoint(counts: Any, keys: str) -> Tokens:
    """From five counts, of which the prompt includes the cache and the completion includes the reasoning."""
    prompt, cached, written, completion, reasoning = (number(counts, key) for key in keys.split())
    return Tokens(
        input=max(prompt - cached - written, 0),
        cached_input=cached,
        cache_write=written,
        output=max(completion - reasoning, 0),
        reasoning=reasoning,
    )


class Reading:
    def __init__(self) -> None:
        self.turn = 0
        self.steps: list[Step] = []
        self.answer = ""
        self.session: str | None = None
        self.tool_calls: Counter[str] = Counter()
        self.skills: set[str] = set()
        self.replied = False  # the model has answered at least once
        self.failure: str | None = None  # the error that the CLI ended on
        self.trouble: Trouble | None = None  # an outside error that the CLI has not got over yet
        self.fatal: Trouble | None = None  # makes the run worthless, however it ends
        self.stalls = 0  # requests that have failed in a row
        self.cut_short = False  # some tokens may have gone uncounted
        # Two accounts of the same tokens. A CLI prints totals only if it ends in good order, and some leave
        # out their subagents; its session files have each request, but not always those for housekeeping.
        self.totals: Account = {}
        self.requests: Account = {}
        self.costs: dict[object, float] = {}
        self._characters: Counter[str] = Counter()
        self._kept = 0

    def ask(self, prompt: str) -> None:
        self.turn += 1
        self.answer = ""
        self._step("user", prompt)

    def say(self, text: str) -> None:
        self.progress()
        self.keep(text)

    def keep(self, text: str) -> None:
        """A message of the model's, which is the answer until there is a later one."""
        if text.strip():
            self.answer = clipped(text, ANSWER_LIMIT)
            self._step("assistant", text)

    def call(self, tool: str, arguments: Any) -> None:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        tool = clipped(tool, NAME_LIMIT)
        if tool in self.tool_calls or len(self.tool_calls) < MOST_NAMES:
            self.tool_calls[tool] += 1
        match tool, arguments:
            case "skill" | "Skill" | "activate_skill", {"skill": str(name)} | {"name": str(name)}:
                self.open_skill(name)
        for name in SKILL_FILE.findall(text[:STEP_LIMIT]):
            self.open_skill(name)
        self._step("tool", text, tool)

    def open_skill(self, name: str) -> None:
        if len(self.skills) < MOST_NAMES:
            self.skills.add(clipped(name, NAME_LIMIT))

    def progress(self) -> None:
        self.replied = True
        self.trouble = self.failure = None
        self.stalls = 0

    def stall(self, message: str, otherwise: Cause | None = "outage") -> None:
        """A request failed, and the CLI may try again."""
        self.stalls += 1
        if cause := diagnose(message[:STEP_LIMIT]) or otherwise:
            self.trouble = Trouble(cause, clipped(message, STEP_LIMIT))

    def fail(self, message: str) -> None:
        self.failure = clipped(message, STEP_LIMIT)
        self.trouble = None
        self.stall(message, otherwise=None)

    def spoil(self, cause: Cause, message: str) -> None:
        self.fatal = self.fatal or Trouble(cause, clipped(message, STEP_LIMIT))

    def charge(self, key: object, dollars: Any) -> None:
        if type(dollars) in (int, float) and 0 <= dollars < 2**53:
            self.costs[key] = dollars

    def by_model(self) -> dict[str, Tokens]:
        fuller = max(
            self.requests.values(), self.totals.values(), key=lambda parts: sum(t.total for _, t in parts)
        )
        found: dict[str, Tokens] = {}
        for model, tokens in fuller:
            if tokens.total:
                name = clipped(model if isinstance(model, str) else "", NAME_LIMIT)
                found[name] = found[name] + tokens if name in found else tokens
        return found

    @property
    def spent(self) -> bool:
        return self.replied or any(self.costs.values()) or bool(self.by_model())

    def usage(self) -> Usage:
        by_model = self.by_model()
        # A provider that counts nothing leaves zeros.
        if by_model or (self.totals and not self.replied and not self.cut_short):
            tokens = sum(by_model.values(), Tokens(estimated=self.cut_short))
        else:
            read, written = self._characters["user"], self._characters["assistant"] + self._characters["tool"]
            tokens = Tokens(input=_estimate(read), output=_estimate(written), estimated=True)
        return Usage(
            tokens=tokens,
            by_model={model: part for model, part in by_model.items() if model},
            reported_cost=sum(self.costs.values()) if self.costs else None,
            partial=self.cut_short and bool(by_model),
        )

    def _step(self, kind: Literal["user", "assistant", "tool"], text: str, tool: str | None = None) -> None:
        self._characters[kind] += len(text)
        if self._kept <= TRANSCRIPT_LIMIT:
            text = clipped(text, STEP_LIMIT if tool else ANSWER_LIMIT)
            self.steps.append(Step(kind=kind, text=text, tool=tool))
            self._kept += len(text) + NAME_LIMIT
            if self._kept > TRANSCRIPT_LIMIT:
                self.steps.append(Step(kind="assistant", text="[the remaining steps are left out]"))


def _estimate(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)
