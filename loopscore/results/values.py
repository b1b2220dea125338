"""A pair's runs as plain numbers: what is known on a metric, and what is not."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from loopscore.results.metrics import RULE, metric
from loopscore.results.pairs import Pair
from loopscore.results.rows import Result, Results
from loopscore.results.timing import in_turns
from loopscore.stats.contests import Contest
from loopscore.stats.intervals import Bounds
from loopscore.stats.trials import Sides
from loopscore.text import plural

FROM_TEXT = "no run reported its usage, so these are estimates from text"
OUT_OF_TURN = "the runs did not take turns, and a provider's speed changes; --fresh times them together"


def _is_from_text(run: Result, name: str) -> bool:
    return name in run.estimated and not (run.agent and run.agent.conversation.usage.counted)


def _bounds(pair: Pair, name: str) -> dict[str, Bounds] | None:
    if not metric(name).is_score:
        return None
    if name == "overall":
        return pair.bounds
    tasks = pair.tasks
    if name.startswith(RULE):
        rule = name.removeprefix(RULE)
        tasks = tasks - {run.task for side in pair.scored for run in side if rule not in run.rules}
    return dict.fromkeys(tasks, (0.0, 1.0))


class Values:
    def __init__(self, pair: Pair, name: str, due: Sequence[str] = ("error", "pending")) -> None:
        """`due` names the statuses of the unscored runs that count as missing."""
        self.pair, self.name, self._due = pair, name, due
        self.caveat: str | None = None  # why these figures can give no verdict
        runs = [run for side in pair.scored for run in side]
        if runs and all(_is_from_text(run, name) for run in runs):
            self.caveat = FROM_TEXT
        self._read(in_turns(pair.scored) if name == "seconds" else pair.scored)
        if name == "seconds" and not self.sides.sample and all(pair.scored):
            self.caveat = OUT_OF_TURN
            self._read(pair.scored)

    def _read(self, scored: Sequence[Sequence[Result]]) -> None:
        pair, name, value_of = self.pair, self.name, metric(self.name).of
        bounds = _bounds(pair, name)
        tables: list[dict[str, dict[int, float | None]]] = [
            {t: {} for t in sorted(pair.tasks)} for _ in scored
        ]
        cut_short = set()
        self.gaps: Counter[str] = Counter()
        for side, table in enumerate(tables):
            missing = [run for run in pair.missing[side] if run.status in self._due]
            for run in (run for run in (*scored[side], *missing) if run.task in table):
                # An estimate from text is far below real usage, so the two are never set side by side.
                value = None if _is_from_text(run, name) and not self.caveat else value_of(run)
                table[run.task][run.repeat] = None if value is None else round(float(value), 10)
                is_cut_short = value is not None and name in run.estimated and not self.caveat
                if is_cut_short:
                    cut_short.add((side, run.task, run.repeat))
                if (value is None or is_cut_short) and (bounds is None or run.task in bounds):
                    self.gaps[run.status if run.status in self._due else "unknown"] += 1
        self.estimated = bool(cut_short) or self.caveat == FROM_TEXT
        self.sides = Sides(tables[0], tables[1], bounds, cut_short)

    def screened(self, contest: Contest) -> Sides:
        return replace(self.sides, screen=contest.screen)

    def doubt(self) -> str:
        nouns = {"error": "error", "pending": "pending run", "unknown": "unknown figure"}
        causes = (plural(self.gaps[kind], noun) for kind, noun in nouns.items() if self.gaps[kind])
        return f"{' and '.join(causes)} could change it"


def contests_of(results: Results, pairs: Sequence[Pair]) -> list[Contest]:
    options, skipped = results.options, defaultdict(set)
    for run in results.runs:
        if run.status == "skipped":
            skipped[run.variant].add((run.variant, run.task, run.repeat))
    required = [RULE + rule.name for rule in results.rules if rule.required]
    return [
        Contest(
            variant=pair.variant.name,
            baseline=pair.baseline.name,
            scores=Values(pair, "overall", ["error"]).sides,
            look=pair.look,
            plan=pair.planned_look(options.run_count),
            margin=options.margin,
            baseline_runs=options.baseline_runs,
            required=[Values(pair, name, ["error"]).sides for name in required],
            rules=len(results.rules),
            barred=skipped[pair.variant.name] | skipped[pair.baseline.name],
        )
        for pair in pairs
    ]
