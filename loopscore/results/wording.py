"""Figures and verdicts as people read them."""

from collections.abc import Callable, Sequence

from loopscore.figures import UNKNOWN, dollars, marked, percent, signed
from loopscore.results.metrics import METRICS
from loopscore.results.models import Comparison, Counts, Estimate
from loopscore.results.rows import Bill, Spend
from loopscore.text import plural


def _span(low: float | None, high: float | None, show: Callable[[float], str]) -> str:
    if low is None:
        return UNKNOWN if high is None else f"{signed(high, show)} or less"
    if high is None:
        return f"{signed(low, show)} or more"
    return f"{signed(low, show).removesuffix(' pts')} to {signed(high, show)}"


def difference(estimate: Estimate, metric: str = "overall") -> str:
    return UNKNOWN if estimate.difference is None else signed(estimate.difference, METRICS[metric].show)


def interval(estimate: Estimate, metric: str = "overall") -> str:
    return _span(estimate.low, estimate.high, METRICS[metric].show)


def outlook(found: Comparison) -> str:
    """What stands between a comparison and its verdict."""
    if found.verdict != "inconclusive" or found.reason:
        return found.reason or ""
    if found.detectable is None:
        sight = "too few runs to find any difference"
    elif found.detectable:
        sight = f"these runs could find a difference of about {METRICS[found.metric].show(found.detectable)}"
    else:
        return "no run differed"
    if found.more_runs:
        more = plural(found.more_runs, "more run")
        return f"{sight}; about {more} would settle it (runCount {found.run_count_needed})"
    if found.detectable and found.metric == "overall":
        return f"{sight}, and the observed one is too small to chase with more"
    return sight


def _amount(found: Comparison) -> str:
    less, more = METRICS[found.metric].amount or ("", "")
    if found.relative is None or found.difference is None:
        size, ends = METRICS[found.metric].show(abs(found.difference or 0)), ""
    else:
        size = percent(abs(found.relative))
        shares = sorted(abs(end) for end in (found.relative_low, found.relative_high) if end is not None)
        near, far = percent(shares[0]), percent(shares[-1])
        ends = f"at least {near}" if len(shares) == 1 else f"{near[:-1]} to {far}" if near != far else ""
    remarks = {ends: bool(ends), "estimated": found.estimated, "on some runs only": bool(found.left_out)}
    aside = ", ".join(remark for remark, applies in remarks.items() if applies)
    phrase = (less if found.verdict == "better" else more).format(size)
    return f"{phrase} ({aside})" if aside else phrase


def sentence(comparisons: Sequence[Comparison]) -> str:
    """One variant against its baseline, from its comparisons on every metric."""
    by_metric = {found.metric: found for found in comparisons}
    overall, pass_rate = by_metric["overall"], by_metric["passRate"]
    variant, baseline = overall.variant, overall.baseline
    if overall.verdict == "unchanged":
        return f"{variant} is unchanged from {baseline}."
    decided = [found for found in comparisons if found.verdict in ("better", "worse")]
    clauses = [_amount(found) for found in decided if METRICS[found.metric].amount]
    figures = f"Overall {difference(overall)}, {interval(overall)}"
    if overall.verdict not in ("inconclusive", "withheld"):
        relation = "to" if overall.verdict == "equivalent" else "than"
        rest = f"; it {_joined(clauses)}" if clauses else ""
        return f"{variant} is {overall.verdict} {relation} {baseline} ({figures}){rest}."
    if pass_rate in decided:
        often = "more" if pass_rate.verdict == "better" else "less"
        clauses.insert(0, f"passes {often} often ({interval(pass_rate, 'passRate')})")
    opening = (
        f"Against {baseline}, {variant} {_joined(clauses)};" if clauses else f"{variant} against {baseline}:"
    )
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
    judged = costs.judges.known or costs.judges.unknown
    return (
        f"{spent(costs.agents)} on agents and {spent(costs.judges)} on judges"
        if judged
        else spent(costs.agents)
    )


def tally(counts: Counts) -> str:
    parts = [f"{plural(counts.scored, 'run')} scored ({counts.reused:,} reused)"]
    if counts.errors:
        parts.append(plural(counts.errors, "error"))
    others = {"pending": counts.pending, "skipped": counts.skipped}
    return ", ".join(parts + [f"{count:,} {status}" for status, count in others.items() if count])
