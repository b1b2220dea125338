"""A benchmark's runs as the figures count them: the one input of every summary."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, PlainSerializer

from loopscore.agents.cost import Cost, CostSource
from loopscore.measures.base import RuleInfo
from loopscore.measures.grading import Grade
from loopscore.records import AgentRecord, Hosts, Record, Scored
from loopscore.spec.models import Options
from loopscore.store import Attempt, Store
from loopscore.text import printable

Status = Literal["completed", "timeout", "crashed", "error", "pending", "skipped"]
SCORED: tuple[Status, ...] = ("completed", "timeout", "crashed")


class Spend(Record):
    """A sum of costs. `dollars` covers the `known` conversations only, and is None if none is."""

    dollars: float | None = 0
    known: int = 0
    unknown: int = 0
    estimated: bool = False

    @staticmethod
    def of(costs: Sequence[Cost | None]) -> "Spend":
        known = [cost for cost in costs if cost]
        return Spend(
            dollars=None if costs and not known else sum(cost.dollars for cost in known),
            known=len(known),
            unknown=len(costs) - len(known),
            estimated=any(cost.estimated for cost in known),
        )

    def __add__(self, other: "Spend") -> "Spend":
        known, unknown = self.known + other.known, self.unknown + other.unknown
        dollars = None if unknown and not known else (self.dollars or 0) + (other.dollars or 0)
        return Spend(
            dollars=dollars, known=known, unknown=unknown, estimated=self.estimated or other.estimated
        )


class Bill(Record):
    agents: Spend = Field(default_factory=Spend)
    judges: Spend = Field(default_factory=Spend)


class TokenCounts(Record):
    input: int
    cached_input: int
    cache_write: int
    output: int
    reasoning: int
    total: int
    estimated: bool


class Result(Record):
    """One run, and a row of summary.json. Figures are None where unknown, and unless it is SCORED."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    variant: str
    task: str
    repeat: int
    status: Status
    reused: bool = False  # its agent ran in an earlier invocation
    dir: str | None = None  # from the folder of summary.json
    message: Annotated[str, PlainSerializer(printable)] | None = None  # why it is an error, or crashed
    passed: bool | None = None
    passed_on_retry: bool = False
    failed_measures: list[str] = Field(default_factory=list)
    overall: float | None = None
    judge: float | None = None
    checks: float | None = None
    seconds: float | None = None
    cost: float | None = None
    cost_source: CostSource | None = None
    judge_cost: float | None = None
    lines: int | None = None
    complexity: int | None = None
    tokens: TokenCounts | None = None
    tool_calls: dict[str, int] | None = None
    hosts: Hosts | None = None
    unconfined: bool | None = None
    answer: Grade | None = None
    rules: dict[str, bool | None] = Field(default_factory=dict)  # whether each was kept
    check_results: dict[str, bool] = Field(default_factory=dict)
    failed_tests: list[str] = Field(default_factory=list)
    causes: list[str] = Field(default_factory=list)  # why it did not pass
    flags: list[str] = Field(default_factory=list)
    stale: list[str] = Field(default_factory=list)  # the inputs for which it is shown and not compared
    # The rest is not written out.
    todays_fingerprint: str = Field(default="", exclude=True)  # a stale run may be stored under another
    key: str = Field(default="", exclude=True)  # equal on both sides of --against when they share the run
    score_hash: str = Field(default="", exclude=True)
    estimated: list[str] = Field(default_factory=list, exclude=True)  # the figures that rest on an estimate
    attempt: Attempt | None = Field(default=None, exclude=True)
    agent: AgentRecord | None = Field(default=None, exclude=True)
    measures: list[Scored] = Field(default_factory=list, exclude=True)
    outdated: bool = Field(default=False, exclude=True)  # its score is by an earlier version of a measure
    habits: dict[str, list[str]] = Field(default_factory=dict, exclude=True)  # such as "ran": ["pytest"]

    @property
    def label(self) -> str:
        return f"{self.variant}/{self.task}/{self.repeat}"

    @property
    def is_scored(self) -> bool:
        return self.status in SCORED

    @property
    def was_judged(self) -> bool:
        return any(measure.result.usage for measure in self.measures)

    @property
    def overspent(self) -> bool:
        """Whether its timeout is one of money. A run that finished can be past a limit lowered since."""
        if self.status != "timeout" or not self.agent:
            return False
        conversation = self.agent.conversation
        finished_in_time = conversation.status != "timeout" and conversation.seconds <= (self.seconds or 0)
        return conversation.overspent or finished_in_time

    @property
    def mcp_calls(self) -> dict[str, int]:
        return {tool: count for tool, count in (self.tool_calls or {}).items() if "/" in tool}

    @property
    def price(self) -> float | None:
        """Of its agent and its judges together. None if either is unknown."""
        is_guess = self.cost and self.is_from_text("cost")
        if self.cost is None or is_guess or (self.judge_cost is None and self.was_judged):
            return None
        return self.cost + (self.judge_cost or 0)

    def is_from_text(self, figure: str) -> bool:
        """Whether it is guessed from the length of text, which gives far less than was used."""
        return figure in self.estimated and not (self.agent and self.agent.conversation.usage.counted)


def grouped(runs: Iterable[Result], by: Literal["variant", "task"]) -> defaultdict[str, list[Result]]:
    groups = defaultdict(list)
    for run in runs:
        groups[getattr(run, by)].append(run)
    return groups


@dataclass(frozen=True, slots=True)
class VariantInfo:
    name: str
    agent: str
    cmd: str
    model: str | None
    baseline: str | None  # None for a baseline, and for a variant that is new since the --against ref
    mcp_servers: tuple[str, ...] = ()
    skills: dict[str, str] = field(default_factory=dict)  # each name with its folder's
    at_ref: bool = False  # the --against side, named "<variant>@<ref>"


@dataclass(frozen=True, slots=True)
class TaskInfo:
    name: str
    bounds: tuple[float, float] | None  # the lowest and highest possible Overall; None without measures
    hard: bool = False  # a question that a search by name gets wrong


@dataclass(slots=True)
class Results:
    benchmark: str
    description: str | None
    options: Options
    store: Store
    variants: list[VariantInfo]
    tasks: list[TaskInfo]
    runs: list[Result]
    against: str | None = None
    rules: list[RuleInfo] = field(default_factory=list)
    spent: Bill = field(default_factory=Bill)  # every attempt at these runs, ever
    spent_now: Bill = field(default_factory=Bill)  # by this invocation
    notes: list[str] = field(default_factory=list)  # such as why runs were left pending
