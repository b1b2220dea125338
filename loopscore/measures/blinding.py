"""Take out of a workspace and its diff whatever would tell a judge the variant."""

import contextlib
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from loopscore.agents.steering import STEERING
from loopscore.files import is_inside, make_room, remove

DIFF_HEADER = re.compile(r'^diff --git "?[ab]/(.*?)"? "?[ab]/(.*?)"?$', re.M)


def blind(workspace: Path, patch: str, private_paths: Mapping[str, Path | None]) -> str:
    """Returns the patch to show. A variant's file that the agent went on to edit is its work, and stays."""
    edited = {PurePosixPath(path) for header in DIFF_HEADER.finditer(patch) for path in header.groups()}
    kept = {str(path) for file in edited for path in (file, *file.parents)}
    for relative, original in sorted(private_paths.items()):
        if relative in kept or not is_inside((workspace / relative).parent, workspace):
            continue
        if original is None:
            _remove_with_its_folders(workspace / relative, workspace)
        elif original.is_symlink() or original.is_file():
            shutil.copy2(original, make_room(workspace, relative), follow_symlinks=False)
    _remove_steering(workspace)
    return "".join(section for section in sections_of(patch) if not _is_about_steering(section))


def sections_of(patch: str) -> list[str]:
    """One for each file."""
    return re.split(r"^(?=diff --git )", patch, flags=re.M)


def _is_steering(path: str) -> bool:
    remembers = ".git" in path.split("/")
    return remembers or bool(STEERING.search(path))


def _is_about_steering(section: str) -> bool:
    header = DIFF_HEADER.match(section)
    return header is not None and any(map(_is_steering, header.groups()))


def _remove_steering(workspace: Path) -> None:
    for folder, folders, files in os.walk(workspace):
        for name in (*folders, *files):
            path = Path(folder, name)
            linked = path.is_symlink()
            # Through a link, .github/skills could be any folder.
            if _is_steering(path.relative_to(workspace).as_posix()) or (linked and name == ".github"):
                _remove_with_its_folders(path, workspace)
            elif not linked and name in folders and not os.access(path, os.R_OK | os.X_OK):
                path.chmod(0o755)


def _remove_with_its_folders(path: Path, workspace: Path) -> None:
    """A folder that only held such files would tell that they were there."""
    if not os.path.lexists(path):
        return
    path.parent.chmod(0o755)
    remove(path)
    with contextlib.suppress(OSError):
        while (path := path.parent) != workspace:
            path.rmdir()
