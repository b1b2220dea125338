"""A workspace that is mounted into containers.

One container serves for as long as commands need the same mounts. The next one is given its changes.
"""

import contextlib
import functools
import os
import re
import socket
import sys
import tarfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopscore.environments import obstacles
from loopscore.environments.access import Access
from loopscore.environments.changes import Tree
from loopscore.environments.container import archives, attach, engine, fitting, kit, programs, systems
from loopscore.environments.container.block import ContainerBlock, filled_in
from loopscore.environments.container.engine import Bind, System
from loopscore.environments.container.inside.tunnel import in_background
from loopscore.environments.container.programs import Launch
from loopscore.environments.container.running import Fittings, Running
from loopscore.environments.container.site import Lost, Site
from loopscore.environments.images import Image
from loopscore.environments.proxy import Address, Proxy, relayed
from loopscore.environments.scratch import KEPT
from loopscore.environments.toolchains import DOWNLOADS
from loopscore.environments.workspace import Workspace, short_name
from loopscore.errors import RunError
from loopscore.files import remove
from loopscore.process import Exit, Log
from loopscore.records import Installs
from loopscore.secrets import Secrets
from loopscore.store import unique_name

NOT_KEPT = [f"/{folder}" for folder in (*DOWNLOADS, ".npm/_logs")]
UPLOAD = "upload.tar"

# By image and CLI: its Linux build, or None where the user's own runs there.
_builds: dict[tuple[str, str], Path | None] = {}


