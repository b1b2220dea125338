"""The kinds of question. Each takes a subject and gives its answer, or raises Uncertain."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from loopscore.authoring.questions.codebase import Codebase, Meaning, Uncertain, require
from loopscore.authoring.questions.imports import OUTSIDE, UNKNOWN
from loopscore.authoring.questions.source import Definition, Mention, Source

HOPS = 3
MOST_ITEMS = 200
MOST_COMPLEX = 5
MOST_CALLED = 3
# Tools count complexity in slightly different ways; a lead this large survives them.
COMPLEXITY_LEAD = 1.1


@dataclass(frozen=True)
class Answer:
    expected: list[str]
    files: list[str]
    symbols: list[str]


@dataclass(frozen=True)
class Folder:
    path: str  # ends in "/", or is empty
    sources: list[Source]


def callers(code: Codebase, function: Definition) -> Answer:
    found = _callers(code, function)
    require(function not in found)
    return _named(found)


def callees(code: Codebase, function: Definition) -> Answer:
    require(not function.registered)  # whether it calls its decorator is a matter of taste
    found = set()
    for mention in function.source.mentions_in(function.span):
        may_be_a_function = any(rival.kind == "function" for rival in code.definitions.get(mention.name, ()))
        if mention.role == "definition" or not (may_be_a_function or mention.role == "call"):
            continue
        meant = code.meaning(mention)
        if isinstance(meant, Definition) and meant.kind == "function":
            is_a_property = meant.registered and meant.container and mention.role != "call"
            if code.has_types and is_a_property:
                continue
            require(mention.role == "call" and meant.sound and meant is not function)
            found.add(meant)
        elif mention.role == "call" and meant != OUTSIDE:
            require(_is_no_function(code, mention, meant))
        elif meant == UNKNOWN:
            require(mention.role not in ("doubt", "quoted", "renamed"))
    return _named(found)


def blast_radius(code: Codebase, function: Definition) -> Answer:
    reached, latest = {function}, {function}
    for _ in range(HOPS):
        in_order = sorted(latest, key=lambda each: (each.path, each.at))
        latest = {caller for callee in in_order for caller in _callers(code, callee)}
        require(function not in latest and latest - reached)
        reached |= latest
    return _named(reached - {function})


def dead_code(code: Codebase, source: Source) -> Answer:
    dead, alive = [], 0
    for definition in exports(source):
        if definition.kind == "type":
            continue
        if definition.kind == "value":  # it may hold a function, so only one in use is safe to pass over
            require(any(mention.role != "import" for mention in code.mentions(definition.name)))
        elif any(_is_call_of(code, mention, definition) for mention in code.may_be(definition, None)):
            alive += 1
        else:
            is_plain = code.certain(definition) is definition and not definition.registered
            require(is_plain and not code.calls(definition) and definition.name != "main")
            dead.append(definition)
    require(alive > len(dead))  # or listing them all would succeed
    names = sorted({definition.name for definition in dead})
    return Answer(names, [], names)


def implementations(code: Codebase, base: Definition) -> Answer:
    if code.language.structural:
        has_methods = any(d.container == base.name for d in base.source.functions.values())
        require(base.is_interface and has_methods and not base.source.doubts.touching(base.span))
        return _named(code.implementers(base))
    return _listed(heirs(use for use in code.uses(base) if use.role == "base"))


def heirs(bases: Iterable[Mention]) -> list[str]:
    return sorted({f"{base.source.subtypes[base.at]} ({base.source.path})" for base in bases})


def module_map(code: Codebase, folder: Folder) -> Answer:
    def module(path: str) -> str | None:
        if path == OUTSIDE or not path.startswith(folder.path):
            return None
        name = path.removeprefix(folder.path).partition("/")[0]
        is_file = path == folder.path + name
        stem = name.partition(".")[0] if is_file else name
        return None if is_file and stem == code.language.index else stem

    needs = defaultdict(set)
    for source in folder.sources:
        if source.is_test or not (importer := module(source.path)):
            continue
        for target in code.imports[source].values():
            require(target not in (UNKNOWN, folder.path or "/"))
            if (imported := module(target)) and imported != importer:
                needs[importer].add(imported)
    return Answer(keyed(needs), [], [])


def tests_for(code: Codebase, source: Source) -> Answer:
    if code.language.visibility == "package":  # an import does not say which file is used
        require(source.lists_exports)
        defined = (d for d in source.definitions if not d.local and not d.container)
        tests = {use.source.path for d in defined for use in code.uses(d, lambda user: user.is_test)}
    else:
        require(PurePosixPath(source.path).stem != code.language.index)  # it loads with its siblings
        tests = set()
        for test in (test for test in code.sources.values() if test.is_test):
            for entry, target in code.imports[test].items():
                require(target != UNKNOWN or not code.importer.may_mean(entry, source.path))
                if target == source.path:
                    tests.add(test.path)
    return Answer(sorted(tests), sorted(tests), [])


def most_complex(code: Codebase, folder: Folder) -> Answer:
    functions = [function for source in folder.sources for function in source.functions.values()]
    require(len(functions) > 2 * MOST_COMPLEX)
    ranked = sorted(functions, key=lambda function: -function.complexity)
    top = ranked[:MOST_COMPLEX]
    unnamed = max(source.unnamed_complexity() for source in folder.sources)
    require(top[-1].complexity >= max(COMPLEXITY_LEAD * ranked[MOST_COMPLEX].complexity, unnamed + 1))
    require(all(function.sound for function in top))
    return _named(top)


def consumers(code: Codebase, used: Definition) -> Answer:
    elsewhere = (use for use in code.uses(used) if use.source is not used.source and use.role != "import")
    in_functions = [use for use in elsewhere if use.source.scopes.around(use.at)]
    require(all(use.role != "quoted" for use in in_functions))  # whether that names it is a matter of taste
    return _named({_owner(code, use) for use in in_functions})


def rivals_for_fan_in(code: Codebase, source: Source) -> list[Definition]:
    functions = {d.title: d for d in source.functions.values() if code.has_types or _stands_alone(d)}
    return [function for function in functions.values() if not function.name.startswith("__")]


def fan_in(code: Codebase, source: Source) -> Answer:
    functions = rivals_for_fan_in(code, source)
    require(len(functions) > 2 * MOST_CALLED and source.lists_exports)

    def files(function: Definition, counts: Callable[[Mention], bool]) -> int:
        elsewhere = code.may_be(function, _beside(code, source))
        return len({mention.source for mention in elsewhere if counts(mention)})

    def at_most(function: Definition) -> int:
        return files(function, lambda m: m.role != "binding" and code.meaning(m) in (function, UNKNOWN))

    def at_least(function: Definition) -> int:
        return files(function, lambda mention: _is_call_of(code, mention, function))

    certain = (function for function in functions if code.certain(function) is function)
    top = sorted(certain, key=at_least, reverse=True)[:MOST_CALLED]
    require(len(top) == MOST_CALLED)
    least = at_least(top[-1])
    require(least and all(at_most(function) < least for function in functions if function not in top))
    return _named(top)


def deletion_impact(code: Codebase, source: Source) -> Answer:
    users: dict[str, set[str]] = defaultdict(set)
    for definition in exports(source):
        meant = code.certain(definition)
        require(isinstance(meant, Definition))
        uses = code.uses(definition, _beside(code, source)) if meant is definition else []
        named = {use.source.path for use in uses if use.role != "quoted" and use.name == definition.name}
        # A file that has it only in a string, or only under another file's name for it, is a matter of taste.
        require(named == {use.source.path for use in uses})
        users[definition.name] |= named
    return Answer(keyed(users), sorted(set().union(*users.values())), sorted(filter(users.get, users)))


def _beside(code: Codebase, source: Source) -> Callable[[Source], bool]:
    return lambda user: user is not source and code.counts(user)


def _owner(code: Codebase, mention: Mention) -> Definition:
    function = mention.source.function_at(mention.at)
    owner = code.certain(function) if function and code.has_types else function
    if not isinstance(owner, Definition):
        raise Uncertain
    return owner


def _callers(code: Codebase, function: Definition) -> set[Definition]:
    return {_owner(code, call) for call in code.calls(function)}


def _is_call_of(code: Codebase, mention: Mention, function: Definition) -> bool:
    recursive = mention.source.function_at(mention.at) is function
    return mention.role == "call" and not recursive and code.meaning(mention) is function


def _is_no_function(code: Codebase, call: Mention, meant: Meaning) -> bool:
    """Whether a call is sure to miss the repository's functions, under any name they go by."""
    if isinstance(meant, Definition) and meant.kind == "type":
        return True
    if code.has_types and meant != UNKNOWN:  # a variable or a field, which may hold one
        return False
    if kinds := {definition.kind for definition in code.definitions.get(call.name, ())}:
        return kinds <= {"macro", "type"}
    announced = any(call.name in holder.announced for holder in code.holders[call.name])
    return not (announced or re.search(code.language.pasted, call.name))


