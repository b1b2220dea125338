"""The verifier of a Harbor task, with all else that its steps do in the container."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import Field

from loopscore.environments.container.block import filled_in, referred_to
from loopscore.environments.container.workspace import Contained
from loopscore.environments.layers import Overlay
from loopscore.environments.shell import SETUP_SECONDS, Shell
from loopscore.errors import RunError
from loopscore.files import remove
from loopscore.measures.base import Detail, FinishedRun, Inputs, Measure, Needs, Score
from loopscore.process import Exit, Log
from loopscore.records import Item, Measurement
from loopscore.spec.models import Files, Hosts, McpServer, Seconds, Section, Variables
from loopscore.text import fingerprint, one_line

MAX_OUTPUT_BYTES = 200_000
LOGS = ("logs", "logs/agent", "logs/artifacts", "logs/verifier")
REWARD_JSON, REWARD_TEXT = "/logs/verifier/reward.json", "/logs/verifier/reward.txt"
IN_BASH = 'exec "$(command -v bash || echo sh)" -c "$0"'  # which also takes a script with no #! line
ROUNDING = 1e-9

Rewards = dict[str, float]


class Healthcheck(Section):
    command: str
    interval: float = 5
    timeout: Seconds = 30
    start_period: float = 0
    retries: int = 3


class HarborStep(Section):
    """A task without steps is its own only step. Paths are folders of this machine."""

    name: str
    workdir: str | None = Field(None, description="Copied to the working folder. Its setup.sh is then run.")
    healthchecks: list[Healthcheck] = Field([])
    agent_timeout: Seconds | None = None
    solution: str | None = None
    solution_env: Variables = Field({})
    tests: list[str] = Field(min_length=1, description="Merged into /tests, where test.sh is run.")
    timeout: Seconds = 600
    user: str = ""
    env: Variables = Field({})
    only_hosts: Hosts | None = Field(None, description="All that the verifier reaches.")
    min_reward: Rewards = Field({}, description="Below any of these, the later steps are not taken.")

    def folders(self) -> dict[str, str]:
        named = {"workdir": self.workdir, "solution": self.solution}
        named |= {f"tests/{index}": folder for index, folder in enumerate(self.tests)}
        return {role: folder for role, folder in named.items() if folder}

    def lets_go_on(self, rewards: Mapping[str, float]) -> bool:
        return all(rewards.get(name, -math.inf) >= least for name, least in self.min_reward.items())


class HarborVerifier(Measure):
    """The `harbor` source of tasks writes this block."""

    steps: list[HarborStep] = Field(min_length=1)
    strategy: Literal["mean", "final"] = "mean"
    reward_range: tuple[float, float] = (0, 1)
    pass_at: float | None = None
    agent_hosts: Hosts | None = Field(None, description="All that the agent and the solution reach.")
    servers: dict[str, McpServer] = Field({}, description="Of the image, for the agent.")

    is_check = True
    scoring_keys = frozenset({"pass_at"})

    @property
    def title(self) -> str:
        return self.name or "Reward"

    @property
    def bounds(self) -> tuple[float, float]:
        return self.reward_range

    @property
    def has_solution(self) -> bool:
        return all(step.solution for step in self.steps)

    def needs(self) -> Needs:
        copies = {
            f"{n}/{role}": at for n, step in enumerate(self.steps) for role, at in step.folders().items()
        }
        names = {
            name for step in self.steps for env in (step.env, step.solution_env) for name in referred_to(env)
        }
        return Needs(Files.model_validate({"copy": copies}), " ".join(f"${name}" for name in sorted(names)))

    def decisive(self, inputs: Inputs) -> list[Any]:
        return [self._verifying(len(self.steps) - 1, inputs), self.strategy, self.reward_range]

    def bearing_on_the_agent(self, inputs: Inputs) -> list[Any]:
        """All that happens before the last step's verifier is part of a run's fingerprint."""
        *earlier, _ = numbers = range(len(self.steps))
        keys = {"healthchecks", "agent_timeout"} if earlier else {"healthchecks"}
        setting_up = (
            [self.steps[n].model_dump(include=keys), _digests(inputs, f"{n}/workdir")] for n in numbers
        )
        return [*setting_up, *(self._verifying(n, inputs) for n in earlier)]

    def _verifying(self, index: int, inputs: Inputs) -> list[Any]:
        settings = self.steps[index].model_dump(
            include={"timeout", "user", "env", "only_hosts", "min_reward"}
        )
        return [settings, _digests(inputs, f"{index}/tests"), inputs.variables]

    def take(self, run: FinishedRun) -> Measurement:
        rewards, found = list(run.rewards), Measurement(basis=fingerprint(self.decisive(run.inputs)))
        stage = StepWork(self, run.inputs, run.shell)
        has_stopped = rewards and not self.steps[len(rewards) - 1].lets_go_on(rewards[-1])
        if len(rewards) == len(self.steps) - 1 and not has_stopped:
            rewards.append(stage.verify(len(self.steps) - 1))
            found.output = stage.log.tail(MAX_OUTPUT_BYTES)
            if stage.workspace.is_unlike_agents and not self.is_enough(_overall(rewards[-1])):
                return _as_at_first(run, found.basis)
        # A step that the agent did not get to has earned nothing.
        earned = [*map(_overall, rewards), *[self.bounds[0]] * (len(self.steps) - len(rewards))]
        found.values["reward"] = earned[-1] if self.strategy == "final" else fmean(earned)
        for step, named in zip(self.steps, rewards, strict=False):
            prefix = f"{step.name}: " if len(self.steps) > 1 else ""
            found.items += (Item(name=f"{prefix}{name}", outcome=value) for name, value in named.items())
        found.items += (Item(name=step.name, outcome="not reached") for step in self.steps[len(rewards) :])
        return found

    def is_enough(self, reward: float) -> bool:
        return reward >= (self.bounds[1] if self.pass_at is None else self.pass_at) - ROUNDING

    def score(self, found: Measurement) -> Score:
        return Score(found.values["reward"], self.is_enough(found.values["reward"]))

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        outcomes = (
            each.outcome if isinstance(each.outcome, str) else f"{each.outcome:g}" for each in found.items
        )
        lines = (f"{each.name}: {outcome}" for each, outcome in zip(found.items, outcomes, strict=True))
        return [Detail(", ".join(lines), output or "No output.")]


@dataclass(frozen=True)
class StepWork:
    """Carries out the parts of steps, each named by its index."""

    verifier: HarborVerifier
    inputs: Inputs
    shell: Shell

    @property
    def workspace(self) -> Contained:
        if not isinstance(self.shell.workspace, Contained):
            raise RunError("a Harbor task's verifier needs a container as its environment")
        return self.shell.workspace

    @property
    def log(self) -> Log:
        return Log(self.workspace.folder.with_name("step"))

    def set_up(self, index: int) -> None:
        step = self.verifier.steps[index]
        self._upload(index, {}, "/", cleared=["/tests", "/solution"], removed=["/logs/verifier"])
        if step.workdir:
            self._upload(index, {"workdir": "."}, str(self.workspace.path))
            script = "[ ! -f setup.sh ] || bash ./setup.sh"
            if self._run(script, SETUP_SECONDS).code != 0:
                raise RunError(f'the setup.sh of the step "{step.name}" failed\n{self.log.tail()}')
        for check in step.healthchecks:
            self._await_health(check)

    def solve(self, index: int) -> None:
        """As in Harbor, its exit code does not count."""
        step = self.verifier.steps[index]
        self._upload(index, {"solution": "solution"}, "/")
        env = {"DEBIAN_FRONTEND": "noninteractive", **filled_in(step.solution_env, self.shell.env)}
        self._run("/solution/solve.sh", step.agent_timeout or SETUP_SECONDS, env, self.verifier.agent_hosts)

    def verify(self, index: int) -> Rewards:
        step, (low, high) = self.verifier.steps[index], self.verifier.bounds
        folders = {f"tests/{n}": "tests" for n in range(len(step.tests))}
        self._upload(index, folders, "/", cleared=["/tests"], removed=[REWARD_JSON, REWARD_TEXT])
        env = filled_in(step.env, self.shell.env)
        ended = self._run("/tests/test.sh", step.timeout, env, step.only_hosts, step.user)
        whose = f'the verifier of the step "{step.name}"' if len(self.verifier.steps) > 1 else "the verifier"
        try:
            if ended.code is None:
                raise ValueError(f"took more than {step.timeout:g} s")
            rewards = rewards_in(self.workspace.read(REWARD_JSON), self.workspace.read(REWARD_TEXT))
        except ValueError as problem:
            raise RunError(f"{whose} {problem}\n{self.log.tail()}".strip()) from None
        if not low <= (reward := _overall(rewards)) <= high:
            raise RunError(f'{whose} gave {reward:g}; put "rewardRange: [LOW, HIGH]" beside the key "harbor"')
        if not self.verifier.is_enough(reward) and step.only_hosts is None:
            self.shell.doubt("tests/test.sh", ended, self.log)
        return rewards

    def _await_health(self, check: Healthcheck) -> None:
        counts_from, failures = time.monotonic() + check.start_period, 0
        while self._run(check.command, check.timeout).code != 0:
            failures += 1 if time.monotonic() >= counts_from else 0
            if failures >= check.retries:
                raise RunError(f"the health check `{check.command}` failed\n{self.log.tail()}".strip())
            self._run(f"sleep {check.interval:g}", SETUP_SECONDS)  # programs only run while a command does

    def _upload(self, index: int, places: Mapping[str, str], folder: str, **clearing: Sequence[str]) -> None:
        """`places` says where in `folder` each of the step's own goes."""
        assert self.shell.access
        remove(staged := self.workspace.folder.with_name("upload"))
        staged.mkdir()
        for role, place in places.items():
            part = staged.with_name("part")
            Overlay(copies={part.name: self.inputs.setup.copies[f"{index}/{role}"]}).apply(part.parent)
            _merge(part, staged / place)
        for name in LOGS if folder == "/" else ():
            (staged / name).mkdir()
            (staged / name).chmod(0o777)
        self.workspace.start_for(["sh"], self.shell.access, self.shell.env)
        self.workspace.upload(staged, folder, **clearing)

    def _run(
        self,
        script: str,
        timeout: float,
        env: Mapping[str, str] | None = None,
        only_hosts: Sequence[str] | None = None,
        user: str | None = None,
    ) -> Exit:
        assert self.shell.access
        access = replace(self.shell.access, user=user)
        if only_hosts is not None:
            access = replace(access, network="closed", of_task=tuple(only_hosts))
        argv, variables = ["/bin/sh", "-c", IN_BASH, script], {**self.shell.env, **(env or {})}
        return self.workspace.run(argv, self.log, access=access, env=variables, timeout=timeout)


