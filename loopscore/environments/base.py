"""What an environment is: where a run's commands are carried out, and what they can reach there."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from loopscore.environments.changes import Tree
from loopscore.environments.images import Image, digest_of
from loopscore.environments.layers import Recipe
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import Shell
from loopscore.environments.workspace import Workspace
from loopscore.files import move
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

    def passing_files(self, env: Mapping[str, str]) -> tuple[str, ...]:
        """The starts of the paths, outside the workspace, that only hold downloads."""
        return ()

    def prepare(self, recipe: Recipe, env: Mapping[str, str], destination: Path) -> Image:
        """Build the tree that a recipe's runs start from, without its instructions and skills."""
        # Built under a name that is the same each time, then moved: an absolute path that the commands
        # wrote leads to the run's own workspace in the sandbox, and is rewritten without it.
        with scratch(recipe.key) as site:
            folder, outside = site.workspace, destination.with_name("outside")
            folder.mkdir()
            site.outside.mkdir()
            if checkout := recipe.checkout:
                checkout.export(folder)
            for overlay in recipe.overlays:
                overlay.apply(folder)
            if checkout:
                start_history(folder)
            given, started = Tree(folder).entries if recipe.prepare else {}, time.monotonic()
            with contextlib.closing(self.open(folder)) as workspace:
                private_paths = Shell(workspace, env).run_all("prepare", recipe.prepare)
            seconds = time.monotonic() - started
            move(folder, destination)
            move(site.outside, outside)
        tree, installed = Tree(destination), Tree(outside)
        if not recipe.prepare:
            return Image(tree, installed, tree.entries)
        made = (path for path, new in tree.entries.items() if path not in given or given[path][:3] != new[:3])
        passing = self.passing_files(env)
        lasting = (path for path in installed.entries if not path.startswith(passing))
        files = [*((tree, path) for path in sorted(made)), *((installed, path) for path in sorted(lasting))]
        return Image(tree, installed, set(given), seconds, folder, private_paths, digest_of(files))
