"""One running container, and the way to ask things of its steward."""

import contextlib
import json
import os
import socket
import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from loopscore.environments.container import engine
from loopscore.environments.container.attach import GONE
from loopscore.environments.container.engine import Bind
from loopscore.environments.container.inside import HATCH, KIT, LAYER
from loopscore.environments.container.inside.tunnel import Tunnel, in_background
from loopscore.environments.container.kit import stewards_kit
from loopscore.environments.container.site import Lost, Site
from loopscore.environments.proxy import Address, Loopback, ip_of
from loopscore.environments.variables import PROXIES
from loopscore.errors import RunError
from loopscore.store import unique_name

PYTHON = ("--library-path", f"{KIT}/lib", f"{KIT}/bin/python")  # for the kit's loader
STEWARD = "loopscore.environments.container.inside.steward"
CLOSING_SECONDS = 600  # it may have gigabytes to save

_warned: set[str] = set()


@dataclass(frozen=True)
class Fittings:
    """What is fixed when a container starts."""

    binds: frozenset[Bind]
    relays: frozenset[Address] | None  # None: this machine's network

    def includes(self, other: "Fittings") -> bool:
        if self.relays is None or other.relays is None:
            return self.binds >= other.binds and self.relays == other.relays
        return self.binds >= other.binds and self.relays >= other.relays


class Running:
    """The engine removes the container when it ends, which it does when this process ends, if not before."""

    def __init__(self, image: str, fittings: Fittings, flags: Sequence[str], site: Site) -> None:
        self.fittings, self.name = fittings, f"run-{unique_name()}".lower()
        self.on_connection: Callable[[socket.socket, Address | None], None] | None = None
        self._complaints = site.folder / "complaints"
        site.open_for(self.name)
        self.loopback = Loopback(None if fittings.relays is None else sorted(fittings.relays))
        binds = [Bind(stewards_kit(), KIT), Bind(site.hatch, HATCH, True), *fittings.binds]
        binds += [Bind(site.layer, LAYER)] if site.layer.exists() else []
        self.places = [bind.place for bind in binds]
        line = [engine.program(), "run", "--rm", "--interactive", f"--name={self.name}", "--pull=never"]
        line += ["--log-driver=none", "--no-healthcheck", "--security-opt=label=disable", "--user=0:0"]
        line += [f"--env={name}=" for name in PROXIES]  # an engine would pass the user's on, logins and all
        line += [*flags, *self._network_flags(), *_mounts(binds), "--workdir=/", "--init=false"]
        with self._complaints.open("wb") as complaints:
            self._client = subprocess.Popen(
                [*line, f"--entrypoint={KIT}/loader", image, *PYTHON, "-m", STEWARD],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                start_new_session=True,
            )
        assert self._client.stdin and self._client.stdout
        self._tunnel = Tunnel((self._client.stdout, self._client.stdin), self._connect, 1)
        self._serving = in_background(self._tunnel.serve)

    @property
    def has_ended(self) -> bool:
        return self._tunnel.has_ended

    def ask(self, request: str, **arguments: Any) -> Any:
        ours, theirs = socket.socketpair()
        self.hand_over(theirs, request, **arguments)
        with ours, ours.makefile("rb") as lines:
            line = lines.readline()
        said = self._complaints.read_text(errors="replace").strip()
        if not line:
            how = "the container did not start" if request == "begin" else GONE
            raise Lost(f"{how}: {said[-1000:]}" if said else how)
        if said and request == "begin" and said not in _warned:  # such as that a limit does not hold
            _warned.add(said)
            engine.tell(f"{engine.program()} warns: {said}")
        if "error" in (reply := json.loads(line)):
            raise RunError(f"the container: {reply['error']}")
        return reply["result"]

    def hand_over(self, connection: socket.socket, request: str, **arguments: Any) -> None:
        """The steward answers on this connection."""
        self._tunnel.open(json.dumps([request, arguments]).encode(), connection)

    def stop(self, *, saving: bool = False) -> None:
        if not saving:
            with contextlib.suppress(RunError):
                self.ask("discard")
        assert self._client.stdin
        with contextlib.suppress(OSError):
            self._client.stdin.close()
        self._serving.join(CLOSING_SECONDS)
        if self._serving.is_alive() or self._client.wait():
            engine.ask("rm", "--force", "--volumes", self.name)
        with self._client:
            self._client.kill()

    def _network_flags(self) -> list[str]:
        if self.fittings.relays is None:
            return ["--network=host"]
        names = {"run": "127.0.0.1", **self.loopback.names}
        flags = [
            "--network=none",
            "--hostname=run",
            *(f"--add-host={name}:{ip}" for name, ip in names.items()),
        ]
        is_foreign = any(
            ip and not ip.is_loopback for ip in (ip_of(host) for host, _ in self.loopback.targets)
        )
        return [*flags, "--cap-add=NET_ADMIN"] if is_foreign else flags

    def _connect(self, connection: socket.socket, label: bytes) -> None:
        with connection, contextlib.suppress(ValueError, IndexError):
            if serve := self.on_connection:
                serve(connection, list(self.loopback.targets.values())[int(label)])


def _mounts(binds: Iterable[Bind]) -> list[str]:
    for bind in binds:
        os.stat(bind.source)  # the engine's own words for a missing file are far less plain
    return [word for bind in sorted(binds, key=lambda bind: bind.place) for word in bind.words()]
