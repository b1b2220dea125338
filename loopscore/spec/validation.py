"""Check a document against the models, and word what is wrong for the person who typed it."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from loopscore.errors import BadInput
from loopscore.spec.document import Document
from loopscore.spec.models import BenchmarkFile, Kinds, Section, Task
from loopscore.text import suggest

MAX_SHOWN = 10
EXPECTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a map of keys and values",
    "model_type": "a map of keys and values",
    "model_attributes_type": "a map of keys and values",
    "int_parsing": "a whole number",
    "int_parsing_size": "a smaller number",
    "int_type": "a whole number",
    "float_parsing": "a number, such as 1.25",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


def validate(document: Document, kinds: Kinds) -> BenchmarkFile:
    data = document.data
    if isinstance(data, dict):
        # As in Compose files, a top-level "x-" key is a place for anchors.
        data = {key: value for key, value in data.items() if not key.startswith("x-")}
    try:
        return BenchmarkFile.model_validate(data, context=kinds)
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, and each branch of a union complains.
        errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        if errors[0]["type"] == "extra_forbidden":
            errors = [error for error in errors if error["type"] != "missing"]
        by_line: dict[int, str] = {}
        for error in errors[: MAX_SHOWN * 2]:
            at_type = ("type",) if error["type"] == "unknown_type" else ()
            by_line.setdefault(document.line_of(error["loc"] + at_type), explain(error, data, kinds))
        shown = sorted(by_line.items())[:MAX_SHOWN]
        raise BadInput("\n".join(str(document.error(line, message)) for line, message in shown)) from None


def explain(error: ErrorDetails, data: Any, kinds: Kinds) -> str:
    kind, given, location = error["type"], error["input"], error["loc"]
    names = [step for step in location if isinstance(step, str) and not _is_branch(step)]
    key = f'"{names[-1]}"' if names else "the file"
    if kind == "extra_forbidden":
        known = _keys_at(location[:-1], data, kinds)
        return f'unknown key "{location[-1]}"; {suggest(str(location[-1]), known)}'
    if kind == "missing":
        return f"missing key {key}"
    if kind == "unknown_type":
        return error["msg"]
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind in ("too_short", "string_too_short") or given is None:
        return f"{key} is empty"
    if kind == "string_type" and isinstance(given, dict | list):
        return f'{key} must be text; put it in quotes if it holds ": " or starts with "{{" or "["'
    found = f', not "{given[:60]}"' if isinstance(given, str) else ""
    if kind in EXPECTED:
        return f"{key} must be {EXPECTED[kind]}{found}"
    return f"{key} {error['msg'].removeprefix('Input ').removeprefix('String ')}{found}"


def _is_branch(step: str) -> bool:
    return step in ("str", "int", "bool", "RepoFile") or "[" in step


def _keys_at(location: Sequence[str | int], data: Any, kinds: Kinds) -> list[str]:
    models: list[type[Section]] = [BenchmarkFile]
    for step in location:
        fields = [field for model in models for field in model.model_fields.values() if field.alias == step]
        if fields:
            models = [model for field in fields for model in _models_in(field.annotation)]
        with contextlib.suppress(LookupError):  # the step may name a branch of a union
            data = data[step]
        if isinstance(data, dict):
            models = [kinds.class_for(model, data) for model in models]
    keys = [field.alias or "" for model in models for field in model.model_fields.values()]
    return [*keys, *kinds.sources] if Task in models else keys


def _models_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
