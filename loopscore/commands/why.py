"""`loopscore why`: the runs that did not pass, by cause and variant."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.commands.options import FILE, Guarded, options, tell
from loopscore.results.rows import SCORED, Result
from loopscore.results.why import Contrast, RunGroup, why_of
from loopscore.text import one_line, plural


@click.command(cls=Guarded)
@FILE
@options("variant", "task", "runs", "model", "against")
def why(file: Path, **choices: Any) -> None:
    """Say why stored runs did not pass. Costs nothing."""
    runs = api.explained(file, **choices)
    found = why_of(runs)
    tell(*_counts(runs))
    sections = {
        "Causes (a run can have several)": _findings(found.causes),
        "Tests that fail most": _findings(found.tests),
        "What passing runs did that failing runs did not": _contrasts(found.contrasts),
        "Passed, but flagged": _findings(found.flagged),
    }
    for heading, lines in sections.items():
        if shown := list(lines):
            tell("", heading, *shown)
    if findings := [*found.causes, *found.flagged]:
        same_runs = [f"--{key}={choices[key]}" for key in ("runs", "model", "against") if choices[key]]
        command = ["loopscore", "show", os.path.relpath(file), findings[0].example, *same_runs]
        tell("", f"To open a run: {shlex.join(command)}")


def _counts(runs: Sequence[Result]) -> Iterator[str]:
    for variant in dict.fromkeys(run.variant for run in runs):
        own = [run for run in runs if run.variant == variant]
        passed = [run.passed for run in own if run.status in SCORED]
        unscored = len(own) - len(passed)
        rest = f"; {unscored:,} more pending or in error, which `loopscore run` takes up" if unscored else ""
        scored, failed = plural(len(passed), "scored run"), passed.count(False)
        outcome = f"{failed:,} of {scored} did not pass" if failed else f"{scored} passed"
        yield f"{variant}: {outcome}{rest}."


def _findings(findings: Sequence[RunGroup]) -> Iterator[str]:
    variants = [variant for finding in findings for variant in finding.runs]
    width = max(map(len, variants), default=0)
    for finding in findings:
        yield f"  {one_line(finding.task or finding.name)}: {one_line(finding.title, 200)}"
        for variant, labels in finding.runs.items():
            yield f"    {variant:{width}}  {len(labels):4,}  {labels[0]}{' …' if labels[1:] else ''}"


def _contrasts(contrasts: Sequence[Contrast]) -> Iterator[str]:
    for contrast in contrasts:
        yield f"  {contrast.task}: {one_line(contrast.sentence)}"
        yield f"    compare {contrast.example} with {contrast.counterexample}"
