"""Made-up benchmarks, run and judged by the product's own code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from loopscore.results.allocation import allocate, trials_of
from loopscore.stats.contests import Contest
from loopscore.stats.looks import Look
from loopscore.stats.mixes import Mix, mixes
from loopscore.stats.trials import Sides, Trial, trials
from simulation.worlds import Chances, Draw, pass_or_fail


class Shown(NamedTuple):
    trials: list[Trial]  # one for each variant, at every look
    paid: int


@dataclass(frozen=True)
class Design:
    run_counts: Sequence[int]  # the user looks after each, then raises runCount to the next
    tasks: int = 30
    stop_early: bool = True
    margin: float | None = None
    baseline_runs: int = 0  # stored already, so not paid for

    def __str__(self) -> str:
        keys = {"runCount": ", ".join(map(str, self.run_counts)), "baselineRuns": self.baseline_runs}
        said = [f"{key} {value}" for key, value in (keys | {"margin": self.margin}).items() if value]
        tasks = f"{self.tasks} task{'s' * (self.tasks > 1)}"
        return "; ".join([tasks, *said, *(["stopEarly"] if self.stop_early else [])])

    def play(self, random: Random, chances: Sequence[Chances], draw: Draw = pass_or_fail) -> Shown:
        bounds = {str(task): (0.0, 1.0) for task in range(self.tasks)}
        made = {str(variant): {task: {} for task in bounds} for variant in range(len(chances))}
        shown, look = [], None

        def contests(look: Look) -> list[Contest]:
            sides = ((name, Sides(runs, made["0"], bounds)) for name, runs in made.items() if name != "0")
            return [
                Contest(name, "0", each, look, look, self.margin, self.baseline_runs) for name, each in sides
            ]

        def wanted(look: Look) -> list[tuple[str, str, int]]:
            if self.stop_early:
                return sorted({slot for slots in allocate(contests(look)).values() for slot in slots})
            repeats = range(1, look.run_count + 1)
            return [(v, t, n) for v in made for t in bounds for n in repeats if n not in made[v][t]]

        for count in self.run_counts:
            sizes = [(len(runs), len(made["0"][task])) for task, runs in made["1"].items()]
            look = look.then(count, self.stop_early, sizes) if look else Look(1, count, self.stop_early)
            while slots := wanted(look):
                for variant, task, repeat in slots:
                    made[variant][task][repeat] = draw(random, chances[int(variant)][int(task)])
            shown += trials_of(contests(look))
        paid_for = list(made.values())[1:] if self.baseline_runs else made.values()
        return Shown(shown, sum(len(runs) for own in paid_for for runs in own.values()))


def as_amounts(shown: Shown) -> Shown:
    """The same runs as a metric that has no bounds, and that does not steer the rounds."""
    family = [(replace(each.sides, bounds=None), replace(each.look, late=False)) for each in shown.trials]
    return Shown(trials(family), shown.paid)


def ablation(random: Random, tasks: int, runs: int, chance: Callable[[int, Mix], float]) -> Shown:
    """Of ten sections."""
    design = {str(task): mixes(str(random.random()), 10, runs) for task in range(tasks)}
    values = {
        task: {n: pass_or_fail(random, chance(int(task), mix)) for n, mix in enumerate(own, 1)}
        for task, own in design.items()
    }

    def side(part: int, has_it: bool) -> dict[str, dict[int, float]]:
        return {
            t: {n: x for n, x in own.items() if design[t][n - 1][part] == has_it} for t, own in values.items()
        }

    bounds, look = dict.fromkeys(design, (0.0, 1.0)), Look(1, runs, False)
    return Shown(
        trials([(Sides(side(n, True), side(n, False), bounds), look) for n in range(10)]), tasks * runs
    )


def rules(random: Random, tasks: int, runs: int, habits: Sequence[tuple[float, float]]) -> Shown:
    """`habits` are how often the baseline and the variant keep each rule."""
    bounds = {str(task): (0.0, 1.0) for task in range(tasks)}

    def sides(habit: tuple[float, float]) -> Iterator[dict[str, dict[int, float]]]:
        for chance in reversed(habit):
            yield {task: {n: pass_or_fail(random, chance) for n in range(runs)} for task in bounds}

    return Shown(
        trials([(Sides(*sides(each), bounds), Look(1, runs, False)) for each in habits]), tasks * runs
    )
