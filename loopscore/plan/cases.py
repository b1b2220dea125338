"""Cross a benchmark's variants with its tasks, and give each case its fingerprint."""

import functools
import os
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from loopscore.agents.job import AgentSetup
from loopscore.environments.access import Seal
from loopscore.environments.layers import Checkout, Overlay, Recipe, ShellCommand
from loopscore.environments.variables import matching
from loopscore.measures.base import Inputs, Measure
from loopscore.measures.harbor import HarborVerifier
from loopscore.plan import former
from loopscore.plan.agents import PlannedAgent, planned_agent, with_servers
from loopscore.plan.case import Blinding, Case, PlannedMeasure, verifier_among
from loopscore.plan.context import with_imports
from loopscore.plan.environments import PlannedEnvironment, planned_environment
from loopscore.plan.former import Former
from loopscore.plan.reach import Reach
from loopscore.plan.resolve import Resolver, digests_of
from loopscore.plan.used import Used
from loopscore.spec.document import Document, Place
from loopscore.spec.merging import commands_of
from loopscore.spec.models import Layer, MeasureBlock, Options, Task, Variant
from loopscore.spec.variables import named_in
from loopscore.text import fingerprint

T = TypeVar("T")
Draft = tuple[Case, dict[str, Any]]  # a case without its fingerprints, and its inputs as 0.3 described them


@dataclass(frozen=True)
class PlannedTask:
    spec: Task
    place: Place
    checkout: Checkout | None
    setup: Overlay
    measures: list[PlannedMeasure]
    environment: PlannedEnvironment


@dataclass(frozen=True)
class PlannedVariant:
    """Under --against, a variant at the ref has a resolver of its own."""

    name: str
    spec: Variant
    place: Place
    resolver: Resolver


