"""What a command may see, write and reach, in terms that hold for any environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from loopscore.git import Repository
from loopscore.spec.models import Network, SandboxMode, Task


class Cli(NamedTuple):
    name: str
    release: str  # as npm names it


@dataclass(frozen=True)
class Access:
    """The system and a home folder of its own, and what is listed. The most specific path wins."""

    hidden: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    shared: tuple[Path, ...] = ()  # the user's paths that every run may write
    writable: tuple[Path, ...] = ()  # one run's own folders
    entered: tuple[Path, ...] = ()  # folders that exist, even if nothing in them is shown
    copied: tuple[Path, ...] = ()  # the user's logins: a command may change its copy, which is then dropped
    temporary: Path | None = None  # a TMPDIR that lasts longer than the command
    variables: tuple[str, ...] = ()  # globs, beyond the base set
    users_variables: frozenset[str] = frozenset()  # all that the user has, to tell which one is missed
    network: Network = "open"
    hosts: tuple[str, ...] = ()  # globs, or host:port for plain TCP
    urls: tuple[str, ...] = ()  # that its settings name
    of_task: tuple[str, ...] = ()  # globs and URLs that someone else's task names; none leads to this machine
    trusted: bool = False  # the user's own set-up command, which nothing is kept from
    # The rest is for an environment with a system of its own.
    programs: Mapping[Path, Sequence[Path]] = field(default_factory=dict, hash=False)  # with what each needs
    cli: Cli | None = None  # of its agent
    user: str | None = None  # None: the environment's. Empty: the image's.

    def writing(self, folder: Path) -> "Access":
        return replace(self, writable=(*self.writable, folder))


@dataclass(frozen=True)
class Seal:
    """How a benchmark asks for its runs to be confined."""

    mode: SandboxMode = "required"
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    pass_env: tuple[str, ...] = ()  # names and globs
    network: Network = "open"
    hosts: tuple[str, ...] = ()

    def on(self, task: Task) -> "Seal":
        return replace(self, network=task.network or self.network, hosts=(*self.hosts, *task.hosts))


@dataclass(frozen=True)
class Perimeter:
    """Where the things lie that a benchmark keeps from its runs."""

    projects: Sequence[Path] = ()
    repositories: Sequence[Repository] = ()  # of tasks
    from_all: Sequence[Path] = ()  # benchmark files, results, solutions and git's objects
    from_agents: Sequence[Path] = ()  # the files of checks
