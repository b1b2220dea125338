"""The keys of a container's `environment` block."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from loopscore.errors import RunError
from loopscore.spec.models import EnvironmentBlock, Seconds, Variables
from loopscore.spec.scalars import Text

REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
UNITS = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt])(?:i?b|i)?", re.IGNORECASE)
LEAST_MEGABYTES = 64


def _bytes_of(size: str) -> int:
    found = SIZE.fullmatch(size)
    return int(float(found[1]) * UNITS[found[2].lower()]) if found else 0


def _memory(size: str) -> str:
    if _bytes_of(size) < LEAST_MEGABYTES * UNITS["m"]:
        raise ValueError(
            f'"{size}" is not an amount of memory of {LEAST_MEGABYTES}m or more; write 512m or 4g'
        )
    return size


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f'"{path}" is a folder of the container, so it has to start with /')
    return os.path.normpath(path)


def _image(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z0-9][\w.:/@-]*", name, re.ASCII):
        raise ValueError(f'"{name}" is not the name of an image; write one such as python:3.13-slim')
    return name


class ContainerBlock(EnvironmentBlock):
    type: str = "container"
    image: Annotated[str, AfterValidator(_image)] | None = None
    # Its content is in the recipe, and two places that have the same content give the same environment.
    dockerfile: str | None = Field(None, repr=False, description="Built in the folder that it is in.")
    workdir: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, description="Where the workspace is. Default: the image's working folder."
    )
    user: Text | None = Field(None, description="A name or number. Default: the image's.")
    memory: Annotated[Text, AfterValidator(_memory)] | None = Field(None, description="Such as 512m or 4g.")
    cpus: float | None = Field(None, ge=0.01)
    env: Variables = Field({}, description="For every command. A value may hold ${X} or ${X:-default}.")
    build_timeout: Seconds = 3600
    as_harbor: bool = Field(
        False, description="Start the entrypoint, leave programs running, and keep / as the working folder."
    )

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.image) == bool(self.dockerfile):
            raise ValueError('a container needs either "image" or "dockerfile"')
        return self

    def limits(self) -> list[str]:
        """As flags of the engine. With no swap, the limit on memory means the same on every machine."""
        size = _bytes_of(self.memory or "")
        flags = [f"--memory={size}", f"--memory-swap={size}"] if size else []
        return [*flags, f"--cpus={min(self.cpus, os.cpu_count() or 1):g}"] if self.cpus else flags


def filled_in(variables: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if default is None and name not in env:
            raise RunError(f"the task needs ${{{name}}}, which is not set in the environment or in .env")
        return env.get(name) or default or ""

    return {name: REFERENCE.sub(value, text) for name, text in variables.items()}


def referred_to(variables: Mapping[str, str]) -> list[str]:
    return sorted({name for text in variables.values() for name, _ in REFERENCE.findall(text)})
