"""Turn what a command may see into a container's mounts and variables."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from loopscore.environments.access import Access
from loopscore.environments.container.engine import Bind, System
from loopscore.environments.container.inside import BROUGHT, TEMPORARY
from loopscore.environments.container.programs import Launch, outermost
from loopscore.environments.proxy import PROXY_PORT, proxy_variables
from loopscore.environments.toolchains import tools_of
from loopscore.environments.variables import CERTIFICATES, OF_THIS_MACHINE, PROXIES, matching
from loopscore.files import is_inside, make_room
from loopscore.text import digest


def variables(env: Mapping[str, str], access: Access, launch: Launch, *, proxied: bool) -> dict[str, str]:
    """Those that describe this machine stay out. The user's certificates are added to `launch`."""
    dropped = {
        name for name, value in matching(env, OF_THIS_MACHINE).items() if os.environ.get(name) == value
    }
    given = {name: value for name, value in env.items() if name not in dropped}
    for name, value in matching(env, CERTIFICATES).items():
        if os.path.isabs(value) and os.path.exists(value):
            given[name] = f"{BROUGHT}/certificates/{digest(value)[:8]}"
            launch.binds.add(Bind(Path(value).resolve(), given[name]))
    if access.temporary:
        given["TMPDIR"] = TEMPORARY
    if not proxied:
        return given
    return {name: value for name, value in given.items() if name not in PROXIES} | proxy_variables(PROXY_PORT)


def add_logins(launch: Launch, access: Access, env: Mapping[str, str], site: Path) -> None:
    """Copies of them, which the home folder links to while the command runs."""
    for path in access.copied:
        folder = site / "logins" / digest(str(path))[:8]
        if not folder.exists():
            folder.mkdir(parents=True)
            copy = shutil.copytree if path.is_dir() else shutil.copy
            copy(path, folder / path.name)
        launch.binds.add(Bind(folder, str(folder), True))
        launch.links[str(path.relative_to(tools_of(env).home))] = str(folder / path.name)


def of_workspace(folder: Path, system: System) -> set[Bind]:
    """A volume of the image within it would take part of the work away."""
    if system.workdir == "/":
        return set()
    places = [
        place
        for place in map(Path, (system.workdir, *system.volumes))
        if place.is_relative_to(system.workdir)
    ]
    sources = {place: folder / place.relative_to(system.workdir) for place in places}
    for source in sources.values():
        if not (source.is_dir() and is_inside(source, folder)):
            make_room(folder, str(source.relative_to(folder))).mkdir()
    return {Bind(source, str(place), True) for place, source in sources.items()}


def binds(access: Access, launch: Launch, site: Path) -> set[Bind]:
    def of(paths: tuple[Path, ...], is_writable: bool) -> Iterator[Bind]:
        return (Bind(path.resolve(), str(path), is_writable) for path in paths if os.path.exists(path))

    shown = {*launch.binds, *of(access.readable, access.trusted), *of(access.shared + access.writable, True)}
    masks = {mask for hidden in access.hidden for mask in _masks(hidden, shown, site)}
    within_masks = {bind for bind in shown for mask in masks if _make_place(bind, mask)}
    return {*outermost(shown), *masks, *within_masks}


def _masks(hidden: Path, shown: set[Bind], site: Path) -> Iterator[Bind]:
    """An empty file or folder, wherever it would show through."""
    for bind in shown if os.path.exists(hidden) else ():
        if bind.source in hidden.parents:
            empty = site / "masks" / digest(str(hidden))[:12]
            empty.parent.mkdir(parents=True, exist_ok=True)
            empty.mkdir(exist_ok=True) if hidden.is_dir() else empty.touch()
            yield Bind(empty, str(Path(bind.place, hidden.relative_to(bind.source))))


def _make_place(bind: Bind, mask: Bind) -> bool:
    """Returns whether the one lies within the other."""
    if Path(mask.place) not in Path(bind.place).parents:
        return False
    place = mask.source / Path(bind.place).relative_to(mask.place)
    place.parent.mkdir(parents=True, exist_ok=True)
    place.mkdir(exist_ok=True) if bind.source.is_dir() else place.touch()
    return True
