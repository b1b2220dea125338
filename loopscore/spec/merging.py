"""Lay a variant over variantDefaults: maps merge, commands concatenate, other lists replace."""

import contextlib
from collections.abc import Mapping
from typing import Any

from loopscore.spec.models import SYNONYMS, Commands, Layer, Variant, VariantDefaults

SPECIFIC_TO_A_CLI = ("model", "cmd", "args", "options", "model_params", "config")
PRICES = ("pricing", "costPerMillionTokens")


def commands_of(*layers: Layer) -> Commands:
    blocks = [block for layer in layers for block in (layer.setup.commands, layer.commands)]
    return Commands.model_construct(
        prepare=[line for block in blocks for line in block.prepare],
        before=[line for block in blocks for line in block.before],
        after=[line for block in blocks for line in block.after],
    )


def with_defaults(variant: Variant, defaults: VariantDefaults) -> Variant:
    base, own = _written(defaults), _written(variant)
    if _differ(defaults.agent.type, variant.agent.type):
        for key in (*SPECIFIC_TO_A_CLI, *PRICES):
            base["agent"].pop(key, None)
    # A destination has one source, whichever of the two keys gives it.
    for key, other in (("files", "copy"), ("copy", "files")):
        for destination in own.get("setup", {}).get(key, ()):
            base.get("setup", {}).get(other, {}).pop(destination, None)
    whole = Variant.model_validate(merged(base, own))
    return whole.model_copy(update={"commands": commands_of(defaults, variant)})


def complete_prices(data: Any) -> None:
    """Before validation, which wants both prices: a variant that gives one inherits the other."""
    with contextlib.suppress(LookupError, TypeError):  # a file of the wrong shape is validation's to explain
        default = data["variantDefaults"]["agent"]
        for variant in data["variants"]:
            with contextlib.suppress(LookupError, TypeError, AttributeError):
                agent = variant["agent"]
                if not _differ(default.get("type"), agent.get("type")):
                    agent["pricing"] = default["pricing"] | agent["pricing"]


def _differ(inherited: str | None, chosen: str | None) -> bool:
    return bool(inherited and chosen and SYNONYMS.get(inherited, inherited) != SYNONYMS.get(chosen, chosen))


def _written(layer: Layer) -> dict[str, Any]:
    return layer.model_dump(by_alias=True, exclude_unset=True, exclude={"setup": {"commands"}})


def merged(base: Mapping[str, Any], *others: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge at every depth; any other value replaces."""
    result = dict(base)
    for key, value in (item for other in others for item in other.items()):
        both = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both else value
    return result
