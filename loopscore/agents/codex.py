"""Codex CLI."""

import contextlib
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import tomli_w
from pydantic.alias_generators import to_snake

from loopscore.agents.base import Adapter
from loopscore.agents.job import Job
from loopscore.agents.login import Login, note_tokens
from loopscore.agents.output import SessionFiles, parsed, small_file
from loopscore.agents.providers import CODEX
from loopscore.agents.reading import disjoint
from loopscore.agents.skills import SkillRules
from loopscore.agents.steps import Origin, Steps, text_of
from loopscore.environments.proxy import proxy_variables
from loopscore.spec.merging import merged
from loopscore.spec.models import Agent

COUNTS = "input_tokens cached_input_tokens cache_write_input_tokens output_tokens reasoning_output_tokens"
PROVIDER_SETTINGS = ("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url")
TOOLS = ("command_execution", "file_change", "web_search", "todo_list")
SHOWN_AS = {
    "exec_command": "command_execution",
    "shell_command": "command_execution",
    "apply_patch": "file_change",
}
RESULTS = ("aggregated_output", "error", "result", "stdout")
GUARD = "rm -f style commands are not permitted"  # even with full access
NOT_RUN = re.compile(f"^unsupported call|^failed to parse|verification failed|^Script failed|{GUARD}")
INSTRUCTION_BYTES = 32 * 1024
OVERRIDE = "AGENTS.override.md"


