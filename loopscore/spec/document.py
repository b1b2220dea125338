"""A benchmark file as plain data that remembers its lines."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from loopscore.errors import BadInput
from loopscore.spec.scalars import Unquoted
from loopscore.spec.syntax import MAX_BYTES, Malformed, check_limits, compose, line_of

NULL = "tag:yaml.org,2002:null"
MERGE = "tag:yaml.org,2002:merge"
Place = Sequence[str | int]  # the keys and indexes that lead to a value
Pairs = dict[str, tuple[yaml.Node, yaml.Node]]


def _composed(source: Path | Mapping[str, Any]) -> yaml.Node:
    if isinstance(source, Path):
        with source.open("rb") as file:
            return compose(file.read(MAX_BYTES + 1), is_json=source.suffix == ".json")
    try:
        text = json.dumps(source, indent=0, default=_as_json)
    except (TypeError, ValueError, RecursionError) as error:
        raise Malformed(1, f"not plain data: {error}") from None
    return compose(text.encode(), is_json=True)


def _as_json(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


class Document:
    def __init__(self, source: Path | Mapping[str, Any], label: str) -> None:
        """A mapping is read as the same data in a JSON file would be."""
        self.label, self.is_file = label, isinstance(source, Path)
        self._values = self._letters = 0
        self._pairs: dict[yaml.Node, Pairs] = {}
        try:
            self._root = _composed(source)
            self.data = self._plain(self._root, 0)
        except OSError as error:
            raise BadInput(f"{label}: {error.strerror}") from None
        except Malformed as error:
            raise self.error(error.line, str(error)) from None

    def error(self, line: int, message: str) -> BadInput:
        return BadInput(f"{self.label}:{line}: {message}" if self.is_file else f"{self.label}: {message}")

    def line_of(self, location: Place) -> int:
        """The line of the deepest part of `location` that the file has."""
        node, line = self._root, line_of(self._root)
        for step in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = line_of(node)
            elif pair := self._pairs.get(node, {}).get(str(step)):
                line, node = line_of(pair[0]), pair[1]
        return line

    def error_at(self, location: Place, message: str) -> BadInput:
        return self.error(self.line_of(location), message)

    def error_about(self, text: str, message: str, near: Place = ()) -> BadInput:
        """An error on the line that holds `text`, for values that merging has cut off from their place."""
        start = self.line_of(near)
        holders = [node for node in self._scalars(self._root) if text in node.value]
        best = min(holders, key=lambda n: (n.value != text, line_of(n) < start, line_of(n)), default=None)
        return self.error(line_of(best) if best else start, message)

    def placed(self, error: BadInput, near: Place) -> BadInput:
        """The error, on the line of the first quoted value or variable in its message."""
        quoted = re.search(r'(?<=")[^"]+(?=")|\$\{\w+\}', str(error))
        return self.error_about(quoted[0], str(error), near) if quoted else self.error_at(near, str(error))

    def _scalars(self, node: yaml.Node) -> Iterator[yaml.Node]:
        if isinstance(node, yaml.ScalarNode):
            yield node
            return
        for item in self._pairs[node].values() if node in self._pairs else [node.value]:
            for child in item:
                yield from self._scalars(child)

    def _count(self, node: yaml.Node, depth: int, values: int = 1) -> None:
        self._values += values
        check_limits(node, depth, self._values)

    def _plain(self, node: yaml.Node, depth: int) -> Any:
        self._count(node, depth)
        if isinstance(node, yaml.MappingNode):
            pairs = self._pairs_of(node, depth).values()
            return {self._text(key): self._plain(value, depth + 1) for key, value in pairs}
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, depth + 1) for item in node.value]
        if node.tag == NULL:
            return None
        return self._text(node) if getattr(node, "style", None) else Unquoted(self._text(node))

    def _text(self, node: yaml.Node) -> str:
        self._letters += len(node.value)
        if self._letters > MAX_BYTES:
            message = f"more than the limit of {MAX_BYTES // 1_000_000} MB of text, aliases expanded"
            raise Malformed(line_of(node), message)
        if "\0" in node.value:
            raise Malformed(line_of(node), "text cannot hold the character NUL")
        return str(node.value)

    def _pairs_of(self, node: yaml.MappingNode, depth: int) -> Pairs:
        if node in self._pairs:
            return self._pairs[node]
        pairs: Pairs = {}
        own: Pairs = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise Malformed(
                    line_of(key), 'a key must be text; put a value that starts with "{" in quotes'
                )
            if key.tag == MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(source, yaml.MappingNode):
                        raise Malformed(line_of(key), '"<<" can only merge maps')
                    self._count(source, depth + 1)
                    merged = self._pairs_of(source, depth + 1)
                    self._count(source, depth, len(merged))
                    pairs.update({name: pair for name, pair in merged.items() if name not in pairs})
            elif key.value in own:
                first = line_of(own[key.value][0])
                raise Malformed(line_of(key), f'repeated key "{key.value}"; it is also on line {first}')
            else:
                own[key.value] = (key, value)
        self._pairs[node] = pairs | own
        return self._pairs[node]
