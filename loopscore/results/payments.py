"""All that attempts have cost."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from loopscore.agents.cost import Cost, cost_of, cost_today
from loopscore.plan.case import Case, Run
from loopscore.records import AgentRecord, Usage
from loopscore.results.rows import Bill, Result, Spend
from loopscore.spec.models import Agent
from loopscore.store import Attempt

Role = Literal["agent", "judge"]


class Payment(NamedTuple):
    role: Role
    cost: Cost | None
    invocation: str | None


def payments(case: Case, attempt: Attempt) -> dict[str, Payment]:
    """By a name that stays the same as the attempt goes on."""
    agent, record, found = case.agent.settings, attempt.agent, {}
    if record:
        cost = cost_of(record.conversation.usage, agent, record.conversation.model)
        if cost and cost.guessed and record.conversation.status != "completed":
            cost = None
        found["agent"] = Payment("agent", cost, record.workspace.invocation)
    for measure, taken in attempt.paid_measurements().items():
        assert taken.usage
        cost = judge_cost(case, measure, taken.usage, taken.model)
        found[measure] = Payment("judge", cost, taken.invocation)
    for index, error in enumerate(attempt.errors):
        was_asking_a_model = error.measure or (error.stage == "agent" and not record)
        if error.usage and error.measure:
            cost = judge_cost(case, error.measure, error.usage, None)
        elif error.usage:
            cost = cost_of(error.usage, agent, agent.model)
        elif error.cause in ("interrupt", "damage") and was_asking_a_model:
            cost = None
        else:
            continue
        found[f"error {index}"] = Payment("judge" if error.measure else "agent", cost, error.invocation)
    return found


def forecast(case: Case, attempt: Attempt) -> list[Payment]:
    """What a run like this one would cost the case, whose model may since have changed."""
    found, settings = payments(case, attempt), case.agent.settings
    if attempt.agent and attempt.inputs.get("agent", {}).get("model") != case.agent.described.get("model"):
        found["agent"] = found["agent"]._replace(cost=cost_today(attempt.agent.conversation.usage, settings))
    return list(found.values())


def drop_guesses(runs: Sequence[Result]) -> None:
    """Tokens guessed from text are far too few. They stand only for a variant that can have no others."""
    counts = {run.variant for run in runs if run.agent and run.agent.conversation.usage.counted}
    for run in runs:
        is_guess = run.agent and not run.agent.conversation.usage.counted
        if is_guess and (run.variant in counts or run.status != "completed"):
            unknown = {"tokens", "cost"} & set(run.estimated)
            run.tokens, run.estimated = None, [name for name in run.estimated if name not in unknown]
            if "cost" in unknown:
                run.cost = run.cost_source = None


def cramped_by_cost(runs: Iterable[Run], attempts: Callable[[str], list[Attempt]]) -> dict[str, float]:
    """By variant: the highest maxCostPerRun that stopped one of its runs, and has been raised since."""
    found: dict[str, float] = {}
    for run in runs:
        for record in filter(None, (attempt.agent for attempt in attempts(run.key))):
            if record.conversation.overspent and (limit := _lower_limit(record, run.case)):
                found[run.case.variant] = max(limit, found.get(run.case.variant, 0))
    return found


def had_too_little(case: Case, cramped: dict[str, float], record: AgentRecord) -> bool:
    """All runs under such a limit are redone, since redoing only those that it stopped would flatter."""
    limit = _lower_limit(record, case)
    return bool(limit and (record.conversation.overspent or limit <= cramped.get(case.variant, 0)))


def _lower_limit(record: AgentRecord, case: Case) -> float | None:
    limit = record.workspace.cost_limit
    return limit if limit and limit < (case.cost_limit or math.inf) else None


def bill_of(paid: Sequence[Payment]) -> Bill:
    def spend(role: Role) -> Spend:
        costs = [payment.cost for payment in paid if payment.role == role]
        has_counts = any(cost and not cost.guessed for cost in costs)
        return Spend.of([None if cost and cost.guessed and has_counts else cost for cost in costs])

    return Bill(agents=spend("agent"), judges=spend("judge"))


def judge_cost(case: Case, measure: str, usage: Usage, model: str | None) -> Cost | None:
    # A judge whose criteria have since been edited has another hash, and the same prices.
    alike = (judge for judge in case.judges.values() if model and judge.settings.model == model)
    judge = case.judges.get(measure) or next(alike, None)
    settings = judge.settings if judge else Agent.model_construct()
    return cost_of(usage, settings, model or settings.model)
