"""From runs to the summary: means, counts and verdicts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from math import comb
from typing import Any, Literal, TypeVar

from loopscore.measures.grading import Grade
from loopscore.results import receipt, remarks
from loopscore.results.decision import decide
from loopscore.results.models import Counts, Figures, Summary, TaskSummary, VariantSummary, Verdict
from loopscore.results.questions import mark_questions
from loopscore.results.rows import SCORED, Result, Results, VariantInfo
from loopscore.results.verdicts import compare
from loopscore.results.why import why_of
from loopscore.stats.permutation import mean
from loopscore.text import printable

T = TypeVar("T")
F = TypeVar("F", bound=Figures)

MEANS = ("overall", "judge", "checks", "seconds", "lines", "complexity", "cost", "judge_cost")
WEAKEST_FIRST: tuple[Verdict, ...] = (
    "worse",
    "withheld",
    "inconclusive",
    "noWorse",
    "better",
    "equivalent",
    "unchanged",
)


def _grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return mean(known) if known else None


def _means_by_name(tables: Sequence[Mapping[str, float | None]]) -> dict[str, float | None]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: _mean(table.get(name) for table in tables) for name in names}


def _counts(runs: Sequence[Result]) -> dict[str, Any]:
    """The figures that add up over runs, for one task or for all."""
    statuses = Counter(run.status for run in runs)
    scored = [run for run in runs if run.status in SCORED]
    calls: Counter[str] = Counter()
    for run in scored:
        calls.update({tool: count for tool, count in (run.tool_calls or {}).items() if "/" in tool})
    judged = sum(any(measure.result.usage for measure in run.measures) for run in scored)
    known = {
        "tokens": (sum(run.tokens is not None for run in scored), len(scored)),
        "cost": (sum(run.cost is not None for run in scored), len(scored)),
        "lines": (sum(run.lines is not None for run in scored), len(scored)),
        "complexity": (sum(run.complexity is not None for run in scored), len(scored)),
        "judgeCost": (sum(run.judge_cost is not None for run in scored), judged),
    }
    for rule in dict.fromkeys(name for run in scored for name in run.rules):
        kept = [run.rules[rule] for run in scored if rule in run.rules]
        known[f"rule:{rule}"] = (len(kept) - kept.count(None), len(kept))
    estimated = {name for run in scored for name in run.estimated}
    return {
        "runs": len(scored),
        "errors": statuses["error"],
        "pending": statuses["pending"],
        "timeouts": statuses["timeout"],
        "crashes": statuses["crashed"],
        "passed": sum(bool(run.passed) for run in scored),
        "passed_on_retry": sum(run.passed_on_retry for run in scored),
        "mcp_calls": dict(sorted(calls.items())),
        "estimated": [name for name in ("tokens", "cost", "judgeCost") if name in estimated],
        "partial": {name: have for name, (have, due) in known.items() if 0 < have < due},
    }


def _priced(figures: F) -> F:
    if figures.cost is not None and figures.pass_rate and "cost" not in figures.partial:
        figures.cost_per_pass = figures.cost / figures.pass_rate
    return figures


def _on_task(rows: Sequence[Result], k: int) -> Figures:
    counts = _counts(rows)
    scored = [row for row in rows if row.status in SCORED]
    runs, passed = counts["runs"], counts["passed"]
    means: dict[str, Any] = {name: _mean([getattr(row, name) for row in scored]) for name in MEANS}
    return Figures(
        **counts,
        **means,
        tokens=_mean([row.tokens.total for row in scored if row.tokens]),
        pass_rate=passed / runs if runs else None,
        pass_at_k=1 - comb(runs - passed, k) / comb(runs, k) if runs >= k else None,
        pass_all_k=comb(passed, k) / comb(runs, k) if runs >= k else None,
        answer=Grade.mean([row.answer for row in scored if row.answer]),
        rules=_means_by_name([row.rules for row in scored]),
        check_rates=_means_by_name([row.check_results for row in scored]),
    )


def _variant(
    info: VariantInfo, rows: Sequence[Result], tasks: Sequence[Figures], against: bool
) -> VariantSummary:
    scored = [run for run in rows if run.status in SCORED]
    agents = [run.agent for run in scored if run.agent]
    starts = [run.attempt.started for run in scored if run.attempt]
    means: dict[str, Any] = {
        name: _mean([getattr(task, name) for task in tasks]) for name in (*MEANS, "tokens", "pass_rate")
    }
    for name in ("pass_at_k", "pass_all_k"):  # over the same tasks as the pass rate, or not at all
        values = [getattr(task, name) for task in tasks if task.runs]
        means[name] = None if None in values else _mean(values)
    return VariantSummary(
        **_counts(rows),
        **means,
        answer=Grade.mean([task.answer for task in tasks if task.answer]),
        rules=_means_by_name([task.rules for task in tasks]),
        check_rates=_means_by_name([task.check_rates for task in tasks]),
        name=info.name,
        agent=info.agent,
        **receipt.received(info.model, info.skills, [agent.conversation for agent in agents]),
        baseline=info.baseline,
        at_ref=info.at_ref,
        new=against and not info.at_ref and info.baseline is None,
        versions=sorted({agent.version for agent in agents if agent.version}),
        cost_sources=sorted({run.cost_source for run in scored if run.cost_source}),
        mcp_servers=list(info.mcp_servers),
        prepare_seconds=_mean({agent.workspace.prepare_seconds for agent in agents}),
        first_run=min(starts, default=None),
        last_run=max(starts, default=None),
    )


def _task(name: str, variants: dict[str, Figures]) -> TaskSummary:
    rates = {figures.pass_rate for figures in variants.values()}
    repeated = sum(figures.runs for figures in variants.values()) > 1
    always = ("passes" if rates == {1} else "fails" if rates == {0} else None) if repeated else None
    return TaskSummary.model_validate({"name": name, "always": always, "variants": variants})


def _distinct_counts(runs: Sequence[Result]) -> Counts:
    skipped_first = sorted(runs, key=lambda run: run.status != "skipped")
    distinct = {run.key: run for run in skipped_first}.values()
    statuses = Counter(run.status for run in distinct)
    return Counts(
        scored=sum(statuses[status] for status in SCORED),
        reused=sum(run.reused for run in distinct if run.status in SCORED),
        errors=statuses["error"],
        pending=statuses["pending"],
        skipped=statuses["skipped"],
    )


def summarize(results: Results) -> Summary:
    by_variant = _grouped((run for run in results.runs if run.status != "skipped"), lambda run: run.variant)
    k = min(3, results.options.run_count)
    cells: dict[str, dict[str, Figures]] = {task.name: {} for task in results.tasks}
    variants = []
    for info in results.variants:
        if own := by_variant.get(info.name):
            figures = {
                task: _on_task(group, k) for task, group in _grouped(own, lambda run: run.task).items()
            }
            variants.append(_priced(_variant(info, own, list(figures.values()), bool(results.against))))
            for task, cell in figures.items():
                cells[task][info.name] = _priced(cell)

    def over_tasks(variant: str, tasks: Collection[str]) -> Figures:
        info = next(info for info in results.variants if info.name == variant)
        rows = [run for run in by_variant[variant] if run.task in tasks]
        return _priced(_variant(info, rows, [cells[task][variant] for task in tasks], False))

    comparisons = compare(results)
    verdicts = {found.verdict for found in comparisons if found.metric == "overall"}
    uncompared: Literal["new", "none"] = (
        "new" if variants and all(variant.new for variant in variants) else "none"
    )
    baseline = next((info.baseline for info in results.variants if info.baseline), None)
    why = why_of(results.runs)
    remarked = [*remarks.suspicions(why), *remarks.notes(variants, comparisons, results.runs)]
    summary = Summary(
        benchmark=results.benchmark,
        description=results.description,
        baseline=baseline if results.against else results.options.baseline or results.variants[0].name,
        against=results.against,
        verdict=next((verdict for verdict in WEAKEST_FIRST if verdict in verdicts), uncompared),
        withheld=any(found.verdict == "withheld" for found in comparisons),
        headline=remarks.headline(variants, comparisons, results.against),
        notes=[*map(printable, results.notes), *(each.text for each in remarked)],
        remarks=remarked,
        margin=results.options.margin,
        k=k,
        counts=_distinct_counts(results.runs),
        spent=results.spent,
        spent_now=results.spent_now,
        variants=variants,
        comparisons=comparisons,
        tasks=[_task(name, figures) for name, figures in cells.items() if figures],
        runs=results.runs,
        rules=results.rules,
        why=why,
        folder=results.store.folder,
    )
    mark_questions(summary, {task.name for task in results.tasks if task.hard}, over_tasks)
    summary.decision = decide(summary, results)
    return summary
