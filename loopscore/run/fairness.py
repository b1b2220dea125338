"""Find the names and exact strings that hidden tests take from a solution, and that nobody could guess.

It reads any language by the look of its declarations and strings, so it can miss some and name too many.
"""

import bisect
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from loopscore.environments.changes import Tree
from loopscore.environments.layers import LITTER, Overlay
from loopscore.environments.scratch import scratch
from loopscore.plan.case import Case
from loopscore.run.machine import Machine
from loopscore.run.stages import lay_out
from loopscore.text import one_line, plain

Texts = Mapping[str, str]  # by path
LARGEST_FILE = 1_000_000
SHORTEST_PART = 8  # of a string, for it to be found in another by more than chance
PROSE = {".md", ".mdx", ".rst", ".adoc", ".txt", ".lock"}
SLASH_COMMENTS = re.compile(r"\.([cm]?[jt]sx?|[ch](pp)?|cc|cs|go|rs|java|kt|swift|scala|php|dart|vue|svelte)")
NO_ONES_CHOICE = {"utf-8", "utf8", "__main__", "use strict", "main", "self", "cls", "this"}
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
VARYING = re.compile(r"\$?\{[^{}]*\}|#\{.*?\}|%[\d.]*[sdrfvq]|\.[*+]\??|\\[ndsw][*+]?|^\^|\$$")
WORD = re.compile(r"[^\W\d]\w*")
DECLARATION = re.compile(
    r"^(?P<indent>[ \t]*)(?:"
    r"(?:\w+(?:\(\w+\))? )*?"
    r"(?:def|class|function\*?|func(?: \(.*?\))?|fn|fun|struct|enum|interface|trait|module)"
    r" +(?:self\.)?(?P<name>\w+)"
    r"|(?:export|pub) (?:const|let|var|type|static) (?P<value>\w+)"
    # A method or a C function has no keyword, but a body.
    r"|(?:[\w<>\[\],*]+ +\**)*(?!(?:if|for|while|switch|catch|with|function)\b)(?P<method>\w+)"
    r"(?=\([^()]*\)(?:: [^=;{}\n]+| throws [\w, ]+)?\s*\{))",
    re.MULTILINE,
)
ASSIGNED = re.compile(r"(?<![\w.])(\w+)(?:: [^=\n]+)? :?= |^(\w+)=", re.MULTILINE)
MEMBER = re.compile(r"\b(?:self|this|cls|exports)\.(\w+) = |(?:^|[{,])[ \t]*(\w+)\??: ", re.MULTILINE)
RAISED = re.compile(r"\b(?:raise|throw new) +(?:\w+\.)*(?!Error\b)([A-Z]\w+).*")
SPIED_ON = re.compile(r"(\w+)\)?\.(?:toHaveBeenCalled|mock\.calls|assert_called|call_args)")
CONSTRUCTORS = ("__init__", "constructor", "initialize")


@dataclass(frozen=True)
class Requirement:
    """Something of the solution's that the tests rely on."""

    kind: Literal["file", "name", "text", "error", "call", "manual"]
    what: str
    shown: str  # a name with its signature, or text as the tests have it; never what a function does
    path: str = ""
    in_workspace: bool = False  # somewhere, though not in this role

    def is_given_by(self, query: str) -> bool:
        if self.kind == "text":
            return self.what in " ".join(query.split())
        return bool(re.search(rf"(?<!\w){re.escape(self.what)}(?!\w)", query))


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
        if found["comment"] and found[0].lstrip().startswith(('"""', "/**")):
            self.manuals.append(found)
        if not (
            found["comment"] or BEFORE_A_LABEL.search(self.text[max(0, found.start() - 30) : found.start()])
        ):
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
            name, depth = match["name"] or match["value"] or match["method"], len(match["indent"])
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
        opening = re.compile(r"(<[^()\n]*>| = (async )?(function)?)? ?\(").match(self.bare, start)
        depth = 0
        for bracket in re.compile(r"[()]").finditer(self.bare, start) if opening else ():
            depth += 1 if bracket[0] == "(" else -1
            if depth == 0:
                # After "=", brackets hold parameters only if a function follows.
                is_value = "=" in self.bare[start : bracket.start()].partition("(")[0]
                follows = re.compile(r"(:[^=\n]+)? *(=>|\{)").match(self.bare, bracket.end())
                return start if is_value and not follows else bracket.end()
        return start

    @cached_property
    def own_names(self) -> set[str]:
        """What it declares or assigns to, with the parameters of its functions."""
        declared = (
            word for each in self.declarations for word in WORD.findall(each.header.partition(":")[0])
        )
        return {*declared, *_groups(ASSIGNED, self.bare)}


