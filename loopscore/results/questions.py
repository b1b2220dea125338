"""What a summary says of a benchmark of questions: the hard ones apart, and whether it can show a gain."""

from collections.abc import Callable, Collection

from loopscore.results.models import Figures, Summary
from loopscore.text import plural

NEARLY_ALL = 0.9


def mark_questions(
    summary: Summary, hard: Collection[str], figures_over: Callable[[str, Collection[str]], Figures]
) -> None:
    questions = [task for task in summary.tasks if any(each.answer for each in task.variants.values())]
    for task in summary.tasks:
        task.hard = task.name in hard
    for variant in summary.variants if hard else ():
        asked = [task for task in questions if variant.name in task.variants]
        if names := [task.name for task in asked if task.hard]:
            variant.hard = figures_over(variant.name, names)
        if names := [task.name for task in asked if not task.hard]:
            variant.easy = figures_over(variant.name, names)
    if len(questions) == len(summary.tasks) and (sentence := _ceiling(summary)):
        summary.ceiling = sentence
        summary.headline.insert(0, sentence)


def _ceiling(summary: Summary) -> str | None:
    """None once a difference in the answers is shown: that is then the news."""
    if summary.verdict in ("better", "worse") or len({found.baseline for found in summary.comparisons}) != 1:
        return None
    control = next((each for each in summary.variants if each.name == summary.comparisons[0].baseline), None)
    if not control or control.errors or control.pending or (control.pass_rate or 0) < NEARLY_ALL:
        return None
    return (
        f"{control.name} already passes {control.passed:,} of {plural(control.runs, 'run')}, so these "
        "questions leave little room for better answers: compare tokens, cost and time."
    )
