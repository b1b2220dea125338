"""The JSON schema of a benchmark file, with the types that are installed."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from loopscore.spec.models import (
    SYNONYMS,
    BenchmarkFile,
    EnvironmentBlock,
    Kinds,
    MeasureBlock,
    Section,
    Task,
    TaskEntry,
)


def schema(kinds: Kinds) -> str:
    choices: dict[type[Section], Mapping[str, type[Section]]] = {
        MeasureBlock: kinds.measures,
        EnvironmentBlock: kinds.environments,
        TaskEntry: {"task": Task, **kinds.sources},
    }
    models: list[type[Section]] = [
        BenchmarkFile,
        *(model for table in choices.values() for model in table.values()),
    ]
    references, described = models_json_schema([(model, "validation") for model in models])
    definitions = described["$defs"]

    def definition_of(model: type[BaseModel]) -> str:
        return str(references[model, "validation"]["$ref"].rpartition("/")[2])

    for base, table in choices.items():
        definitions[base.__name__] = {"anyOf": [references[model, "validation"] for model in table.values()]}
        for name, model in table.items():
            if base is not TaskEntry:
                definitions[definition_of(model)]["properties"]["type"] = {"const": name}

    def with_agent_types(part: dict[str, Any]) -> dict[str, Any]:
        return part | {"enum": [*kinds.agents, *SYNONYMS]} if part.get("enum") == "agents" else part

    whole = definitions.pop(definition_of(BenchmarkFile)) | described | {"patternProperties": {"^x-": {}}}
    return json.dumps(json.loads(json.dumps(whole), object_hook=with_agent_types), indent=1) + "\n"
