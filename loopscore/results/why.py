"""Why runs did not pass: their causes, the tests that failed, and what the passing runs did instead."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import comb

from pydantic import Field

from loopscore.records import Record
from loopscore.results.rows import SCORED, Result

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
MOST_TESTS = 10
MOST_CONTRASTS, MOST_FOR_A_TASK = 15, 3
LEAST_GAP = 0.5  # between the shares of passing and of failing runs that did a thing


class RunGroup(Record):
    """A cause, a flag or a failed test, and the runs that have it."""

    name: str
    title: str
    task: str | None = None  # of a test
    runs: dict[str, list[str]]  # by variant, as `show` takes them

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
    scored = [run for run in runs if run.status in SCORED]
    failed = [run for run in scored if not run.passed]
    by_task: dict[str, list[Result]] = defaultdict(list)
    # A run that both sides of --against share is one piece of evidence.
    for run in {run.key or run.label: run for run in scored}.values():
        by_task[run.task].append(run)
    failures = Counter((run.task, test) for run in failed for test in run.failed_tests)
    tests = [
        _finding(test, test, (run for run in failed if run.task == task and test in run.failed_tests), task)
        for (task, test), _ in failures.most_common(MOST_TESTS)
    ]
    contrasts = [
        each for group in by_task.values() for each in _likeliest(_contrasts(group), MOST_FOR_A_TASK)
    ]
    return Why(
        causes=_findings(CAUSES, failed, lambda run: run.causes or ["other"]),
        tests=tests,
        contrasts=_likeliest(contrasts, MOST_CONTRASTS),
        flagged=_findings(FLAGS, [run for run in scored if run.passed], lambda run: run.flags),
    )


def _finding(name: str, title: str, runs: Iterable[Result], task: str | None = None) -> RunGroup:
    by_variant = defaultdict(list)
    for run in runs:
        by_variant[run.variant].append(run.label)
    return RunGroup(name=name, title=title, task=task, runs=by_variant)


def _findings(
    titles: Mapping[str, str], runs: Sequence[Result], names_of: Callable[[Result], list[str]]
) -> list[RunGroup]:
    found = (_finding(name, titles[name], (run for run in runs if name in names_of(run))) for name in titles)
    return [finding for finding in found if finding.runs]


def _contrasts(runs: Sequence[Result]) -> Iterator[Contrast]:
    for verb in dict.fromkeys(verb for run in runs if run.passed for verb in run.habits):
        passing, failing = ([r for r in runs if verb in r.habits and r.passed is x] for x in (True, False))
        good, bad = (
            Counter(what for run in side for what in run.habits[verb]) for side in (passing, failing)
        )
        for what, count in good.items() if failing else ():
            if count / len(passing) - bad[what] / len(failing) >= LEAST_GAP:
                yield Contrast(
                    task=passing[0].task,
                    habit=f"{verb} `{what}`" if what else verb,
                    passing=count,
                    of_passing=len(passing),
                    failing=bad[what],
                    of_failing=len(failing),
                    example=next(run.label for run in passing if what in run.habits[verb]),
                    counterexample=next(run.label for run in failing if what not in run.habits[verb]),
                )


def _likeliest(contrasts: Iterable[Contrast], most: int) -> list[Contrast]:
    return sorted(contrasts, key=lambda contrast: contrast.chance)[:most]
