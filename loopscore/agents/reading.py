"""What a CLI's output has said so far, in one form for all of them."""

import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from loopscore.agents.faults import AGENTS_OWN, Trouble, diagnose
from loopscore.agents.steps import ANSWER_LIMIT, MOST_NAMES, NAME_LIMIT, STEP_LIMIT, Origin, Steps
from loopscore.records import Cause, Step, Tokens, Usage
from loopscore.text import clipped

CHARACTERS_PER_TOKEN = 4
LONG_PROMPT = 32_000  # no listed price rises before this many tokens

# A model and its tokens, under a key that keeps them from counting twice.
Account = dict[object, tuple[object, Tokens]]
MAIN_AGENT = Origin()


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
        self.steps = Steps()
        self.mentioned: set[str] = set()  # the skills that a prompt loaded
        self.answer = ""
        self.session: str | None = None
        self.replied = False  # the model has answered at least once
        self.finished = False  # the CLI has said that the turn ended well, and has not gone on since
        self.finished_at: datetime | None = None  # where the CLI may stay long after that
        self.failure: str | None = None  # the error that the CLI ended on; without `trouble`, the agent's own
        self.trouble: Trouble | None = None  # an outside error that the CLI has not got over yet
        self.fatal: Trouble | None = None  # makes the run worthless, however it ends
        self.denial: str | None = None  # of the latest call
        self.stalls = 0  # requests that have failed in a row
        self.cut_short = False  # some tokens may have gone uncounted
        self.served: Counter[str] = Counter()  # the main agent's replies, by model
        # Two accounts of the same tokens. A CLI prints totals only if it ends in good order, and some leave
        # out their subagents; its session files have each request, but not always those for housekeeping.
        self.totals: Account = {}
        self.requests: Account = {}
        self.costs: dict[object, float] = {}
        self.seller: str | None = None

    def ask(self, prompt: str) -> Step:
        self.turn += 1
        self.answer, self.finished, self.finished_at = "", False, None
        return self.steps.message("user", prompt, MAIN_AGENT)

    def say(self, text: str, origin: Origin = MAIN_AGENT) -> None:
        self.progress()
        self.keep(text, origin)

    def keep(self, text: str, origin: Origin) -> None:
        """A message of the model's. The main agent's is the answer until there is a later one."""
        if text.strip():
            self.steps.message("assistant", text, origin)
            if not origin.subagent:
                self.answer = clipped(text, ANSWER_LIMIT)

    def call(self, key: object, tool: str, arguments: Any, origin: Origin = MAIN_AGENT) -> None:
        self.progress()
        self.denial = None
        self.steps.call(key, tool, arguments, origin)

    def prefer(self, recorded: Steps) -> None:
        """A CLI's own record of the session has more than it printed, unless a kill cut that record short."""
        has_more = len(recorded.kept) > self.turn
        if has_more and recorded.tool_calls.total() >= self.steps.tool_calls.total():
            recorded.sort()
            recorded.clock = self.steps.clock
            self.steps = recorded

    def served_by(self, model: Any) -> None:
        if isinstance(model, str) and model and len(self.served) < MOST_NAMES:
            self.served[clipped(model, NAME_LIMIT)] += 1

    def progress(self) -> None:
        self.replied, self.finished = True, False
        self.trouble = self.failure = None
        self.stalls = 0

    def stall(self, message: str, otherwise: Cause = "outage") -> None:
        """A request failed, and the CLI may try again."""
        self.stalls += 1
        cause = diagnose(message[:STEP_LIMIT]) or otherwise
        self.trouble = Trouble(cause, clipped(message, STEP_LIMIT))

    def fail(self, message: str, *, agents_own: bool = False) -> None:
        """The CLI gave up. `agents_own`: its events name a full context, a turn limit, a refusal or so."""
        self.failure, self.finished = clipped(message, STEP_LIMIT), False
        self.stall(message, otherwise="request")
        assert self.trouble
        # A limit on tokens for each minute may speak of the context too.
        if agents_own or (AGENTS_OWN.search(self.failure) and self.trouble.cause != "rate_limit"):
            self.trouble = None

    def spoil(self, cause: Cause, message: str) -> None:
        self.fatal = self.fatal or Trouble(cause, clipped(message, STEP_LIMIT))

    def charge(self, key: object, dollars: Any) -> None:
        if type(dollars) in (int, float) and 0 <= dollars < 2**53:
            self.costs[key] = dollars

    def by_model(self) -> dict[str, Tokens]:
        totals, requests = _by_model(self.totals), _by_model(self.requests)
        return max(requests, totals, key=lambda found: sum(tokens.total for tokens in found.values()))

    @property
    def spent(self) -> bool:
        return self.replied or any(self.costs.values()) or bool(self.by_model())

    def usage(self) -> Usage:
        by_model, characters = self.by_model(), self.steps.characters
        # A provider that counts nothing leaves zeros.
        if by_model or (self.totals and not self.replied and not self.cut_short):
            tokens = sum(by_model.values(), Tokens(estimated=self.cut_short))
        else:
            read, written = characters["user"], characters["assistant"] + characters["tool"]
            tokens = Tokens(input=_estimate(read), output=_estimate(written), estimated=True)
        requests = ((model, part) for model, part in self.requests.values() if part.prompt > LONG_PROMPT)
        return Usage(
            tokens=tokens,
            by_model={model: part for model, part in by_model.items() if model},
            reported_cost=sum(self.costs.values()) if self.costs else None,
            partial=self.cut_short and bool(by_model),
            long_requests=[(_name(model), part) for model, part in requests],
            day=(self.steps.clock or datetime.now(UTC)).date(),
            seller=self.seller,
        )


def _by_model(account: Account) -> dict[str, Tokens]:
    found: dict[str, Tokens] = {}
    for model, tokens in account.values():
        if tokens.total:
            name = _name(model)
            found[name] = found[name] + tokens if name in found else tokens
    return found


def _name(model: object) -> str:
    return clipped(model, NAME_LIMIT) if isinstance(model, str) else ""


def _estimate(characters: int) -> int:
    return math.ceil(characters / CHARACTERS_PER_TOKEN)
