"""Fill in the parts of an agent's settings that differ from run to run."""

import re
from typing import Any

from loopscore.agents.job import Job
from loopscore.agents.output import small_file
from loopscore.spec.models import Agent, McpServer

PLACEHOLDER = re.compile(r"\{(prompt|workspacePath|requirementsContent|requirementsFile|model|repeat)\}")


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
            return item.model_copy(update=fill(dict(item)))
        if isinstance(item, dict):
            return {key: fill(part) for key, part in item.items()}
        if isinstance(item, list):
            return [fill(part) for part in item]
        return PLACEHOLDER.sub(value, item) if isinstance(item, str) else item

    keys = ("args", "options", "model_params", "env", "mcp_servers")
    return job.agent.model_copy(update={key: fill(getattr(job.agent, key)) for key in keys})
