"""Keep a folder a copy of a tree by undoing what changed, which is far quicker than copying it again."""

import contextlib
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from loopscore.environments.changes import Entry, Tree, now_on
from loopscore.files import copy_tree, remove

# Above this many files, starting `find` or `cp` is quicker than doing their work here.
MANY = 500


class Listing(NamedTuple):
    entries: dict[str, Entry]
    taken_at: int

    def differing(self, now: Mapping[str, Entry]) -> set[str]:
        """What was touched within the clock's tick of this listing may have been touched after it."""
        earlier, moment = self
        changed = {
            path for path, entry in now.items() if entry != earlier.get(path) or entry.touched >= moment
        }
        return changed | (earlier.keys() - now.keys())


class Mirror:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.spared: set[str] = set()  # folders that something is mounted on; only their content is undone
        self._original: Tree | None = None
        self._was_whole = True  # an update would not meet again what was too deep to be listed
        self._clean = self._latest = Listing({}, 0)

    def look(self) -> Tree:
        """The folder as it is now, whatever a command has done to it."""
        if self.root.is_symlink() or not self.root.is_dir():
            remove(self.root)
            self.root.mkdir(parents=True)
            self._latest = Listing({}, 0)
        self.root.chmod(0o755)
        return self._listed(self._touched() if len(self._latest.entries) > MANY else None)

    def become(self, original: Tree) -> set[str]:
        """Returns the paths that had to be changed."""
        now, wanted = self.look(), original.everything
        stale = self._clean.differing(now.everything)
        if original is not self._original:
            before = self._original.everything if self._original else {}
            stale |= {path for path in before.keys() | wanted.keys() if not _alike(before, wanted, path)}
        if len(stale & wanted.keys()) > max(MANY, len(wanted) / 2):
            for name in os.listdir(self.root):
                remove(self.root / name)
            copy_tree(original.root, self.root)
            self._listed(None)
            changed = stale | self.spared
        else:
            changed = self._undo(now, stale, wanted, lambda _: original.root)
        self._original, self._clean = original, self._latest
        return changed

    @contextlib.contextmanager
    def fork(self, changed: set[str]) -> Iterator[None]:
        """What happens within the block is undone at its end, and its paths are added to `changed`."""
        start, aside = self.look().everything, self.root.with_name(f"{self.root.name}.aside")
        listing, own = self._latest, self._clean.differing(start) & start.keys()
        remove(aside)
        for path in sorted(own):
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            _copy(self.root / path, aside / path)
        yield
        now, original = self.look(), self._original.root if self._original else aside
        stale = listing.differing(now.everything)
        changed |= self._undo(now, stale, start, lambda path: aside if path in own else original)
        remove(aside)

    def _undo(
        self, now: Tree, stale: set[str], wanted: Mapping[str, Entry], source: Callable[[str], Path]
    ) -> set[str]:
        for path in now.too_deep:
            remove(self.root / path)
        staying = {
            path
            for path in stale
            if _is_folder(now.everything, path) and (_is_folder(wanted, path) or path in self.spared)
        }
        changed = stale - staying
        for path in _outermost(changed & now.everything.keys()):
            remove(self.root / path)
        for path in sorted(changed & wanted.keys()):
            _copy(source(path) / path, self.root / path)
        for path in staying - self.spared:
            _copy_attributes(source(path) / path, self.root / path)
        if stale - self.spared:
            self._listed(stale if len(now.everything) > MANY and not now.too_deep else None)
        return changed

    def _listed(self, touched: Iterable[str] | None) -> Tree:
        tree, moment = Tree(self.root), now_on(self.root)
        if touched is not None:
            tree.update(self._latest.entries, list(touched))
        entries = tree.everything
        self._latest = Listing(entries, moment)
        self._was_whole = not tree.too_deep
        return tree

    def _touched(self) -> list[str] | None:
        """None if it cannot be told."""
        if not self._was_whole:
            return None
        marker = self.root.with_name(f"{self.root.name}.listed")
        marker.touch()
        os.utime(marker, ns=(0, self._latest.taken_at - 1))
        search = ["find", ".", "-mindepth", "1", "-cnewer", str(marker), "-print0"]
        found = subprocess.run(search, cwd=self.root, capture_output=True, start_new_session=True)
        marker.unlink()
        return (
            None if found.returncode else [os.fsdecode(path[2:]) for path in found.stdout.split(b"\0")[:-1]]
        )


def _alike(one: Mapping[str, Entry], other: Mapping[str, Entry], path: str) -> bool:
    """Trees that are made from one another share their files."""
    if path not in one or path not in other or one[path].mode != other[path].mode:
        return False
    return stat.S_ISDIR(one[path].mode) or one[path]._replace(touched=0) == other[path]._replace(touched=0)


def _is_folder(entries: Mapping[str, Entry], path: str) -> bool:
    return path in entries and stat.S_ISDIR(entries[path].mode)


def _outermost(paths: set[str]) -> list[str]:
    return [path for path in paths if path.rpartition("/")[0] not in paths]


def _copy(source: Path, target: Path) -> None:
    """One entry; a folder without its content."""
    info = source.lstat()
    if stat.S_ISDIR(info.st_mode):
        target.mkdir(exist_ok=True)
    elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
        shutil.copyfile(source, target, follow_symlinks=False)
    else:
        os.mknod(target, info.st_mode, info.st_rdev)
    _copy_attributes(source, target)


def _copy_attributes(source: Path, target: Path) -> None:
    if os.geteuid() == 0:
        info = source.lstat()
        with contextlib.suppress(OSError):  # an owner that this user namespace lacks
            os.lchown(target, info.st_uid, info.st_gid)
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(target, follow_symlinks=False):
                os.removexattr(target, name, follow_symlinks=False)
    shutil.copystat(source, target, follow_symlinks=False)
