"""Keep an invocation's spend under its cap."""

import threading
from collections import Counter, deque
from collections.abc import Iterable

from loopscore.agents.cost import Cost
from loopscore.process import POLL_SECONDS, stopping

ROUNDING = 1e-9

Payer = tuple[str, str]  # a variant, and "agent" or "judge"
Paid = Iterable[tuple[Payer, Cost | None]]


class Budget:
    """Runs are let in one by one, in the order they ask, so a cap falls evenly on the variants."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = 0.0
        self.closed: str | None = None  # why nothing more may start
        self._highest: dict[Payer, float] = {}
        self._in_flight: Counter[Payer] = Counter()
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def learn(self, paid: Paid) -> None:
        """From what one run cost."""
        totals: dict[Payer, float] = {}
        for payer, cost in paid:
            if cost:
                totals[payer] = totals.get(payer, 0) + cost.dollars
        for payer, dollars in totals.items():
            self._highest[payer] = max(dollars, self._highest.get(payer, 0))

    def admit(self, payers: list[Payer]) -> bool:
        if self.cap is None or not payers:
            return True
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            try:
                while not self.closed and not stopping.is_set():
                    if self._queue[0] is ticket and self._has_room(payers):
                        self._in_flight.update(payers)
                        return True
                    if self._queue[0] is ticket and not self._in_flight.total():
                        self.closed = f"The next run could take the spend past the cap of ${self.cap:g}."
                    else:
                        self._changed.wait(POLL_SECONDS)
                return False
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()

    def settle(self, payers: list[Payer], paid: Paid, whole: Paid) -> None:
        """Only `whole` payments say what a run will cost: work that broke off may have cost far less."""
        if self.cap is None:
            return
        with self._changed:
            self._in_flight.subtract(payers)
            for payer, cost in paid:
                if cost:
                    self.spent += cost.dollars
                elif not stopping.is_set():
                    self.closed = unknown_cost(payer)
            self.learn(whole)
            self._changed.notify_all()

    def _has_room(self, payers: list[Payer]) -> bool:
        assert self.cap is not None
        if any(payer not in self._highest and self._in_flight[payer] for payer in payers):
            return False
        committed = self.spent + sum(self._highest.get(payer, 0) for payer in self._in_flight.elements())
        if any(payer not in self._highest for payer in payers) and committed >= self.cap:
            return False
        return committed + sum(self._highest.get(payer, 0) for payer in payers) <= self.cap + ROUNDING


def unknown_cost(payer: Payer) -> str:
    variant, role = payer
    return f'The cap cannot be kept: the {role} of "{variant}" has no known cost. Give it "pricing".'
