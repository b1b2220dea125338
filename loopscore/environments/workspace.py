"""A run's files, and the way to run a command among them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from loopscore import process
from loopscore.environments import obstacles
from loopscore.environments.access import Access
from loopscore.environments.changes import Changes, changes_between
from loopscore.environments.images import Image
from loopscore.environments.mirror import Mirror
from loopscore.process import Exit, Log
from loopscore.records import Hosts, Installs
from loopscore.secrets import Secrets
from loopscore.text import digest


class Workspace:
    """A folder of this machine. An environment's subclass changes what commands see of it."""

    def __init__(self, folder: Path, image: Image | None = None) -> None:
        self.folder, self.image = folder, image
        self.files = Mirror(folder)
        self.hosts: Hosts | None = None  # that its commands asked for since it was filled; None: unknown
        self._withheld: frozenset[str] = frozenset()  # the variables that its last command did not get

    @property
    def path(self) -> Path:
        """As commands see it."""
        return self.folder

    @property
    def is_reusable(self) -> bool:
        """Whether it may be filled again for another run: no process can be left that knows of it."""
        return False

    def runs_as_root(self, access: Access) -> bool:
        return os.geteuid() == 0

    def processor_seconds(self, log: Log) -> float | None:
        """What its running command has used."""
        return log.processor_seconds()

    def note_hosts(self, reached: set[str], refused: set[str]) -> None:
        earlier = self.hosts or Hosts()
        self.hosts = Hosts(
            reached=sorted({*earlier.reached, *reached}), refused=sorted({*earlier.refused, *refused})
        )

    def fill(self) -> bool:
        """Make it a copy of its image. Returns whether any file had to be adapted to its new place."""
        assert self.image
        self.files.become(self.image.tree)
        return self.path != self.image.built_at and self.image.adapt(self.folder)

    def move(self, folder: Path) -> None:
        self.folder = self.files.root = self.folder.rename(folder)

    def close(self) -> None:
        """End what it keeps running. Its files stay."""

    def start_for(self, argv: Sequence[str], access: Access, env: Mapping[str, str]) -> None:
        """Start what this command will run in, so that others can set that up first."""

    def keep_installs(self) -> None:
        """`commands.prepare` have ended, and what they installed belongs to the prepared tree."""

    def command_line(self, argv: Sequence[str], access: Access) -> list[str]:
        """What to start on this machine, so that `argv` runs in the workspace with only `access`."""
        return list(argv)

    @contextlib.contextmanager
    def confined(
        self, argv: Sequence[str], access: Access, env: Mapping[str, str]
    ) -> Iterator[tuple[list[str], Mapping[str, str]]]:
        """Holds what a command needs while it runs. Gives the command line and its variables."""
        with short_name(access.temporary) if access.temporary else contextlib.nullcontext() as temporary:
            yield self.command_line(argv, access), {**env, "TMPDIR": temporary} if temporary else env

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
        self._withheld = access.users_variables - env.keys()
        with self.confined(argv, access, env) as (line, variables):
            return process.run(
                line, log, cwd=self.folder, env=variables, timeout=timeout, stdin=stdin, give_up=give_up
            )

    def fault(self, output: str) -> str | None:
        """Why its last command never started, if the environment is to blame."""
        return None

    def obstacle(self, output: str, command: str = "") -> str | None:
        """What the seal kept from its last command, which failed, and the key that would let that through."""
        return obstacles.missed_variable(output, self._withheld)

    def changes(self, copied_at: int) -> Changes:
        """What differs from the image, whatever an agent has done to the folder."""
        assert self.image
        now = self.files.look()
        return changes_between(self.image.tree, now, copied_at, self.files.doubtful)

    def changes_outside(self, copied_at: int) -> Changes | None:
        """What an agent changed outside the folder, where the environment keeps that apart."""
        return None

    def given_outside(self, path: str) -> Path:
        """One of those files as the agent was given it, if it was."""
        raise NotImplementedError

    def save_installs(self, copied_at: int, archive: Path, secrets: Secrets) -> Installs | None:
        """Store what an agent changed outside the folder, where the environment keeps that apart."""
        return None

    def restore_installs(self, installs: Installs, archive: Path, secrets: Secrets) -> None:
        pass

    @contextlib.contextmanager
    def fork(self) -> Iterator[None]:
        """What happens to the files within the block is undone at its end."""
        with self.files.fork(set()):
            yield


@contextlib.contextmanager
def short_name(folder: Path) -> Iterator[str]:
    """The path of a socket holds about 100 characters."""
    link = Path("/tmp", f"t{digest(str(folder))[:10]}")
    try:
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
    except OSError:
        link = folder
    try:
        yield str(link)
    finally:
        if link != folder:
            link.unlink(missing_ok=True)
