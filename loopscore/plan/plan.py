"""Expand a benchmark into its runs. Planning reads no store."""

import contextlib
import subprocess
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from loopscore.agents.job import AgentSetup
from loopscore.boundary import say
from loopscore.environments.access import Perimeter
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import fill_paths
from loopscore.errors import BadInput
from loopscore.git import Repository
from loopscore.plan.case import KINDS, Case, Run
from loopscore.plan.cases import CaseMaker, PlannedVariant
from loopscore.plan.choices import Choices, matching
from loopscore.plan.resolve import Resolver
from loopscore.plan.trees import is_pointer, whole
from loopscore.records import Sampling
from loopscore.spec.benchmark import Benchmark, read_benchmark
from loopscore.spec.deletions import notes_on_deleted, without_deleted
from loopscore.spec.document import Document, Place
from loopscore.spec.models import Options, Variant
from loopscore.spec.variables import load_environment
from loopscore.store import key_of
from loopscore.text import fingerprint, plain

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Plan:
    benchmark: Benchmark
    choices: Choices
    options: Options
    resolvers: list[Resolver]  # today's, then that of the --against ref
    places: dict[AgentSetup, tuple[Document, Place]]  # where each agent and judge is written
    cases: list[Case]
    baselines: dict[str, str | None]  # by variant, in the order of the report
    at_ref: set[str]
    runs: list[Run]  # variants take turns, so that drift at the provider falls on all alike
    sampling: Sampling

    @property
    def env(self) -> Mapping[str, str]:
        return self.resolvers[0].env

    @property
    def max_cost(self) -> float | None:
        caps = (self.options.max_cost, self.choices.max_cost)
        return min((cap for cap in caps if cap is not None), default=None)

    @property
    def jobs(self) -> int:
        return self.choices.jobs or self.options.jobs

    def perimeter(self) -> Perimeter:
        benchmark, today = self.benchmark, self.resolvers[0]
        own = [today.own_repository] if today.own_repository else []
        projects = [benchmark.project, benchmark.folder, *(path for each in own for path in each.copies())]
        histories = [*(each.common_dir for each in own), *(up / ".git" for up in benchmark.path.parents)]
        checkouts = filter(None, (case.recipe.checkout for case in self.cases))

        def on_both_sides(paths: Iterable[Path]) -> list[Path]:
            return [resolver.moved(path) for path in paths for resolver in self.resolvers]

        return Perimeter(
            projects=on_both_sides(projects),
            repositories=list({checkout.repository for checkout in checkouts}),
            from_all=on_both_sides([*today.own_files, *today.solutions, *histories]),
            from_agents=[path for resolver in self.resolvers for path in resolver.withheld],
        )


def read_file(path: Path) -> Benchmark:
    return read_benchmark(Document(path, str(path)), path, KINDS)


@contextlib.contextmanager
def planned(benchmark: Benchmark, choices: Choices, *, will_run: bool = False) -> Iterator[Plan]:
    """The plan. With --against, the files of that ref exist until the block ends."""
    options = benchmark.file.options
    options = options.model_copy(
        update={"run_count": choices.runs or options.run_count, "sandbox": choices.sandbox or options.sandbox}
    )
    if choices.shard:
        options = options.model_copy(update={"stop_early": False})
    _check_size(benchmark, options)
    names = [variant.name for variant in benchmark.variants]
    chosen = matching(choices.variant, names, "--variant")
    tasks = matching(choices.task, [task.name for task in benchmark.tasks], "--task")
    resolvers = [Resolver(benchmark, load_environment())]
    _build(resolvers[0])
    variants = _variants(resolvers[0], choices.model)
    baselines = {variant.name: benchmark.baseline_of(variant) for variant in benchmark.variants}
    with contextlib.ExitStack() as cleanup:
        if ref := choices.against:
            if earlier := _at_ref(resolvers[0], ref, cleanup.enter_context(scratch()).workspace):
                resolvers.append(earlier)
                gone = partial(_is_deleted, resolvers[0], earlier)
                notes = [note for each in variants for note in notes_on_deleted(each.spec, gone, ref)]
                benchmark = replace(benchmark, notes=[*benchmark.notes, *notes])
                variants = [replace(each, spec=without_deleted(each.spec, gone)) for each in variants]
                kept = (each for each in _variants(earlier, choices.model) if each.name in names)
                variants += [replace(each, name=f"{each.name}@{ref}") for each in kept]
            baselines = _against(ref, names, {variant.name for variant in variants})
            chosen |= {f"{name}@{ref}" for name in chosen}
        maker = CaseMaker(resolvers[0], variants, options, tasks if will_run and not choices.cluster else ())
        cases = maker.cases()
        yield Plan(
            benchmark=benchmark,
            choices=choices,
            options=options,
            resolvers=resolvers,
            places=maker.places,
            cases=cases,
            baselines=baselines,
            at_ref=baselines.keys() - names,
            runs=list(
                _interleave(cases, _repeats(options, baselines, choices), choices.shard, chosen, tasks)
            ),
            sampling=Sampling(
                run_count=options.run_count,
                stop_early=options.stop_early,
                tasks=_sample(benchmark, cases, tasks),
            ),
        )


