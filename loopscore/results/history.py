"""The verdicts that a benchmark has given, each a file of its own that no later report rewrites."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from loopscore.errors import BadInput
from loopscore.git import git
from loopscore.results.metrics import RULE
from loopscore.results.models import PastVerdict, Summary
from loopscore.store import Store

MOST_IN_SUMMARY = 100


def _checkout(project: Path) -> dict[str, Any]:
    """Nothing outside a repository."""
    try:
        status = git("--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno", cwd=project)
    except BadInput:
        return {}
    lines = os.fsdecode(status).splitlines()
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    commit, branch = headers["branch.oid"], headers["branch.head"]
    return {
        "commit": None if commit == "(initial)" else commit,
        "branch": None if branch == "(detached)" else branch,
        "dirty": len(lines) > len(headers),
    }


def with_latest(store: Store, summary: Summary, project: Path) -> list[PastVerdict]:
    """The stored verdicts, and this summary's if it is a new one."""
    past = store.history(PastVerdict)[-MOST_IN_SUMMARY:]
    if not summary.counts.scored:
        return past
    said = summary.model_dump(include={"against", "verdict", "decision", "headline", "variants"})
    said["comparisons"] = [
        dict(found, rules={rule.name: summary.on(RULE + rule.name)[name].verdict for rule in summary.rules})
        for name, found in summary.on("overall").items()
    ]
    latest = PastVerdict(**said, **_checkout(project), date=datetime.now(UTC))
    is_repeated = past and past[-1] == latest.model_copy(update={"date": past[-1].date})
    return past if is_repeated else [*past, latest]


def keep(summary: Summary) -> None:
    """Once an invocation is over: the reports between its rounds are no answers."""
    if summary.folder and summary.history:
        store, latest = Store(summary.folder), summary.history[-1]
        if latest not in store.history(PastVerdict):
            store.add_to_history(latest)
