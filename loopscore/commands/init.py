"""`loopscore init`."""

from pathlib import Path

import click

from loopscore.authoring.init import initialize
from loopscore.commands.options import Guarded, tell


@click.command(cls=Guarded)
def init() -> None:
    """Set up this folder with examples. Overwrites nothing."""
    for line in initialize(Path()):
        tell(line)
