"""Collect what an agent did, in one form for every CLI and in bounded memory."""

import contextlib
import json
import re
from collections import Counter
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from loopscore.records import Step, Tokens, Transcript
from loopscore.text import clipped, map_text

ANSWER_LIMIT = 200_000
STEP_LIMIT = 10_000
TRANSCRIPT_LIMIT = 4_000_000
OUTPUTS_LIMIT = 4_000_000  # past this, each output is cut to NAME_LIMIT
NAME_LIMIT = 200
MOST_NAMES = 1000
SKILL_FILE = re.compile(r"skills/([^/\s\"']{1,100})/SKILL\.md")
SKILL_TOOLS = ("skill", "Skill", "activate_skill")
SHELL_TOOLS = ("bash", "Bash", "Monitor", "powershell", "run_shell_command", "command_execution")


class Origin(NamedTuple):
    """Where a step came from, as the CLI's event has it."""

    time: Any = None
    subagent: Any = None
    request: object = None  # the key under which its tokens are counted


def moment(stamp: Any) -> datetime | None:
    """From ISO text, or from milliseconds."""
    with contextlib.suppress(TypeError, ValueError, OverflowError, OSError):
        if not isinstance(stamp, str):
            return datetime.fromtimestamp(stamp / 1000, UTC)
        time = datetime.fromisoformat(stamp)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def text_of(content: Any) -> str:
    """A tool's result, which may be a list of parts such as text and pictures."""
    match content:
        case None:
            return ""
        case str(text) | {"text": str(text)}:
            return text
        case list(parts):
            return "\n".join(map(text_of, parts))
        case {"type": "image" | "input_image" | "audio" | "document" as kind}:
            return f"[{kind}]"
    return json.dumps(content, ensure_ascii=False)


class Steps:
    def __init__(self) -> None:
        self.kept: list[Step] = []
        self.whole = True
        self.clock: datetime | None = None  # for steps to which the CLI gives no time
        self.tool_calls: Counter[str] = Counter()
        self.failed_calls: Counter[str] = Counter()
        self.skills: Counter[str] = Counter()  # by name or by folder
        self.characters: Counter[str] = Counter()  # by kind of step
        self.unanswered: dict[object, tuple[Step, str | None]] = {}  # calls, each with the skill it asks for
        self.first_of: dict[object, Step] = {}  # by request
        self._size = self._output_size = 0

    def message(self, kind: Literal["user", "assistant", "compaction"], text: str, origin: Origin) -> Step:
        self.characters[kind] += len(text)
        return self._add(Step(kind=kind, text=clipped(text, ANSWER_LIMIT)), origin)

    def call(self, key: object, tool: str, arguments: Any, origin: Origin, *, shell: bool = False) -> None:
        """`key` is what its result will come under. `shell`: any `command` argument is a shell command."""
        arguments = map_text(arguments, lambda key, text: clipped(text, _limit_of(key)))
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        step = Step(kind="tool", text=clipped(text, 2 * ANSWER_LIMIT), tool=clipped(tool, NAME_LIMIT))
        skill: str | None = None
        match arguments:
            case {"command": str(command)} if shell or tool in SHELL_TOOLS:
                step.command = command
            case {"skill": str(name)} | {"name": str(name)} if tool in SKILL_TOOLS:
                _tally(self.skills, skill := name)
        for folder in SKILL_FILE.findall(text[:STEP_LIMIT]):
            _tally(self.skills, folder)
        _tally(self.tool_calls, tool)
        self.characters["tool"] += len(text)
        self._add(step, origin)
        if len(self.unanswered) < MOST_NAMES:
            self.unanswered[key] = (step, skill)

    def printed(self, key: object, output: Any) -> None:
        """What a call has put out so far, in case it never returns."""
        if key in self.unanswered:
            limit = STEP_LIMIT if self._output_size < OUTPUTS_LIMIT else NAME_LIMIT
            self.unanswered[key][0].output = clipped(text_of(output), limit)

    def returned(self, key: object, output: Any, failed: bool | None) -> None:
        if key not in self.unanswered:
            return
        self.printed(key, output)
        step, skill = self.unanswered.pop(key)
        step.failed = failed
        self._output_size += len(step.output or "")
        if failed:
            _tally(self.failed_calls, str(step.tool))
        if failed and skill:
            self.skills -= Counter([skill])

    def count_under(self, request: object, key: object) -> None:
        """For a request whose key only comes with its tokens, after its steps."""
        if request in self.first_of:
            self.first_of[key] = self.first_of.pop(request)

    def prompts(self) -> "Steps":
        """A new collection, with only what the user said."""
        steps = Steps()
        for step in self.kept:
            if step.kind == "user":
                steps.message("user", step.text, Origin()).time = step.time
        return steps

    def sort(self) -> None:
        self.kept.sort(key=lambda step: step.time or datetime.min.replace(tzinfo=UTC))

    def transcript(self, tokens: dict[object, Tokens]) -> Transcript:
        for request, step in self.first_of.items():
            if request in tokens and tokens[request].total:
                step.tokens = tokens[request]
        return Transcript(steps=self.kept, whole=self.whole)

    def _add(self, step: Step, origin: Origin) -> Step:
        step.time = moment(origin.time) or self.clock
        step.subagent = clipped(origin.subagent, NAME_LIMIT) if isinstance(origin.subagent, str) else None
        if self._size <= TRANSCRIPT_LIMIT:
            self.kept.append(step)
            if origin.request is not None:
                self.first_of.setdefault(origin.request, step)
            self._size += len(step.text) + NAME_LIMIT
        elif self.whole:
            self.whole = False
            self.kept.append(
                Step(kind="assistant", text="[the remaining steps are left out]", time=step.time)
            )
        return step


def _limit_of(argument: str) -> int:
    """Rules look for words anywhere in a command."""
    return ANSWER_LIMIT if argument == "command" else STEP_LIMIT


def _tally(counts: Counter[str], name: str) -> None:
    name = clipped(name, NAME_LIMIT)
    if name in counts or len(counts) < MOST_NAMES:
        counts[name] += 1
