"""The `loopscore` command."""

import click

from loopscore import __version__
from loopscore.commands.ablate import ablate
from loopscore.commands.clean import clean
from loopscore.commands.comment import comment
from loopscore.commands.history import history
from loopscore.commands.init import init
from loopscore.commands.mine import mine
from loopscore.commands.plan import plan
from loopscore.commands.questions import questions
from loopscore.commands.report import report
from loopscore.commands.run import run
from loopscore.commands.scoreboard import scoreboard
from loopscore.commands.show import show
from loopscore.commands.verify import verify
from loopscore.commands.why import why


@click.group(
    commands=[
        run,
        plan,
        report,
        show,
        why,
        history,
        ablate,
        verify,
        scoreboard,
        clean,
        init,
        questions,
        mine,
        comment,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="loopscore")
def main() -> None:
    """make, for coding-agent benchmarks. FILE is a benchmark's path or name."""
