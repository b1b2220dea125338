"""Sources of tasks, by the key that marks their entry under `tasks`."""

from loopscore.plugins import PluginTable
from loopscore.sources.base import TaskSource

SOURCES = PluginTable("loopscore.sources", TaskSource, {})
