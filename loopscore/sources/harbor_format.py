"""Harbor's task.toml, as far as it bears on a run. Harbor ignores keys that it does not know, as do these."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from loopscore.errors import BadInput

NetworkMode = Literal["public", "no-network", "allowlist"]


class Phase(BaseModel, coerce_numbers_to_str=True):
    """[agent], [verifier] or [solution]."""

    timeout_sec: float | None = None
    user: str | None = None
    env: dict[str, str] = {}
    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] = []
    environment_mode: str = "shared"
    environment: dict[str, Any] | None = None

    def over(self, other: "Phase") -> "Phase":
        """A step's, with the task's for what it leaves out."""
        return other.model_copy(update=self.model_dump(exclude_unset=True) | {"env": other.env | self.env})


class Probe(BaseModel):
    command: str
    interval_sec: float = 5
    timeout_sec: float = 30
    start_period_sec: float = 0
    retries: int = 3


class TaskServer(BaseModel):
    name: str
    transport: str = "sse"
    url: str | None = None
    command: str | None = None
    args: list[str] = []
    headers: dict[str, str] = {}


class Setting(BaseModel, coerce_numbers_to_str=True):
    """[environment]."""

    docker_image: str | None = None
    build_timeout_sec: float = 600
    os: str = "linux"
    cpus: float | None = None
    memory_mb: int | None = None
    memory: str | None = None
    gpus: int = 0
    tpu: dict[str, Any] | None = None
    workdir: str | None = None
    env: dict[str, str] = {}
    mcp_servers: list[TaskServer] = []
    skills_dir: str | None = None
    healthcheck: Probe | None = None
    allow_internet: bool = True
    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] = []

    def only_hosts(self, phase: Phase) -> list[str] | None:
        """All that a phase reaches. None: anything."""
        rules = phase if phase.network_mode else self
        mode = rules.network_mode or ("public" if self.allow_internet else "no-network")
        return {"public": None, "no-network": [], "allowlist": rules.allowed_hosts}[mode]


class TaskStep(BaseModel):
    name: str
    agent: Phase = Phase()
    verifier: Phase = Phase()
    min_reward: float | dict[str, float] = {}
    healthcheck: Probe | None = None


class TaskFile(BaseModel):
    environment: Setting = Setting()
    agent: Phase = Phase()
    verifier: Phase = Phase()
    solution: Phase = Phase()
    steps: list[TaskStep] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"

    def envs(self) -> list[dict[str, str]]:
        phases = (self.verifier, self.solution, *(step.verifier for step in self.steps))
        return [self.environment.env, *(phase.env for phase in phases)]


def read_task_file(file: Path) -> TaskFile:
    text = text_of(file)
    try:
        return TaskFile.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{file}: {error}") from None
    except ValidationError as failure:
        first = failure.errors()[0]
        keys, at = [step for step in first["loc"] if isinstance(step, str) and step.isidentifier()], 0
        for key in keys:
            found = re.compile(rf"^[^#\n]*?\b{key}\s*[]=.]", re.MULTILINE).search(text, at)
            at = found.start() if found else at
        line = text.count("\n", 0, at) + 1
        raise BadInput(f'{file}:{line}: "{".".join(keys)}": {first["msg"]}') from None


def text_of(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{file}:{line}: {error.reason}; save the file as UTF-8 text") from None
    if "\0" in text:
        raise BadInput(f"{file}:1: this is not UTF-8 text; save it as that")
    return text
