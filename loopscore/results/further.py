"""What a higher runCount would start, and for how much."""

from collections import Counter
from functools import cached_property
from math import fsum

from loopscore.results.rounds import stopped_at
from loopscore.results.rows import Results
from loopscore.stats.permutation import mean
from loopscore.store import fingerprint_in, key_of


class Further:
    def __init__(self, results: Results) -> None:
        self._results = results

    @cached_property
    def _cells(self) -> dict[str, tuple[str, int]]:
        """By fingerprint: its variant, and the repeats that it gets whatever runCount is."""
        results, cells = self._results, dict[str, tuple[str, int]]()
        baselines = {info.baseline or (None if results.against else info.name) for info in results.variants}
        for run in results.runs:
            is_baseline, fingerprint = run.variant in baselines, fingerprint_in(run.key)
            if run.status != "skipped" and (is_baseline or fingerprint not in cells):
                cells[fingerprint] = run.variant, results.options.baseline_runs if is_baseline else 0
        return cells

    @cached_property
    def _paid(self) -> set[str]:
        """Repeats beyond today's runCount may be stored already, here or beside."""
        runs, own = self._results.runs, self._results.store
        paid, known = {run.key for run in runs if run.agent}, {run.key for run in runs}
        for store in (own, *own.others()):
            for key in set(store.run_keys()) - known:
                if fingerprint_in(key) in self._cells and any(each.agent for each in store.attempts(key)):
                    paid.add(key)
        return paid

    def price(self, variant: str) -> float | None:
        """Of one more run."""
        priced = [run for run in self._results.runs if run.variant == variant and run.price is not None]
        if all("cost" in run.estimated for run in priced):
            return None
        return mean([run.price or 0 for run in priced])

    def starts(self, run_count: int) -> Counter[str]:
        """By variant."""
        return Counter(
            variant
            for fingerprint, (variant, least) in self._cells.items()
            for repeat in range(1, max(least, run_count) + 1)
            if key_of(fingerprint, repeat) not in self._paid
        )

    def at(self, run_count: int) -> tuple[int, float | None]:
        """The runs, and their price if every variant has one."""
        starts = self.starts(run_count)
        if self._results.options.stop_early:
            for name in stopped_at(self._results, run_count):
                del starts[name]
        totals = [price * n for name, n in starts.items() if (price := self.price(name)) is not None]
        return starts.total(), fsum(totals) if len(totals) == len(starts) else None
