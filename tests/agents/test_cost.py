from datetime import date

import pytest

from loopscore.agents.cost import Cost, can_be_priced, cost_of, cost_today
from loopscore.records import Tokens, Usage
from loopscore.spec.models import Agent

M = 1_000_000
TOKENS = Tokens(input=M, cached_input=2 * M, cache_write=3 * M, output=4 * M, reasoning=5 * M)
GUESSED = Usage(tokens=Tokens(input=M, estimated=True))
PRICING = {"inputCostPerMillionTokens": 1, "outputCostPerMillionTokens": 10}
SONNET = "claude-sonnet-4-5"  # 3 in, 0.30 cached, 3.75 written and 15 out; dearer for requests over 200,000


def agent(**settings):
    return Agent.model_validate({"type": "codex", **settings})


def test_the_first_source_that_knows_gives_the_cost():
    usage = Usage(tokens=TOKENS, reported_cost=7)
    assert cost_of(usage, agent(pricing=PRICING, costPerMillionTokens=2), SONNET) == Cost(96, "pricing")
    assert cost_of(usage, agent(costPerMillionTokens=2), SONNET) == Cost(30, "flat price")
    assert cost_of(usage, agent(), SONNET) == Cost(7, "reported by the CLI")
    assert cost_of(Usage(tokens=TOKENS), agent(), SONNET).source == "genai-prices"
    assert cost_of(Usage(tokens=TOKENS), agent(), "home-made") is None


def test_a_kind_of_token_may_have_its_own_price_even_zero():
    pricing = PRICING | {"cachedInputCostPerMillionTokens": 0, "cacheWriteCostPerMillionTokens": 2}
    assert cost_of(Usage(tokens=TOKENS), agent(pricing=pricing), None).dollars == 1 + 6 + 90


def test_a_long_conversation_is_not_priced_as_one_long_request():
    cost = cost_of(Usage(tokens=TOKENS), agent(), f"anthropic/{SONNET}")
    assert cost.dollars == pytest.approx(3 + 2 * 0.3 + 3 * 3.75 + 9 * 15)


def test_each_model_is_priced_apart_and_one_unknown_makes_the_sum_unknown():
    part = Tokens(input=M)
    usage = Usage(tokens=part + part, by_model={SONNET: part, "claude-haiku-4-5": part})
    assert cost_of(usage, agent(), SONNET).dollars == pytest.approx(3 + 1)
    assert (
        cost_of(Usage(tokens=part + part, by_model={SONNET: part, "home-made": part}), agent(), SONNET)
        is None
    )


def test_a_reported_zero_for_real_tokens_is_unknown():
    assert cost_of(Usage(tokens=TOKENS, reported_cost=0), agent(), "home-made") is None
    assert cost_of(Usage(tokens=Tokens(), reported_cost=0), agent(), None).dollars == 0


def test_tokens_guessed_from_text_take_only_the_flat_price():
    assert cost_of(GUESSED, agent(pricing=PRICING, costPerMillionTokens=2), SONNET) == Cost(
        2, "flat price", estimated=True, guessed=True
    )
    assert cost_of(GUESSED, agent(pricing=PRICING), SONNET) is None


def test_partial_usage_is_priced_and_marked():
    usage = Usage(tokens=Tokens(input=M)) + GUESSED
    assert cost_of(usage, agent(pricing=PRICING), None) == Cost(2, "pricing", True)


def test_only_what_is_certain_is_said_beforehand():
    assert can_be_priced(agent(model=SONNET)) is True
    assert can_be_priced(agent(model="home-made")) is False
    assert can_be_priced(agent()) is None
    assert can_be_priced(agent(type="opencode", model="local/home-made")) is None
    assert can_be_priced(agent(type="command")) is None


def listed(tokens, model, settings=(), **usage):
    return cost_of(
        Usage(tokens=tokens, by_model={model: tokens}, **usage), agent(**dict(settings)), model
    ).dollars


def test_a_long_request_takes_the_higher_tier_and_the_others_do_not():
    long, short = Tokens(input=300_000, output=1000), Tokens(input=100_000)
    requests = [(SONNET, long), (SONNET, short)]
    assert listed(long + short, SONNET, long_requests=requests) == pytest.approx(
        0.3 * 6 + 0.001 * 22.5 + 0.1 * 3
    )


def test_a_write_to_the_hour_cache_costs_more():
    assert listed(Tokens(cache_write=3 * M, hour_write=M), SONNET) == pytest.approx(2 * 3.75 + 6)


def test_prices_are_those_of_the_runs_day():
    tokens = Tokens(input=M)  # the price of o3 fell from $10 to $2 on 10 June 2025
    assert [listed(tokens, "o3", day=date(2025, month, 1)) for month in (6, 7)] == [10, 2]


def test_copilot_has_its_own_prices_unless_it_is_given_a_provider():
    tokens, model, copilot = Tokens(input=M), "claude-opus-4.8-fast", {"type": "copilot"}
    assert listed(tokens, model, copilot) == 10
    own_key = copilot | {"env": {"COPILOT_PROVIDER_BASE_URL": "http://localhost:1"}}
    assert (
        listed(tokens, model, own_key)
        == listed(tokens, model, copilot, seller="")
        == listed(tokens, model)
        != 10
    )


def test_a_forecast_prices_the_model_that_will_run():
    usage = Usage(tokens=Tokens(input=M), by_model={"claude-haiku-4-5": Tokens(input=M)}, reported_cost=1)
    assert cost_today(usage, agent(model=SONNET)).dollars == 3
    assert cost_today(usage, agent(model="home-made")) is None
