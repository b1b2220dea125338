"""Each variant against its baseline, on every metric."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from math import ceil, isfinite

from loopscore.results.further import Further
from loopscore.results.metrics import METRICS, RULE, metric
from loopscore.results.models import Comparison, Estimate
from loopscore.results.pairs import Pair, pairs_of
from loopscore.results.rows import Results, grouped
from loopscore.results.values import Values, contests_of
from loopscore.stats.contests import Contest
from loopscore.stats.intervals import Bounds, Sample, across_tasks
from loopscore.stats.looks import Look
from loopscore.stats.permutation import can_reach, mean
from loopscore.stats.trials import Trial, trials

MOST_RUNS = 1000  # a higher runCount is no advice
FEWEST_FOR_SIMILAR = 3


def _hull(intervals: Sequence[Bounds]) -> tuple[float | None, float | None]:
    """The interval that holds them all. An infinite end is None."""
    ends = min(low for low, _ in intervals), max(high for _, high in intervals)
    low, high = (float(f"{end:.10g}") if isfinite(end) else None for end in ends)
    return low, high


def _estimate(trial: Trial) -> Estimate:
    """Its interval holds whatever the missing values are."""
    difference = trial.sample.difference
    if not trial.is_firm:
        return Estimate(verdict="withheld", difference=difference)
    (low, high), p = _hull([each.interval for each in (trial, *trial.extremes)]), trial.sample.p
    return Estimate(verdict=trial.outcome, difference=difference, low=low, high=high, p=p, level=trial.level)


class Finding:
    """One pair on one metric."""

    def __init__(self, values: Values, contest: Contest, trial: Trial) -> None:
        self.values, self.contest, self.trial = values, contest, trial
        self.pair, self.name, self.sample = values.pair, values.name, trial.sides.sample
        self.estimate, self.reason = self._ruling()

    def _ruling(self) -> tuple[Estimate, str | None]:
        pair, values, sample = self.pair, self.values, self.sample
        if pair.unchanged:
            zero = 0 if sample else None
            return Estimate(verdict="unchanged", difference=zero, low=zero, high=zero), None
        difference = sample.difference if sample else None
        if pair.clash:
            return Estimate(verdict="withheld", difference=difference), pair.clash
        if not sample:
            # Where there are runs to compare, it is the amount that is unknown, and no rerun helps.
            if values.gaps and (metric(self.name).is_score or not all(pair.scored)):
                return Estimate(verdict="withheld"), values.doubt()
            return Estimate(verdict="inconclusive"), "no task has comparable figures on both sides"
        if values.caveat:
            return Estimate(verdict="inconclusive", difference=difference), values.caveat
        estimate = _estimate(self.trial)
        return estimate, values.doubt() if estimate.verdict == "withheld" else None

    def _run_count_needed(self, sample: Sample) -> int | None:
        """The runCount that would probably give a verdict, if the observed difference is the true one."""
        options, trial = self.pair.options, self.trial
        needed = options.run_count + 1
        number = self.pair.look.then(needed, False, sample.sizes).number
        while needed <= MOST_RUNS:
            look = Look(number, needed, options.stop_early)
            if trial.margin and sample.would_clear(trial.margin, look.level(trial.rivals / 2), needed):
                return needed
            level = look.level(trial.rivals)
            if sample.would_differ(level, needed) and self.pair.can_reach(level, needed):
                return needed
            needed = ceil(needed * 1.05)
        return None

    def _by_task(self) -> Iterator[tuple[str, Estimate]]:
        """A task differs only where the whole does, so tasks add no false verdicts of their own."""
        whole, sides = self.estimate.verdict, self.values.sides
        rivals = self.trial.rivals * len(sides.tasks)
        level = self.trial.look.level(rivals)
        for task in sides.tasks:
            own = replace(sides, ours={task: sides.ours[task]}, theirs={task: sides.theirs[task]})
            if not (sample := own.sample):
                continue
            if len(sides.tasks) == 1:
                yield task, self.estimate
            elif whole in ("withheld", "unchanged"):
                yield task, Estimate(verdict=whole, difference=sample.difference)
            elif can_reach(level, sample.sizes):
                may_differ = whole in ("better", "worse")
                trial = replace(self.trial, sides=own, rivals=rivals, level=level, may_differ=may_differ)
                yield task, _estimate(trial)
            else:
                yield task, Estimate(verdict="inconclusive", difference=sample.difference)

    def comparison(self, further: Further, is_required: bool) -> Comparison:
        pair, sample, trial = self.pair, self.sample, self.trial
        found = Comparison(
            **dict(self.estimate),
            variant=pair.variant.name,
            baseline=pair.baseline.name,
            metric=self.name,
            required=is_required,
            look=pair.look.number,
            estimated=self.values.estimated,
            reason=self.reason,
        )
        by_task = self.values.sides.sample  # a task's runs all together, whether or not some rest
        if not (sample and by_task):
            return found
        applies = trial.sides.tasks if self.name.startswith(RULE) else None
        runs = sum(applies is None or run.task in applies for side in pair.scored for run in side)
        found.left_out = runs - sum(map(sum, sample.sizes))
        if self.name == "overall":
            found.tasks = dict(self._by_task())
            found.rested = len(self.contest.resting) if self.contest.screen else 0
        if not metric(self.name).is_score and sample.theirs > 0:
            found.relative = sample.difference / sample.theirs
        if found.p is not None:
            self._add_intervals(found, by_task)
            self._add_outlook(found, by_task, further)
        return found

    def _add_intervals(self, found: Comparison, by_task: Sample) -> None:
        """Like the verdict's own, they hold whatever the missing values are."""
        cases = [self.trial, *self.trial.extremes]
        if found.relative is not None:
            found.relative_low, found.relative_high = _hull([each.relative_interval for each in cases])
        if self.trial.margin:
            found.floor = min(each.floor for each in cases)
        if self.name == "overall" and len(by_task.strata) >= FEWEST_FOR_SIMILAR:
            low, high = across_tasks([mean(ours) - mean(theirs) for ours, theirs in by_task.strata])
            similar = max(low, -by_task.span), min(high, by_task.span)
            found.similar_low, found.similar_high = _hull([similar, *(each.interval for each in cases)])

    def _add_outlook(self, found: Comparison, by_task: Sample, further: Further) -> None:
        stop_early = self.pair.options.stop_early
        steers_rounds = self.name == "overall" or found.required
        found.detectable = self.trial.catchable if steers_rounds else by_task.detectable(self.trial.level)
        can_go_on = self.name == "overall" or not stop_early
        if found.verdict == "inconclusive" and can_go_on and (needed := self._run_count_needed(by_task)):
            found.run_count_needed, found.at_most = needed, stop_early
            found.more_runs, found.more_dollars = further.at(needed)