def requirements_of(
    machine: Machine, case: Case, solve: Callable[[Path], Iterable[str]]
) -> list[Requirement]:
    """Of the case's checks. `solve` lays the solution over a workspace, and returns what it changed."""
    image = machine.image(case)
    with scratch() as live:
        lay_out(machine, case, live)
        # What `prepare` installed is no part of the task, and can be vast.
        installed = {path for path in image.tree.entries if path not in image.given}
        start = texts_under(live.workspace, sorted(Tree(live.workspace).entries.keys() - installed))
        solution = texts_under(live.workspace, solve(live.workspace))
    with tempfile.TemporaryDirectory() as name:
        commands = {}
        for index, each in enumerate(case.measures):
            Overlay(copies=each.inputs.setup.copies, files=each.inputs.setup.files).apply(Path(name))
            for number, source in enumerate(each.inputs.files.values()):
                source.copy_to(Path(name), f"check-{index}-{number}/{source.path.name}")
            commands[f"check-{index}.sh"] = each.measure.needs().command
        tests = dict(texts_under(Path(name)).items() - start.items())
    return requirements(start, solution, dict(sorted(tests.items())) | commands)


def unguessable(found: Iterable[Requirement], query: str) -> list[Requirement]:
    return [each for each in found if not (each.in_workspace or each.is_given_by(query))]


def warnings(found: Iterable[Requirement], query: str) -> Iterator[str]:
    for kind, what in dict.fromkeys((each.kind, each.what) for each in unguessable(found, query)):
        yield f'It may be unfair: the checks need the {kind} "{what}", which the agent is not given.'


def requirements(start: Texts, solution: Texts, tests: Texts) -> list[Requirement]:
    """`start` is the workspace that an agent gets. The other two hold the files that differ from it."""
    workspace = "\n".join([*start, *start.values()])
    checks = [(Code(path, text), Code(path, start.get(path, ""))) for path, text in tests.items()]
    used = {word for new, old in checks for word in WORD.findall(_added(new.bare, old.bare))}
    used -= {name for new, _ in checks for name in new.own_names} | NO_ONES_CHOICE
    in_tests = {word for new, _ in checks for word in new.words}
    expected = [text for new, old in checks for text in new.strings if text not in old.strings]
    added_tests = "\n".join(_added(new.text, old.text) for new, old in checks)
    spies = set(SPIED_ON.findall(added_tests))
    found: list[Requirement] = []
    for path, text in sorted(solution.items()):
        file = PurePosixPath(path)
        if path not in start:
            named = Requirement("file", file.stem, path, path, in_workspace=_has(workspace, file.stem))
            found += [named] if named.is_given_by(added_tests) and file.stem not in NO_ONES_CHOICE else []
        if file.suffix not in PROSE:
            new, old = Code(path, text), Code(path, start.get(path, ""))
            for name, shown in _names(new, old, used, workspace):
                found.append(Requirement("name", name, shown, path, _has(workspace, name)))
            found += _errors(new, old, used, in_tests)
            called = re.findall(r"\.(\w+)\(", _added(new.bare, old.bare))
            found += (Requirement("call", name, name, in_workspace=True) for name in called if name in spies)
            found += _manuals(new, old, in_tests)
            found += _texts([each for each in new.strings if each not in old.strings], expected, workspace)
    distinct: dict[str, Requirement] = {}
    for each in found:
        distinct.setdefault(each.what if each.kind == "text" else each.shown, each)
    return list(distinct.values())


