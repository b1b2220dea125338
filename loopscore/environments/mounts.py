"""Turn what a command may see into bubblewrap's mounts."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from loopscore.environments.toolchains import OWN, SYSTEM, Tools

READ, WRITE, HIDE, LINK, FOLDER = "--ro-bind", "--bind", "--tmpfs", "--symlink", "--dir"
HOME, PRIVATE = "home", "private"  # each run has its own source for these
EMPTY = tuple(map(Path, ("/tmp", "/var/tmp", "/run")))
OF_THE_SYSTEM = (*SYSTEM, Path("/etc/resolv.conf"), Path("/run/current-system"))


class Mount(NamedTuple):
    kind: str
    source: str
    place: Path
    in_home: bool = False  # its mount point would be left behind in the run's home folder

    def words(self) -> list[str]:
        return [self.kind, *([] if self.kind in (HIDE, FOLDER) else [self.source]), str(self.place)]


@functools.lru_cache(maxsize=256)
def sealed(
    tools: Tools, hidden: tuple[Path, ...], readable: tuple[Path, ...], shared: tuple[Path, ...]
) -> list[Mount]:
    """Nothing is there but what is mounted."""
    hidden, readable, shared = (tuple(filter(os.path.exists, paths)) for paths in (hidden, readable, shared))
    system = tuple(filter(os.path.exists, OF_THE_SYSTEM))
    kinds = {path.resolve(): READ for path in system} | {path.resolve(): HIDE for path in hidden}
    for path in map(Path.resolve, readable):
        kinds |= {part: READ for part in _parts_of(path, tools) if part == path or part not in kinds}
        if path in tools.home.parents:
            kinds |= {part: READ for part in _parts_of(tools.home, tools) if part not in kinds}
    for each in tools.private:
        is_wanted = kinds.get(each.place) == READ or not each.is_toolchain
        if is_wanted and (each.origin or not each.place.is_relative_to(tools.home)):
            kinds[each.place] = PRIVATE
    kinds |= {path.resolve(): WRITE for path in shared}
    kinds = dict.fromkeys(EMPTY, HIDE) | kinds
    if kinds.get(tools.home) != WRITE:
        kinds[tools.home] = HOME
    programs = set(map(Path.resolve, tools.programs))

    def around(path: Path) -> str:
        return next((kinds[folder] for folder in path.parents if folder in kinds), "")

    mounts = []
    for path, kind in sorted(kinds.items()):
        outer = around(path)
        is_needless = (
            (kind == HIDE and outer in ("", HIDE, HOME) and path not in EMPTY)
            or (kind == READ and outer in (READ, WRITE))
            or (kind == READ and outer == PRIVATE and path in programs)
            or (kind in (WRITE, PRIVATE) and outer == WRITE)
        )
        if is_needless:
            del kinds[path]
        elif kind == HIDE and os.path.lexists(path) and not path.is_dir():
            mounts.append(Mount(READ, os.devnull, path))
        else:
            mounts.append(Mount(kind, str(path), path, outer == HOME))
    named = (*system, *readable, *shared, *filter(os.path.exists, (Path.home(), Path("/var/run"))))
    for link in sorted({link for path in named for link in _links_to(path)} - kinds.keys()):
        if around(link) in ("", HIDE, HOME):
            mounts.append(Mount(LINK, os.readlink(link), link, around(link) == HOME))
    # bwrap reads the table of mounts again after each, and /sys adds many lines to that.
    return sorted(mounts, key=lambda mount: mount.place.is_relative_to("/sys"))


def users_own(tools: Tools, own_home: Path, real_home: Path) -> list[Mount]:
    """The user's home folder, such that what is new in it, and what package managers write, stays the run's.

    A file is a link into `real_home`, where the user's goes, since a mounted file could not be replaced.
    """
    home, private = tools.home, {each.place: each for each in tools.private}

    def entries(folder: Path) -> Iterator[Mount]:
        for path in sorted(folder.iterdir()) if os.path.isdir(folder) else ():
            relative = path.relative_to(home)
            own = own_home / relative
            if path in private or str(relative) in OWN:
                continue
            if path in tools.divided and path.is_dir():
                yield from entries(path)
            elif own.is_file() or (own.is_dir() and any(own.iterdir())):
                continue  # an earlier command made it
            elif path.is_symlink():
                yield Mount(LINK, os.readlink(path), path, True)
            elif path.is_dir():
                yield Mount(WRITE, str(path), path, True)
            else:
                yield Mount(LINK, str(real_home / relative), path, True)

    mounted = (each for each in private.values() if each.origin or not each.place.is_relative_to(home))
    return [
        Mount(HOME, "", home),
        *entries(home),
        *(Mount(PRIVATE, "", each.place) for each in sorted(mounted, key=lambda each: each.place)),
    ]


def _parts_of(path: Path, tools: Tools) -> Iterator[Path]:
    """A folder that has to hold some of a run's own, such as ~/.m2, is shown entry by entry."""
    if path not in tools.divided or not path.is_dir():
        yield path
        return
    own = {each.place for each in tools.private} - tools.divided
    for child in path.iterdir():
        if child not in own and not (child.is_symlink() or child.is_socket()):
            yield from _parts_of(child, tools)


def _links_to(path: Path) -> Iterator[Path]:
    """The links that are followed on the way to a path that exists."""
    for step in filter(os.path.islink, (path, *path.parents)):
        link = step.parent.resolve() / step.name
        yield link
        yield from _links_to(link.parent / os.readlink(link))