def _variants(resolver: Resolver, model: str | None) -> list[PlannedVariant]:
    return [
        PlannedVariant(variant.name, _with_model(variant, model), ("variants", index), resolver)
        for index, variant in enumerate(resolver.benchmark.variants)
    ]


def _is_deleted(today: Resolver, earlier: Resolver, path: str) -> bool:
    return earlier.locate(path).exists() and not today.locate(path).exists()


def _with_model(variant: Variant, model: str | None) -> Variant:
    agent = variant.agent
    if model in (None, agent.model):
        return variant
    # The file's prices are those of the model that it names.
    unpriced = {"pricing": None, "cost_per_million_tokens": None} if agent.model else {}
    return variant.model_copy(update={"agent": agent.model_copy(update={"model": model, **unpriced})})


def _against(ref: str, names: Sequence[str], known: Container[str]) -> dict[str, str | None]:
    """Each variant's baseline is its earlier self, if it has one."""
    baselines: dict[str, str | None] = {}
    for name in names:
        earlier = f"{name}@{ref}"
        baselines |= {earlier: None, name: earlier} if earlier in known else {name: None}
    return baselines


def _sample(benchmark: Benchmark, cases: Sequence[Case], selected: Container[str]) -> str:
    """A digest of the selected tasks, which their names and order do not change."""
    recipes = {case.task: case.blinding.task_only for case in cases}
    chosen = ((task, recipes[task.name]) for task in benchmark.tasks if task.name in selected)
    described = (
        [task.query, r.overlays[0].describe(), r.checkout and r.checkout.commit] for task, r in chosen
    )
    return fingerprint(sorted(map(fingerprint, described)))


def _check_size(benchmark: Benchmark, options: Options) -> None:
    extra = max(0, options.baseline_runs - options.run_count)
    count = (options.run_count * len(benchmark.variants) + extra) * len(benchmark.tasks)
    if count > MAX_RUNS:
        message = f"{count:,} runs are more than the limit of {MAX_RUNS:,}"
        raise benchmark.document.error_at(("options", "baselineRuns" if extra else "runCount"), message)


def _repeats(options: Options, baselines: Mapping[str, str | None], choices: Choices) -> dict[str, int]:
    """By variant. One that stands alone is the baseline of a later --against."""
    alone = () if choices.against else [name for name, baseline in baselines.items() if not baseline]
    larger = {*baselines.values(), *alone}
    most = max(options.run_count, options.baseline_runs)
    return {name: most if name in larger else options.run_count for name in baselines}


def _interleave(
    cases: list[Case],
    counts: Mapping[str, int],
    shard: tuple[int, int] | None,
    variants: set[str],
    tasks: set[str],
) -> Iterator[Run]:
    by_task: dict[str, list[Case]] = {}
    for case in cases:
        by_task.setdefault(case.task, []).append(case)
    for repeat in range(1, max(counts.values()) + 1):
        for index, (task, group) in enumerate(by_task.items()):
            first = (repeat - 1 + index) % len(group)  # no variant is always the one to warm the caches
            for case in (each for each in group[first:] + group[:first] if repeat <= counts[each.variant]):
                key = key_of(case.fingerprint, repeat)
                in_shard = not shard or int(fingerprint(key), 16) % shard[1] == shard[0] - 1
                yield Run(case, repeat, in_shard and task in tasks and case.variant in variants)


def _build(resolver: Resolver) -> None:
    for index, command in enumerate(resolver.benchmark.file.build):
        line = fill_paths(command, {"{benchmarkDir}": resolver.folder})
        say(plain(f"build: {command}"), err=True)
        done = subprocess.run(
            line, shell=True, cwd=resolver.folder, env=resolver.env, stdin=subprocess.DEVNULL, stdout=2
        )
        if done.returncode:
            message = f"the build command `{command}` exited with {done.returncode}"
            raise resolver.benchmark.document.error_at(("build", index), message)


def _at_ref(resolver: Resolver, ref: str, folder: Path) -> Resolver | None:
    """The benchmark as it stands at a ref, built in `folder`; None if it is not there."""
    today = resolver.benchmark
    try:
        if not today.document.is_file:
            raise BadInput("a mapping has no earlier version; give a file")
        repository = Repository.at(".", today.folder)
        commit = repository.commit(ref)
    except BadInput as error:
        raise BadInput(f"--against {ref}: {error}") from None
    relative = today.path.relative_to(today.project)
    if not repository.object_id(f"{commit}:{relative}"):
        return None

    def is_here_today(path: str) -> bool:
        """What today's checkout has not fetched is left out on both sides."""
        here = today.project / path
        return any(here.iterdir()) if here.is_dir() else not is_pointer(here)

    try:
        files = whole(repository, commit, is_needed=is_here_today)
    except BadInput as error:
        raise BadInput(f"--against {ref}: {error}") from None
    assert files
    files.copy_to(folder, ".")
    old = read_benchmark(
        Document(folder / relative, f"{ref}:{relative}"), folder / relative, KINDS, tasks_of=today
    )
    file = old.file.model_copy(update={"measure": today.file.measure, "options": today.file.options})
    earlier = Resolver(replace(old, path=today.path, file=file), resolver.env, folder)
    _build(earlier)
    return earlier
