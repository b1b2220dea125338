"""`loopscore ablate`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from loopscore.ablation import FILE as ABLATION_FILE
from loopscore.ablation import RUNS, Study, study
from loopscore.ablation.findings import NO_WORSE, Ablation, Effect, PartFinding
from loopscore.commands.options import FILE, Guarded, options, tell
from loopscore.figures import UNKNOWN, dollars, marked, percent, signed, whole
from loopscore.results import wording
from loopscore.results.metrics import RULE, metric
from loopscore.text import listing, plural
from loopscore.views.table import SUBJECT, Row, Table
from loopscore.views.terminal import print_table


@click.command(cls=Guarded)
@FILE
@click.option("--variant", metavar="NAME", help="The variant. Default: the only one that has parts.")
@click.option(
    "--runs", type=click.IntRange(2), default=RUNS, metavar="N", help=f"For each task. Default: {RUNS}."
)
@click.option("--plan", "only_plan", is_flag=True, help="Show the parts and the price, and start nothing.")
@click.option("--rerun", type=click.Choice(["stale"]), help="Also redo stale runs.")
@options("max_cost", "model", "jobs", "sandbox")
def ablate(file: Path, only_plan: bool, **choices: Any) -> int:
    """Say which sections, skills and servers earn their place."""
    with study(file, **choices) as made:
        tell(f"{made.variant.name} has {plural(len(made.parts), 'part')}.")
        rows: list[Row] = [{SUBJECT: p.name, "Kind": p.kind, "Tokens": _tokens(p.tokens)} for p in made.parts]
        print_table(Table("", rows))
        tell("", *_offer(made, choices["runs"]))
        if only_plan:
            return 0
        found = made.run()
    print_table(Table("", list(map(_row, found.parts)), ["Each figure is with the part, less without it."]))
    tell("", *_outcome(found, made.store.folder))
    return found.exit_code


def _tokens(count: int | None) -> str:
    return UNKNOWN if count is None else marked(whole(count), True)


def _offer(made: Study, runs: int) -> Iterator[str]:
    preview = made.preview()
    tasks = (preview.to_run + preview.to_score + preview.reused) // runs
    learnt = preview.dollars.total if preview.dollars else None
    price = learnt / preview.to_run if learnt and preview.to_run else made.price

    def priced(count: int) -> str:
        return "an unknown cost" if price is None else f"about {dollars(price * count)}"

    mixed = f"{runs} mixes of them on each of {plural(tasks, 'task')}"
    cost = f", for {priced(preview.to_run)}" if preview.to_run else ""
    yield f"{mixed}: {preview.to_run:,} to run{cost}; {preview.reused:,} reused."
    confirming = 2 * tasks * made.confirming_runs
    yield f"If parts can be cut, confirming takes at most {confirming:,} more, for {priced(confirming)}."
    if price is None:
        yield "No stored run has a price yet. `loopscore run` gives one, and --max-cost sets a limit."
    if made.cap is not None:
        is_short = price is not None and price * preview.to_run > made.cap
        short = " It will not cover the mixes, and gives no advice until they are done." if is_short else ""
        yield f"The cap is {dollars(made.cap)}.{short}"
    if made.strays:
        yield f"Rules name parts that it does not have: {listing(made.strays)}."
    yield from (f"Before this can run: {obstacle}" for obstacle in preview.obstacles)


def _cell(effect: Effect) -> str:
    if effect.difference is None:
        return UNKNOWN
    size = (
        wording.difference(effect, effect.metric)
        if effect.relative is None
        else signed(effect.relative, percent)
    )
    if effect.metric == "overall" and effect.low is not None:
        size += f" ({wording.interval(effect)})"
    return size if effect.verdict == "inconclusive" else f"{size} {effect.verdict}"


def _row(part: PartFinding) -> Row:
    effects = {effect.metric: effect for effect in part.effects}
    cells = {
        metric(name).title: _cell(effects[name]) if effects else UNKNOWN
        for name in ("overall", "cost", "tokens")
    }
    return {SUBJECT: part.name, "Advice": part.advice, **cells}


def _outcome(found: Ablation, folder: Path) -> Iterator[str]:
    def shown(path: str) -> str:
        return os.path.relpath(folder / path)

    by_reason: dict[tuple[str, str], list[str]] = {}
    for part in found.parts:
        hurt = [e for e in part.effects if e.metric.startswith(RULE) and e.verdict == "worse"]
        harms = "".join(
            f"; it harms {metric(e.metric).title} {wording.difference(e, e.metric)}" for e in hurt
        )
        by_reason.setdefault((part.advice, part.reason + harms), []).append(part.name)
    for (advice, reason), names in sorted(by_reason.items(), key=lambda item: item[0][0]):
        yield f"{advice.capitalize()}: {listing(names, 3)} ({reason})."
    yield ""
    if trimmed := found.trimmed:
        yield from trimmed.headline
        if trimmed.verdict not in NO_WORSE:
            yield "So the cuts are not confirmed: keep the full set-up for now."
        if trimmed.instructions:
            yield f"Trimmed instructions: {shown(trimmed.instructions)}"
        yield f"Trimmed against full: {shown(trimmed.report)}"
    elif found.unfinished:
        yield f"{plural(found.unfinished, 'run')} did not finish. The same command takes them up."
    else:
        yield "Nothing is shown to be safe to cut, so nothing was trimmed."
    yield from found.notes
    yield f"{plural(found.runs, 'mixed run')} scored. Spent now: {wording.bill(found.spent_now)}."
    yield f"The runs: {shown(found.report)}"
    yield f"Every effect: {shown(ABLATION_FILE)}"
