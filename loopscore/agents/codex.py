"""Codex CLI."""

import contextlib
import re
import tomllib
from typing import Any, ClassVar

import tomli_w
from pydantic.alias_generators import to_snake

from loopscore.agents.base import Adapter
from loopscore.agents.login import Login, note_tokens
from loopscore.agents.output import events
from loopscore.agents.reading import disjoint
from loopscore.spec.merging import merged
from loopscore.spec.models import Agent

COUNTS = "input_tokens cached_input_tokens cache_write_input_tokens output_tokens reasoning_output_tokens"
PROVIDER_SETTINGS = ("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url")
TOOLS = ("command_execution", "file_change", "web_search", "todo_list")


class Codex(Adapter):
    skill_mention = r"\$([\w.-]*\w)"
    subcommand = ("exec",)
    required: ClassVar = {"json": True, "skipGitRepoCheck": True}
    refused = ("cloud", "remote", "worktree", "ephemeral", "ignoreUserConfig")
    restricting = ("sandbox", "sandbox_mode", "approval_policy", "approveForMe")
    reports_cost = False
    login_advice = "Run `codex login`, or set CODEX_API_KEY."

    @classmethod
    def objection(cls, agent: Agent) -> str | None:
        try:
            tomli_w.dumps(agent.config)
        except TypeError:
            return '"config" has a key without a value, which the TOML of Codex cannot hold'
        return None

    def logins(self) -> list[Login]:
        return [Login(self.user_folder("CODEX_HOME", ".codex") / "auth.json", self.state / "auth.json")]

    def configure(self) -> None:
        users = {}
        with contextlib.suppress(OSError, ValueError):
            users = tomllib.loads((self.user_folder("CODEX_HOME", ".codex") / "config.toml").read_text())
            note_tokens(users.get("model_providers"))
        always = {"required": True, "startup_timeout_sec": 60}
        servers = self.mcp_servers({**always, "env_vars": list(self.env)}, always)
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
            "mcp_servers": servers,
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
                reading.say(text)
            case {"type": "item.completed", "item": dict(item)} if item.get("type") != "error":
                reading.progress()
                self._call(item)
            case {"type": "item.started"}:
                reading.progress()
            case {"type": "error", "message": str(message)}:
                reading.stall(message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                reading.fail(message)
            case {"type": "turn.completed", "usage": counts}:
                reading.progress()
                reading.totals["thread"] = (self.agent.model, disjoint(counts, COUNTS))

    def on_stderr(self, line: str) -> None:
        if "required MCP servers failed" in line:
            detail = line.partition("required MCP servers failed")[2].partition(": ")[2].strip()
            self.mcp_failed(re.findall(r"([\w-]+): ", detail) or self.agent.mcp_servers, detail)

    def on_end(self) -> None:
        refused = False
        for _, event in events(self.state, "sessions/**/*.jsonl"):
            match event:
                case {"type": "token_usage_record", "payload": {"response_id": str(request)} as record}:
                    self.reading.requests[request] = (
                        record.get("model"),
                        disjoint(record.get("usage"), COUNTS),
                    )
                case {"payload": {"type": "item_completed", "thread_id": thread, "item": dict(item)}}:
                    refused &= to_snake(item["type"]) not in TOOLS
                    if thread != self.reading.session:  # a subagent's, which stdout does not show
                        self._call(item | {"type": to_snake(item["type"])})
                case {"type": "response_item", "payload": {"output": output}}:
                    refused |= "rm -f style commands are not permitted" in str(output)
        # Even with full access it refuses `rm -f`. It tells the model, which may find another way.
        if refused:
            self.reading.spoil("other", "codex denied its own call of `rm -f`, and did no more; run again")

    def _call(self, item: dict[str, Any]) -> None:
        match item:
            case {"type": "mcp_tool_call", "server": server, "tool": tool}:
                self.reading.call(f"{server}/{tool}", item.get("arguments"))
            case {"type": "collab_tool_call", "tool": str(tool)}:
                self.reading.call(tool, item.get("prompt"))
            case {"type": str(tool)} if tool in TOOLS:
                self.reading.call(tool, item.get("command") or item.get("changes") or item.get("query") or "")
        if item.get("status") == "declined":
            self.denied(item.get("type"))
