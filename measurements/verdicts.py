"""What a decision costs and how often it is wrong, on seeded made-up runs.

Usage: python measurements/verdicts.py [BENCHMARKS PER FIGURE] [TABLE…]
It prints the tables of docs/verdicts.md, and fails if a goal or promise is missed by more than chance.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from math import ceil, sqrt
from random import Random
from statistics import fmean

from simulation import released, worlds
from simulation.designs import Design, Shown, ablation, as_amounts, rules
from simulation.worlds import World, apart, both_ways, flat, moved, two_fixed, typical, unequal

from loopscore.stats.power import PRIOR_VARIANCE, smallest_drop

PROMISE, POWER = 0.05, 0.8
DIFFERS, NO_WORSE = ("better", "worse"), ("noWorse", "equivalent", "better")
SEEDS = Random(0)
Benchmark = Callable[[Random], Shown]


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(f'{c:.1%}' if isinstance(c, float) else str(c) for c in cells)} |", flush=True)


def error(share: float, count: int) -> float:
    return sqrt(share * (1 - share) / count)


def seeded(count: int) -> Iterator[Random]:
    return (Random(SEEDS.random()) for _ in range(count))


def played(design: Design, world: World, draw: worlds.Draw = worlds.pass_or_fail) -> Benchmark:
    return lambda random: design.play(random, world(random, design.tasks), draw)


def share(benchmark: Benchmark, count: int, outcomes: tuple[str, ...], among: slice = slice(None)) -> float:
    """Of the benchmarks that ever show one of these outcomes."""
    shown = (benchmark(random).trials[among] for random in seeded(count))
    return fmean(any(trial.outcome in outcomes for trial in each) for each in shown)


def runs_for_power(
    attempt: Callable[[Random, int], tuple[bool, int]], size: int, step: int, count: int
) -> float:
    """Mean paid runs, on the line between the two sizes whose power lies on either side of 80%."""

    @cache
    def measured(size: int) -> tuple[float, float]:
        found, paid = zip(*(attempt(random, size) for random in seeded(count)), strict=True)
        return fmean(found), fmean(paid)

    while measured(size)[0] < POWER:
        size += step
    while size > step and measured(size - step)[0] >= POWER:
        size -= step
    (low, few), (high, many) = measured(size - step) if size > step else (0, 0), measured(size)
    return few + (many - few) * (POWER - low) / (high - low)


def sections(random: Random, runs: int, acts: Callable[..., float], gain: float, tasks: int = 30) -> Shown:
    """The first two of ten sections bring the gain, or a share of it, as `acts` says."""
    base = typical(random, tasks)
    shift = worlds.shift_for(base, fmean(base) + gain)
    return ablation(random, tasks, runs, lambda task, mix: worlds.shifted(base[task], shift * acts(*mix[:2])))


def costs(count: int) -> Iterator[bool]:
    table("Paid runs for 80% power", "Decision", "0.3", "Now", "Goal")

    def today(design: Design, world: World, random: Random, size: int) -> tuple[bool, int]:
        shown = played(replace(design, run_counts=[size]), world)(random)
        return shown.trials[0].outcome in (NO_WORSE if design.margin else ["better"]), shown.paid

    def ablated(random: Random, size: int) -> tuple[bool, int]:
        shown = sections(random, size, lambda first, _: first, 0.1)
        return shown.trials[0].outcome == "better", shown.paid

    def before(rivals: int, sides: int, margin: float | None, random: Random, size: int) -> tuple[bool, int]:
        pair = apart(0 if margin else 0.1)(random, 30)
        return released.is_found(random, pair, size, rivals, margin), 30 * sides * size

    plain, stored, lenient = Design([]), Design([], baseline_runs=10), Design([], margin=0.05)
    decisions = {  # each with 0.3's rivals, sides and margin, and with the sizes at which to start looking
        "One of 8 variants is 10 points better":
            ((8, 9, None), 8, partial(today, plain, apart(0.1, 7)), 7, 1, 1085),
        "Two variants, 10 points apart":
            ((1, 2, None), 5, partial(today, plain, apart(0.1)), 5, 1, 180),
        "The same, not counting a stored baseline":
            ((1, 1, None), 5, partial(today, stored, apart(0.1)), 3, 1, 70),
        "An identical variant is no worse, within 5 points":
            ((1, 2, 0.05), 24, partial(today, lenient, apart(0)), 16, 2, 900),
        "One of 10 sections is worth 10 points, before confirming":
            ((10, 11, None), 9, ablated, 24, 2, 800),
    }  # fmt: skip
    for title, (old, old_size, new, size, step, goal) in decisions.items():
        then = runs_for_power(partial(before, *old), old_size, 2 if old[2] else 1, count)
        now = runs_for_power(new, size, step, count)
        row(title, f"{then:,.0f}", f"{now:,.0f}", f"{goal:,}")
        yield now <= goal * (1 + 5 * error(POWER, count))  # a point of power takes about 2.5% more runs


def stopping(count: int) -> Iterator[bool]:
    columns = ("Found, fixed", "Found, stopEarly", "Share of runs paid")
    table("What stopEarly gives up", "Design", "True pass rates", *columns)
    for design, title, world in (
        (Design([20], 1), "30% and 80%", flat(0.3, 0.8)),
        (Design([8], 15), "50% and 70%", flat(0.5, 0.7)),
        (Design([9], 10), "100% and 90%", flat(1, 0.9)),
        (Design([5]), "typical, 10 points apart", apart(0.1)),
    ):
        fixed = share(played(replace(design, stop_early=False), world), count, DIFFERS)
        shown = [played(design, world)(random) for random in seeded(count)]
        early = fmean(each.trials[0].outcome in DIFFERS for each in shown)
        paid = fmean(each.paid for each in shown) / (2 * design.tasks * design.run_counts[0])
        row(replace(design, stop_early=False), title, fixed, early, paid)
        yield early >= fixed - 0.05 - 3 * error(POWER, count)


def kept(shares: list[float], count: int) -> bool:
    return max(shares) <= PROMISE + 3 * error(PROMISE, count)


def equal_means(count: int) -> Iterator[bool]:
    count, columns = ceil(count / 2), ("Identical", "Both ways", "Two fixed", "Rare losses")
    table("False better or worse, equal means", "Design", "Variants", *columns)
    for design, others in (
        (Design([5], stop_early=False), 0),
        (Design([5]), 0),
        (Design([15]), 0),
        (Design([3], baseline_runs=10), 0),
        (Design([9], baseline_runs=27), 0),
        (Design([7]), 7),
        (Design([3, 6, 12]), 0),
    ):
        kinds = (apart(0, others), both_ways(others), two_fixed(others), worlds.rare_losses(others))
        shares = [share(played(design, world), count, DIFFERS) for world in kinds]
        row(design, 2 + others, *shares)
        yield kept(shares, count)


def other_scores(count: int) -> Iterator[bool]:
    count = ceil(count / 2)  # resampling is slow
    draws = (worlds.pass_or_fail, worlds.continuous, worlds.two_clusters)
    columns = ("Pass or fail", "Continuous", "Two clusters", "Heavy-tailed time")
    table("False better or worse, identical variants", "Design", "Variants", *columns)
    for design, variants in (
        (Design([1], 50, False), 2),
        (Design([3], 15, False), 3),
        (Design([12], 1, False), 2),
        (Design([5], 20), 2),
        (Design([30], 1), 2),
        (Design([3, 5, 10, 20], 1, False), 2),
    ):
        shares = [share(played(design, unequal(variants), draw), count, DIFFERS) for draw in draws]
        timed = played(design, unequal(variants), worlds.heavy_tailed)
        if design.stop_early:
            shares.append(share(lambda random, timed=timed: as_amounts(timed(random)), count, DIFFERS))
        else:
            shares.append(share(timed, count, DIFFERS))
        row(design, variants, *shares)
        yield kept(shares, count)


def at_the_margin(count: int) -> Iterator[bool]:
    table("False noWorse or equivalent", "Design", "Log odds", "Both ways", "From 100%", "From 50%")
    for design in (
        Design([16], margin=0.05),
        Design([5], stop_early=False, margin=0.1),
        Design([3], margin=0.1, baseline_runs=10),
        Design([40], 1, margin=0.2),
        Design([3, 5, 10, 20], 3, False, margin=0.2),
    ):
        loss = design.margin
        kinds = [flat(1, 1 - loss), flat(0.5, 0.5 - loss)]
        if design.tasks == 30:  # a few typical tasks may have no such loss to give
            kinds = [apart(-loss), both_ways(gain=-loss), *kinds]
        shares = [share(played(design, world), count, NO_WORSE) for world in kinds]
        row(design, *["–"] * (4 - len(shares)), *shares)
        yield kept(shares, count)


def parts(count: int) -> Iterator[bool]:
    ways = {"Needed together": min, "Either suffices": max, "They cancel": lambda a, b: a != b}
    table("False findings in an ablation", "Design", *ways)
    for tasks, gain in ((30, 0.2), (3, 0.5)):
        benchmarks = (partial(sections, runs=24, acts=acts, gain=gain, tasks=tasks) for acts in ways.values())
        shares = [share(each, count, DIFFERS, slice(2, None)) for each in benchmarks]
        row(f"{tasks} tasks; two of ten sections share up to {100 * gain:.0f} points", *shares)
        yield kept(shares, count)


def habits(count: int) -> Iterator[bool]:
    table(
        "Rules", "15 runs a variant", "20% to 90% found", "The same, among ten rules", "Any of ten idle rules"
    )
    idle, habit = [(0.5, 0.5)] * 9, (0.2, 0.9)
    for tasks, runs in ((1, 15), (5, 3)):
        alone, among, false = (
            share(partial(rules, tasks=tasks, runs=runs, habits=own), count, outcomes, which)
            for own, outcomes, which in (
                ([habit], ("better",), slice(1)),
                ([habit, *idle], ("better",), slice(1)),
                ([(0.5, 0.5), *idle], DIFFERS, slice(None)),
            )
        )
        row(f"{tasks} × {runs}", alone, among, false)
        yield alone >= POWER and kept([false], count)


def gates(count: int) -> Iterator[bool]:
    """The baseline is compared with itself, and then with a variant that has the drop which was stated."""
    table("The drop that a gate says it would catch", "Design", "Tasks", "Mean stated drop", "Caught")

    def stated_by_gate(design: Design, random: Random, base: worlds.Chances) -> float:
        return design.play(random, [base, base]).trials[0].catchable

    def stated_by_plan(design: Design, *_: object) -> float:
        sizes = (design.run_counts[0],) * 2
        return smallest_drop([PRIOR_VARIANCE], [(0, 1)] * design.tasks, sizes, 0.04)

    for design, title, world, stated in (
        (Design([3], 10, False), "typical", apart(0), stated_by_gate),
        (Design([6]), "typical", apart(0), stated_by_gate),
        (Design([6]), "typical, by `plan --budget`", apart(0), stated_by_plan),
        (Design([6]), "all at 100%", flat(1 - 1e-9), stated_by_gate),
        (Design([6], 10), "all at 70%", flat(0.7), stated_by_gate),
    ):
        drops, caught = [], []
        for random in seeded(count):
            base = world(random, design.tasks)[0]
            drops.append(drop := stated(design, random, base))
            caught.append(
                design.play(random, [base, moved(base, fmean(base) - drop)]).trials[0].outcome == "worse"
            )
        row(design, title, f"{fmean(drops):.2f}", fmean(caught))
        yield fmean(caught) >= POWER - 3 * error(POWER, count)


TABLES = (costs, stopping, equal_means, other_scores, at_the_margin, parts, habits, gates)


def main(count: str = "1000", *names: str) -> int:
    errors = (f"{error(share, int(count)):.1%} at {share:.0%}" for share in (PROMISE, POWER))
    print(f"{int(count):,} benchmarks a figure; the standard error is {' and '.join(errors)}.")
    held = []
    for each in TABLES:
        if not names or each.__name__ in names:
            SEEDS.seed(each.__name__)
            held += each(int(count))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
