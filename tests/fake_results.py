"""Results made up in memory, for the reports and the statistics."""

from itertools import count
from pathlib import Path

from loopscore.measures.grading import Grade
from loopscore.records import (
    AgentRecord,
    CodeSize,
    Conversation,
    Snapshot,
    Tokens,
    Usage,
    WorkspaceRecord,
)
from loopscore.results.rows import Result, Results, TaskInfo, TokenCounts, VariantInfo
from loopscore.results.summary import summarize
from loopscore.spec.models import Options
from loopscore.store import Attempt, Store
from loopscore.views.files import write_reports

clock = count()


def run(variant, task, repeat, outcome, folder="results", look="3-fixed-all", **given):
    """`outcome` is the run's Overall, or the status of a run that has none."""
    key = given.pop("key", f"{variant.encode().hex()[:40]}{task.encode().hex()[:40]}-{repeat}")
    if isinstance(outcome, str):
        return Result(variant=variant, task=task, repeat=repeat, key=key, status=outcome, **given)
    tokens = Tokens(input=given.pop("tokens", 1000), estimated=given.pop("estimated", False))
    conversation = Conversation(
        status=given.pop("status", "completed"),
        seconds=given.pop("seconds", 10.0),
        usage=Usage(tokens=tokens, partial=given.pop("partial", False)),
        tool_calls=given.pop("tool_calls", {}),
        skills_opened=given.pop("skills_opened", None),
    )
    agent = AgentRecord(
        workspace=WorkspaceRecord(
            variant="",
            task="",
            reason="new",
            limit=60,
            version=given.pop("version", "1.0"),
            look=look,
            path="",
            copied_at=0,
            prepare_seconds=given.pop("prepare_seconds", None),
        ),
        conversation=conversation,
        snapshot=Snapshot(),
        code=CodeSize(added=4, removed=1, complexity=2),
    )
    store = Store(Path(folder))
    attempt = given.pop("attempt", Attempt(store, key, f"20260101T000000.{next(clock):06}-000000"))
    if attempt:
        attempt.agent = agent
    figures = {
        "status": conversation.status,
        "attempt": attempt,
        "dir": attempt and attempt.seen_from(store),
        "agent": agent,
        "overall": outcome,
        "passed": outcome == 1,
        "checks": outcome,
        "seconds": conversation.seconds,
        "tokens": TokenCounts(**vars(tokens), total=tokens.total),
        "tool_calls": conversation.tool_calls,
        "cost": tokens.total / 1e5,
        "cost_source": "pricing",
        "estimated": ["tokens", "cost"] if tokens.estimated else [],
        "lines": 5,
        "complexity": 2,
        "answer": Grade.mean(
            [Grade.of(m.result) for m in given.get("measures", ()) if m.result.type == "answer"]
        ),
    }
    return Result(variant=variant, task=task, repeat=repeat, key=key, **figures | given)


def runs(variant, outcomes, task="main", first=1, **given):
    return [run(variant, task, repeat, each, **given) for repeat, each in enumerate(outcomes, first)]


def results(all_runs, folder="results", variants=None, against=None, **options):
    names = list(dict.fromkeys(each.variant for each in all_runs))
    options = {"runCount": max(each.repeat for each in all_runs)} | options
    return Results(
        benchmark="demo",
        description=None,
        options=Options.model_validate(options),
        store=Store(Path(folder)),
        variants=variants or [info(name, None if name == names[0] else names[0]) for name in names],
        tasks=[TaskInfo(name, (0, 1)) for name in dict.fromkeys(each.task for each in all_runs)],
        runs=all_runs,
        against=against,
    )


def page_of(all_runs, folder, **options):
    data = results(all_runs, folder, **options)
    write_reports(data.store, summarize(data))
    return folder / "report.html"


def info(name, baseline=None, cmd="agent", **given):
    return VariantInfo(name, "command", cmd, None, baseline, **given)
