"""Every type that is stored under a benchmark's results."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, model_validator
from pydantic.alias_generators import to_camel

from loopscore import migrations

FORMAT = 2  # the newest that can be read. A file carries the oldest format that can hold it.

AgentStatus = Literal["completed", "timeout", "crashed"]
Reason = Literal["new", "retry", "fresh", "failed", "stale", "timeout"]
Change = Literal["added", "edited", "removed"]
Stage = Literal["workspace", "agent", "score"]
Cause = Literal[
    "start",
    "options",
    "login",
    "rate_limit",
    "outage",
    "model",  # the provider does not know it
    "request",  # the provider turned it down for any other reason
    "mcp",
    "delivery",  # instructions, a skill or a plug-in did not reach the model
    "machine",  # a kill or a full disk, which the agent's work may or may not have caused
    "network",  # likewise
    "reply",
    "interrupt",
    "damage",
    "other",
]


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
    )


class Stored(Record):
    """A record that is a file of its own."""

    format: int = 1


class Tokens(Record):
    """Disjoint counts: no token is in two of them."""

    input: NonNegativeInt = 0
    cached_input: NonNegativeInt = 0
    cache_write: NonNegativeInt = 0
    output: NonNegativeInt = 0
    reasoning: NonNegativeInt = 0
    estimated: bool = False
    hour_write: NonNegativeInt = 0  # no further tokens: how many of `cache_write` are kept for an hour

    @property
    def prompt(self) -> int:
        return self.input + self.cached_input + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output + self.reasoning

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            input=self.input + other.input,
            cached_input=self.cached_input + other.cached_input,
            cache_write=self.cache_write + other.cache_write,
            output=self.output + other.output,
            reasoning=self.reasoning + other.reasoning,
            estimated=self.estimated or other.estimated,
            hour_write=self.hour_write + other.hour_write,
        )


class Usage(Record):
    """What a conversation consumed. Prices are applied when reporting, so they can be corrected later."""

    tokens: Tokens
    by_model: dict[str, Tokens] = Field(default_factory=dict)
    reported_cost: float | None = None
    partial: bool = False  # real counts, with some missing; the tokens are then marked estimated
    long_requests: list[tuple[str, Tokens]] = Field(default_factory=list)  # of `by_model`; they may cost more
    day: date | None = None  # whose prices apply
    seller: str | None = None  # whose price list applies, or "" for the model maker's

    def __add__(self, other: "Usage") -> "Usage":
        costs = [part.reported_cost for part in (self, other) if part.reported_cost is not None]
        tokens = self.tokens + other.tokens
        by_model = {
            model: self.by_model.get(model, Tokens()) + other.by_model.get(model, Tokens())
            for model in self.by_model | other.by_model
        }
        return Usage(
            tokens=tokens,
            by_model=by_model,
            reported_cost=sum(costs) if len(costs) == 2 else None,
            partial=tokens.estimated and any(part.counted for part in (self, other)),
            long_requests=self.long_requests + other.long_requests,
            day=self.day or other.day,
            seller=self.seller or other.seller,
        )

    @property
    def counted(self) -> bool:
        """Whether the tokens come from the CLI and not from the length of text."""
        return self.partial or not self.tokens.estimated


class Step(Record):
    """What a CLI does not show is None."""

    kind: Literal["user", "assistant", "tool", "compaction"]
    text: str  # of a tool call: its arguments
    tool: str | None = None  # a tool of an MCP server is "server/tool"
    command: str | None = None  # where the call ran a shell command
    output: str | None = None
    failed: bool | None = None
    time: datetime | None = None
    subagent: str | None = None  # None: the main agent took it
    tokens: Tokens | None = None  # of a request to the model, on the first step that came of it


class Transcript(Stored):
    """A conversation in one form for every CLI."""

    steps: list[Step]
    whole: bool = False  # every tool call is there; otherwise one that is absent may yet have been made


class Conversation(Record):
    """What an agent did, apart from changing files."""

    status: AgentStatus
    seconds: float
    usage: Usage
    answer: str = ""
    model: str | None = None  # the one that served
    message: str | None = None  # why it crashed or was stopped
    tool_calls: dict[str, int] = Field(default_factory=dict)  # a tool of an MCP server is "server/tool"
    skills_opened: list[str] | None = None  # None where the CLI does not show it
    skill_folders: list[str] = Field(default_factory=list)  # of those, which may not be their names
    overspent: bool = False  # its timeout was one of money
    failed_calls: dict[str, int] = Field(default_factory=dict)


class Sampling(Record):
    """How many runs were asked for, and of which tasks. A new one is a new look at the data."""

    model_config = ConfigDict(frozen=True)

    run_count: int
    stop_early: bool
    tasks: str  # a digest


class WorkspaceRecord(Stored):
    format: int = 2
    variant: str  # the names at the time, from which `plan` finds what an edited variant used to be
    task: str
    reason: Reason
    look: Annotated[Sampling, BeforeValidator(migrations.look)]
    limit: float  # seconds
    version: str | None  # of the agent's CLI
    programs: dict[str, str] = Field(default_factory=dict)  # a digest of each installed server or set-up tool
    path: str
    copied_at: int  # file-system time in nanoseconds, before which the agent changed nothing
    prepare_seconds: float | None = None
    cost_limit: float | None = None  # dollars
    started: datetime | None = None  # format 1 has neither this nor the invocation
    invocation: str | None = None
    private_paths: list[str] = Field(default_factory=list)  # what the variant's own `before` commands made
    tree: str | None = None  # a digest of what `prepare` made
    unconfined: bool | None = None  # 0.3 did not say


class Snapshot(Record):
    """What, beside the archive of changed files, turns the prepared tree into the final workspace.

    Paths are percent-encoded.
    """

    archive: str | None = None  # its SHA-256; None where no file was added or changed
    removed: list[str] = Field(default_factory=list)
    redacted: list[str] = Field(default_factory=list)
    too_deep: list[str] = Field(default_factory=list)  # deleted before scoring: no program could copy them


class Installs(Record):
    """What an agent changed outside its workspace, such as the packages in its home folder."""

    files: Snapshot
    deleted: list[str] = Field(default_factory=list)  # of the user's toolchains and caches
    replaced: list[str] = Field(default_factory=list)  # likewise, folders
    # In a container:
    holds_work: bool = False  # more than programs write of their own accord
    is_fleeting: bool = False  # programs were left running, or an entrypoint would write over the work


class Hosts(Record):
    reached: list[str] = Field(default_factory=list)
    refused: list[str] = Field(default_factory=list)


class ChangedFiles(Record):
    """Those of the diff, and lock files. Paths are percent-encoded."""

    paths: dict[str, Change]
    test_settings: list[str]
    packages: list[str]  # installed ones, edited by hand


class CodeSize(Record):
    added: int
    removed: int
    complexity: int | None
    files: ChangedFiles | None = None  # 0.3 kept no list


class AgentRecord(Stored):
    format: int = 2
    workspace: WorkspaceRecord
    conversation: Conversation
    snapshot: Snapshot
    code: CodeSize | None  # None where the changes could not be measured
    installs: Installs | None = None
    hosts: Hosts | None = None  # None where its network was not its own
    rewards: list[dict[str, float]] = Field(
        default_factory=list
    )  # of the steps that were verified on the way

    @property
    def limit(self) -> float:
        return self.workspace.limit

    @property
    def version(self) -> str | None:
        return self.workspace.version


class ErrorRecord(Stored):
    stage: Stage
    cause: Cause
    message: str
    usage: Usage | None = None
    measure: str | None = None  # the hash of the judge that the usage belongs to
    invocation: str | None = None


class Item(Record):
    """One of the things that a measure looked at: a test, a criterion or an expected line."""

    name: str
    outcome: str | float  # a word such as "missed", or a score from 0 to 1
    note: str = ""


class Measurement(Stored):
    """What a measure found. The points for it are given later, so changing them measures nothing again."""

    format: int = 2
    values: dict[str, float] = Field(default_factory=dict)
    items: list[Item] = Field(default_factory=list)
    usage: Usage | None = None  # of a model that was asked
    model: str | None = None
    basis: str | None = None  # a digest of what was asked, where a later measurement may fall back on this
    output: str = Field(default="", exclude=True)  # stored beside it, as a log
    # The pipeline fills in the rest.
    type: str = ""
    after_failed: bool = False  # `commands.after` had failed before it
    rebuilt_tree: bool = False  # taken on another prepared tree than the agent had
    invocation: str | None = None

    _migrated = model_validator(mode="before")(migrations.measurement)


class Scored(Record):
    """One measure's result, with the points that the benchmark gives for it."""

    name: str
    hash: str
    value: float | None  # None: a rule that cannot be known
    passed: bool
    result: Measurement


class ScoreRecord(Stored):
    format: int = 2
    measures: list[Scored]


class Request(Stored):
    """Decisions about which attempts count, written before any run so that a kill cannot undo half."""

    format: int = 2
    fresh: list[str] = Field(default_factory=list)
    failed: list[str] = Field(default_factory=list)
    limits: dict[str, float] = Field(default_factory=dict)  # by fingerprint: lower limits no longer count
    rechecked: dict[str, int | str] = Field(default_factory=dict)  # by run: a mark in its checks' hashes
    rechecks: int = 0  # format 1: that mark for all runs
    borrowed: dict[str, tuple[str, str]] = Field(default_factory=dict)  # by run: a benchmark and its attempt
    aliases: dict[str, str] = Field(default_factory=dict)  # a fingerprint to the one that 0.3 gave its runs


class Dispatch(Stored):
    """An attempt's agent was sent to a cluster."""

    address: str
