"""podman or Docker, as far as both understand the same words."""

import contextlib
import csv
import functools
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from loopscore.boundary import say
from loopscore.environments.scratch import scratch
from loopscore.errors import Interrupted, RunError
from loopscore.process import GRACE_SECONDS, POLL_SECONDS, stopping
from loopscore.text import excerpt, fingerprint, one_line, plain

CHOICE = "LOOPSCORE_ENGINE"
PULL_SECONDS = 3600
LAST_WORDS = 2000  # bytes
USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PROGRESS = re.compile(r"^(?:\[\d+/\d+\] )?(?:STEP|Step|#\d+ \[(?=[^\]]*\d/))\b.*", re.MULTILINE)


class Bind(NamedTuple):
    source: Path
    place: str
    is_writable: bool = False

    def words(self) -> list[str]:
        fields = ["type=bind", f"src={self.source}", f"dst={self.place}"]
        csv.writer(line := io.StringIO(), lineterminator="").writerow(fields)
        return ["--mount", line.getvalue() + ("" if self.is_writable else ",readonly")]


@dataclass(frozen=True)
class System:
    """An image, and what it says of how to run it."""

    id: str
    version: str  # a digest of its content, which is the same on every engine
    platform: str
    env: dict[str, str]
    user: str
    workdir: str
    entrypoint: list[str]
    volumes: list[str]
    owners: dict[str, list[int]] = field(default_factory=dict)  # by path, in its working folder


def is_linux() -> bool:
    return sys.platform == "linux"


@functools.cache
def _found() -> tuple[str | None, str]:
    """The program, or why there is none. Docker comes first, where its daemon answers."""
    chosen, problems = os.environ.get(CHOICE), []
    for program in filter(shutil.which, [chosen] if chosen else ["docker", "podman"]):
        answer = subprocess.run([program, "version"], capture_output=True, errors="replace")
        if not answer.returncode:
            return program, ""
        problems.append(f"{program} says: {one_line(answer.stderr, 300)}")
    missing = f"{chosen}, which {CHOICE} names, is not installed" if chosen else "install podman or Docker"
    return None, "; ".join(problems) or missing


def unavailable() -> str | None:
    return _found()[1] or None


def program() -> str:
    found, problem = _found()
    if not found:
        raise RunError(f"no container can be started: {problem}")
    return found


def ask(*arguments: str) -> "subprocess.CompletedProcess[str]":
    line = [program(), *arguments]
    return subprocess.run(line, input="", capture_output=True, errors="replace", start_new_session=True)


def inspect(image: str) -> System | None:
    """None if this machine does not have it."""
    answer = ask("image", "inspect", image)
    if answer.returncode:
        return None
    found = json.loads(answer.stdout)[0]
    config = found.get("Config") or {}
    env = {"PATH": USUAL_PATH, **dict(each.partition("=")[::2] for each in config.get("Env") or ())}
    user, workdir = config.get("User") or "", config.get("WorkingDir") or ""
    entrypoint, volumes = (
        config.get("Entrypoint") or [],
        sorted(map(os.path.normpath, config.get("Volumes") or ())),
    )
    version = fingerprint([found["RootFS"].get("Layers"), env, user, workdir, entrypoint])
    platform = f"{found['Os']}/{found['Architecture']}"
    return System(
        found["Id"].removeprefix("sha256:"), version, platform, env, user, workdir, entrypoint, volumes
    )


def obtain(image: str) -> System:
    """An image by its name. It is pulled only if this machine lacks it."""
    if found := inspect(image):
        return found
    with scratch(f"pulling {image}"):
        if not inspect(image):
            # podman takes no registry for granted.
            names_registry = re.match(r"([^/]*[.:][^/]*|localhost)/", image)
            full = image if names_registry else f"docker.io/{image}"
            work(f"pulling the image {image}", ["pull", full], PULL_SECONDS)
    return existing(image)


def existing(image: str) -> System:
    if not (found := inspect(image)):
        raise RunError(f"{program()} does not have the image {image}")
    if not found.platform.startswith("linux/"):
        raise RunError(f"the image {image} is for {found.platform}, and only Linux is supported")
    return found


def work(doing: str, arguments: Sequence[str], timeout: float) -> None:
    """A command that takes long, with its steps shown. It outlasts a kill, since only it can tidy up."""
    tell(f"{doing[0].upper()}{doing[1:]}")
    line, env = [program(), *arguments], {"BUILDKIT_PROGRESS": "plain", **os.environ}
    deadline, shown = time.monotonic() + timeout, 0
    with scratch() as place, (log := place.folder / "log").open("wb") as file:
        started = subprocess.Popen(
            line, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
        while started.returncode is None:
            if stopping.is_set() or time.monotonic() > deadline:
                _cancel(started)
            with contextlib.suppress(subprocess.TimeoutExpired):
                started.wait(POLL_SECONDS)
            for step in PROGRESS.findall(log.read_text(errors="replace"))[shown:]:
                tell(f"  {doing.split()[-1]}: {one_line(step, 80)}")
                shown += 1
        said = excerpt(log, LAST_WORDS).decode(errors="replace").strip()
    if stopping.is_set():
        raise Interrupted
    if started.returncode and time.monotonic() > deadline:
        raise RunError(f"{doing} took more than {timeout:g} s\n{said}")
    if started.returncode:
        raise RunError(f"{doing} failed: {one_line(''.join(said.splitlines()[-1:]), 300)}\n{said}")


def _cancel(started: "subprocess.Popen[bytes]") -> None:
    """Ending podman would leave a build's step running. Ending the step makes podman tidy up and exit."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        for pid in list(_in_containers(str(started.pid))):
            os.kill(pid, signal.SIGKILL)
        started.wait(GRACE_SECONDS)
    started.terminate()


def _in_containers(pid: str) -> Iterator[int]:
    """The first process of each container that a process has started."""
    for children in Path("/proc", pid).glob("task/*/children"):
        for child in children.read_text().split():
            is_contained = os.readlink(f"/proc/{child}/ns/pid") != os.readlink("/proc/self/ns/pid")
            yield from [int(child)] if is_contained else _in_containers(child)


def tell(line: str) -> None:
    with contextlib.suppress(OSError):
        say(plain(line), err=True)


def own_network() -> list[str]:
    """For builds and installs, which reach the user's proxies and mirrors as any of their commands would."""
    return ["--network", "host"] if is_linux() else []
