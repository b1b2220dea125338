"""The workflow that `init` writes: for the project's CLIs, default branch and benchmarks."""

import contextlib
import functools
import os
import re
import shutil
import tomllib
from collections.abc import Sequence

from loopscore import api
from loopscore.agents import preflight
from loopscore.agents.cost import can_be_priced
from loopscore.authoring.writing import TEMPLATES, rendered
from loopscore.errors import BadInput
from loopscore.git import git
from loopscore.measures.base import Measure
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.models import Agent


def workflow_for(files: Sequence[str], asked_for: Agent) -> bytes:
    known = tomllib.loads((TEMPLATES / "clis.toml").read_text("utf-8"))
    agents = [asked_for] if asked_for.type else []
    for file in files:
        with contextlib.suppress(BadInput):  # the workflow will say what is wrong with it
            agents += _agents_of(api.load(file))
    clis = {}
    for agent in (each for each in agents if each.type in known):
        cli = dict(known[str(agent.type)])
        cli["version"] = _installed_version(agent.type) or cli["version"]
        provider, slash, _ = (agent.model or "").partition("/")
        if agent.type == "opencode" and slash:
            cli["key"] = re.sub(r"\W", "_", provider).upper() + "_API_KEY"
        clis[agent.type] = cli
    is_priced = bool(clis) and all(can_be_priced(agent) is not False for agent in agents)
    return rendered(
        "workflow.yml", branch=_default_branch(), clis=clis.values(), benchmarks=files, is_priced=is_priced
    )


def _agents_of(benchmark: Benchmark) -> list[Agent]:
    measures = (*benchmark.file.measure, *(each for task in benchmark.tasks for each in task.measure))
    judges = (each.needs().agent for each in measures if isinstance(each, Measure))
    return [*(variant.agent for variant in benchmark.variants), *filter(None, judges)]


@functools.cache
def _installed_version(agent_type: str) -> str | None:
    """With the same version in CI, a verdict there means what it does here."""
    if not shutil.which(agent_type):
        return None
    return preflight.version(Agent.model_validate({"type": agent_type}), os.environ)


def _default_branch() -> str:
    """The remote's; else a branch with one of the usual names; else the one that is checked out."""
    usual = (("branch", "--list", "--format=%(refname:short)", name) for name in ("main", "master"))
    for question in (
        ("symbolic-ref", "--short", "refs/remotes/origin/HEAD"),
        *usual,
        ("branch", "--show-current"),
    ):
        with contextlib.suppress(BadInput):
            if answer := os.fsdecode(git(*question)).strip():
                return answer.removeprefix("origin/")
    return "main"
