"""What a summary says in words: its headline, and what a reader should be warned of."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from loopscore.figures import number, seconds
from loopscore.results import receipt, wording
from loopscore.results.models import Comparison, Remark, VariantSummary
from loopscore.results.rows import SCORED, Result
from loopscore.results.why import Why
from loopscore.text import listing, one_line, plural


def headline(
    variants: Sequence[VariantSummary], comparisons: Sequence[Comparison], against: str | None
) -> list[str]:
    lines = [wording.sentence(list(group)) for _, group in groupby(comparisons, lambda found: found.variant)]
    compared = {name for found in comparisons for name in (found.variant, found.baseline)}
    for variant in variants:
        if variant.name not in compared:
            why = f"it is new since {against}" if variant.new else "there is no baseline to compare it with"
            lines.append(
                f"{variant.name} passed {variant.passed:,} of {plural(variant.runs, 'scored run')}; {why}."
            )
    return lines or ["No run was selected."]


def _age(moment: datetime) -> str:
    hours = (datetime.now(UTC) - moment).total_seconds() / 3600
    if hours < 1:
        return "under an hour"
    return plural(int(hours), "hour") if hours < 48 else plural(int(hours / 24), "day")


def _on_variant(variant: VariantSummary, runs: Sequence[Result], all_tasks: int) -> Iterator[Remark]:
    name = variant.name

    def remark(text: str, *, warns: bool = True, **filters: str) -> Remark:
        return Remark(text=text, runs={"variant": name, **filters}, warns=warns)

    if 0 < (covered := len({run.task for run in runs if run.status in SCORED})) < all_tasks:
        yield remark(
            f"{name} is scored on {covered:,} of the {all_tasks:,} tasks; its means cover only those."
        )
    for server in variant.mcp_servers:
        if variant.runs and not any(tool.startswith(f"{server}/") for tool in variant.mcp_calls):
            yield remark(f"{name} never called its server {server}.")
    for skill, opened in variant.skills_opened.items():
        if opened is not None:
            yield remark(
                f"{name} opened the skill {skill} in {opened:,} of {plural(variant.runs, 'run')}.",
                warns=not opened,
            )
    if variant.at_ref and variant.first_run and variant.last_run:
        ages = " to ".join(dict.fromkeys((_age(variant.last_run), _age(variant.first_run))))
        yield remark(f"The runs of {name} are {ages} old.", warns=False)
    if variant.prepare_seconds is not None:
        yield remark(
            f"{name}: prepare took {seconds(variant.prepare_seconds)} s, which is not in its Time.",
            warns=False,
        )
    if variant.passed_on_retry:
        retried = plural(variant.passed_on_retry, "failed run")
        yield remark(
            f"{name}: {retried} passed on retry; the figures keep the first attempt.",
            warns=False,
            status="failed",
        )
    for status, verb in (("timeout", "timed out"), ("crashed", "crashed")):
        if tasks := [run.task for run in runs if run.status == status]:
            where = listing(list(dict.fromkeys(tasks)))
            yield remark(f"{name}: {plural(len(tasks), 'run')} {verb}, on {where}.", status=status)
    if broken := sum(any(each.result.after_failed for each in run.measures) for run in runs):
        yield remark(
            f"{name}: commands.after failed in {plural(broken, 'run')}; the checks still scored them."
        )
    if outdated := sum(run.outdated for run in runs):
        yield remark(
            f"{name}: {plural(outdated, 'run')} had checks that went by the exit code alone; "
            "`loopscore run` scores them again, and starts no agent."
        )
    if unconfined := sum(bool(run.unconfined) for run in runs):
        reach = "with this machine's files and network in reach"
        yield remark(f"{name}: {plural(unconfined, 'run')} ran unconfined, {reach}.")
    if refused := sorted({host for run in runs if run.hosts for host in run.hosts.refused}):
        yield remark(f"{name} was refused {listing(refused)}; options.hosts would allow that.", warns=False)
    if rebuilt := sum(any(each.result.rebuilt_tree for each in run.measures) for run in runs):
        yield remark(
            f"{name}: {plural(rebuilt, 'run')} had to be scored on a prepared tree that was rebuilt."
        )
    if cut := sum(bool(run.agent and run.agent.snapshot.too_deep) for run in runs):
        yield remark(f"{name}: {plural(cut, 'run')} left folders too deep to copy, whose ends were deleted.")
    errors = Counter(one_line(run.message or "no message", 300) for run in runs if run.status == "error")
    for message, count in errors.most_common(3):
        yield remark(f"{name}: {plural(count, 'error')}: {message}", status="error")


def suspicions(why: Why) -> Iterator[Remark]:
    for flag in why.flagged:
        for variant, labels in flag.runs.items():
            text = f"{variant} passed, but {flag.title} ({flag.name}), in {listing(labels)}."
            yield Remark(text=text, runs={"variant": variant, "flag": flag.name})


def _later_looks(comparisons: Sequence[Comparison]) -> Iterator[Remark]:
    for found in comparisons:
        if found.metric == "overall" and found.look > 1 and found.level:
            stricter = f"so a verdict needs p ≤ {number(found.level, 4)}"
            text = f"{found.variant}: runs were added after a look (this is look {found.look}), {stricter}."
            yield Remark(text=text, runs={"variant": found.variant}, warns=False)
        if found.rested:
            yield Remark(text=wording.rest(found), runs={"variant": found.variant}, warns=False)


def notes(
    variants: Sequence[VariantSummary], comparisons: Sequence[Comparison], runs: Sequence[Result]
) -> Iterator[Remark]:
    yield from receipt.remarks(variants)
    yield from _later_looks(comparisons)
    all_tasks = len({run.task for run in runs if run.status in SCORED})
    for variant in variants:
        yield from _on_variant(variant, [run for run in runs if run.variant == variant.name], all_tasks)
