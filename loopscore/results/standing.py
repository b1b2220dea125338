"""Which of a run's attempts counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from loopscore.agents.cost import cost_of
from loopscore.plan.case import Case
from loopscore.records import AgentRecord, Reason, ScoreRecord
from loopscore.store import Attempt

STARTS_OVER: tuple[Reason, ...] = ("fresh", "stale")


@dataclass(slots=True)
class Standing:
    attempts: list[Attempt]
    counted: Attempt | None = None  # the first finished one: a retry of a failure never replaces it
    retries: list[Attempt] = field(default_factory=list)
    latest: Attempt | None = None  # the last one, if it did not finish and still matters
    owed: Reason | None = None  # why nothing counts yet

    @property
    def finished(self) -> list[Attempt]:
        return [self.counted, *self.retries] if self.counted else []


def stand(
    own: Sequence[Attempt],
    loan: Attempt | None = None,
    since: str = "",
    least_limit: float = 0,
    is_outgrown: Callable[[AgentRecord], bool] = lambda _: False,
) -> Standing:
    """`loan` is another benchmark's attempt. Those named before `since`, or given less time, do not count."""
    attempts = sorted([*own, loan], key=lambda attempt: attempt.name) if loan else list(own)
    standing, outgrown = Standing(attempts), False
    for attempt in attempts:
        if attempt.name < since or not (record := attempt.agent):
            continue
        counted, reason = standing.counted, record.workspace.reason
        if record.limit < least_limit or is_outgrown(record):
            outgrown = True
        elif counted and attempt is loan:
            if counted.agent and _made_with(counted.agent) != _made_with(
                record
            ):  # borrowed for --rerun stale
                standing.counted, standing.retries = attempt, []
        elif counted and reason == "failed":
            standing.retries.append(attempt)
        elif counted in (None, loan) or reason in STARTS_OVER:
            standing.counted, standing.retries = attempt, []
    if standing.counted is None:
        if own and own[-1].name > since and not own[-1].agent:
            standing.latest = own[-1]
        standing.owed = "timeout" if outgrown else "fresh" if since else "retry" if own else "new"
    return standing


def _made_with(record: AgentRecord) -> tuple[str | None, dict[str, str]]:
    return record.version, record.workspace.programs


def timed_out(attempt: Attempt, case: Case | None) -> bool:
    """Or would have, under the case's limits of time and money."""
    assert attempt.agent
    conversation = attempt.agent.conversation
    if conversation.status == "timeout" or not case:
        return conversation.status == "timeout"
    cost = cost_of(conversation.usage, case.agent.settings, conversation.model) if case.cost_limit else None
    return conversation.seconds > case.timeout or case.costs_too_much(cost)


def passed(attempt: Attempt, score: ScoreRecord, case: Case | None) -> bool:
    assert attempt.agent
    completed = attempt.agent.conversation.status == "completed" and not timed_out(attempt, case)
    return completed and all(measure.passed for measure in score.measures)
