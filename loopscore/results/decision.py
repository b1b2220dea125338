"""Which variant to use, said in plain words and with its price."""

from collections.abc import Iterable, Iterator
from math import inf

from loopscore.figures import dollars, number, percent
from loopscore.results import wording
from loopscore.results.models import Decision, Summary
from loopscore.results.rows import Results
from loopscore.results.verdicts import is_shown_worse
from loopscore.stats.permutation import mean
from loopscore.text import listing

MOST_NAMED = 3
DEARER = 1.1  # from this many times the price on, it is worth a word


class _Choice:
    def __init__(self, summary: Summary, results: Results) -> None:
        self.summary, self.results = summary, results
        self.on_overall, self.on_cost = summary.on("overall"), summary.on("cost")
        # Only where every run has a counted one.
        self.prices = {
            each.name: each.cost
            for each in summary.variants
            if each.cost is not None and "cost" not in (*each.partial, *each.estimated)
        }
        self.rule_breakers = {
            each.variant for each in summary.comparisons if each.required and each.verdict == "worse"
        }
        self.changed = [name for name, each in self.on_overall.items() if each.verdict != "unchanged"]
        self.better = self._with_verdict("better")
        self.best = max(self.better, key=self._gain, default="")
        self.beaten = [name for name in self.better if self._is_worse(name, than=self.best)]

    def _with_verdict(self, *verdicts: str) -> list[str]:
        found = (name for name, each in self.on_overall.items() if each.verdict in verdicts)
        return [name for name in found if name not in self.rule_breakers]

    def _is_worse(self, name: str, than: str) -> bool:
        return name != than and is_shown_worse(self.results, name, than, len(self.on_overall))

    def _gain(self, name: str) -> float:
        return self.on_overall[name].difference or 0

    def _cheapest(self, names: Iterable[str]) -> str | None:
        """Among equal or unknown prices, the higher score."""
        return min(names, key=lambda name: (self.prices.get(name, inf), -self._gain(name)), default=None)

    def _is_cheaper(self, name: str) -> bool:
        return self.on_cost[name].verdict == "better"

    def decision(self) -> Decision:
        as_good = self._with_verdict("noWorse", "equivalent")
        if name := self._cheapest(each for each in self.better if each not in self.beaten):
            opening = f"Use {name}: it {self._quality(name)} on these tasks{self._at_price(name)}."
        elif name := self._cheapest(n for n in as_good if self._is_cheaper(n) and n in self.prices):
            baseline, saving = self.on_overall[name].baseline, wording.amount(self.on_cost[name])
            opening = f"Use {name}: it is no worse than {baseline} on these tasks and {saving}"
            opening += f"{self._at_price(name)}."
        else:
            baselines = [self.on_overall[each].baseline for each in self.changed or self.on_overall]
            name = next((each for each in baselines if each == self.summary.baseline), baselines[0])
            opening = self._keeping(name)
        found = self.on_overall.get(name)
        reason = " ".join([opening, *self._others(name)])
        return Decision(variant=name, reason=reason, certainty=wording.certainty(found) if found else None)

    def _keeping(self, name: str) -> str:
        if not self.changed:
            return f"Nothing to decide: nothing has changed since {self.summary.against}."
        kept = next((each for each in self.summary.variants if each.name == name), None)
        if not kept or kept.overall is None:
            return f"Keep {name}."
        is_pass_rate = kept.overall == kept.pass_rate
        quality = f"passes {percent(kept.overall)}" if is_pass_rate else f"scores {number(kept.overall)}"
        return f"Keep {name}: it {quality} on these tasks{self._at_price(name)}."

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
        price = self.prices.get(name)
        return ", at an unknown cost" if price is None else f", at {dollars(price)} a run"

    def _others(self, chosen: str) -> Iterator[str]:
        others = sorted((name for name in self.changed if name != chosen), key=self._gain, reverse=True)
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
        objection = "is not shown to be better" + ("" if chosen == found.baseline else f" than {chosen}")
        is_as_good = found.verdict in ("noWorse", "equivalent")
        if is_as_good:
            objection = f"is {wording.relation(found)}"
        elif name in self.better and self._is_worse(chosen, than=name):
            objection = "is better still"
        ours, theirs = self.prices.get(name), self.prices.get(chosen)
        if ours and theirs and ours >= DEARER * theirs:
            return f"costs {number(ours / theirs, 1)} times as much and {objection}"
        if is_as_good and not self._is_cheaper(name):
            return f"{objection}, but not shown to be cheaper"
        if is_as_good and ours is None:
            return f"{objection} and cheaper, but some of its runs have no counted cost"
        if found.verdict == "inconclusive" and self._is_cheaper(name):
            advice = "" if self.summary.margin else "; set options.margin to the loss that you would accept"
            return f"is cheaper than {found.baseline}, but is not shown to be as good{advice}"
        return objection


def decide(summary: Summary, results: Results) -> Decision | None:
    """None while Overall is withheld, or where no quality was compared."""
    on_overall = summary.on("overall").values()
    is_withheld = any(each.verdict == "withheld" for each in on_overall)
    if is_withheld or all(each.difference is None for each in on_overall):
        return None
    return _Choice(summary, results).decision()
