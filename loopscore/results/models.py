"""summary.json: the one record from which every report is drawn. What is unknown is None."""

import os
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from loopscore.agents.cost import CostSource
from loopscore.errors import BadInput
from loopscore.measures.base import RuleInfo
from loopscore.measures.grading import Grade
from loopscore.records import Record, Stored
from loopscore.results.rows import Bill, Result
from loopscore.results.why import Why
from loopscore.text import one_line

Verdict = Literal["better", "worse", "equivalent", "noWorse", "unchanged", "inconclusive", "withheld"]


class Figures(Record):
    """Means per scored run, tasks weighted equally, and counts of runs."""

    runs: int
    errors: int
    pending: int
    timeouts: int
    crashes: int
    passed: int
    passed_on_retry: int
    overall: float | None
    judge: float | None
    checks: float | None
    pass_rate: float | None
    pass_at_k: float | None
    pass_all_k: float | None
    seconds: float | None
    tokens: float | None
    lines: float | None
    complexity: float | None
    cost: float | None
    cost_per_pass: float | None = None
    judge_cost: float | None
    answer: Grade | None
    rules: dict[str, float | None] = Field(default_factory=dict)  # the share of runs that kept each
    check_rates: dict[str, float | None] = Field(default_factory=dict)
    mcp_calls: dict[str, int]
    estimated: list[str]  # the figures that rest on tokens estimated from text
    partial: dict[str, int]  # the figures that only some runs have, and how many do


class VariantSummary(Figures):
    name: str
    agent: str
    model: str | None  # the one that served
    asked_model: str | None = None
    failed_mcp_calls: dict[str, int] = Field(default_factory=dict)
    baseline: str | None
    at_ref: bool
    new: bool
    versions: list[str]
    cost_sources: list[CostSource]
    mcp_servers: list[str]
    skills_opened: dict[str, int | None]  # in how many runs; None where the CLI does not show it
    prepare_seconds: float | None
    first_run: datetime | None
    last_run: datetime | None
    hard: Figures | None = None  # over the hard questions, if it has any
    easy: Figures | None = None  # and over the other questions


class TaskSummary(Record):
    name: str
    always: Literal["passes", "fails"] | None  # in every run of every variant
    variants: dict[str, Figures]
    hard: bool = False  # a question that a search by name gets wrong

    @property
    def is_question(self) -> bool:
        return any(figures.answer for figures in self.variants.values())


class Estimate(Record):
    verdict: Verdict
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    level: float | None = None  # the p-value that a verdict needed


class Comparison(Estimate):
    variant: str
    baseline: str
    metric: str
    relative: float | None = None  # as a share of the baseline's tokens, cost or seconds
    relative_low: float | None = None
    relative_high: float | None = None
    floor: float | None = None  # with a margin: a difference below this is ruled out, one-sided
    similar_low: float | None = None  # the interval for tasks like these
    similar_high: float | None = None
    required: bool = False  # the metric is a required rule
    look: int = 1
    rested: int = 0  # tasks that stopEarly stopped running, since they never varied
    estimated: bool = False
    left_out: int = 0  # scored runs that the difference does not rest on
    detectable: float | None = None
    more_runs: int | None = None
    more_dollars: float | None = None
    at_most: bool = False  # stopEarly may start fewer than more_runs
    run_count_needed: int | None = None
    reason: str | None = None  # why it is withheld, or has no figures
    tasks: dict[str, Estimate] = Field(default_factory=dict)  # on overall only


class Counts(Record):
    """A run that both sides of --against share counts once."""

    scored: int
    reused: int
    errors: int
    pending: int
    skipped: int


class Remark(Record):
    """A note, with what the reports need to place it. A note without one is a warning about all runs."""

    text: str
    runs: dict[str, str] = Field(default_factory=dict)  # those it is about, as filters of the page's list
    warns: bool = True  # it may undermine the decision, so it stands beside it

    @staticmethod
    def on(variant: str, text: str, *, warns: bool = True, **filters: str) -> "Remark":
        return Remark(text=one_line(text), runs={"variant": variant, **filters}, warns=warns)


class Decision(Record):
    variant: str
    reason: str
    certainty: str | None = None


class PastFigures(Record):
    name: str
    runs: int
    overall: float | None
    pass_rate: float | None
    cost: float | None
    estimated: list[str] = Field(default_factory=list)
    partial: dict[str, int] = Field(default_factory=dict)


class PastComparison(Estimate):
    variant: str
    baseline: str
    rules: dict[str, Verdict] = Field(default_factory=dict)


class PastVerdict(Stored):
    """What a report once said."""

    date: datetime
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False  # tracked files differed from the commit
    against: str | None
    verdict: Verdict | Literal["new", "none"]
    decision: Decision | None
    headline: list[str]
    variants: list[PastFigures]
    comparisons: list[PastComparison]  # on Overall


class Summary(Stored):
    benchmark: str
    description: str | None
    baseline: str | None
    against: str | None
    verdict: Verdict | Literal["new", "none"]
    withheld: bool
    decision: Decision | None = None
    headline: list[str]
    gate: str | None = None  # with --fail-on: why it failed, or what it could have caught
    ceiling: str | None = None  # says that the baseline passes nearly every question; it opens the headline
    notes: list[str]
    remarks: list[Remark] = Field(default_factory=list)
    margin: float | None
    k: int
    counts: Counts
    spent: Bill
    spent_now: Bill
    variants: list[VariantSummary]
    comparisons: list[Comparison]
    tasks: list[TaskSummary]
    runs: list[Result]
    rules: list[RuleInfo] = Field(default_factory=list)
    why: Why = Field(default_factory=Why)
    history: list[PastVerdict] = Field(default_factory=list)  # oldest first, ending in this report
    exit_code: int = 0  # of the command that wrote it
    folder: Path | None = Field(default=None, exclude=True)  # where the reports are

    def on(self, metric: str) -> dict[str, Comparison]:
        """By variant."""
        return {found.variant: found for found in self.comparisons if found.metric == metric}


def read_summary(path: Path) -> Summary:
    try:
        return Summary.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise BadInput(f"{os.path.relpath(path)} does not exist; run the benchmark first") from None
    except (OSError, ValidationError):
        message = f"{os.path.relpath(path)} is not a readable summary; `loopscore report` writes it again"
        raise BadInput(message) from None
