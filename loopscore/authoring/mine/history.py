"""Read commits, and what their messages ask for."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from loopscore.authoring.mine.paths import CHANGELOGS, CONVENTIONS
from loopscore.errors import BadInput
from loopscore.git import GitError, Repository
from loopscore.text import one_line, plain

AGO = re.compile(r"\d+[ .](day|week|month|year)s?([ .]ago)?")
REVERTED = re.compile(r"This reverts commit ([0-9a-f]{40,})")
# Names and links ask for nothing, and with a network they lead to the fix.
BOOKKEEPING = re.compile(
    r"""^([\w-]+-by|change-id|reviewed-on|pr-url|git-svn-id|cc|refs?|link):.*
    | ^Merge\ commit\ from\ fork$ | ^\W*Generated\ with\ \[.*
    | ^\(cherry\ picked\ from\ .* | ^-{3,}$
    | \ ?\((\#\d+,?\ ?)+\)
    | \b(fix(e[sd])?|close[sd]?|resolve[sd]?|refs?|see):?\ ([\w.-]+/[\w.-]+)?\#\d+\b[:,.]?\ ?
    | (\b(fixes|closes|see):?\ )?https?://\S+/(pull|commit|issues|merge_requests)/\S+""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
ROUTINE = re.compile(
    r"(\w+(\(.*?\))?: )?(release v?\d|prepare (release|v?\d)|bump|wip\b|fixup!|squash!|minor\b|clean ?up"
    r"|(address|apply)\b.*\b(review|comment|feedback|suggestion))",
    re.IGNORECASE,
)
FEWEST_WORDS = 3
TERSE_WORDS = 30
MOST_NEWS_WORDS = 120  # more is a release's, not one change's
MOST_TITLES = 12
SHORTEST_TITLE = 4  # words
NOT_NEWS = re.compile(
    r"""^.*\n[-=*+~^]{3,}$ | ^\#.* | ^[A-Z][\w ]+:$ | ^---\n[\s\S]*?\n---$
    | \ ?\(?(:(issue|pr):`[^`]*`,?\ ?|\[\#\d+\]\(\S*?\))+\)?
    | \bThanks\b[^.]*\.?""",
    re.MULTILINE | re.VERBOSE,
)
TITLE = re.compile(
    r"""\b(?:def|fn|func|void)\ [tT]est_?(\w+) | \b(?:it|test)[(\ ](?:'([^'\n]+)'|"([^"\n]+)")""", re.VERBOSE
)


@dataclass(frozen=True)
class Commit:
    repository: Repository
    hash: str
    parents: list[str]
    authored: int
    message: str
    author: str = ""

    @cached_property
    def request(self) -> str:
        lines = (line.rstrip() for line in BOOKKEEPING.sub("", self.message).splitlines())
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    @property
    def label(self) -> str:
        subject = self.message.partition("\n")[0]
        return f"{self.hash[:8]} {one_line(subject, 60)}"

    @property
    def terse(self) -> bool:
        return len(self.request.split()) < TERSE_WORDS

    @cached_property
    def news(self) -> str:
        """What it adds to a changelog, which is written for users."""
        text = NOT_NEWS.sub("", self.added([path for path in self.changes if path in CHANGELOGS]))
        words = BOOKKEEPING.sub("", text).split()
        return re.sub(r"^[-*] ", "", " ".join(words)) if len(words) <= MOST_NEWS_WORDS else ""

    @property
    def vague(self) -> bool:
        said = f"{self.request} {self.news}".strip()
        # Some scripts put no spaces between words.
        few = len(said.split()) < FEWEST_WORDS and (said.isascii() or len(said) < 8)
        is_empty = set(re.findall(r"\w+", said.lower())) <= set(CONVENTIONS["empty_words"])
        return few or is_empty or (self.terse and bool(ROUTINE.match(self.request)))

    def titles_of(self, tests: Sequence[str]) -> list[str]:
        """Those of its new tests that read as a statement."""
        titles = (
            re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", function_name) or "".join(quoted)
            for function_name, *quoted in TITLE.findall(self.added(tests))
        )
        statements = [title for title in dict.fromkeys(titles) if len(title.split()) >= SHORTEST_TITLE]
        return statements[:MOST_TITLES]

    @cached_property
    def changes(self) -> dict[str, int]:
        """Lines added and removed, by path."""
        rows = (row.split("\t", 2) for row in _split(self._diff("--numstat", "-z")))
        return {path: 0 if added == "-" else int(added) + int(removed) for added, removed, path in rows}

    def lines_changed(self, paths: Sequence[str]) -> int:
        return sum(self.changes[path] for path in paths)

    def patch(self, paths: Sequence[str], *options: str) -> str:
        return plain(self._diff("--patch", *options, "--", *paths).decode(errors="replace")) if paths else ""

    def added(self, paths: Sequence[str]) -> str:
        return _marked_lines(self.patch(paths, "--output-indicator-new=>"))

    def removed(self, paths: Sequence[str]) -> str:
        return _marked_lines(self.patch(paths, "--output-indicator-old=>"))

    def _diff(self, *options: str) -> bytes:
        command = ("--literal-pathspecs", "diff-tree", "-r", "--no-renames", self.parents[0], self.hash)
        return self.repository.git(*command, *options)


def commits(repository: Repository, since: str | None) -> list[Commit]:
    """Newest first."""
    options = ("-z", "--no-show-signature", "--encoding=UTF-8", "--format=%aN%n%at %H %P%n%B")
    log = repository.git("log", *options, repository.commit("HEAD"), *_after(repository, since), "--")
    found = []
    for entry in log.decode(errors="replace").split("\0")[:-1]:
        author, head, message = entry.split("\n", 2)
        authored, name, *parents = head.split()
        found.append(Commit(repository, name, parents, int(authored), plain(message).strip(), author))
    return found


def touching(repository: Repository, paths: Sequence[str]) -> set[str]:
    """The commits that change something under one of these paths."""
    found = set()
    for path in paths:
        try:
            names = repository.git("rev-list", "--full-history", "HEAD", "--", posixpath.normpath(path))
        except GitError:
            names = b""
        if not names:
            raise BadInput(f'--path "{path}" is in no commit; give it from the top of the repository')
        found |= set(names.decode().split())
    return found


def branches(history: list[Commit]) -> dict[str, list[Commit]]:
    """For each commit that a merge brought in, all the commits of its branch."""
    unseen = {commit.hash: commit for commit in history}
    found: dict[str, list[Commit]] = {}
    tips = [commit.hash for commit in history[:1]]
    while tips:
        name, line = tips.pop(), []
        while commit := unseen.pop(name, None):
            line.append(commit)
            name, *merged = commit.parents or [""]
            tips += merged  # the oldest merge is followed first
        if line and line[0] is not history[0]:
            found |= {commit.hash: line for commit in line}
    return found


def reverted(history: list[Commit]) -> set[str]:
    return {name for commit in history for name in REVERTED.findall(commit.message)}


def working_files(repository: Repository) -> list[str]:
    """What is in the work tree and not ignored, committed or not."""
    assert repository.checkout
    options = ("-z", "--cached", "--others", "--exclude-standard")
    return _split(repository.git("-C", repository.checkout, "--work-tree=.", "ls-files", *options))


def _after(repository: Repository, since: str | None) -> list[str]:
    if since is None:
        return []
    if commit := repository.object_id(f"{since}^{{commit}}"):
        return [f"^{commit}"]
    if AGO.fullmatch(since):
        return [f"--since={since}"]
    try:  # git itself takes any text for a date
        return [f"--since={date.fromisoformat(since)}T00:00:00"]
    except ValueError:
        message = f'--since "{since}" is not a ref, a date such as 2025-06-30, or "6 months ago"'
        raise BadInput(message) from None


def _marked_lines(patch: str) -> str:
    return "\n".join(line[1:] for line in patch.split("\n") if line.startswith(">"))


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
