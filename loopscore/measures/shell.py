"""The shell check: a command whose exit code, and whose test report, score the workspace."""

import collections
import contextlib
import socket
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from loopscore.assertions import cut
from loopscore.environments.layers import ShellCommand
from loopscore.environments.scratch import scratch
from loopscore.measures import junit, settings
from loopscore.measures.base import Detail, FinishedRun, Inputs, Measure, Needs, Score
from loopscore.measures.junit import Tests
from loopscore.measures.paths import TESTS
from loopscore.measures.reporting import Reports, deciding_pytests
from loopscore.process import Log
from loopscore.records import Change, Item, Measurement
from loopscore.spec.models import Files, Seconds, WorkspacePath
from loopscore.spec.scalars import Lines
from loopscore.store import unique_name
from loopscore.text import listing, plural

MAX_OUTPUT_BYTES = 200_000
MAX_READ_BYTES = 20_000_000  # of a check that failed, in search of its assertion
MOST_TESTS = 200  # that are named in a measurement

_recent_ports: collections.deque[int] = collections.deque(maxlen=500)
_choosing_port = threading.Lock()


def _glob(pattern: str) -> str:
    if pattern == "." or any("**" in part != "**" for part in pattern.split("/")):
        raise ValueError(f'"{pattern}" is not a glob; write "**/x.xml" for any depth')
    return pattern


class Checked(Measurement):
    tests: Tests = Field(default_factory=dict, exclude=True)  # all of them, which only `verify` needs


