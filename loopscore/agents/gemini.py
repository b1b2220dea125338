"""Gemini CLI."""

import re
from typing import Any, ClassVar

from loopscore.agents.base import Adapter
from loopscore.agents.job import Job
from loopscore.agents.login import Login, note_tokens, settings
from loopscore.agents.output import events, small_file
from loopscore.agents.reading import ANSWER_LIMIT, number
from loopscore.process import Log
from loopscore.records import Tokens
from loopscore.spec.merging import merged

# Google's refresh tokens do not rotate, so nothing in these has to go back.
LOGIN_FILES = ("gemini-credentials.json", "google_accounts.json", ".env")
NOT_LOGGED_IN = 41


class Gemini(Adapter):
    instructions = "GEMINI.md"
    skills = ".gemini/skills"
    required: ClassVar = {"outputFormat": "stream-json"}
    refused = ("prompt", "promptInteractive", "acp", "experimentalAcp", "worktree")
    restricting = ("approvalMode", "yolo", "policy", "adminPolicy", "tools")
    personal = ("GEMINI_SYSTEM_MD",)
    login_advice = "Run `gemini` once and sign in, or set GEMINI_API_KEY."

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._user = self.user_folder("GEMINI_CLI_HOME") / ".gemini"
        self._pieces: list[str] = []
        self._size = 0
        self._mcp_issues = False

    def logins(self) -> list[Login]:
        return [Login(self._user / "oauth_creds.json", self.state / ".gemini/oauth_creds.json")]

    def configure(self) -> None:
        for name in LOGIN_FILES:
            if content := small_file((self._user / name).resolve()):
                if name == ".env":
                    from dotenv import dotenv_values

                    note_tokens(dotenv_values(self._user / name))
                self.write(f".gemini/{name}", content.decode(errors="replace"))
        own: dict[str, Any] = {
            "general": {"enableAutoUpdate": False},
            "advanced": {"ignoreLocalEnv": True},  # it would take the .env of any folder above
            "mcpServers": self.mcp_servers({}, {"type": "http"}),
        }
        match settings((self._user / "settings.json").resolve()):
            case {"security": {"auth": auth}}:
                own["security"] = {"auth": auth}
        self.write(".gemini/settings.json", merged(own, self.agent.config))

    def variables(self) -> dict[str, str]:
        return {
            "GEMINI_CLI_HOME": str(self.state),
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "NO_BROWSER": "true",
        }

    def defaults(self) -> dict[str, Any]:
        return {} if "yolo" in self.chosen else {"approvalMode": "yolo"}

    def on_event(self, event: Any) -> None:
        reading = self.reading
        match event:
            case {"type": "init", "session_id": str(session)}:
                reading.session = session
            case {"type": "message", "role": "assistant", "content": str(text)}:
                reading.progress()
                self._pieces.append(text)
                self._size += len(text)
                if self._size > ANSWER_LIMIT:
                    self._end_message()
            case {"type": "tool_use", "tool_name": str(tool)}:
                self._end_message()
                reading.progress()
                reading.call(self.tool_name(tool, "mcp_", "_"), event.get("parameters"))
            case {"type": "tool_result", "error": {"type": "policy_violation"}}:
                self.denied(event.get("tool_id"))
            case {"type": "result"}:
                match event:
                    case {"error": {"type": "FatalCancellationError"}}:
                        pass
                    case {"status": "error"}:
                        reading.fail(str(event.get("error", {}).get("message", "the turn failed")))
                for model, counts in event["stats"]["models"].items():
                    tokens = _tokens(counts, "input_tokens", "output_tokens", "total_tokens")
                    reading.totals[reading.turn, model] = (model, tokens)

    def on_stderr(self, line: str) -> None:
        if re.match(r"Attempt \d+ failed|\[Retry \d", line):
            self.reading.stall(line.replace("with 429", "with status 429"))
        elif "MCP issues detected" in line:
            self._mcp_issues = True
            if not self.reading.replied:
                self.mcp_failed(self.agent.mcp_servers)

    def on_exit(self, log: Log, code: int | None) -> None:
        self._end_message()
        # The exit code is the low byte of the HTTP status, which the message may leave out.
        if code and (code == NOT_LOGGED_IN or code >= 400 % 256):
            status = 401 if code == NOT_LOGGED_IN else code + 256
            self.reading.fail(f"{status} {self.reading.failure or log.tail(600)}")

    def on_end(self) -> None:
        calls: dict[str, Any] = {}
        for path, event in events(self.state, ".gemini/tmp/*/chats/**/*.jsonl"):
            match event:
                case {"id": str(request), "tokens": dict(counts)}:
                    self.reading.requests[request] = (
                        event.get("model"),
                        _tokens(counts, "input", "output", "total"),
                    )
                    if path.parent.name != "chats":  # a subagent's, which stdout does not show
                        calls |= {call["id"]: call for call in event.get("toolCalls", [])}
        for call in calls.values():
            self.reading.call(self.tool_name(call["name"], "mcp_", "_"), call.get("args"))
        if self._mcp_issues:  # it does not say which server, or when; one that was called had started
            called = {tool.partition("/")[0] for tool in self.reading.tool_calls}
            self.mcp_failed(self.agent.mcp_servers.keys() - called)

    def _end_message(self) -> None:
        if self._pieces:
            self.reading.keep("".join(self._pieces))
        self._pieces, self._size = [], 0


def _tokens(counts: Any, *keys: str) -> Tokens:
    prompt, output, total, cached = (number(counts, key) for key in (*keys, "cached"))
    return Tokens(
        input=max(prompt - cached, 0),
        cached_input=cached,
        output=output,
        reasoning=max(total - prompt - output, 0),
    )
