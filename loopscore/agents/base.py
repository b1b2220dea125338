"""What the runner needs of each type of agent: how to build its command, and how to read its output."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from loopscore.agents.faults import Trouble, diagnose
from loopscore.agents.job import Job
from loopscore.agents.login import Login, settings
from loopscore.agents.output import NewLines, parsed
from loopscore.agents.providers import ANY, VARIABLE_IN_SETTINGS, Provider
from loopscore.agents.reading import Reading
from loopscore.agents.skills import SkillRules
from loopscore.agents.steering import fence
from loopscore.environments.access import Access
from loopscore.environments.variables import matching
from loopscore.process import Exit, Log
from loopscore.spec.models import Agent
from loopscore.text import excerpt

SERVER_EXTRAS = ("cwd", "timeout", "tools")
LAST_WORDS = 1200  # bytes
CLOSING_SECONDS = 5  # a CLI that takes longer to exit after its last turn was waiting for something
# OpenCode gives no reason: it prints its help.
REJECTION = re.compile(
    r".*(unexpected argument|unknown (option|argument|--)|invalid values?\b|argument .* is invalid"
    r"|value is required|argument missing|cannot (be used|use both)|not enough arguments"
    r"|^opencode run \[message).*",
    re.I | re.M,
)


class Adapter:
    """One conversation with one CLI that prints JSON lines. An adapter starts no process."""

    package: ClassVar[str | None] = None  # on npm, which has its Linux build for containers
    instructions: ClassVar[str] = "AGENTS.md"
    skills: ClassVar[str] = ".agents/skills"
    other_instructions: ClassVar[tuple[str, ...]] = ()  # files that it reads as well
    spare_instructions: ClassVar[tuple[str, ...]] = ()  # those that it reads for want of `instructions`
    other_skills: ClassVar[tuple[str, ...]] = ()
    skill_rules: ClassVar[SkillRules | None] = None  # None: it takes any
    server_files: ClassVar[tuple[str, ...]] = ()  # where a workspace may declare MCP servers
    server_keys: ClassVar[tuple[str, ...]] = ()  # which of SERVER_EXTRAS it has
    hides_manual_skills: ClassVar[bool] = False  # from the model, for disable-model-invocation
    skill_mention: ClassVar[str] = r"(?!)"  # in a prompt, this loads a skill without a tool call
    subcommand: ClassVar[tuple[str, ...]] = ()
    required: ClassVar[Mapping[str, Any]] = {}  # options without which the output cannot be read
    refused: ClassVar[tuple[str, ...]] = ()  # options with which it cannot
    restricting: ClassVar[tuple[str, ...]] = ()  # options and settings that deny tools on purpose
    provider: ClassVar[Provider] = ANY  # the variables, logins and hosts that the seal lets through
    personal: ClassVar[tuple[str, ...]] = ()  # variables that would bring in the user's own set-up
    can_be_probed: ClassVar[bool] = True  # starting it with --version or with no prompt costs nothing
    reports_cost: ClassVar[bool] = True
    explains_failures: ClassVar[bool] = True  # one that exits without a word was then killed, or broke
    exiting_seconds: ClassVar[float] = 0  # from its last report of usage to its exit, if it says no more
    login_advice: ClassVar[str] = ""
    denial_advice = (
        "Remove the rule from the workspace's settings or, if it is meant, move it to agent.config."
    )

    def __init__(self, job: Job) -> None:
        self.job = job
        self.agent = job.agent
        self.users_env = {**job.env, **job.agent.env}
        self.env = {**matching(job.env, job.access.variables), **job.agent.env}
        self.admit({})
        self._temporary: Path | None = None
        self._written = [json.dumps(job.agent.config)]
        for variable in set(self.personal) - set(job.agent.env):
            self.env.pop(variable, None)
        self.state = job.scratch / "state"  # the one folder, beside the workspace, that the CLI may write
        self.reading = Reading()
        self.reading.seller = self.seller(self.env) or ""

    @classmethod
    def objection(cls, agent: Agent) -> str | None:
        """What is wrong with these settings for this CLI in particular."""
        return None

    @classmethod
    def would_lose(cls, agent: Agent, size_of: Callable[[str], int | None]) -> str | None:
        """What of the variant would not reach the model, in a workspace that has files of these sizes."""
        return None

    @classmethod
    def seller(cls, env: Mapping[str, str]) -> str | None:
        """Its provider in genai-prices, where it has prices of its own."""
        return None

    @classmethod
    def is_priced(cls, agent: Agent, listed: bool) -> bool | None:
        """Whether its runs will have a cost; `listed` if its model has a price. None: only a run can tell."""
        if listed:
            return True
        # "auto", or no model at all, only turns into one during the run.
        return None if cls.reports_cost or agent.model in (None, "auto") else False

    @staticmethod
    def verbatim(prompt: str) -> str:
        """The prompt, such that the CLI takes none of it for the name of a file to attach."""
        return prompt.replace("@", "\\@")

    def logins(self) -> list[Login]:
        return []

    def begin(self) -> None:
        """Before the first turn."""
        fence(self.job.workspace.folder)
        self._temporary = self.job.scratch / "tmp"
        self._temporary.mkdir()
        self.configure()

    def admit(self, stored: Mapping[str, str]) -> None:
        """Add the provider's variables: the user's, then those `stored` in the CLI's own settings."""
        self.env = self.provider.login_variables({**stored, **self.users_env}, self.agent.model) | self.env

    def sealed(self) -> tuple[Access, dict[str, str]]:
        """What the current turn may reach, and its variables."""
        written = "\n".join(self._written)
        named = VARIABLE_IN_SETTINGS.findall("\n".join([written, *self.agent.env.values()]))
        env = matching(self.users_env, named) | self.env | self.agent.env
        access = replace(self.job.access.writing(self.state), temporary=self._temporary)
        return self.provider.opening(access, env, self.agent, written), env | self.variables()

    def configure(self) -> None:
        """Write the CLI's settings under `state`, before the first turn."""

    def variables(self) -> dict[str, str]:
        """For the current turn."""
        return {}

    def defaults(self) -> dict[str, Any]:
        """Options that the benchmark may override."""
        return {}

    def resuming(self, session: str) -> dict[str, Any]:
        """Options for a follow-up."""
        return {"resume": session, "continue": None, "sessionId": None}

    def arguments(self) -> list[str]:
        """For the current turn."""
        resuming = self.resuming(self.reading.session) if self.reading.session else {}
        options = {"model": self.agent.model, **self.defaults(), **self.chosen, **self.required, **resuming}
        params = flags(self.agent.model_params, verbatim=True)
        return [*self.subcommand, *flags(options), *params, *self.agent.args]

    def stdin(self, prompt: str) -> str:
        return "" if any("{prompt}" in argument for argument in self.job.agent.args) else prompt

    def on_stdout(self, line: bytes) -> None:
        if line.startswith(b"{"):
            self.on_event(parsed(line))

    def streams(self, log: Log) -> list[tuple[NewLines, Callable[[bytes], None]]]:
        """The output that is read while the CLI runs, and what takes each line."""
        return [
            (NewLines(log.stdout), self.on_stdout),
            (NewLines(log.stderr), lambda line: self.on_stderr(line.decode(errors="replace").strip())),
        ]

    def on_event(self, event: Any) -> None:
        """A line of stdout, parsed."""

    def on_stderr(self, line: str) -> None:
        """A line of stderr."""

    def on_exit(self, log: Log, code: int | None) -> None:
        """The turn is over, and all its lines have been read."""

    def count(self) -> None:
        """Read the usage so far from `state`. Under a cap, this is asked while the CLI runs."""

    def on_end(self) -> None:
        """The conversation is over: read what else the CLI kept under `state`."""

    def lingers(self) -> bool:
        """Whether it has ended its turn, and stays only for a job that it left in the background."""
        return False

    def true_exit(self, ended: Exit, began: datetime | None) -> Exit:
        """A turn that the CLI says ended well did so then, whatever became of the process."""
        reading = self.reading
        if not reading.finished or (ended.code is None and not self.lingers()):
            return ended
        taken = (reading.finished_at - began).total_seconds() if reading.finished_at and began else None
        if taken is None or not 0 <= taken < ended.seconds - (0 if ended.code is None else CLOSING_SECONDS):
            taken = ended.seconds
        return replace(ended, code=0, seconds=taken, timed_out=False)

    def after_turn(self, prompt: str, code: int | None) -> None:
        """What follows from a turn for any CLI."""
        reading = self.reading
        for name in re.findall(self.skill_mention, prompt):
            if os.path.isdir(self.job.workspace.folder / self.skills / name):
                reading.mentioned.add(name)
        if code is None or (code and not reading.failure):
            reading.cut_short = True

    def can_resume(self) -> bool:
        return self.reading.spent and self.reading.session is not None

    def last_words(self, log: Log) -> str:
        return excerpt(log.stderr, LAST_WORDS).decode(errors="replace").strip() or log.tail(LAST_WORDS)

    def trouble_in(self, last_words: str) -> Trouble | None:
        """The outside cause for which it failed, if there is one."""
        if self.reading.trouble or self.reading.failure or self.reading.spent:
            return self.reading.trouble
        if rejection := REJECTION.search(last_words):
            return Trouble("options", rejection[0])
        cause = diagnose(last_words)
        return Trouble(cause, last_words) if cause else None

    def false_start(self, timed_out: bool) -> str | None:
        """How a CLI that reported no error failed to hold the conversation, if it did."""
        if not self.reading.spent and timed_out:
            return "had no reply from a model within the time limit. Check the provider, or raise timeout."
        if not self.reading.spent:
            return (
                "ended without asking a model. Check that the prompt does not start with one of its commands."
            )
        if not timed_out and self.reading.turn < len(self.job.prompts):
            return "named no session for the follow-up. Try another version of it."
        return None

    @property
    def chosen(self) -> dict[str, Any]:
        return {camel(key): value for key, value in self.agent.options.items()}

    def user_folder(self, variable: str, default: str = "") -> Path:
        return Path(self.users_env.get(variable) or Path(self.env.get("HOME") or Path.home(), default))

    def write(self, name: str, content: str | Mapping[str, Any]) -> str:
        path = self.state / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._written.append(content if isinstance(content, str) else json.dumps(content))
        path.write_text(self._written[-1])
        return str(path)

    def tool_name(self, name: str, prefix: str, separator: str) -> str:
        """`server/tool`, for a CLI that runs the two names together."""
        for server in sorted(self.servers, key=len, reverse=True):
            if name.startswith(start := f"{prefix}{server}{separator}"):
                return f"{server}/{name.removeprefix(start)}"
        return name

    def mcp_servers(self, local: Mapping[str, Any], remote: Mapping[str, Any]) -> dict[str, Any]:
        """The servers in the benchmark's own keys, with what this CLI needs added for each kind."""
        return {
            name: dict(remote if server.url else local)
            | server.model_dump(exclude_defaults=True, exclude={"type"})
            | ({"type": "sse"} if server.type == "sse" else {})
            for name, server in self.agent.mcp_servers.items()
        }

    @cached_property
    def servers(self) -> list[str]:
        """The names of the variant's MCP servers, and of the workspace's own."""
        declared = (
            settings(self.job.workspace.folder / name, "^mcp(Servers)?$") for name in self.server_files
        )
        groups = (group for file in declared for group in file.values() if isinstance(group, dict))
        own = (name for group in groups for name, server in group.items() if isinstance(server, dict))
        return list(dict.fromkeys((*self.agent.mcp_servers, *own)))

    def mcp_failed(self, servers: Collection[str], detail: Any = None) -> None:
        if not servers:
            return
        names, said = " or ".join(f'"{name}"' for name in servers), f": {detail}" if detail else ""
        advice = "Check that its command runs by hand, and that agent.inputs lists the files it needs."
        if set(servers).isdisjoint(self.agent.mcp_servers):
            advice = (
                "The workspace or a plug-in declares it. Mend it, or take its file out with setup.remove."
            )
        self.reading.spoil("mcp", f"the MCP server {names} did not start{said}. {advice}")

    def denied(self, tool: Any) -> None:
        """A run that ends on a denial, with nothing done, is an error unless the variant is about that."""
        agent = self.job.agent
        chosen = {camel(key) for key in (*agent.options, *agent.config, *agent.args)}
        if chosen.isdisjoint(self.restricting):
            self.reading.denial = (
                f"a permission rule denied a call of {tool}, and the agent did no more. {self.denial_advice}"
            )


def camel(key: str) -> str:
    return re.sub(r"-(\w)", lambda match: match[1].upper(), key.lstrip("-").partition("=")[0])


def flags(options: Mapping[str, Any], *, verbatim: bool = False) -> list[str]:
    """true is a bare flag, false is none, a list repeats the flag, and a map is JSON."""
    line = []
    for key, values in options.items():
        name = key if verbatim else re.sub(r"(?<=[a-z0-9])[A-Z]", lambda match: f"-{match[0].lower()}", key)
        for value in values if isinstance(values, list) else [values]:
            if value is True and not verbatim:
                line += [f"--{name}"]
            elif value is not None and (verbatim or value is not False):
                line += [f"--{name}", value if isinstance(value, str) else json.dumps(value)]
    return line
