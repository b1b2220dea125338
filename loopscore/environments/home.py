"""A run's own home folder. It also holds the run's changes to toolchains and caches elsewhere."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopscore.environments import snapshot
from loopscore.environments.changes import Changes, Tree, changes_between
from loopscore.environments.mirror import Mirror
from loopscore.environments.toolchains import Tools
from loopscore.files import is_inside, make_room, mode_of, quoted_paths, remove, unquoted_paths
from loopscore.records import Installs
from loopscore.secrets import Secrets
from loopscore.text import digest

ELSEWHERE = ".mounts"
OPAQUE = "user.overlay.opaque"  # on a folder that has replaced the user's


@functools.lru_cache(maxsize=1024)
def within_home(place: Path, tools: Tools) -> str:
    if place.is_relative_to(tools.home):
        return str(place.relative_to(tools.home))
    return f"{ELSEWHERE}/{digest(os.fsencode(place))[:12]}"


@functools.lru_cache(maxsize=64)
def overlays_of(tools: Tools) -> tuple[tuple[Path, str], ...]:
    return tuple((each.origin, within_home(each.place, tools)) for each in tools.private if each.origin)


@functools.lru_cache(maxsize=64)
def passing(tools: Tools) -> tuple[str, ...]:
    """The starts of the paths that are not worth storing."""
    downloads = (within_home(each.place, tools) for each in tools.private if each.is_download)
    return tuple(f"{path}/" for path in (*downloads, ".npm/_logs", ".gradle/daemon"))


class Home(Mirror):
    def mount_on(self, relative: str) -> str:
        """A real folder, whatever a command has left in its place."""
        names = relative.split("/")
        for path in ("/".join(names[:depth]) for depth in range(1, len(names) + 1)):
            folder = f"{self.root}/{path}"
            if not stat.S_ISDIR(mode_of(folder)):
                remove(Path(folder))
                os.mkdir(folder)
            self.spared.add(path)
        return folder

    @contextlib.contextmanager
    def mount_points(self, places: Iterable[tuple[Path, bool]]) -> Iterator[None]:
        """Clears away what is made for these, each a path within it and whether that is to be a folder."""
        made: dict[Path, bool] = {}
        for relative, is_folder in places:
            path = self.root
            for depth, name in enumerate(relative.parts, 1):
                path /= name
                as_folder = is_folder or depth < len(relative.parts)
                if path not in made and (path.is_symlink() or not (as_folder and path.is_dir())):
                    remove(path)
                    made[path] = as_folder
        try:
            yield
        finally:
            for path, as_folder in reversed(made.items()):
                if is_inside(path.parent, self.root):
                    with contextlib.suppress(OSError):
                        path.rmdir() if as_folder else path.unlink()

    def save(
        self, original: Tree, copied_at: int, tools: Tools, archive: Path, secrets: Secrets
    ) -> Installs | None:
        """What an agent installed, if anything."""
        now, skipped = self.look(), passing(tools)
        changes = changes_between(original, now, copied_at)
        written, removed = (
            [path for path in paths if not path.startswith(skipped) and path not in self.spared]
            for paths in (changes.written, changes.removed)
        )
        gone = (path for path, entry in now.everything.items() if stat.S_ISCHR(entry.mode))
        deleted = [path for path in gone if not path.startswith(skipped)]
        if not (written or removed or deleted):
            return None
        replaced = [path for path in written if _is_opaque(self.root / path)]
        return Installs(
            files=snapshot.save(Changes(original, now, written, removed), archive, secrets),
            deleted=quoted_paths(deleted),
            replaced=quoted_paths(replaced),
        )

    def restore(self, installs: Installs, archive: Path, secrets: Secrets) -> None:
        snapshot.restore(installs.files, archive, self.root, secrets)
        for path in unquoted_paths(installs.deleted):
            if not os.path.isabs(path) and ".." not in path.split("/"):
                os.mknod(make_room(self.root, path), stat.S_IFCHR)  # an overlay's mark for that
        for folder in (self.root / path for path in unquoted_paths(installs.replaced)):
            if is_inside(folder, self.root):
                os.setxattr(folder, OPAQUE, b"y")


def _is_opaque(path: Path) -> bool:
    try:
        return os.getxattr(path, OPAQUE, follow_symlinks=False) == b"y"
    except OSError:
        return False
