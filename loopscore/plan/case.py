"""A case is a variant on a task, as plain data: all that its runs are given, and how they are measured."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from loopscore.agents import ADAPTERS
from loopscore.agents.cost import Cost
from loopscore.agents.job import AgentSetup
from loopscore.environments import ENVIRONMENTS
from loopscore.environments.access import Seal
from loopscore.environments.base import IMAGE, Environment
from loopscore.environments.layers import LocalSource, Recipe, ShellCommand
from loopscore.measures import MEASURES
from loopscore.measures.base import Inputs, Measure
from loopscore.measures.harbor import HarborVerifier
from loopscore.plan.former import Former
from loopscore.records import Measurement, Scored
from loopscore.secrets import without_credentials
from loopscore.sources import SOURCES
from loopscore.spec.models import EnvironmentBlock, Kinds, MeasureBlock, plugged
from loopscore.store import Attempt, key_of
from loopscore.text import fingerprint

KINDS = Kinds(ADAPTERS, MEASURES, ENVIRONMENTS, SOURCES)


@dataclass(frozen=True, eq=False)
class PlannedMeasure:
    measure: Annotated[Measure, plugged(MeasureBlock)]
    inputs: Inputs
    decisive: list[Any]
    named_variables: Sequence[str] = ()  # that its check or judge is given, secrets included
    former: list[Any] | None = None  # what 0.3 took to be decisive, if that differs
    hash: str = ""  # of what decides its measurement; its name, points and thresholds only decide the score
    first_hash: str = ""  # at version 1, as 0.3 measured it

    def hashed(self, after: str | None, recheck: int | str) -> "PlannedMeasure":
        measure, described = self.measure, list(self.decisive)
        if measure.is_check:
            described.append(recheck)
        version = [{"version": measure.revision}] if measure.revision > 1 else []
        last = [{"after": after}] if measure.needs_workspace and after is not None else []
        return replace(
            self, hash=fingerprint([*described, *version, *last]), first_hash=fingerprint([*described, *last])
        )

    def scored(self, found: Measurement) -> Scored:
        value, passed = self.measure.score(found)
        return Scored(
            name=without_credentials(self.measure.title),
            hash=self.hash,
            value=value,
            passed=passed,
            result=found,
        )

    def stored_in(self, attempt: Attempt) -> Measurement | None:
        return attempt.measurement(self.measure.type, self.hash)


def verifier_among(measures: Sequence[PlannedMeasure]) -> HarborVerifier | None:
    return next((each.measure for each in measures if isinstance(each.measure, HarborVerifier)), None)


@dataclass(frozen=True)
class Blinding:
    """What a judge may know of a case, and what would tell it the variant."""

    prompts: Sequence[str]  # those that all variants have
    task_only: Recipe  # the workspace before any variant is laid over it
    files: Sequence[str]  # those that the variant lays down, and some other does not
    removals: Sequence[str]  # likewise


@dataclass(frozen=True, eq=False)
class Case:
    variant: str
    task: str
    project: Path
    folder: Path  # its measures' {benchmarkDir}
    environment: Annotated[Environment, plugged(EnvironmentBlock)] | None  # None: the seal decides
    seal: Seal
    recipe: Recipe
    before: Sequence[ShellCommand]
    agent: AgentSetup
    prompts: Sequence[str]
    timeout: float
    command_files: Sequence[LocalSource]  # what `prepare` and `before` use, where it is
    after: Sequence[ShellCommand]
    after_files: Sequence[LocalSource]
    after_digest: str
    measures: Sequence[PlannedMeasure]
    blinding: Blinding
    variables: dict[str, str]  # the values that it is hashed with, for a worker to use
    named_variables: Sequence[str]  # that its agent is given, secrets included
    after_variables: Sequence[str]  # likewise for `after`
    programs: dict[str, str]  # a digest of each installed one that it starts: a change makes its runs stale
    inputs: dict[str, Any]  # all that the fingerprint covers
    fingerprint: str
    former: Former
    cost_limit: float | None = None  # dollars for one run of its agent

    @cached_property
    def verifier(self) -> PlannedMeasure | None:
        """A Harbor task's, which also sets its steps up."""
        return next((each for each in self.measures if isinstance(each.measure, HarborVerifier)), None)

    @property
    def named_by_task(self) -> tuple[str, ...]:
        """The hosts and URLs that a Harbor task opens to its agent."""
        harbor = verifier_among(self.measures)
        urls = (server.url for server in harbor.servers.values() if server.url) if harbor else ()
        return (*((harbor and harbor.agent_hosts) or ()), *urls)

    def has_other_images(self, attempt: Attempt) -> bool:
        """A change redoes a run. Their versions are not in its key, since a report needs no images."""
        then = attempt.agent.workspace.programs if attempt.agent else {}
        return any(
            name.startswith(IMAGE) and then.get(name, now) != now for name, now in self.programs.items()
        )

    def costs_too_much(self, cost: Cost | None) -> bool:
        return bool(cost and not cost.guessed and self.cost_limit and cost.dollars > self.cost_limit + 1e-9)

    def stored_under(self, key: str, recheck: int | str = 0, as_before: Container[int] = ()) -> "Case":
        """With the fingerprint that its runs have in a store, and its measures' hashes to match.

        `as_before` numbers the measures that keep the hash that 0.3 gave them.
        """
        after = None if key == self.former.fingerprint else self.after_digest  # in 0.3 the key covered it
        measures = (
            replace(each, decisive=each.former) if each.former and number in as_before else each
            for number, each in enumerate(self.measures)
        )
        return replace(self, fingerprint=key, measures=[each.hashed(after, recheck) for each in measures])

    @cached_property
    def score_hash(self) -> str:
        points = (each.measure.model_dump(include=set(each.measure.scoring_keys)) for each in self.measures)
        pairs = zip(self.measures, points, strict=True)
        return fingerprint([[each.measure.title, each.hash, keys] for each, keys in pairs])

    @cached_property
    def first_score_hash(self) -> str:
        """Reports show such a score until `run` has measured again."""
        return replace(
            self, measures=[replace(each, hash=each.first_hash) for each in self.measures]
        ).score_hash

    @cached_property
    def judges(self) -> dict[str, AgentSetup]:
        """The agents that its measures ask, by the measure's hash."""
        return {each.hash: each.inputs.agent for each in self.measures if each.inputs.agent}

    @property
    def agents(self) -> list[AgentSetup]:
        return [self.agent, *self.judges.values()]

    def judges_needed(self, attempt: Attempt | None) -> list[AgentSetup]:
        missing = (
            each for each in self.measures if each.inputs.agent and not (attempt and each.stored_in(attempt))
        )
        return [self.judges[each.hash] for each in missing]


@dataclass(frozen=True, slots=True)
class Run:
    case: Case
    repeat: int
    selected: bool = True

    @property
    def key(self) -> str:
        return key_of(self.case.fingerprint, self.repeat)

    @property
    def label(self) -> str:
        return f"{self.case.variant}/{self.case.task}/{self.repeat}"
