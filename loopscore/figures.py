"""Numbers as people read them."""

from collections.abc import Callable, Iterable
from functools import partial
from math import floor, log10

UNKNOWN = "–"
ESTIMATED = "≈"


def number(value: float, decimals: int = 2) -> str:
    """With more decimals where fewer would turn something into 0."""
    value = round(value, 10)  # less than this is the noise of floating point
    if value and not round(value, decimals):
        decimals = -floor(log10(abs(value)))
    return f"{value + 0.0:,.{decimals}f}"


def whole(value: float) -> str:
    return number(value, 0)


def percent(share: float) -> str:
    """Only all is 100%."""
    lacking = 100 - 100 * abs(share)
    return f"{number(100 * share, -floor(log10(lacking)) if 1e-6 < lacking <= 0.5 else 0)}%"


def dollars(value: float, least: float | None = None) -> str:
    """In cents, or finer where `least`, by default the value, would have under two digits."""
    size = round(abs(value if least is None else least), 10)
    return f"${number(value, max(2, 1 - floor(log10(size))) if size else 2)}"


def alike(show: Callable[[float], str], values: Iterable[float | None]) -> Callable[[float], str]:
    """`show`, for figures that stand together: sums of money then have one precision."""
    if show is not dollars:
        return show
    return partial(dollars, least=min((abs(value) for value in values if value), default=0))


def seconds(value: float) -> str:
    return number(value, 2 if abs(value) < 10 else 1)


def signed(value: float, show: Callable[[float], str]) -> str:
    return f"{'+' if value > 0 else '-' if value < 0 else ''}{show(abs(value))}"


def marked(figure: str, estimated: bool) -> str:
    return ESTIMATED + figure if estimated else figure
