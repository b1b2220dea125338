"""Claude Code."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from typing import Any, ClassVar

from loopscore.agents.base import Adapter, camel
from loopscore.agents.job import Job
from loopscore.agents.login import KeyHelper, Login, settings
from loopscore.agents.output import SessionFiles
from loopscore.agents.providers import CLAUDE
from loopscore.agents.reading import number
from loopscore.agents.steps import Origin
from loopscore.records import Tokens
from loopscore.spec.models import Agent

TOTAL = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
REQUEST = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
MEMORIES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**")
TOOLS = ("Bash", "Read", "Edit", "Write", "NotebookEdit", "Skill", "Monitor", "WebFetch", "WebSearch")
# How its events name a full context, a limit of its own, a refusal and a malformed call.
AGENTS_OWN = re.compile(
    r"prompt_too_long|blocking_limit|rapid_refill|max_turns|error_max_|max_output_tokens|refusal|malformed_tool"
)
HELPERS = "^(apiKeyHelper|awsCredentialExport)$"


class Claude(Adapter):
    package = "@anthropic-ai/claude-code"
    instructions = "CLAUDE.md"
    skills = ".claude/skills"
    other_instructions = (".claude/CLAUDE.md", "CLAUDE.local.md")
    spare_instructions = ("AGENTS.md",)
    server_files = (".mcp.json",)
    server_keys = ("timeout",)
    hides_manual_skills = True
    skill_mention = r"\A/([\w.-]+)"
    required: ClassVar = {"print": True, "outputFormat": "stream-json", "verbose": True}
    refused = (
        "inputFormat",
        "bg",
        "background",
        "cloud",
        "environment",
        "desktop",
        "worktree",
        "tmux",
        "safeMode",
    )
    restricting = ("permissionMode", "disallowedTools", "restricted", "settings", "permissions")
    personal = ("CLAUDECODE",)
    provider = CLAUDE
    login_advice = "Run `claude auth login`, or set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY."
    denial_advice = (
        f"{Adapter.denial_advice} As root, Claude Code also guards folders such as .claude and .vscode."
    )

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._sessions = SessionFiles(self.state, "projects/**/*.jsonl")
        self._has_subagent = False  # in the background
        self._gave_up_on_job = False
        self._last_call: object = None
        self._last_error = ""

    @classmethod
    def would_lose(cls, agent: Agent, size_of: Callable[[str], int | None]) -> str | None:
        given = [value for key, value in agent.options.items() if camel(key) == "pluginDir"]
        for folder in map(
            str, (each for value in given for each in (value if isinstance(value, list) else [value]))
        ):
            is_there = os.path.exists(folder) if os.path.isabs(folder) else size_of(folder) is not None
            if not is_there and "{" not in folder:
                return (
                    f'"{folder}" is no plug-in: a path there starts at the workspace. '
                    "For one beside the benchmark, write {benchmarkDir}/ before it"
                )
        return None

    def logins(self) -> list[Login]:
        folder = self.user_folder("CLAUDE_CONFIG_DIR", ".claude")
        users = folder / "settings.json"
        helpers = (
            KeyHelper(users, self.state / key, command=str(command), env=self.users_env)
            for key, command in settings(users.resolve(), HELPERS).items()
        )
        return [Login(folder / ".credentials.json", self.state / ".credentials.json"), *helpers]

    def configure(self) -> None:
        account = (self.user_folder("CLAUDE_CONFIG_DIR") / ".claude.json").resolve()
        self.write(".claude.json", settings(account, "^(oauthAccount|primaryApiKey)$"))
        users = (self.user_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json").resolve()
        self.admit({name: str(value) for name, value in (settings(users, "^env$").get("env") or {}).items()})
        own: dict[str, Any] = {
            key: shlex.join(["cat", str(self.state / key)]) for key in settings(users, HELPERS)
        }
        above = self.job.workspace.folder.resolve().parents
        own["claudeMdExcludes"] = [str(folder / name) for folder in above for name in MEMORIES]
        if "permissionMode" not in self.chosen:
            servers = (f"mcp__{name}" for name in self.servers)
            own["permissions"] = {"allow": [*TOOLS, *servers]}
        self.write("settings.json", own)
        self.write("chosen.json", self.agent.config)
        self.write("mcp.json", {"mcpServers": self.mcp_servers({}, {"type": "http"})})

    def variables(self) -> dict[str, str]:
        # The name of the login in the macOS keychain follows the user's own folder.
        keychain = {"CLAUDE_SECURESTORAGE_CONFIG_DIR": self.users_env.get("CLAUDE_CONFIG_DIR", "")}
        return {
            "CLAUDE_CONFIG_DIR": str(self.state),
            "DISABLE_AUTOUPDATER": "1",
            "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP": "1",  # it would ask for the newest model instead
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",  # those of the user's account
            **(keychain if sys.platform == "darwin" else {}),
        }

    def defaults(self) -> dict[str, Any]:
        # It refuses bypassPermissions to root, who gets the allow list.
        mode = "acceptEdits" if self.job.workspace.runs_as_root(self.job.access) else "bypassPermissions"
        return {"permissionMode": mode, "settings": str(self.state / "chosen.json")}

    def arguments(self) -> list[str]:
        line = super().arguments()
        return ["--mcp-config", str(self.state / "mcp.json"), *line] if self.agent.mcp_servers else line

    def lingers(self) -> bool:
        return self.reading.finished and not self._has_subagent

    def on_event(self, event: Any) -> None:
        reading = self.reading
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                reading.session, reading.finished = session, False
                self._on_start(event)
            case {"type": "system", "subtype": "api_retry"}:
                reading.stall(f"{event.get('error_status') or ''} {event.get('error')}".strip())
            case {"type": "system", "subtype": "compact_boundary"}:
                reading.steps.message("compaction", "", _origin(event))
            case {"type": "system", "subtype": "background_tasks_changed", "tasks": list(tasks)}:
                self._has_subagent = any(re.search("agent|workflow", task["task_type"]) for task in tasks)
            case {"type": "system", "subtype": "task_notification", "status": status} if reading.finished:
                self._gave_up_on_job = status in ("stopped", "killed")
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                self._last_error = str(event.get("error"))
            case {"type": "assistant", "message": {"content": list()} as message}:
                self._on_reply(message, _origin(event, message.get("id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        failed = bool(block.get("is_error"))
                        reading.steps.returned(block["tool_use_id"], block.get("content"), failed)
            case {"type": "result"}:
                self._on_result(event)

    def _on_start(self, event: Any) -> None:
        status = {str(server["name"]): server["status"] for server in event.get("mcp_servers", [])}
        self.servers = list({*self.servers, *status})
        # A server that the benchmark does not name may be turned off on purpose.
        self.mcp_failed(
            [
                name
                for name, found in status.items()
                if found in ("failed", "needs-auth")
                or (found != "connected" and name in self.agent.mcp_servers)
            ]
        )
        for error in event.get("plugin_errors") or ():
            self.reading.spoil("delivery", f"the plug-in {error['plugin']} did not load: {error['message']}")

    def _on_reply(self, message: Any, origin: Origin) -> None:
        reading = self.reading
        reading.progress()
        reading.costs.clear()  # the last total no longer is one
        self._last_error = ""
        if not origin.subagent:
            reading.served_by(message.get("model"))
        for block in message["content"]:
            match block:
                case {"type": "text", "text": str(text)}:
                    reading.say(text, origin)
                case {"type": "tool_use", "name": str(tool)}:
                    self._last_call = block.get("id")
                    reading.call(
                        self._last_call, self.tool_name(tool, "mcp__", "__"), block.get("input"), origin
                    )
        self._count(message)

    def _on_result(self, result: Any) -> None:
        reading = self.reading
        if result.get("is_error"):
            message = result.get("result") or result.get("errors") or result.get("subtype")
            reasons = [result.get(key) for key in ("terminal_reason", "subtype", "stop_reason")]
            reading.fail(
                f"{result.get('api_error_status') or ''} {message}".strip(),
                agents_own=bool(AGENTS_OWN.search(f"{reasons} {self._last_error}")),
            )
        else:
            reading.finished = True
            if not self._gave_up_on_job:
                reading.finished_at = reading.steps.kept[-1].time
        for denial in result.get("permission_denials", []):
            if denial.get("tool_use_id") == self._last_call:
                self.denied(denial["tool_name"])
        models = result.get("modelUsage") or {}
        for model, counts in models.items():
            thinking, hour = (
                number(counts, "thinkingTokens"),
                number(counts, "cacheCreationEphemeral1hInputTokens"),
            )
            reading.totals[model] = (model, _tokens(counts, TOTAL, thinking, hour))
        # It makes up a price for a model that it does not know.
        reading.costs.clear()
        if all(counts.get("costBasis") != "unknown" for counts in models.values()):
            reading.charge("total", result.get("total_cost_usd"))

    def count(self) -> None:
        for event in self._sessions.new():
            match event:
                case {"type": "assistant", "message": dict(message)}:
                    self._count(message)

    def _count(self, message: Any) -> None:
        """On stdout, a reply has the counts of its start."""
        match message:
            case {"id": str(request), "model": model, "usage": counts}:
                thinking = number(counts, "output_tokens_details", "thinking_tokens")
                hour = number(counts, "cache_creation", "ephemeral_1h_input_tokens")
                tokens, known = _tokens(counts, REQUEST, thinking, hour), self.reading.requests.get(request)
                if not known or tokens.total >= known[1].total:
                    self.reading.requests[request] = (model, tokens)


def _origin(event: Any, request: Any = None) -> Origin:
    return Origin(event.get("timestamp") or event.get("written_at"), event.get("parent_tool_use_id"), request)


def _tokens(counts: Any, keys: tuple[str, ...], thinking: int, hour_write: int) -> Tokens:
    fresh, cached, written, output = (number(counts, key) for key in keys)
    return Tokens(
        input=fresh,
        cached_input=cached,
        cache_write=written,
        output=max(output - thinking, 0),
        reasoning=thinking,
        hour_write=min(hour_write, written),
    )
