"""Adapters, by an agent's `type`."""

from loopscore.agents.base import Adapter
from loopscore.agents.claude import Claude
from loopscore.agents.codex import Codex
from loopscore.agents.command import Command
from loopscore.agents.copilot import Copilot
from loopscore.agents.gemini import Gemini
from loopscore.agents.opencode import OpenCode
from loopscore.plugins import PluginTable
from loopscore.spec.models import Agent

ADAPTERS = PluginTable(
    "loopscore.agents",
    Adapter,
    {
        "copilot": Copilot,
        "gemini": Gemini,
        "opencode": OpenCode,
        "claude": Claude,
        "codex": Codex,
        "command": Command,
    },
)


def adapter_for(agent: Agent) -> type[Adapter]:
    return ADAPTERS[str(agent.type)]
