"""Keep a folder a copy of a tree by undoing what changed, which is far quicker than copying it again."""

import contextlib
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from loopscore.environments.changes import Entry, Tree, now_on
from loopscore.files import copy_tree, mode_of, remove

# Above this many files, starting `find` or `cp` is quicker than doing their work here.
MANY = 500
TICK_SECONDS = 0.01  # of the clock that Linux stamps files by
ROOT_MODE = stat.S_IFDIR | 0o755


@dataclass
class Listing:
    entries: dict[str, Entry]
    taken_at: int
    doubtful: set[str] | None = field(default_factory=set)  # all that can have changed since; None: anything

    def differing(self, now: Mapping[str, Entry]) -> set[str]:
        """What was touched within the clock's tick of this listing may have been touched after it."""
        paths = now.keys() | self.entries.keys() if self.doubtful is None else self.doubtful
        pairs = ((path, now.get(path)) for path in paths)
        return {
            path
            for path, new in pairs
            if new != self.entries.get(path) or (new and new.touched >= self.taken_at)
        }


class Mirror:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.spared: set[str] = set()  # folders that something is mounted on; only their content is undone
        self.is_still = False  # set by an owner who knows that nothing has changed since the last look
        self._original: Tree | None = None
        self._latest: Tree | None = None
        self._listed_at = 0
        self._clean = Listing({}, 0, None)
        self._forked: list[Listing] = []

    @property
    def doubtful(self) -> set[str] | None:
        """The paths that can have changed between becoming a copy and the last look. None: any."""
        return self._clean.doubtful

    def look(self) -> Tree:
        """The folder as it is now, whatever a command has done to it."""
        if self.is_still and self._latest and not self._latest.too_deep:
            return self._latest
        mode = mode_of(self.root)
        if not stat.S_ISDIR(mode):
            remove(self.root)
            self.root.mkdir(parents=True)
            self._latest = None
        if mode != ROOT_MODE:
            self.root.chmod(ROOT_MODE)
        return self._listed(self._touched() if self._can_be_updated() else None)

    def become(self, original: Tree) -> set[str]:
        """Returns the paths that had to be changed."""
        wanted, self._forked, self.is_still = original.everything, [], False
        now, stale = self._since(self._clean)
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
        if self._original and any(self._is_too_recent(path) for path in changed & wanted.keys()):
            time.sleep(TICK_SECONDS)  # or it would look touched, and be copied again after every run
            self._listed_at = now_on(self.root)
        self._original, self._clean = original, self._listing()
        return changed

    @contextlib.contextmanager
    def fork(self, changed: set[str]) -> Iterator[None]:
        """What happens within the block is undone at its end, and its paths are added to `changed`."""
        start, aside = self.look().everything, self.root.with_name(f"{self.root.name}.aside")
        listing, own = self._listing(), self._clean.differing(start) & start.keys()
        self._forked, self.is_still = [listing], False
        remove(aside)
        for path in sorted(own):
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            _copy(self.root / path, aside / path)
        yield
        now, stale = self._since(listing)
        original, self._forked = self._original.root if self._original else aside, []
        changed |= self._undo(now, stale, start, lambda path: aside if path in own else original)
        remove(aside)

    def _since(self, listing: Listing) -> tuple[Tree, set[str]]:
        """The folder and what differs in it, once renamed folders have their names back."""
        now = self.look()
        stale = listing.differing(now.everything)
        renamed = _renamed(listing.entries, now.everything, stale)
        if not renamed:
            return now, stale
        for new, old in renamed.items():
            os.rename(self.root / new, self.root / old)
        now = self._listed({*renamed, *renamed.values()} if self._can_be_updated() else None)
        return now, listing.differing(now.everything)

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
            self._listed(stale if self._can_be_updated() else None)
        return changed

    def _is_too_recent(self, path: str) -> bool:
        assert self._latest
        return path in self._latest.everything and self._latest.everything[path].touched >= self._listed_at

    def _listing(self) -> Listing:
        assert self._latest
        return Listing(self._latest.everything, self._listed_at)

    def _can_be_updated(self) -> bool:
        """An update would not meet again what was too deep to be listed."""
        return bool(self._latest and len(self._latest.everything) > MANY and not self._latest.too_deep)

    def _listed(self, touched: Collection[str] | None) -> Tree:
        tree, self._listed_at = Tree(self.root), now_on(self.root)
        doubtful = tree.update(self._latest, touched) if self._latest and touched is not None else None
        for listing in (self._clean, *self._forked):
            listing.doubtful = (
                None if doubtful is None or listing.doubtful is None else listing.doubtful | doubtful
            )
        self._latest = tree
        _ = tree.everything  # now, and not when it is first asked for
        return tree

    def _touched(self) -> list[str] | None:
        """None if it cannot be told."""
        marker = self.root.with_name(f"{self.root.name}.listed")
        marker.touch()
        os.utime(marker, ns=(0, self._listed_at - 1))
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


def _renamed(before: Mapping[str, Entry], now: Mapping[str, Entry], stale: set[str]) -> dict[str, str]:
    """The former paths of folders. An inode that was used again does no harm: the content is compared."""
    gone, new = ({path for path in stale if path not in other} for other in (now, before))
    former = {
        before[path].inode: path
        for path in gone
        if _is_folder(before, path) and ("/" not in path or _is_folder(now, path.rpartition("/")[0]))
    }
    return {
        path: former[now[path].inode]
        for path in _outermost(new - gone)
        if _is_folder(now, path) and now[path].inode in former
    }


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
