"""Which definition a name means, as the language's own server says."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from posixpath import dirname, isabs

from loopscore.authoring.questions.codebase import Codebase, Meaning, only, require
from loopscore.authoring.questions.imports import OUTSIDE, UNKNOWN
from loopscore.authoring.questions.languages import Language
from loopscore.authoring.questions.servers import LanguageServer, Location, ServerFailed
from loopscore.authoring.questions.source import Definition, Mention, Source

OTHER = "<other>"  # something of the repository's that is no Definition, such as a field
PROBES = 20


class Resolved(Codebase):
    """Tests are left out: their fixtures and mocks have types that no server can tell."""

    has_types = True

    def __init__(self, root: Path, paths: Collection[str], language: Language, server: LanguageServer):
        super().__init__(root, paths, language)
        self.server = server
        self._meanings = functools.cache(self._ask)
        main = [d for source in self.main_sources for d in source.definitions if d.kind != "value"]
        probes = main[:: len(main) // PROBES + 1]
        if probes and not any(server.find("definition", d.source, d.at) for d in probes):
            raise ServerFailed(f"`{server.name}` cannot load this repository")

    @property
    def effort(self) -> int:
        return self.server.asked

    def counts(self, source: Source) -> bool:
        return not source.is_test

    def meaning(self, mention: Mention) -> Meaning:
        return self._meanings(mention)

    def may_be(self, definition: Definition, among: Callable[[Source], bool] | None) -> Iterator[Mention]:
        for mention in self.mentions(definition.name, among):
            can_reach_a_member = mention.qualifier or mention.role == "doubt"
            if can_reach_a_member or not definition.container or mention.source is definition.source:
                yield mention
        if not definition.container:
            require(not self._may_have_an_unknown_alias(definition))
            for alias in sorted(self.aliases.get(definition, set()) - {definition.name}):
                yield from self.mentions(alias, among)

    def _may_have_an_unknown_alias(self, definition: Definition) -> bool:
        """A default export goes by any name, also where the server cannot follow the import."""
        if not any(m.role == "renamed" for m in definition.source.mentions(definition.name)):
            return False
        lost = self.aliases.get(UNKNOWN, set())
        imports = (entry for source in filter(self.counts, self.imports) for entry in self.imports[source])
        all_imports = (item for each in self.imports.values() for item in each.items())
        passed_on = (entry.local for entry, path in all_imports if path == definition.path)
        if "default" in {*passed_on, *self.aliases.get(definition, ())}:  # as another file's default
            return bool(lost)
        return any(self.importer.may_mean(entry, definition.path) for entry in imports if entry.local in lost)

    @functools.cached_property
    def aliases(self) -> dict[Meaning, set[str]]:
        """The other names that imports and exports give to a definition."""
        found = defaultdict(set)
        for source in filter(self.counts, self.sources.values()):
            for alias in source.aliases:
                found[self.meaning(alias)].add(alias.name)
        return found

    def certain(self, definition: Definition) -> Meaning:
        """Its last form, if it has several. UNKNOWN where that may not be the one that a name reaches."""
        namesakes = self.definitions[definition.name]
        twins = [d for d in namesakes if d.container == definition.container and not d.local]
        in_package = [d for d in twins if dirname(d.path) == dirname(definition.path)]
        one_for_each_system = self.language.structural and len(in_package) > 1
        types = [d for d in self.definitions[definition.container or ""] if d.source is definition.source]
        has_two_owners = sum(d.kind == "type" for d in types) > 1
        if one_for_each_system or has_two_owners or re.search(self.language.stand_ins, definition.path):
            return UNKNOWN
        forms = [d for d in twins if (d.source, d.kind) == (definition.source, definition.kind)]
        return forms[-1] if forms else UNKNOWN

    def implementers(self, interface: Definition) -> list[Definition]:
        found = []
        for path, line, column in self.server.find("implementation", interface.source, interface.at):
            source = self.sources.get(path)
            if source and self.counts(source) and self._module(path) == self._module(interface.path):
                found += [d for d in source.definitions if d.at == source.offset(line, column)]
        require(not any(d.local for d in found))
        return [d for d in found if not d.is_interface]

    def _module(self, path: str) -> str:
        around = (folder for folder in self.importer.packages.values() if path.startswith(f"{folder}/"))
        return max(around, key=len, default="")

    def _ask(self, mention: Mention) -> Meaning:
        if mention.source.errors.around(mention.at):
            return UNKNOWN
        locations = self.server.find("definition", mention.source, mention.at)
        found = {self._at(location, mention) for location in locations}
        if self.language.hides_unions and mention.role == "call" and mention.qualifier:
            found |= set(self._members_of_a_union(mention))
        # `Foo()` leads to the class and to its constructor.
        types = {each for each in found if isinstance(each, Definition) and each.kind == "type"}
        meant = only(types if mention.role != "doubt" and len(types) == 1 else found)
        if meant != UNKNOWN or len(found) > 1:
            return meant
        names_nothing = not locations and mention.role in ("quoted", "binding")
        return OUTSIDE if names_nothing or self._is_from_outside(mention) else UNKNOWN

    def _members_of_a_union(self, call: Mention) -> Iterator[Definition]:
        for location in self.server.find("typeDefinition", call.source, call.at):
            meant = self._at(location, call)
            if isinstance(meant, Definition) and meant.name == call.name and meant.container:
                yield meant

    def _is_from_outside(self, mention: Mention) -> bool:
        """Whether an import of a package that is not installed explains it."""
        source, head = mention.source, (mention.qualifier or mention.name).partition(".")[0]
        imports = self.imports[source].items()
        renamed = head if mention.role == "renamed" else ""
        targets = {target for entry, target in imports if entry.local == head or entry.name == renamed}
        return targets == {OUTSIDE} and head not in source.bound

    def _at(self, location: Location, mention: Mention) -> Meaning:
        path, line, column = location
        if not (source := self.sources.get(path)):
            return OUTSIDE if isabs(path) or "://" in path else UNKNOWN
        if (line, column) == (0, 0):  # a module, unless the file opens with the definition
            opening = (d for d in source.definitions if d.at == 0 and d.name == mention.name)
            return next(map(self.certain, opening), OTHER)
        if not (there := source.mention_at(source.offset(line, column))):
            return UNKNOWN
        for definition in self.definitions.get(there.name, ()):
            if definition.source is source and not definition.local:
                is_its_overload = there.role == "declaration" and not definition.container
                if definition.at == there.at or is_its_overload:
                    return self.certain(definition)
        leads_nowhere = there == mention and there.role == "doubt"
        if leads_nowhere or there.role in ("import", "renamed", "declaration"):
            return UNKNOWN
        scope = source is mention.source and source.scopes.around(there.at)
        return OUTSIDE if scope and scope == source.scopes.around(mention.at) else OTHER
