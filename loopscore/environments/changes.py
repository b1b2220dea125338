"""What an agent changed: found by a stat walk, which needs nothing from the workspace's own `.git`."""

import filecmp
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

# Deeper paths pass the system's limit once a folder is put before them, and can be neither read nor copied.
MOST_LEVELS, LONGEST_PATH = 200, 3000
KIND, ORDINARY = 0o170000, (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Entry(NamedTuple):
    mode: int
    size: int
    modified: int
    touched: int  # ctime, which no program can set back
    inode: int


class Tree:
    """What is in a folder, listed once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.too_deep: list[str] = []  # filled with `everything`, which lacks them
        self._children: dict[str, list[str]] = {}
        self._is_ordinary = True

    @cached_property
    def everything(self) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        self._list("", found, {})
        return found

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """Its files, links and folders: no sockets, pipes or devices."""
        everything = self.everything
        if self._is_ordinary:
            return everything
        return {path: entry for path, entry in everything.items() if entry.mode & KIND in ORDINARY}

    def has_file(self, path: str) -> bool:
        return path in self.entries and not stat.S_ISDIR(self.entries[path].mode)

    def update(self, earlier: "Tree", touched: Collection[str]) -> set[str]:
        """List it by reading only the folders in which something was `touched` since an earlier listing.

        Returns the paths that may differ from that one.
        """
        old = earlier.everything
        found, doubtful = dict(old), set()
        self._children, self._is_ordinary = dict(earlier._children), earlier._is_ordinary
        folders = {"", *touched, *(path.rpartition("/")[0] for path in touched)} & self._children.keys()
        for folder in sorted(folders):
            if self._children.get(folder) is not earlier._children[folder]:
                continue  # it has gone, or was listed whole with a folder above it
            now: dict[str, Entry] = {}
            self._list(folder, now, old)
            for path in earlier._children[folder]:
                is_replaced = path in earlier._children and not _same_folder(old[path], now.get(path))
                for former in earlier._with_content(path) if is_replaced else [path]:
                    del found[former]
                    doubtful.add(former)
                    if is_replaced and self._children.get(former) is earlier._children.get(former):
                        self._children.pop(former, None)
            found |= now
            doubtful.update(now)
        self.everything = found
        return doubtful

    def _with_content(self, path: str) -> Iterator[str]:
        yield path
        for child in self._children.get(path, ()):
            yield from self._with_content(child)

    def _list(self, top: str, found: dict[str, Entry], known: dict[str, Entry]) -> None:
        """Goes down into every folder but those that are `known` in the same place."""
        folders = [top]
        while folders:
            folder = folders.pop()
            prefix = f"{folder}/" if folder else ""
            self._children[folder] = paths = []
            with os.scandir(f"{self.root}/{prefix}") as children:
                for child in children:
                    path = prefix + child.name
                    if len(path) > MOST_LEVELS and _is_too_deep(path):
                        self.too_deep.append(path)
                        continue
                    paths.append(path)
                    info = child.stat(follow_symlinks=False)
                    mode = _made_readable(child.path, info.st_mode)
                    if stat.S_ISDIR(mode):
                        found[path] = entry = Entry(mode, 0, 0, info.st_ctime_ns, info.st_ino)
                        if folder != top or not _same_folder(entry, known.get(path)):
                            folders.append(path)
                        continue
                    found[path] = Entry(mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)
                    if mode & KIND not in ORDINARY:
                        self._is_ordinary = False


def _same_folder(folder: Entry, other: Entry | None) -> bool:
    return other is not None and stat.S_ISDIR(other.mode) and other.inode == folder.inode


@dataclass(frozen=True)
class Changes:
    before: Tree
    after: Tree
    written: list[str]
    removed: list[str]  # those whose kind changed are in both lists


def changes_between(
    before: Tree, after: Tree, copied_at: int, doubtful: Collection[str] | None = None
) -> Changes:
    """`after` began as a copy of `before`, finished at `copied_at`. Only `doubtful` paths can differ."""
    paths = before.entries.keys() | after.entries.keys() if doubtful is None else doubtful
    written, removed = [], [path for path in paths if path in before.entries and path not in after.entries]
    for path in filter(after.entries.__contains__, paths):
        new = after.entries[path]
        old = before.entries.get(path)
        if old and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
            removed.append(path)
        touched = new.touched >= copied_at
        if old and old[:3] == new[:3] and not touched:
            continue
        # A new time counts, since make reads it. A prepared tree that was built again has other times anyway.
        alike = old and old[:2] == new[:2] and (old.modified == new.modified or not touched)
        if not (alike and _same(before.root / path, after.root / path, new)):
            written.append(path)
    return Changes(before, after, sorted(written), sorted(removed))


def now_on(folder: Path) -> int:
    """The time by the file system's own clock, which lags the system's."""
    os.utime(folder)
    return folder.stat().st_ctime_ns


def _is_too_deep(path: str) -> bool:
    return path.count("/") >= MOST_LEVELS or len(os.fsencode(path)) > LONGEST_PATH


def _same(old: Path, new: Path, entry: Entry) -> bool:
    if stat.S_ISLNK(entry.mode):
        return os.readlink(old) == os.readlink(new)
    # filecmp remembers answers by path, size and mtime, all of which a restored workspace may repeat.
    filecmp.clear_cache()
    return stat.S_ISDIR(entry.mode) or filecmp.cmp(old, new, shallow=False)


def _made_readable(path: str, mode: int) -> int:
    needed = stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR if stat.S_ISREG(mode) else 0
    if mode & needed != needed:
        os.chmod(path, stat.S_IMODE(mode) | needed)
    return mode | needed
