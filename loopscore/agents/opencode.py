"""OpenCode."""

import json
import os
import re
import shlex
import shutil
from datetime import datetime
from typing import Any, ClassVar

from loopscore.agents import faults
from loopscore.agents.base import Adapter
from loopscore.agents.job import Job
from loopscore.agents.login import Login, settings
from loopscore.agents.output import parsed, rows
from loopscore.agents.providers import OPENCODE
from loopscore.agents.reading import number
from loopscore.agents.skills import SkillRules
from loopscore.agents.steps import Origin, Steps
from loopscore.process import Exit
from loopscore.records import Tokens
from loopscore.spec.merging import merged
from loopscore.spec.models import Agent

FOLDERS = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
PARTS = """SELECT part.*, message.data AS message, session.parent_id FROM part
JOIN message ON message.id = part.message_id JOIN session ON session.id = part.session_id
{} ORDER BY part.id"""
FINISHED = """WHERE instr(substr(part.data, 1, 200), '"step-finish"')"""
AGENTS_OWN = (
    "ContextOverflowError",
    "ContentFilterError",
    "MessageOutputLengthError",
    "StructuredOutputError",
)
MOST_CUTS = 5  # it would repeat the request without end


class OpenCode(Adapter):
    package = "opencode-ai"
    spare_instructions = ("CLAUDE.md", "CONTEXT.md")
    other_skills = (".claude/skills", ".opencode/skills", ".opencode/skill")
    skill_rules = SkillRules(needs=("name", "description"), yaml="colons")
    server_files = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json")
    subcommand = ("run",)
    required: ClassVar = {"format": "json", "printLogs": True}  # only the log shows retries and MCP failures
    refused = ("interactive",)
    restricting = ("auto", "dangerouslySkipPermissions", "agent", "permission")
    personal = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_PERMISSION")
    provider = OPENCODE
    login_advice = "Run `opencode auth login`, or set the provider's API key."

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._cuts = 0  # streams in a row that ended too soon
        self._endings: list[str] = []  # the answers at which the model stopped, since its last tool call
        self._answer: str | None = None  # one that it gave before it was told to go on

    @classmethod
    def objection(cls, agent: Agent) -> str | None:
        if agent.model and not re.fullmatch(r"[^/]+/.+", agent.model):
            return f'"{agent.model}" is not of the form provider/model; see `opencode models`'
        if agent.mcp_servers and agent.options.get("logLevel") == "ERROR":
            return '"logLevel" ERROR would hide an MCP server that fails to start; use WARN'
        return None

    def logins(self) -> list[Login]:
        folder = self.user_folder("XDG_DATA_HOME", ".local/share")
        return [Login(folder / "opencode/auth.json", self.state / ".local/share/opencode/auth.json")]

    def configure(self) -> None:
        # OpenCode's folders can only be moved along with those of every tool; its shell moves them back.
        restore = shlex.join(f"{name}={folder}" for name, folder in self._user_folders().items())
        shell = shlex.quote(shutil.which("bash", path=self.env.get("PATH")) or "/bin/sh")
        os.chmod(self.write("bash", f'#!/bin/sh\nexport {restore}\nexec {shell} "$@"\n'), 0o755)
        providers: dict[str, Any] = {}
        for name in ("config.json", "opencode.json", "opencode.jsonc"):
            path = self.user_folder("XDG_CONFIG_HOME", ".config") / "opencode" / name
            providers |= settings(path.resolve(), "^provider$")
        self.write(".config/opencode/opencode.json", providers | {"shell": str(self.state / "bash")})

    def variables(self) -> dict[str, str]:
        servers = {
            name: {"type": "remote", "url": server.url, "headers": server.headers}
            if server.url
            else {
                "type": "local",
                "command": [server.command, *server.args],
                "environment": self._user_folders() | server.env,
            }
            for name, server in self.agent.mcp_servers.items()
        }
        given = parsed(self.env.get("OPENCODE_CONFIG_CONTENT", ""))
        config = merged(given if isinstance(given, dict) else {}, {"mcp": servers}, self.agent.config)
        return {
            **{name: str(self.state / folder) for name, folder in FOLDERS.items()},
            "OPENCODE_TEST_HOME": str(self.state),  # where it looks for ~/.claude, ~/.agents and ~/.opencode
            "OPENCODE_DB": str(self.state / "sessions.db"),
            "OPENCODE_DISABLE_AUTOUPDATE": "true",
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        }

    def defaults(self) -> dict[str, Any]:
        # Without a title it asks a model for one, and does not report the tokens.
        auto = "dangerouslySkipPermissions" not in self.chosen
        return {"dir": str(self.job.workspace.path), "title": "Task", "auto": auto, "logLevel": "WARN"}

    def resuming(self, session: str) -> dict[str, Any]:
        return {"session": session, **dict.fromkeys(("continue", "fork", "command", "file"))}

    def on_event(self, event: Any) -> None:
        reading = self.reading
        match event:
            case {"type": "step_start", "sessionID": str(session)}:
                reading.session = session
                reading.progress()
            case {"type": "text", "part": {"synthetic": True, "metadata": {"compaction_continue": True}}}:
                self._on_compaction()
            case {"type": "text", "part": {"text": str(text)} as part}:
                reading.say(text, Origin(event.get("timestamp"), request=part.get("messageID")))
            case {"type": "tool_use", "part": part}:
                self._cuts, self._endings, self._answer, reading.denial = 0, [], None, None
                reading.progress()
                self._call(reading.steps, part, Origin(event.get("timestamp"), request=part.get("messageID")))
                if re.search("rejected permission|rule which prevents", str(part["state"].get("error"))):
                    self.denied(part["tool"])
            case {"type": "step_finish", "part": {"id": str(step)} as part}:
                self._on_finish(part.get("reason"))
                self._count(step, self.agent.model, part)
                reading.steps.count_under(part.get("messageID"), step)
            case {"type": "error", "error": dict(error)}:
                name, detail = error.get("name"), error.get("data", {})
                message = f"{detail.get('statusCode', '')} {name}: {detail.get('message')}".strip()
                reading.fail(message, agents_own=name in AGENTS_OWN)

    def _on_finish(self, reason: Any) -> None:
        reading = self.reading
        self._cuts = self._cuts + 1 if reason == "unknown" else 0
        if reason == "stop":
            self._endings = [*self._endings[-1:], reading.answer]
            reading.answer = self._answer or reading.answer
        if self._cuts:
            reading.stall("the stream of its reply ended too soon")
        if self._cuts >= MOST_CUTS:
            reading.spoil("outage", f"opencode had {MOST_CUTS} replies in a row cut short by its provider")

    def _on_compaction(self) -> None:
        """The last text was a summary. It now tells the model to go on, even if that had answered."""
        if (summary := self.reading.steps.kept[-1]).kind == "assistant":
            summary.kind = "compaction"
        if len(self._endings) > 1:
            self._answer = self._answer or self._endings[0]
        self.reading.answer, self._endings = self._answer or "", []

    def true_exit(self, ended: Exit, began: datetime | None) -> Exit:
        # It exits with 1 after any error, even one that it got over.
        self.reading.finished = ended.code == 1 and bool(self._endings) and not self.reading.failure
        self._endings, self._answer = [], None
        return super().true_exit(ended, began)

    def on_stderr(self, line: str) -> None:
        if found := re.search(r'message="server unavailable" key="?([\w-]+)', line):
            self.mcp_failed([found[1]])
        elif 'message="stream error"' in line and not self.reading.failure:
            said = line.partition("error.error")[2].lstrip("=.")
            if not faults.AGENTS_OWN.search(said):
                self.reading.stall(said)

    def count(self) -> None:
        for row in rows(self.state / "sessions.db", PARTS.format(FINISHED)):
            match parsed(row["data"]), parsed(row["message"]):
                case {"type": "step-finish"} as part, {"providerID": provider, "modelID": model}:
                    self._count(row["id"], f"{provider}/{model}", part)

    def _count(self, request: str, model: str | None, part: Any) -> None:
        self.reading.requests[request] = (model, _tokens(part))
        self.reading.charge(request, part.get("cost"))

    def on_end(self) -> None:
        """stdout has no subagents, and no call that never returned."""
        steps = self.reading.steps.prompts()
        for row in rows(self.state / "sessions.db", PARTS.format("")):
            origin = Origin(row["time_created"], row["parent_id"] and row["session_id"], row["message_id"])
            match parsed(row["data"]), parsed(row["message"]):
                case {"type": "text", "text": str(text)}, {"role": "assistant"} as message if text.strip():
                    steps.message("compaction" if message.get("summary") else "assistant", text, origin)
                case {"type": "tool"} as part, _:
                    self._call(steps, part, origin)
                case {"type": "step-finish"}, {"providerID": provider, "modelID": model}:
                    steps.count_under(row["message_id"], row["id"])
                    if not origin.subagent:
                        self.reading.served_by(f"{provider}/{model}")
        self.reading.prefer(steps)

    def _call(self, steps: Steps, part: Any, origin: Origin) -> None:
        state, key = part["state"], object()
        details = state.get("metadata") or {}
        steps.call(key, self.tool_name(part["tool"], "", "_"), state.get("input"), origin)
        if state.get("status") in ("completed", "error"):
            failed = state["status"] == "error" or details.get("exit", 0) != 0 or part["tool"] == "invalid"
            steps.returned(key, state.get("error") or state.get("output"), failed)
        else:
            steps.printed(key, details.get("output"))

    def _user_folders(self) -> dict[str, str]:
        if self.job.access.cli:  # in a container, where the user's folders are not
            return {}
        return {name: str(self.user_folder(name, folder)) for name, folder in FOLDERS.items()}


def _tokens(part: Any) -> Tokens:
    counts = part.get("tokens")
    return Tokens(
        input=number(counts, "input"),
        cached_input=number(counts, "cache", "read"),
        cache_write=number(counts, "cache", "write"),
        output=number(counts, "output"),
        reasoning=number(counts, "reasoning"),
    )
