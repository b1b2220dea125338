"""One source file, reduced to what it defines, imports and mentions."""

import functools
import re
import sys
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from posixpath import splitext
from typing import NamedTuple

from tree_sitter import Node, QueryCursor

from loopscore.authoring.questions.languages import Language, grammar

WORD = re.compile(r"[\w$\x80-\xff]+", re.ASCII)
CHAIN = re.compile(r"(?<![\w$.])[\w$]+(?:\.[\w$]+)*$")
UNINDENTED = re.compile(r"^\w.*", re.MULTILINE)
KINDS = ("function", "type", "macro", "value")
ROLES = ("binding", "declaration", "call", "base")  # a later one wins

Span = tuple[int, int]
Match = dict[str, list[Node]]


@dataclass(eq=False, slots=True)
class Definition:
    name: str
    kind: str
    source: "Source"
    at: int  # where its name stands
    span: Span
    container: str | None  # the type that it is a member of
    local: bool
    exported: bool
    registered: bool
    is_interface: bool
    sound: bool  # it parsed without an error
    complexity: int

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def title(self) -> str:
        return f"{self.container}.{self.name}" if self.container else self.name

    @property
    def entry(self) -> str:
        """As an answer has to give it: with its type only where the file has namesakes."""
        return f"{self.title if self.name.casefold() in self.source.shared else self.name} ({self.path})"


class Import(NamedTuple):
    module: str
    name: str | None  # None where the module itself is imported
    local: str | None  # what this file calls it
    wildcard: bool


class Mention(NamedTuple):
    name: str
    source: "Source"
    at: int
    role: str  # one of ROLES, or definition, import, renamed, quoted, doubt or reference
    qualifier: str  # what stands before the dot: "" if there is no dot, "?" for an expression


class Spans:
    """The outermost of some spans that nest."""

    def __init__(self, spans: Iterable[Span]):
        self.spans: list[Span] = []
        for span in sorted(spans, key=lambda span: (span[0], -span[1])):
            if not self.spans or span[0] >= self.spans[-1][1]:
                self.spans.append(span)

    def around(self, at: int) -> Span | None:
        return self.touching((at, at + 1))

    def touching(self, span: Span) -> Span | None:
        before = bisect_right(self.spans, (span[1], -1))
        return self.spans[before - 1] if before and self.spans[before - 1][1] > span[0] else None


def _captures(content: bytes, language: Language, ending: str) -> tuple[dict[str, list[Span]], list[Match]]:
    """Where each capture of the language's query stands, and the matches whose captures belong together."""
    parser, query = grammar(language, language.grammars[ending])
    spans: dict[str, list[Span]] = defaultdict(list)
    compound = []
    for _, match in QueryCursor(query).matches(parser.parse(content).root_node):
        for capture, nodes in match.items():
            spans[capture] += [node.byte_range for node in nodes]
        if "name" in match or "module" in match or "base" in match:
            compound.append(match)
    return spans, compound


def _without(spans: Iterable[Span], content: bytes) -> str:
    """With spaces in their place, so that all offsets hold."""
    blanked = bytearray(content)
    for start, end in spans:
        blanked[start:end] = b" " * (end - start)
    return blanked.decode("latin-1")


