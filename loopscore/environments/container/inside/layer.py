"""What has changed in a container's own files since it started, as an archive that another one can take."""

import contextlib
import io
import json
import marshal
import os
import re
import shutil
import stat
import tarfile
from collections.abc import Iterator, Sequence
from typing import Any

from loopscore.environments.container.inside import RUNTIME
from loopscore.environments.container.inside.users import walk

NOTES = "notes.json"  # the first member of an archive
vars(tarfile).update(pwd=None, grp=None)  # owners go by number; see `_table` in users.py


class Original:
    """The container's files as its image has them."""

    def __init__(self, volumes: Sequence[str]) -> None:
        with open("/proc/self/mounts", errors="surrogateescape") as table:
            kinds = {_unescaped(line.split()[1]): line.split()[2] for line in table}
        self._apart = {RUNTIME, *kinds} - {"/", *volumes}
        # An overlay copies all the folders above a change, which gives them a new time. Those above a mount
        # were copied before the start.
        self._overlay = os.stat("/").st_dev if kinds["/"] == "overlay" else None
        self._copied = {above for place in kinds for above in _folders_above(place)}
        os.utime(RUNTIME)
        self._started = os.stat(RUNTIME).st_ctime_ns
        self._inodes: dict[
            str, bytes
        ] = {}  # by folder, those of its entries; packed, as they count as memory
        waiting = ["/"]
        while waiting:
            entries = self._entries(folder := waiting.pop())
            self._inodes[folder] = marshal.dumps({entry.name: entry.inode() for entry in entries})
            waiting += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))

    def changes(self, skipped: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """What was written, folders first, and what was removed. `skipped` are the ends of paths."""
        written: list[str] = []
        removed: list[str] = []
        waiting = ["/"]
        while waiting:
            entries = self._entries(folder := waiting.pop())
            before = marshal.loads(self._inodes[folder]) if folder in self._inodes else {}
            removed += (
                os.path.join(folder, name) for name in before.keys() - {each.name for each in entries}
            )
            for entry in (each for each in entries if not each.path.endswith(skipped)):
                info = entry.stat(follow_symlinks=False)
                # What lies in a renamed folder keeps its time, but is new to its place.
                is_new = info.st_ctime_ns >= self._started or before.get(entry.name) != entry.inode()
                if is_new and not stat.S_ISSOCK(info.st_mode):
                    written.append(entry.path)
                may_hold_changes = is_new or info.st_dev != self._overlay or entry.path in self._copied
                if stat.S_ISDIR(info.st_mode) and may_hold_changes:
                    waiting.append(entry.path)
        return written, removed

    def remove_what_is_new(self, top: str) -> None:
        for path, info in reversed(list(walk(top))):
            if info.st_ctime_ns >= self._started:
                with contextlib.suppress(OSError):
                    os.rmdir(path) if stat.S_ISDIR(info.st_mode) else os.unlink(path)

    def restore(self, archive: str) -> dict[str, Any]:
        """Returns the notes that it was saved with."""
        with tarfile.open(archive) as tar:
            first, *members = tar
            notes: dict[str, Any] = json.load(tar.extractfile(first) or io.BytesIO())
            for path in filter(self._is_own, notes["removed"]):
                remove(path)
            unpack(tar, (member for member in members if self._is_own(f"/{member.name}")), "/")
        return notes

    def _is_own(self, path: str) -> bool:
        return self._apart.isdisjoint((path, *_folders_above(path)))

    def _entries(self, folder: str) -> "list[os.DirEntry[str]]":
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            return [entry for entry in entries if entry.path not in self._apart]
        return []


def save(archive: str, paths: Sequence[str], notes: dict[str, Any]) -> None:
    remove(partial := f"{archive}.partial")
    with tarfile.open(partial, "x") as tar:
        content, first = json.dumps(notes).encode(), tarfile.TarInfo(NOTES)
        first.size = len(content)
        tar.addfile(first, io.BytesIO(content))
        for path in paths:
            tar.add(path, recursive=False)
    remove(archive)
    os.rename(partial, archive)


def unpack(tar: tarfile.TarFile, members: Iterator[tarfile.TarInfo], folder: str) -> None:
    for member in members:
        path = os.path.join(folder, member.name)
        if not (member.isdir() and os.path.isdir(path) and not os.path.islink(path)):
            remove(path)
        if not member.isdev() or member.isfifo():  # a container may not make devices
            tar.extract(member, folder, numeric_owner=True, filter="fully_trusted")


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)  # something may be mounted in it
    elif os.path.lexists(path):
        os.unlink(path)


def _folders_above(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path


def _unescaped(place: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), place)
