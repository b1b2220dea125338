"""What a measure is: how a finished run is looked at, and what that is worth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from loopscore.agents.job import AgentSetup
from loopscore.environments.layers import LocalSource, Overlay
from loopscore.environments.shell import Shell
from loopscore.environments.workspace import Workspace
from loopscore.figures import number
from loopscore.measures.junit import Tests
from loopscore.records import Change, Measurement, Record, Scored
from loopscore.spec.models import Agent, Files, MeasureBlock
from loopscore.store import Attempt


class Score(NamedTuple):
    value: float | None  # None: it cannot be known for this run
    passed: bool  # False fails the run


class RuleInfo(Record):
    """A measure of what the agent did. It has a rate of its own, and stays out of Overall."""

    name: str
    required: bool = False
    part: str | None = None  # of the set-up, which `ablate` holds to it


class Detail(NamedTuple):
    """A part of what `show` and the page say of a measurement."""

    heading: str
    text: str = ""


@dataclass(frozen=True)
class Needs:
    """What a measure names in the benchmark. Its files are hashed, and hidden from the agent."""

    setup: Files = field(default_factory=Files.model_construct)
    command: str = ""  # may name files as {benchmarkDir}/path
    agent: Agent | None = None


@dataclass(frozen=True, eq=False)
class Inputs:
    """Its needs, found."""

    setup: Overlay = field(default_factory=Overlay)
    files: dict[str, LocalSource] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    agent: AgentSetup | None = None

    @property
    def digests(self) -> dict[str, str]:
        return {name: source.digest for name, source in self.files.items()}


@dataclass(frozen=True)
class FinishedRun:
    """What a measure is given."""

    answer: str  # the agent's last message
    attempt: Attempt | None  # has its transcript and patch; None under `verify`, where no agent ran
    prompts: Sequence[str]  # those that all variants have
    inputs: Inputs
    shell: Shell  # on the measure's own copy of the final workspace, if it needs one
    folder: Path  # {benchmarkDir}
    # The paths that tell its variant from the others, each with the file that the task has there, if any.
    private_paths: Callable[[], Mapping[str, Path | None]] = dict
    changes: Callable[[], Mapping[str, Change]] = dict  # by path: the agent's, or the solution's
    rewards: Sequence[Mapping[str, float]] = ()  # of the steps that were verified on the way

    @property
    def workspace(self) -> Workspace:
        return self.shell.workspace


class Measure(MeasureBlock):
    """A subclass's fields are the keys of its block. It needs `take` and `score`; the rest has defaults."""

    version: ClassVar[int] = 1  # raise it when `take` changes, and stored runs are measured again
    needs_workspace: ClassVar[bool] = True
    is_check: ClassVar[bool] = False  # `--rerun checks` takes it again
    scoring_keys: ClassVar[frozenset[str]] = frozenset()  # the fields that only `score` reads

    @property
    def title(self) -> str:
        return self.name or self.type.capitalize()

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest value of a score."""
        return 0, 1

    @property
    def rule(self) -> RuleInfo | None:
        return None

    @property
    def revision(self) -> int:
        """Its version, unless that changed nothing for this block."""
        return self.version

    @property
    def trusts_exit_code(self) -> bool:
        """Whether a command that exits with 0 passes it, though no test ran."""
        return False

    def needs(self) -> Needs:
        return Needs()

    def decisive(self, inputs: Inputs) -> list[Any]:
        """All that decides a measurement, as JSON data. While it stays the same, a stored one is used."""
        settings = self.model_dump(mode="json", exclude={"name", *self.scoring_keys})
        agent = inputs.agent and [inputs.agent.described, inputs.agent.context.describe()]
        return [settings, inputs.setup.describe(), inputs.digests, inputs.variables, agent]

    def take(self, run: FinishedRun) -> Measurement:
        """Raises RunError if it cannot measure, which makes the run an error and gives it no score."""
        raise NotImplementedError

    def from_record(self, attempt: Attempt, answer: str, prompts: Sequence[str]) -> Measurement | None:
        """What `take` would give, if that needs no process. Reports then need not wait for a run."""
        return None

    def score(self, found: Measurement) -> Score:
        raise NotImplementedError

    def all_tests(self, found: Measurement) -> Tests:
        """Of a measurement that has just been taken."""
        return {}

    def model_answer(self) -> str:
        """A last message that passes, for `verify`."""
        return ""

    @classmethod
    def outcome(cls, scored: Scored) -> str:
        return f"{'passed' if scored.passed else 'failed'}, {scored.value:g}"

    @classmethod
    def failed_tests(cls, found: Measurement) -> list[str]:
        return []

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        figures = ", ".join(f"{name} {value:g}" for name, value in found.values.items())
        parts = [Detail(figures, output)] if figures or output else []
        for item in found.items:
            outcome = item.outcome if isinstance(item.outcome, str) else number(item.outcome)
            parts.append(Detail(f"{outcome}: {item.name}", item.note))
        return parts
