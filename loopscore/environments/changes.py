"""What an agent changed: found by a stat walk, which needs nothing from the workspace's own `.git`."""

import filecmp
import os
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

# Deeper paths pass the system's limit once a folder is put before them, and can be neither read nor copied.
MOST_LEVELS, LONGEST_PATH = 200, 3000


class Entry(NamedTuple):
    mode: int
    size: int
    modified: int
    touched: int  # ctime, which no program can set back


class Tree:
    """A folder's files, links and folders, listed once. Sockets and pipes are passed over."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.too_deep: list[str] = []  # filled with `entries`, which lacks them

    @cached_property
    def entries(self) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        folders = [""]
        while folders:
            prefix = folders.pop()
            with os.scandir(f"{self.root}/{prefix}") as children:
                for child in children:
                    if prefix and _is_too_deep(prefix + child.name):
                        self.too_deep.append(prefix + child.name)
                        continue
                    info = child.stat(follow_symlinks=False)
                    mode = _made_readable(child.path, info.st_mode)
                    if stat.S_ISDIR(mode):
                        folders.append(f"{prefix}{child.name}/")
                        found[prefix + child.name] = Entry(mode, 0, 0, 0)
                    elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                        found[prefix + child.name] = Entry(
                            mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns
                        )
        return found

    def has_file(self, path: str) -> bool:
        return path in self.entries and not stat.S_ISDIR(self.entries[path].mode)


@dataclass(frozen=True)
class Changes:
    before: Tree
    after: Tree
    written: list[str]
    removed: list[str]  # those whose kind changed are in both lists


def changes_between(before: Tree, after: Tree, copied_at: int) -> Changes:
    """`after` began as a copy of `before`, finished at `copied_at`."""
    written, removed = [], [path for path in before.entries if path not in after.entries]
    for path, new in after.entries.items():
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
