"""Folders for live workspaces. They sit outside the project, under names that give nothing away."""

import contextlib
import functools
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from loopscore.errors import BadInput
from loopscore.files import remove, remove_tree, run_tool
from loopscore.locks import hold_folder, lock_folder
from loopscore.text import digest

KEPT = "state"
KEEP_SECONDS = 30 * 24 * 3600
DELETING_IN_THE_BACKGROUND = 'cd /; (rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }) >/dev/null 2>&1 &'

_open: dict[Path, "Scratch"] = {}


def scratch_root() -> Path:
    return _root_in(tempfile.gettempdir())


@functools.cache
def _root_in(temporary: str) -> Path:
    root = Path(temporary).resolve() / f"ws-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    if root.lstat().st_uid != os.getuid():
        raise BadInput(f"{root} belongs to another user; set TMPDIR to a folder of your own")
    return root


class Scratch:
    """A folder that is deleted on closing, or by a later invocation if this one is killed."""

    def __init__(self, name: str | None = None) -> None:
        self.folder = self.path_of(name or secrets.token_hex())
        self.workspace = self.folder / "project"
        self.outside = self.folder / "outside"  # what is installed outside the workspace
        self.start = self.folder / "start"  # the workspace as its agent found it, where that is not the image
        self.conversation = self.folder / KEPT
        self.closing = contextlib.ExitStack()  # unwound before the folder is deleted
        self._held = hold_folder(self.folder)
        _open[self.folder] = self

    @staticmethod
    def around(path: Path) -> "Scratch | None":
        return _open.get(path.parent)

    @staticmethod
    def path_of(name: str) -> Path:
        """The same name gives the same path, so absolute paths in a restored workspace still hold."""
        return scratch_root() / digest(name)[:12]

    @staticmethod
    def is_kept(name: str) -> bool:
        return _kept(Scratch.path_of(name))

    def keep(self, kept: bool) -> None:
        """While `conversation` exists, the folder may hold the only copy of paid work, and stays."""
        if kept:
            self.conversation.mkdir()
        elif self.conversation.exists():
            self.conversation.rename(self.folder / "stored")

    def empty(self) -> None:
        for name in os.listdir(self.folder):
            remove(self.folder / name)

    def close(self, *, wait: bool = True) -> None:
        """Without `wait`, a process that may outlast this one deletes it."""
        with self._held:
            _open.pop(self.folder, None)
            self.closing.close()
            if _kept(self.folder):
                return
            lock = [self._held.descriptor]
            if wait:
                remove_tree(self.folder, lock)
            else:
                run_tool("sh", "-c", DELETING_IN_THE_BACKGROUND, "sh", self.folder, holding=lock)


@contextlib.contextmanager
def scratch(name: str | None = None) -> Iterator[Scratch]:
    with contextlib.closing(Scratch(name)) as opened:
        opened.empty()
        yield opened


def sweep() -> None:
    """Delete what killed invocations left behind."""
    for folder in scratch_root().iterdir():
        if folder.is_dir() and (held := lock_folder(folder, wait=False)):
            with held:
                if not _kept(folder):
                    remove_tree(folder, [held.descriptor])


def _kept(folder: Path) -> bool:
    try:
        return time.time() - (folder / KEPT).stat().st_mtime < KEEP_SECONDS
    except FileNotFoundError:
        return False
