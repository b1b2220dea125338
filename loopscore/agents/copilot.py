"""GitHub Copilot CLI."""

from typing import Any, ClassVar

from loopscore.agents.base import Adapter
from loopscore.agents.login import Login, settings
from loopscore.agents.output import rows
from loopscore.agents.reading import disjoint

TOTAL = "inputTokens cacheReadTokens cacheWriteTokens outputTokens reasoningTokens"
REQUEST = "input_tokens cache_read_tokens cache_write_tokens output_tokens reasoning_tokens"
PERMISSIONS = ("allowAllTools", "allowAllPaths", "allowAllUrls")


class Copilot(Adapter):
    skills = ".github/skills"
    required: ClassVar = {"outputFormat": "json"}
    refused = ("prompt", "interactive", "acp", "usageOutputFile", "configDir")
    restricting = ("allowAll", "yolo", *PERMISSIONS, "denyTool", "denyUrl", "deniedUrls", "mode", "plan")
    personal = ("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS")
    reports_cost = False
    login_advice = "Run `copilot login`, or set COPILOT_GITHUB_TOKEN."

    def logins(self) -> list[Login]:
        folder = self.user_folder("COPILOT_HOME", ".copilot")
        return [
            Login(folder / "config.json", self.state / "config.json", "(?i)logged_?in|(copilot|auth)_?tokens")
        ]

    def configure(self) -> None:
        self.write("config.json", {"trustedFolders": [str(self.job.workspace.path)]})
        self.write("settings.json", self.agent.config)
        servers = self.mcp_servers({"type": "local", "tools": ["*"]}, {"type": "http", "tools": ["*"]})
        self.write(
            "mcp-config.json", {"mcpServers": {name: {"args": [], **s} for name, s in servers.items()}}
        )

    def variables(self) -> dict[str, str]:
        # An update in the middle of a benchmark would leave its runs on two versions.
        return {"COPILOT_HOME": str(self.state), "COPILOT_AUTO_UPDATE": "false"}

    def defaults(self) -> dict[str, Any]:
        free = self.chosen.get("allowAll", self.chosen.get("yolo", True))
        usage = str(self.state / "usage.json")
        return {**dict.fromkeys(PERMISSIONS, free), "noAskUser": True, "usageOutputFile": usage}

    def on_event(self, event: Any) -> None:
        reading = self.reading
        match event:
            case {"type": "assistant.message", "agentId": str()}:
                reading.progress()
            case {"type": "assistant.message", "data": {"content": str(text)}}:
                reading.say(text)
            case {"type": "tool.execution_start", "data": {"toolName": str(tool)} as call}:
                if "mcpToolName" in call:
                    tool = f"{call.get('mcpServerName')}/{call['mcpToolName']}"
                reading.call(tool, call.get("arguments"))
            case {"type": "tool.execution_complete", "data": {"error": {"code": "denied"} as error}}:
                self.denied(f"a tool ({error.get('message')})")
            case {"type": "session.mcp_servers_loaded", "data": {"servers": list(servers)}}:
                for server in servers:
                    if isinstance(server, dict) and server.get("status") not in ("connected", "pending"):
                        self.mcp_failed([server.get("name")], server.get("error"))
            case {"type": "model.call_failure", "data": dict(error)} if error.get("statusCode") != 400:
                reading.stall(f"{error.get('statusCode', '')} {error.get('errorMessage')}".strip())
            case {"type": "session.error", "data": dict(error)}:
                reading.fail(f"{error.get('statusCode', '')} {error.get('message')}".strip())
            case {"type": "result", "sessionId": str(session)}:
                reading.session = session

    def on_end(self) -> None:
        for row in rows(self.state / "session-store.db", "SELECT * FROM assistant_usage_events"):
            self.reading.requests[row.get("id")] = (row.get("model"), disjoint(row, REQUEST))
        for model, metrics in settings(self.state / "usage.json").get("modelMetrics", {}).items():
            self.reading.totals[model] = (model, disjoint(metrics["usage"], TOTAL))
