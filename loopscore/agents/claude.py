"""Claude Code."""

import os
import re
import sys
from typing import Any, ClassVar

from loopscore.agents.base import Adapter
from loopscore.agents.login import Login, settings
from loopscore.agents.output import events
from loopscore.agents.reading import number
from loopscore.records import Tokens

TOTAL = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
REQUEST = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
MEMORIES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/**")
TOOLS = ("Bash", "Read", "Edit", "Write", "NotebookEdit", "Skill", "Monitor", "WebFetch", "WebSearch")
PROVIDER_VARIABLE = re.compile("ANTHROPIC_|CLAUDE_CODE_USE_|AWS_|CLOUD_ML_")


class Claude(Adapter):
    instructions = "CLAUDE.md"
    skills = ".claude/skills"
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
    login_advice = "Run `claude auth login`, or set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY."
    denial_advice = (
        f"{Adapter.denial_advice} As root, Claude Code also guards folders such as .claude and .vscode."
    )

    def logins(self) -> list[Login]:
        folder = self.user_folder("CLAUDE_CONFIG_DIR", ".claude")
        return [Login(folder / ".credentials.json", self.state / ".credentials.json")]

    def configure(self) -> None:
        account = (self.user_folder("CLAUDE_CONFIG_DIR") / ".claude.json").resolve()
        self.write(".claude.json", settings(account, "^(oauthAccount|primaryApiKey)$"))
        users = (self.user_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json").resolve()
        own = settings(users, "^(apiKeyHelper|awsAuthRefresh|awsCredentialExport|env)$")
        own["env"] = {
            name: value
            for name, value in (own.get("env") or {}).items()
            if PROVIDER_VARIABLE.match(name) and name not in self.env
        }
        above = self.job.workspace.folder.resolve().parents
        own["claudeMdExcludes"] = [str(folder / name) for folder in above for name in MEMORIES]
        if "permissionMode" not in self.chosen:
            servers = (f"mcp__{name}" for name in self.agent.mcp_servers)
            own["permissions"] = {"allow": [*TOOLS, *servers]}
        self.write("settings.json", own)
        self.write("chosen.json", self.agent.config)
        self.write("mcp.json", {"mcpServers": self.mcp_servers({}, {"type": "http"})})

    def variables(self) -> dict[str, str]:
        # The name of the login in the macOS keychain follows the user's own folder.
        keychain = {"CLAUDE_SECURESTORAGE_CONFIG_DIR": self.env.get("CLAUDE_CONFIG_DIR", "")}
        return {
            "CLAUDE_CONFIG_DIR": str(self.state),
            "CLAUDE_CODE_TMPDIR": str(self.state / "tmp"),
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_CLAUDEAI_MCP_SERVERS": "false",  # those of the user's account
            **(keychain if sys.platform == "darwin" else {}),
        }

    def defaults(self) -> dict[str, Any]:
        # It refuses bypassPermissions to root, who gets the allow list.
        mode = "acceptEdits" if os.geteuid() == 0 else "bypassPermissions"
        return {"permissionMode": mode, "settings": str(self.state / "chosen.json")}

    def arguments(self) -> list[str]:
        line = super().arguments()
        return ["--mcp-config", str(self.state / "mcp.json"), *line] if self.agent.mcp_servers else line

    def on_event(self, event: Any) -> None:
        reading = self.reading
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                reading.session = session
                servers = event.get("mcp_servers", [])
                self.mcp_failed([server["name"] for server in servers if server["status"] != "connected"])
            case {"type": "system", "subtype": "api_retry"}:
                reading.stall(f"{event.get('error_status') or ''} {event.get('error')}".strip())
            case {"type": "assistant", "message": {"content": list(blocks), "model": model}} if (
                model != "<synthetic>"
            ):
                reading.progress()
                for block in blocks:
                    match block:
                        case {"type": "text", "text": str(text)} if not event.get("parent_tool_use_id"):
                            reading.say(text)
                        case {"type": "tool_use", "name": str(tool)}:
                            reading.call(self.tool_name(tool, "mcp__", "__"), block.get("input"))
            case {"type": "result"}:
                self._on_result(event)

    def _on_result(self, result: Any) -> None:
        reading = self.reading
        if result.get("is_error"):
            message = result.get("result") or result.get("errors") or result.get("subtype")
            reading.fail(f"{result.get('api_error_status') or ''} {message}".strip())
        for denial in result.get("permission_denials", []):
            self.denied(denial["tool_name"])
        models = result["modelUsage"]
        for model, counts in models.items():
            reading.totals[model] = (model, _tokens(counts, TOTAL, number(counts, "thinkingTokens")))
        # It makes up a price for a model that it does not know.
        reading.costs.clear()
        if all(counts.get("costBasis") != "unknown" for counts in models.values()):
            reading.charge("total", result.get("total_cost_usd"))

    def on_end(self) -> None:
        for _, event in events(self.state, "projects/**/*.jsonl"):
            match event:
                case {"type": "assistant", "message": {"id": str(request), "model": model, "usage": counts}}:
                    thinking = number(counts, "output_tokens_details", "thinking_tokens")
                    self.reading.requests[request] = (model, _tokens(counts, REQUEST, thinking))


def _tokens(counts: Any, keys: tuple[str, ...], thinking: int) -> Tokens:
    fresh, cached, written, output = (number(counts, key) for key in keys)
    return Tokens(
        input=fresh,
        cached_input=cached,
        cache_write=written,
        output=max(output - thinking, 0),
        reasoning=thinking,
    )
