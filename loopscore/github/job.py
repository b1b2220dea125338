"""The Action's inputs, and what one of its steps hands to the next."""

import contextlib
import glob
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from loopscore.api import load
from loopscore.errors import BadInput
from loopscore.github import workflow
from loopscore.plan.choices import Shard
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.discovery import find, is_benchmark, name_of
from loopscore.spec.models import SandboxMode
from loopscore.text import digest


class ActionInputs(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True)

    benchmarks: str
    variants: str = ""
    against: str | None = None
    fail_on: Literal["worse", "unproven"] | None = None
    max_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    rerun: Literal["stale", "failed"] | None = None
    shard: Shard | Literal["merge"] | None = None
    sandbox: SandboxMode | None = None
    keep_days: Annotated[int, Field(ge=1, le=100_000)] = 30
    copilot_job_token: Literal["true", "false"] = "false"  # as action.yml compares it
    comment: bool = True

    @classmethod
    def parse(cls, given: dict[str, str]) -> Self:
        present = {name: str(value).strip() for name, value in given.items() if str(value).strip()}
        try:
            return cls.model_validate(present)
        except ValidationError as error:
            first = error.errors()[0]
            message = first["msg"].removeprefix("Value error, ")
            raise BadInput(f'the input "{first["loc"][0]}": {message}') from None

    @field_validator("fail_on", "rerun", mode="before")
    @classmethod
    def _none(cls, given: object) -> object:
        return None if given == "none" else given

    @property
    def part(self) -> tuple[int, int] | None:
        return None if self.shard == "merge" else self.shard

    def files(self) -> list[Path]:
        named: dict[str, Path] = {}
        for pattern in filter(None, map(str.strip, re.split(r"[\n,]", self.benchmarks))):
            matches = sorted(filter(is_benchmark, map(Path, glob.glob(pattern, recursive=True))))
            if not (found := [find(pattern)] if find(pattern).is_file() else matches):
                raise BadInput(f'the input "benchmarks": "{pattern}" matches no benchmark file')
            for file in found:
                if not (first := named.setdefault(name_of(file), file)).samefile(file):
                    raise BadInput(f"{first} and {file} have one name, and would share one comment")
        if not named:
            raise BadInput('the input "benchmarks" names no benchmark')
        return list(named.values())


class ActionJob(BaseModel):
    inputs: ActionInputs
    files: list[Path]
    against: str | None
    token_variables: list[str]  # the names of those that hold a token
    folder: Path
    attempt: str  # of the workflow run, as "RUN.ATTEMPT"

    @staticmethod
    def home() -> Path:
        """The same on every runner, since a cache is restored only to the path it was saved from."""
        return Path(workflow.variable("RUNNER_TEMP"), "carried")

    @classmethod
    def load(cls) -> Self:
        return cls.model_validate_json((cls.home() / "job.json").read_bytes())

    def save(self) -> None:
        (self.folder / "job.json").write_text(self.model_dump_json())

    def benchmarks(self) -> list[Benchmark]:
        """Those that can be read. The step that runs them says what is wrong with the others."""
        found = []
        for file in self.files:
            with contextlib.suppress(BadInput):
                found.append(load(file))
        return found

    def needs_sandbox(self) -> bool:
        """Whether bubblewrap is to confine any run. A container, for one, does without it."""
        if self.inputs.shard == "merge":
            return False
        for benchmark in self.benchmarks():
            is_wanted = (self.inputs.sandbox or benchmark.file.options.sandbox) != "off"
            for task in benchmark.tasks:
                named = task.environment or benchmark.file.environment
                if (named and named.type == "bubblewrap") or (is_wanted and not named):
                    return True
        return False

    @property
    def subject(self) -> str:
        """Tells this use of the Action from others in the repository. Its shards have the same."""
        return digest(f"{workflow.working_directory()}\n{self.inputs.benchmarks}")[:8]

    @property
    def archives(self) -> Path:
        return self.folder / "archives"

    @property
    def reports(self) -> Path:
        """Only what this job wrote: an earlier summary may still lie in the store."""
        return self.folder / "reports"
