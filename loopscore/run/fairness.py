"""Find the names and exact strings that hidden tests take from a solution, and that nobody could guess.

It reads any language by the look of its declarations and strings, so it can miss some and name too many.
"""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from loopscore.environments.changes import Tree
from loopscore.environments.layers import LITTER, Overlay
from loopscore.environments.scratch import scratch
from loopscore.plan.case import Case
from loopscore.run.declarations import ASSIGNED, WORD, Code, captured
from loopscore.run.machine import Machine
from loopscore.text import one_line, plain

Texts = Mapping[str, str]  # by path
LARGEST_FILE = 1_000_000
SHORTEST_PART = 8  # of a string, for it to be found in another by more than chance
PROSE = {".md", ".mdx", ".rst", ".adoc", ".txt", ".lock"}
NO_ONES_CHOICE = {"utf-8", "utf8", "__main__", "use strict", "main", "self", "cls", "this"}
VARYING = re.compile(r"\$?\{[^{}]*\}|#\{.*?\}|%[\d.]*[sdrfvq]|\.[*+]\??|\\[ndsw][*+]?|^\^|\$$")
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
        return _has(query, self.what)


def requirements_of(
    machine: Machine, case: Case, solve: Callable[[Path], Iterable[str]]
) -> list[Requirement]:
    """Of the case's checks. `solve` lays the solution over a workspace, and returns what it changed."""
    image = machine.image(case)
    with scratch() as live:
        machine.lay_out(case, live)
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
    in_tests = {word for new, _ in checks for word in new.words}
    their_own = {name for new, _ in checks for name in new.own_names}
    newly_written = {word for new, old in checks for word in WORD.findall(_added(new.bare, old.bare))}
    used = newly_written - their_own - NO_ONES_CHOICE
    expected = [text for new, old in checks for text in _new_strings(new, old)]
    added_tests = "\n".join(_added(new.text, old.text) for new, old in checks)
    spies = set(SPIED_ON.findall(added_tests))
    found: list[Requirement] = []
    for path, text in sorted(solution.items()):
        file = PurePosixPath(path)
        if path not in start and file.stem not in NO_ONES_CHOICE and _has(added_tests, file.stem):
            found.append(Requirement("file", file.stem, path, path, _has(workspace, file.stem)))
        if file.suffix in PROSE:
            continue
        new, old = Code(path, text), Code(path, start.get(path, ""))
        for name, shown in _names(new, old, used, workspace):
            found.append(Requirement("name", name, shown, path, _has(workspace, name)))
        found += _errors(new, old, used, in_tests)
        called = re.findall(r"\.(\w+)\(", _added(new.bare, old.bare))
        found += (Requirement("call", name, name, in_workspace=True) for name in called if name in spies)
        found += _manuals(new, old, in_tests)
        found += _texts(_new_strings(new, old), expected, workspace)
    distinct: dict[str, Requirement] = {}
    for each in found:
        distinct.setdefault(each.what if each.kind == "text" else each.shown, each)
    return list(distinct.values())


def _names(new: Code, old: Code, used: set[str], workspace: str) -> Iterator[tuple[str, str]]:
    """Each name of the solution's that the tests use, and how to show it."""
    known = {each.role for each in old.declarations}
    covered = set()
    for each in new.declarations:
        parameters = re.findall(r"[(,] *\*?(\w+)", each.header)
        fresh = [name for name in parameters if name in used and name not in old.words]
        is_new = each.role not in known and not (each.owner and each.name in old.words)
        called_as = each.owner if each.name in CONSTRUCTORS else each.name
        if is_new and each.name in used and not each.name.endswith("__"):
            name = each.name
        elif each.name in CONSTRUCTORS and each.owner in covered:
            name = str(each.owner)
        elif fresh and each not in old.declarations and called_as in used:
            name = fresh[0]
        else:
            continue
        covered |= {name, *parameters}
        yield name, plain(each.header) + (f", in {each.owner}" if each.owner else "")
    added = _added(new.bare, old.bare)
    for name in dict.fromkeys(captured(ASSIGNED, added) + captured(MEMBER, added)):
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
    """The pattern starts with the word and looks back afterwards, which is far quicker in a vast text."""
    return bool(re.search(rf"{re.escape(word)}(?!\w)(?<!\w{re.escape(word)})", text))


def _new_strings(new: Code, old: Code) -> list[str]:
    return [text for text in new.strings if text not in old.strings]


def _added(new: str, old: str) -> str:
    there = set(map(str.strip, old.splitlines()))
    return "\n".join(line for line in new.splitlines() if line.strip() not in there)


def texts_under(folder: Path, paths: Iterable[str] | None = None) -> dict[str, str]:
    """Files that are small, and text."""
    found = {}
    for path in Tree(folder).entries if paths is None else paths:
        file = folder / path
        is_file = LITTER.isdisjoint(path.split("/")) and file.is_file() and not file.is_symlink()
        if is_file and file.stat().st_size <= LARGEST_FILE and b"\0" not in (content := file.read_bytes()):
            found[path] = content.decode(errors="replace").replace("\r\n", "\n")
    return found
