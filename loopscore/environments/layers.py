"""What a workspace is made of: a commit, the files laid over it, and commands. All of it is plain data."""

import hashlib
import math
import os
import re
import shutil
import stat
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from loopscore.errors import RunError
from loopscore.files import is_inside, make_room, remove
from loopscore.git import FOLDER_MODE, LINK_MODE, Repository
from loopscore.text import digest, fingerprint

# These come and go by themselves, and would make an unchanged folder look changed.
LITTER = {".git", "__pycache__", ".DS_Store", ".pytest_cache", ".mypy_cache", ".ruff_cache", "Thumbs.db"}
PASSING_FILE = re.compile(r"\.doit\.db|\.#|\..+\.sw[op]$")  # the last two: while an editor has a file open
SKILL, EVALS = "SKILL.md", "evals"  # a skill's evals hold the answers that are expected of it


def holds_packages(folder: str | Path) -> bool:
    return os.path.basename(folder) == "node_modules" or os.path.exists(os.path.join(folder, "pyvenv.cfg"))


def is_evals(folder: str) -> bool:
    above, name = os.path.split(folder)
    return name == EVALS and os.path.isfile(os.path.join(above, SKILL))


class TooLarge(Exception):
    pass


class _Listing:
    """The files of a source as they are now. `leave_out` holds real paths, so no link leads around it."""

    def __init__(
        self,
        root: Path,
        leave_out: Container[str],
        skips: Callable[[str], bool] = lambda _: False,
        limits: tuple[float, float] = (math.inf, math.inf),
    ) -> None:
        self._root, self._leave_out, self._skips = root, leave_out, skips
        self.links: list[Path] = []  # those that stand for what they point to
        self.skipped: list[str] = []  # folders
        self.entries: list[tuple[str, int, int, int]] = []
        size = 0
        for entry in self._walk(os.path.realpath(root), "", ()):
            self.entries.append(entry)
            size += entry[2]
            if len(self.entries) > limits[0] or size > limits[1]:
                raise TooLarge

    def _walk(self, path: str, relative: str, above: tuple[int, ...]) -> Iterator[tuple[str, int, int, int]]:
        info = os.lstat(path)
        if stat.S_ISLNK(info.st_mode) and self._follows(path):
            self.links.append(Path(path))
            info = os.stat(path := os.path.realpath(path))
        if relative and path in self._leave_out:
            return
        if stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
            yield relative, info.st_mode, info.st_size, info.st_ctime_ns
        elif relative and stat.S_ISDIR(info.st_mode) and self._skips(path):
            self.skipped.append(path)
        elif stat.S_ISDIR(info.st_mode) and info.st_ino not in above:
            yield relative, info.st_mode, 0, 0
            for name in sorted(os.listdir(path)):
                if name not in LITTER and not PASSING_FILE.match(name):
                    child = os.path.join(path, name)
                    yield from self._walk(child, os.path.join(relative, name), (*above, info.st_ino))

    def _follows(self, link: str) -> bool:
        """A link that would not survive being copied stands for what it points to."""
        portable = not os.path.isabs(os.readlink(link)) and is_inside(Path(link), self._root)
        return not portable and os.path.exists(link)

    @cached_property
    def contents(self) -> dict[str, str]:
        """For each file and link, a text that changes when it does."""
        found = {}
        for relative, mode, *_ in self.entries:
            if stat.S_ISLNK(mode):
                found[relative] = f"link\0{os.readlink(self._root / relative)}"
            elif stat.S_ISREG(mode):
                with open(self._root / relative, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                found[relative] = f"{bool(mode & stat.S_IXUSR)}\0{content}"
        return found

    @cached_property
    def digest(self) -> str:
        return digest("\0".join(f"{relative}\0{content}" for relative, content in self.contents.items()))


@dataclass(frozen=True, eq=False)
class LocalSource:
    """A file or folder of the user's, as it was when the benchmark was planned."""

    path: Path
    digest: str
    left_out: Sequence[Path] = ()
    links: Sequence[Path] = ()
    # Shown with it, but not in its digest: packages, which their lock file stands for, and `writable` paths.
    installed: Sequence[Path] = ()

    @staticmethod
    def of(
        path: Path,
        leave_out: Collection[str] = (),
        *,
        hides: Callable[[str], bool] = lambda _: False,
        only_shows: Callable[[str], bool] = lambda _: False,
        limits: tuple[float, float] = (math.inf, math.inf),
    ) -> "LocalSource":
        """`hides` and `only_shows` are asked of each folder in it. `limits` are of files and bytes."""
        listing = _Listing(path, leave_out, lambda folder: hides(folder) or only_shows(folder), limits)
        roots = tuple(os.path.realpath(root) for root in (path, *listing.links) if root.is_dir())
        inside = [each for each in leave_out if each.startswith(roots)] if roots else []
        left_out = sorted(map(Path, (*inside, *filter(hides, listing.skipped))))
        installed = [Path(folder) for folder in listing.skipped if not hides(folder)]
        source = LocalSource(path, listing.digest, left_out, listing.links, installed)
        vars(source)["listing"] = listing  # so that its files are not read a second time
        return source

    @cached_property
    def listing(self) -> _Listing:
        return self._list()

    def _list(self) -> _Listing:
        return _Listing(self.path, set(map(str, (*self.left_out, *self.installed))))

    def is_unchanged(self) -> bool:
        try:
            now = self._list()
            return (self.listing if now.entries == self.listing.entries else now).digest == self.digest
        except FileNotFoundError:
            return False

    def check_unchanged(self) -> None:
        """An edit made while a benchmark runs must not be stored under the old fingerprint."""
        if not self.is_unchanged():
            raise RunError(f"{self.path} changed after the benchmark had started; run it again")

    def files(self) -> Mapping[str, str]:
        return self.listing.contents

    def copy_to(self, workspace: Path, destination: str) -> None:
        for relative, mode, *_ in self.listing.entries:
            place = PurePosixPath(destination, relative)
            if not place.parts:
                continue
            origin, target = self.path / relative, make_room(workspace, str(place))
            if stat.S_ISLNK(mode):
                target.symlink_to(os.readlink(origin))
            elif stat.S_ISDIR(mode):
                target.mkdir()
            else:
                shutil.copyfile(origin, target)
                target.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
        self.check_unchanged()


@dataclass(frozen=True)
class RepoSource:
    """A file or folder as a commit has it."""

    repository: Repository
    mode: str
    object_id: str
    # These three are by path inside it.
    submodules: Mapping[str, "RepoSource"] = field(default_factory=dict, compare=False)
    large_files: Mapping[str, Path] = field(default_factory=dict, compare=False)  # where Git LFS has each
    left_out: Sequence[str] = field(default=(), compare=False)

    @property
    def departures(self) -> list[str]:
        """How it differs from what git's tree holds."""
        large = ["the files of Git LFS"] if self.large_files else []
        named = [*(f"the submodule {path}" for path in self.submodules), *large]
        return [*named, *(f"{path}/ is withheld" for path in self.left_out)]

    @property
    def digest(self) -> str:
        return ", ".join([self.object_id, *self.departures])

    def files(self) -> Mapping[str, str]:
        return {"": self.digest}

    def copy_to(self, workspace: Path, destination: str) -> None:
        target = make_room(workspace, destination) if PurePosixPath(destination).parts else workspace
        if self.mode == FOLDER_MODE:
            self.repository.export(self.object_id, target)
        elif self.mode == LINK_MODE:
            target.symlink_to(os.fsdecode(self.repository.git("cat-file", "blob", self.object_id)))
        else:
            target.write_bytes(self.repository.git("cat-file", "blob", self.object_id))
            target.chmod(int(self.mode[-3:], 8))
        for path, submodule in self.submodules.items():
            submodule.copy_to(target, path)
        for path, content in self.large_files.items():
            shutil.copyfile(content, target / path)
        _remove_from(target, self.left_out)


def _remove_from(folder: Path, paths: Sequence[str]) -> None:
    for path in (folder / relative for relative in paths):
        if is_inside(path.parent, folder):
            remove(path)


@dataclass(frozen=True)
class Overlay:
    """A `remove`, `copy` and `files` block, with its sources found."""

    removals: Sequence[str] = ()
    copies: Mapping[str, RepoSource | LocalSource] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)

    def describe(self) -> dict[str, object]:
        """What a fingerprint takes from it."""
        digests = {str(PurePosixPath(place)): source.digest for place, source in self.copies.items()}
        digests |= {place: digest(text) for place, text in self.files.items()}
        parts: dict[str, object] = {"remove": sorted(self.removals), "files": digests}
        return {key: part for key, part in parts.items() if part}

    def contents(self) -> set[tuple[str, str]]:
        """Each file that it writes, with a text that changes when the file does."""
        found = {place: digest(text) for place, text in self.files.items()}
        for place, source in self.copies.items():
            found |= {str(PurePosixPath(place, name)): content for name, content in source.files().items()}
        return set(found.items())

    def apply(self, workspace: Path) -> None:
        for pattern in self.removals:
            for match in matches(pattern, workspace):
                remove(match)
        # Folders before what goes into them, so that the order of keys never matters.
        for place in sorted({*self.copies, *self.files}, key=PurePosixPath):
            if place in self.files:
                make_room(workspace, place).write_bytes(self.files[place].encode())
            else:
                self.copies[place].copy_to(workspace, place)