def rewards_in(as_json: str | None, as_text: str | None) -> Rewards:
    """Raises ValueError, with the end of a sentence about the verifier."""
    name, text = ("reward.txt", as_text) if as_json is None else ("reward.json", as_json)
    if text is None:
        raise ValueError("wrote neither reward.json nor reward.txt to /logs/verifier")
    try:
        found = float(text) if as_json is None else json.loads(text)
        named = found if isinstance(found, dict) else {"reward": found}
        if named and all(isinstance(each, int | float) and math.isfinite(each) for each in named.values()):
            return {key: float(value) for key, value in named.items()}
    except (ValueError, OverflowError, RecursionError):
        pass
    raise ValueError(f'wrote a {name} that holds no reward: "{one_line(text, 100)}"')


def _as_at_first(run: FinishedRun, basis: str | None) -> Measurement:
    """A failure proves nothing in a container that is not as its agent left it. The first result stands."""
    if attempt := run.attempt:
        for name in filter(re.compile(r"harbor-\w+\.json").fullmatch, attempt.files):
            found = attempt.read(name, Measurement)
            if found and found.basis == basis:
                return found.model_copy(update={"output": attempt.text(f"{name.removesuffix('json')}log")})
    raise RunError(
        "it fails, but its container could not be brought back as it was: the agent left programs running, "
        "or the entrypoint writes files. Redo the run with --fresh"
    )


def _overall(rewards: Mapping[str, float]) -> float:
    return rewards["reward"] if "reward" in rewards else fmean(rewards.values())


def _digests(inputs: Inputs, prefix: str) -> list[str]:
    return [source.digest for place, source in inputs.setup.copies.items() if place.startswith(prefix)]


def _merge(part: Path, target: Path) -> None:
    """Move a folder's content into another. A script still runs if Windows saved it."""
    target.mkdir(exist_ok=True)
    target.chmod(0o755)
    for path in part.iterdir():
        if path.is_dir() and not path.is_symlink():
            _merge(path, target / path.name)
            continue
        if path.suffix == ".sh" and not path.is_symlink():
            path.write_bytes(re.sub(rb"\A\xef\xbb\xbf|\r(?=\n)", b"", path.read_bytes()))
            path.chmod(0o755)
        remove(target / path.name)
        path.rename(target / path.name)
    part.rmdir()
