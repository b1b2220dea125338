"""The figures of some runs: counts, and means in which every task weighs the same."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from math import comb
from operator import attrgetter

from loopscore.measures.grading import Grade
from loopscore.results.metrics import RULE, metric
from loopscore.results.models import Figures
from loopscore.results.rows import Result, grouped
from loopscore.stats.permutation import mean


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return mean(known) if known else None


def figures_of(runs: Sequence[Result], k: int) -> Figures:
    """`k` is that of pass@k."""
    statuses = Counter(run.status for run in runs)
    scored = [run for run in runs if run.is_scored]
    tasks = grouped(scored, "task").values()

    def mean_of(value_of: Callable[[Result], float | None]) -> float | None:
        return mean_of_known(mean_of_known(map(value_of, task)) for task in tasks)

    def rate(field: str, name: str) -> float | None:
        return mean_of(lambda run: getattr(run, field).get(name))

    def rates(field: str) -> dict[str, float | None]:
        names = dict.fromkeys(name for run in scored for name in getattr(run, field))
        return {name: rate(field, name) for name in names}

    def chance_that_all_k(passed: bool) -> float | None:
        """Over the same tasks as the pass rate, or not at all."""
        if any(len(task) < k for task in tasks):
            return None
        counts = ((sum(bool(run.passed) == passed for run in task), len(task)) for task in tasks)
        return mean_of_known(comb(alike, k) / comb(total, k) for alike, total in counts)

    cost, pass_rate = mean_of(attrgetter("cost")), mean_of(lambda run: bool(run.passed))
    partial, all_fail = _partial(scored), chance_that_all_k(passed=False)
    estimated = {name for run in scored for name in run.estimated}
    grades = (Grade.mean([run.answer for run in task if run.answer]) for task in tasks)
    calls = Counter[str]()
    for run in scored:
        calls.update(run.mcp_calls)
    return Figures(
        runs=len(scored),
        errors=statuses["error"],
        pending=statuses["pending"],
        timeouts=statuses["timeout"],
        crashes=statuses["crashed"],
        passed=sum(bool(run.passed) for run in scored),
        passed_on_retry=sum(run.passed_on_retry for run in scored),
        overall=mean_of(attrgetter("overall")),
        judge=mean_of(attrgetter("judge")),
        checks=mean_of(attrgetter("checks")),
        pass_rate=pass_rate,
        pass_at_k=None if all_fail is None else 1 - all_fail,
        pass_all_k=chance_that_all_k(passed=True),
        seconds=mean_of(attrgetter("seconds")),
        tokens=mean_of(metric("tokens").of),
        lines=mean_of(attrgetter("lines")),
        complexity=mean_of(attrgetter("complexity")),
        cost=cost,
        cost_per_pass=cost / pass_rate if cost is not None and pass_rate and "cost" not in partial else None,
        judge_cost=mean_of(attrgetter("judge_cost")),
        answer=Grade.mean(list(filter(None, grades))),
        rules=rates("rules"),
        check_rates=rates("check_results"),
        mcp_calls=dict(sorted(calls.items())),
        estimated=[name for name in ("tokens", "cost", "judgeCost") if name in estimated],
        partial=partial,
    )


def _partial(scored: Sequence[Result]) -> dict[str, int]:
    """The figures that only some of the runs have, and how many do."""
    due = {name: [getattr(run, name) for run in scored] for name in ("tokens", "cost", "lines", "complexity")}
    due["judgeCost"] = [run.judge_cost for run in scored if run.was_judged]
    for run in scored:
        for rule, kept in run.rules.items():
            due.setdefault(RULE + rule, []).append(kept)
    known = {name: sum(value is not None for value in values) for name, values in due.items()}
    return {name: count for name, count in known.items() if 0 < count < len(due[name])}