def _names(new: Code, old: Code, used: set[str], workspace: str) -> Iterator[tuple[str, str]]:
    known = {each.role for each in old.declarations}
    covered = set()
    for each in new.declarations:
        in_old = each in old.declarations
        parameters = re.findall(r"[(,] *\*?(\w+)", each.header)
        fresh = [name for name in parameters if name in used and name not in old.words]
        is_new = each.role not in known and not (each.owner and each.name in old.words)
        if is_new and each.name in used and not each.name.endswith("__"):
            name = each.name
        elif each.name in CONSTRUCTORS and each.owner in covered:
            name = str(each.owner)
        elif fresh and not in_old and (each.owner if each.name in CONSTRUCTORS else each.name) in used:
            name = fresh[0]
        else:
            continue
        covered |= {name, *parameters}
        yield name, plain(each.header) + (f", in {each.owner}" if each.owner else "")
    added = _added(new.bare, old.bare)
    for name in dict.fromkeys([*_groups(ASSIGNED, added), *_groups(MEMBER, added)]):
        if name in used - covered and not _has(workspace, name):
            line = re.search(rf"^([ \t]*).*\b{name}\b", new.bare, re.MULTILINE)
            around = new.declared_around(line.start())[0] if line and line[1] else None
            yield name, name + (f", in {around.owner or around.name}" if around else "")


def _errors(new: Code, old: Code, used: set[str], in_tests: set[str]) -> Iterator[Requirement]:
    """A request seldom says which of the known errors is the right one."""
    before = _raised_in(old)
    for function, error in _raised_in(new):
        if (function, error) not in before and function in used and error in in_tests:
            yield Requirement("error", error, f"{function} raises {error}", in_workspace=True)


def _raised_in(code: Code) -> list[tuple[str, str]]:
    places = ((code.declared_around(found.start())[0], found[1]) for found in RAISED.finditer(code.bare))
    return [(function.name, error) for function, error in places if function]


def _manuals(new: Code, old: Code, in_tests: set[str]) -> Iterator[Requirement]:
    """What is newly written for the users of a function or class that the tests use."""
    for manual in new.manuals:
        before, after = new.declared_around(manual.start())
        subject = after if manual[0].startswith("/") else before
        paragraphs = re.split(r"\n[\s*]*\n|\n(?=[\s*]*(?:[-:@]))", manual[0])
        changed = "\n".join(each for each in paragraphs if each not in old.text)
        text = one_line(re.sub(r'"""|/\*\*|\*/|(?m:^\s*\*)', "", changed), 800)
        if text and subject and subject.name in in_tests and not subject.name.startswith("_"):
            yield Requirement("manual", subject.name, f"{subject.name}: {text}", in_workspace=True)


def _texts(written: Iterable[str], expected: Iterable[str], workspace: str) -> Iterator[Requirement]:
    """A test may hold all of a message, with its gaps filled in, or only a part."""
    ours = {part for text in written for part in _fixed_parts(text)}
    for text in dict.fromkeys(expected):
        pairs = ((theirs, part) for theirs in _fixed_parts(text) for part in ours)
        shared = [min(pair, key=len) for pair in pairs if _overlap(*sorted(pair, key=len))]
        if not shared:
            continue
        what = max(sorted(shared), key=lambda part: (part not in workspace, len(part)))
        is_there = what in workspace
        is_copied = any(f"{quote}{text}{quote}" in workspace for quote in "\"'`")
        if not is_there or (" " in text and not is_copied):
            yield Requirement("text", what, one_line(text, 300), in_workspace=is_there)


def _overlap(shorter: str, longer: str) -> bool:
    return shorter == longer or (len(shorter) >= SHORTEST_PART and shorter in longer)


def _fixed_parts(text: str) -> list[str]:
    parts = (" ".join(re.sub(r"\\(\W)", r"\1", part).split()).strip("'\" ") for part in VARYING.split(text))
    return [part for part in parts if len(part) > 2 and WORD.search(part) and part not in NO_ONES_CHOICE]


def _has(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"{re.escape(word)}\b(?<!\w{re.escape(word)})", text))


def _added(new: str, old: str) -> str:
    there = set(map(str.strip, old.splitlines()))
    return "\n".join(line for line in new.splitlines() if line.strip() not in there)


def _groups(pattern: re.Pattern[str], text: str) -> list[str]:
    return ["".join(groups) for groups in pattern.findall(text)]


def texts_under(folder: Path, paths: Iterable[str] | None = None) -> dict[str, str]:
    """Files that are small, and text."""
    found = {}
    for path in Tree(folder).entries if paths is None else paths:
        file = folder / path
        is_file = LITTER.isdisjoint(path.split("/")) and file.is_file() and not file.is_symlink()
        if is_file and file.stat().st_size <= LARGEST_FILE and b"\0" not in (content := file.read_bytes()):
            found[path] = content.decode(errors="replace").replace("\r\n", "\n")
    return found
