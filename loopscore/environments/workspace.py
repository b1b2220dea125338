"""A run's files, and the way to run a command among them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from loopscore import process
from loopscore.environments.access import Access
from loopscore.environments.changes import Changes, Tree, changes_between
from loopscore.environments.images import Image
from loopscore.files import copy_tree, remove
from loopscore.process import Exit, Log


class Workspace:
    """A folder of this machine. An environment's subclass changes what commands see of it."""

    def __init__(self, folder: Path, image: Image | None = None) -> None:
        self.folder, self.image = folder, image

    @property
    def path(self) -> Path:
        """As commands see it."""
        return self.folder

    def fill(self) -> bool:
        """Make it a copy of its image. Returns whether any file had to be adapted to its new place."""
        assert self.image
        copy_tree(self.image.tree.root, self.folder)
        return self.path != self.image.built_at and self.image.adapt(self.folder)

    def command_line(self, argv: Sequence[str], access: Access) -> list[str]:
        """What to start on this machine, so that `argv` runs in the workspace with only `access`."""
        return list(argv)

    def run(
        self,
        argv: Sequence[str],
        log: Log,
        *,
        access: Access,
        env: Mapping[str, str],
        timeout: float,
        stdin: str = "",
        give_up: Callable[[], bool] = lambda: False,
    ) -> Exit:
        line = self.command_line(argv, access)
        return process.run(line, log, cwd=self.folder, env=env, timeout=timeout, stdin=stdin, give_up=give_up)

    def fault(self, output: str, own_folders: Sequence[Path] = ()) -> str | None:
        """Why a command failed, if its output shows that the environment is to blame."""
        return None

    def changes(self, copied_at: int) -> Changes:
        """What differs from the image, whatever an agent has done to the folder."""
        assert self.image
        if self.folder.is_symlink() or not self.folder.is_dir():
            remove(self.folder)
            self.folder.mkdir()
        self.folder.chmod(0o755)
        return changes_between(self.image.tree, Tree(self.folder), copied_at)

    @contextlib.contextmanager
    def fork(self) -> Iterator[None]:
        """What happens to the files within the block is undone at its end."""
        untouched = self.folder.with_name("untouched")
        copy_tree(self.folder, untouched)
        yield
        remove(self.folder)
        untouched.rename(self.folder)
