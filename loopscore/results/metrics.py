"""The figures on which variants are compared."""

from collections.abc import Callable
from dataclasses import dataclass

from loopscore.figures import dollars, number, percent, seconds, whole
from loopscore.results.rows import Result


@dataclass(frozen=True)
class Metric:
    title: str
    of: Callable[[Result], float | None]
    show: Callable[[float], str]  # a difference
    # An amount has no bounds, and less of it is better. These are what is said of less, and of more.
    amount: tuple[str, str] | None = None

    @property
    def is_score(self) -> bool:
        return self.amount is None


def _points(share: float) -> str:
    return percent(share).replace("%", " pts")


RULE = "rule:"
METRICS = {
    "overall": Metric("Overall", lambda run: run.overall, number),
    "passRate": Metric("Pass rate", lambda run: run.passed, _points),
    "tokens": Metric(
        "Tokens",
        lambda run: run.tokens.total if run.tokens else None,
        whole,
        ("uses {} fewer tokens", "uses {} more tokens"),
    ),
    "cost": Metric("Cost", lambda run: run.cost, dollars, ("costs {} less", "costs {} more")),
    "seconds": Metric(
        "Time",
        lambda run: run.seconds,
        lambda value: f"{seconds(value)} s",
        ("takes {} less time", "takes {} more time"),
    ),
}


def metric(name: str) -> Metric:
    """One of METRICS, or `rule:NAME`."""
    if not name.startswith(RULE):
        return METRICS[name]
    rule = name.removeprefix(RULE)
    return Metric(f"Rule: {rule}", lambda run: run.rules.get(rule), _points)
