"""Cross a benchmark's variants with its tasks, and give each case its fingerprint."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from loopscore.agents.job import AgentSetup
from loopscore.environments.access import Seal
from loopscore.environments.base import Environment
from loopscore.environments.layers import Checkout, LocalSource, Overlay, Recipe, ShellCommand
from loopscore.measures.base import Inputs, Measure
from loopscore.plan.agents import plan_agent
from loopscore.plan.case import Blinding, Case, PlannedMeasure
from loopscore.plan.resolve import Resolver
from loopscore.spec.document import Document, Place
from loopscore.spec.merging import commands_of
from loopscore.spec.models import Agent, Layer, MeasureBlock, Options, Task, Variant
from loopscore.spec.variables import named_in
from loopscore.text import fingerprint, texts_in

T = TypeVar("T")
Draft = tuple[Case, dict[str, Any]]  # a case without its fingerprints, and its inputs as 0.3 described them


@dataclass(frozen=True)
class PlannedTask:
    spec: Task
    place: Place
    checkout: Checkout | None
    setup: Overlay
    measures: list[PlannedMeasure]


@dataclass(frozen=True)
class PlannedVariant:
    """Under --against, a variant at the ref has a resolver of its own."""

    name: str
    spec: Variant
    place: Place
    resolver: Resolver


class CaseMaker:
    def __init__(self, resolver: Resolver, variants: Sequence[PlannedVariant], options: Options) -> None:
        self._resolver, self._variants = resolver, variants
        self._agent = functools.cache(self._plan_agent)
        self._distinct_agents: dict[tuple[int, str], AgentSetup] = {}
        self._measure = functools.cache(self._plan_measure)
        # For errors that are only found when an agent is about to start.
        self.places: dict[AgentSetup, tuple[Document, Place]] = {}
        resolve = resolver.benchmark.resolve
        self._seal = Seal(
            mode=options.sandbox,
            readable=tuple(map(resolve, options.readable)),
            writable=tuple(map(resolve, options.writable)),
            pass_env=tuple(options.pass_env),
            network=options.network,
            hosts=tuple(options.hosts),
        )

    def cases(self) -> list[Case]:
        """Variant by variant. A case that repeats another on its side of --against gets runs of its own."""
        benchmark = self._resolver.benchmark
        tasks = map(self._task, benchmark.tasks, benchmark.task_places)
        by_task = [list(self._cases_on(task)) for task in tasks]
        sides: dict[Resolver, list[Draft]] = defaultdict(list)
        for variant, cases in zip(self._variants, zip(*by_task, strict=True), strict=True):
            sides[variant.resolver] += cases
        return [case for side in sides.values() for case in _with_fingerprints(side)]

    def _task(self, task: Task, place: Place) -> PlannedTask:
        resolver = self._resolver
        checkout = resolver.checkout(task.repo, place) if task.repo else None
        common = (self._measure(n, checkout) for n in range(len(resolver.benchmark.file.measure)))
        own = (self._planned(block, checkout, (*place, "measure", n)) for n, block in enumerate(task.measure))
        measures = [*common, *own]
        rules = [each.measure.title for each in measures if each.measure.rule]
        if twice := next((name for name in rules if rules.count(name) > 1), None):
            raise resolver.error(twice, f'two rules are named "{twice}"; rename one', place)
        return PlannedTask(task, place, checkout, resolver.overlay(task.setup, checkout, place), measures)

    def _plan_measure(self, index: int, checkout: Checkout | None) -> PlannedMeasure:
        return self._planned(self._resolver.benchmark.file.measure[index], checkout, ("measure", index))

    def _planned(self, measure: MeasureBlock, checkout: Checkout | None, place: Place) -> PlannedMeasure:
        assert isinstance(measure, Measure)
        resolver, needs = self._resolver, measure.needs()
        inputs = Inputs(
            setup=resolver.overlay(needs.setup, checkout, place, for_agent=False),
            files=resolver.mentioned([needs.command], place, for_agent=False),
            variables=resolver.variables([needs.command]),
            agent=plan_agent(needs.agent, resolver, place) if needs.agent else None,
        )
        if inputs.agent:
            self.places[inputs.agent] = resolver.benchmark.document, place
        named = named_in(needs.command, *_texts_of(needs.agent))
        return PlannedMeasure(measure, inputs, measure.decisive(inputs), named)

    def _plan_agent(self, index: int, laid_down: frozenset[str]) -> AgentSetup:
        variant = self._variants[index]
        agent = plan_agent(variant.spec.agent, variant.resolver, variant.place, laid_down)
        # Most tasks make no difference to it, and one agent is checked and halted once.
        agent = self._distinct_agents.setdefault((index, fingerprint(agent.described)), agent)
        self.places[agent] = variant.resolver.benchmark.document, variant.place
        return agent

    def _cases_on(self, task: PlannedTask) -> Iterator[Draft]:
        variants = self._variants
        setups = [each.resolver.overlay(each.spec.setup, task.checkout, each.place) for each in variants]
        agents = [self._agent(n, _destinations(each.spec, task.spec)) for n, each in enumerate(variants)]
        overlays = [[setup, agent.context] for setup, agent in zip(setups, agents, strict=True)]
        files = _not_in_all([setup.contents() | context.contents() for setup, context in overlays])
        removals = _not_in_all([set(setup.removals) for setup in setups])
        prompts = [
            "\n".join([*self._in_all(lambda variant: variant.query), *task.spec.query]),
            *self._in_all(lambda variant: variant.follow_ups),
            *task.spec.follow_ups,
        ]
        task_only = Recipe(task.checkout, [task.setup])
        for n, variant in enumerate(variants):
            # With no line in common, the variant's query is all that says what the work was.
            known = [prompts[0] or "\n".join(variant.spec.query), *prompts[1:]]
            blinding = Blinding(known, task_only, sorted(path for path, _ in files[n]), sorted(removals[n]))
            yield self._case(task, variant, agents[n], overlays[n], blinding)

    def _in_all(self, lines_of: Callable[[Variant], list[str]]) -> list[str]:
        first, *others = (lines_of(variant.spec) for variant in self._variants)
        return [line for line in first if all(line in other for other in others)]

    def _commands(self, task: PlannedTask, variant: PlannedVariant, key: str) -> list[ShellCommand]:
        common = self._in_all(lambda each: getattr(each.commands, key))
        of_task = [ShellCommand(text, self._resolver.folder) for text in getattr(commands_of(task.spec), key)]
        texts = getattr(variant.spec.commands, key)
        return of_task + [ShellCommand(text, variant.resolver.folder, text not in common) for text in texts]

    def _used(
        self, task: PlannedTask, variant: PlannedVariant, *keys: str
    ) -> tuple[list[LocalSource], dict[str, Any]]:
        """The files that these commands name, and what a hash takes from those and from their variables."""
        of_task, of_variant = (
            [text for key in keys for text in getattr(commands, key)]
            for commands in (commands_of(task.spec), variant.spec.commands)
        )
        task_files = self._resolver.mentioned(of_task, task.place)
        own_files = variant.resolver.mentioned(of_variant, variant.place)
        digests = {name: source.digest for name, source in own_files.items()}
        for name, source in task_files.items():  # under --against, one name can mean two files
            own = digests.get(name, source.digest)
            digests[name] = own if own == source.digest else f"{source.digest} {own}"
        described = {
            "commandFiles": digests,
            "commandVariables": self._resolver.variables(of_task + of_variant),
        }
        return [*task_files.values(), *own_files.values()], described

    def _case(
        self,
        task: PlannedTask,
        variant: PlannedVariant,
        agent: AgentSetup,
        overlays: list[Overlay],
        blinding: Blinding,
    ) -> Draft:
        prepare, before, after = (
            self._commands(task, variant, key) for key in ("prepare", "before", "after")
        )
        command_files, used = self._used(task, variant, "prepare", "before")
        after_files, used_after = self._used(task, variant, "after")
        _, used_by_all = self._used(task, variant, "prepare", "before", "after")
        recipe = Recipe(task.checkout, [task.setup, overlays[0]], prepare, used, agent.context)
        spec, file = variant.spec, self._resolver.benchmark.file
        prompts = ["\n".join(spec.query + task.spec.query), *spec.follow_ups, *task.spec.follow_ups]
        environment = task.spec.environment or file.environment
        assert environment is None or isinstance(environment, Environment)
        inputs = recipe.describe() | {
            "before": [command.text for command in before],
            "prompts": prompts,
            "agent": _present(agent.described),
            "environment": environment and environment.model_dump(mode="json", exclude_defaults=True),
        }
        after_texts = [command.text for command in after]
        case = Case(
            variant=variant.name,
            task=task.spec.name,
            project=self._resolver.benchmark.project,
            folder=self._resolver.folder,
            environment=environment,
            seal=self._seal.on(task.spec),
            recipe=recipe,
            before=before,
            agent=agent,
            prompts=prompts,
            timeout=task.spec.timeout or file.options.timeout,
            command_files=command_files,
            after=after,
            after_files=after_files,
            after_digest=fingerprint([after_texts, used_after]),
            measures=task.measures,
            blinding=blinding,
            variables=used_by_all["commandVariables"],
            named_variables=named_in(*(each.text for each in prepare + before), *_texts_of(spec.agent)),
            after_variables=named_in(*after_texts),
            inputs=_present(inputs | used),
            fingerprint="",
            former_fingerprint="",
        )
        return case, _present(inputs | used_by_all | {"after": after_texts})


def _with_fingerprints(drafts: Sequence[Draft]) -> list[Case]:
    # Cases without `after` are numbered first, which leaves them the fingerprints that 0.3 gave them.
    in_order = sorted((case for case, _ in drafts), key=lambda case: bool(case.after))
    inputs = dict(zip(in_order, _numbered(case.inputs for case in in_order), strict=True))
    cases = []
    for (case, _), former in zip(drafts, _numbered(former for _, former in drafts), strict=True):
        whole = replace(case, inputs=inputs[case], former_fingerprint=fingerprint(former))
        cases.append(whole.stored_under(fingerprint(whole.inputs)))
    return cases


def _numbered(all_inputs: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    seen: Counter[str] = Counter()
    for inputs in all_inputs:
        seen[identity := fingerprint(inputs)] += 1
        yield inputs | {"twin": seen[identity]} if seen[identity] > 1 else inputs


def _present(described: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is empty, so that a new key leaves old fingerprints alone."""
    return {key: value for key, value in described.items() if value}


def _not_in_all(groups: Sequence[set[T]]) -> list[set[T]]:
    common = set.intersection(*groups)
    return [group - common for group in groups]


def _texts_of(agent: Agent | None) -> list[str]:
    return [text for _, text in texts_in(agent.model_dump() if agent else None)]


def _destinations(*layers: Layer) -> frozenset[str]:
    paths = (path for layer in layers for path in (*layer.setup.files, *layer.setup.copies))
    return frozenset(map(os.path.normpath, paths))
