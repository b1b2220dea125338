"""GitHub Copilot CLI."""

from collections.abc import Mapping
from typing import Any, ClassVar

from loopscore.agents.base import Adapter
from loopscore.agents.faults import AGENTS_OWN
from loopscore.agents.job import Job
from loopscore.agents.login import Login, settings
from loopscore.agents.output import SessionFiles, rows
from loopscore.agents.providers import COPILOT
from loopscore.agents.reading import disjoint, number
from loopscore.agents.skills import SkillRules
from loopscore.agents.steps import Origin, moment

TOTAL = "inputTokens cacheReadTokens cacheWriteTokens outputTokens reasoningTokens"
REQUEST = "input_tokens cache_read_tokens cache_write_tokens output_tokens reasoning_tokens"
PERMISSIONS = ("allowAllTools", "allowAllPaths", "allowAllUrls")
REQUESTS = "SELECT * FROM assistant_usage_events"
NANO_CREDITS_PER_DOLLAR = 1e11  # an AI credit is a cent


class Copilot(Adapter):
    package = "@github/copilot"
    skills = ".github/skills"
    other_instructions = ("CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
    other_skills = (".agents/skills", ".claude/skills")
    skill_rules = SkillRules(longest=(("name", 64), ("description", 1024)), yaml="strict")
    hides_manual_skills = True
    server_keys = ("cwd", "timeout", "tools")
    required: ClassVar = {"outputFormat": "json"}
    refused = ("prompt", "interactive", "acp", "usageOutputFile", "configDir")
    restricting = ("allowAll", "yolo", *PERMISSIONS, "denyTool", "denyUrl", "deniedUrls", "mode", "plan")
    personal = ("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS")
    reports_cost = False
    provider = COPILOT
    login_advice = "Run `copilot login`, or set COPILOT_GITHUB_TOKEN."

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._is_context_full = False
        self._compactions: set[object] = set()

    @classmethod
    def seller(cls, env: Mapping[str, str]) -> str | None:
        return None if env.get("COPILOT_PROVIDER_BASE_URL") else "github-copilot"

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
        reading, origin = self.reading, Origin(event.get("timestamp"), event.get("agentId"))
        match event:
            case {"type": "assistant.message", "data": {"content": str(text)} as message}:
                reading.say(text, origin)
                self._is_context_full = False
                if not origin.subagent:
                    reading.served_by(message.get("model"))
            case {"type": "tool.execution_start", "data": {"toolName": str(tool)} as call}:
                if "mcpToolName" in call:
                    tool = f"{call.get('mcpServerName')}/{call['mcpToolName']}"
                reading.call(call.get("toolCallId"), tool, call.get("arguments"), origin)
            case {"type": "tool.execution_partial_result", "data": dict(call)}:
                reading.steps.printed(call.get("toolCallId"), call.get("partialOutput"))
            case {"type": "tool.execution_complete", "data": dict(call)}:
                self._on_return(call)
            case {"type": "session.compaction_complete", "data": {"success": True} as done}:
                if event.get("id") not in self._compactions:
                    self._compactions.add(event.get("id"))
                    reading.steps.message("compaction", done.get("summaryContent") or "", origin)
            case {"type": "session.mcp_servers_loaded", "data": {"servers": list(servers)}}:
                for server in servers:
                    if self._has_failed(server):
                        self.mcp_failed([str(server["name"])], server.get("error"))
            case {"type": "model.call_failure", "data": dict(error)}:
                self._is_context_full = bool(AGENTS_OWN.search(str(error.get("errorMessage"))))
                if not self._is_context_full:
                    reading.stall(f"{error.get('statusCode', '')} {error.get('errorMessage')}".strip())
            case {"type": "session.error", "data": dict(error)} if not origin.subagent:
                is_full = error.get("errorType") == "context_limit"
                reading.fail(
                    f"{error.get('statusCode', '')} {error.get('message')}".strip(),
                    agents_own=is_full or (self._is_context_full and error.get("statusCode") == 400),
                )
            case {"type": "result", "sessionId": str(session)}:
                reading.session = session
                reading.finished = event.get("exitCode") == 0 and not reading.failure

    def _has_failed(self, server: Any) -> bool:
        if server["name"] in self.agent.mcp_servers:
            return server["status"] not in ("connected", "pending")
        return server["status"] in ("failed", "needs-auth") and server.get("source") in (
            "workspace",
            "plugin",
        )

    def _on_return(self, call: Any) -> None:
        error, result = call.get("error") or {}, call.get("result") or {}
        failed = not call.get("success") or bool(call.get("shellExecution", {}).get("exitCode"))
        self.reading.steps.returned(
            call.get("toolCallId"), result.get("content") or error.get("message"), failed
        )
        if error.get("code") == "denied":
            self.denied(f"a tool ({error.get('message')})")

    def count(self) -> None:
        requests = list(rows(self.state / "session-store.db", REQUESTS))
        for row in requests:
            self.reading.requests[row.get("id")] = (row.get("model"), disjoint(row, REQUEST))
        report = settings(self.state / "usage.json")
        for model, metrics in report.get("modelMetrics", {}).items():
            self.reading.totals[model] = (model, disjoint(metrics["usage"], TOTAL))
        billed = max(number(report, "totalNanoAiu"), sum(number(row, "total_nano_aiu") for row in requests))
        if billed:
            self.reading.charge("total", billed / NANO_CREDITS_PER_DOLLAR)

    def on_end(self) -> None:
        steps = self.reading.steps
        for event in SessionFiles(self.state, "session-state/*/events.jsonl").new():
            if event and event.get("type") == "session.compaction_complete":  # stdout lacks some
                self.on_event(event)
                steps.sort()
        # A request is logged just before the first step that comes of it.
        for row in reversed(list(rows(self.state / "session-store.db", REQUESTS))):
            logged = moment(row.get("created_at"))
            own = (
                step for step in steps.kept if step.kind != "user" and step.subagent == row.get("agent_id")
            )
            first = next((step for step in own if logged and step.time and step.time >= logged), None)
            if first and not any(first is step for step in steps.first_of.values()):
                steps.first_of[row.get("id")] = first
