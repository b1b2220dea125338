"""Run commands in a container of podman or Docker."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from loopscore.environments.base import IMAGE, Environment
from loopscore.environments.container import engine, systems
from loopscore.environments.container.block import ContainerBlock, filled_in
from loopscore.environments.container.workspace import Contained
from loopscore.environments.images import Image
from loopscore.environments.layers import Overlay, Recipe
from loopscore.files import remove
from loopscore.git import any_ignored


class Container(ContainerBlock, Environment):
    has_own_system = True

    def unavailable(self) -> str | None:
        return engine.unavailable()

    def open(self, folder: Path, image: Image | None = None) -> Contained:
        return Contained(self, folder, image)

    def versions(self, system: Overlay) -> dict[str, str]:
        names = [] if engine.unavailable() else systems.names_in(self, system)
        return {f"{IMAGE}{name}": found.version for name in names if (found := engine.inspect(name))}

    def system_of(self, recipe: Recipe, env: Mapping[str, str]) -> str:
        filled_in(self.env, env)
        return systems.built(self, recipe).id

    def still_has(self, image: Image) -> bool:
        return engine.inspect(systems.read(image.outside.root).id) is not None

    def prepare(self, recipe: Recipe, env: Mapping[str, str], destination: Path) -> Image:
        image = super().prepare(recipe, env, destination)
        if recipe.prepare:
            systems.hold(systems.read(image.outside.root), image.outside.root)
        return image

    def lay_down(self, recipe: Recipe, folder: Path) -> None:
        """Over what the image has in its working folder."""
        system, outside = systems.built(self, recipe), folder.with_name("outside")
        systems.write(system, outside)
        of_image = folder.with_name("of-image") if recipe.checkout else folder
        if system.workdir != "/":
            of_image.mkdir(exist_ok=True)
            with contextlib.closing(self.open(of_image)) as workspace:
                owners = workspace.export()
            if self.as_harbor and os.listdir(folder):  # otherwise all of the workspace is its user's
                systems.write(replace(system, owners=owners), outside)
        super().lay_down(recipe, folder)
        # Of a repository's files an image may hold later versions. Only what git ignores is taken from it.
        for path in of_image.glob("*") if recipe.checkout else ():
            if not os.path.lexists(target := folder / path.name):
                path.rename(target)
                if not any_ignored([target], folder):
                    remove(target)
