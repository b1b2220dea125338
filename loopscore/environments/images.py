"""The tree that runs start from: repository, set-up and `commands.prepare`."""

import hashlib
import os
import stat
import subprocess
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from loopscore.environments.changes import Tree
from loopscore.environments.layers import Overlay
from loopscore.files import link_or_copy
from loopscore.git import FIRST_COMMIT, WITHOUT_USER_CONFIG, git

# git would write to these through the link.
WRITTEN_IN_PLACE = (".git/logs/", ".git/COMMIT_EDITMSG")
AMEND = (
    *("-c", "core.hooksPath=/dev/null", "-c", "commit.gpgSign=false", "-c", "core.logAllRefUpdates=false"),
    *("commit", "--quiet", "--amend", "--allow-empty", "--no-edit"),
)


@dataclass(frozen=True)
class Image:
    tree: Tree
    outside: Tree  # what the prepare commands installed outside the workspace
    given: Collection[str]  # the paths that the repository and set-up put there
    seconds: float | None = None  # of the prepare commands
    built_at: Path | None = None  # where they ran
    private_paths: Sequence[str] = ()  # what the variant's own commands made
    digest: str | None = None  # of what the prepare commands made

    def with_context(self, context: Overlay, destination: Path) -> "Image":
        """With instructions and skills laid on it. The two share all other files."""
        destination.mkdir()
        for path, entry in sorted(self.tree.entries.items()):
            if stat.S_ISDIR(entry.mode):
                os.mkdir(f"{destination}/{path}")
                os.chmod(f"{destination}/{path}", stat.S_IMODE(entry.mode))
            elif not path.startswith(WRITTEN_IN_PLACE):
                link_or_copy(f"{self.tree.root}/{path}", f"{destination}/{path}")
        linked = Tree(destination).entries
        context.apply(destination)
        now = Tree(destination)
        laid = {path for path, _ in linked.items() ^ now.entries.items()}
        if ".git/HEAD" in self.given and (destination / ".git/HEAD").exists():
            _amend(destination, [path for path in laid if now.has_file(path) or self.tree.has_file(path)])
        return replace(self, tree=Tree(destination), given={*self.given, *laid})

    def is_akin_to(self, other: "Image") -> bool:
        """Whether they differ in instructions and skills at most."""
        return self.outside is other.outside

    @cached_property
    def _naming_their_place(self) -> list[str]:
        """The files and links in which the prepare commands wrote an absolute path."""
        if not self.built_at:
            return []
        search = ["grep", "-rlF", "--null", "--exclude=*.pyc", "--exclude-dir=.git", str(self.built_at), "."]
        files = subprocess.run(search, cwd=self.tree.root, capture_output=True).stdout.split(b"\0")[:-1]
        links = (path for path, entry in self.tree.entries.items() if stat.S_ISLNK(entry.mode))
        inward = (path for path in links if (self.tree.root / path).readlink().is_relative_to(self.built_at))
        return [*map(os.fsdecode, files), *inward]

    def adapt(self, workspace: Path) -> bool:
        """Make absolute paths in a copy lead to that copy. Returns whether there were any."""
        stale = self._naming_their_place
        old, new = os.fsencode(self.built_at or ""), os.fsencode(workspace)
        for path in (workspace / relative for relative in stale):
            if path.is_symlink():
                target = os.readlink(os.fsencode(path))
                path.unlink()
                path.symlink_to(os.fsdecode(target.replace(old, new)))
            elif b"\0" not in (content := path.read_bytes()) or len(old) == len(new):
                before = path.stat()
                path.unlink()  # it may be read-only
                path.write_bytes(content.replace(old, new))
                path.chmod(before.st_mode)
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return bool(stale)


def digest_of(files: Iterable[tuple[Tree, str]]) -> str:
    """Less what differs each time that the same packages are installed."""
    total = hashlib.sha256()
    for tree, path in files:
        if path.endswith(".pyc") or ".git" in path.split("/") or not tree.has_file(path):
            continue
        total.update(os.fsencode(f"{path}\0"))
        if stat.S_ISLNK(tree.entries[path].mode):
            total.update(os.readlink(os.fsencode(tree.root / path)))
        else:
            with open(f"{tree.root}/{path}", "rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]


def _amend(folder: Path, paths: Sequence[str]) -> None:
    """They join the first commit, so that neither `git status` nor `git clean` singles them out."""
    env, listed = WITHOUT_USER_CONFIG | FIRST_COMMIT, b"".join(os.fsencode(f"{p}\0") for p in sorted(paths))
    git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", cwd=folder, env=env, stdin=listed)
    git(*AMEND, cwd=folder, env=env)
