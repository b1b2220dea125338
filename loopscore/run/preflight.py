"""The last checks before money is spent. They look only at what is about to start."""

from collections.abc import Iterable, Sequence

from loopscore.agents import adapter_for
from loopscore.agents.cost import can_be_priced
from loopscore.agents.job import AgentSetup
from loopscore.errors import BadInput
from loopscore.plan.case import Case
from loopscore.plan.plan import Plan
from loopscore.results.gate import check_gate
from loopscore.results.ledger import Ledger, Work
from loopscore.run import delivery
from loopscore.run.budget import Payer, unknown_cost
from loopscore.run.machine import Machine


def check(machine: Machine, ledger: Ledger, works: Sequence[Work]) -> str | None:
    """Raises on what would go wrong. Returns a warning if runs will be unconfined."""
    plan, agents = ledger.plan, agents_to_start(works)
    for agent, payer in agents.items():
        is_limited = plan.max_cost is not None or (plan.options.max_cost_per_run and payer[1] == "agent")
        if is_limited and can_be_priced(agent.settings) is False:
            document, place = plan.places[agent]
            raise document.error_at(place, unknown_cost(payer))
    for obstacle in delivery.obstacles(plan, (work.run.case for work in works if work.reason)):
        raise obstacle
    on_this_system = {
        each for work in works if not _has_own_system(work.run.case) for each in work.run.case.agents
    }
    for agent in agents:
        # A plain command may be one that only the image has.
        if agent in on_this_system or agent.unset_secrets or adapter_for(agent.settings).can_be_probed:
            check_agent(machine, plan, agent)
    notice = check_environments(machine, plan, (work.run.case for work in works))
    check_gate(ledger)
    return notice


def check_agent(machine: Machine, plan: Plan, agent: AgentSetup) -> None:
    try:
        machine.check_agent(agent)
    except BadInput as error:
        document, place = plan.places[agent]
        raise document.placed(error, place) from None


def check_environments(machine: Machine, plan: Plan, cases: Iterable[Case]) -> str | None:
    benchmark, notices = plan.benchmark, []
    places = dict(zip((task.name for task in benchmark.tasks), benchmark.task_places, strict=True))
    for case in {id(case.environment): case for case in cases}.values():
        try:
            notices.append(machine.check_environment(case))
            # In a set of Harbor's, a task that cannot be built costs nothing, and holds up no other.
            if _has_own_system(case) and not case.verifier:
                machine.check_system(case)
        except BadInput as error:
            own = () if case.environment is benchmark.file.environment else places[case.task]
            place = (*own, "environment") if case.environment else ("options", "sandbox")
            raise benchmark.document.error_at(place, str(error)) from None
    return next(filter(None, notices), None)


def _has_own_system(case: Case) -> bool:
    return bool(case.environment and case.environment.has_own_system)


def agents_to_start(works: Sequence[Work]) -> dict[AgentSetup, Payer]:
    agents = {work.run.case.agent: (work.run.case.variant, "agent") for work in works if work.reason}
    for work in works:
        agents |= dict.fromkeys(work.run.case.judges_needed(work.attempt), (work.run.case.variant, "judge"))
    return agents
