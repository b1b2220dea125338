"""Why runs did not pass: their causes, the tests that failed, and what the passing runs did instead."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import comb

from pydantic import Field

from loopscore.records import Record
from loopscore.results.rows import Result, grouped
from loopscore.text import listing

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
MOST_TESTS, MOST_NAMED = 10, 4
MOST_CONTRASTS, MOST_FOR_A_TASK = 10, 3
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
    # A run that both sides of --against share is one piece of evidence.
    by_task = grouped({run.key or run.label: run for run in scored}.values(), "task")
    contrasts = [each for own in by_task.values() for each in _likeliest(_contrasts(own), MOST_FOR_A_TASK)]
    return Why(
        causes=[group for group in causes if group.runs],
        tests=sorted(_tests(scored), key=lambda group: -group.count)[:MOST_TESTS],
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


def _tests(scored: Sequence[Result]) -> Iterator[RunGroup]:
    """Those that failed in the very same runs, as after a broken import, count as one."""
    variants = {run.variant for run in scored}
    for task, runs in grouped(scored, "task").items():
        failures = ([] if run.passed else run.failed_tests for run in runs)
        for places, (test, *alike) in _by_holders(failures).items():
            title = f"{test} and {len(alike):,} more" if alike else test
            group = _group(test, title, [runs[place] for place in places], task)
            group.unknown = sorted(variants - {run.variant for run in runs})
            yield group


def _by_holders(lists: Iterable[Iterable[str]]) -> dict[tuple[int, ...], list[str]]:
    """The names in some lists, by the places of the lists that hold them."""
    holders, names = defaultdict(list), defaultdict(list)
    for place, each in enumerate(lists):
        for name in dict.fromkeys(each):
            holders[name].append(place)
    for name, places in holders.items():
        names[tuple(places)].append(name)
    return names


def _contrasts(runs: Sequence[Result]) -> Iterator[Contrast]:
    """Of one task. What the very same runs did is said together."""
    for verb in dict.fromkeys(verb for run in runs if run.passed for verb in run.habits):
        known = [run for run in runs if verb in run.habits]
        passing = {place for place, run in enumerate(known) if run.passed}
        failing = set(range(len(known))) - passing
        for places, things in _by_holders(run.habits[verb] for run in known).items() if failing else ():
            good, bad = passing.intersection(places), failing.intersection(places)
            if len(good) / len(passing) - len(bad) / len(failing) >= LEAST_GAP:
                yield Contrast(
                    task=known[0].task,
                    habit=f"{verb} {listing([f'`{each}`' for each in things if each], MOST_NAMED)}".strip(),
                    passing=len(good),
                    of_passing=len(passing),
                    failing=len(bad),
                    of_failing=len(failing),
                    example=known[min(good)].label,
                    counterexample=known[min(failing - bad)].label,
                )


def _likeliest(contrasts: Iterable[Contrast], most: int) -> list[Contrast]:
    return sorted(contrasts, key=lambda contrast: contrast.chance)[:most]
