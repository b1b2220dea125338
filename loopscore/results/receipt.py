"""What of each variant reached the model, by its runs: the model itself, skills and MCP calls."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from loopscore.agents.skills import name_of
from loopscore.environments.layers import LocalSource
from loopscore.plan.case import Case
from loopscore.records import Conversation
from loopscore.results.models import Remark, VariantSummary
from loopscore.text import plural


def skills_of(case: Case) -> dict[str, str]:
    """The name that each of its skills gives itself, with its folder's."""
    folders = {Path(skill).name for skill in case.agent.settings.skills}
    sources = {Path(place).name: source for place, source in case.agent.context.copies.items()}
    return {
        name_of(source.path) if isinstance(source, LocalSource) else folder: folder
        for folder, source in sources.items()
        if folder in folders
    }


def received(asked: str | None, skills: Mapping[str, str], runs: Sequence[Conversation]) -> dict[str, Any]:
    """Fields of a variant's summary."""
    names = {folder: name for name, folder in skills.items()}  # 0.3 may have stored either
    shown = [run.skills_opened for run in runs if run.skills_opened is not None]
    opened = Counter(name for each in shown for name in {names.get(skill, skill) for skill in each})
    failed = sum((Counter(run.failed_calls) for run in runs), Counter[str]())
    return {
        "model": ", ".join(sorted({run.model for run in runs if run.model})) or asked,
        "asked_model": asked,
        "skills_opened": {name: opened[name] if shown else None for name in (*skills, *sorted(opened))},
        "failed_mcp_calls": {tool: count for tool, count in sorted(failed.items()) if "/" in tool},
    }


def remarks(variants: Sequence[VariantSummary]) -> Iterator[Remark]:
    served = [variant for variant in variants if variant.runs and variant.model]
    for one, other in combinations(served, 2):
        if one.model == other.model and one.asked_model != other.asked_model and one.agent == other.agent:
            text = f"{one.name} and {other.name} name different models, but {one.model} served both."
            yield Remark.on(other.name, text)
    for variant in variants:
        if variant in served and not _is_as_asked(variant.asked_model, str(variant.model)):
            text = f"{variant.name} asked for {variant.asked_model}, and was served by {variant.model}."
            yield Remark.on(variant.name, text)
        calls, failures = _by_server(variant.mcp_calls), _by_server(variant.failed_mcp_calls)
        for server, failed in failures.items():
            share = f"{failed:,} of {plural(calls[server], 'call')}"
            text = f"{variant.name}: {share} to its server {server} failed."
            yield Remark.on(variant.name, text, warns=failed * 2 >= calls[server])


def _is_as_asked(asked: str | None, served: str) -> bool:
    """An alias, such as "sonnet" or "auto", leaves the choice open. A provider may add a date."""
    asked = re.sub(r"\[.*\]$", "", asked or "")
    if not re.search(r"\d", asked):
        return True
    return bool(re.fullmatch(rf"{re.escape(asked)}([-@][\d-]{{8,}})?(\[.*\])?", served))


def _by_server(calls: Mapping[str, int]) -> Counter[str]:
    return sum((Counter({tool.partition("/")[0]: count}) for tool, count in calls.items()), Counter[str]())
