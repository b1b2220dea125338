"""A table of the classes of one kind: those built in, and those that installed packages add."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from loopscore.boundary import explained
from loopscore.errors import BadInput

T = TypeVar("T")


class PluginTable(Mapping[str, type[T]]):
    def __init__(self, group: str, base: type[T], built_in: Mapping[str, type[T]]) -> None:
        self._group, self._base, self._built_in = group, base, built_in

    @cached_property
    def _entry_points(self) -> dict[str, Any]:
        from importlib.metadata import entry_points  # slow, and not needed for what is built in

        return {entry.name: entry for entry in entry_points(group=self._group)}

    def __getitem__(self, name: str) -> type[T]:
        if name in self._built_in:
            return self._built_in[name]
        entry = self._entry_points[name]
        which = f'the plug-in "{name}" ({entry.value}, in {self._group})'
        try:
            found = entry.load()
        except Exception as error:
            raise BadInput(f"{which} cannot be loaded: {explained(error)}") from None
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise BadInput(f"{which} has to be a subclass of {self._base.__module__}.{self._base.__name__}")
        return found

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._entry_points

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._built_in, *sorted(self._entry_points)]))

    def __len__(self) -> int:
        return len(list(iter(self)))
