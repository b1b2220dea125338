"""What a run would do and why, with cost and time from stored runs."""

import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from loopscore.errors import BadInput
from loopscore.plan.case import Case
from loopscore.plan.plan import Plan
from loopscore.results.collection import results_of
from loopscore.results.ledger import Ledger, Work
from loopscore.results.payments import forecast
from loopscore.results.purchase import Purchase, purchase
from loopscore.results.staleness import why_stale
from loopscore.results.wanted import has_stopped_early, wanted
from loopscore.run import delivery, graph, preflight
from loopscore.run.budget import Payer
from loopscore.run.keeping import readable_inputs
from loopscore.run.machine import Machine
from loopscore.store import SUMMARY, Attempt, fingerprint_in
from loopscore.text import fingerprint, listing, plural

REASONS = {
    "retry": "the last attempt did not finish",
    "fresh": "--fresh",
    "failed": "did not pass",
    "stale": "made by another version of the CLI, or older than maxAge",
    "timeout": "a limit of time or cost rose, and this variant had a timeout",
}
MOST_CHANGES = 4
Samples = Mapping[Payer, list[float]]


class Forecast(NamedTuple):
    total: float | None  # None: there is no stored figure to go by
    partial: bool = False  # some variants have none, and are not in the total


class TaskLine(NamedTuple):
    name: str
    target: Path
    done: bool


@dataclass(frozen=True)
class Preview:
    benchmark: str
    to_run: int  # agents that would start
    to_score: int  # stored runs that would only be scored
    reused: int
    reasons: dict[str, Counter[str]]  # by variant: why runs are to be done, and how many for each
    new_variants: list[str]  # those that the --against ref lacks
    dollars: Forecast | None  # None: no agent or judge would start
    seconds: Forecast  # of the agents, one after another
    jobs: int
    stop_early: bool
    stale: str | None  # about stored runs that would be shown, and not compared
    obstacles: list[str]
    tasks: list[TaskLine]  # doit's
    purchase: Purchase | None  # what --budget buys


def preview(ledger: Ledger, machine: Machine, budget: float | None = None) -> Preview:
    if budget is not None and not 0 <= budget < inf:
        raise BadInput(f"--budget: {budget} is not a number of dollars")
    plan = ledger.plan
    ledger.ask(resume=not has_stopped_early(ledger))
    all_works = list(map(ledger.work, wanted(ledger, rounds=False)))
    works, earlier = [work for work in all_works if not work.is_done], _Earlier(ledger, machine)
    reasons = {variant: Counter[str]() for variant in plan.baselines}
    for work in works:
        reasons[work.run.case.variant][_reason(work, ledger, earlier)] += 1
    starts = list({work.run.key: work for work in works if work.reason}.values())
    costs, times = _stored_figures(ledger, earlier)
    dollars, seconds = _forecasts(starts, works, costs, times)
    compared = {*plan.at_ref, *(name for name, baseline in plan.baselines.items() if baseline)}
    nodes = (node for work in all_works for node in graph.nodes_of(work, ledger.store, lambda: "<attempt>"))
    return Preview(
        benchmark=plan.benchmark.name,
        to_run=len(starts),
        to_score=len(works) - len(starts),
        reused=len(all_works) - len(works),
        reasons=reasons,
        new_variants=[name for name in plan.baselines if plan.choices.against and name not in compared],
        dollars=dollars,
        seconds=seconds,
        jobs=min(plan.jobs, len(works)),
        stop_early=plan.options.stop_early,
        stale=_left_stale(ledger),
        obstacles=_obstacles(machine, plan, works),
        tasks=[
            *(TaskLine(node.name, node.target, node.is_up_to_date()) for node in nodes),
            TaskLine(graph.report_name(ledger.store), ledger.store.report(SUMMARY), False),
        ],
        purchase=None if budget is None else purchase(results_of(ledger), budget, _prices(plan, costs)),
    )


def _left_stale(ledger: Ledger) -> str | None:
    if ledger.plan.choices.rerun == "stale":
        return None
    if any(map(ledger.stale_inputs, ledger.runs)):
        return why_stale(results_of(ledger).runs)
    counted = ((run, ledger.standing(run).counted) for run in ledger.selected)
    if old := sum(ledger.ageing.is_too_old(run, attempt) for run, attempt in counted if attempt):
        stored = f"{plural(old, 'stored run')} older than maxAge"
        return f"The verdict would be withheld: newer runs would meet {stored}, which --rerun stale redoes"
    return None


