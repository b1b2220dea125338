"""All that attempts have cost."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from loopscore.agents.cost import Cost, cost_of
from loopscore.plan.case import Case
from loopscore.records import Usage
from loopscore.results.rows import Bill, Spend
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
        found["agent"] = Payment("agent", cost, record.workspace.invocation)
    for measure, taken in attempt.paid_measurements().items():
        assert taken.usage
        found[measure] = Payment(
            "judge", judge_cost(case, measure, taken.usage, taken.model), taken.invocation
        )
    for index, error in enumerate(attempt.errors):
        role: Role = "judge" if error.measure else "agent"
        if error.usage and error.measure:
            cost = judge_cost(case, error.measure, error.usage, None)
        elif error.usage:
            cost = cost_of(error.usage, agent, agent.model)
        elif error.cause in ("interrupt", "damage") and (
            error.measure or (error.stage == "agent" and not record)
        ):
            cost = None
        else:
            continue
        found[f"error {index}"] = Payment(role, cost, error.invocation)
    return found


def bill_of(paid: Sequence[Payment]) -> Bill:
    agents, judges = (
        [payment.cost for payment in paid if payment.role == role] for role in ("agent", "judge")
    )
    return Bill(agents=Spend.of(agents), judges=Spend.of(judges))


def judge_cost(case: Case, measure: str, usage: Usage, model: str | None) -> Cost | None:
    # A judge whose criteria have since been edited has another hash, and the same prices.
    alike = (judge for judge in case.judges.values() if model and judge.settings.model == model)
    judge = case.judges.get(measure) or next(alike, None)
    settings = judge.settings if judge else Agent.model_construct()
    return cost_of(usage, settings, model or settings.model)
