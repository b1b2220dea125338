"""The Agent Trajectory Interchange Format: runs are written in it, and a `command` agent may report in it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from loopscore.agents.output import parsed
from loopscore.agents.reading import Reading, number
from loopscore.agents.steps import Origin, text_of
from loopscore.records import Step, Tokens
from loopscore.store import Attempt

VERSION = "ATIF-v1.8"
SOURCES = {"user": "user", "assistant": "agent", "tool": "agent", "compaction": "system"}
COUNTS = ("prompt_tokens", "cached_tokens", "completion_tokens")


def trajectory_of(attempt: Attempt | None, dollars: float | None = None) -> bytes:
    """Without an attempt, as under `verify`, that of an agent that did nothing."""
    record, transcript = (attempt.agent, attempt.transcript) if attempt else (None, None)
    by_agent: dict[str | None, list[Step]] = defaultdict(list)
    for step in transcript.steps if transcript else ():
        by_agent[step.subagent].append(step)
    name = attempt.inputs.get("agent", {}).get("type") if attempt else None
    agent = {"name": name or "unknown", "version": (record and record.version) or "unknown"}
    main = by_agent.pop(None, [Step(kind="user", text="")])
    trajectory = _trajectory(f"{attempt.key}/{attempt.name}" if attempt else "none", agent, main)
    trajectory["extra"] = {"whole": bool(transcript and transcript.whole)}
    trajectory["subagent_trajectories"] = [
        _trajectory(str(subagent), agent, steps) for subagent, steps in by_agent.items()
    ] or None
    if record:
        conversation = record.conversation
        trajectory["agent"] = _known(agent | {"model_name": conversation.model})
        trajectory["extra"]["status"] = conversation.status
        counts = _metrics(conversation.usage.tokens) if conversation.usage.counted else {}
        totals = _known({**counts, "cost_usd": dollars, "steps": len(main)})
        trajectory["final_metrics"] = {f"total_{key}": value for key, value in totals.items()}
    return to_json(_known(trajectory), indent=2)


def _trajectory(name: str, agent: dict[str, Any], steps: Sequence[Step]) -> dict[str, Any]:
    numbered = [_step(index, step) for index, step in enumerate(steps, 1)]
    return {"schema_version": VERSION, "trajectory_id": name, "agent": agent, "steps": numbered}


def _step(index: int, step: Step) -> dict[str, Any]:
    source = SOURCES[step.kind]
    written: dict[str, Any] = {
        "step_id": index,
        "timestamp": step.time and step.time.isoformat(),
        "source": source,
        "message": "" if step.tool else step.text,
        "metrics": _metrics(step.tokens) if step.tokens and source == "agent" else None,
    }
    if step.kind == "compaction":
        written["extra"] = {"context_management": {"type": "compaction", "boundary": "replace"}}
    if step.tool:
        arguments, key = parsed(step.text), f"call-{index}"
        if not isinstance(arguments, dict):
            arguments = {"command": step.command} if step.command else {"input": step.text}
        written["tool_calls"] = [{"tool_call_id": key, "function_name": step.tool, "arguments": arguments}]
        if step.output is not None:
            written["observation"] = {"results": [{"source_call_id": key, "content": step.output}]}
        written["extra"] = None if step.failed is None else {"failed": step.failed}
    return _known(written)


def _metrics(tokens: Tokens) -> dict[str, int]:
    return dict(
        zip(COUNTS, (tokens.prompt, tokens.cached_input, tokens.output + tokens.reasoning), strict=True)
    )


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def read_into(reading: Reading, trajectory: Any, subagent: str | None = None) -> None:
    """Add a turn's trajectory. Raises one of ODD_OUTPUT if it is none."""
    steps, model = reading.steps, (trajectory.get("agent") or {}).get("model_name")
    for step in trajectory["steps"]:
        origin = Origin(step.get("timestamp"), subagent, object())
        if "context_management" in (step.get("extra") or ()):
            steps.message("compaction", text_of(step.get("message")), origin)
        if step["source"] != "agent" or step.get("is_copied_context"):
            continue
        if not subagent:
            reading.served_by(step.get("model_name") or model)
        if text := text_of(step.get("message")):
            steps.message("assistant", text, origin)
        calls = step.get("tool_calls") or []
        for call in calls:
            steps.call(call.get("tool_call_id"), call["function_name"], call["arguments"], origin, shell=True)
        failed = (step.get("extra") or {}).get("failed")
        for result in (step.get("observation") or {}).get("results", ()):
            key = result.get("source_call_id") or (calls[0].get("tool_call_id") if calls else None)
            steps.returned(key, result.get("content"), failed if isinstance(failed, bool) else None)
        if step.get("metrics") and origin.request in steps.first_of:
            steps.first_of[origin.request].tokens = _tokens(step["metrics"])
    for index, inner in enumerate(trajectory.get("subagent_trajectories") or ()):
        read_into(reading, inner, str(inner.get("trajectory_id") or index))
    if not subagent and (totals := trajectory.get("final_metrics")):
        reading.charge(reading.turn, totals.get("total_cost_usd"))
        if (tokens := _tokens(totals, "total_")).total:
            reading.totals[reading.turn] = (model, tokens)


def _tokens(metrics: Any, prefix: str = "") -> Tokens:
    prompt, cached, completion = (number(metrics, prefix + key) for key in COUNTS)
    return Tokens(input=max(prompt - cached, 0), cached_input=cached, output=completion)
