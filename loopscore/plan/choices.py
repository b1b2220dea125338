"""What an invocation asks for, on top of the benchmark file."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from loopscore.errors import BadInput
from loopscore.spec.models import Dollars, SandboxMode
from loopscore.spec.scalars import Lines
from loopscore.text import suggest


def _shard(given: Any) -> Any:
    """`I/N`, as text or as two numbers."""
    text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise ValueError("expected I/N with I from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


Shard = Annotated[tuple[int, int], BeforeValidator(_shard)]


class Choices(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    variant: Lines = Field([])
    task: Lines = Field([])
    runs: int | None = Field(None, ge=1)
    model: str | None = None
    against: str | None = None
    shard: Shard | None = None
    rerun: Literal["failed", "stale", "checks"] | None = None
    fresh: bool = False
    jobs: int | None = Field(None, ge=1)
    max_cost: Dollars | None = None
    fail_on: Literal["worse", "unproven"] | None = None
    sandbox: SandboxMode | None = None
    cluster: str | None = None
    target: str | None = None  # the one doit task to make
    invocation: str | None = None  # a name that several share, if they are to count as one

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as failure:
            error = failure.errors()[0]
            name = str(error["loc"][0])
            if error["type"] == "extra_forbidden":
                raise BadInput(f'unknown option "{name}"; {suggest(name, cls.model_fields)}') from None
            raise BadInput(
                f"--{name.replace('_', '-')}: {error['msg'].removeprefix('Value error, ')}"
            ) from None


def matching(patterns: Sequence[str], names: Sequence[str], option: str) -> set[str]:
    """The names that globs or comma lists select; all of them if there are no patterns."""
    chosen: set[str] = set()
    for pattern in patterns:
        for part in [pattern] if pattern in names else filter(None, map(str.strip, pattern.split(","))):
            found = [part] if part in names else [name for name in names if fnmatch.fnmatchcase(name, part)]
            if not found:
                raise BadInput(f'{option} "{part}" matches nothing; {suggest(part, names)}')
            chosen.update(found)
    return chosen or set(names)