def exports(source: Source) -> list[Definition]:
    require(source.lists_exports)
    kinds = ("function",) if source.language.visibility == "global" else ("function", "type", "value")
    return [d for d in source.definitions if d.exported and d.kind in kinds and _stands_alone(d)]


def _stands_alone(definition: Definition) -> bool:
    return not definition.container or definition.source.language.classes_only


def entries(definitions: Iterable[Definition]) -> list[str]:
    return sorted({definition.entry for definition in definitions})


def _named(definitions: Iterable[Definition]) -> Answer:
    return _listed(entries(definitions))


def _listed(lines: list[str]) -> Answer:
    require(len({line.casefold() for line in lines}) == len(lines))  # or one would stand for two
    parts = [line.removesuffix(")").split(" (", 1) for line in lines]
    require(all(re.fullmatch(r"[\w$.]+", name) for name, _ in parts))  # not a string, nor a computed name
    return Answer(lines, sorted({path for _, path in parts}), sorted({name for name, _ in parts}))


def keyed(values: Mapping[str, set[str]]) -> list[str]:
    return [f"{key} → {', '.join(sorted(values[key]))}" for key in sorted(values) if values[key]]


def _functions(code: Codebase) -> list[Definition]:
    return [each for each in _unambiguous(code) if each.kind == "function"]


