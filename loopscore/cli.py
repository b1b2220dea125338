"""The `loopscore` command."""

import importlib
import io
import sys

import click

from loopscore import __version__

COMMANDS = (
    *("ablate", "clean", "comment", "history", "init", "mine", "plan"),
    *("questions", "report", "run", "scoreboard", "show", "verify", "why"),
)


class LazyGroup(click.Group):
    """Each is in the module of its name, which is loaded only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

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