def matches(pattern: str, workspace: Path) -> list[Path]:
    # pathlib's closing "**" matches folders alone.
    found = workspace.glob(pattern + "/*" if pattern.endswith("**") else pattern)
    return [match for match in found if is_inside(match.parent, workspace)]


@dataclass(frozen=True)
class ShellCommand:
    text: str
    folder: Path  # its {benchmarkDir}: under --against, a variant's is at the ref and a task's is today's
    private: bool = False  # not every variant has it, so what it leaves behind is kept from judges


@dataclass(frozen=True)
class Checkout:
    repository: Repository
    commit: str
    content: RepoSource  # of `subdir`
    subdir: str = ""
    leave_out: Sequence[str] = ()  # the benchmark's own files, where this repository holds them
    withheld: str = ""  # a digest of the names of those that are hidden tests or solutions

    def export(self, folder: Path) -> None:
        self.content.copy_to(folder, ".")
        _remove_from(folder, self.leave_out)


@dataclass(frozen=True)
class Recipe:
    checkout: Checkout | None
    overlays: Sequence[Overlay]
    prepare: Sequence[ShellCommand] = ()
    used: Mapping[str, Any] = field(default_factory=dict)  # the files, variables and programs of the commands
    context: Overlay = field(default_factory=Overlay)  # instructions, what they import, and skills
    system: Overlay = field(default_factory=Overlay)  # a Dockerfile, and the files that it copies
    system_name: str = ""  # for progress

    def describe(self) -> dict[str, object]:
        """What a fingerprint takes from it."""
        overlays = (*self.overlays, self.context)
        return {
            "commit": self.checkout and self.checkout.commit,
            "subdir": self.checkout and self.checkout.subdir,
            "withheld": self.checkout and self.checkout.withheld,
            "whole": self.checkout and self.checkout.content.departures,
            "setup": [described for overlay in overlays if (described := overlay.describe())],
            "prepare": [command.text for command in self.prepare],
            "system": self.system.describe(),
        }

    @cached_property
    def key(self) -> str:
        return fingerprint([self.describe(), self.used if self.prepare else []])
