"""A pair's runs as plain numbers: what is known on a metric, and what is not."""

from collections import Counter, defaultdict
from collections.abc import Sequence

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
        if any(pair.scored) and all(run.is_from_text(name) for side in pair.scored for run in side):
            self.caveat = FROM_TEXT
        self._read(in_turns(pair.scored) if name == "seconds" else pair.scored)
        if name == "seconds" and not self.sides.sample and all(pair.scored):
            self.caveat = OUT_OF_TURN
            self._read(pair.scored)
        self.estimated = bool(self.sides.cut_short) or self.caveat == FROM_TEXT

    def _read(self, scored: Sequence[Sequence[Result]]) -> None:
        pair, name, value_of = self.pair, self.name, metric(self.name).of
        bounds, cut_short = _bounds(pair, name), set()
        tables = [{task: dict[int, float | None]() for task in sorted(pair.tasks)} for _ in scored]
        self.gaps = Counter[str]()
        for side, table in enumerate(tables):
            runs = [run for run in scored[side] if run.task in pair.tasks]
            for run in runs + [run for run in pair.missing[side] if run.status in self._due]:
                value, is_estimate = value_of(run), name in run.estimated and not self.caveat
                if is_estimate and run.is_from_text(name):
                    value = None  # it is far below real usage, so the two are never set side by side
                table[run.task][run.repeat] = None if value is None else round(float(value), 10)
                if is_estimate and value is not None:
                    cut_short.add((side, run.task, run.repeat))
                if (is_estimate or value is None) and (bounds is None or run.task in bounds):
                    self.gaps["unknown" if run.is_scored else run.status] += 1
        self.sides = Sides(tables[0], tables[1], bounds, cut_short)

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