class Codex(Adapter):
    package = "@openai/codex"
    other_instructions = (OVERRIDE,)
    other_skills = (".codex/skills",)
    skill_rules = SkillRules(needs=("description",), longest=(("name", 64),), takes_mark=False)
    server_keys = ("cwd",)
    skill_mention = r"\$([\w.-]*\w)"
    subcommand = ("exec",)
    required: ClassVar = {"json": True, "skipGitRepoCheck": True}
    refused = ("cloud", "remote", "worktree", "ephemeral", "ignoreUserConfig")
    restricting = ("sandbox", "sandbox_mode", "approval_policy", "approveForMe")
    reports_cost = False
    provider = CODEX
    login_advice = "Run `codex login`, or set CODEX_API_KEY."

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._sessions = SessionFiles(self.state, "sessions/**/*.jsonl")

    @classmethod
    def would_lose(cls, agent: Agent, size_of: Callable[[str], int | None]) -> str | None:
        if agent.instructions and size_of(OVERRIDE):
            return (
                f'"{agent.instructions}" would not be read: Codex takes the workspace\'s {OVERRIDE} instead. '
                "Take that out with setup.remove"
            )
        most, size = agent.config.get("project_doc_max_bytes", INSTRUCTION_BYTES), size_of(cls.instructions)
        if agent.instructions and size and isinstance(most, int) and size > most:
            return (
                f'"{agent.instructions}" has {size:,} bytes, and Codex reads only the first {most:,}. '
                "Shorten it, or raise project_doc_max_bytes under config"
            )
        return None

    @cached_property
    def servers(self) -> list[str]:
        text = small_file(self.job.workspace.folder / ".codex/config.toml") or b""
        with contextlib.suppress(ValueError, TypeError):
            return list({**self.agent.mcp_servers, **tomllib.loads(text.decode()).get("mcp_servers", {})})
        return list(self.agent.mcp_servers)

    @classmethod
    def objection(cls, agent: Agent) -> str | None:
        try:
            tomli_w.dumps(agent.config)
        except TypeError:
            return '"config" has a key without a value, which the TOML of Codex cannot hold'
        if any(server.type == "sse" for server in agent.mcp_servers.values()):
            return '"sse" is no type of MCP server that Codex has; use its streamable HTTP address'
        return None

    def logins(self) -> list[Login]:
        return [Login(self.user_folder("CODEX_HOME", ".codex") / "auth.json", self.state / "auth.json")]

    def configure(self) -> None:
        users = {}
        with contextlib.suppress(OSError, ValueError):
            users = tomllib.loads((self.user_folder("CODEX_HOME", ".codex") / "config.toml").read_text())
            note_tokens(users.get("model_providers"))
        always = {"required": True, "startup_timeout_sec": 60}
        servers = self.mcp_servers({**always, "env_vars": [*self.env, *proxy_variables(0)]}, always)
        for server in servers.values():
            if "headers" in server:
                server["http_headers"] = server.pop("headers")
        folder = self.user_folder("HOME") / ".agents/skills"
        skills = [path for depth in range(4) for path in folder.glob("*/" * depth + "SKILL.md")]
        own = {
            **{key: users[key] for key in PROVIDER_SETTINGS if key in users},
            # Its own sandbox has no network and fails writes in silence, which no other CLI is held to.
            "sandbox_mode": "danger-full-access",
            "approval_policy": "never",
            "projects": {str(self.job.workspace.path): {"trust_level": "trusted"}},
            "features": {"apps": False},  # the connectors of the user's account
            "skills": {"config": [{"path": str(path), "enabled": False} for path in skills]},
            "mcp_servers": dict.fromkeys(self.servers, always) | servers,
        }
        self.write("config.toml", tomli_w.dumps(merged(own, self.agent.config)))

    def variables(self) -> dict[str, str]:
        return {"CODEX_HOME": str(self.state)}

    def resuming(self, session: str) -> dict[str, Any]:
        return {"image": None}

    def arguments(self) -> list[str]:
        session = self.reading.session
        return [*super().arguments(), *(["resume", session, "-"] if session else [])]

    def on_event(self, event: Any) -> None:
        reading = self.reading
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                reading.session = session
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                reading.say(text, Origin())
            case {"type": "item.started" | "item.completed" as stage, "item": dict(item)}:
                if item.get("type") != "error":
                    reading.progress()
                    self._on_item(reading.steps, item, Origin(), done=stage == "item.completed")
            # It falls back to HTTP where WebSockets are refused.
            case {"type": "error", "message": str(message)} if not re.search(
                r"wss?://|(?i:websocket)", message
            ):
                reading.stall(message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                reading.fail(message)
            case {"type": "turn.completed", "usage": counts}:
                reading.progress()
                reading.finished = True
                reading.totals["thread"] = (self.agent.model, disjoint(counts, COUNTS))

    def on_stderr(self, line: str) -> None:
        if "required MCP servers failed" in line:
            detail = line.partition("required MCP servers failed")[2].partition(": ")[2].strip()
            named = [name for name in self.servers if f"{name}: " in detail]
            self.mcp_failed(named or self.servers, detail)
        found = re.search(r"failed to load skill .*/([^/]+)/SKILL\.md: (.*)", line)
        if found and found[1] in (Path(skill).name for skill in self.agent.skills):
            self.reading.spoil("delivery", f'codex did not load the skill "{found[1]}": {found[2]}')

    def count(self) -> None:
        for event in self._sessions.new():
            match event:
                case {"type": "token_usage_record", "payload": {"response_id": str(request)} as record}:
                    self.reading.requests[request] = (
                        record.get("model"),
                        disjoint(record.get("usage"), COUNTS),
                    )
                    if record.get("thread_id") == self.reading.session:
                        self.reading.served_by(record.get("model"))

    def on_end(self) -> None:
        """stdout has no times, no subagents and no call that Codex turned down."""
        steps = self.reading.steps.prompts()
        earlier: set[object] = set()
        for path, events in self._sessions.each():
            is_main = path.stem.endswith(str(self.reading.session))
            self._read_thread(steps, _unseen(events, earlier), None if is_main else path.stem[-36:])
        self.reading.prefer(steps)
        calls = [step for step in steps.kept if step.tool]
        if calls and calls[-1].failed and GUARD in str(calls[-1].output):
            self.reading.denial = "codex denied its own call of `rm -f`, and did no more; run again"

    def _read_thread(self, steps: Steps, events: Iterable[Any], subagent: str | None) -> None:
        request = object()  # its tokens come after its first step
        counted = None
        shown: set[object] = set()
        for event in events:
            origin = Origin(event.get("timestamp"), subagent, request)
            match event.get("type"), event.get("payload"):
                case "token_usage_record", {"response_id": str(key)}:
                    steps.count_under(request, key)
                    request, counted = object(), key
                case "compacted", _:
                    steps.message("compaction", "", origin._replace(request=counted))
                case "response_item", {"type": "function_call" | "custom_tool_call", "call_id": key} as call:
                    shown.add(key)
                    steps.call(key, *_tool_and_arguments(call), origin)
                case "response_item", {"call_id": key, "output": output}:
                    _note_output(steps, key, text_of(output))
                case "response_item", {"role": "assistant", "content": parts} if not _is_summary(event):
                    steps.message("assistant", text_of(parts), origin)
                case "event_msg", {"type": "item_completed", "item": dict(item)} as ended:
                    item["type"], began = to_snake(item["type"]), Origin(ended.get("started_at_ms"), subagent)
                    if item.get("id") in steps.unanswered or item.get("id") not in shown:
                        self._on_item(steps, item, began, done=True)

    def _on_item(self, steps: Steps, item: dict[str, Any], origin: Origin, *, done: bool) -> None:
        key, kind = item.get("id"), item.get("type")
        if kind == "mcp_tool_call":
            tool, arguments = f"{item['server']}/{item['tool']}", item.get("arguments")
        elif kind in ("collab_tool_call", "collab_agent_tool_call"):
            tool, arguments = str(item["tool"]), {"prompt": item.get("prompt")}
        elif kind == "command_execution":
            tool, arguments = kind, {"command": _unwrapped(item["command"])}
        elif kind in TOOLS:
            tool, arguments = (
                kind,
                {name: item[name] for name in ("changes", "query", "items") if name in item},
            )
        else:
            return
        if key not in steps.unanswered:
            self.reading.denial = None
            steps.call(key, tool, arguments, origin)
        if done:
            output = next(filter(None, map(item.get, RESULTS)), None)
            if isinstance(output, dict):
                output = output.get("content") or output.get("message")
            steps.returned(key, output, item.get("status") in ("failed", "declined"))
        if item.get("status") == "declined":
            self.denied(kind)


def _unseen(events: Iterable[Any], earlier: set[object]) -> Iterator[Any]:
    """A subagent's file may begin with a copy of its parent's."""
    own = set()
    for event in filter(None, events):
        key = event["payload"].get("id") if event.get("type") == "response_item" else None
        own.add(key)
        if key is None or key not in earlier:
            yield event
    earlier |= own


def _tool_and_arguments(call: Any) -> tuple[str, Any]:
    name, space = str(call["name"]), str(call.get("namespace"))
    text = call.get("arguments") or call.get("input") or ""
    arguments = parsed(text) if call["type"] == "function_call" else None
    match arguments:
        case {"cmd": command, **rest} if name in SHOWN_AS:
            arguments = {"command": command, **rest}
    tool = f"{space.removeprefix('mcp__')}/{name}" if space.startswith("mcp__") else SHOWN_AS.get(name, name)
    return tool, arguments or text


def _note_output(steps: Steps, key: object, output: str) -> None:
    """What the model was told. The item of a command that is still running will have all of it."""
    step, _ = steps.unanswered.get(key, (None, None))
    if step and step.command and "Process running with session ID" in output[:300]:
        steps.printed(key, output)
    else:
        steps.returned(key, output, True if NOT_RUN.search(output[:2000]) else None)


def _is_summary(event: Any) -> bool:
    return any(key.startswith("compaction") for key in event.get("metadata") or ())


def _unwrapped(command: str | list[str]) -> str:
    """Without the shell that Codex put around it."""
    with contextlib.suppress(ValueError):
        match shlex.split(command) if isinstance(command, str) else command:
            case [_, "-lc" | "-c", str(script)]:
                return script
    return command if isinstance(command, str) else shlex.join(command)
