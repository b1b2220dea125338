"""What a conversation cost, from the first source that knows."""

import functools
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, Literal, NamedTuple

from loopscore.agents import adapter_for
from loopscore.records import Tokens, Usage
from loopscore.spec.models import Agent

MILLION = 1_000_000
LISTED_AS = ("input", "output", "cache_read", "cache_write", "output_reasoning", "cache_write_1h")

CostSource = Literal["pricing", "flat price", "reported by the CLI", "genai-prices"]


@dataclass(frozen=True, slots=True)
class Cost:
    dollars: float
    source: CostSource
    estimated: bool = False  # priced from estimated tokens
    guessed: bool = False  # from the length of text, which is far below what was used


class Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    cached_input: float | None
    cache_write: float | None
    reasoning: float | None
    hour_write: float | None = None

    def price(self, tokens: Tokens) -> float:
        reads = [
            (tokens.input, None),
            (tokens.cached_input, self.cached_input),
            (tokens.cache_write - tokens.hour_write, self.cache_write),
            (tokens.hour_write, self.hour_write or self.cache_write),
        ]
        writes = [(tokens.output, None), (tokens.reasoning, self.reasoning)]
        dollars = sum(count * (self.input if rate is None else rate) for count, rate in reads)
        dollars += sum(count * (self.output if rate is None else rate) for count, rate in writes)
        return dollars / MILLION


def cost_of(usage: Usage, agent: Agent, model: str | None) -> Cost | None:
    tokens, estimated = usage.tokens, usage.tokens.estimated
    if (pricing := agent.pricing) and usage.counted:
        rates = Rates(
            pricing.input_cost_per_million_tokens,
            pricing.output_cost_per_million_tokens,
            pricing.cached_input_cost_per_million_tokens,
            pricing.cache_write_cost_per_million_tokens,
            pricing.reasoning_cost_per_million_tokens,
        )
        return Cost(rates.price(tokens), "pricing", estimated)
    if agent.cost_per_million_tokens is not None and (usage.counted or usage.reported_cost is None):
        dollars = tokens.total * agent.cost_per_million_tokens / MILLION
        return Cost(dollars, "flat price", estimated, guessed=not usage.counted and dollars > 0)
    # A CLI reports 0 for a model whose price it does not know.
    if usage.reported_cost or (usage.reported_cost == 0 and not (usage.counted and tokens.total)):
        return Cost(usage.reported_cost, "reported by the CLI", usage.partial)
    listed = _listed_cost(usage, agent, model or agent.model or "") if usage.counted else None
    return None if listed is None else Cost(listed, "genai-prices", estimated)


def cost_today(usage: Usage, agent: Agent) -> Cost | None:
    """Of the same tokens, had this agent's model been given them now."""
    requests = [(agent.model or "", tokens) for _, tokens in usage.long_requests]
    return cost_of(Usage(tokens=usage.tokens, partial=usage.partial, long_requests=requests), agent, None)


def can_be_priced(agent: Agent) -> bool | None:
    """None where only a run will tell."""
    if agent.cost_per_million_tokens is not None:
        return True
    return adapter_for(agent).is_priced(agent, cost_today(Usage(tokens=Tokens()), agent) is not None)


def _listed_cost(usage: Usage, agent: Agent, model: str) -> float | None:
    seller = adapter_for(agent).seller(agent.env) if usage.seller is None and agent.type else usage.seller
    day, dollars = usage.day or datetime.now(UTC).date(), 0.0
    attributed = usage.by_model and sum(part.total for part in usage.by_model.values()) == usage.tokens.total
    for name, tokens in (usage.by_model if attributed else {model: usage.tokens}).items():
        prices = (seller and _prices(f"{seller}/{name}", day)) or _prices(name, day)
        if not prices:
            return None
        base = _rates(prices, 0)
        # A higher tier goes by the size of one request, and applies to all of it.
        long = (request for asked, request in usage.long_requests if asked == name or not attributed)
        dollars += base.price(tokens)
        dollars += sum(_rates(prices, each.prompt).price(each) - base.price(each) for each in long)
    return dollars


@functools.cache
def _prices(model: str, day: date) -> list[Any] | None:
    """In the order of `Rates`. Each is None, a number, or a base with tiers."""
    if not model:
        return None
    import genai_prices

    provider, _, name = model.partition("/")
    try:
        listed = genai_prices.calc_price(
            genai_prices.Usage(),
            name or model,
            provider_id=provider if name else None,
            genai_request_timestamp=datetime.combine(day, time(12), UTC),
        ).model_price
    except LookupError:
        return None
    prices = [getattr(listed, f"{kind}_mtok", None) for kind in LISTED_AS]
    return None if None in prices[:2] else prices


def _rates(prices: list[Any], prompt: int) -> Rates:
    def rate(price: Any) -> Any:
        reached = [tier.price for tier in getattr(price, "tiers", ()) if prompt > tier.start]
        return None if price is None else float(reached[-1] if reached else getattr(price, "base", price))

    return Rates(*map(rate, prices))
