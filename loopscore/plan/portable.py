"""A case away from its plan: as JSON, and with its files in another place."""

import io
import os
import re
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from loopscore.environments.layers import LocalSource, Overlay
from loopscore.spec.models import Agent
from loopscore.text import map_text

T = TypeVar("T")


def as_json(data: Any) -> Any:
    if isinstance(data, BaseModel):
        return data.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if is_dataclass(data):
        return {to_camel(each.name): as_json(getattr(data, each.name)) for each in fields(data)}
    if isinstance(data, dict):
        return {key: as_json(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [as_json(item) for item in data]
    return str(data) if isinstance(data, Path) else data


def rebuilt(data: T, change: Callable[[Any], Any]) -> T:
    """A copy, in which each part for which `change` returns something is replaced by that."""
    result: Any = change(data)
    if result is not None:
        return cast(T, result)
    if is_dataclass(data) and not isinstance(data, type):
        result = replace(
            data, **{each.name: rebuilt(getattr(data, each.name), change) for each in fields(data)}
        )
    elif isinstance(data, dict):
        result = {key: rebuilt(value, change) for key, value in data.items()}
    elif isinstance(data, list | tuple):
        result = type(data)(rebuilt(item, change) for item in data)
    else:
        result = data
    return cast(T, result)


def parts_of(data: Any, kind: type[T]) -> list[T]:
    found: list[T] = []
    rebuilt(data, lambda part: found.append(part) if isinstance(part, kind) else None)
    return list(dict.fromkeys(found))


def moved(data: T, places: Mapping[str, str]) -> T:
    """With each path that starts at one of the old places starting at the new one."""
    longest_first = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    old_place = re.compile(rf"(?<![\w./])({longest_first})(?![\w.-])")

    def move(text: str) -> str:
        return old_place.sub(lambda match: places[match[0]], text)

    def change(part: Any) -> Any:
        if isinstance(part, Agent):
            return Agent.model_validate(map_text(part.model_dump(by_alias=True), lambda _, text: move(text)))
        return Path(move(str(part))) if isinstance(part, Path) else None

    return rebuilt(data, change)


def packed(sources: Mapping[str, LocalSource]) -> bytes:
    """An archive with each source at its destination."""
    archive = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as staged,
        tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar,
    ):
        Overlay(copies=sources).apply(Path(staged))
        for name in os.listdir(staged):
            tar.add(Path(staged, name), name)
    return archive.getvalue()


def unpack_files(archive: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="tar")
