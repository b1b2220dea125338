"""Show how far an invocation has come: a live line on a terminal, plain lines elsewhere."""

import contextlib
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from loopscore.agents.cost import Cost
from loopscore.boundary import say
from loopscore.results import wording
from loopscore.results.rows import Spend
from loopscore.text import plain

if TYPE_CHECKING:
    from rich import progress


class Progress:
    def __init__(self) -> None:
        self.total = self.reused = self.done = self.running = 0
        self.spend = Spend()
        self._lock = threading.Lock()
        self._bar: progress.Progress | None = None

    @contextlib.contextmanager
    def showing(self, total: int, reused: int) -> Iterator[None]:
        self.total, self.reused = total, reused
        if total and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            columns = (
                progress.SpinnerColumn(),
                progress.BarColumn(20),
                "{task.description}",
                progress.TimeElapsedColumn(),
            )
            self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            self._task = self._bar.add_task(self._status(), total=total)
        with self._bar or contextlib.nullcontext():
            yield

    def say(self, text: str) -> None:
        if self._bar:
            self._bar.console.out(plain(text), highlight=False)
        else:
            with contextlib.suppress(OSError):  # a log that cannot be written is no reason to stop a paid run
                say(plain(text), err=True)

    def started(self) -> None:
        with self._lock:
            self.running += 1
            self._redraw()

    def ended(self, line: str, costs: Sequence[Cost | None], *, for_good: bool) -> None:
        with self._lock:
            self.spend += Spend.of(costs)
            self.running -= 1
            self.done += 1 if for_good else 0
            self.total = max(self.total, self.done)
            self.say(line if self._bar else f"[{self._status()}] {line}")
            self._redraw()

    def _redraw(self) -> None:
        if self._bar:
            self._bar.update(self._task, description=self._status(), completed=self.done, total=self.total)

    def _status(self) -> str:
        spent = "spend unknown" if self.spend.dollars is None else wording.spent(self.spend)
        return f"{self.done}/{self.total} done, {self.running} running, {self.reused} reused, {spent}"
