"""Turn a commit into a task, or say why it would not make a fair one."""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from loopscore.authoring.mine.history import Commit, branches, reverted
from loopscore.authoring.mine.paths import CONVENTIONS, NOT_SOURCE, STEERING, Names
from loopscore.authoring.writing import present
from loopscore.git import SUBMODULE_MODE
from loopscore.run.declarations import declared_in
from loopscore.run.fairness import Requirement
from loopscore.text import plain

MOST_FILES = 10
MOST_LINES = 500
MOST_STEPS = 30  # a longer branch is one that lives on, and holds many features
LONGEST_PAUSE = 60 * 24 * 3600
EXECUTABLE_MODE = "100755"
INTERPRETER = re.compile(r"(.*/)?((ba|z)?sh|python[\d.]*|node|ruby|perl|php)")


@dataclass(frozen=True)
class Candidate:
    commit: Commit
    objection: str | None = None
    source: Sequence[str] = ()
    tests: Sequence[str] = ()
    task: dict[str, Any] = field(default_factory=dict)  # its query is the request alone
    requirements: Sequence[Requirement] = ()  # known once it is proved
    is_reworded: bool = False


@dataclass(frozen=True)
class Suite:
    """Where a repository's tests are, and how each task runs them."""

    origin: dict[str, str]
    files: Names
    prepare: list[str]
    command: str
    timeout: int | None
    junit: str | None


def candidates(history: list[Commit], wanted: Container[str], suite: Suite) -> Iterator[Candidate]:
    """The commits that change tests and something else. Merges are left to the commits that they bring."""
    undone, seen, branch_of = reverted(history), set(), branches(history)
    for index, commit in enumerate(history):
        if len(commit.parents) != 1 or commit.hash not in wanted:
            continue
        tests = [path for path in commit.changes if path in suite.files]
        if not 0 < len(tests) < len(commit.changes):
            continue
        if re.match(r"revert\b", commit.message, re.IGNORECASE):
            yield Candidate(commit, "it is a revert")
        elif commit.hash in undone:
            yield Candidate(commit, "it was reverted later")
        elif (commit.authored, commit.message) in seen:
            yield Candidate(commit, "it is a copy of another commit")
        else:
            seen.add((commit.authored, commit.message))
            candidate = _candidate(commit, tests, suite)
            earlier = history[index + 1 : index + 2 * MOST_STEPS]
            if not candidate.objection and (first := _first_step(candidate, earlier, branch_of)):
                candidate = Candidate(commit, f"it is a later step of the work that {first.hash[:8]} began")
            yield candidate


def _first_step(
    later: Candidate, earlier: Sequence[Commit], branch_of: Mapping[str, list[Commit]]
) -> Commit | None:
    """A commit whose work this one goes on with. Its message would speak of code that was never released."""
    commit, branch = later.commit, branch_of.get(later.commit.hash, [])
    same_branch = branch[branch.index(commit) + 1 :] if 0 < len(branch) <= MOST_STEPS else []
    recent = [other for other in earlier if abs(commit.authored - other.authored) <= LONGEST_PAUSE]
    for other in reversed([*recent, *same_branch]):
        if other.author != commit.author or len(other.parents) != 1:
            continue
        shared = [path for path in later.source if path in other.changes]
        if not shared or other.changes.keys().isdisjoint(later.tests):
            continue
        if other in same_branch:
            return other
        introduced = declared_in(other.added(shared)) - declared_in(other.removed(shared))
        if introduced & declared_in(commit.removed(shared)):
            return other
    return None


def _candidate(commit: Commit, tests: list[str], suite: Suite) -> Candidate:
    modes = {path: mode for path, (mode, _) in commit.repository.entries(commit.hash).items()}
    hidden, strays = _guarded(suite, modes)
    emptied = [root for root in suite.files.roots(tests) if root not in hidden]
    arriving = Names(f"/{glob.escape(path)}" for path in (*hidden, *emptied))
    solution = [path for path in commit.changes if path not in arriving and path not in STEERING]
    source = [path for path in solution if path not in NOT_SOURCE]
    lines = commit.lines_changed(source)
    if not source:
        return Candidate(commit, "beside tests it changes only documents or configuration")
    if len(source) > MOST_FILES or lines > MOST_LINES:
        return Candidate(commit, f"it is too large: {lines} lines in {len(source)} source files")
    if any(modes.get(path) == SUBMODULE_MODE for path in commit.changes):
        return Candidate(commit, "it changes a submodule")
    if any(path != plain(path) or path.startswith("~/") for path in (*hidden, *emptied, *solution)):
        return Candidate(commit, "a benchmark file cannot name one of its paths")

    def overlay(remove: list[str], copy: list[str]) -> dict[str, Any]:
        return present(remove=remove, copy={path: {"path": path, "ref": commit.hash} for path in copy})

    check = present(
        type="shell",
        name="Tests pass",
        command=suite.command,
        timeout=suite.timeout,
        junit=suite.junit,
        setup=overlay([*strays, *map(glob.escape, emptied)], hidden),
    )
    deleted = [glob.escape(path) for path in solution if path not in modes]
    task = {
        "name": "-".join([commit.hash[:8], *re.findall(r"[a-z0-9]{1,20}", commit.request.lower())[:5]]),
        "repo": suite.origin | {"ref": commit.parents[0]},
        "query": commit.request,
        **present(commands=present(prepare=suite.prepare)),
        "solution": overlay(deleted, [path for path in solution if path in modes]),
        "measure": [check],
    }
    return Candidate(commit, None, source, tests, task)


def _guarded(suite: Suite, modes: dict[str, str]) -> tuple[list[str], list[str]]:
    """What scoring puts back as the commit has it, and globs for what an agent may have added beside that."""
    files = [path for path, mode in modes.items() if mode != SUBMODULE_MODE]
    tests = suite.files.roots(files)
    others = [path for path in files if path not in suite.files]
    words = [posixpath.normpath(word) for word in re.findall(r"""[^\s;&|()<>"']+""", suite.command)]
    scripts = [
        word
        for before, word in pairwise(["", *words])
        if word in others and (modes[word] == EXECUTABLE_MODE or INTERPRETER.fullmatch(before))
    ]
    settings = _settings_for(
        {*words, *(posixpath.splitext(path)[1] for path in files if path in suite.files)}
    )
    at_any_depth = Names(pattern.removeprefix("/") for pattern in settings.patterns)
    hidden = sorted({*tests, *scripts, *at_any_depth.roots(others)})
    # Folder by folder, since a glob for any depth would also reach into installed packages.
    neighbours = {
        posixpath.join(glob.escape(folder), pattern)
        for folder, name in (posixpath.split(path) for path in tests if path in modes)
        for pattern in suite.files.patterns
        if fnmatch.fnmatchcase(name, pattern)
    }
    return hidden, [pattern for pattern in (*settings.globs(), *sorted(neighbours)) if pattern not in hidden]


def _settings_for(signs: set[str]) -> Names:
    """The files that configure tests, going by the words of their command and the endings of their names."""
    rows = CONVENTIONS["configuration"].items()
    return Names(pattern for keys, patterns in rows if signs & set(keys.split()) for pattern in patterns)
