"""The network and the overlays that a workspace's sandboxes are started in."""

import json
import os
import socket
import subprocess
import sys
import weakref
from dataclasses import dataclass
from pathlib import Path

from loopscore.environments.proxy import Address, Loopback
from loopscore.errors import RunError
from loopscore.files import remove

MOST_SOCKETS = 250  # what one message can carry


@dataclass(frozen=True)
class Layout:
    overlays: tuple[tuple[Path, str], ...] = ()  # a user's folder, and where in the home its changes go
    relays: tuple[Address, ...] | None = ()  # None: this machine's network


class Namespaces:
    """They last from one command to the next, for as long as no command has left a trace in them."""

    def __init__(self, layout: Layout, work: Path, home: Path) -> None:
        self.layout = layout
        remove(work)
        overlays = []
        for number, (lower, upper) in enumerate(layout.overlays):
            for name in ("work", "merged"):
                os.makedirs(work / f"{name}-{number}")
            overlays.append([lower, home / upper, work / f"work-{number}", work / f"merged-{number}"])
        loopback = Loopback(layout.relays)
        self.names, targets = loopback.names, loopback.targets
        channel, theirs = socket.socketpair()
        with theirs:
            holder = subprocess.Popen(
                [*self._holding(), json.dumps([overlays, list(targets)], default=str)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        reply, descriptors, *_ = socket.recv_fds(channel, 65536, MOST_SOCKETS)
        sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        self.close = weakref.finalize(self, _end, holder, [channel, *sockets])
        if not reply:
            said = holder.communicate()[1].decode(errors="replace").strip()
            raise RunError(said.splitlines()[-1] if said else "bubblewrap failed")
        self._holder, self.listeners = holder, dict(zip(sockets, targets.values(), strict=True))
        self._pid, mounted = json.loads(reply)
        # Folders of `work`. On some file systems the kernel refuses an overlay.
        self.merged = {upper: f"merged-{n}" for n, (_, upper) in enumerate(layout.overlays) if mounted[n]}
        self._at_first = self.counters()

    def entering(self) -> list[str]:
        """The start of a command line."""
        as_user = ["--user", "--preserve-credentials"] if os.getuid() else []
        network = [] if self.layout.relays is None else ["--net"]
        return ["nsenter", "--target", str(self._pid), "--mount", *network, *as_user]

    def counters(self) -> str:
        """The kernel's, of what has happened on its network."""
        return "" if self.layout.relays is None else Path(f"/proc/{self._pid}/net/snmp").read_text()

    def count(self, name: str) -> int:
        lines = self.counters().splitlines()
        for names, values in zip(lines[::2], lines[1::2], strict=True):
            if name in names.split():
                return int(values.split()[names.split().index(name)])
        return 0

    def is_untouched(self) -> bool:
        """A closed connection blocks its port for a minute, which the next command must not meet."""
        return self._holder.poll() is None and self.counters() == self._at_first

    def _holding(self) -> list[str]:
        as_user = ["--unshare-user", "--cap-add", "ALL"] if os.getuid() else []
        network = [] if self.layout.relays is None else ["--unshare-net"]
        program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("holder.py"))]
        return ["bwrap", *as_user, *network, "--dev-bind", "/", "/", "--chdir", "/", *program]


def _end(holder: "subprocess.Popen[bytes]", sockets: list[socket.socket]) -> None:
    for each in sockets:
        each.close()
    with holder:
        holder.wait()
