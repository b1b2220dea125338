"""The shape of a benchmark file. Field descriptions become the JSON schema's editor help."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel, to_snake
from pydantic_core import PydanticCustomError

from loopscore.spec.scalars import Flags, Lines, Settings, SwitchOrNumber, Text
from loopscore.text import plain, suggest

DEFAULT_PARALLEL = 4
SYNONYMS = {"claudecode": "claude"}


def _inside_workspace(path: str) -> str:
    parsed = PurePosixPath(path)
    if parsed.is_absolute() or ".." in parsed.parts or path.startswith("~/"):
        raise ValueError(f'"{path}" leaves the workspace; use a relative path without ".."')
    return f"{parsed}{'/' * path.endswith('/')}"  # one spelling, so that ./a overrides a


def _one_line(name: str) -> str:
    if not name.strip() or name.splitlines() != [name] or plain(name) != name:
        raise ValueError(f"{name!r} must be one line of text")
    return name


def _variable(name: str) -> str:
    if not name or "=" in name:
        raise ValueError(f'"{name}" is not the name of a variable; write NAME: value')
    return name


def _variables(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if not re.fullmatch(r"[\w*?.\[\]!-]+", pattern):
            raise ValueError(f'"{pattern}" is not the name of a variable, or a glob such as NPM_*')
    return patterns


def _hosts(hosts: list[str]) -> list[str]:
    for host in hosts:
        found = re.fullmatch(r"(\*\.)?[\w.-]+|([\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d+)", host, re.ASCII)
        if not found or not 0 < int(found["port"] or 1) < 2**16:
            raise ValueError(f'"{host}" is not a host; write example.com, *.example.com or localhost:5432')
    return hosts


def _agent_type(name: str, info: ValidationInfo) -> str:
    name = SYNONYMS.get(name, name)
    if info.context and name not in info.context.agents:
        raise ValueError(f'unknown agent type "{name}"; {suggest(name, info.context.agents)}')
    return name


AgentType = Annotated[str, AfterValidator(_agent_type), Field(json_schema_extra={"enum": "agents"})]
WorkspacePath = Annotated[str, Field(min_length=1), AfterValidator(_inside_workspace)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_one_line)]
Variables = dict[Annotated[str, AfterValidator(_variable)], Text]
Seconds = Annotated[float, Field(gt=0, le=1_000_000)]
Dollars = Annotated[float, Field(ge=0)]
SandboxMode = Literal["auto", "required", "off"]
Network = Literal["open", "closed", "host"]
Hosts = Annotated[Lines, AfterValidator(_hosts)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        protected_namespaces=(),
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_keys_take_the_default(cls, data: Any) -> Any:
        if not isinstance(data, dict) or None not in data.values():
            return data
        optional = (field for field in cls.model_fields.values() if not field.is_required())
        defaults = {field.alias: field.default for field in optional}
        return {key: defaults.get(key) if value is None else value for key, value in data.items()}


class Pricing(Section):
    # A variant may give one price, and inherit the other.
    model_config = ConfigDict(json_schema_extra=lambda schema: schema.pop("required"))

    input_cost_per_million_tokens: Dollars
    output_cost_per_million_tokens: Dollars
    cached_input_cost_per_million_tokens: Dollars | None = None
    cache_write_cost_per_million_tokens: Dollars | None = None
    reasoning_cost_per_million_tokens: Dollars | None = None


class McpServer(Section):
    type: Literal["stdio", "local", "http", "streamable-http", "sse"] | None = Field(
        None, description="As in .mcp.json."
    )
    command: str | None = None
    args: list[str] = []
    env: Variables = {}
    url: str | None = None
    headers: dict[str, Text] = {}
    cwd: str | None = None
    timeout: int | None = Field(None, gt=0, description="Milliseconds for a call.")
    tools: list[str] = Field(["*"], description="Those that the model is offered.")


class Agent(Section):
    type: AgentType | None = None
    model: str | None = None
    cmd: str | None = Field(None, description="The executable.")
    args: list[str] = Field([], description="Added to the adapter's own arguments.")
    options: Flags = Field({}, description="camelCase key to --kebab-case flag; a list repeats the flag.")
    model_params: Flags = Field({}, alias="model_params", description="key to --key value.")
    pricing: Pricing | None = None
    cost_per_million_tokens: Dollars | None = Field(None, description="Flat price on the total.")
    env: Variables = {}
    mcp_servers: dict[str, McpServer] = {}
    instructions: str | None = Field(None, description="A file, put where this CLI reads its instructions.")
    skills: Lines = Field([], description="Skill folders, put where this CLI finds skills.")
    config: Settings = Field({}, description="Merged into the CLI's own settings.")
    inputs: Lines = Field([], description="Other files whose content should trigger a rerun.")

    @property
    def executable(self) -> str:
        return self.cmd or str(self.type)


class Commands(Section):
    prepare: Lines = Field([], description="Once per distinct repository and set-up.")
    before: Lines = Field([], description="In each run, before the agent.")
    after: Lines = Field([], description="In each run, between the agent and the measures.")


class RepoFile(Section):
    """A file or folder of the task's repository."""

    path: WorkspacePath
    ref: str | None = Field(None, description="Default: the task's ref.")


