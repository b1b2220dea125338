"""Sources of tasks, by the key that marks their entry under `tasks`."""

from loopscore.plugins import PluginTable
from loopscore.sources.base import TaskSource
from loopscore.sources.harbor import Harbor
from loopscore.sources.include import Include
from loopscore.sources.skill_evals import SkillEvals

SOURCES = PluginTable(
    "loopscore.sources", TaskSource, {"harbor": Harbor, "include": Include, "skillEvals": SkillEvals}
)
