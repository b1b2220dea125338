"""How often the verdicts are wrong and how often they find a real difference, on seeded made-up runs.

Usage: python measurements/verdicts.py [BENCHMARKS PER ROW]
It prints the tables of docs/verdicts.md, and fails if a promise is broken by more than chance explains.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from math import sqrt
from pathlib import Path
from random import Random
from statistics import fmean

from loopscore.records import AgentRecord, Sampling, WorkspaceRecord
from loopscore.results.models import Comparison
from loopscore.results.rows import Result, Results, TaskInfo, VariantInfo
from loopscore.results.verdicts import compare, is_settled
from loopscore.spec.models import Options
from loopscore.store import Attempt, Store

Draw = Callable[[Random, float, bool], float]  # from a task's ease (0 to 1) and whether it is the baseline
PROMISE = 0.05
TOP_UPS = (3, 5, 10, 20, 40)


def pass_rates(baseline: float, others: float) -> Draw:
    return lambda random, ease, is_baseline: random.random() < (baseline if is_baseline else others)


ALIKE: dict[str, tuple[str, Draw]] = {
    "Pass/fail": ("overall", lambda random, ease, _: random.random() < ease),
    "Continuous": ("overall", lambda random, ease, _: random.betavariate(6 * ease, 6 * (1 - ease))),
    "Two clusters": (
        "overall",
        lambda random, ease, _: random.uniform(0, 0.1) + 0.9 * (random.random() < ease),
    ),
    "Heavy-tailed": ("seconds", lambda random, ease, _: random.lognormvariate(-3 * ease, 1.5)),
}


@cache
def agent(look: Sampling) -> AgentRecord:
    """As much of an agent's record as a verdict on Overall or time reads."""
    return AgentRecord.model_construct(workspace=WorkspaceRecord.model_construct(look=look, version=None))


