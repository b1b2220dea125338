"""What a summary says in words: its headline, and what a reader should be warned of."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from loopscore.figures import number, seconds
from loopscore.results import receipt, wording
from loopscore.results.models import Comparison, Remark, VariantSummary
from loopscore.results.rows import Result, grouped
from loopscore.results.why import Why
from loopscore.text import listing, one_line, plural

NEARLY_ALL = 0.9
# What is said of the runs for which something holds.
MISHAPS: dict[str, Callable[[Result], object]] = {
    "commands.after failed in {runs}; the checks still scored them.": (
        lambda run: any(each.result.after_failed for each in run.measures)
    ),
    "{runs} had checks that went by the exit code alone; "
    "`loopscore run` scores them again, and starts no agent.": lambda run: run.outdated,
    "{runs} ran unconfined, with this machine's files and network in reach.": lambda run: run.unconfined,
    "{runs} had to be scored on a prepared tree that was rebuilt.": (
        lambda run: any(each.result.rebuilt_tree for each in run.measures)
    ),
    "{runs} left folders too deep to copy, whose ends were deleted.": (
        lambda run: run.agent and run.agent.snapshot.too_deep
    ),
}


def headline(
    variants: Sequence[VariantSummary], comparisons: Sequence[Comparison], against: str | None
) -> list[str]:
    lines = [wording.sentence(list(group)) for _, group in groupby(comparisons, lambda found: found.variant)]
    compared = {name for found in comparisons for name in (found.variant, found.baseline)}
    for variant in variants:
        if variant.name not in compared:
            passed = f"{variant.passed:,} of {plural(variant.runs, 'scored run')}"
            why = f"it is new since {against}" if variant.new else "there is no baseline to compare it with"
            lines.append(f"{variant.name} passed {passed}; {why}.")
    return lines or ["No run was selected."]


def ceiling(variants: Sequence[VariantSummary], comparisons: Sequence[Comparison]) -> str | None:
    """For questions that the control answers well. Not once answers are shown to differ: that is the news."""
    controls = {found.baseline for found in comparisons}
    differ = any(found.metric == "overall" and found.verdict in ("better", "worse") for found in comparisons)
    control = next((each for each in variants if {each.name} == controls), None)
    if differ or not control or control.errors or control.pending or (control.pass_rate or 0) < NEARLY_ALL:
        return None
    return (
        f"{control.name} already passes {control.passed:,} of {plural(control.runs, 'run')}, so these "
        "questions leave little room for better answers: compare tokens, cost and time."
    )


def notes(
    variants: Sequence[VariantSummary], comparisons: Sequence[Comparison], runs: Sequence[Result], why: Why
) -> Iterator[Remark]:
    for flag in why.flagged:
        for name, labels in flag.runs.items():
            text = f"{name} passed, but {flag.title} ({flag.name}), in {listing(labels)}."
            yield Remark.on(name, text, flag=flag.name)
    yield from receipt.remarks(variants)
    yield from _unknown_rules(variants)
    for found in comparisons:
        yield from _on_comparison(found)
    by_variant, all_tasks = grouped(runs, "variant"), len({run.task for run in runs if run.is_scored})
    for variant in variants:
        name, own = variant.name, by_variant[variant.name]
        if 0 < (covered := len({run.task for run in own if run.is_scored})) < all_tasks:
            text = f"{name} is scored on {covered:,} of the {all_tasks:,} tasks; its means cover only those."
            yield Remark.on(name, text)
        yield from _on_variant(variant)
        yield from _on_runs(name, own)


def _unknown_rules(variants: Sequence[VariantSummary]) -> Iterator[Remark]:
    for rule in dict.fromkeys(name for variant in variants for name in variant.rules):
        if own := [variant for variant in variants if variant.rules.get(rule, 0) is None]:
            names = listing([variant.name for variant in own])
            text = f'No run of {names} shows whether it kept the rule "{rule}".'
            if any(variant.agent == "command" for variant in own):
                text += " A command's calls are known only if it writes them to $AGENT_TRAJECTORY_FILE."
            yield Remark(text=one_line(text))


def _on_comparison(found: Comparison) -> Iterator[Remark]:
    name = found.variant
    if found.required and found.verdict == "withheld" and found.difference is not None:
        yield Remark.on(name, f"{name}: the verdict on {wording.subject(found)} is withheld: {found.reason}.")
    if found.metric == "overall" and found.look > 1 and found.level:
        stricter = f"so a verdict needs p ≤ {number(found.level, 4)}"
        text = f"{name}: runs were added after a look (this is look {found.look}), {stricter}."
        yield Remark.on(name, text, warns=False)
    if found.metric == "seconds" and found.left_out and found.p is not None:
        left_out = f"which leaves out {plural(found.left_out, 'run')} that the means have"
        text = f"{name}: Time is compared on runs that took turns on the same tasks, {left_out}."
        yield Remark.on(name, text, warns=False)
    if found.rested:
        text = (
            f"{name}: stopEarly rested {plural(found.rested, 'task')} whose first runs all had one score. "
            "They count as no difference, which may understate it."
        )
        yield Remark.on(name, text, warns=False)


def _on_variant(variant: VariantSummary) -> Iterator[Remark]:
    name = variant.name
    for server in variant.mcp_servers:
        if variant.runs and not any(tool.startswith(f"{server}/") for tool in variant.mcp_calls):
            yield Remark.on(name, f"{name} never called its server {server}.")
    for skill, opened in variant.skills_opened.items():
        if opened is not None:
            text = f"{name} opened the skill {skill} in {opened:,} of {plural(variant.runs, 'run')}."
            yield Remark.on(name, text, warns=not opened)
    if variant.at_ref and variant.first_run and variant.last_run:
        ages = " to ".join(dict.fromkeys((_age(variant.last_run), _age(variant.first_run))))
        yield Remark.on(name, f"The runs of {name} are {ages} old.", warns=False)
    if variant.prepare_seconds is not None:
        text = f"{name}: prepare took {seconds(variant.prepare_seconds)} s, which is not in its Time."
        yield Remark.on(name, text, warns=False)
    if variant.passed_on_retry:
        retried = plural(variant.passed_on_retry, "failed run")
        text = f"{name}: {retried} passed on retry; the figures keep the first attempt."
        yield Remark.on(name, text, warns=False, status="failed")


def _age(moment: datetime) -> str:
    hours = (datetime.now(UTC) - moment).total_seconds() / 3600
    if hours < 1:
        return "under an hour"
    return plural(int(hours), "hour") if hours < 48 else plural(int(hours / 24), "day")


def _on_runs(name: str, runs: Sequence[Result]) -> Iterator[Remark]:
    cut_short = [run for run in runs if run.status in ("timeout", "crashed")]
    for ending, group in groupby(sorted(cut_short, key=_ending, reverse=True), _ending):
        own = list(group)
        tasks = listing(list(grouped(own, "task")))
        yield Remark.on(
            name, f"{name}: {plural(len(own), 'run')} {ending}, on {tasks}.", status=own[0].status
        )
    for text, holds in MISHAPS.items():
        if count := sum(1 for run in runs if holds(run)):
            yield Remark.on(name, f"{name}: {text.format(runs=plural(count, 'run'))}")
    if refused := sorted({host for run in runs if run.hosts for host in run.hosts.refused}):
        text = f"{name} was refused {listing(refused)}; options.hosts would allow that."
        yield Remark.on(name, text, warns=False)
    errors = Counter(one_line(run.message or "no message", 300) for run in runs if run.status == "error")
    for message, count in errors.most_common(3):
        yield Remark.on(name, f"{name}: {plural(count, 'error')}: {message}", status="error")


def _ending(run: Result) -> str:
    if run.status == "crashed":
        return "crashed"
    return "cost more than maxCostPerRun" if run.overspent else "timed out"
