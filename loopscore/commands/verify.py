"""`loopscore verify`."""

from pathlib import Path
from typing import Any

import click

from loopscore import api
from loopscore.commands.options import FILE, Guarded, options, tell
from loopscore.errors import DONE, INCOMPLETE


@click.command(cls=Guarded)
@FILE
@options("variant", "task", "jobs", "sandbox")
def verify(file: Path, **choices: Any) -> int:
    """Prove the tasks against their solutions. Costs nothing."""
    verdicts = []
    for proof in api.verify(file, **choices):
        verdicts.append(proof.verdict)
        tell(
            f"{proof.verdict:9}{proof.task}: {proof.reason}",
            *(f"    {line}" for line in proof.output.splitlines()),
            *(f"    {warning}" for warning in proof.warnings),
        )
    tell(f"{verdicts.count('proved')} of {len(verdicts)} tasks proved.")
    return INCOMPLETE if "faulty" in verdicts else DONE
