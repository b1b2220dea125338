"""What a search by name would answer. It reads calls and definitions perfectly, but knows no types."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from posixpath import basename, dirname

from loopscore.authoring.questions import catalog
from loopscore.authoring.questions.codebase import Codebase
from loopscore.authoring.questions.source import Definition, Mention, Source

# Which of the definitions with a mention's name it is taken to mean.
Guess = Callable[[Codebase, Mention, list[Definition]], list[Definition]]


def _every(code: Codebase, mention: Mention, namesakes: list[Definition]) -> list[Definition]:
    return namesakes


def _nearest(code: Codebase, mention: Mention, namesakes: list[Definition]) -> list[Definition]:
    function = mention.source.function_at(mention.at)
    in_folder = [d for d in namesakes if dirname(d.path) == dirname(mention.source.path)]
    in_file = [d for d in in_folder if d.source is mention.source]
    in_type = [d for d in in_file if function and d.container == function.container]
    return in_type or in_file or in_folder or namesakes


def _first(code: Codebase, mention: Mention, namesakes: list[Definition]) -> list[Definition]:
    return _nearest(code, mention, namesakes)[:1]


def _hinted(code: Codebase, mention: Mention, namesakes: list[Definition]) -> list[Definition]:
    """Those whose type, or else module, the file names."""

    def hint(d: Definition) -> str:
        module = dirname(d.path) if code.language.structural else d.path
        return d.container or basename(module).partition(".")[0]

    hinted = [d for d in namesakes if d.source is mention.source or hint(d) in mention.source.words]
    return hinted or namesakes


GUESSES: tuple[Guess, ...] = (_every, _nearest, _first, _hinted)  # the plain search comes first


class Search:
    """Has a method for each kind of question that it may get wrong."""

    def __init__(self, code: Codebase, guess: Guess) -> None:
        self.code, self.guess = code, guess

    def callers(self, function: Definition) -> list[str]:
        return catalog.entries(self._callers(function))

    def callees(self, function: Definition) -> list[str]:
        calls = (mention for mention in function.source.mentions_in(function.span) if mention.role == "call")
        return catalog.entries(d for call in calls for d in self._meant(call) if d.kind == "function")

    def blast_radius(self, function: Definition) -> list[str]:
        reached = {function}
        for _ in range(catalog.HOPS):
            reached |= {caller for callee in reached for caller in self._callers(callee)}
            if len(reached) > catalog.MOST_ITEMS:
                break
        return catalog.entries(reached - {function})

    def dead_code(self, source: Source) -> list[str]:
        functions = (d for d in catalog.exports(source) if d.kind == "function")
        return [d.name for d in functions if not self._uses(d, "call")]

    def implementations(self, base: Definition) -> list[str]:
        if not self.code.language.structural:
            return catalog.heirs(self._uses(base, "base"))
        wanted = {d.name for d in base.source.functions.values() if d.container == base.name}
        declared = defaultdict(set)
        for method in (d for name in wanted for d in self.code.definitions[name] if d.container):
            declared[method.container or "", dirname(method.path)].add(method.name)
        return catalog.entries(
            d
            for (name, package), methods in declared.items()
            for d in self.code.definitions[name]
            if methods == wanted and dirname(d.path) == package and d.kind == "type"
            if not d.is_interface and self.code.counts(d.source)
        )

    def consumers(self, used: Definition) -> list[str]:
        return catalog.entries(_owners(use for use in self._uses(used) if use.source is not used.source))

    def fan_in(self, source: Source) -> list[str]:
        def files(function: Definition) -> int:
            return len({call.source for call in self._uses(function, "call")} - {source})

        ranked = sorted(catalog.rivals_for_fan_in(self.code, source), key=files, reverse=True)
        return catalog.entries(ranked[: catalog.MOST_CALLED])

    def deletion_impact(self, source: Source) -> list[str]:
        users = {d.name: {use.source.path for use in self._uses(d)} for d in catalog.exports(source)}
        return catalog.keyed({name: paths - {source.path} for name, paths in users.items()})

    def _meant(self, mention: Mention) -> list[Definition]:
        namesakes = self.code.definitions.get(mention.name, [])
        return self.guess(
            self.code, mention, [d for d in namesakes if self.code.counts(d.source) and not d.local]
        )

    def _uses(self, definition: Definition, role: str | None = None) -> list[Mention]:
        mentions = self.code.occurrences(definition.name)
        mentions = (m for m in mentions if (m.role == role if role else m.role != "quoted"))
        return [m for m in mentions if any(d.entry == definition.entry for d in self._meant(m))]

    def _callers(self, function: Definition) -> set[Definition]:
        return _owners(self._uses(function, "call")) - {function}


def _owners(mentions: Iterable[Mention]) -> set[Definition]:
    return {function for mention in mentions if (function := mention.source.function_at(mention.at))}
