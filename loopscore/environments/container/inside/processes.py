"""Start commands in a container, pass their output on, and end what they leave behind."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any

from loopscore.environments.container.inside import HATCH, LOG
from loopscore.environments.container.inside.layer import remove
from loopscore.environments.container.inside.tunnel import CHUNK, in_background
from loopscore.environments.container.inside.users import Account

LARGEST_PIPE = 2**20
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
        with contextlib.suppress(OSError), open(f"/proc/{started.pid}/oom_score_adj", "w") as file:
            file.write("1000")  # when memory runs out, the steward is the last to go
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
    """A command's link to attach.py, which stands in for it outside. They exchange lines of JSON.

    Its log goes to the hatch as well: should loopscore be killed, a command that has ended is not lost.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._lines = connection, connection.makefile("rb")
        self._sending = threading.Lock()
        for ending in ("exit", "out", "err"):
            remove(f"{HATCH}/{LOG}.{ending}")

    def run(self, argv: Sequence[str], account: Account, env: Mapping[str, str], folder: str) -> int:
        """Returns its exit code, as a shell would give it."""
        stdin = json.loads(self._lines.readline()).encode("latin-1")
        try:
            command = start(argv, account, env, folder, subprocess.PIPE)
        except OSError as error:
            self.send("err", f"{error.filename}: {error.strerror}, in the container\n")
            return NOT_FOUND
        has_ended, ending = os.pipe()
        pipes = {"out": command.stdout, "err": command.stderr}
        pumps = [in_background(self._pump, stream, pipe, has_ended) for stream, pipe in pipes.items()]
        in_background(_feed, command.stdin, stdin)
        in_background(self._obey, command)
        code = command.wait()
        code = code if code >= 0 else 128 - code
        _commands.discard(command.pid)
        os.close(ending)
        for pump in pumps:
            pump.join()
        os.close(has_ended)
        with open(f"{HATCH}/{LOG}.exit", "w") as receipt:
            print(code, file=receipt)
        return code

    def send(self, kind: str, content: Any) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(json.dumps([kind, content]).encode() + b"\n")

    def _pump(self, stream: str, pipe: IO[bytes], has_ended: int) -> None:
        """A program in the background may hold the pipe for ever, so the command's end is the end."""
        os.set_blocking(pipe.fileno(), False)
        with open(f"{HATCH}/{LOG}.{stream}", "wb") as copy:
            is_last = False
            while not is_last:
                is_last = has_ended in select.select([pipe.fileno(), has_ended], [], [])[0]
                if not (chunk := pipe.read(LARGEST_PIPE)):
                    break
                self.send(stream, chunk.decode("latin-1"))
                copy.write(chunk)
        in_background(_discard, pipe)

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


def _discard(pipe: IO[bytes]) -> None:
    os.set_blocking(pipe.fileno(), True)
    with pipe:
        while pipe.read(CHUNK):
            pass
