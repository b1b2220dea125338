"""Locks between threads and invocations. A folder is its own lock, so none leaves a file behind."""

import fcntl
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from loopscore.files import remove


class Lock(ExitStack):
    descriptor: int  # a process that inherits it holds the lock too


def lock_folder(folder: Path, *, wait: bool = True) -> Lock | None:
    """Create and hold a folder until the result is closed. Without `wait`, None if another holds it."""
    while True:
        os.makedirs(folder, exist_ok=True)
        with Lock() as held:
            try:
                descriptor = os.open(folder, os.O_RDONLY)
            except FileNotFoundError:
                continue
            held.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                return None
            # Whoever held it before may have deleted it.
            if os.path.isdir(folder) and os.fstat(descriptor).st_nlink:
                lock = held.pop_all()
                lock.descriptor = descriptor
                return lock


def hold_folder(folder: Path) -> Lock:
    held = lock_folder(folder)
    assert held
    return held


def made_once(path: Path, make: Callable[[Path], None]) -> Path:
    """A folder that is there whole or not at all. `make` is given a path at which nothing is yet."""
    with hold_folder(path.parent):
        if not path.exists():
            remove(partial := path.with_name("partial"))
            make(partial)
            partial.rename(path)
    return path
