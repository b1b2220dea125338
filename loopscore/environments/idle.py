"""Workspaces whose runs are over. Undoing a run's changes is quicker than copying the tree again."""

import contextlib
import threading
from pathlib import Path
from typing import NamedTuple

from loopscore.environments.images import Image
from loopscore.environments.mirror import MANY
from loopscore.environments.scratch import Scratch
from loopscore.environments.workspace import Workspace

MOST_IDLE = 8  # beyond which one of another tree is taken


class Parked(NamedTuple):
    kind: str
    image: Image
    workspace: Workspace
    place: Scratch

    def close(self) -> None:
        self.workspace.close()
        self.place.close(wait=len(self.image.tree.everything) + len(self.image.outside.everything) <= MANY)


class IdleWorkspaces(contextlib.AbstractContextManager["IdleWorkspaces"]):
    def __init__(self) -> None:
        self._parked: list[Parked] = []
        self._places: list[Scratch] = []
        self._lock = threading.Lock()

    def put(self, kind: str, workspace: Workspace) -> None:
        """`kind` tells environments apart."""
        assert workspace.image
        with self._lock:
            place = self._places.pop() if self._places else None
        try:
            place = place or Scratch()
            workspace.move(place.workspace)
        except OSError:
            workspace.close()
            if place:
                place.close()
            return
        with self._lock:
            self._parked.append(Parked(kind, workspace.image, workspace, place))

    def take(self, kind: str, image: Image, folder: Path) -> Workspace | None:
        """It still holds another run's files, until it is filled."""
        with self._lock:
            alike = [each for each in self._parked if each.kind == kind]
            akin = [each for each in alike if image.is_akin_to(each.image)]
            small = [each for each in alike if len(each.image.tree.everything) <= MANY]
            if not (found := akin or small or (alike if len(alike) >= MOST_IDLE else [])):
                return None
            self._parked.remove(found[0])
        workspace, place = found[0].workspace, found[0].place
        workspace.move(folder)
        workspace.image = image
        with self._lock:
            self._places.append(place)
        return workspace

    def __exit__(self, *_: object) -> None:
        for parked in self._parked:
            parked.close()
        for place in self._places:
            place.close()
