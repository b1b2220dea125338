"""Locks between threads and invocations. A folder is its own lock, so none leaves a file behind."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path


def lock_folder(folder: Path, *, wait: bool = True) -> ExitStack | None:
    """Create and hold a folder until the result is closed. Without `wait`, None if another holds it."""
    while True:
        os.makedirs(folder, exist_ok=True)
        with ExitStack() as held:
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
                return held.pop_all()


def hold_folder(folder: Path) -> ExitStack:
    held = lock_folder(folder)
    assert held
    return held
