"""Figures and verdicts as people read them."""

from collections.abc import Callable, Sequence

from loopscore.figures import UNKNOWN, alike, dollars, marked, percent, signed
from loopscore.results.metrics import RULE, metric
from loopscore.results.models import Comparison, Counts, Estimate
from loopscore.results.rows import Bill, Spend
from loopscore.text import listing, plural


def _span(low: float | None, high: float | None, show: Callable[[float], str]) -> str:
    if low is None:
        return UNKNOWN if high is None else f"{signed(high, show)} or less"
    if high is None:
        return f"{signed(low, show)} or more"
    return f"{signed(low, show).removesuffix(' pts')} to {signed(high, show)}"


def verdict(name: str) -> str:
    return "no worse" if name == "noWorse" else name


def relation(found: Comparison) -> str:
    """Such as "better than plain"."""
    return f"{verdict(found.verdict)} {'to' if found.verdict == 'equivalent' else 'than'} {found.baseline}"


def _shown(estimate: Estimate, name: str) -> Callable[[float], str]:
    return alike(metric(name).show, (estimate.difference, estimate.low, estimate.high))


def difference(estimate: Estimate, name: str = "overall") -> str:
    return UNKNOWN if estimate.difference is None else signed(estimate.difference, _shown(estimate, name))


def interval(estimate: Estimate, name: str = "overall") -> str:
    return _span(estimate.low, estimate.high, _shown(estimate, name))


def similar(found: Comparison) -> str:
    """The interval for tasks like these, if there is one."""
    if found.similar_low is None:
        return ""
    return _span(found.similar_low, found.similar_high, metric(found.metric).show)


def loss_ruled_out(found: Comparison) -> str:
    floor = found.low if found.floor is None else found.floor
    if floor is None:
        return "no loss is ruled out"
    if floor >= 0:
        return "any loss is ruled out"
    return f"a loss of more than {metric(found.metric).show(-floor)} is ruled out"


def certainty(found: Comparison) -> str:
    """How sure a decision for this variant is, here and elsewhere."""
    here = f"its gain in Overall is {interval(found)}" if found.verdict == "better" else loss_ruled_out(found)
    return f"On these tasks {here}; {elsewhere(found)}."


def elsewhere(found: Comparison) -> str:
    if found.similar_low is None:
        return "the tasks are too few to speak for others"
    doubt = ", so it may not carry over" if found.verdict == "better" and found.similar_low <= 0 else ""
    return f"on tasks like these the difference is {similar(found)}{doubt}"


def outlook(found: Comparison) -> str:
    """What stands between a comparison and its verdict."""
    if found.verdict != "inconclusive" or found.reason:
        return found.reason or ""
    show = metric(found.metric).show
    if found.detectable is None:
        sight = "too few runs to find any difference"
    elif not found.detectable:
        return "no run differed"
    elif found.metric == "overall" and found.low is not None and found.high is not None:
        sight = f"that rules out a loss beyond {show(abs(found.low))} and a gain beyond {show(found.high)}"
    else:
        sight = f"these runs could find a difference of about {show(found.detectable)}"
    if not found.more_runs:
        return sight
    more = f"{'up to' if found.at_most else 'about'} {plural(found.more_runs, 'more run')}"
    price = "at an unknown cost" if found.more_dollars is None else f"for {dollars(found.more_dollars)}"
    hope = "might decide it, if the observed difference is the true one"
    return f"{sight}; {more} {price} (runCount {found.run_count_needed}) {hope}"


def subject(found: Comparison) -> str:
    if found.metric.startswith(RULE):
        return f'the rule "{found.metric.removeprefix(RULE)}"'
    return metric(found.metric).title


def failed_gate(failures: Sequence[Comparison]) -> str:
    causes = [f"{each.variant} is {each.verdict} on {subject(each)}" for each in failures]
    return f"The gate failed: {listing(causes) or 'nothing was compared'}."


