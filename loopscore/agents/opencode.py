"""OpenCode."""

import json
import os
import re
import shlex
import shutil
from typing import Any, ClassVar

from loopscore.agents.base import Adapter
from loopscore.agents.login import Login, settings
from loopscore.agents.output import parsed, rows
from loopscore.agents.reading import number
from loopscore.records import Tokens
from loopscore.spec.merging import merged
from loopscore.spec.models import Agent

FOLDERS = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
PARTS = """SELECT part.id, part.data, message.data AS message, session.parent_id FROM part
JOIN message ON message.id = part.message_id JOIN session ON session.id = part.session_id ORDER BY part.id"""


class OpenCode(Adapter):
    subcommand = ("run",)
    required: ClassVar = {"format": "json", "printLogs": True}  # only the log shows retries and MCP failures
    refused = ("interactive",)
    restricting = ("auto", "dangerouslySkipPermissions", "agent", "permission")
    personal = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_PERMISSION")
    login_advice = "Run `opencode auth login`, or set the provider's API key."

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
            case {"type": "text", "part": {"text": str(text)}}:
                reading.say(text)
            case {"type": "tool_use", "part": part}:
                self._call(part)
            case {"type": "step_finish", "part": {"id": str(step)} as part}:
                reading.totals[step] = (self.agent.model, _tokens(part))
                reading.charge(step, part.get("cost"))
            case {"type": "error", "error": dict(error)}:
                detail = error.get("data", {})
                reading.fail(
                    f"{detail.get('statusCode', '')} {error.get('name')}: {detail.get('message')}".strip()
                )

    def on_stderr(self, line: str) -> None:
        if found := re.search(r'message="server unavailable" key="?([\w-]+)', line):
            self.mcp_failed([found[1]])
        elif 'message="stream error"' in line and not self.reading.failure:
            self.reading.stall(line.partition("error.error=")[2])

    def on_end(self) -> None:
        for row in rows(self.state / "sessions.db", PARTS):
            match parsed(row["data"]), parsed(row["message"]):
                case {"type": "step-finish"} as part, {"providerID": provider, "modelID": model}:
                    self.reading.requests[row["id"]] = (f"{provider}/{model}", _tokens(part))
                    self.reading.charge(row["id"], part.get("cost"))
                case {"type": "tool"} as part, _ if row[
                    "parent_id"
                ]:  # a subagent's, which stdout does not show
                    self._call(part)

    def _call(self, part: Any) -> None:
        self.reading.call(self.tool_name(part["tool"], "", "_"), part["state"].get("input"))
        if re.search("rejected permission|rule which prevents", str(part["state"].get("error"))):
            self.denied(part["tool"])

    def _user_folders(self) -> dict[str, str]:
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
