"""ablation.json: what each part does, and whether it earns its place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from loopscore.ablation.parts import Kind, Part
from loopscore.records import Record, Stored
from loopscore.results import wording
from loopscore.results.metrics import METRICS, RULE, metric
from loopscore.results.models import Comparison, Estimate, Verdict
from loopscore.results.rows import Bill, Result, Results
from loopscore.results.verdicts import compare
from loopscore.stats.mixes import Mix
from loopscore.text import listing

Advice = Literal["keep", "cut", "unknown"]
NO_WORSE: tuple[Verdict, ...] = ("noWorse", "equivalent", "better")


class Effect(Estimate):
    """With the part present, against absent."""

    metric: str
    relative: float | None = None
    reason: str | None = None


class PartFinding(Record):
    name: str
    kind: Kind
    tokens: int | None
    advice: Advice
    reason: str
    effects: list[Effect]


class Confirmation(Record):
    """The set-up without the parts to cut, against the full one."""

    instructions: str | None  # from the folder of ablation.json
    verdict: str
    headline: list[str]
    report: str


class Ablation(Stored):
    benchmark: str
    variant: str
    margin: float
    runs: int  # scored
    unfinished: int
    parts: list[PartFinding]
    trimmed: Confirmation | None = None
    notes: list[str] = Field(default_factory=list)
    spent_now: Bill
    report: str  # the page that has the runs
    exit_code: int = 0


def _compared(
    whole: Results, runs: Sequence[tuple[Result, Mix]], *, present: bool, metrics: Sequence[str]
) -> list[Mapping[str, Comparison]]:
    """For each part, the runs where it is `present` as a variant, and the others as its baseline."""
    info, parts = whole.variants[0], range(len(runs[0][1]))
    variants = [replace(info, name=f"other {n}", baseline=None) for n in parts]
    variants += [replace(info, name=str(n), baseline=f"other {n}") for n in parts]
    sides = [
        run.model_copy(update={"variant": str(n) if mix[n] == present else f"other {n}"})
        for run, mix in runs
        for n in parts
    ]
    found = compare(replace(whole, variants=variants, runs=sides), metrics)
    return [{each.metric: each for each in found if each.variant == str(n)} for n in parts]


def _advice(
    effects: Mapping[str, Comparison], left_out: Comparison | None, own_rules: Sequence[str]
) -> tuple[Advice, str]:
    if not left_out:
        return "unknown", "no task has runs both with it and without; raise --runs"
    scores = [each for name, each in effects.items() if metric(name).is_score]
    if helped := [each for each in scores if each.verdict == "better"]:
        gains = [f"{wording.subject(each)} {wording.difference(each, each.metric)}" for each in helped]
        return "keep", f"it helps: {listing(gains)}"
    if left_out.verdict == "withheld":
        return "unknown", f"withheld: {left_out.reason}"
    if left_out.verdict not in NO_WORSE:
        return "unknown", "not shown to help, nor that the set-up is no worse without it; raise --runs"
    # A rule that no run shows is like one that was never written.
    rules = (each for each in scores if each.metric.startswith(RULE) and each.difference is not None)
    if doubted := next((each for each in rules if each.verdict == "withheld"), None):
        return "unknown", f"the verdict on {wording.subject(doubted)} is withheld: {doubted.reason}"
    price = effects["tokens" if effects["cost"].difference is None else "cost"]
    if price.verdict == "worse":
        return "cut", f"no worse without it, and with it a run {wording.amount(price)}"
    named = [effects[RULE + rule] for rule in own_rules]
    if named and all(each.verdict == "inconclusive" and each.p is not None for each in named):
        return "cut", f"no worse without it, and no change seen in {listing(own_rules)}"
    if effects["overall"].verdict == "worse":
        return "unknown", "Overall is lower with it, so cut it unless it serves what no task measures"
    return "unknown", "no worse without it, but not proved cheaper; a rule with `part` could show it idle"


def findings(
    whole: Results, parts: Sequence[Part], runs: Sequence[tuple[Result, Mix]], margin: float
) -> list[PartFinding]:
    """`whole` has the benchmark's tasks and rules, and the one variant."""
    fixed = whole.options.model_copy(update={"stop_early": False, "baseline_runs": 0, "margin": None})
    with_it = _compared(replace(whole, options=fixed), runs, present=True, metrics=list(METRICS))
    lenient = replace(whole, options=fixed.model_copy(update={"margin": margin}), rules=[])
    without = _compared(lenient, runs, present=False, metrics=["overall"])
    found = []
    for part, effects, left_out in zip(parts, with_it, without, strict=True):
        own_rules = [rule.name for rule in whole.rules if rule.part and part.is_named(rule.part)]
        advice, reason = _advice(effects, left_out.get("overall"), own_rules)
        shown = [Effect.model_validate(each, from_attributes=True) for each in effects.values()]
        name, kind, tokens = part.name, part.kind, part.tokens
        found.append(
            PartFinding(name=name, kind=kind, tokens=tokens, advice=advice, reason=reason, effects=shown)
        )
    return found
