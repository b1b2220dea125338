"""Which variant to use, said in plain words and with its price."""

from collections.abc import Iterator, Sequence
from math import inf

from loopscore.figures import dollars, number, percent
from loopscore.results import wording
from loopscore.results.models import Comparison, Decision, Summary, VariantSummary
from loopscore.results.rows import Results
from loopscore.results.verdicts import is_shown_worse
from loopscore.stats.permutation import mean
from loopscore.text import listing

MOST_NAMED = 3


def _price(variant: VariantSummary) -> float | None:
    """Only where every run has a counted one."""
    return None if "cost" in variant.partial or "cost" in variant.estimated else variant.cost


class _Choice:
    def __init__(self, summary: Summary, results: Results) -> None:
        self.summary, self.results = summary, results
        self.variants = {variant.name: variant for variant in summary.variants}
        self.on_overall = self._on("overall")
        self.rule_breakers = {
            each.variant for each in summary.comparisons if each.required and each.verdict == "worse"
        }
        self.better = self._with_verdict("better")
        self.best = max(self.better, key=lambda name: self.on_overall[name].difference or 0, default="")
        self.beaten = [name for name in self.better if self._is_worse(name, than=self.best)]

    def _on(self, metric: str) -> dict[str, Comparison]:
        return {each.variant: each for each in self.summary.comparisons if each.metric == metric}

    def _with_verdict(self, *verdicts: str) -> list[str]:
        found = (name for name, each in self.on_overall.items() if each.verdict in verdicts)
        return [name for name in found if name not in self.rule_breakers]

    def _is_worse(self, name: str, than: str) -> bool:
        return name != than and is_shown_worse(self.results, name, than, len(self.on_overall))

    def _cheapest(self, names: Sequence[str]) -> str | None:
        """Among equal or unknown prices, the higher score."""

        def rank(name: str) -> tuple[float, float]:
            price = _price(self.variants[name])
            return inf if price is None else price, -(self.on_overall[name].difference or 0)

        return min(names, key=rank, default=None)

    def decision(self) -> Decision:
        costs = self._on("cost")
        cheaper = [n for n in self._with_verdict("noWorse", "equivalent") if costs[n].verdict == "better"]
        name = self._cheapest([each for each in self.better if each not in self.beaten])
        if name:
            opening = f"Use {name}: it {self._quality(name)} on these tasks{self._at_price(name)}."
        elif name := self._cheapest([each for each in cheaper if _price(self.variants[each]) is not None]):
            saving = wording.amount(costs[name])
            baseline = self.on_overall[name].baseline
            opening = f"Use {name}: it is no worse than {baseline} on these tasks and {saving}"
            opening += f"{self._at_price(name)}."
        else:
            changed = [each for each in self.on_overall.values() if each.verdict != "unchanged"]
            baselines = [each.baseline for each in changed or self.on_overall.values()]
            name = next((each for each in baselines if each == self.summary.baseline), baselines[0])
            opening = self._keeping(name)
        found = self.on_overall.get(name)
        return Decision(
            variant=name,
            reason=" ".join([opening, *self._others(name)]),
            certainty=wording.certainty(found) if found else None,
        )

    def _keeping(self, name: str) -> str:
        if all(each.verdict == "unchanged" for each in self.on_overall.values()):
            return f"Nothing to decide: nothing has changed since {self.summary.against}."
        if name not in self.variants:
            return f"Keep {name}."
        kept = self.variants[name]
        if kept.pass_rate == kept.overall:
            return (
                f"Keep {name}: it passes {percent(kept.pass_rate or 0)} on these tasks{self._at_price(name)}."
            )
        return f"Keep {name}: it scores {number(kept.overall or 0)} on these tasks{self._at_price(name)}."

    def _quality(self, name: str) -> str:
        """Over the tasks that both sides have."""
        sides = name, self.on_overall[name].baseline
        cells = [[task.variants.get(side) for side in sides] for task in self.summary.tasks]
        shared = [(a, b) for a, b in cells if a and b and a.overall is not None and b.overall is not None]
        ours, theirs = (mean([pair[side].overall or 0 for pair in shared]) for side in (0, 1))
        if all(cell.overall == cell.pass_rate for pair in shared for cell in pair):
            return f"passes {percent(ours)} against {percent(theirs)}"
        return f"scores {number(ours)} against {number(theirs)}"

    def _at_price(self, name: str) -> str:
        price = _price(self.variants[name])
        return ", at an unknown cost" if price is None else f", at {dollars(price)} a run"

    def _others(self, chosen: str) -> Iterator[str]:
        others = [n for n, each in self.on_overall.items() if n != chosen and each.verdict != "unchanged"]
        others.sort(key=lambda name: -(self.on_overall[name].difference or 0))
        for name in others[:MOST_NAMED]:
            yield f"{name} {self._objection(name, chosen)}."
        if rest := others[MOST_NAMED:]:
            yield f"Also passed over: {listing(rest)}."

    def _objection(self, name: str, chosen: str) -> str:
        found = self.on_overall[name]
        if found.verdict == "worse":
            return f"is worse than {found.baseline}"
        if name in self.rule_breakers:
            return "breaks a required rule more often"
        if name in self.beaten:
            return f"is worse than {self.best}"
        unproved = "is not shown to be better" + (f" than {chosen}" if chosen != found.baseline else "")
        if name in self.better:
            objection = "is better still" if self._is_worse(chosen, name) else unproved
        elif found.verdict == "inconclusive":
            objection = unproved
        else:
            objection = f"is no worse than {found.baseline}, but not shown to be better"
        ours = _price(self.variants[name])
        theirs = _price(self.variants[chosen]) if chosen in self.variants else None
        if ours and theirs and ours >= 1.1 * theirs:
            return f"costs {number(ours / theirs, 1)} times as much and {objection}"
        if found.verdict == "inconclusive" and self._on("cost")[name].verdict == "better":
            advice = "" if self.summary.margin else "; options.margin says what loss you would accept"
            return f"is cheaper than {found.baseline}, but is not shown to be as good{advice}"
        return objection


def decide(summary: Summary, results: Results) -> Decision | None:
    """None while Overall is withheld, or where no quality was compared."""
    on_overall = [each for each in summary.comparisons if each.metric == "overall"]
    is_withheld = any(each.verdict == "withheld" for each in on_overall)
    if is_withheld or all(each.difference is None for each in on_overall):
        return None
    return _Choice(summary, results).decision()
