"""Measures, by their `type`."""

from loopscore.measures.answer import AnswerMeasure
from loopscore.measures.base import Detail, Measure
from loopscore.measures.harbor import HarborVerifier
from loopscore.measures.judge import JudgeMeasure
from loopscore.measures.rule import RuleMeasure
from loopscore.measures.shell import ShellMeasure
from loopscore.plugins import PluginTable
from loopscore.records import Scored

MEASURES = PluginTable(
    "loopscore.measures",
    Measure,
    {
        "shell": ShellMeasure,
        "judge": JudgeMeasure,
        "answer": AnswerMeasure,
        "rule": RuleMeasure,
        "harbor": HarborVerifier,
    },
)


def details_of(scored: Scored, output: str) -> list[Detail]:
    """A stored measurement can be shown though its plug-in has gone."""
    return MEASURES.get(scored.result.type, Measure).details(scored.result, output)


def outcome_of(scored: Scored) -> str:
    """Such as "passed, 1" or "broken"."""
    return MEASURES.get(scored.result.type, Measure).outcome(scored)
