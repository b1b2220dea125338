"""Which parts of a set-up earn their place: run mixes of them, then try the set-up without the idle ones."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from loopscore import api
from loopscore.ablation.findings import Ablation, Confirmation, findings
from loopscore.ablation.parts import Part, SetUp
from loopscore.errors import INCOMPLETE, BadInput
from loopscore.plan.plan import MAX_RUNS, Plan
from loopscore.results.collection import results_of
from loopscore.results.further import Further
from loopscore.results.ledger import Ledger
from loopscore.results.models import Summary
from loopscore.results.rows import Bill, Result
from loopscore.run import delivery
from loopscore.run.preview import Preview
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.discovery import task_name
from loopscore.spec.models import Agent, Variant
from loopscore.stats.mixes import Mix, mixes
from loopscore.store import PAGE, Store
from loopscore.text import digest, fingerprint, suggest
from loopscore.views import outline

RUNS, MARGIN = 24, 0.1
PILOT_RUNS = 6  # too few for any verdict, so they are no look
FILE = "ablation.json"


def _chosen(benchmark: Benchmark, name: str | None) -> Variant:
    variants = {variant.name: variant for variant in benchmark.variants}
    if name in variants:
        return variants[name]
    if name:
        raise BadInput(f'--variant "{name}" is not a variant; {suggest(name, variants)}')
    with_parts = [name for name, each in variants.items() if _has_parts(each.agent)]
    if len(with_parts) > 1:
        raise BadInput(f"say which to ablate with --variant: {', '.join(with_parts)}")
    return variants[with_parts[0]] if with_parts else benchmark.variants[0]


def _has_parts(agent: Agent) -> bool:
    return bool(agent.instructions or agent.skills or agent.mcp_servers)


class Dealt(NamedTuple):
    """One of the mixed runs."""

    task: int  # the index of its real task
    repeat: int
    mix: Mix


class Study:
    """The ablation of one variant. It holds the mixes' files, which are not kept."""

    def __init__(
        self, plan: Plan, variant: Variant, runs: int, folder: Path, options: dict[str, Any]
    ) -> None:
        self._benchmark, self._runs, self._folder, self._options = plan.benchmark, runs, folder, options
        self.variant, self.cap, self.margin = variant, plan.max_cost, plan.options.margin or MARGIN
        cases = [case for case in plan.cases if case.variant == variant.name]
        self._set_up = SetUp(plan.benchmark, variant.agent, cases)
        self.parts, self.store = self._set_up.parts, Store(plan.benchmark.results)
        self._stored = results_of(Ledger(plan))
        self._spent, self._dearest = Bill(), 0.0
        self._check()
        self._design = self._deal()
        self._mixed = self._mixed_benchmark()

    def _check(self) -> None:
        error_at = self._benchmark.document.error_at
        if not self.parts:
            place = ("variants", self._benchmark.variants.index(self.variant))
            problem = f'variant "{self.variant.name}" has no parts to leave out'
            raise error_at(place, f"{problem}; those come from agent.instructions, skills or mcpServers")
        if not any(task.bounds for task in self._stored.tasks):
            raise error_at(("measure",), 'ablate reads Overall, which needs a "measure" that is no rule')
        if self._runs < 2:
            raise BadInput("--runs: it takes 2 to have a part in one run and not in another")
        if (count := self._runs * len(self._benchmark.tasks)) > MAX_RUNS:
            raise BadInput(f"--runs: {count:,} runs are more than the limit of {MAX_RUNS:,}")
        # Leaving out a skill changes nothing if the task's repository has it too.
        bare = self._renamed(" without its parts", self._set_up.agent([], self._folder / "bare"))
        with api.opened(self._derived([bare, self.variant], {"run_count": 1}), **self._options) as plan:
            for obstacle in delivery.obstacles(plan, plan.cases):
                raise obstacle

    def _renamed(self, suffix: str, agent: Agent) -> Variant:
        return self.variant.model_copy(update={"name": self.variant.name + suffix, "agent": agent})

    def _deal(self) -> dict[str, Dealt]:
        """In rounds, by the name that each run has as a task of its own."""
        tasks, seen, dealt = self._benchmark.tasks, Counter[str](), []
        for task in tasks:  # renaming a task, or adding another, leaves its mixes alone
            seen[query := fingerprint(task.query)] += 1
            dealt.append(mixes(f"{query} {seen[query]}", len(self.parts), self._runs))
        return {
            f"{task.name} #{repeat}": Dealt(index, repeat, dealt[index][repeat - 1])
            for repeat in range(1, self._runs + 1)
            for index, task in enumerate(tasks)
        }

    def _derived(self, variants: list[Variant], options: dict[str, Any], **changes: Any) -> Benchmark:
        """It is built already, and keeps from its runs all that the user's benchmark does."""
        own = self._benchmark
        options = {"baseline": None, "baseline_runs": 0, "max_cost": None} | options
        changed = own.file.options.model_copy(update=options)
        file = own.file.model_copy(update={"build": [], "options": changed})
        results = own.results if own.folder.is_relative_to(own.output) else own.output
        variants = [variant.model_copy(update={"baseline": None}) for variant in variants]
        withheld = [*own.withheld, own.path, results]
        return replace(own, file=file, variants=variants, withheld=withheld, notes=[], **changes)

    def _mixed_benchmark(self) -> Benchmark:
        """Its store stands apart, since a borrowed run would not have taken turns with the others."""
        own, design = self._benchmark, self._design
        agents = {
            mix: self._set_up.agent(list(compress(self.parts, mix)), self._folder / str(number))
            for number, mix in enumerate(dict.fromkeys(each.mix for each in design.values()))
        }
        output = own.results / "ablation" / task_name(self.variant.name).replace("/", "-").strip(".")
        return self._derived(
            [self.variant],
            {"run_count": 1, "stop_early": False, "output_dir": str(output)},
            tasks=[own.tasks[each.task].model_copy(update={"name": name}) for name, each in design.items()],
            task_places=[own.task_places[each.task] for each in design.values()],
            agents={name: agents[each.mix] for name, each in design.items()},
        )

    def preview(self) -> Preview:
        return api.plan(self._mixed, **self._options)

    @property
    def price(self) -> float | None:
        """Of one run, from the variant's stored ones."""
        return Further(self._stored).price(self.variant.name)

    @property
    def confirming_runs(self) -> int:
        """For each task and side, at most."""
        return ceil(self._runs / 2)

    @property
    def strays(self) -> list[str]:
        """What rules give as their `part`, and this variant lacks."""
        named = dict.fromkeys(rule.part for rule in self._stored.rules if rule.part)
        return [name for name in named if not any(part.is_named(name) for part in self.parts)]

    def run(self) -> Ablation:
        summary = self._run(self._mixed, task=list(self._design)[:PILOT_RUNS])
        # Each mix is an agent of its own, so a fault that they share would not halt the others.
        if not (summary.counts.errors or summary.counts.pending):
            summary = self._run(self._mixed)
        runs = list(map(self._on_its_real_task, summary.runs))
        own = [info for info in self._stored.variants if info.name == self.variant.name]
        found = Ablation(
            benchmark=self._benchmark.name,
            variant=self.variant.name,
            margin=self.margin,
            runs=summary.counts.scored,
            unfinished=len(runs) - summary.counts.scored,
            parts=findings(replace(self._stored, variants=own), self.parts, runs, self.margin),
            notes=_warnings(summary),
            spent_now=self._spent,
            report=self._page_of(summary),
            exit_code=summary.exit_code,
        )
        effects = (effect for part in found.parts for effect in part.effects)
        if any(effect.metric == "overall" and effect.verdict == "withheld" for effect in effects):
            found.exit_code = INCOMPLETE
        self._write(found)  # an interrupt may come while it confirms
        kept = [part for part, each in zip(self.parts, found.parts, strict=True) if each.advice != "cut"]
        if len(kept) < len(self.parts) and all(run.status != "pending" for run, _ in runs):
            self._confirm(found, kept)
            self._write(found)
        return found

    def _on_its_real_task(self, run: Result) -> tuple[Result, Mix]:
        task, repeat, mix = self._design[run.task]
        name, status = self._benchmark.tasks[task].name, "pending" if run.status == "skipped" else run.status
        return run.model_copy(update={"task": name, "repeat": repeat, "status": status}), mix

    def _run(self, benchmark: Benchmark, **options: Any) -> Summary:
        """Under what is left of the cap."""
        left = self.cap
        if left is not None:
            spent = self._spent.agents + self._spent.judges
            left -= spent.dollars or 0
            # Each variant's first run starts before its price is known.
            if spent.unknown or left < len(benchmark.variants) * self._dearest:
                left = 0
        summary = api.run(benchmark, max_cost=left, **options, **self._options)
        before, now = self._spent, summary.spent_now
        self._spent = Bill(agents=before.agents + now.agents, judges=before.judges + now.judges)
        self._dearest = max((run.cost or 0) + (run.judge_cost or 0) for run in summary.runs)
        return summary

    def _confirm(self, found: Ablation, kept: Collection[Part]) -> None:
        """An effect is a mean over half-present set-ups, and one part may have stood in for another."""
        own, draft = self._benchmark, self._folder / "trimmed"
        agent = self._set_up.agent(kept, draft)
        files = sorted(path for path in draft.rglob("*") if path.is_file())
        # Named by content, so that a later ablation rewrites no file that the user has taken up.
        folder = own.results / "trimmed" / digest(b"\0".join(map(Path.read_bytes, files)))[:8]
        if not folder.exists():
            self._set_up.write(kept, folder)
        file = folder / Path(agent.instructions).relative_to(draft) if agent.instructions else None
        options = {"run_count": self.confirming_runs, "stop_early": True, "margin": self.margin}
        path = own.path.with_name(f"{own.name}-trimmed.bench.json")
        summary = self._run(
            self._derived([self.variant, self._renamed("-trimmed", agent)], options, path=path)
        )
        found.trimmed = Confirmation(
            instructions=os.path.relpath(file, own.results) if file else None,
            verdict=summary.verdict,
            headline=summary.headline,
            report=self._page_of(summary),
        )
        found.spent_now = self._spent
        found.notes += [note for note in _warnings(summary) if note not in found.notes]
        found.exit_code = found.exit_code or summary.exit_code

    def _page_of(self, summary: Summary) -> str:
        return os.path.relpath(Path(summary.folder or "", PAGE), self.store.folder)

    def _write(self, found: Ablation) -> None:
        self.store.write_report(FILE, found.model_dump_json(indent=1) + "\n")


def _warnings(summary: Summary) -> list[str]:
    return [each.text for each in outline.opening(summary).warnings]


@contextlib.contextmanager
def study(
    benchmark: api.Source,
    *,
    variant: str | None = None,
    runs: int = RUNS,
    max_cost: float | None = None,
    **options: Any,
) -> Iterator[Study]:
    """`options` are those of `run` that choose no runs, such as `jobs` and `sandbox`. It starts no agent."""
    loaded = api.load(benchmark)
    chosen = _chosen(loaded, variant)
    with api.opened(loaded, max_cost=max_cost, **options) as plan, tempfile.TemporaryDirectory() as folder:
        yield Study(plan, chosen, runs, Path(folder), options)
