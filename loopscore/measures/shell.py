"""The shell check: a command whose exit code scores the workspace."""

import collections
import contextlib
import socket
import threading
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from loopscore.environments.layers import ShellCommand
from loopscore.environments.scratch import scratch
from loopscore.measures.base import Detail, FinishedRun, Inputs, Measure, Needs, Score
from loopscore.process import Log
from loopscore.records import Measurement
from loopscore.spec.models import Files, Seconds

MAX_OUTPUT_BYTES = 200_000

_recent_ports: collections.deque[int] = collections.deque(maxlen=500)
_choosing_port = threading.Lock()


class ShellMeasure(Measure):
    command: Annotated[str, Field(min_length=1)]
    score_if_passes: float = 1
    score_if_fails: float = 0
    setup: Files = Field(Files.model_construct(), description="Arrives after the agent has gone.")
    timeout: Seconds = 300
    exclusive: bool = Field(False, description="Never beside another exclusive check.")

    is_check = True
    scoring_keys = frozenset({"score_if_passes", "score_if_fails"})

    @property
    def title(self) -> str:
        return self.name or self.command.strip()

    @property
    def bounds(self) -> tuple[float, float]:
        points = (self.score_if_passes, self.score_if_fails)
        return min(points), max(points)

    def needs(self) -> Needs:
        return Needs(self.setup, self.command)

    def decisive(self, inputs: Inputs) -> list[Any]:
        hidden = inputs.setup.describe()
        return [self.command, float(self.timeout), self.exclusive, hidden, inputs.digests, inputs.variables]

    def take(self, run: FinishedRun) -> Measurement:
        run.inputs.setup.apply(run.workspace.folder)
        log = Log(run.workspace.folder.parent / "check")
        with scratch("exclusive check") if self.exclusive else contextlib.nullcontext():
            shell = replace(run.shell, env={**run.shell.env, "PORT": str(_free_port())})
            ended = shell.run(ShellCommand(self.command, run.folder), log, self.timeout)
        values, output = {"seconds": ended.seconds}, log.tail(MAX_OUTPUT_BYTES)
        if ended.code is None:
            return Measurement(
                values=values, output=f"{output}\nIt timed out after {self.timeout:g} s.".strip()
            )
        return Measurement(values=values | {"exitCode": ended.code}, output=output)

    def score(self, found: Measurement) -> Score:
        earned = self.score_if_passes if found.values.get("exitCode") == 0 else self.score_if_fails
        return Score(earned, earned == self.bounds[1])

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        code = found.values.get("exitCode")
        return [Detail("timed out" if code is None else f"exit code {code:g}", output or "No output.")]


def _free_port() -> int:
    # The kernel may offer a port again before the check that was given it has started listening.
    with _choosing_port:
        while True:
            with socket.socket() as probe:
                probe.bind(("", 0))
                port: int = probe.getsockname()[1]
            if port not in _recent_ports:
                _recent_ports.append(port)
                return port
