"""Which runs of a variant and its baseline are compared, and what stands in the way."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import exp

from loopscore.figures import whole
from loopscore.results.rows import Result, Results, VariantInfo, grouped
from loopscore.results.staleness import redoing, why_stale
from loopscore.results.timing import days_apart, is_older_than
from loopscore.stats.intervals import UNEQUAL
from loopscore.stats.looks import Look
from loopscore.stats.permutation import can_reach
from loopscore.text import plural


def _identity(runs: Sequence[Result]) -> set[tuple[str, ...]]:
    return {(run.key, run.todays_fingerprint, run.score_hash) for run in runs if run.repeat == 1}


def _redoing(runs: Sequence[Result]) -> str:
    return redoing(runs, f"the {plural(len(runs), 'older run')}")


class Pair:
    """Lists of two hold the variant's side, then the baseline's."""

    def __init__(self, results: Results, infos: Sequence[VariantInfo], sides: Sequence[list[Result]]) -> None:
        self.options, self._results = results.options, results
        self.variant, self.baseline = infos
        self.names = self.variant.name, self.baseline.name
        self.unchanged = _identity(sides[0]) == _identity(sides[1])
        ours, theirs = ([run for run in side if run.status != "skipped"] for side in sides)
        self.tasks = {run.task for run in ours} & {run.task for run in theirs}
        self.bounds = {t.name: t.bounds for t in results.tasks if t.bounds and t.name in self.tasks}
        self.scored = [[run for run in side if run.is_scored] for side in sides]
        self.look = latest_look(*self.scored) or Look(1, self.options.run_count, self.options.stop_early)
        if self.options.stop_early:  # the baseline may go on for other variants
            asked, stored = {(run.task, run.repeat) for run in ours}, self.options.baseline_runs
            theirs = [run for run in theirs if (run.task, run.repeat) in asked or run.repeat <= stored]
        self.missing = [
            [run for run in side if not run.is_scored and run.task in self.tasks] for side in (ours, theirs)
        ]

    def planned_look(self, run_count: int) -> Look:
        """The look that further runs, up to this runCount, would belong to."""
        plan = run_count, self.options.stop_early
        if plan == (self.look.run_count, self.look.stop_early):
            return self.look
        ours, theirs = (Counter(run.task for run in side) for side in self.scored)
        return self.look.then(*plan, [(count, theirs[task]) for task, count in ours.items()])

    def can_reach(self, level: float, run_count: int) -> bool:
        tasks, theirs = len(self.bounds or self.tasks), max(run_count, self.options.baseline_runs)
        if tasks > 1 and theirs >= UNEQUAL * run_count and exp(-tasks * run_count) > level:
            return False  # see Sample.guarded_p
        return can_reach(level, [(run_count, theirs)] * tasks)

    @cached_property
    def clash(self) -> str | None:
        """Why these runs cannot be set side by side."""
        stale = why_stale(chain(*self.scored))
        return stale or self._version_clash() or self._limit_clash() or self._age_clash()

    def _limit_clash(self) -> str | None:
        """After `timeout` is lowered, a run that had finished has a score that a stopped one cannot have."""
        late = [run for run in chain(*self.scored) if run.status == "timeout"]
        limits = {(run.task, run.agent.limit) for run in late if run.agent}
        if len(limits) > len({task for task, _ in limits}):
            return "its timeouts were stopped at different limits; --fresh redoes them at today's"
        return None

    def _version_clash(self) -> str | None:
        """Runs of one command at different versions are not compared."""
        by_cmd = defaultdict(list)
        for info, side in zip((self.variant, self.baseline), self.scored, strict=True):
            for run in side:
                if run.attempt and run.agent and run.agent.version:
                    by_cmd[info.cmd].append((run.attempt.name, run.agent.version, run))
        for cmd, made in by_cmd.items():
            newest = max(made, key=lambda item: item[0])[1]
            if stale := [run for _, version, run in made if version != newest]:
                versions = " and ".join(sorted({version for _, version, _ in made}))
                return f"{cmd} ran at versions {versions}; {_redoing(stale)}"
        return None

    def _age_clash(self) -> str | None:
        ours, theirs = ([run.attempt.started for run in side if run.attempt] for side in self.scored)
        days, most = days_apart(ours, theirs), self.options.max_age
        if days <= most:
            return None
        baseline = self.baseline.name
        names = {info.name for info in self._results.variants if baseline in (info.name, info.baseline)}
        runs = (run for run in self._results.runs if run.variant in names and run.agent)
        old = {run.key: run for run in runs if run.attempt and is_older_than(run.attempt.started, most)}
        apart = f"its runs and the baseline's are up to {whole(days)} days apart, and maxAge is {most:g}"
        return f"{apart}; {_redoing(list(old.values()))}"


def pairs_of(results: Results) -> list[Pair]:
    runs, infos = grouped(results.runs, "variant"), {info.name: info for info in results.variants}
    pairs = (
        Pair(results, (info, infos[info.baseline]), (runs[name], runs[info.baseline]))
        for name, info in infos.items()
        if info.baseline in infos
    )
    return [pair for pair in pairs if pair.tasks]


def latest_look(ours: Sequence[Result], theirs: Sequence[Result]) -> Look | None:
    """The look that the newest of these scored runs belong to. Looks count once both sides have runs."""
    made = [
        (run.attempt.name, side, run.task, run.agent.workspace)
        for side, runs in enumerate((ours, theirs))
        for run in runs
        if run.attempt and run.agent
    ]
    counts = Counter[str](), Counter[str]()  # of each side's runs so far, by task
    look, seen = None, set()
    for _, side, task, workspace in sorted(made, key=lambda entry: entry[:3]):
        if counts[1 - side] and (asked := workspace.look) not in seen:
            seen.add(asked)
            plan = asked.run_count, asked.stop_early
            sizes = [(count, counts[1][name]) for name, count in counts[0].items()]
            look = look.then(*plan, sizes) if look else Look(1, *plan)
            look = replace(look, late=workspace.format > 1)  # rounds that 0.3 began keep its boundary
        counts[side][task] += 1
    return look
