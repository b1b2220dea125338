"""What an environment is: where a run's commands are carried out, and what they can reach there."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from loopscore.environments.changes import Tree
from loopscore.environments.images import Image, digest_of
from loopscore.environments.layers import Overlay, Recipe
from loopscore.environments.scratch import scratch
from loopscore.environments.shell import Shell
from loopscore.environments.workspace import Workspace
from loopscore.files import move
from loopscore.git import start_history
from loopscore.spec.models import EnvironmentBlock

IMAGE = "the image "  # and its name, among the programs that a run records


class Environment(EnvironmentBlock):
    """A subclass's fields are the keys of its `environment` block. Most only need an `open` of their own."""

    confines: ClassVar[bool] = True  # whether its workspaces keep to a command's Access
    has_own_system: ClassVar[bool] = False  # it shows none of this machine's programs, unless asked to

    def unavailable(self) -> str | None:
        """Why it cannot be used on this machine."""
        return None

    def open(self, folder: Path, image: Image | None = None) -> Workspace:
        return Workspace(folder, image)

    def passing_files(self, env: Mapping[str, str]) -> tuple[str, ...]:
        """The starts of the paths, outside the workspace, that only hold downloads."""
        return ()

    def versions(self, system: Overlay) -> dict[str, str]:
        """Of what its system is made from, as far as this machine has that. A change redoes the runs."""
        return {}

    def system_of(self, recipe: Recipe, env: Mapping[str, str]) -> str:
        """Make its own system ready. Returns a text that changes when that does."""
        return ""

    def still_has(self, image: Image) -> bool:
        """Whether a kept tree is whole, as far as it lies elsewhere than in its folders."""
        return True

    def lay_down(self, recipe: Recipe, folder: Path) -> None:
        if recipe.checkout:
            recipe.checkout.export(folder)
        for overlay in recipe.overlays:
            overlay.apply(folder)
        if recipe.checkout:
            start_history(folder)

    def prepare(self, recipe: Recipe, env: Mapping[str, str], destination: Path) -> Image:
        """Build the tree that a recipe's runs start from, without its instructions and skills."""
        # Built under a name that is the same each time, then moved: an absolute path that the commands
        # wrote leads to the run's own workspace in the sandbox, and is rewritten without it.
        with scratch(recipe.key) as site:
            folder, outside = site.workspace, destination.with_name("outside")
            folder.mkdir()
            site.outside.mkdir()
            self.lay_down(recipe, folder)
            given, started = Tree(folder).entries if recipe.prepare else {}, time.monotonic()
            with contextlib.closing(self.open(folder)) as workspace:
                private_paths = Shell(workspace, env).run_all("prepare", recipe.prepare)
                seconds, built_at = time.monotonic() - started, workspace.path
                workspace.keep_installs()
            move(folder, destination)
            move(site.outside, outside)
        tree, installed = Tree(destination), Tree(outside)
        if not recipe.prepare:
            of_system = digest_of((installed, path) for path in installed.entries)
            return Image(tree, installed, tree.entries, digest=of_system if self.has_own_system else None)
        made = (path for path, new in tree.entries.items() if path not in given or given[path][:3] != new[:3])
        passing = self.passing_files(env)
        lasting = (path for path in installed.entries if not path.startswith(passing))
        files = [*((tree, path) for path in sorted(made)), *((installed, path) for path in sorted(lasting))]
        return Image(tree, installed, set(given), seconds, built_at, private_paths, digest_of(files))