@dataclass(frozen=True)
class Design:
    run_counts: Sequence[int]  # the user looks after each, then raises runCount to the next
    tasks: int = 1
    variants: int = 2
    stop_early: bool = False
    margin: float | None = None

    def __str__(self) -> str:
        runs = ", ".join(map(str, self.run_counts))
        return f"{runs} | {self.tasks} | {self.variants} | {'on' if self.stop_early else 'off'}"

    def looks(self, random: Random, draw: Draw, metric: str) -> Iterator[tuple[list[Comparison], int]]:
        """One benchmark: the comparisons that each look shows, and the rounds made so far."""
        ease = {f"t{task}": random.uniform(0.1, 0.9) for task in range(self.tasks)}
        variants = [
            VariantInfo(f"v{n}", "command", "", None, "v0" if n else None) for n in range(self.variants)
        ]
        tasks = [TaskInfo(name, (0, 1)) for name in ease]
        cells = [(variant, task) for task in ease for variant in variants]
        runs: list[Result] = []
        for run_count in self.run_counts:
            options = Options(runCount=run_count, stopEarly=self.stop_early, margin=self.margin)
            results = Results("simulated", None, options, Store(Path()), variants, tasks, runs)
            record = agent(Sampling(run_count=run_count, stop_early=self.stop_early, tasks="all"))
            for repeat in range(len(runs) // len(cells) + 1, run_count + 1):
                new = [
                    Result(
                        variant=v.name,
                        task=task,
                        repeat=repeat,
                        key=f"{v.name}{task}-{repeat}",
                        status="pending",
                    )
                    for v, task in cells
                ]
                runs += new
                if self.stop_early and is_settled(results):
                    del runs[-len(new) :]
                    break
                for run, (variant, task) in zip(new, cells, strict=True):
                    run.status, run.agent, run.attempt = (
                        "completed",
                        record,
                        Attempt(results.store, "", f"{repeat:04}"),
                    )
                    run.seconds = float(draw(random, ease[task], not variant.baseline))
                    # An early stop is decided on Overall, so it is made to follow the time.
                    run.overall = run.seconds if metric == "overall" else 1 / (1 + run.seconds)
            yield compare(results, [metric]), len(runs) // len(cells)

    def simulate(self, draw: Draw, count: int, metric: str = "overall") -> list[tuple[list[Comparison], int]]:
        """For each of `count` benchmarks, every comparison ever shown, and the rounds made."""
        random = Random(f"{self} {metric}")
        benchmarks = (list(self.looks(random, draw, metric)) for _ in range(count))
        return [([each for shown, _ in looks for each in shown], looks[-1][1]) for looks in benchmarks]

    def share(self, draw: Draw, count: int, verdicts: Sequence[str], metric: str = "overall") -> float:
        benchmarks = self.simulate(draw, count, metric)
        return fmean(any(each.verdict in verdicts for each in shown) for shown, _ in benchmarks)


def table(title: str, *columns: str) -> None:
    names = ("runCount", "Tasks", "Variants", "stopEarly", *columns)
    print(f"\n### {title}\n\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(f'{c:.1%}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)


def false_verdicts(count: int) -> Iterator[float]:
    table("False better or worse", *ALIKE)
    for design in (
        Design([1], tasks=50),
        Design([3], tasks=15, variants=3),
        Design([4]),
        Design([5], tasks=4, variants=6),
        Design([12]),
        Design([20], tasks=3, variants=4),
        Design([40]),
        Design([5], tasks=20, stop_early=True),
        Design([10], variants=6, stop_early=True),
        Design([40], stop_early=True),
        Design(TOP_UPS),
        Design(TOP_UPS[:3], tasks=5, variants=3),
        Design(TOP_UPS[2:], stop_early=True),
    ):
        shares = [design.share(draw, count, ("better", "worse"), metric) for metric, draw in ALIKE.values()]
        row(design, *shares)
        yield from shares


def false_equivalence(count: int) -> Iterator[float]:
    def rare_zero(random: Random, ease: float, is_baseline: bool) -> float:
        return random.uniform(0.99, 1) * (is_baseline or random.random() > 0.1 / 0.995)

    def lower(random: Random, ease: float, is_baseline: bool) -> float:
        return random.random() < ease - 0.1 * (not is_baseline)

    truths = {"1.0 against 0.9": pass_rates(1, 0.9), "Unequal tasks": lower, "A rare zero": rare_zero}
    table("False equivalent", *truths)
    for design in (
        Design([5], margin=0.1),
        Design([40], margin=0.1),
        Design([10], tasks=20, margin=0.1),
        Design([10], tasks=5, variants=4, margin=0.1),
        Design([20], tasks=5, stop_early=True, margin=0.1),
        Design(TOP_UPS, tasks=3, margin=0.1),
    ):
        shares = [design.share(draw, count, ("equivalent",)) for draw in truths.values()]
        row(design, *shares)
        yield from shares


def power(count: int) -> Iterator[bool]:
    table("Power", "True pass rates", "Found", "Mean runs", "Interval holds the truth")
    for baseline, others, design, goal in (
        (0.3, 0.8, Design([10]), 0),
        (0.3, 0.8, Design([20]), 0.75),
        (0.3, 0.8, Design([40], stop_early=True), 0.95),
        (0.2, 0.9, Design([40], stop_early=True), 0.95),
        (0.5, 0.7, Design([3], tasks=15), 0),
        (0.5, 0.7, Design([10], tasks=15), 0),
        (0.5, 0.5, Design([40], stop_early=True), 0),
    ):
        benchmarks = design.simulate(pass_rates(baseline, others), count)
        found = fmean(shown[0].verdict == "better" for shown, _ in benchmarks)
        rounds = fmean(rounds for _, rounds in benchmarks)
        held = fmean(shown[0].low <= others - baseline <= shown[0].high for shown, _ in benchmarks)
        row(design, f"{baseline} against {others}", found, f"{rounds:.1f}", held)
        yield found >= goal and not (goal and design.stop_early and rounds > design.run_counts[-1] / 2)


def main(count: int = 1000) -> int:
    error = sqrt(PROMISE * (1 - PROMISE) / count)
    print(f"{count:,} benchmarks a figure; the standard error at 5% is {error:.1%}.")
    goals = list(power(count))
    wrong = [*false_verdicts(count), *false_equivalence(count)]
    return 0 if all(goals) and max(wrong) <= PROMISE + 3 * error else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
