"""What a workspace keeps of its containers on this machine: above all their changes, as a layer."""

import contextlib
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from loopscore.environments.container import attach, engine
from loopscore.environments.container.inside import LOG, SAVED
from loopscore.errors import RunError
from loopscore.files import remove
from loopscore.process import Log


class Lost(RunError):
    """A container ended before its time, and its files went with it."""


class Site:
    """All of it is in files, so that the next invocation can go on where a killed one stopped."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.layer = folder, folder / "layer.tar"
        self.hatch = folder / "hatch"  # the one folder of these that a container sees
        self._name, self._log, self._unsaved = folder / "name", folder / "log", folder / "unsaved"

    def open_for(self, container: str) -> None:
        remove(self.hatch)
        self.hatch.mkdir(parents=True)
        self._name.write_text(container)

    def note_command(self, log: Log) -> None:
        self.folder.mkdir(exist_ok=True)
        remove(self.hatch / f"{LOG}.exit")  # of the command before
        self._log.write_text(str(log.stem))

    def note_change(self) -> None:
        self._unsaved.touch()

    def update_layer(self, save: Callable[[], object]) -> None:
        """`save` has a running container put its changes in the hatch. One that was cut off has done so."""
        if self._unsaved.exists():
            save()
            if not self._take(SAVED, self.layer):
                raise Lost(attach.GONE)
            self._unsaved.unlink()

    def drop_layer(self) -> None:
        remove(self.layer)
        remove(self._unsaved)

    @contextlib.contextmanager
    def layer_put_aside(self) -> Iterator[None]:
        aside = self.folder / "aside.tar"
        if self.layer.exists():
            aside.hardlink_to(self.layer)
        yield
        if aside.exists():
            aside.rename(self.layer)

    def recover(self) -> None:
        """Its invocation was killed, perhaps before it had heard that the last command ended."""
        with contextlib.suppress(FileNotFoundError):
            engine.ask("wait", self._name.read_text())  # the container may still be saving its changes
            log = Log(Path(self._log.read_text()))
            is_unheard = not (heard := log.exit()) or heard.code == attach.KILLED
            if is_unheard and log.file("in").exists() and (self.hatch / f"{LOG}.exit").exists():
                for ending in ("out", "err", "exit"):
                    self._take(f"{LOG}.{ending}", log.file(ending))

    def _take(self, name: str, destination: Path) -> bool:
        """From the hatch, if it is a plain file. Only out of the container's reach is it sure to stay one."""
        with contextlib.suppress(FileNotFoundError):
            taken = (self.hatch / name).rename(self.folder / "taken")
            if stat.S_ISREG(taken.lstat().st_mode):
                return bool(taken.rename(destination))
            remove(taken)
        return False
