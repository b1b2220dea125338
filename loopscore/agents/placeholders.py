"""Fill in the parts of an agent's settings that differ from run to run."""

import re
from collections.abc import Mapping
from typing import Any

from loopscore.agents.job import Job
from loopscore.agents.output import small_file
from loopscore.spec.models import Agent, McpServer
from loopscore.text import map_text

PLACEHOLDER = re.compile(r"\{(prompt|workspacePath|requirementsContent|requirementsFile|model|repeat)\}")

WITH_DEFAULT = re.compile(r"\$\{(\w+):-([^${}]*)\}")  # as a .mcp.json may have


def filled(job: Job, prompt: str) -> Agent:
    """The agent with its placeholders replaced, in one pass so that none in the prompt itself is."""
    requirements = job.workspace.folder / "requirements.md"

    def value(match: re.Match[str]) -> str:
        if match[1] == "requirementsContent":
            content = small_file(requirements)
            return prompt if content is None else content.decode(errors="replace")
        known = {
            "prompt": prompt,
            "workspacePath": job.workspace.path,
            "requirementsFile": job.workspace.path / requirements.name,
        }
        return str((known | {"model": job.agent.model or "", "repeat": job.repeat})[match[1]])

    def fill(item: Any) -> Any:
        if isinstance(item, McpServer):
            return item.model_copy(update=fill(_defaulted(item, {**job.env, **job.agent.env})))
        if isinstance(item, dict):
            return {key: fill(part) for key, part in item.items()}
        if isinstance(item, list):
            return [fill(part) for part in item]
        return PLACEHOLDER.sub(value, item) if isinstance(item, str) else item

    keys = ("args", "options", "model_params", "env", "mcp_servers")
    return job.agent.model_copy(update={key: fill(getattr(job.agent, key)) for key in keys})


def _defaulted(server: McpServer, env: Mapping[str, str]) -> dict[str, Any]:
    """Only some CLIs fill these in. A shell that is given a script does so itself."""
    fields = server.model_dump(exclude={"args"} if "-c" in server.args else set())
    known = map_text(
        fields, lambda _, text: WITH_DEFAULT.sub(lambda match: env.get(match[1]) or match[2], text)
    )
    return dict(server) | dict(known)
