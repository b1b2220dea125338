"""File operations that stay inside a workspace, whatever an agent left in it."""

import os
import shutil
import stat
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from loopscore.errors import RunError


def run_tool(
    tool: str,
    *arguments: str | Path,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    holding: Sequence[int] = (),
) -> "subprocess.CompletedProcess[bytes]":
    """In a session of its own, so that Ctrl-C cannot leave half a result that would then be stored."""
    bare = {"PATH": os.environ.get("PATH", os.defpath), **(env or {})}
    return subprocess.run(
        [tool, *arguments],
        cwd=cwd,
        env=bare,
        stderr=subprocess.PIPE,
        start_new_session=True,
        pass_fds=holding,
    )


def copy_tree(source: Path, destination: Path) -> None:
    done = run_tool("cp", "-a", f"{source}/.", destination)
    if done.returncode:
        raise RunError(f"cannot copy a workspace: {done.stderr.decode(errors='replace')[:500].strip()}")


def move(source: Path, destination: Path) -> None:
    try:
        source.rename(destination)
    except OSError:  # another file system
        copy_tree(source, destination)


def link_or_copy(source: str | Path, destination: str | Path) -> None:
    """For a file that neither side will write to."""
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:  # another file system
        shutil.copy2(source, destination, follow_symlinks=False)


def mode_of(path: str | Path) -> int:
    """Of a link itself. 0 if nothing is there."""
    try:
        return os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def remove(path: Path) -> None:
    """Delete a file, link or folder, if it is there."""
    if not (mode := mode_of(path)):
        return
    if not stat.S_ISDIR(mode):
        path.unlink()
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        remove_tree(path)


def remove_tree(folder: Path, holding: Sequence[int] = ()) -> None:
    """Also one that is read-only or very deep. `rm` outlives a kill, so it is `holding` the folder's lock."""
    if run_tool("rm", "-rf", folder, holding=holding).returncode:
        run_tool("chmod", "-R", "u+rwx", folder, holding=holding)
        run_tool("rm", "-rf", folder, holding=holding)


def make_room(workspace: Path, relative: str) -> Path:
    """Clear a destination and create its folders, replacing any file or outward link that is in the way."""
    *folders, name = PurePosixPath(relative).parts
    place = workspace
    for folder in folders:
        place /= folder
        if not (os.path.isdir(place) and is_inside(place, workspace)):
            remove(place)
            place.mkdir()
    remove(place / name)
    return place / name


def is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "loopscore")


def quoted_paths(paths: list[str]) -> list[str]:
    """A file's name need not be UTF-8, and JSON has to be."""
    return [quote(path, errors="surrogateescape") for path in paths]


def unquoted_paths(paths: list[str]) -> list[str]:
    return [unquote(path, errors="surrogateescape") for path in paths]
