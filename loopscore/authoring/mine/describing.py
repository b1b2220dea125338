"""Have an agent reword a commit as a request. Each reply is stored at once, and never bought again."""

import os
import shlex
from dataclasses import dataclass

from loopscore.agents import ADAPTERS, preflight
from loopscore.agents.conversation import ask
from loopscore.agents.cost import cost_of
from loopscore.agents.job import Job
from loopscore.authoring.mine.tasks import Candidate
from loopscore.authoring.writing import rendered
from loopscore.environments.scratch import Scratch, scratch
from loopscore.errors import BadInput, RunError
from loopscore.figures import dollars, marked
from loopscore.files import cache_folder
from loopscore.git import start_history
from loopscore.plan.agents import plan_agent
from loopscore.plan.plan import Plan
from loopscore.records import Conversation
from loopscore.run.machine import Machine
from loopscore.spec.models import Agent
from loopscore.spec.variables import load_environment
from loopscore.store import writing
from loopscore.text import clipped, fingerprint, plain

SECONDS = 600
MOST_CHARACTERS = 40_000
TELLING_LENGTH = 20  # a shorter line of code may turn up in prose by chance


@dataclass(frozen=True)
class Description:
    text: str | None  # None: the commit's message stays
    note: str
    failed: bool = False


def describer(text: str) -> Agent:
    """From TYPE, TYPE:MODEL or a command line. Refuses one that could not start."""
    kind, _, model = text.replace("claudecode", "claude", 1).partition(":")
    if kind in ADAPTERS:
        agent = Agent.model_validate({"type": kind, "model": model or None})
    else:
        try:
            cmd, *args = (os.path.abspath(w) if os.path.isfile(w) else w for w in shlex.split(text))
        except ValueError:
            raise BadInput("--describe-with needs an agent type, or a command with closed quotes") from None
        agent = Agent.model_validate({"type": "command", "cmd": cmd, "args": args})
    try:
        preflight.check_settings(agent)
        preflight.check(agent, load_environment())
    except BadInput as error:
        raise BadInput(f"--describe-with: {str(error).partition(';')[0]}") from None
    return agent


def describe(plan: Plan, machine: Machine, agent: Agent, candidate: Candidate) -> Description:
    commit = candidate.commit
    parts = {
        "message": commit.request,
        "source": commit.patch(candidate.source),
        "tests": commit.patch(candidate.tests),
    }
    key = fingerprint([commit.hash, agent.model_dump(exclude_defaults=True)])
    stored = cache_folder() / "descriptions" / f"{commit.hash}-{key}.txt"
    price = "stored earlier"
    with scratch(stored.name) as live:  # another invocation waits here, and then finds the reply
        if not stored.exists():
            stored.parent.mkdir(parents=True, exist_ok=True)
            shown = {tag: clipped(text, MOST_CHARACTERS) for tag, text in parts.items()}
            try:
                reply = _ask(plan, machine, agent, rendered("mine/describe", parts=shown, mark=key), live)
            except RunError as error:
                return Description(None, machine.secrets.redact_text(str(error)), failed=True)
            with writing(stored, durable=True) as file:
                file.write(machine.secrets.redact_text(reply.answer).encode())
            cost = cost_of(reply.usage, agent, reply.model)
            price = marked(dollars(cost.dollars), cost.estimated) if cost else "cost unknown"
    text = plain(stored.read_text("utf-8")).replace("\\@", "@").strip()
    if not text or _gives_away(text, parts):
        fault = "quotes the fix" if text else "is empty"
        return Description(None, f"the reply {fault} ({price}); edit or delete {stored}")
    return Description(text, price)


def _ask(plan: Plan, machine: Machine, agent: Agent, prompt: str, live: Scratch) -> Conversation:
    setup, case = plan_agent(agent, plan.resolvers[0], ()), plan.cases[0]
    live.workspace.mkdir()
    start_history(live.workspace)
    workspace, access = machine.environment(case).open(live.workspace), machine.agent_access(case, setup)
    return ask(Job(setup.settings, [prompt], workspace, live.folder / "asking", machine.env, SECONDS, access))


def _gives_away(text: str, parts: dict[str, str]) -> bool:
    """One quoted line may be a signature that the tests need. Two are code."""
    added = {line[1:].strip() for line in parts["source"].splitlines() if line.startswith("+")}
    telling = (line for line in added if len(line) >= TELLING_LENGTH and line not in parts["tests"])
    return sum(line in text for line in telling) > 1
