"""The `loopscore` command."""

import importlib
import io
import sys

import click

from loopscore import __version__

COMMANDS = {
    "ablate": "Say which sections, skills and servers earn their place.",
    "clean": "Delete runs that no benchmark and no last report uses.",
    "comment": "Post results on the pull request.",
    "history": "List each past verdict with its date and commit.",
    "init": "Set up this folder, with a workflow for pull requests.",
    "mine": "Write a benchmark of proved tasks from a repository's history.",
    "plan": "Say what would run and why.",
    "questions": "Write a benchmark of questions about a codebase.",
    "report": "Rebuild the reports from stored runs.",
    "run": "Do what is missing, then report.",
    "scoreboard": "Show the last results of all benchmarks in one table.",
    "show": "Show one run, or list several.",
    "verify": "Prove the tasks against their solutions.",
    "why": "Say why stored runs did not pass.",
}


class LazyGroup(click.Group):
    """Each is in the module of its name, which is loaded only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # All are loaded for a name that is mistyped, so that click can suggest one.
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            self.add_command(getattr(importlib.import_module(f"loopscore.commands.{name}"), name))
        return super().get_command(ctx, cmd_name)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="loopscore")
def main() -> None:
    """make, for coding-agent benchmarks. FILE is a benchmark's path or name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a locale that is not UTF-8
