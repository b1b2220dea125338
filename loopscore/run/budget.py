"""Keep an invocation's spend under its cap, and each run's under its own."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from loopscore.agents.cost import Cost, cost_of
from loopscore.agents.job import Overspent
from loopscore.plan.case import Case
from loopscore.process import POLL_SECONDS, stopping
from loopscore.records import Usage

ROUNDING = 1e-9

Payer = tuple[str, str]  # a variant, and "agent" or "judge"
Paid = Iterable[tuple[Payer, Cost | None]]
Teller = Callable[[Cost | None], str | None]  # is told an agent's cost so far, and says why it has to stop


@dataclass(eq=False)
class Tab:
    """What an agent in flight has spent. It is a `Teller`."""

    budget: "Budget"
    payer: Payer
    cost: Cost | None = None
    has_run: bool = False

    def __call__(self, cost: Cost | None) -> str | None:
        self.cost, self.has_run = cost, True
        return self.budget.overrun()

    @property
    def dollars(self) -> float:
        return self.cost.dollars if self.cost and not self.cost.guessed else 0


def metered(case: Case, teller: Teller | None, usage: Usage) -> Overspent | None:
    cost = cost_of(usage, case.agent.settings, None)
    overrun = teller(cost) if teller else None
    if case.costs_too_much(cost):
        return Overspent(f"It cost more than the maxCostPerRun of ${case.cost_limit:g}.", by_this_run=True)
    return Overspent(overrun, by_this_run=False) if overrun else None


class Budget:
    """Runs are let in one by one, in the order they ask, so a cap falls evenly on the variants."""

    def __init__(self, cap: float | None) -> None:
        self.cap = cap
        self.spent = 0.0
        self.closed: str | None = None  # why nothing more may start
        self._highest: dict[Payer, float] = {}
        self._in_flight: Counter[Payer] = Counter()
        self._tabs: set[Tab] = set()
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def learn(self, paid: Paid) -> None:
        """From what one run cost."""
        totals: dict[Payer, float] = {}
        for payer, cost in paid:
            if cost and not cost.guessed:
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

    def open_tab(self, payer: Payer) -> Tab:
        with self._changed:
            self._tabs.add(tab := Tab(self, payer))
        return tab

    def overrun(self) -> str | None:
        """Why the runs in flight have to stop, if they have to."""
        with self._changed:
            if self.cap is None or self.spent + sum(tab.dollars for tab in self._tabs) <= self.cap + ROUNDING:
                return None
            self.closed = f"The spend reached the cap of ${self.cap:g}, and unfinished runs are left pending."
            return f"stopped at the cap of ${self.cap:g}"

    def settle(self, payers: list[Payer], paid: Paid, whole: Paid, tab: Tab | None = None) -> None:
        """Only `whole` payments say what a run will cost: work that broke off may have cost far less."""
        with self._changed:
            self._tabs -= {tab}
            if self.cap is None:
                return
            self._in_flight.subtract(payers)
            for payer, cost in paid:
                if cost and not cost.guessed:
                    self.spent += cost.dollars
                elif not stopping.is_set():
                    self.closed = self.closed or unknown_cost(payer)
            self.learn(whole)
            self._changed.notify_all()

    def _has_room(self, payers: list[Payer]) -> bool:
        assert self.cap is not None
        if any(payer not in self._highest and self._in_flight[payer] for payer in payers):
            return False
        committed = self.spent + sum(self._highest.get(payer, 0) for payer in self._in_flight.elements())
        committed += sum(max(tab.dollars - self._highest.get(tab.payer, 0), 0) for tab in self._tabs)
        if any(payer not in self._highest for payer in payers) and committed >= self.cap:
            return False
        return committed + sum(self._highest.get(payer, 0) for payer in payers) <= self.cap + ROUNDING


def unknown_cost(payer: Payer) -> str:
    variant, role = payer
    return (
        f'The cap cannot be kept: the {role} of "{variant}" has no known cost. '
        'Give it "pricing"; a command also has to report its usage.'
    )
