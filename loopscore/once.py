"""Make a thing once, however many threads ask for it."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Once:
    def __init__(self) -> None:
        self._made: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    def __call__(self, key: object, make: Callable[[], T]) -> T:
        """Threads that want the same thing wait for the first to make it."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                self._made[key] = make()
        return cast(T, self._made[key])
