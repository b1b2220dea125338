"""What an environment is: where a run's commands are carried out, and what they can reach there."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from loopscore.environments.changes import Tree
from loopscore.environments.images import Image
from loopscore.environments.layers import Recipe
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import Shell
from loopscore.environments.workspace import Workspace
from loopscore.git import start_history
from loopscore.spec.models import EnvironmentBlock


class Environment(EnvironmentBlock):
    """A subclass's fields are the keys of its `environment` block. Most only need an `open` of their own."""

    confines: ClassVar[bool] = True  # whether its workspaces keep to a command's Access

    def unavailable(self) -> str | None:
        """Why it cannot be used on this machine."""
        return None

    def open(self, folder: Path, image: Image | None = None) -> Workspace:
        return Workspace(folder, image)

    def prepare(self, recipe: Recipe, env: Mapping[str, str], destination: Path) -> Image:
        """Build the tree that a recipe's runs start from."""
        # Built under a name that is the same each time, then moved: an absolute path that the commands
        # wrote leads to the run's own workspace in the sandbox, and is rewritten without it.
        with scratch(recipe.key) as site:
            folder = site.workspace
            folder.mkdir()
            if checkout := recipe.checkout:
                checkout.export(folder)
            for overlay in (*recipe.overlays, recipe.context):
                overlay.apply(folder)
            if checkout:
                start_history(folder)
            given, started = set(Tree(folder).entries), time.monotonic()
            private_paths = Shell(self.open(folder), env).run_all("prepare", recipe.prepare)
            seconds = time.monotonic() - started
            folder.rename(destination)
        if not recipe.prepare:
            return Image(Tree(destination), given)
        return Image(Tree(destination), given, seconds, folder, private_paths)