def passed_gate(gated: Sequence[Comparison]) -> str:
    """With what it could have caught, for the comparison that could catch least."""
    tested = [found for found in gated if found.verdict != "unchanged" and found.difference is not None]
    if not tested:
        return "The gate passed, with no change to test."
    sights = []
    for name in dict.fromkeys(found.metric for found in tested):
        own = [found for found in tested if found.metric == name]
        if all(found.detectable for found in own):
            size = metric(name).show(max(found.detectable or 0 for found in own))
            sights.append(f"a drop of {size} on {subject(own[0])}")
    if not sights:
        return "The gate passed, but these runs are too few to be likely to catch any drop."
    return f"The gate passed. Four times in five it would catch {_joined(sights)}; a smaller one may pass."


def amount(found: Comparison) -> str:
    """Of a verdict on tokens, cost or time, such as "costs 40% less (31 to 48%)"."""
    described, asides = metric(found.metric), []
    assert described.amount and found.difference is not None
    if found.relative is None:
        size = described.show(abs(found.difference))
    else:
        size = percent(abs(found.relative))
        ends = sorted(abs(end) for end in (found.relative_low, found.relative_high) if end is not None)
        near, far = percent(ends[0]), percent(ends[-1])
        if len(ends) == 1:
            asides.append(f"at least {near}")
        elif near != far:
            asides.append(f"{near.removesuffix('%')} to {far}")
    if found.estimated:
        asides.append("estimated")
    if found.left_out:
        asides.append("on some runs only")
    less, more = described.amount
    phrase = (less if found.verdict == "better" else more).format(size)
    return f"{phrase} ({', '.join(asides)})" if asides else phrase


def _how_often(found: Comparison) -> str:
    return f"{'more' if found.verdict == 'better' else 'less'} often ({interval(found, found.metric)})"


def sentence(comparisons: Sequence[Comparison]) -> str:
    """One variant against its baseline, from its comparisons on every metric."""
    by_metric = {found.metric: found for found in comparisons}
    overall, pass_rate = by_metric["overall"], by_metric["passRate"]
    variant, baseline = overall.variant, overall.baseline
    if overall.verdict == "unchanged":
        return f"{variant} is unchanged from {baseline}."
    decided = [found for found in comparisons if found.verdict in ("better", "worse")]
    clauses = [amount(found) for found in decided if metric(found.metric).amount]
    rules = [found for found in decided if found.metric.startswith(RULE)]
    clauses += [f"keeps {subject(found)} {_how_often(found)}" for found in rules]
    figures = f"Overall {difference(overall)}, {interval(overall)}"
    if overall.verdict == "noWorse":
        figures = f"Overall {difference(overall)}; {loss_ruled_out(overall)}"
    if overall.verdict not in ("inconclusive", "withheld"):
        more = f"; it {_joined(clauses)}" if clauses else ""
        return f"{variant} is {relation(overall)} on these tasks ({figures}){more}."
    if pass_rate in decided:
        clauses.insert(0, f"passes {_how_often(pass_rate)}")
    opening = f"{variant} against {baseline}:"
    if clauses:
        opening = f"Against {baseline}, {variant} {_joined(clauses)};"
    if overall.verdict == "withheld":
        return f"{opening} the verdict on quality is withheld: {overall.reason}."
    if overall.difference is None:
        return f"{opening} quality was not measured."
    return f"{opening} quality is inconclusive ({figures}); {outlook(overall)}."


def _joined(clauses: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(clauses[:-1]), clauses[-1])))


def spent(spend: Spend) -> str:
    if spend.dollars is None:
        return "an unknown amount"
    amount = marked(dollars(spend.dollars), spend.estimated)
    return f"at least {amount} ({spend.unknown:,} without a price)" if spend.unknown else amount


def bill(costs: Bill) -> str:
    if costs.judges.known or costs.judges.unknown:
        return f"{spent(costs.agents)} on agents and {spent(costs.judges)} on judges"
    return spent(costs.agents)


def tally(counts: Counts) -> str:
    parts = [f"{plural(counts.scored, 'run')} scored ({counts.reused:,} reused)"]
    if counts.errors:
        parts.append(plural(counts.errors, "error"))
    others = {"pending": counts.pending, "skipped": counts.skipped}
    return ", ".join(parts + [f"{count:,} {status}" for status, count in others.items() if count])