def _types(code: Codebase) -> list[Definition]:
    types = (each for each in _unambiguous(code) if each.kind == "type")
    return [d for d in types if not d.source.code.startswith(("namespace", "module"), d.span[0])]


def _unambiguous(code: Codebase) -> list[Definition]:
    found = (d for source in code.main_sources for d in source.definitions if d.sound and not d.local)
    if code.has_types:
        return [d for d in found if d.kind != "value" and code.certain(d) is d]
    return [d for d in found if len(code.definitions[d.name]) == 1]


def _files(code: Codebase) -> list[Source]:
    return list(code.main_sources)


def _folders(code: Codebase) -> list[Folder]:
    below = defaultdict(list)
    for source in code.sources.values():
        for parent in PurePosixPath(source.path).parents:
            below[f"{parent}/".removeprefix("./")].append(source)
    return [
        Folder(path, sources)
        for path, sources in below.items()
        if any(s in code.main_sources for s in sources)
    ]


CATALOG: dict[str, tuple[Callable[[Codebase], list[Any]], Callable[[Codebase, Any], Answer]]] = {
    "callers": (_functions, callers),
    "callees": (_functions, callees),
    "blast-radius": (_functions, blast_radius),
    "dead-code": (_files, dead_code),
    "implementations": (_types, implementations),
    "module-map": (_folders, module_map),
    "tests-for": (_files, tests_for),
    "most-complex": (_folders, most_complex),
    "consumers": (_types, consumers),
    "fan-in": (_files, fan_in),
    "deletion-impact": (_files, deletion_impact),
}
