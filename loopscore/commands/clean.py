"""`loopscore clean`."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import click

from loopscore.commands.options import Guarded, options, tell
from loopscore.environments.kept import trim
from loopscore.errors import DONE, INCOMPLETE
from loopscore.plan.choices import Choices
from loopscore.run.cleaning import delete, unused_runs
from loopscore.spec.discovery import benchmark_files, find
from loopscore.text import plural


@click.command(cls=Guarded)
@click.argument("files", nargs=-1, type=find)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options("model", "against")
def clean(files: tuple[Path, ...], yes: bool, **choices: Any) -> int:
    """Delete runs that no benchmark and no last report uses, after asking, and the kept prepared trees.

    Other runs made with --model or --against are kept if those options are given here too.
    """
    unused = unused_runs(files or benchmark_files(), Choices.of(choices))
    for folder, count in Counter(store.folder for store, _ in unused).items():
        tell(f"{os.path.relpath(folder)}: {plural(count, 'run')} that no benchmark uses")
    try:
        if (
            not unused
            or yes
            or click.confirm("Delete them? They cannot be brought back without paying again.")
        ):
            deleted = delete(unused)
            tell(f"Deleted {plural(deleted, 'run')}." if unused else "Every stored run is in use.")
            if sizes := trim(0):
                tell(f"Freed {plural(len(sizes), 'prepared tree')}, {sum(sizes) / 1e6:,.1f} MB.")
    except click.Abort:
        return INCOMPLETE
    return DONE