class Contained(Workspace):
    def __init__(self, block: ContainerBlock, folder: Path, image: Image | None = None) -> None:
        super().__init__(folder, image)
        self._block = block
        self._running: Running | None = None
        self._fetch: Callable[[], None] | None = None  # writes a stored layer, once that is needed
        self._proxy: Proxy | None = None
        self._is_musl = False
        self._is_fleeting = False  # its agent left more than a layer can hold
        self.is_unlike_agents = False  # so it did, and that container has been replaced
        if self._holds_paid_work:
            self._site.recover()

    @property
    def path(self) -> Path:
        return Path(self._system.workdir)

    @property
    def is_reusable(self) -> bool:
        return True

    def runs_as_root(self, access: Access) -> bool:
        return self._user(access).partition(":")[0] in ("", "0", "root")

    def processor_seconds(self, log: Log) -> float | None:
        with contextlib.suppress(RunError):
            return float(self._running.ask("processorSeconds")) if self._running else None
        return None

    def fill(self) -> bool:
        self.hosts, self.is_unlike_agents, self._is_fleeting = None, False, False
        self._start_over()
        return super().fill()

    def move(self, folder: Path) -> None:
        self._stop()
        super().move(folder)

    def close(self) -> None:
        if self._running and self._holds_paid_work:
            self._running.stop(saving=True)
            self._running = None
        self._stop()

    def run(self, argv: Sequence[str], log: Log, **how: Any) -> Exit:
        self._site.note_command(log)
        return super().run(argv, log, **how)

    def start_for(self, argv: Sequence[str], access: Access, env: Mapping[str, str]) -> None:
        self._ready_for(argv, access, env)

    @contextlib.contextmanager
    def confined(
        self, argv: Sequence[str], access: Access, env: Mapping[str, str]
    ) -> Iterator[tuple[list[str], Mapping[str, str]]]:
        running, launch, variables = self._ready_for(argv, access, env)
        request = {"argv": launch.argv, "env": variables, "links": launch.links, "user": self._user(access)}
        self._site.note_change()
        with (
            self._reaching(running, access, env),
            socket.socket(socket.AF_UNIX) as listener,
            short_name(self._site.folder) as site,
        ):
            listener.bind(address := f"{site}/{unique_name()[-6:]}")
            listener.listen()

            def hand_over() -> None:
                with contextlib.suppress(OSError):
                    connection = listener.accept()[0]
                    running.hand_over(connection, "run", leavesRunning=self._block.as_harbor, **request)

            in_background(hand_over)
            yield [sys.executable, "-I", "-S", attach.__file__, address], _for_python()
        with contextlib.suppress(Lost):
            running.ask("owners")  # a command that was killed may not have given the workspace back yet

    def fault(self, output: str) -> str | None:
        return output if re.fullmatch(f"the container: .*|{attach.GONE}", output) else None

    def obstacle(self, output: str, command: str = "") -> str | None:
        return super().obstacle(output) or obstacles.refused_hosts(self._proxy.refused if self._proxy else ())

    def upload(
        self,
        folder: Path,
        place: str,
        cleared: Sequence[str] = (),
        removed: Sequence[str] = (),
        only: Sequence[str] | None = None,
    ) -> None:
        """Copy a folder's content into the running container. `cleared` first lose all that is new."""
        assert self._running
        with tarfile.open(archive := self._site.folder / UPLOAD, "w") as tar:
            for name in sorted(Tree(folder).entries) if only is None else only:
                tar.add(
                    folder / name, name, False, filter=lambda each: each.replace(uid=0, gid=0, deep=False)
                )
        remove(self._site.hatch / UPLOAD)
        archive.rename(self._site.hatch / UPLOAD)
        self._site.note_change()
        self._running.ask("upload", archive=UPLOAD, folder=place, cleared=cleared, removed=removed)

    def read(self, path: str) -> str | None:
        """A file of the running container, if it is there."""
        assert self._running
        text = self._running.ask("read", path=path)
        return None if text is None else str(text)

    def export(self) -> dict[str, list[int]]:
        """Copy what the image has in its working folder. Returns the owners that are not the user."""
        running = self._start(Fittings(frozenset({Bind(self.folder, "/.out", True)}), frozenset()))
        return dict(running.ask("export", destination="/.out", user=self._user(Access())))

    def keep_installs(self) -> None:
        if self._running:
            image = systems.committed(self._running.name)
            kept = replace(self._system, id=image, owners=self._running.ask("owners"))
            systems.write(kept, self._outside)

    def save_installs(self, copied_at: int, archive: Path, secrets: Secrets) -> Installs | None:
        self._save()
        layer = self._site.layer
        installs = archives.store(layer, archive, secrets) if layer.exists() else None
        self._is_fleeting = bool(installs and installs.is_fleeting)
        return installs

    def restore_installs(self, installs: Installs, archive: Path, secrets: Secrets) -> None:
        self._start_over()
        self._fetch = functools.partial(archives.fetch, installs, archive, self._site.layer, secrets)
        self._is_fleeting = installs.is_fleeting

    @contextlib.contextmanager
    def fork(self) -> Iterator[None]:
        self._save()
        with self._site.layer_put_aside(), super().fork():
            yield
            self._start_over()

    @property
    def _outside(self) -> Path:
        return self.image.outside.root if self.image else self.folder.with_name("outside")

    @property
    def _system(self) -> System:
        return systems.read(self._outside)

    @property
    def _site(self) -> Site:
        return Site(self.folder.with_name("container"))

    @property
    def _holds_paid_work(self) -> bool:
        return self.folder.with_name(KEPT).exists()

    def _user(self, access: Access) -> str:
        named = self._block.user if access.user is None else access.user
        return named or self._system.user

    def _ready_for(
        self, argv: Sequence[str], access: Access, env: Mapping[str, str]
    ) -> tuple[Running, Launch, dict[str, str]]:
        cli, system = access.cli, self._system
        key = system.id, f"{argv[0]} {cli}"
        if cli and key not in _builds and not engine.is_linux():
            self._ready_for(["sh"], replace(access, cli=None), env)  # to learn of its C library
            _builds[key] = kit.linux_build(cli.release, system.platform, os.environ, is_musl=self._is_musl)
        launch = programs.launch_of(argv, access, env, _builds.get(key))
        proxied = not access.trusted and access.network != "host"
        shared = filled_in(self._block.env, env)
        variables = shared | fitting.variables(env, access, launch, proxied=proxied)
        fitting.add_logins(launch, access, env, self._site.folder)
        binds = fitting.binds(access, launch, self._site.folder)
        binds |= fitting.of_workspace(self.folder, system)
        wanted = Fittings(frozenset(binds), frozenset(relayed(access)) if proxied else None)
        running = self._running
        if not (running and self._serves(running.fittings, wanted)):
            self._save()
            running = self._start(wanted)
            if system.workdir == "/":
                # The layer has what was there at first, as the agent left it.
                laid = (
                    self.changes(time.time_ns()).written if self.image and self._site.layer.exists() else None
                )
                self.upload(self.folder, "/", only=laid)
            if self._block.as_harbor and system.entrypoint:
                with self._reaching(running, access, env):
                    own = shared | fitting.variables({}, Access(), launch, proxied=proxied)
                    running.ask("enter", entrypoint=system.entrypoint, user=system.user, env=own)
        if cli and key not in _builds:
            if problem := running.ask("tries", argv=[*launch.cli, "--version"]):
                engine.tell(f"Your {cli.name} does not run in this image: {problem}")
                _builds[key] = kit.linux_build(
                    cli.release, system.platform, os.environ, is_musl=self._is_musl
                )
                return self._ready_for(argv, access, env)
            _builds[key] = None
        return running, launch, variables

    def _serves(self, fitted: Fittings, wanted: Fittings) -> bool:
        """A verifier needs the programs that its agent started. Any other check gets no more than it asks."""
        return fitted.includes(wanted) if self._block.as_harbor else fitted == wanted

    def _start(self, fittings: Fittings) -> Running:
        self._stop()
        system, self.is_unlike_agents = self._system, self._is_fleeting
        self._running = running = Running(system.id, fittings, self._block.limits(), self._site)
        of_this_run = (bind for bind in fittings.binds if self.folder.parent in bind.source.parents)
        facts = running.ask(
            "begin",
            env=system.env,
            user=self._user(Access()),
            workdir=system.workdir,
            owners=system.owners,
            volumes=[place for place in system.volumes if place not in running.places],
            places=running.places,
            shared=[
                bind.place
                for bind in of_this_run
                if bind.is_writable and not bind.source.is_relative_to(self.folder)
            ],
            addresses=list(running.loopback.targets),
            skipped=NOT_KEPT,
        )
        self._is_musl = facts["isMusl"]
        return running

    @contextlib.contextmanager
    def _reaching(self, running: Running, access: Access, env: Mapping[str, str]) -> Iterator[None]:
        """Within the block, the container reaches what `access` allows. Outside it, nothing."""
        self._proxy = proxy = Proxy(access, env)
        allowed = {None, *relayed(access)}

        def serve(connection: socket.socket, address: Address | None) -> None:
            if address in allowed:
                proxy.serve(connection, address)

        running.on_connection = serve
        try:
            yield
        finally:
            running.on_connection = None
            proxy.disconnect()
        if running.fittings.relays is not None:
            self.note_hosts(proxy.reached, proxy.refused)

    def _save(self) -> None:
        """Bring the layer up to date."""
        if self._fetch:
            self._site.folder.mkdir(exist_ok=True)
            self._fetch()
            self._fetch = None
        self._site.update_layer(lambda: self._running and self._running.ask("save"))

    def _start_over(self) -> None:
        self._stop()
        self._site.drop_layer()
        self._fetch = None

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            running.stop()


def _for_python() -> dict[str, str]:
    """A Python that was moved finds its library by these."""
    return {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
