"""Read commits, and what their messages ask for."""

import os
import re
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from loopscore.errors import BadInput
from loopscore.git import Repository
from loopscore.text import plain

AGO = re.compile(r"\d+[ .](day|week|month|year)s?([ .]ago)?")
REVERTED = re.compile(r"This reverts commit ([0-9a-f]{40,})")
# Names and links ask for nothing, and with a network they lead to the fix.
BOOKKEEPING = re.compile(
    r"""^([\w-]+-by|change-id|reviewed-on|pr-url|git-svn-id|cc|refs?|link):.*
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


@dataclass(frozen=True)
class Commit:
    repository: Repository
    hash: str
    parents: list[str]
    authored: str
    message: str

    @cached_property
    def request(self) -> str:
        lines = (line.rstrip() for line in BOOKKEEPING.sub("", self.message).splitlines())
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    @property
    def label(self) -> str:
        subject = self.message.partition("\n")[0]
        return f"{self.hash[:8]} {subject[:60]}"

    @property
    def terse(self) -> bool:
        return len(self.request.split()) < TERSE_WORDS

    @property
    def vague(self) -> bool:
        # Some scripts put no spaces between words.
        few = len(self.request.split()) < FEWEST_WORDS and (self.request.isascii() or len(self.request) < 8)
        return few or (self.terse and bool(ROUTINE.match(self.request)))

    @cached_property
    def changes(self) -> dict[str, int]:
        """Lines added and removed, by path."""
        rows = (row.split("\t", 2) for row in _split(self._diff("--numstat", "-z")))
        return {path: 0 if added == "-" else int(added) + int(removed) for added, removed, path in rows}

    def patch(self, paths: list[str]) -> str:
        return plain(self._diff("--patch", "--", *paths).decode(errors="replace"))

    def _diff(self, *options: str) -> bytes:
        command = ("--literal-pathspecs", "diff-tree", "-r", "--no-renames", self.parents[0], self.hash)
        return self.repository.git(*command, *options)


def commits(repository: Repository, since: str | None) -> list[Commit]:
    """Newest first."""
    options = ("-z", "--no-show-signature", "--encoding=UTF-8", "--format=%at %H %P%n%B")
    log = repository.git("log", *options, repository.commit("HEAD"), *_after(repository, since), "--")
    found = []
    for entry in log.decode(errors="replace").split("\0")[:-1]:
        head, _, message = entry.partition("\n")
        authored, name, *parents = head.split()
        found.append(Commit(repository, name, parents, authored, plain(message).strip()))
    return found


def reverted(history: list[Commit]) -> set[str]:
    return {name for commit in history for name in REVERTED.findall(commit.message)}


def modes_at(repository: Repository, commit: str) -> dict[str, str]:
    """git's mode for each file of a commit."""
    rows = (
        row.split("\t", 1) for row in _split(repository.git("ls-tree", "-r", "-z", "--full-tree", commit))
    )
    return {path: entry.split()[0] for entry, path in rows}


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
    # git itself takes any text for a date.
    try:
        return [f"--since={since if AGO.fullmatch(since) else f'{date.fromisoformat(since)}T00:00:00'}"]
    except ValueError:
        raise BadInput(
            f'--since "{since}" is not a ref, a date such as 2025-06-30, or "6 months ago"'
        ) from None


def _split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]
