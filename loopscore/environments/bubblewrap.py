"""Confine a command with bubblewrap."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from loopscore.environments.access import Access
from loopscore.environments.base import Environment
from loopscore.environments.images import Image
from loopscore.environments.workspace import Workspace

READ, WRITE, HIDE = "--ro-bind", "--bind", "--tmpfs"
# A pid namespace is what ends daemons that have left their process group.
BASE = ("bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
MACHINE = (READ, "/", "/", "--dev", "/dev", "--proc", "/proc")
# What tar and package managers expect of root, by bit. None of them lifts a mount.
OF_ROOT = {0: "CAP_CHOWN", 1: "CAP_DAC_OVERRIDE", 3: "CAP_FOWNER", 6: "CAP_SETGID", 7: "CAP_SETUID"}
# uvx locks its folder of installed tools even to run another.
UVX = ("--setenv", "UV_TOOL_DIR", "/tmp/uv-tools")
# bwrap would die of a time limit's SIGTERM, and take the command along before it had saved its usage.
IGNORING_TERM, HEEDING_TERM = ("env", "--ignore-signal=TERM"), ("env", "--default-signal=TERM")


class Bubblewrap(Environment):
    def unavailable(self) -> str | None:
        if not shutil.which("bwrap"):
            return "bubblewrap (bwrap) is not installed"
        trial = subprocess.run([*_start(), "true"], capture_output=True, text=True)
        return (trial.stderr.strip() or "bubblewrap failed") if trial.returncode else None

    def open(self, folder: Path, image: Image | None = None) -> Workspace:
        return Sandbox(folder, image)


class Sandbox(Workspace):
    @property
    def path(self) -> Path:
        """Where `commands.prepare` ran, so that absolute paths written then still hold."""
        return (self.image and self.image.built_at) or self.folder

    def command_line(self, argv: Sequence[str], access: Access) -> list[str]:
        if access.trusted:
            return self._trusted(argv, access)
        mounts, sources = _mounts(access.hidden, access.readable, access.shared)
        for source in sources:
            os.stat(source)  # bwrap's own failure would look like the command's
        line = [*_start(), *UVX, *mounts, *self._enter(access.writable)]
        graceful = _env_sets_signals() and "=" not in argv[0]
        return [*IGNORING_TERM, *line, *HEEDING_TERM, *argv] if graceful else [*line, *argv]

    def fault(self, output: str, own_folders: Sequence[Path] = ()) -> str | None:
        if re.fullmatch("bwrap: .*", output):
            return f"the sandbox did not start: {output}"
        for line in output.splitlines():
            if "read-only file system" in line.lower() and any(f"{each}/" in line for each in own_folders):
                return f"the sandbox refused a write; to allow it, use options.writable: {line}"
        return None

    def _trusted(self, argv: Sequence[str], access: Access) -> list[str]:
        if self.path == self.folder:
            return list(argv)
        # The other path needs a mount point, which an empty folder in place of all workspaces can take.
        root = self.path.parent.parent
        needed = [folder for path in access.readable for folder in path.parents if folder.parent == root]
        return [
            "bwrap",
            "--die-with-parent",
            "--dev-bind",
            "/",
            "/",
            HIDE,
            str(root),
            *self._enter(needed),
            *argv,
        ]

    def _enter(self, writable: Iterable[Path]) -> list[str]:
        own = [word for path in (*writable, self.folder) for word in (WRITE, str(path), str(path))]
        alias = [WRITE, str(self.folder), str(self.path)] if self.path != self.folder else []
        return [*own, *alias, "--chdir", str(self.path), "--"]


@functools.cache
def _start() -> list[str]:
    held = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text()) if os.getuid() == 0 else None
    kept = [name for bit, name in OF_ROOT.items() if held and int(held[1], 16) >> bit & 1]
    return [*BASE, *(word for name in kept for word in ("--cap-add", name)), *MACHINE]


@functools.cache
def _env_sets_signals() -> bool:
    return subprocess.run([*IGNORING_TERM, *HEEDING_TERM, "true"], capture_output=True).returncode == 0


@functools.lru_cache(maxsize=256)
def _mounts(
    hidden: tuple[Path, ...], readable: tuple[Path, ...], shared: tuple[Path, ...]
) -> tuple[list[str], list[str]]:
    """bwrap's arguments, and the paths that they need."""
    access = {Path("/"): READ}

    def around(path: Path) -> str:
        return next((access[folder] for folder in path.parents if folder in access), READ)

    for paths, kind in ((hidden, HIDE), (readable, READ), (shared, WRITE)):
        access |= {path.resolve(): kind for path in paths if os.path.exists(path)}
    line, sources = [], []
    for path, kind in sorted(access.items()):
        if kind == around(path) or (kind, around(path)) == (READ, WRITE):
            access[path] = around(path)
        elif kind == HIDE:
            line += [HIDE, str(path)] if path.is_dir() else [READ, os.devnull, str(path)]
        else:
            line += [kind, str(path), str(path)]
            sources.append(str(path))
    # A link in a hidden folder is gone with it.
    for link in {link for path in (*readable, *shared) if os.path.exists(path) for link in _links_to(path)}:
        if around(link) == HIDE:
            line += ["--symlink", os.readlink(link), str(link)]
    return line, sources


def _links_to(path: Path) -> Iterator[Path]:
    """The links that are followed on the way to a path that exists."""
    for step in filter(os.path.islink, (path, *path.parents)):
        link = step.parent.resolve() / step.name
        yield link
        yield from _links_to(link.parent / os.readlink(link))
