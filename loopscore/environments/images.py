"""The tree that runs start from: repository, set-up and `commands.prepare`."""

import os
import stat
import subprocess
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from loopscore.environments.changes import Tree


@dataclass(frozen=True)
class Image:
    tree: Tree
    given: Container[str]  # the paths that the repository and set-up put there
    seconds: float | None = None  # of the prepare commands
    built_at: Path | None = None  # where they ran
    private_paths: Sequence[str] = ()  # what the variant's own commands made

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