class Source:
    def __init__(self, path: str, content: bytes, language: Language):
        self.path, self.language, self.is_test = path, language, language.is_test(path)
        # Latin-1 keeps an offset in the text equal to tree-sitter's offset in the bytes.
        self.content, self.code = content, content.decode("latin-1")
        spans, compound = _captures(content, language, splitext(path)[1])
        self.errors = Spans(spans["error"])
        self.doubts = Spans(spans["error"] + spans["doubt"])
        self.quotes = Spans(spans["quoted"])
        self.renames = {start for start, _ in spans["renamed"]}
        self.scopes = Spans(spans["function"] + spans["scope"])
        self.lists_exports = not (spans["opaque"] or spans["error"])
        self.branches = sorted(start for start, _ in spans["branch"])
        signatures = Spans(spans["signature"])
        spans["call"] = [span for span in spans["call"] if not signatures.touching(span)]
        self.roles = {self._word_at(start): role for role in ROLES for start, _ in spans[role]}
        self.subtypes = {m["base"][0].start_byte: self._text(m, "subtype") for m in compound if "base" in m}
        self.imports = [self._import(match) for match in compound if "module" in match]
        self.definitions = list(self._define([match for match in compound if "name" in match], spans))
        self.functions = {d.span: d for d in self.definitions if d.kind == "function" and not d.local}
        titles = {(d.name.casefold(), d.title) for d in self.definitions if not d.local and d.kind != "value"}
        self.shared = {name for name, count in Counter(name for name, _ in titles).items() if count > 1}
        self.bound = {
            self.code[start:end] for start, end in spans["binding"] if self.roles.get(start) == "binding"
        }
        self.announced = {self.code[start:end] for start, end in spans["alias"] + spans["declaration"]}
        blanked = _without(spans["text"], content)
        includes = (line for line in re.finditer(language.include, self.code) if blanked[line.start()] != " ")
        self.imports += [Import(line[1], None, None, False) for line in includes]
        self.code = blanked
        if spans["error"]:  # a definition may be lost in it
            self.announced.update(re.findall(r"(\w+)\s*\(", "\n".join(UNINDENTED.findall(self.code))))
        self.aliases = [self._mention(self.code[start:end], start) for start, end in spans["alias"]]

    @functools.cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.content.decode("latin-1")))

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer(rb"\r\n?|\n", self.content))]

    def position(self, at: int) -> tuple[int, int]:
        """As language servers count: the line, and the column in UTF-16."""
        line = bisect_right(self._line_starts, at) - 1
        before = self.content[self._line_starts[line] : at].decode(errors="replace")
        return line, len(before.encode("utf-16-le")) // 2

    def offset(self, line: int, column: int) -> int:
        start = self._line_starts[min(line, len(self._line_starts) - 1)]
        text = self.content[start : start + 4 * column].decode(errors="replace")
        before = text.encode("utf-16-le")[: 2 * column].decode("utf-16-le", errors="replace")
        return self._word_at(start + len(before.encode()))

    def _word_at(self, start: int) -> int:
        """JavaScript's #private names go without their sign."""
        return start + 1 if self.code.startswith("#", start) else start

    def _text(self, match: Match, capture: str) -> str:
        return sys.intern("".join(self.code[slice(*node.byte_range)] for node in match.get(capture, ())))

    def _import(self, match: Match) -> Import:
        module, name, alias, namespace = (
            self._text(match, capture) for capture in ("module", "imported", "alias", "namespace")
        )
        for capture in match.keys() & {"imported", "alias", "namespace"}:
            self.roles[match[capture][0].start_byte] = "renamed" if alias and alias != name else "import"
        if alias and not name:
            name = "default"
        if self.language.structural:
            namespace = namespace or module.rpartition("/")[2]
        return Import(module, name or None, namespace or alias or name or None, "wildcard" in match)

    def _define(self, matches: list[Match], spans: dict[str, list[Span]]) -> Iterator[Definition]:
        found = [
            (self._word_at(match["name"][0].start_byte), kind, match)
            for match in matches
            for kind in match.keys() & KINDS
        ]
        found.sort(key=lambda entry: (entry[0], KINDS.index(entry[1])))
        exports = {self.code[start:end] for start, end in spans["export"]}
        interfaces = {start for start, _ in spans["interface"]}
        private, registered = set(spans["private"]), {start for start, _ in spans["registered"]}
        blocks, public = Spans(spans["block"]), self.language.public
        types: list[Definition] = []
        for at, kind, match in found:
            if self.roles.get(at) in ("definition", "import"):
                continue
            types = [outer for outer in types if outer.span[1] > at]
            name, span = self._text(match, "name").removeprefix("#"), match[kind][0].byte_range
            local = self.scopes.around(at) not in (None, span) or bool(blocks.around(at) and not types)
            if kind == "value" and (local or types):
                self.roles[at] = "binding"
                spans["binding"].append((at, at + len(name)))
                continue
            self.roles[at] = "definition"
            container = self._text(match, "container") or (types[-1].name if types else None)
            exported = (bool(re.match(public, name)) and span not in private) if public else name in exports
            definition = Definition(
                name=name,
                kind=kind,
                source=self,
                at=at,
                span=span,
                container=container,
                local=local,
                exported=exported and not local,
                registered=at in registered,
                is_interface=at in interfaces,
                sound=not self.errors.touching(span),
                complexity=self._complexity(span),
            )
            if kind == "type":
                types.append(definition)
            yield definition

    def _complexity(self, span: Span) -> int:
        return 1 + bisect_left(self.branches, span[1]) - bisect_left(self.branches, span[0])

    def unnamed_complexity(self) -> int:
        """The most that a function could have which has no name here, or was lost to a parse error."""
        unnamed = [self._complexity(span) for span in self.scopes.spans if span not in self.functions]
        lost = sum(not self.scopes.around(at) for at in self.branches) if self.errors.spans else 0
        return max(unnamed, default=1) + lost

    def mentions(self, name: str) -> Iterator[Mention]:
        at = self.code.find(name)
        while at >= 0:
            word = WORD.match(self.code, at)
            if word and word[0] == name and not (at and WORD.match(self.code, at - 1, at)):
                yield self._mention(name, at)
            at = self.code.find(name, at + len(name))

    def mentions_in(self, span: Span) -> Iterator[Mention]:
        return (self._mention(word[0], word.start()) for word in WORD.finditer(self.code, *span))

    def mention_at(self, at: int) -> Mention | None:
        word = WORD.match(self.code, at)
        return self._mention(word[0], at) if word else None

    def _mention(self, name: str, at: int) -> Mention:
        if self.doubts.around(at):
            role = "doubt"
        elif self.quotes.around(at):
            role = "quoted"
        else:
            role = "renamed" if at in self.renames else self.roles.get(at, "reference")
        before, qualifier = self.code[max(at - 200, 0) : at].rstrip(), ""
        for operator in self.language.access:
            if before.endswith(operator) and not before.endswith("..."):
                chain = CHAIN.search(before.removesuffix(operator))
                qualifier = chain[0] if chain else "?"
        return Mention(name, self, at, role, qualifier)

    def function_at(self, at: int) -> Definition | None:
        """The outermost function here, if it has a name and parsed."""
        function = self.functions.get(self.scopes.around(at) or (0, 0))
        return function if function and function.sound else None
