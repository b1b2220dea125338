"""What can be known about an agent before it is paid for."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from loopscore.agents import adapter_for
from loopscore.agents.base import REJECTION, SERVER_EXTRAS, camel
from loopscore.agents.job import AgentSetup, Job
from loopscore.environments.access import Access
from loopscore.environments.workspace import Workspace
from loopscore.errors import BadInput
from loopscore.spec.models import Agent
from loopscore.spec.variables import is_not_set

PROBE_SECONDS = 60


def context_files(agent: Agent) -> dict[str, str]:
    """Where in the workspace the instructions and skills go, and where each comes from."""
    adapter = adapter_for(agent)
    files = {f"{adapter.skills}/{Path(skill).name}": skill for skill in agent.skills}
    return files | ({adapter.instructions: agent.instructions} if agent.instructions else {})


def check_settings(agent: Agent) -> None:
    """Refuse what is wrong whichever version of the CLI is installed."""
    adapter = adapter_for(agent)
    if objection := adapter.objection(agent):
        raise BadInput(objection)
    words = (argument.partition("=")[0] for argument in agent.args)
    flagged = [
        word for word in words if word.startswith("--") and word != "--prompt"
    ]  # as in --prompt {prompt}
    for key in (*agent.options, *agent.model_params, *flagged):
        name, value = camel(key), agent.options.get(key, True)
        needed = adapter.required.get(name)
        # A switch that the adapter needs stays on, whatever is asked.
        differs = isinstance(needed, str) and (value != needed or key not in agent.options)
        if differs or (name in adapter.refused and value is not False):
            raise BadInput(f'"{key}" would keep loopscore from following what {agent.type} does; remove it')
    for name, server in agent.mcp_servers.items():
        if bool(server.command) == bool(server.url):
            raise BadInput(f'"{name}" under mcpServers needs either a command or a url')
        if (server.args or server.env) if server.url else server.headers:
            raise BadInput(
                f'"{name}" under mcpServers mixes keys: args and env go with command, headers with url'
            )
        for key in server.model_dump(exclude_defaults=True, include=set(SERVER_EXTRAS)):
            if key not in adapter.server_keys:
                raise BadInput(f'"{key}" of the server "{name}" would not reach {agent.type}; remove it')
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise BadInput(
                f'"{name}" becomes part of tool names, so it may hold only letters, digits, - and _'
            )
    names = [Path(skill).name for skill in agent.skills]
    for skill in agent.skills:
        if os.path.exists(skill) and not Path(skill, "SKILL.md").is_file():
            raise BadInput(f'"{Path(skill).name}" is not a skill: a skill is a folder with a SKILL.md in it')
        if names.count(Path(skill).name) > 1:
            raise BadInput(f'"{Path(skill).name}" is the name of two skills; rename one of the folders')


def check_ready(agent: AgentSetup, env: Mapping[str, str]) -> None:
    if agent.unset_secrets:
        raise BadInput(is_not_set(agent.unset_secrets[0]))
    check(agent.settings, env)


def check(agent: Agent, env: Mapping[str, str]) -> None:
    """Refuse a CLI that is not installed, and options that it rejects."""
    name = agent.executable
    in_workspace = os.sep in name and not os.path.isabs(name)
    if not in_workspace and not shutil.which(name, path={**env, **agent.env}.get("PATH")):
        raise BadInput(
            f'"{name}" is not installed or not executable; install it, or set agent.cmd to its path'
        )
    if in_workspace or not adapter_for(agent).can_be_probed:
        return
    # OpenCode's `command` is a prompt of its own, and would be paid for.
    options = {key: value for key, value in agent.options.items() if key != "command"}
    bare = agent.model_copy(update={"args": [], "mcp_servers": {}, "options": {}, "model_params": {}})
    given = {"options": options, "model_params": agent.model_params}
    if not any(given.values()) or not (together := _rejection(bare.model_copy(update=given), env)):
        return
    for group, entries in given.items():
        for key, value in entries.items():
            if reason := _rejection(bare.model_copy(update={group: {key: value}}), env):
                raise BadInput(
                    f'"{key}" is rejected by the installed {name}; see its --help. It said: {reason}'
                )
    raise BadInput(f'"options" are rejected together by the installed {name}. It said: {together}')


def version(agent: Agent, env: Mapping[str, str]) -> str | None:
    if not adapter_for(agent).can_be_probed:
        return None
    found = re.search(r"\d+\.\d+[\w.+-]*\w|\d+\.\d", _probe(agent, env, ["--version"]).stdout)
    return found[0] if found else None


def _rejection(agent: Agent, env: Mapping[str, str]) -> str | None:
    """With an empty prompt each CLI checks its command line, and then stops."""
    found = REJECTION.search(_probe(agent, env).stderr)
    return found[0].strip() if found else None


def _probe(
    agent: Agent, env: Mapping[str, str], arguments: list[str] | None = None
) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        access = Access(variables=("*",))  # no model runs, and a wrapper may need any of them
        adapter = adapter_for(agent)(
            Job(agent, [], Workspace(Path(folder)), Path(folder), env, PROBE_SECONDS, access)
        )
        adapter.configure()
        argv = [agent.executable, *(arguments or adapter.arguments())]
        try:
            return subprocess.run(
                argv,
                cwd=folder,
                env=adapter.env | adapter.variables(),
                input="",
                capture_output=True,
                errors="replace",
                timeout=PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return subprocess.CompletedProcess(argv, 1, "", "")