class ShellMeasure(Measure):
    command: Annotated[str, Field(min_length=1)]
    score_if_passes: float = 1
    score_if_fails: float = 0
    setup: Files = Field(Files.model_construct(), description="Arrives after the agent has gone.")
    timeout: Seconds = 300
    exclusive: bool = Field(False, description="Never beside another exclusive check.")
    junit: Annotated[WorkspacePath, AfterValidator(_glob)] | None = Field(
        None, description="The test report that the command writes, or a glob. pytest needs none."
    )
    must_pass: Lines = Field([], description="Globs on the class and name of tests. A skip is no pass.")
    keep_settings: bool = Field(
        False, description="Leave the agent's test settings, though hidden files come."
    )

    version = 2
    is_check = True
    scoring_keys = frozenset({"score_if_passes", "score_if_fails"})

    @property
    def title(self) -> str:
        return self.name or self.command.strip()

    @property
    def bounds(self) -> tuple[float, float]:
        points = (self.score_if_passes, self.score_if_fails)
        return min(points), max(points)

    @property
    def reads_tests(self) -> bool:
        return bool(self.junit or self.must_pass or deciding_pytests(self.command))

    @property
    def puts_back_settings(self) -> bool:
        brings_files = self.setup.files or self.setup.copies or "{benchmarkDir}/" in self.command
        return bool(brings_files) and not self.keep_settings

    @property
    def revision(self) -> int:
        return self.version if self.reads_tests or self.puts_back_settings else 1

    @property
    def trusts_exit_code(self) -> bool:
        return not self.reads_tests and self.score_if_passes > self.score_if_fails

    def needs(self) -> Needs:
        return Needs(self.setup, self.command)

    def decisive(self, inputs: Inputs) -> list[Any]:
        hidden = inputs.setup.describe()
        plain = [self.command, float(self.timeout), self.exclusive, hidden, inputs.digests, inputs.variables]
        further = self.model_dump(include={"junit", "must_pass", "keep_settings"}, exclude_defaults=True)
        return [*plain, further] if further else plain

    def take(self, run: FinishedRun) -> Measurement:
        folder, image, put_back = run.workspace.folder, run.workspace.image, []
        assert image and run.shell.access
        if self.puts_back_settings:
            put_back = settings.put_back(run.changes(), image.tree.root, folder)
        if put_back and any(path in TESTS for path in (*self.setup.files, *self.setup.copies)):
            settings.drop_dependants(run.changes(), put_back, image.tree.root, folder)
        run.inputs.setup.apply(folder)
        log, outbox = Log(folder.parent / "check"), folder.parent / f"tests-{unique_name()}"
        outbox.mkdir()
        reports = Reports(self.command, [self.junit] if self.junit else [], folder, outbox)
        with scratch("exclusive check") if self.exclusive else contextlib.nullcontext():
            env = {**run.shell.env, "PORT": str(_free_port()), **reports.variables(run.shell.env)}
            shell = replace(run.shell, env=env, access=run.shell.access.writing(outbox))
            ended = shell.run(ShellCommand(reports.command, run.folder), log, self.timeout)
        found = Checked(values={"seconds": ended.seconds})
        remarks = [f"Test settings were put back first: {listing(put_back)}."] if put_back else []
        if ended.code is None:
            remarks.append(f"It timed out after {self.timeout:g} s.")
        else:
            found.values["exitCode"] = ended.code
            remarks += self._add_tests(found, reports, run)
        output = (
            log.tail(MAX_OUTPUT_BYTES) if ended.code == 0 else cut(log.tail(MAX_READ_BYTES), MAX_OUTPUT_BYTES)
        )
        found.output = "\n".join([output, *remarks]).strip()
        return found

    def _add_tests(self, found: Checked, reports: Reports, run: FinishedRun) -> list[str]:
        """Returns why the check fails, whatever its exit code."""
        try:
            tests, unreadable = reports.read(), None
        except ValueError as error:
            tests, unreadable = {}, str(error)
        counts = collections.Counter(test.outcome for test in tests.values())
        found.values |= {outcome: counts[outcome] for outcome in junit.BEST_FIRST if tests}
        wanting = {name: "failed" for name, test in tests.items() if test.outcome == "failed"}
        wanting |= dict.fromkeys(_skipped_by_the_code(tests, run.changes()), "skipped")
        wanting |= dict(junit.unmet(self.must_pass, tests)) if tests else {}
        is_binding = reports.are_due or bool(self.must_pass)
        if is_binding or found.values["exitCode"]:
            found.items = [
                Item(name=name, outcome=outcome, note=tests[name].note if name in tests else "")
                for name, outcome in list(wanting.items())[:MOST_TESTS]
            ]
        found.tests = tests
        if not is_binding or (counts["passed"] and not wanting):
            return []
        found.values["unmet"] = 1
        if wanting:
            return [f"{plural(len(wanting), 'test')} did not pass: {listing(list(wanting))}."]
        unnamed = not (tests or reports.are_due)
        advice = '; "mustPass" needs a report, which "junit" names' if unnamed else ""
        return [f"No test is known to have run: {unreadable}." if unreadable else f"No test ran{advice}."]

    def score(self, found: Measurement) -> Score:
        is_met = found.values.get("exitCode") == 0 and not found.values.get("unmet")
        earned = self.score_if_passes if is_met else self.score_if_fails
        return Score(earned, earned == self.bounds[1])

    def all_tests(self, found: Measurement) -> Tests:
        return found.tests if isinstance(found, Checked) else {}

    @classmethod
    def failed_tests(cls, found: Measurement) -> list[str]:
        return [item.name for item in found.items]

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        code = found.values.get("exitCode")
        ending = "timed out" if code is None else f"exit code {code:g}"
        counts = (f"{count:,.0f} {name}" for name in junit.BEST_FIRST if (count := found.values.get(name)))
        tests = (Detail(f"{item.outcome}: {item.name}", item.note) for item in found.items)
        return [Detail(", ".join([ending, *counts]), output or "No output."), *tests]


def _skipped_by_the_code(tests: Tests, changes: Mapping[str, Change]) -> Iterator[str]:
    """pytest says where a skip was asked for. The code under test has no business asking."""
    sources = [f"/{path}" for path in changes if path.endswith(".py") and path not in TESTS]
    for name, test in tests.items():
        if test.outcome == "skipped" and any(source in test.note for source in sources):
            yield name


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
