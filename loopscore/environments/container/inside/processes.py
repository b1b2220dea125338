"""Start commands in a container, pass their output on, and end what they leave behind."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any

from loopscore.environments.container.inside.tunnel import CHUNK, in_background
from loopscore.environments.container.inside.users import Account

DRAINING_SECONDS = 0.2  # a program in the background may hold a command's output open for ever
NOT_FOUND = 127

_commands: set[int] = set()
_starting = threading.Lock()


def start(
    argv: Sequence[str], account: Account, env: Mapping[str, str], folder: str, pipes: int
) -> "subprocess.Popen[bytes]":
    with _starting:
        started = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=pipes,
            stdout=pipes,
            stderr=pipes,
            cwd=folder,
            env=env,
            user=account.uid,
            group=account.gid,
            extra_groups=account.groups,
            umask=0o022,
            start_new_session=True,
        )
        if pipes == subprocess.PIPE:
            _commands.add(started.pid)
    return started


def reap_orphans() -> None:
    """The first process of a container inherits them."""
    with _starting, contextlib.suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid in _commands:
                return
            os.waitpid(ended.si_pid, 0)


def running() -> dict[int, list[str]]:
    """By process id, the fields of /proc/PID/stat that follow the name."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", errors="replace") as file:
            found[int(name)] = file.read().rpartition(")")[2].split()
    return {pid: fields for pid, fields in found.items() if pid != os.getpid() and fields[:1] != ["Z"]}


def processor_seconds() -> float:
    return sum(int(ticks) for fields in running().values() for ticks in fields[11:15]) / os.sysconf(
        "SC_CLK_TCK"
    )


def signal_all(number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, number)


def end_all() -> None:
    while running():
        signal_all(signal.SIGKILL)
        time.sleep(0.001)


class Attachment:
    """A command's link to attach.py, which stands in for it outside. They exchange lines of JSON."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._lines = connection, connection.makefile("rb")
        self._sending = threading.Lock()
        self._pumps: list[threading.Thread] = []

    def run(self, argv: Sequence[str], account: Account, env: Mapping[str, str], folder: str) -> int:
        """Returns its exit code, as a shell would give it."""
        stdin = json.loads(self._lines.readline()).encode("latin-1")
        try:
            command = start(argv, account, env, folder, subprocess.PIPE)
        except OSError as error:
            self.send(2, f"{error.filename}: {error.strerror}, in the container\n")
            return NOT_FOUND
        self._pumps = [
            in_background(self._pump, *each) for each in ((1, command.stdout), (2, command.stderr))
        ]
        in_background(_feed, command.stdin, stdin)
        in_background(self._obey, command)
        code = command.wait()
        _commands.discard(command.pid)
        return code if code >= 0 else 128 - code

    def finish(self, code: int) -> None:
        deadline = time.monotonic() + DRAINING_SECONDS
        for pump in self._pumps:
            pump.join(deadline - time.monotonic())
        self.send(0, code)

    def send(self, stream: int, content: Any) -> None:
        """Stream 0 carries the exit code."""
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(json.dumps([stream, content]).encode() + b"\n")

    def _pump(self, stream: int, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(CHUNK):
                self.send(stream, chunk.decode("latin-1"))

    def _obey(self, command: "subprocess.Popen[bytes]") -> None:
        """A line asks it to stop. The end of the lines means that the stand-in was killed."""
        with contextlib.suppress(OSError), self._lines:
            for _ in self._lines:
                os.killpg(command.pid, signal.SIGTERM)
            if command.returncode is None:
                os.killpg(command.pid, signal.SIGKILL)


def _feed(pipe: IO[bytes], content: bytes) -> None:
    with contextlib.suppress(OSError), open(pipe.fileno(), "wb", closefd=False) as whole:
        whole.write(content)
    pipe.close()
