"""Gemini CLI."""

import json
import re
from collections.abc import Iterable
from typing import Any, ClassVar

from loopscore.agents.base import Adapter
from loopscore.agents.job import Job
from loopscore.agents.login import Login, note_tokens, settings
from loopscore.agents.output import SessionFiles, small_file
from loopscore.agents.providers import GEMINI
from loopscore.agents.reading import number
from loopscore.agents.skills import SkillRules
from loopscore.agents.steps import ANSWER_LIMIT, Origin, Steps, text_of
from loopscore.process import Log
from loopscore.records import Tokens
from loopscore.spec.merging import merged

# Google's refresh tokens do not rotate, so nothing in these has to go back.
LOGIN_FILES = ("gemini-credentials.json", "google_accounts.json")
NOT_LOGGED_IN = 41
# Its own words for a turn limit, a refusal and a malformed or endless reply.
AGENTS_OWN = re.compile(
    r"FatalTurnLimitedError|session turns|response was (blocked|truncated)"
    r"|(malformed function|unexpected tool) call|but no final response"
)
BAD_EXIT = re.compile(r"^(Exit Code: -?[1-9]|Signal: (?!\(none))", re.M)


class Gemini(Adapter):
    package = "@google/gemini-cli"
    instructions = "GEMINI.md"
    skills = ".gemini/skills"
    other_skills = (".agents/skills",)
    skill_rules = SkillRules(needs=("name", "description"))
    server_files = (".gemini/settings.json",)
    server_keys = ("cwd", "timeout")
    required: ClassVar = {"outputFormat": "stream-json"}
    refused = ("prompt", "promptInteractive", "acp", "experimentalAcp", "worktree")
    restricting = ("approvalMode", "yolo", "policy", "adminPolicy", "tools")
    personal = ("GEMINI_SYSTEM_MD",)
    provider = GEMINI
    login_advice = "Run `gemini` once and sign in, or set GEMINI_API_KEY."

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._user = self.user_folder("GEMINI_CLI_HOME") / ".gemini"
        self._pieces: list[str] = []
        self._size = 0
        self._began = Origin()  # of the message that is arriving in pieces
        self._mcp_issues = self._is_model_unknown = False
        self._last_error = "the turn failed"
        self._sessions = SessionFiles(self.state, ".gemini/tmp/*/chats/**/*.jsonl")

    def logins(self) -> list[Login]:
        return [Login(self._user / "oauth_creds.json", self.state / ".gemini/oauth_creds.json")]

    def configure(self) -> None:
        for name in LOGIN_FILES:
            if content := small_file((self._user / name).resolve()):
                self.write(f".gemini/{name}", content.decode(errors="replace"))
        if (self._user / ".env").is_file():
            from dotenv import dotenv_values

            stored = {name: value for name, value in dotenv_values(self._user / ".env").items() if value}
            note_tokens(stored)
            self.admit(stored)
        own: dict[str, Any] = {
            "general": {"enableAutoUpdate": False},
            "advanced": {"ignoreLocalEnv": True},  # it would take the .env of any folder above
            "mcpServers": self.mcp_servers({}, {"type": "http"}),
        }
        match settings((self._user / "settings.json").resolve()):
            case {"security": {"auth": auth}}:
                own["security"] = {"auth": auth}
        if '"vertex-ai"' in json.dumps(merged(own, self.agent.config)):
            self.admit({"GOOGLE_GENAI_USE_VERTEXAI": "true"})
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
        reading, origin = self.reading, Origin(event.get("timestamp"))
        match event:
            case {"type": "init", "session_id": str(session)}:
                reading.session = session
            case {"type": "message", "role": "assistant", "content": str(text)}:
                reading.progress()
                self._began = self._began if self._pieces else origin
                self._pieces.append(text)
                self._size += len(text)
                if self._size > ANSWER_LIMIT:
                    self._end_message()
            case {"type": "tool_use", "tool_name": str(tool)}:
                self._end_message()
                tool = self.tool_name(tool, "mcp_", "_")
                reading.call(event.get("tool_id"), tool, event.get("parameters"), origin)
            case {"type": "tool_result", "tool_id": key, "status": status}:
                error = event.get("error") or {}
                # Only its session file says how a command exited.
                failed = None if status == "success" and "run_shell_command" in key else status != "success"
                reading.steps.returned(key, error.get("message") or event.get("output"), failed)
                if error.get("type") == "policy_violation":
                    self.denied(key)
            case {"type": "error", "severity": "error", "message": str(message)}:
                self._last_error = message
            case {"type": "result"}:
                self._on_result(event)

    def _on_result(self, result: Any) -> None:
        reading, error = self.reading, result.get("error") or {}
        self._end_message()
        if result.get("status") != "error":
            reading.finished = True
        elif error.get("type") != "FatalCancellationError":
            own = AGENTS_OWN.search(str(error.get("type") or self._last_error))
            reading.fail(str(error.get("message", self._last_error)), agents_own=bool(own))
        for model, counts in result["stats"]["models"].items():
            tokens = _tokens(counts, "input_tokens", "output_tokens", "total_tokens")
            reading.totals[reading.turn, model] = (model, tokens)

    def on_stderr(self, line: str) -> None:
        if re.match(r"Attempt \d+ failed|\[Retry \d", line):
            self.reading.stall(line.replace("with 429", "with status 429"))
        elif "ModelNotFoundError" in line:
            self._is_model_unknown = True
        elif "MCP issues detected" in line:
            self._mcp_issues = True
            if not self.reading.replied:
                self.mcp_failed(self.servers)

    def on_exit(self, log: Log, code: int | None) -> None:
        self._end_message()
        # The exit code is the low byte of the HTTP status, which the message may leave out.
        if code and (code == NOT_LOGGED_IN or code >= 400 % 256):
            status = 401 if code == NOT_LOGGED_IN else code + 256
            self.reading.fail(f"{status} {self.reading.failure or log.tail(600)}")
        elif self._is_model_unknown and self.reading.failure:
            self.reading.fail(f"404 {self.reading.failure}")

    def count(self) -> None:
        for event in self._sessions.new():
            match event:
                case {"id": str(request), "tokens": dict(counts)}:
                    tokens = _tokens(counts, "input", "output", "total")
                    self.reading.requests[request] = (event.get("model"), tokens)

    def on_end(self) -> None:
        """stdout has no subagents, no exit codes and only some results."""
        reading, steps = self.reading, self.reading.steps.prompts()
        for path, events in self._sessions.each():
            subagent = None if path.parent.name == "chats" else path.stem
            replies = self._read_session(steps, events, subagent)
            if not subagent:
                self._check_replies(replies)
        reading.prefer(steps)
        if self._mcp_issues:  # it does not say which server, or when; one that was called had started
            called = {tool.partition("/")[0] for tool in reading.steps.tool_calls}
            self.mcp_failed([name for name in self.servers if name not in called])

    def _read_session(self, steps: Steps, events: Iterable[Any], subagent: str | None) -> list[Any]:
        """Returns the model's replies. A message is written again each time that it changes."""
        replies: dict[str, Any] = {}
        for event in events:
            match event:
                case {"id": str(key), "type": "gemini", "content": str()}:
                    replies[key] = event | {"timestamp": replies.get(key, event).get("timestamp")}
                case {"type": "user", "content": [{"text": str(text)}, *_]} if "</state_snapshot>" in text:
                    steps.message("compaction", text, Origin(event.get("timestamp"), subagent))
        for key, reply in replies.items():
            origin = Origin(reply.get("timestamp"), subagent, key)
            if reply["content"].strip():
                steps.message("assistant", reply["content"], origin)
            for call in reply.get("toolCalls", ()):
                steps.call(call["id"], self.tool_name(call["name"], "mcp_", "_"), call.get("args"), origin)
                if call.get("status") in ("success", "error", "cancelled"):
                    output = _output_of(call)
                    exited_badly = call["name"] == "run_shell_command" and BAD_EXIT.search(output[-300:])
                    steps.returned(call["id"], output, call["status"] != "success" or bool(exited_badly))
        return list(replies.values())

    def _check_replies(self, replies: list[Any]) -> None:
        """After a tool call it takes a stream that was cut for a whole reply. Only the counts are missing."""
        for reply in replies:
            self.reading.served_by(reply.get("model"))
        counted = [number(reply, "tokens", "output") > 0 for reply in replies]
        was_cut = any(counted) and not counted[-1] and not number(replies[-1], "tokens", "thoughts")
        if was_cut and self.reading.finished and (replies[-1]["content"] or not replies[-1].get("tokens")):
            self.reading.cut_short = True
            self.reading.fail("the stream of its last reply ended too soon")

    def _end_message(self) -> None:
        if self._pieces:
            self.reading.keep("".join(self._pieces), self._began)
        self._pieces, self._size = [], 0


def _output_of(call: Any) -> str:
    responses = (part.get("functionResponse", {}).get("response", {}) for part in call.get("result") or ())
    told = text_of([response.get("output") or response.get("error") for response in responses])
    return re.sub(
        r"^<untrusted_context>\n(Output: )?|(\nProcess Group PGID: \d+)?\n</untrusted_context>$", "", told
    )


def _tokens(counts: Any, *keys: str) -> Tokens:
    prompt, output, total, cached = (number(counts, key) for key in (*keys, "cached"))
    return Tokens(
        input=max(prompt - cached, 0),
        cached_input=cached,
        output=output,
        reasoning=max(total - prompt - output, 0),
    )