def _findings(pairs: Sequence[Pair], contests: Sequence[Contest], names: Sequence[str]) -> Iterator[Finding]:
    """These metrics keep the promise together."""
    margin = pairs[0].options.margin if names[0] == "overall" else None
    # The rounds end when Overall is decided, and a late boundary would leave the others no chance by then.
    is_late = names[0] in ("overall", "passRate")
    members, tests = [], []
    for pair, contest in zip(pairs, contests, strict=True):
        look = replace(pair.look.after(contest.rounds), late=pair.look.late and is_late)
        for values in (Values(pair, name) for name in names):
            sides = replace(values.sides, screen=contest.screen)
            if pair.unchanged:  # no rival of the others
                yield Finding(values, contest, Trial(sides, look, rivals=1, level=0))
            else:
                members.append((values, contest))
                tests.append((sides, look))
    for (values, contest), trial in zip(members, trials(tests, margin), strict=True):
        yield Finding(values, contest, trial)


def compare(results: Results, metrics: Sequence[str] = tuple(METRICS)) -> list[Comparison]:
    """Variant by variant. The rules follow the metrics."""
    if not (pairs := pairs_of(results)):
        return []
    contests = contests_of(results, pairs)
    families = [*([name] for name in metrics), [RULE + rule.name for rule in results.rules]]
    findings = [each for names in families if names for each in _findings(pairs, contests, names)]
    findings.sort(key=lambda finding: pairs.index(finding.pair))
    further = Further(results)
    required = {RULE + rule.name for rule in results.rules if rule.required}
    return [finding.comparison(further, finding.name in required) for finding in findings]


def is_shown_worse(results: Results, name: str, than: str, rivals: int) -> bool:
    """For two variants, whose rounds may have ended at any time."""
    infos = [next(info for info in results.variants if info.name == each) for each in (name, than)]
    runs = grouped(results.runs, "variant")
    pair = Pair(results, infos, (runs[name], runs[than]))
    look = replace(pair.look, late=False)
    trial = Trial(Values(pair, "overall").sides, look, rivals, look.level(rivals))
    return not pair.clash and trial.outcome == "worse" and trial.is_firm


def runs_needed_for_gate(results: Results) -> int | None:
    """None if each variant could be found worse with these runs, else the runCount with which it could."""
    pairs, asked = [pair for pair in pairs_of(results) if not pair.unchanged], results.options.run_count

    def can_fire(pair: Pair, run_count: int) -> bool:
        adds_runs = run_count > asked or any(pair.missing)
        look = pair.planned_look(run_count) if adds_runs else pair.look
        return pair.can_reach(look.level(len(pairs)), run_count)

    needed = next(n for n in count(asked) if all(can_fire(pair, n) for pair in pairs))
    return needed if needed > asked else None
