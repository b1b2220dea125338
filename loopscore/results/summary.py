"""From runs to the summary: figures, verdicts, and what is said of them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from loopscore.results import receipt, remarks
from loopscore.results.decision import decide
from loopscore.results.means import figures_of, mean_of_known
from loopscore.results.models import (
    Comparison,
    Counts,
    Figures,
    Summary,
    TaskSummary,
    VariantSummary,
    Verdict,
)
from loopscore.results.rows import Result, Results, TaskInfo, VariantInfo, grouped
from loopscore.results.verdicts import compare
from loopscore.results.why import why_of
from loopscore.text import printable

WEAKEST_FIRST: tuple[Verdict, ...] = (
    *("worse", "withheld", "inconclusive"),
    *("noWorse", "better", "equivalent", "unchanged"),
)


def summarize(results: Results) -> Summary:
    selected = [run for run in results.runs if run.status != "skipped"]
    by_variant, by_task = grouped(selected, "variant"), grouped(selected, "task")
    k = min(3, results.options.run_count)
    tasks = [_task(info, by_task[info.name], k) for info in results.tasks if info.name in by_task]
    variants = [
        _variant(info, by_variant[info.name], tasks, k, results.against)
        for info in results.variants
        if info.name in by_variant
    ]
    comparisons, why = compare(results), why_of(results.runs)
    remarked = list(remarks.notes(variants, comparisons, results.runs, why))
    ceiling = remarks.ceiling(variants, comparisons) if all(task.is_question for task in tasks) else None
    headline = remarks.headline(variants, comparisons, results.against)
    first_baseline = next((info.baseline for info in results.variants if info.baseline), None)
    summary = Summary(
        benchmark=results.benchmark,
        description=results.description,
        baseline=first_baseline if results.against else results.options.baseline or results.variants[0].name,
        against=results.against,
        verdict=_weakest_verdict(comparisons, variants),
        withheld=any(found.verdict == "withheld" for found in comparisons),
        headline=[ceiling, *headline] if ceiling else headline,
        ceiling=ceiling,
        notes=[*map(printable, results.notes), *(each.text for each in remarked)],
        remarks=remarked,
        margin=results.options.margin,
        k=k,
        counts=_counts(results.runs),
        spent=results.spent,
        spent_now=results.spent_now,
        variants=variants,
        comparisons=comparisons,
        tasks=tasks,
        runs=results.runs,
        rules=results.rules,
        why=why,
        folder=results.store.folder,
    )
    summary.decision = decide(summary, results)
    return summary


def _task(info: TaskInfo, runs: Sequence[Result], k: int) -> TaskSummary:
    variants = {name: figures_of(own, k) for name, own in grouped(runs, "variant").items()}
    task = TaskSummary(name=info.name, always=None, variants=variants, hard=info.hard)
    rates = {figures.pass_rate for figures in variants.values()}
    if sum(run.is_scored for run in runs) > 1 and rates in ({0}, {1}):
        task.always = "passes" if rates == {1} else "fails"
    return task


def _variant(
    info: VariantInfo, runs: Sequence[Result], tasks: Sequence[TaskSummary], k: int, against: str | None
) -> VariantSummary:
    def on_questions(*, hard: bool) -> Figures | None:
        names = {task.name for task in tasks if task.is_question and task.hard == hard}
        asked = [run for run in runs if run.task in names]
        return figures_of(asked, k) if asked else None

    scored = [run for run in runs if run.is_scored]
    agents = [run.agent for run in scored if run.agent]
    starts = [run.attempt.started for run in scored if run.attempt]
    return VariantSummary(
        **dict(figures_of(runs, k)),
        **receipt.received(info.model, info.skills, [agent.conversation for agent in agents]),
        name=info.name,
        agent=info.agent,
        baseline=info.baseline,
        at_ref=info.at_ref,
        new=bool(against) and not info.at_ref and info.baseline is None,
        versions=sorted({agent.version for agent in agents if agent.version}),
        cost_sources=sorted({run.cost_source for run in scored if run.cost_source}),
        mcp_servers=list(info.mcp_servers),
        prepare_seconds=mean_of_known({agent.workspace.prepare_seconds for agent in agents}),
        first_run=min(starts, default=None),
        last_run=max(starts, default=None),
        hard=on_questions(hard=True),
        easy=on_questions(hard=False),
    )


def _weakest_verdict(
    comparisons: Sequence[Comparison], variants: Sequence[VariantSummary]
) -> Verdict | Literal["new", "none"]:
    if verdicts := [found.verdict for found in comparisons if found.metric == "overall"]:
        return min(verdicts, key=WEAKEST_FIRST.index)
    return "new" if variants and all(variant.new for variant in variants) else "none"


def _counts(runs: Sequence[Result]) -> Counts:
    skipped_first = sorted(runs, key=lambda run: run.status != "skipped")
    distinct = {run.key: run for run in skipped_first}.values()
    statuses = Counter(run.status for run in distinct)
    return Counts(
        scored=sum(run.is_scored for run in distinct),
        reused=sum(run.reused for run in distinct if run.is_scored),
        errors=statuses["error"],
        pending=statuses["pending"],
        skipped=statuses["skipped"],
    )
