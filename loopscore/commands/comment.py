"""`loopscore comment`."""

from pathlib import Path

import click

from loopscore.commands.options import Guarded
from loopscore.spec.discovery import find


@click.command(cls=Guarded)
@click.argument("files", nargs=-1, required=True, type=find)
def comment(files: tuple[Path, ...]) -> int:
    """Post results on the pull request. FILES are benchmarks, or their summary.json files."""
    from loopscore import github  # its HTTP library is slow to load

    return github.comment(files)
