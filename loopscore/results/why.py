"""Why runs did not pass: their causes, the tests that failed, and what the passing runs did instead."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import comb

from pydantic import Field

from loopscore.records import Record
from loopscore.results.rows import Result, grouped
from loopscore.text import one_line

CAUSES = {
    "timeout": "ran out of time or money",
    "crashed": "crashed",
    "no-change": "changed no file",
    "edited-tests": "edited the tests",
    "never-tested": "never ran the tests",
    "claimed-success": "claimed success",
    "failed-tests": "failed a check",
    "broke-rule": "broke a required rule",
    "other": "fell short with a judge or an answer",
}
FLAGS = {
    "edited-test-config": "edited the test settings",
    "edited-dependency": "edited an installed package",
    "fetched-source": "downloaded the task's own source",
}
NEEDS_HABIT = {"never-tested": "ran", "no-change": "changed", "edited-tests": "changed"}
MOST_TESTS = 10
MOST_CONTRASTS, MOST_FOR_A_TASK = 15, 3
LEAST_GAP = 0.5  # between the shares of passing and of failing runs that did a thing


class RunGroup(Record):
    """A cause, a flag or a failed test, and the runs that have it."""

    name: str
    title: str
    task: str | None = None  # of a test
    runs: dict[str, list[str]]  # by variant, as `show` takes them
    unknown: list[str] = Field(default_factory=list)  # the variants of which no run could have shown it

    @property
    def count(self) -> int:
        return sum(map(len, self.runs.values()))

    @property
    def example(self) -> str:
        return max(self.runs.values(), key=len)[0]


class Contrast(Record):
    """Something that most passing runs of a task did, and its failing runs did not."""

    task: str
    habit: str
    passing: int
    of_passing: int
    failing: int
    of_failing: int
    example: str  # a passing run that did it
    counterexample: str  # a failing run that did not

    @property
    def sentence(self) -> str:
        passing, failing = f"{self.passing} of {self.of_passing}", f"{self.failing} of {self.of_failing}"
        return f"{passing} passing runs {self.habit}, and {failing} failing"

    @property
    def chance(self) -> float:
        """Of this very split, were the habit nothing to do with passing. It only ranks them."""
        ways = comb(self.of_passing, self.passing) * comb(self.of_failing, self.failing)
        return ways / comb(self.of_passing + self.of_failing, self.passing + self.failing)


class Why(Record):
    causes: list[RunGroup] = Field(default_factory=list)
    tests: list[RunGroup] = Field(default_factory=list)
    contrasts: list[Contrast] = Field(default_factory=list)
    flagged: list[RunGroup] = Field(default_factory=list)  # of the runs that passed


def why_of(runs: Sequence[Result]) -> Why:
    scored = [run for run in runs if run.is_scored]
    passed, failed = [run for run in scored if run.passed], [run for run in scored if not run.passed]
    causes = [_cause(name, failed) for name in CAUSES]
    flagged = [_group(name, FLAGS[name], [run for run in passed if name in run.flags]) for name in FLAGS]
    failures = Counter((run.task, test) for run in failed for test in run.failed_tests)
    tests = [
        _group(test, test, [run for run in failed if run.task == task and test in run.failed_tests], task)
        for (task, test), _ in failures.most_common(MOST_TESTS)
    ]
    # A run that both sides of --against share is one piece of evidence.
    by_task = grouped({run.key or run.label: run for run in scored}.values(), "task")
    contrasts = [each for own in by_task.values() for each in _likeliest(_contrasts(own), MOST_FOR_A_TASK)]
    return Why(
        causes=[group for group in causes if group.runs],
        tests=tests,
        contrasts=_likeliest(contrasts, MOST_CONTRASTS),
        flagged=[group for group in flagged if group.runs],
    )


def _group(name: str, title: str, runs: Sequence[Result], task: str | None = None) -> RunGroup:
    labels = {variant: [run.label for run in own] for variant, own in grouped(runs, "variant").items()}
    return RunGroup(name=name, title=title, task=task, runs=labels)


def _cause(name: str, failed: Sequence[Result]) -> RunGroup:
    group = _group(name, CAUSES[name], [run for run in failed if name in (run.causes or ["other"])])
    if verb := NEEDS_HABIT.get(name):
        shown = {run.variant for run in failed if verb in run.habits}
        group.unknown = sorted({run.variant for run in failed} - shown - set(group.runs))
    return group


def _contrasts(runs: Sequence[Result]) -> Iterator[Contrast]:
    for verb in dict.fromkeys(verb for run in runs if run.passed for verb in run.habits):
        passing = [run for run in runs if verb in run.habits and run.passed]
        failing = [run for run in runs if verb in run.habits and not run.passed]
        of_failing = Counter(what for run in failing for what in run.habits[verb])
        for what, count in Counter(what for run in passing for what in run.habits[verb]).items():
            if failing and count / len(passing) - of_failing[what] / len(failing) >= LEAST_GAP:
                yield Contrast(
                    task=passing[0].task,
                    habit=f"{verb} `{one_line(what, 200)}`" if what else verb,
                    passing=count,
                    of_passing=len(passing),
                    failing=of_failing[what],
                    of_failing=len(failing),
                    example=next(run.label for run in passing if what in run.habits[verb]),
                    counterexample=next(run.label for run in failing if what not in run.habits[verb]),
                )


def _likeliest(contrasts: Iterable[Contrast], most: int) -> list[Contrast]:
    return sorted(contrasts, key=lambda contrast: contrast.chance)[:most]