def _obstacles(machine: Machine, plan: Plan, works: Sequence[Work]) -> list[str]:
    by_cause: dict[str, str] = {}
    for agent in {fingerprint(each.described): each for each in preflight.agents_to_start(works)}.values():
        try:
            preflight.check_agent(machine, plan, agent)
        except BadInput as error:
            by_cause.setdefault(str(error).partition(": ")[2], str(error))
    undelivered = delivery.obstacles(plan, (work.run.case for work in works if work.reason))
    return [*by_cause.values(), *dict.fromkeys(map(str, undelivered))]


class _Earlier:
    """Stored runs of inputs that the benchmark no longer has: what an edited variant used to be."""

    def __init__(self, ledger: Ledger, machine: Machine) -> None:
        self._against, self._machine, store = ledger.plan.choices.against, machine, ledger.store
        current = {run.case.fingerprint for run in ledger.runs if run.case.variant not in ledger.plan.at_ref}
        keys = {fingerprint_in(key): key for key in store.run_keys()}
        last = (store.attempts(key)[-1:] for stored, key in keys.items() if stored not in current)
        self._by_name: dict[tuple[str, str], Attempt] = {}
        for attempt in sorted((attempt for found in last for attempt in found), key=lambda a: a.name):
            if workspace := attempt.workspace:
                self._by_name[workspace.variant, workspace.task] = attempt

    def attempt(self, case: Case) -> Attempt | None:
        at_ref = f"{case.variant}@{self._against}"
        return self._by_name.get((at_ref, case.task)) or self._by_name.get((case.variant, case.task))

    def changes(self, case: Case) -> list[str]:
        attempt = self.attempt(case)
        if not attempt:
            return []
        now = tomllib.loads(readable_inputs(case, self._machine.secrets).decode())
        old, new = dict(_leaves(attempt.inputs)), dict(_leaves(now))
        return sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))


def _leaves(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if key == "setup" and not prefix:
            yield from ((path, digest) for layer in value for path, digest in layer.get("files", {}).items())
            yield "setup.remove", [glob for layer in value for glob in layer.get("remove", ())] or None
        elif isinstance(value, dict):
            holds_paths = key in ("inputs", "commandFiles", "beside")
            yield from _leaves(value, "" if holds_paths else f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _reason(work: Work, ledger: Ledger, earlier: _Earlier) -> str:
    case = work.run.case
    if work.reason is None:
        attempt = work.attempt
        if missing := [m.measure.title for m in case.measures if not (attempt and m.stored_in(attempt))]:
            return f"no agent; measure: {', '.join(missing)}"
        return "no agent or measure; points changed"
    if work.reason == "stale" and (causes := ledger.stale_inputs(work.run)):
        return f"stale: {listing(causes, MOST_CHANGES)}"
    if work.reason != "new":
        return REASONS[work.reason]
    if work.run.repeat > 1 and ledger.standing(replace(work.run, repeat=1)).attempts:
        return "a new repeat"
    changes = earlier.changes(case)
    return f"changed: {listing(changes, MOST_CHANGES)}" if changes else "never run"


def _stored_figures(ledger: Ledger, earlier: _Earlier) -> tuple[Samples, Samples]:
    """Of dollars and seconds, from each variant's stored runs, those from before an edit too."""
    stored = {(run.case, ledger.standing(run).counted) for run in ledger.runs}
    stored |= {(case, earlier.attempt(case)) for case in {run.case for run in ledger.runs}}
    costs, times = defaultdict[Payer, list[float]](list), defaultdict[Payer, list[float]](list)
    for case, attempt in stored:
        if attempt and attempt.agent:
            times[case.variant, "agent"].append(attempt.agent.conversation.seconds)
            for payment in forecast(case, attempt):
                if payment.cost:
                    costs[case.variant, str(payment.role)].append(payment.cost.dollars)
    return costs, times


def _prices(plan: Plan, costs: Samples) -> dict[str, float]:
    """Of one run with its judges, for the variants that have a stored figure."""
    judges = fmean(len(case.judges) for case in plan.cases)
    return {
        name: fmean(own) + judges * fmean(costs.get((name, "judge")) or [0])
        for name in plan.baselines
        if (own := costs.get((name, "agent")))
    }


def _forecasts(
    starts: Sequence[Work], works: Sequence[Work], costs: Samples, times: Samples
) -> tuple[Forecast | None, Forecast]:
    agents = Counter((work.run.case.variant, "agent") for work in starts)
    judges = Counter(
        (w.run.case.variant, "judge") for w in works for _ in w.run.case.judges_needed(w.attempt)
    )
    return _forecast(agents + judges, costs) if agents or judges else None, _forecast(agents, times)


def _forecast(needed: Counter[Payer], samples: Samples) -> Forecast:
    known = [fmean(samples[payer]) * count for payer, count in needed.items() if samples.get(payer)]
    return Forecast(sum(known) if known or not needed else None, len(known) < len(needed))
