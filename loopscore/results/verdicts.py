"""Each variant against its baseline: the verdicts, when to stop early, and the gate."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import ceil, isfinite, sqrt

from loopscore.results.metrics import METRICS
from loopscore.results.models import Comparison, Estimate, Verdict
from loopscore.results.pairs import Pair, Values, pairs_of
from loopscore.results.rows import SCORED, Results
from loopscore.stats.intervals import Sample, z_score
from loopscore.stats.looks import Look, holm
from loopscore.stats.permutation import can_reach
from loopscore.text import plural

HOPELESS = -2.05  # a z-score: a verdict by the last round has less than a 2% chance
MOST_RUNS = 1000  # a higher runCount is no advice


def _finite(value: float) -> float | None:
    return float(f"{value:.10g}") if isfinite(value) else None


class Finding:
    """One pair on one metric, at the level that its place among its rivals gives it."""

    def __init__(self, values: Values, level: float, rivals: int) -> None:
        self.values, self.level, self.rivals = values, level, rivals
        self.pair, self.metric, self.sample = values.pair, values.metric, values.observed
        self.strictest = self.pair.look.level(rivals)
        self.margin = self.pair.options.margin if self.metric == "overall" else None
        self.reason: str | None = None
        if self.pair.unchanged:
            zero = 0 if self.sample else None
            self.estimate = Estimate(verdict="unchanged", difference=zero, low=zero, high=zero)
            return
        self.estimate = self._estimate(self.sample, self.strictest, level)
        if reason := self.pair.clash or self._doubt():
            self.reason = reason
            self.estimate = Estimate(verdict="withheld", difference=self.estimate.difference)

    def _estimate(self, sample: Sample | None, strictest: float, level: float, gate: bool = True) -> Estimate:
        if not sample:
            return Estimate(verdict="inconclusive")
        differs = gate and sample.p <= level
        low, high = sample.interval(strictest, level, differs)
        verdict: Verdict = "inconclusive"
        if self.margin and -self.margin < low and high < self.margin:
            verdict = "equivalent"
        elif differs:
            verdict = "better" if (sample.difference > 0) == METRICS[self.metric].is_score else "worse"
        ends = {"low": _finite(low), "high": _finite(high)}
        return Estimate(verdict=verdict, difference=sample.difference, p=sample.p, level=level, **ends)

    def _doubt(self) -> str | None:
        """Why the runs that errored or are pending could change the verdict, if they could."""
        missing = [run.status for side in self.pair.missing for run in side]
        if not missing or not self.values.bounds:
            return None
        if self.sample:
            extremes = (self._estimate(each, self.strictest, self.level) for each in self.values.extremes())
            if all(extreme.verdict == self.estimate.verdict for extreme in extremes):
                return None
        elif not METRICS[self.metric].is_score and Values(self.pair, "passRate").observed:
            return None  # there are runs to compare, so it is the amount that is unknown
        counts = {"error": missing.count("error"), "pending run": missing.count("pending")}
        return " and ".join(plural(n, what) for what, n in counts.items() if n) + " could change it"

    def is_hopeless(self) -> bool:
        """Whether the rounds that are left have next to no chance of giving a verdict."""
        sample, last = self.sample, self.pair.options.run_count
        if not sample or self.estimate.verdict != "inconclusive":
            return False
        done, level = 1 / sample.growth(last), self.pair.planned_look(last).level(self.rivals)
        if done >= 1 or not self.pair.can_reach(level, last):
            return True
        if self.margin and sample.would_fit(self.margin, sample.difference * done, level, last):
            return False
        return (sample.z - z_score(level) * sqrt(done)) / sqrt(1 - done) < HOPELESS

    def _run_count_needed(self, sample: Sample) -> int | None:
        """The runCount that would probably give a verdict, if the observed difference is the true one."""
        needed = self.pair.options.run_count + 1
        number = self.pair.look.then(needed, False, sample.sizes).number
        while needed <= MOST_RUNS:
            # With stopEarly the level falls so slowly that the next power of two will do.
            level = Look(number, 2 ** needed.bit_length(), self.pair.options.stop_early).level(self.rivals)
            if self.margin and sample.would_fit(self.margin, sample.difference, level, needed):
                return needed
            if sample.would_differ(level, needed) and self.pair.can_reach(level, needed):
                return needed
            needed = ceil(needed * 1.05)
        return None

    def _by_task(self) -> Iterator[tuple[str, Estimate]]:
        """A task differs only where the whole does, so tasks add no false verdicts of their own."""
        whole, tasks = self.estimate.verdict, self.values.by_task
        level = self.strictest / len(tasks)
        for task, sides in tasks.items():
            if not (sample := self.values.sample({task: sides})):
                continue
            if len(tasks) == 1:
                yield task, self.estimate
            elif whole in ("withheld", "unchanged"):
                yield task, Estimate(verdict=whole, difference=sample.difference)
            elif can_reach(level, sample.sizes):
                yield task, self._estimate(sample, level, level, gate=whole in ("better", "worse"))
            else:
                yield task, Estimate(verdict="inconclusive", difference=sample.difference)

    def comparison(self) -> Comparison:
        pair, sample, verdict = self.pair, self.sample, self.estimate.verdict
        found = Comparison(
            **dict(self.estimate),
            variant=pair.variant.name,
            baseline=pair.baseline.name,
            metric=self.metric,
            look=pair.look.number,
            estimated=self.values.estimated,
            reason=self.reason,
        )
        if not sample:
            found.reason = found.reason or "no task has comparable figures on both sides"
            return found
        found.left_out = sum(map(len, pair.scored)) - sum(map(sum, sample.sizes))
        if self.metric == "overall":
            found.tasks = dict(self._by_task())
        if not METRICS[self.metric].is_score and sample.theirs > 0:
            found.relative = sample.difference / sample.theirs
            if verdict not in ("withheld", "unchanged"):
                ends = sample.relative_interval(self.strictest, self.level, verdict != "inconclusive")
                found.relative_low, found.relative_high = map(_finite, ends)
        if verdict not in ("withheld", "unchanged"):
            found.detectable = sample.detectable(self.level)
        if verdict == "inconclusive" and (needed := self._run_count_needed(sample)):
            found.run_count_needed = needed
            found.more_runs = sum(2 * needed - ours - theirs for ours, theirs in sample.sizes)
        return found


def _findings(pairs: Sequence[Pair], metric: str) -> list[Finding]:
    family = [Values(pair, metric) for pair in pairs]
    rivals = [values for values in family if not values.pair.unchanged]
    levels = iter(holm([(each.observed.p if each.observed else 1, each.pair.look) for each in rivals]))
    return [Finding(each, 0 if each.pair.unchanged else next(levels), len(rivals) or 1) for each in family]


def compare(results: Results, metrics: Sequence[str] = tuple(METRICS)) -> list[Comparison]:
    pairs = pairs_of(results)
    by_pair = zip(*(_findings(pairs, metric) for metric in metrics), strict=True)
    return [finding.comparison() for findings in by_pair for finding in findings]


def is_settled(results: Results) -> bool:
    """Whether every verdict on Overall is in, or clearly will not come. Only a whole round can settle it."""
    pending = (run.repeat for run in results.runs if run.status == "pending")
    next_round = min(pending, default=results.options.run_count + 1)
    made = ((run.attempt.name, run.repeat) for run in results.runs if run.attempt and run.status in SCORED)
    _, latest_round = max(made, default=("", next_round))
    if latest_round >= next_round:  # a round was cut short
        return False
    findings = _findings(pairs_of(results, due=["error"]), "overall")
    return bool(findings) and all(
        each.estimate.verdict not in ("inconclusive", "withheld") or each.is_hopeless() for each in findings
    )


def is_shown_worse(results: Results, name: str, than: str, rivals: int) -> bool:
    infos = [next(info for info in results.variants if info.name == each) for each in (name, than)]
    sides = [[run for run in results.runs if run.variant == each] for each in (name, than)]
    pair = Pair(results, infos, sides, ("error", "pending"))
    return Finding(Values(pair, "overall"), pair.look.level(rivals), rivals).estimate.verdict == "worse"


def runs_needed_for_gate(results: Results) -> int | None:
    """None if each variant could be found worse with these runs, else the runCount with which it could."""
    pairs, asked = [pair for pair in pairs_of(results) if not pair.unchanged], results.options.run_count

    def can_fire(pair: Pair, run_count: int) -> bool:
        adds_runs = run_count > asked or any(pair.missing)
        look = pair.planned_look(run_count) if adds_runs else pair.look
        return pair.can_reach(look.level(len(pairs)), run_count)

    needed = next(n for n in count(asked) if all(can_fire(pair, n) for pair in pairs))
    return needed if needed > asked else None
