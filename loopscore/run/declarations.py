"""A source file's declarations, strings and documentation, found by their look in any language."""

import bisect
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

SLASH_COMMENTS = re.compile(r"\.([cm]?[jt]sx?|[ch](pp)?|cc|cs|go|rs|java|kt|swift|scala|php|dart|vue|svelte)")
STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
LONG_STRING = r'"""[\s\S]*?"""' + r"|'''[\s\S]*?'''"
# Python joins strings that follow each other, and JavaScript's tests match errors with /a pattern/.
WITH_HASHES = re.compile(
    rf"(?P<comment>#.*|^[ \t]*(?:{LONG_STRING}))|{LONG_STRING}|(?:{STRING})(?:\s*\n\s*[fr]?(?:{STRING}))*",
    re.MULTILINE,
)
WITH_SLASHES = re.compile(rf"(?P<comment>//.*|/\*[\s\S]*?\*/)|{STRING}|`[^`]*`|(?<=\()/(?:[^/\\\n]|\\.)+/")
SEAM = re.compile(r"""["']\s*\n\s*[fr]?["']""")
# What stands before a string that is a test's title or a module's name.
BEFORE_A_LABEL = re.compile(r"\b(it|test|describe|context|require|from|import|mock)(\.\w+)?[ (\n]*$")
WORD = re.compile(r"[^\W\d]\w*")
DECLARATION = re.compile(
    r"^(?P<indent>[ \t]*)(?:"
    r"(?:\w+(?:\(\w+\))? )*?"
    r"(?:def|class|function\*?|func(?: \(.*?\))?|fn|fun|struct|enum|interface|trait|module)"
    r" +(?:self\.)?(?P<name>\w+)"
    r"|(?:export|pub) (?:const|let|var|type|static) (?P<value>\w+)"
    # A method or a C function has no keyword, but a body.
    r"|(?:[\w<>\[\],*]+ +)*\**(?!(?:if|for|while|switch|catch|with|function)\b)(?P<method>\w+)"
    r"(?=\([^()]*\)(?:: [^=;{}\n]+| throws [\w, ]+)?\s*\{))",
    re.MULTILINE,
)
ASSIGNED = re.compile(r"(?<![\w.])(\w+)(?:: [^=\n]+)? :?= |^(\w+)=", re.MULTILINE)
PARAMETERS_OPEN = re.compile(r"(<[^()\n]*>| = (async )?(function)?)? ?\(")
BODY_OPENS = re.compile(r"(:[^=\n]+)? *(=>|\{)")
BRACKET = re.compile(r"[()]")


@dataclass(frozen=True)
class Declaration:
    name: str
    header: str
    owner: str | None  # the class or function that it stands in
    start: int = field(compare=False)

    @property
    def role(self) -> tuple[str | None, str, bool]:
        return self.owner, self.name, self.header.startswith(("export ", "pub "))


class Code:
    """A file, with its comments dropped and its strings taken apart from the rest."""

    def __init__(self, path: str, text: str) -> None:
        self.text = text
        self.strings: dict[str, None] = {}  # in order, each once
        self.manuals: list[re.Match[str]] = []  # docstrings, and comments that open with /**
        has_slashes = SLASH_COMMENTS.fullmatch(PurePosixPath(path).suffix)
        self.bare = (WITH_SLASHES if has_slashes else WITH_HASHES).sub(self._blanked, text)

    def _blanked(self, found: re.Match[str]) -> str:
        is_label = BEFORE_A_LABEL.search(self.text[max(0, found.start() - 30) : found.start()])
        if found["comment"]:
            if found[0].lstrip().startswith(('"""', "/**")):
                self.manuals.append(found)
        elif not is_label:
            quotes = 3 if found[0][:3] in ('"""', "'''") else 1
            self.strings[SEAM.sub("", found[0])[quotes:-quotes]] = None
        return re.sub(r"[^\n]", " ", found[0])

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.bare))

    @cached_property
    def declarations(self) -> list[Declaration]:
        found = []
        around: list[tuple[int, str]] = []
        for match in DECLARATION.finditer(self.bare):
            name, depth = _name_in(match), len(match["indent"])
            around = [each for each in around if each[0] < depth]
            header = " ".join(self.text[match.start() : self._end_of_parameters(match.end())].split())
            header = re.sub(r"(?<=\() |,? (?=\)$)", "", header)
            found.append(Declaration(name, header, around[-1][1] if around else None, match.start()))
            around.append((depth, name))
        return found

    def declared_around(self, position: int) -> tuple[Declaration | None, Declaration | None]:
        """The last declaration before a position, and the first after it."""
        index = bisect.bisect(self.declarations, position, key=lambda each: each.start)
        padded = [None, *self.declarations, None]
        return padded[index], padded[index + 1]

    def _end_of_parameters(self, start: int) -> int:
        if not PARAMETERS_OPEN.match(self.bare, start):
            return start
        depth = 0
        for bracket in BRACKET.finditer(self.bare, start):
            depth += 1 if bracket[0] == "(" else -1
            if depth == 0:
                # After "=", brackets hold parameters only if a function follows.
                is_value = "=" in self.bare[start : bracket.start()].partition("(")[0]
                return start if is_value and not BODY_OPENS.match(self.bare, bracket.end()) else bracket.end()
        return start

    @cached_property
    def own_names(self) -> set[str]:
        """What it declares or assigns to, with the parameters of its functions."""
        headers = " ".join(each.header.partition(":")[0] for each in self.declarations)
        return {*WORD.findall(headers), *captured(ASSIGNED, self.bare)}


def declared_in(text: str) -> set[str]:
    return set(map(_name_in, DECLARATION.finditer(text)))


def _name_in(declaration: re.Match[str]) -> str:
    return declaration["name"] or declaration["value"] or declaration["method"]


def captured(pattern: re.Pattern[str], text: str) -> list[str]:
    """For a pattern with one group in each of its alternatives."""
    return ["".join(groups) for groups in pattern.findall(text)]
