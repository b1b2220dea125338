"""Which runs of a variant and its baseline are compared, and what stands in the way."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from loopscore.figures import dollars
from loopscore.results.metrics import METRICS
from loopscore.results.rows import SCORED, Result, Results, VariantInfo
from loopscore.results.staleness import why_stale
from loopscore.stats.intervals import Sample
from loopscore.stats.looks import Look
from loopscore.stats.permutation import can_reach
from loopscore.text import plural

ByTask = dict[str, tuple[list[float], list[float]]]


def _is_from_text(run: Result, metric: str) -> bool:
    return metric in run.estimated and not (run.agent and run.agent.conversation.usage.counted)


class Pair:
    """Lists of two hold the variant's side, then the baseline's."""

    def __init__(
        self,
        results: Results,
        infos: Sequence[VariantInfo],
        sides: Sequence[list[Result]],
        due: Sequence[str],
    ) -> None:
        self.options = results.options
        self.variant, self.baseline = infos
        our_runs, their_runs = (
            {(run.key, run.todays_fingerprint, run.score_hash) for run in side} for side in sides
        )
        self.unchanged = our_runs == their_runs
        self.scored = [[run for run in side if run.status in SCORED] for side in sides]
        ours, theirs = ({run.task for run in side if run.status in (*SCORED, *due)} for side in sides)
        self.tasks = ours & theirs
        self.bounds = {
            task.name: task.bounds for task in results.tasks if task.bounds and task.name in self.tasks
        }
        self.missing = [
            [run for run in side if run.status in due and run.task in self.tasks] for side in sides
        ]
        self.look = latest_look(*self.scored) or Look(1, self.options.run_count, self.options.stop_early)

    def planned_look(self, run_count: int) -> Look:
        """The look that further runs, up to this runCount, would belong to."""
        plan = run_count, self.options.stop_early
        if plan == (self.look.run_count, self.look.stop_early):
            return self.look
        sample = Values(self, "passRate").observed
        return self.look.then(*plan, sample.sizes if sample else [])

    def can_reach(self, level: float, run_count: int) -> bool:
        return can_reach(level, [(run_count, run_count)] * len(self.bounds or self.tasks))

    @cached_property
    def clash(self) -> str | None:
        """Why these runs cannot be set side by side."""
        return why_stale(chain(*self.scored)) or self._version_clash() or self._limit_clash()

    def _limit_clash(self) -> str | None:
        """After `timeout` is lowered, a run that had finished has a score that a stopped one cannot have."""
        late = [
            (run.task, run.agent)
            for side in self.scored
            for run in side
            if run.agent and run.status == "timeout"
        ]
        limits = {(task, agent.limit) for task, agent in late}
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
                total = sum((run.cost or 0) + (run.judge_cost or 0) for run in stale)
                price = (
                    f"about {dollars(total)}"
                    if all(run.cost is not None for run in stale)
                    else "an unknown cost"
                )
                versions = " and ".join(sorted({version for _, version, _ in made}))
                older = plural(len(stale), "older run")
                return f"{cmd} ran at versions {versions}; --rerun stale redoes the {older} for {price}"
        return None


class Values:
    """A pair's values on one metric, as they are and as its missing runs could make them."""

    def __init__(self, pair: Pair, metric: str) -> None:
        self.pair, self.metric = pair, metric
        self.bounds = pair.bounds if metric == "overall" else dict.fromkeys(pair.tasks, (0.0, 1.0))
        self.by_task: ByTask = {}
        self.estimated = False
        # Tokens estimated from text are far below real usage, so the two are never set side by side.
        mixed = len({_is_from_text(run, metric) for side in pair.scored for run in side}) > 1
        for side, runs in enumerate(pair.scored):
            for run in runs:
                value = METRICS[metric].of(run)
                if value is not None and not (mixed and _is_from_text(run, metric)):
                    self.by_task.setdefault(run.task, ([], []))[side].append(round(value, 10))
                    self.estimated |= metric in run.estimated
        self.observed = self.sample(self.by_task)

    def sample(self, by_task: ByTask) -> Sample | None:
        """Of the tasks that both sides have."""
        shared = sorted(task for task, sides in by_task.items() if all(sides))
        bounds = [self.bounds[task] for task in shared] if METRICS[self.metric].is_score else None
        return Sample([by_task[task] for task in shared], bounds) if shared else None

    def extremes(self) -> Iterator[Sample | None]:
        """With the missing runs at their highest on one side and their lowest on the other, both ways."""
        limits = self.bounds
        if not METRICS[self.metric].is_score:  # an amount has no bounds, so what was seen stands in
            seen = {task: [*ours, *theirs] for task, (ours, theirs) in self.by_task.items()}
            anywhere = min(map(min, seen.values())), max(map(max, seen.values()))
            limits = dict.fromkeys(self.pair.tasks, anywhere) | {t: (min(v), max(v)) for t, v in seen.items()}
        for highest in (0, 1):
            filled = {task: (list(ours), list(theirs)) for task, (ours, theirs) in self.by_task.items()}
            for side, runs in enumerate(self.pair.missing):
                for run in (run for run in runs if run.task in limits):
                    filled.setdefault(run.task, ([], []))[side].append(limits[run.task][side == highest])
            yield self.sample(filled)


def pairs_of(results: Results, due: Sequence[str] = ("error", "pending")) -> list[Pair]:
    """`due` names the statuses of runs that are still owed. Other unscored runs play no part."""
    runs = defaultdict(list)
    for run in results.runs:
        runs[run.variant].append(run)
    infos = {info.name: info for info in results.variants}
    pairs = (
        Pair(results, (info, infos[info.baseline]), (runs[name], runs[info.baseline]), due)
        for name, info in infos.items()
        if info.baseline in infos
    )
    return [pair for pair in pairs if pair.tasks]


def latest_look(ours: Sequence[Result], theirs: Sequence[Result]) -> Look | None:
    """The look that the newest of these scored runs belong to. Looks count once both sides have runs."""
    runs_made = (
        (run.attempt.name, side, run.task, run.agent.workspace.look)
        for side, runs in enumerate((ours, theirs))
        for run in runs
        if run.attempt and run.agent
    )
    made = sorted(runs_made, key=lambda entry: entry[:3])
    counts: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
    look, seen = None, set()
    for _, side, task, asked in made:
        if counts[1 - side] and asked not in seen:
            seen.add(asked)
            plan = asked.run_count, asked.stop_early
            sizes = [(count, counts[1][name]) for name, count in counts[0].items()]
            look = look.then(*plan, sizes) if look else Look(1, *plan)
        counts[side][task] += 1
    return look