class CaseMaker:
    def __init__(
        self,
        resolver: Resolver,
        variants: Sequence[PlannedVariant],
        options: Options,
        starting: Container[str],
    ) -> None:
        """`starting` are the tasks that are about to run on this machine, whose images may be pulled."""
        self._resolver, self._variants, self._starting = resolver, variants, starting
        self._environments: dict[tuple[int, bool], PlannedEnvironment] = {}
        self._agent = functools.cache(self._plan_agent)
        self._reach = functools.cache(Reach)
        self._passed = resolver.values(matching(resolver.env, options.pass_env))
        self._former_digests = ChainMap(
            *(each.former_digests for each in {resolver, *(v.resolver for v in variants)})
        )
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
        setup = resolver.overlay(task.setup, checkout, place)
        return PlannedTask(task, place, checkout, setup, measures, self._environment(task, place))

    def _environment(self, task: Task, place: Place) -> PlannedEnvironment:
        block, pulls = (
            task.environment or self._resolver.benchmark.file.environment,
            task.name in self._starting,
        )
        if (key := (id(block), pulls)) not in self._environments:
            near = place if task.environment else ("environment",)
            self._environments[key] = planned_environment(block, self._resolver, near, pulls=pulls)
        return self._environments[key]

    def _plan_measure(self, index: int, checkout: Checkout | None) -> PlannedMeasure:
        return self._planned(self._resolver.benchmark.file.measure[index], checkout, ("measure", index))

    def _planned(self, measure: MeasureBlock, checkout: Checkout | None, place: Place) -> PlannedMeasure:
        assert isinstance(measure, Measure)
        resolver, needs, reach = self._resolver, measure.needs(), self._reach(self._resolver)
        files = resolver.mentioned([needs.command], place, for_agent=False)
        reached = reach.of_commands([needs.command], files, place, "check")
        judge = planned_agent(needs.agent, resolver, reach, place) if needs.agent else None
        if judge:
            judge = replace(
                judge, setup=with_imports(judge.setup, checkout, [Overlay()] * 2, resolver, place)
            )
            self.places[judge.setup] = resolver.benchmark.document, place
        named = [*named_in(needs.command), *(judge.named_variables if judge else ())]
        inputs = Inputs(
            setup=resolver.overlay(needs.setup, checkout, place, for_agent=False),
            files=reached.sources,
            variables=resolver.variables([needs.command]) | resolver.values(named),
            agent=judge.setup if judge else None,
        )
        before = replace(
            inputs,
            files=files,
            variables=former.variables([needs.command], resolver.env),
            agent=judge.former if judge else None,
        )
        decisive = [*measure.decisive(inputs), *filter(None, [reached.unlocked])]
        was, _ = former.with_former_digests(measure.decisive(before), resolver.former_digests)
        return PlannedMeasure(measure, inputs, decisive, named, was if was != decisive else None)

    def _plan_agent(self, index: int, laid_down: frozenset[str], task: str | None) -> PlannedAgent:
        variant = self._variants[index]
        resolver = variant.resolver
        agent = resolver.benchmark.agents[task] if task else variant.spec.agent
        return planned_agent(agent, resolver, self._reach(resolver), variant.place, laid_down)

    def _distinct(self, index: int, agent: AgentSetup) -> AgentSetup:
        """Most tasks make no difference to it, and one agent is checked and halted once."""
        identity = index, fingerprint([agent.described, agent.context.describe()])
        agent, variant = self._distinct_agents.setdefault(identity, agent), self._variants[index]
        self.places[agent] = variant.resolver.benchmark.document, variant.place
        return agent

    def _agent_on(self, task: PlannedTask, index: int, setup: Overlay) -> PlannedAgent:
        variant = self._variants[index]
        own = task.spec.name if task.spec.name in variant.resolver.benchmark.agents else None
        planned = self._agent(index, _destinations(variant.spec, task.spec), own)
        agent = planned.setup
        if agent.context.copies or setup.copies or task.setup.copies:  # files that could import others
            agent = with_imports(agent, task.checkout, [task.setup, setup], variant.resolver, variant.place)
        if (harbor := verifier_among(task.measures)) and harbor.servers:
            agent = with_servers(agent, harbor.servers, variant.resolver, variant.place)
        agent = self._distinct(index, agent)
        imported = agent.context.copies.keys() | agent.context.files.keys()
        untracked = [*planned.untracked, *sorted(imported - planned.setup.context.copies.keys())]
        return replace(planned, setup=agent, untracked=untracked)

    def _cases_on(self, task: PlannedTask) -> Iterator[Draft]:
        variants = self._variants
        setups = [each.resolver.overlay(each.spec.setup, task.checkout, each.place) for each in variants]
        agents = [self._agent_on(task, n, setup) for n, setup in enumerate(setups)]
        overlays = [[setup, agent.setup.context] for setup, agent in zip(setups, agents, strict=True)]
        files = _not_in_all([setup.contents() | context.contents() for setup, context in overlays])
        if self._resolver.benchmark.agents:  # then its instructions tell a judge which mix a run had
            files = [context.contents() for _, context in overlays]
        removals = _not_in_all([set(setup.removals) for setup in setups])
        prompts = [
            "\n".join([*self._in_all(lambda variant: variant.query), *task.spec.query]),
            *self._in_all(lambda variant: variant.follow_ups),
            *task.spec.follow_ups,
        ]
        task_only = Recipe(
            task.checkout, [task.setup], system=task.environment.system, system_name=task.spec.name
        )
        for n, variant in enumerate(variants):
            # With no line in common, the variant's query is all that says what the work was.
            known = [prompts[0] or "\n".join(variant.spec.query), *prompts[1:]]
            blinding = Blinding(known, task_only, sorted(path for path, _ in files[n]), sorted(removals[n]))
            yield self._case(task, variant, agents[n], setups[n], blinding)

    def _in_all(self, lines_of: Callable[[Variant], list[str]]) -> list[str]:
        first, *others = (lines_of(variant.spec) for variant in self._variants)
        return [line for line in first if all(line in other for other in others)]

    def _commands(self, task: PlannedTask, variant: PlannedVariant, key: str) -> list[ShellCommand]:
        common = self._in_all(lambda each: getattr(each.commands, key))
        of_task = [ShellCommand(text, self._resolver.folder) for text in getattr(commands_of(task.spec), key)]
        texts = getattr(variant.spec.commands, key)
        return of_task + [ShellCommand(text, variant.resolver.folder, text not in common) for text in texts]

    def _used(self, task: PlannedTask, variant: PlannedVariant, *keys: str) -> Used:
        sides = (
            (commands_of(task.spec), self._resolver, task.place),
            (variant.spec.commands, variant.resolver, variant.place),
        )
        used = Used()
        for commands, resolver, place in sides:
            if texts := [text for key in keys for text in getattr(commands, key)]:
                used.add(
                    texts, resolver, self._reach(resolver), place, "check" if "after" in keys else "setup"
                )
        return used

    def _case(
        self,
        task: PlannedTask,
        variant: PlannedVariant,
        agent: PlannedAgent,
        setup: Overlay,
        blinding: Blinding,
    ) -> Draft:
        prepare, before, after = (
            self._commands(task, variant, key) for key in ("prepare", "before", "after")
        )
        used, used_after = self._used(task, variant, "prepare", "before"), self._used(task, variant, "after")
        for_tree = used.described() | {"programs": used.programs}
        where = task.environment
        recipe = Recipe(
            task.checkout,
            [task.setup, setup],
            prepare,
            for_tree,
            agent.setup.context,
            where.system,
            task.spec.name,
        )
        spec, file, seal = variant.spec, self._resolver.benchmark.file, self._seal.on(task.spec)
        seal, environment = replace(seal, pass_env=(*seal.pass_env, *where.variables)), where.environment
        prompts = ["\n".join(spec.query + task.spec.query), *spec.follow_ups, *task.spec.follow_ups]
        verifiers = ((each.measure, each.inputs) for each in task.measures)
        steps = [
            each.bearing_on_the_agent(found) for each, found in verifiers if isinstance(each, HarborVerifier)
        ]
        if steps and used_after.sources:
            message = (
                "commands.after cannot name a file on a Harbor task, whose container is not to be replaced"
            )
            raise self._resolver.benchmark.document.error_at(task.place, message)
        if steps:  # each follow-up of the task then opens a conversation of its own
            openings = ["\n".join([*spec.query, text]) for text in task.spec.follow_ups]
            prompts = [turn for opening in (prompts[0], *openings) for turn in (opening, *spec.follow_ups)]
        is_closed = seal.network == "closed" and (environment is not None or seal.mode != "off")
        common = {
            "before": [command.text for command in before],
            "prompts": prompts,
            "environment": where.described,
            "steps": steps,
            "network": "closed" if is_closed else None,
        }
        passed = digests_of(self._passed)
        inputs = recipe.describe() | common | used.described()
        inputs |= {"agent": _present(agent.setup.described), "passEnv": passed}
        after_texts = [command.text for command in after]

        # The rest of these are as 0.3 described them.
        was = replace(recipe, context=agent.former.context).describe() | common
        was |= {"agent": _present(agent.former.described), "after": after_texts, "whole": None}
        was |= {key: used.former[key] | used_after.former[key] for key in used.former}
        was, laid_down = former.with_former_digests(was, self._former_digests)
        untracked = [*agent.untracked, *used.untracked(), *(f"${name}" for name in passed), *laid_down]
        untracked += task.checkout.content.departures if task.checkout else []

        case = Case(
            variant=variant.name,
            task=task.spec.name,
            project=self._resolver.benchmark.project,
            folder=self._resolver.folder,
            environment=environment,
            seal=seal,
            recipe=recipe,
            before=before,
            agent=agent.setup,
            prompts=prompts,
            timeout=task.spec.timeout or file.options.timeout,
            cost_limit=file.options.max_cost_per_run,
            command_files=used.sources,
            after=after,
            after_files=used_after.sources,
            after_digest=fingerprint([after_texts, used_after.described()]),
            measures=[_depending_on(each, used_after.beyond_former()) for each in task.measures],
            blinding=blinding,
            variables=self._passed
            | self._resolver.values(agent.named_variables)
            | self._resolver.values(where.variables)
            | used.values
            | used_after.values,
            named_variables=sorted({*agent.named_variables, *used.names}),
            after_variables=used_after.names,
            programs=agent.programs | used.programs | where.images,
            inputs=_present(inputs),
            fingerprint="",
            former=Former("", list(dict.fromkeys(untracked)), agent.writes_a_credential),
        )
        return case, _present(was)


def _depending_on(measure: PlannedMeasure, used_by_after: Mapping[str, Any]) -> PlannedMeasure:
    """Under a key of 0.3, which covered `after`, only the measures' hashes can show what that key missed."""
    if not (used_by_after and measure.measure.needs_workspace):
        return measure
    return replace(
        measure, decisive=[*measure.decisive, used_by_after], former=measure.former or measure.decisive
    )


def _with_fingerprints(drafts: Sequence[Draft]) -> list[Case]:
    # Cases without `after` are numbered first, which leaves them the fingerprints that 0.3 gave them.
    in_order = sorted((case for case, _ in drafts), key=lambda case: bool(case.after))
    inputs = dict(zip(in_order, _numbered(case.inputs for case in in_order), strict=True))
    cases = []
    for (case, _), was in zip(drafts, _numbered(was for _, was in drafts), strict=True):
        whole = replace(case, inputs=inputs[case], former=replace(case.former, fingerprint=fingerprint(was)))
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


def _destinations(*layers: Layer) -> frozenset[str]:
    paths = (path for layer in layers for path in (*layer.setup.files, *layer.setup.copies))
    return frozenset(map(os.path.normpath, paths))