class Files(Section):
    remove: list[WorkspacePath] = Field([], description="Globs, removed first.")
    files: dict[WorkspacePath, Text] = Field({}, description="Destination to text.")
    copies: dict[WorkspacePath, str | RepoFile] = Field(
        {}, alias="copy", description="Destination to source."
    )


class Setup(Files):
    commands: Commands = Commands.model_construct()


class Solution(Files):
    command: str | None = None


class Repo(Section):
    path: str | None = None
    url: str | None = None
    ref: Annotated[str, Field(min_length=1)]
    subdir: WorkspacePath | None = Field(None, description="Only this folder becomes the workspace.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError('a repo needs either "path" or "url"')
        return self


class MeasureBlock(Section):
    type: str
    name: str | None = None


class EnvironmentBlock(Section):
    type: str


class TaskEntry(Section):
    """An entry under `tasks`: a task, or a source of tasks."""

    def tasks(self, folder: Path) -> Iterable["Task | Mapping[str, Any]"]:
        """`folder` holds the benchmark, and relative paths in the tasks start there."""
        raise NotImplementedError

    def supply(self, asker: "Asker") -> Iterable["Task | Mapping[str, Any]"]:
        """In place of `tasks`, for a source that needs more than the folder, or has more to say."""
        return self.tasks(asker.folder)


@dataclass(frozen=True)
class Kinds:
    """The plug-in tables. Validation gets them as its context."""

    agents: Collection[str]
    measures: Mapping[str, type[MeasureBlock]]
    environments: Mapping[str, type[EnvironmentBlock]]
    sources: Mapping[str, type[TaskEntry]]

    def class_for(self, base: type[Section], block: Mapping[str, Any]) -> type[Section]:
        """The class that reads a block which stands where `base` is expected."""
        if base is TaskEntry:
            keys = (key for key in block if to_snake(key) not in Task.model_fields and key in self.sources)
            return next((self.sources[key] for key in keys), Task)
        if base not in (MeasureBlock, EnvironmentBlock):
            return base
        what, table = (
            ("measure", self.measures) if base is MeasureBlock else ("environment", self.environments)
        )
        name = block.get("type", "container" if base is EnvironmentBlock else None)
        if not isinstance(name, str):
            raise ValueError(f'this {what} needs a "type": {", ".join(table)}')
        if name not in table:
            message = f'unknown {what} type "{name}"; {suggest(name, table)}'
            raise PydanticCustomError("unknown_type", "{message}", {"message": message})
        return table[name]


def plugged(base: type[Section]) -> BeforeValidator:
    """Has a block read by the class that the plug-in tables give for it."""

    def read(block: Any, info: ValidationInfo) -> Any:
        if not isinstance(block, dict):
            return block
        return info.context.class_for(base, block).model_validate(block, context=info.context)  # type: ignore[union-attr]

    return BeforeValidator(read)


AnyMeasure = Annotated[MeasureBlock, plugged(MeasureBlock)]
AnyEnvironment = Annotated[EnvironmentBlock, plugged(EnvironmentBlock)]


class Layer(Section):
    """What both a task and a variant may put into a run."""

    setup: Setup = Setup.model_construct()
    commands: Commands = Commands.model_construct()
    query: Lines = Field([], description="Text, or a list joined by newlines into one prompt.")
    follow_ups: Lines = Field([], description="Further turns of the same conversation.")


class VariantDefaults(Layer):
    agent: Agent = Agent.model_construct()
    baseline: str | None = Field(None, description="Overrides options.baseline.")


class Variant(VariantDefaults):
    name: Name


class Task(Layer, TaskEntry):
    name: Name
    repo: Repo | None = None
    timeout: Seconds | None = None
    solution: Solution | None = Field(None, description="For `loopscore verify` only.")
    measure: list[AnyMeasure] = Field([], description="Added to the benchmark's.")
    environment: AnyEnvironment | None = Field(None, description="In place of the benchmark's.")
    network: Network | None = Field(None, description="In place of options.network.")
    hosts: Hosts = Field([], description="Added to options.hosts.")

    def tasks(self, folder: Path) -> Iterable["Task"]:
        return [self]


class Options(Section):
    run_count: int = Field(3, ge=1, description="Runs per variant and task.")
    parallel: SwitchOrNumber = Field(True, description="false, true (4 at once) or a number.")
    output_dir: str = "./results"
    timeout: Seconds = Field(1800, description="Seconds per run.")
    baseline: str | None = Field(None, description="Default: the first variant.")
    max_cost: Dollars | None = Field(None, description="Dollars one invocation may spend, judge included.")
    max_cost_per_run: float | None = Field(None, gt=0, description="Dollars at which a run is stopped.")
    stop_early: bool = Field(False, description="Stop each variant once it is decided or hopeless.")
    baseline_runs: int = Field(0, ge=0, description="Runs per task for baselines, if more than runCount.")
    max_age: float = Field(30, gt=0, description="Days that the runs of two sides may be apart.")
    margin: float | None = Field(None, gt=0, description="The loss in Overall that would be no worse.")
    sandbox: SandboxMode = "required"
    readable: Lines = Field([], description="Further paths that the sandbox shows.")
    writable: Lines = Field([], description="Further paths that the sandbox may write.")
    pass_env: Annotated[Lines, AfterValidator(_variables)] = Field(
        [], description="Further variables that runs get: names or globs."
    )
    network: Network = Field("open", description="closed: only the agent's provider. host: this machine's.")
    hosts: Hosts = Field([], description="Further hosts that runs reach; host:port carries plain TCP.")

    @property
    def jobs(self) -> int:
        return DEFAULT_PARALLEL if self.parallel is True else max(1, int(self.parallel))


class BenchmarkFile(Section):
    schema_url: str | None = Field(None, alias="$schema")
    description: str | None = None
    options: Options = Options.model_construct()
    build: Lines = Field([], description="Runs beside the benchmark before planning.")
    variant_defaults: VariantDefaults = VariantDefaults.model_construct()
    variants: list[Variant] = Field(min_length=1)
    tasks: list[Annotated[TaskEntry, plugged(TaskEntry)]] = []
    measure: list[AnyMeasure] = []
    environment: AnyEnvironment | None = Field(None, description="Default: by options.sandbox.")


@dataclass(frozen=True)
class Asker:
    """The benchmark that asks a source for its tasks. The source adds to `withheld` and `notes`."""

    path: Path
    file: BenchmarkFile
    kinds: Kinds
    includers: tuple[Path, ...]
    withheld: list[Path]  # what no run may reach, such as a file of answers
    notes: list[str]  # for the user, such as keys that were ignored

    @property
    def folder(self) -> Path:
        return self.path.parent

    def resolve(self, text: str) -> Path:
        return Path(os.path.abspath(self.folder / os.path.expanduser(text)))
