"""Start, time out and end a process tree."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopscore.errors import Interrupted, RunError
from loopscore.text import excerpt

GRACE_SECONDS = 3
POLL_SECONDS = 0.5
WATCH_SECONDS = 0.1
FULL_BYTES = 256 * 1024  # with less room than this, a disk counts as full
FILE_TIME_STEP = 0.02
EXITING_SECONDS = 0.2  # lets a command that is just exiting be recorded as finished
SIGNALLED = {128 + number for number in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)}
TIMED_OUT = "timeout"
ABANDONED = "abandoned"
IGNORING_TERM = "--ignoring-term"  # before a command, this starts it with SIGTERM ignored

# The shell leads a process group, and ends it when the command exits or when its stdin closes, which the
# kernel does even after kill -9 of loopscore. It, not Python, writes the exit code: a run whose agent has
# exited is then never lost. The traps keep it alive while the command uses its grace period.
SUPERVISOR = f"""
log=$1; shift
exec 3<&0
(trap '' TERM; read -r _ <&3; sleep {EXITING_SECONDS}; kill -s KILL 0) &
if [ "$1" = {IGNORING_TERM} ]; then shift; trap '' TERM; else trap : TERM; fi
echo $$ >"$log.pid"
"$@" <"$log.in" >"$log.out" 2>"$log.err" 3<&-
echo $? >>"$log.exit"
kill -s KILL 0
"""


class _Stop(threading.Event):
    """Set to end every command. A thread that works for one of several clients adds that client's event."""

    _thread = threading.local()

    def is_set(self) -> bool:
        if getattr(self._thread, "is_deaf", False):
            return False
        return super().is_set() or any(event.is_set() for event in getattr(self._thread, "events", ()))

    @contextlib.contextmanager
    def unheeded(self) -> Iterator[None]:
        self._thread.is_deaf = True
        try:
            yield
        finally:
            self._thread.is_deaf = False

    @contextlib.contextmanager
    def also_on(self, event: threading.Event) -> Iterator[None]:
        self._thread.events = (event,)
        try:
            yield
        finally:
            self._thread.events = ()


stopping = _Stop()


@dataclass(frozen=True)
class Exit:
    code: int | None  # None: stopped at the time limit, or given up on
    seconds: float
    timed_out: bool = False
    disk_was_full: bool = False  # at some moment while it ran; it could not then have said so in its log


@dataclass(frozen=True)
class Log:
    """The files that one command reads and leaves behind."""

    stem: Path

    def file(self, suffix: str) -> Path:
        return self.stem.with_name(f"{self.stem.name}.{suffix}")

    @property
    def stdout(self) -> Path:
        return self.file("out")

    @property
    def stderr(self) -> Path:
        return self.file("err")

    def exit(self) -> Exit | None:
        """How the command ended, or None if it never did."""
        receipt = self.file("exit")
        try:
            first = excerpt(receipt, 100).decode().split()[0]
        except (FileNotFoundError, IndexError):
            return None
        seconds = receipt.stat().st_mtime - self.file("in").stat().st_mtime
        return Exit(int(first) if first.isdigit() else None, max(seconds, 0), first == TIMED_OUT)

    def processor_seconds(self) -> float | None:
        """What the running command and all that it started have used. None where there is no /proc."""
        try:
            return _ticks_of(self.file("pid").read_text().strip()) / os.sysconf("SC_CLK_TCK")
        except (OSError, IndexError):  # or a process ended just now
            return None

    def tail(self, size: int = 2000) -> str:
        parts = (excerpt(path, size).decode(errors="replace").strip() for path in (self.stdout, self.stderr))
        return "\n".join(part for part in parts if part)


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """doit would abandon its threads on Ctrl-C. This ends the agents and lets finished ones be stored."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    watched = [n for n in numbers if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]  # nohup
    earlier = {number: signal.signal(number, lambda *_: stopping.set()) for number in watched}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        stopping.clear()


def run(
    argv: Sequence[str],
    log: Log,
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: str = "",
    give_up: Callable[[], bool] = lambda: False,
) -> Exit:
    """Run a command to its end. `give_up` is asked ten times a second whether to stop it sooner."""
    if stopping.is_set():
        raise Interrupted
    log.file("exit").unlink(missing_ok=True)
    log.file("in").write_bytes(stdin.encode(errors="replace"))
    started, disk_was_full = time.monotonic(), False
    with subprocess.Popen(
        ["/bin/sh", "-c", SUPERVISOR, "sh", str(log.stem), *argv],
        cwd=cwd,
        env={**env, "PWD": str(cwd)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as supervisor:
        while not _ends_within(supervisor, min(WATCH_SECONDS, started + timeout - time.monotonic())):
            disk_was_full = disk_was_full or _is_full(log.stem.parent)
            if stopping.is_set():
                _ends_within(supervisor, EXITING_SECONDS)
                _signal_group(supervisor, signal.SIGKILL)
                break
            late = time.monotonic() >= started + timeout
            if late or give_up():
                seconds = time.monotonic() - started
                with log.file("exit").open("a") as receipt:
                    print(TIMED_OUT if late else ABANDONED, file=receipt)
                _signal_group(supervisor, signal.SIGTERM)
                _ends_within(supervisor, GRACE_SECONDS)
                _signal_group(supervisor, signal.SIGKILL)
                break
        else:
            seconds = time.monotonic() - started
    ended = log.exit()
    if stopping.is_set() and (ended is None or ended.code in SIGNALLED):
        raise Interrupted
    if ended is None:
        raise RunError("the command left no exit code: it was killed from outside, or the disk is full")
    # The files' times are coarser, but stay right when loopscore was suspended or is slow to notice.
    late = stopping.is_set() or seconds > ended.seconds + FILE_TIME_STEP
    disk_was_full = disk_was_full or _is_full(log.stem.parent)
    return Exit(ended.code, ended.seconds if late else seconds, ended.timed_out, disk_was_full)


def _is_full(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail
    # A file system that has no such limit gives a total of 0.
    out_of_room = disk.f_blocks > 0 and blocks * disk.f_frsize < FULL_BYTES
    return out_of_room or (disk.f_files > 0 and disk.f_favail == 0)


def _ticks_of(pid: str) -> int:
    process = Path("/proc", pid)
    own_and_of_ended_children = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
    threads = (process / "task").iterdir()
    children = (child for thread in threads for child in (thread / "children").read_text().split())
    return sum(map(int, own_and_of_ended_children)) + sum(map(_ticks_of, children))


def _ends_within(supervisor: "subprocess.Popen[bytes]", seconds: float) -> bool:
    # Popen.wait polls when given a timeout; the supervisor's stdout closes the moment it ends.
    assert supervisor.stdout
    poller = select.poll()
    poller.register(supervisor.stdout, select.POLLIN)
    return bool(poller.poll(max(seconds, 0) * 1000))


def _signal_group(supervisor: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(supervisor.pid, number)
