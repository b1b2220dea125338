"""How a conversation ended: as something to score, or as an error."""

import re

from loopscore.agents.base import Adapter
from loopscore.agents.faults import DOUBTFUL, Trouble, mishap
from loopscore.agents.job import AgentError, Outcome
from loopscore.agents.skills import name_of
from loopscore.process import Exit, Log
from loopscore.records import AgentStatus, Conversation

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
STOPPED = ("start", "login", "outage", "request", "mcp", "network")  # what the seal can bring about
ADVICE = {
    "login": "is not logged in. {login}",
    "rate_limit": "hit a rate limit or quota. Run again later, or lower options.parallel.",
    "outage": "got no answer from its model. Check the network and the provider, then run again.",
    "model": "asked for a model that its provider does not have. Correct agent.model.",
    "request": "was turned down by its provider, as for a spending limit. Mend that, then run again.",
    "options": "rejected its command line. Correct the agent's args or options.",
}


def conclude(
    adapter: Adapter, ended: Exit, logs: list[Log], waited_on: Trouble | None, stop: str | None = None
) -> Outcome:
    """Raises AgentError unless the ending was the agent's own doing.

    `ended` has the last turn's code and the seconds of all. `waited_on` is what the CLI was stopped for, or
    lost its time to. `stop` says that it reached the most that a run may cost.
    """
    reading, name = adapter.reading, adapter.job.agent.executable
    stopped = ended.timed_out or stop is not None
    failed = not stopped and (ended.code != 0 or reading.failure is not None)
    said = (reading.failure or COLOUR.sub("", adapter.last_words(logs[-1]))) if failed else ""
    crash = f"{name} exited with code {ended.code}: {said}".removesuffix(": ") if failed else None
    status: AgentStatus = "timeout" if stopped else "crashed" if failed else "completed"
    outcome = _outcome(adapter, status, ended.seconds, stop or crash, logs)
    outcome.conversation.overspent = stop is not None
    usage = outcome.conversation.usage if reading.spent else None
    trouble = reading.fatal or _advised(adapter, waited_on)
    if not trouble and failed:
        trouble = _trouble_of_failure(adapter, ended, said)
    elif not trouble and ended.timed_out and (met := mishap(ended, "")):
        trouble = Trouble(met.cause, f"{name} {met.message}, and timed out")
    elif not trouble and (problem := adapter.false_start(stopped)):
        trouble = Trouble("start", f"{name} {problem}")
    obstacle = (
        adapter.job.workspace.obstacle(f"{said}\n{trouble and trouble.message}")
        if trouble or failed
        else None
    )
    if trouble:
        message = (
            f"{obstacle}\n{trouble.message}" if obstacle and trouble.cause in STOPPED else trouble.message
        )
        raise AgentError(trouble.cause, message, usage, outcome if trouble.cause in DOUBTFUL else None)
    if failed and not reading.spent and reading.turn == 1:
        # After a CLI's own report that no model answered, changed files are not an agent's work.
        message = f"{obstacle}\n{crash}" if obstacle else f"{crash}\nCheck the agent's cmd, args and model."
        raise AgentError("start", message, outcome=None if reading.failure else outcome)
    if reading.denial and status == "completed":
        raise AgentError("options", reading.denial, usage, outcome)
    return outcome


def _trouble_of_failure(adapter: Adapter, ended: Exit, said: str) -> Trouble | None:
    reading, name = adapter.reading, adapter.job.agent.executable
    if fault := said and adapter.job.workspace.fault(said):
        return Trouble("other", fault)
    met = mishap(ended, said)
    if met and met.cause == "machine":
        return Trouble(met.cause, f"{name} {met.message}")
    if outside := adapter.trouble_in(said):
        return _advised(adapter, outside)
    if met:
        return Trouble(met.cause, f"{name} {met.message}")
    if reading.spent and adapter.explains_failures and not reading.failure:
        return Trouble("machine", f"{name} exited with code {ended.code} and gave no reason: {said}")
    return None


def _advised(adapter: Adapter, trouble: Trouble | None) -> Trouble | None:
    if trouble is None:
        return None
    has_answered = trouble.cause == "model" and adapter.reading.spent  # so it exists
    cause = "outage" if has_answered else trouble.cause
    advice = ADVICE[cause].format(login=adapter.login_advice)
    return Trouble(cause, f"{adapter.job.agent.executable} {advice} It said: {trouble.message}")


def _outcome(
    adapter: Adapter, status: AgentStatus, seconds: float, message: str | None, logs: list[Log]
) -> Outcome:
    reading, steps = adapter.reading, adapter.reading.steps
    usage = reading.usage()
    replies = reading.served or {model: tokens.total for model, tokens in usage.by_model.items()}
    skills = _skills_opened(adapter)
    conversation = Conversation(
        status=status,
        seconds=seconds,
        usage=usage,
        answer=reading.answer,
        model=max(replies, key=replies.__getitem__, default=adapter.job.agent.model),
        message=message,
        tool_calls=steps.tool_calls,
        failed_calls=steps.failed_calls,
        skills_opened=sorted(skills) if steps.whole or steps.tool_calls else None,
        skill_folders=sorted(set(skills.values())),
    )
    tokens = {request: tokens for request, (_, tokens) in reading.requests.items()}
    return Outcome(conversation, steps.transcript(tokens), logs)


def _skills_opened(adapter: Adapter) -> dict[str, str]:
    """The name and folder of each. Some CLIs call a skill by the one, and some by the other."""
    opened, workspace = (
        {*adapter.reading.steps.skills, *adapter.reading.mentioned},
        adapter.job.workspace.folder,
    )
    homes = (adapter.skills, *adapter.other_skills) if opened else ()
    found = {}
    for folder in (folder for home in homes for folder in workspace.glob(f"{home}/*")):
        name = name_of(folder)
        if known_as := opened & {name, name.replace(" ", "-"), folder.name}:
            found[name] = folder.name
            opened -= known_as
    return found | {name: name for name in opened}
