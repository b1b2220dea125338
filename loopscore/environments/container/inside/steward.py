"""A container's first process. It does what loopscore asks through the tunnel, for as long as that is open.

If the tunnel closes with no word, loopscore was killed. The container's changes are then left in the hatch.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import threading
import time
from collections.abc import Iterator
from typing import Any

from loopscore.environments.container.inside import BIN, HATCH, KIT, LAYER, SAVED, TEMPORARY, layer, processes
from loopscore.environments.container.inside.tunnel import Tunnel, in_background
from loopscore.environments.container.inside.users import Account, Ownership, account_of, give, open_up, walk
from loopscore.environments.holder import listen

TENDING_SECONDS = 0.2
ENTRYPOINT_SECONDS = 30  # for one that neither ends nor gets to its command
READY = f"{TEMPORARY}/ready"
HOSTS = "/etc/hosts"  # the engine mounts one of its own
MOST_READ_BYTES = 1_000_000
CERTIFICATES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


class Steward:
    """Each public method is a request. Its arguments and its result are JSON."""

    def __init__(self) -> None:
        self._tunnel = Tunnel((sys.stdin.buffer, sys.stdout.buffer), self._answer, -1)
        self._busy = threading.Lock()
        self._is_wanted = False  # whether its changes have to be saved at the end
        self._shared: list[str] = []
        self._at_first: set[int] = set()  # the processes of the entrypoint
        self._has_seeded = False  # the entrypoint wrote files
        self._host = os.stat(HATCH).st_uid, os.stat(HATCH).st_gid  # the user outside, as numbered in here

    def main(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # no signal from inside then reaches a first process
        in_background(self._tend)
        self._tunnel.serve()
        try:
            with self._busy:  # a command that still ran is ended by now
                if self._is_wanted:
                    self.save()
        finally:
            os._exit(0)

    def begin(
        self,
        env: dict[str, str],
        user: str,
        workdir: str,
        owners: dict[str, list[int]],
        volumes: list[str],
        places: list[str],
        shared: list[str],
        addresses: list[tuple[str, int]],
        skipped: list[str],
    ) -> dict[str, Any]:
        """`places` are mounted, and `shared` are those that both sides write."""
        self._env, self._workdir, self._skipped = env, workdir, tuple(skipped)
        for folder in (BIN, TEMPORARY):
            layer.remove(folder)  # the image may have been made from another container
            os.mkdir(folder)
            os.chmod(folder, 0o1777)
        if any(place.startswith("/root/") for place in places):
            os.chmod("/root", os.stat("/root").st_mode | 0o011)  # or no other user would get to them
        self._original = layer.Original(volumes)
        self._first_hosts = _hosts()
        if LAYER in places:
            notes = self._original.restore(LAYER)
            owners = notes["owners"]
            with contextlib.suppress(OSError), open(HOSTS, "a") as file:
                file.writelines(f"{line}\n" for line in notes["hosts"])
        mounted = workdir if workdir in places else None
        self._ownership = Ownership(mounted, account_of(user)[:2], self._host, owners)
        self._shared, self._is_wanted = shared, True
        for number, (ip, port) in enumerate(addresses):
            in_background(self._accept, listen(ip, port, number), number)
        return {"isMusl": any(name.startswith("ld-musl") for name in os.listdir("/lib"))}

    def enter(self, entrypoint: list[str], user: str, env: dict[str, str]) -> None:
        """Start the image's entrypoint, and wait until it has got to the command that it is given."""
        account, deadline = account_of(user), time.monotonic() + ENTRYPOINT_SECONDS
        argv = [*entrypoint, "sh", "-c", f": >{READY}; sleep 2147483647"]
        with self._lent():
            before = self._times()
            started = processes.start(
                argv, account, self._variables(account, env), self._workdir, subprocess.DEVNULL
            )
            while not os.path.exists(READY) and started.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
            self._has_seeded = self._times() != before
        self._at_first = set(processes.running())

    def _times(self) -> dict[str, int]:
        """Of the files that may be an agent's work."""
        tops = [*self._original.changes(self._skipped)[0], *([] if self._workdir == "/" else [self._workdir])]
        found = (entry for top in tops if top == self._workdir or os.path.isfile(top) for entry in walk(top))
        return {path: info.st_mtime_ns for path, info in found if not path.startswith(("/run/", "/var/log/"))}

    def tries(self, argv: list[str]) -> str | None:
        """Why a program does not run here, if it does not."""
        env = self._env | {"HOME": TEMPORARY, "TMPDIR": TEMPORARY}
        try:
            started = processes.start(argv, account_of("0"), env, "/", subprocess.PIPE)
        except OSError as error:
            return f"it cannot be started: {error.strerror}"
        said = started.communicate()[1].decode(errors="replace").strip()
        for name in os.listdir(TEMPORARY):
            layer.remove(f"{TEMPORARY}/{name}")
        return (said[-500:] or f"it exits with {started.returncode}") if started.returncode else None

    def upload(self, archive: str, folder: str, cleared: list[str], removed: list[str]) -> None:
        """First `removed` go, and all that `cleared` have gained since the start."""
        with self._lent(), tarfile.open(f"{HATCH}/{archive}") as tar:
            for path in cleared:
                self._original.remove_what_is_new(path)
            for path in removed:
                layer.remove(path)
            new = (each for each in tar if not (each.isdir() and os.path.isdir(f"{folder}/{each.name}")))
            layer.unpack(tar, new, folder)

    def read(self, path: str) -> str | None:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            return file.read(MOST_READ_BYTES).decode("utf-8-sig", "replace")

    def export(self, destination: str, user: str) -> dict[str, list[int]]:
        """Copy the image's working folder to one of the host's. Returns the owners that are not the user."""
        found = {path: [info.st_uid, info.st_gid] for path, info in walk(self._workdir)}
        if found:
            shutil.copytree(self._workdir, destination, True, copy_function=_copy_if_file, dirs_exist_ok=True)
        for path, info in walk(destination):
            give(path, info, self._host)
        return {path: owner for path, owner in found.items() if owner != list(account_of(user)[:2])}

    def save(self) -> None:
        written, removed = self._original.changes(self._skipped)
        notes = {
            "removed": removed,
            "owners": self._ownership.others,
            "hosts": [line for line in _hosts() if line not in self._first_hosts],
            "isFleeting": self._has_seeded or bool(processes.running().keys() - self._at_first),
        }
        layer.save(f"{HATCH}/{SAVED}", written, notes)
        os.chown(f"{HATCH}/{SAVED}", *self._host)

    def owners(self) -> dict[str, list[int]]:
        return self._ownership.others

    def discard(self) -> None:
        """Its changes are of no further use."""
        self._is_wanted = False

    def _run(self, connection: socket.socket, request: dict[str, Any]) -> None:
        attachment, account = processes.Attachment(connection), account_of(request["user"])
        links = {os.path.join(account.home, link): target for link, target in request["links"].items()}
        with self._lent(), _linked(links):
            env = self._variables(account, request["env"])
            code = attachment.run(request["argv"], account, env, self._workdir)
            if not request["leavesRunning"]:
                processes.end_all()
        attachment.send("exit", code)

    def _variables(self, account: Account, given: dict[str, str]) -> dict[str, str]:
        env = {"HOME": account.home, **self._env, "PWD": self._workdir, **given}
        if not any(map(os.path.exists, CERTIFICATES)):
            env.setdefault("SSL_CERT_FILE", f"{KIT}/certificates.pem")
        own = [
            name for line in _hosts() if line.startswith(("127.0.0.1", "127.0.1.1")) for name in line.split()
        ]
        for name in {"NO_PROXY", "no_proxy"} & given.keys():
            env[name] = ",".join(dict.fromkeys([*env[name].split(","), *own]))
        return env | {"PATH": f"{env['PATH']}:{BIN}"}

    @contextlib.contextmanager
    def _lent(self) -> Iterator[None]:
        """Outside this block loopscore works on the files, and all programs in here stand still."""
        self._ownership.lend()
        open_up(self._shared)
        processes.signal_all(signal.SIGCONT)
        try:
            yield
        finally:
            processes.signal_all(signal.SIGSTOP)
            open_up(self._shared)
            self._ownership.give_back()

    def _answer(self, connection: socket.socket, label: bytes) -> None:
        name, arguments = json.loads(label)
        with connection, contextlib.suppress(OSError):
            try:
                reply = {"result": self._carry_out(name, arguments, connection)}
            except Exception as error:
                reply = {"error": str(error) or repr(error)}
            connection.sendall(json.dumps(reply).encode() + b"\n")

    def _carry_out(self, name: str, arguments: dict[str, Any], connection: socket.socket) -> Any:
        if name == "processorSeconds":  # asked while a command runs
            return processes.processor_seconds()
        with self._busy:
            return self._run(connection, arguments) if name == "run" else getattr(self, name)(**arguments)

    def _accept(self, listener: socket.socket, number: int) -> None:
        while True:
            with contextlib.suppress(OSError):
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._tunnel.open(b"%d" % number, connection)

    def _tend(self) -> None:
        while True:
            time.sleep(TENDING_SECONDS)
            processes.reap_orphans()
            open_up(self._shared)


def _copy_if_file(source: str, destination: str) -> None:
    if os.path.isfile(source):
        shutil.copy2(source, destination)


def _hosts() -> list[str]:
    with contextlib.suppress(OSError), open(HOSTS, errors="replace") as lines:
        return [line.strip() for line in lines]
    return []


@contextlib.contextmanager
def _linked(links: dict[str, str]) -> Iterator[None]:
    made = [link for link in links if not os.path.lexists(link)]
    for link in made:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(links[link], link)
    try:
        yield
    finally:
        for link in filter(os.path.islink, made):
            os.unlink(link)


if __name__ == "__main__":
    Steward().main()
