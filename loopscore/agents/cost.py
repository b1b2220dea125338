"""What a conversation cost, from the first source that knows."""

import functools
from dataclasses import dataclass
from typing import Literal, NamedTuple

from loopscore.agents import adapter_for
from loopscore.records import Tokens, Usage
from loopscore.spec.models import Agent

MILLION = 1_000_000


CostSource = Literal["pricing", "flat price", "reported by the CLI", "genai-prices"]


@dataclass(frozen=True, slots=True)
class Cost:
    dollars: float
    source: CostSource
    estimated: bool = False  # priced from estimated tokens


class Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    output: float
    cached_input: float | None
    cache_write: float | None
    reasoning: float | None

    def price(self, tokens: Tokens) -> float:
        reads = [
            (tokens.input, None),
            (tokens.cached_input, self.cached_input),
            (tokens.cache_write, self.cache_write),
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
    if agent.cost_per_million_tokens is not None:
        return Cost(tokens.total * agent.cost_per_million_tokens / MILLION, "flat price", estimated)
    # A CLI reports 0 for a model whose price it does not know.
    if usage.reported_cost or (usage.reported_cost == 0 and not (usage.counted and tokens.total)):
        return Cost(usage.reported_cost, "reported by the CLI", usage.partial)
    if not usage.counted:
        return None
    dollars = 0.0
    attributed = usage.by_model and sum(part.total for part in usage.by_model.values()) == tokens.total
    for name, part in (usage.by_model if attributed else {model or agent.model or "": tokens}).items():
        if not (listed := _list_price(name)):
            return None
        dollars += listed.price(part)
    return Cost(dollars, "genai-prices", estimated)


def can_be_priced(agent: Agent) -> bool | None:
    """None where only a run will tell."""
    if agent.cost_per_million_tokens is not None:
        return True
    return adapter_for(agent).is_priced(agent, bool(agent.pricing or _list_price(agent.model or "")))


@functools.cache
def _list_price(model: str) -> Rates | None:
    """The base rates. Higher tiers go by the size of one request, which a sum does not show."""
    if not model:
        return None
    import genai_prices

    provider, _, name = model.partition("/")
    try:
        prices = genai_prices.calc_price(
            genai_prices.Usage(), name or model, provider_id=provider if name else None
        ).model_price
    except LookupError:
        return None

    def rate(key: str) -> float | None:
        price = getattr(prices, key, None)
        return None if price is None else float(getattr(price, "base", price))

    read, written = rate("input_mtok"), rate("output_mtok")
    if read is None or written is None:
        return None
    return Rates(
        read, written, rate("cache_read_mtok"), rate("cache_write_mtok"), rate("output_reasoning_mtok")
    )
