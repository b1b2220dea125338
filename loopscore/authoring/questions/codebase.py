"""The files of one language, and which definition a name means as far as imports tell.

Every occurrence of a name in the code has to be accounted for, and one that is not makes the lookup raise
Uncertain, which costs a question and never makes a wrong one. `Resolved` asks a language server instead.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from posixpath import dirname

from loopscore.authoring.questions.imports import OUTSIDE, UNKNOWN, Importer
from loopscore.authoring.questions.languages import Language
from loopscore.authoring.questions.source import WORD, Definition, Import, Mention, Source

SOURCE_SET = re.compile(r"\bsrc/(main|test)/")
MOST_IMPORTS_DEEP = 8

Meaning = Definition | str  # a string is the path of a module, OUTSIDE or UNKNOWN


class Uncertain(Exception):
    """The source alone does not settle it."""


def require(condition: object) -> None:
    if not condition:
        raise Uncertain


class Codebase:
    has_types = False

    def __init__(self, root: Path, paths: Collection[str], language: Language):
        self.language = language
        self.sources: dict[str, Source] = {}
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        self.holders: dict[str, list[Source]] = defaultdict(list)
        self.unparsed_words: set[str] = set()
        for path in paths:
            if path.endswith(tuple(language.unparsed)):
                self.unparsed_words.update(WORD.findall((root / path).read_text("latin-1")))
            elif path.endswith(tuple(language.grammars)):
                self.sources[path] = Source(path, (root / path).read_bytes(), language)
        self.importer = Importer(root, paths, self.sources, language)
        self.imports: dict[Source, dict[Import, str]] = {}
        for path, source in self.sources.items():
            self.imports[source] = dict(self.importer.follow(path, entry) for entry in source.imports)
            for definition in source.definitions:
                self.definitions[definition.name].append(definition)
            for word in set(WORD.findall(source.code)):
                self.holders[word].append(source)
        self.imported = {target for imports in self.imports.values() for target in imports.values()}
        self._in_file = functools.lru_cache(maxsize=100_000)(self._look_up)
        self._mentions_in = functools.lru_cache(maxsize=100_000)(lambda file, name: list(file.mentions(name)))
        others = [source for source in self.sources.values() if not source.is_test]
        self.main_sources = dict.fromkeys([each for each in others if language.is_main(each.path)] or others)

    @property
    def effort(self) -> int:
        return 0

    @functools.cached_property
    def aliases(self) -> dict[Meaning, set[str]]:
        return {}

    def counts(self, source: Source) -> bool:
        """Whether questions about uses cover it."""
        return True

    def occurrences(self, name: str, among: Callable[[Source], bool] | None = None) -> Iterator[Mention]:
        for source in filter(among or self.counts, self.holders.get(name, ())):
            for mention in self._mentions_in(source, name):
                if mention.role not in ("definition", "declaration"):
                    yield mention

    def mentions(self, name: str, among: Callable[[Source], bool] | None = None) -> Iterator[Mention]:
        """Every occurrence of a name that could be a use of something."""
        require(name not in self.unparsed_words)
        return self.occurrences(name, among)

    def may_be(self, definition: Definition, among: Callable[[Source], bool] | None) -> Iterator[Mention]:
        return self.mentions(definition.name, among)

    def uses(self, definition: Definition, among: Callable[[Source], bool] | None = None) -> list[Mention]:
        require(definition.sound)
        uses = []
        for mention in self.may_be(definition, among):
            meant = self.meaning(mention)
            require(meant != UNKNOWN)
            if meant is definition:
                uses.append(mention)
        return uses

    def calls(self, function: Definition) -> list[Mention]:
        """Its calls. Once it is passed around as a value, or the language calls it, there may be more."""
        require(not re.fullmatch("__.*__", function.name) and (self.has_types or not function.registered))
        calls = [use for use in self.uses(function) if use.role not in ("import", "renamed", "quoted")]
        require(all(call.role == "call" for call in calls))
        return calls

    def implementers(self, interface: Definition) -> list[Definition]:
        """Where types implement an interface without naming it."""
        raise Uncertain

    def meaning(self, mention: Mention) -> Meaning:
        name, source = mention.name, mention.source
        if mention.role in ("doubt", "binding", "renamed", "quoted"):
            return UNKNOWN
        head, *rest = f"{mention.qualifier}.{name}".lstrip(".").split(".")
        if mention.role == "import":
            head, rest = name, []
        elif head in source.bound:
            return UNKNOWN
        meant = self._in_file(source, head)
        if meant == UNKNOWN and self.language.classes_only and head.islower() and len(rest) > 1:
            _, home = self.importer.follow(source.path, Import(mention.qualifier, name, None, False))
            meant, rest = home if home in self.sources else UNKNOWN, [name]  # a name with its package
        for part in rest:
            meant = self._within(meant, part)
        return UNKNOWN if isinstance(meant, Definition) and meant.name != name else meant

    def _look_up(self, source: Source, name: str, depth: int = 0) -> Meaning:
        """What a bare name means in a file. `depth` counts the imports that led here: they may be a cycle."""
        if depth > MOST_IMPORTS_DEEP:
            return UNKNOWN
        imports, everywhere = self.imports[source], self.definitions.get(name, [])
        bare = [d for d in everywhere if not d.container or self.language.classes_only]
        found: list[Meaning] = [self.certain(d) for d in bare if d.source is source]
        found += {
            self._within(target, entry.name, depth + 1) if entry.name else target
            for entry, target in imports.items()
            if entry.local == name
        }
        if found or name in source.bound:
            return only(found)
        if self.language.visibility == "global":
            return only([self.certain(d) for d in everywhere if d.exported or d.path in self.imported])
        sibling = self._in_package(source.path, name) if self.language.visibility == "package" else UNKNOWN
        if sibling != UNKNOWN:
            return sibling
        wildcards = {self._within(path, name, depth + 1) for entry, path in imports.items() if entry.wildcard}
        return only([meant for meant in wildcards if meant not in (OUTSIDE, UNKNOWN)])

    def _within(self, outer: Meaning, name: str, depth: int = 0) -> Meaning:
        if isinstance(outer, Definition):
            members = [d for d in outer.source.definitions if (d.name, d.container) == (name, outer.name)]
            return only([self.certain(member) for member in members if outer.kind == "type"])
        if outer.endswith("/"):
            return self._in_package(outer, name)
        if outer not in self.sources:
            return outer
        meant = self._in_file(self.sources[outer], name, depth)
        if isinstance(meant, Definition) and not (meant.exported or meant.container or self.language.public):
            return UNKNOWN
        return meant

    def _in_package(self, path: str, name: str) -> Meaning:
        top = (d for d in self.definitions.get(name, ()) if not (d.container or d.local))
        return only([d for d in top if _package(d.path) == _package(path)])

    def certain(self, definition: Definition) -> Meaning:
        """UNKNOWN for what may be overridden, has a scope of its own, or is not built on every system."""
        is_method = definition.container and definition.kind == "function"
        shared = is_method and sum(bool(d.container) for d in self.definitions[definition.name]) > 1
        stands_in = re.search(self.language.stand_ins, definition.path)
        return UNKNOWN if shared or stands_in or definition.local else definition


def only(meanings: Collection[Meaning]) -> Meaning:
    return next(iter(meanings)) if len(meanings) == 1 else UNKNOWN


def _package(path: str) -> str:
    return dirname(SOURCE_SET.sub("", path))
