"""The workflow that `init` writes: for the project's CLIs, default branch and benchmarks."""

import contextlib
import os
import re
import shutil
import tomllib
from collections.abc import Sequence

from loopscore import api
from loopscore.agents import preflight
from loopscore.agents.cost import can_be_priced
from loopscore.authoring.writing import HERE, rendered
from loopscore.errors import BadInput
from loopscore.git import git
from loopscore.measures.base import Measure
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.models import Agent

CLIS = tomllib.loads((HERE / "templates/clis.toml").read_text("utf-8"))
# The remote's default; else a branch with one of the usual names; else the one that is checked out.
BRANCH_QUESTIONS = (
    "symbolic-ref --short refs/remotes/origin/HEAD",
    "branch --format=%(refname:short) --list main",
    "branch --format=%(refname:short) --list master",
    "branch --show-current",
)


def workflow_for(files: Sequence[str], asked_for: Agent) -> tuple[str, list[str]]:
    """Its text, and the secrets that it needs."""
    agents = [asked_for] if asked_for.type else []
    for file in files:
        with contextlib.suppress(BadInput):  # the workflow will say what is wrong with it
            agents += _agents_of(api.load(file))
    clis = [agent for agent in agents if agent.type in CLIS]
    secrets = sorted(set(map(_secret_of, clis)))
    text = rendered(
        "templates/workflow.yml",
        branch=_default_branch(),
        packages=[_package_of(cli) for cli in sorted({str(agent.type) for agent in clis})],
        secrets=secrets,
        benchmarks=files,
        is_priced=bool(clis) and all(can_be_priced(agent) is not False for agent in agents),
    )
    return text, secrets


def _agents_of(benchmark: Benchmark) -> list[Agent]:
    measures = (*benchmark.file.measure, *(each for task in benchmark.tasks for each in task.measure))
    judges = (each.needs().agent for each in measures if isinstance(each, Measure))
    return [*(variant.agent for variant in benchmark.variants), *filter(None, judges)]


def _secret_of(agent: Agent) -> str:
    provider, slash, _ = (agent.model or "").partition("/")
    if agent.type == "opencode" and slash:
        return re.sub(r"\W", "_", provider).upper() + "_API_KEY"
    return str(CLIS[str(agent.type)]["key"])


def _package_of(cli: str) -> str:
    """At this machine's version, so that a verdict in CI means what it does here."""
    installed = shutil.which(cli) and preflight.version(Agent.model_validate({"type": cli}), os.environ)
    return f"{CLIS[cli]['package']}@{installed or CLIS[cli]['version']}"


def _default_branch() -> str:
    for question in BRANCH_QUESTIONS:
        with contextlib.suppress(BadInput):
            if answer := os.fsdecode(git(*question.split())).strip():
                return answer.removeprefix("origin/")
    return "main"
