"""Confine a command with bubblewrap."""

import contextlib
import functools
import os
import pwd
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from loopscore.environments import mounts, obstacles
from loopscore.environments.access import Access
from loopscore.environments.base import Environment
from loopscore.environments.changes import Changes, changes_between
from loopscore.environments.home import Home, overlays_of, passing, within_home
from loopscore.environments.images import Image
from loopscore.environments.mounts import FOLDER, HIDE, HOME, LINK, PRIVATE, READ, WRITE, Mount
from loopscore.environments.namespaces import Layout, Namespaces
from loopscore.environments.proxy import PROXY_PORT, Proxy, proxy_variables, relayed, served_ports
from loopscore.environments.scratch import scratch_root
from loopscore.environments.toolchains import SYSTEM, Tools, tools_of
from loopscore.environments.variables import PROXIES
from loopscore.environments.workspace import Workspace
from loopscore.errors import RunError
from loopscore.files import remove
from loopscore.process import IGNORING_TERM
from loopscore.records import Installs
from loopscore.secrets import Secrets

# A pid namespace is what ends daemons that have left their process group.
BASE = ("bwrap", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL")
DEVICES = ("--dev", "/dev", "--proc", "/proc")
TRUSTING = ("bwrap", "--die-with-parent", "--dev-bind", "/", "/")
# What tar, package managers and servers expect of root, by bit. None of them lifts a mount.
OF_ROOT = {0: "CHOWN", 1: "DAC_OVERRIDE", 3: "FOWNER", 6: "SETGID", 7: "SETUID", 10: "NET_BIND_SERVICE"}
# bwrap has to ignore a time limit's SIGTERM, or it would take the command along before that saved its usage.
HEEDING_TERM = ("env", "--default-signal=TERM")
JAVA_OPTIONS = ("MAVEN_OPTS", "GRADLE_OPTS")
SYSTEM_FOLDERS = frozenset(map(str, SYSTEM))
LASTING_TEMPORARY = Path("/run/tmp")


class Bubblewrap(Environment):
    def unavailable(self) -> str | None:
        for program, package in (("bwrap", "bubblewrap"), ("nsenter", "util-linux")):
            if not shutil.which(program):
                return f"{package} ({program}) is not installed"
        try:
            namespaces = Namespaces(Layout(), scratch_root() / "none", Path())
        except RunError as error:
            return str(error)
        line = [*namespaces.entering(), *_start(), READ, "/", "/", *DEVICES, "true"]
        trial = subprocess.run(line, capture_output=True, text=True)
        namespaces.close()
        return (trial.stderr.strip() or "bubblewrap failed") if trial.returncode else None

    def open(self, folder: Path, image: Image | None = None) -> Workspace:
        return Sandbox(folder, image)

    def passing_files(self, env: Mapping[str, str]) -> tuple[str, ...]:
        return passing(tools_of(env))


@dataclass(frozen=True)
class Confinement:
    """What a command had, from which its failure may be explained."""

    env: Mapping[str, str]
    tools: Tools
    mounts: Sequence[Mount]
    proxy: Proxy


class Sandbox(Workspace):
    def __init__(self, folder: Path, image: Image | None = None) -> None:
        super().__init__(folder, image)
        self.home = Home(folder.with_name("outside"))
        self._work = folder.with_name("mounts")
        self._namespaces: Namespaces | None = None
        self._mounted: list[int] = []  # the inodes of the folders that its overlays write to
        self._last: Confinement | None = None
        self._was_trusted = False

    @property
    def path(self) -> Path:
        """Where `commands.prepare` ran, so that absolute paths written then still hold."""
        return (self.image and self.image.built_at) or self.folder

    @property
    def is_reusable(self) -> bool:
        return not self._was_trusted

    def fill(self) -> bool:
        assert self.image
        self.hosts = None
        self._note_changes(self.home.become(self.image.outside))
        return super().fill()

    def move(self, folder: Path) -> None:
        home, work = folder.with_name(self.home.root.name), folder.with_name(self._work.name)
        os.rename(self.home.root, home)
        with contextlib.suppress(FileNotFoundError):
            os.rename(self._work, work)
        self.home.root, self._work = home, work
        super().move(folder)

    def close(self) -> None:
        if self._namespaces:
            self._namespaces.close()
        self._namespaces = None

    def changes(self, copied_at: int) -> Changes:
        """No process outlives its command, so the folders stay as they are until the next one, or a fork."""
        changes = super().changes(copied_at)
        self.home.look()
        self.files.is_still = self.home.is_still = True
        return changes

    def changes_outside(self, copied_at: int) -> Changes:
        assert self.image
        return changes_between(self.image.outside, self.home.look(), copied_at)

    def given_outside(self, path: str) -> Path:
        assert self.image
        for origin, upper in self._namespaces.layout.overlays if self._namespaces else ():
            if path.startswith(f"{upper}/") and not self.image.outside.has_file(path):
                return origin / path.removeprefix(f"{upper}/")
        return self.image.outside.root / path

    def save_installs(self, copied_at: int, archive: Path, secrets: Secrets) -> Installs | None:
        assert self.image
        tools = self._last.tools if self._last else tools_of(os.environ)
        return self.home.save(self.image.outside, copied_at, tools, archive, secrets)

    def restore_installs(self, installs: Installs, archive: Path, secrets: Secrets) -> None:
        self.close()
        self.home.restore(installs, archive, secrets)

    @contextlib.contextmanager
    def fork(self) -> Iterator[None]:
        changed: set[str] = set()
        with super().fork(), self.home.fork(changed):
            yield
        self._note_changes(changed)

    @contextlib.contextmanager
    def confined(
        self, argv: Sequence[str], access: Access, env: Mapping[str, str]
    ) -> Iterator[tuple[list[str], Mapping[str, str]]]:
        self.files.is_still = self.home.is_still = False
        tools, proxy = tools_of(env), Proxy(access, env)
        namespaces = self._namespaces_for(access, tools)
        self._was_trusted |= access.trusted
        wanted = self._trusted(access, tools) if access.trusted else self._sealed(access, tools, namespaces)
        planned = [self._with_source(mount, tools, namespaces, access) for mount in wanted]
        words = [word for mount in planned for word in mount.words()]
        variables = _variables(env, access, tools, proxied=bool(namespaces.listeners))
        if access.trusted:
            line = [*namespaces.entering(), *TRUSTING, *words, "--chdir", str(self.path), "--", *argv]
        else:
            line = [*namespaces.entering(), *_start(), *DEVICES, *words, "--chdir", str(self.path), "--"]
            if _env_sets_signals() and "=" not in argv[0]:
                # Loading a locale is a third of the work of nsenter and env. The command gets its own back.
                locale = [f"LC_ALL={variables['LC_ALL']}"] if "LC_ALL" in variables else ["--unset=LC_ALL"]
                line, variables = [IGNORING_TERM, *line, *HEEDING_TERM, *locale], variables | {"LC_ALL": "C"}
            line += argv
        self._last = None if access.trusted else Confinement(env, tools, planned, proxy)
        points = (
            (mount.place.relative_to(tools.home), mount.kind != LINK and os.path.isdir(mount.source))
            for mount in planned
            if mount.in_home
        )
        with self.home.mount_points(points), proxy.serving(namespaces.listeners):
            yield line, variables
        if access.copied:
            remove(self.folder.with_name("copies"))
        if namespaces.listeners:
            self.note_hosts(proxy.reached, proxy.refused)

    def fault(self, output: str) -> str | None:
        return f"the sandbox did not start: {output}" if re.fullmatch("(bwrap|nsenter): .*", output) else None

    def obstacle(self, output: str, command: str = "") -> str | None:
        if not (last := self._last):
            return None
        return (
            super().obstacle(output)
            or obstacles.refused_hosts(last.proxy.refused)
            or self._network_fault(output, command, last)
            or obstacles.refused_write(output, last.env, functools.partial(self._is_users, last))
            or obstacles.missed_file(output, command, last.env, functools.partial(self._is_withheld, last))
        )

    def _network_fault(self, output: str, command: str, last: Confinement) -> str | None:
        """The kernel's counters tell a connection that failed from a test that only speaks of one."""
        assert self._namespaces
        count = self._namespaces.count
        if count("AttemptFails"):
            said = obstacles.lines_with(obstacles.NO_LISTENER, output)
            texts = [*said, command, *(last.env.values() if said else ())]
            if fault := obstacles.missed_service(texts, served_ports()):
                return fault
        return obstacles.missed_network(output) if count("OutNoRoutes") or count("NoPorts") else None

    def _is_users(self, last: Confinement, path: Path) -> bool:
        mount = _mount_of(path, last.mounts)
        return bool(mount and mount.kind == READ and mount.place not in SYSTEM)

    def _is_withheld(self, last: Confinement, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        if (
            not os.path.exists(real)
            or real.is_relative_to(scratch_root())
            or real.parts[1:2] in (("dev",), ("proc",))
        ):
            return False
        if any(mount.place.is_relative_to(real) for mount in last.mounts):
            return False
        mount = _mount_of(real, last.mounts)
        if mount and mount.place == last.tools.home and mount.source != str(mount.place):
            return not os.path.lexists(self.home.root / real.relative_to(mount.place))
        # Straight under /tmp it is far more likely left over from some command of the user's.
        return not mount or (mount.place in mounts.EMPTY and (real.is_dir() or real.parent != mount.place))

    def _note_changes(self, paths: set[str]) -> None:
        """An overlay does not notice what is done to its folders from outside."""
        if self._namespaces and paths:
            uppers = tuple(f"{upper}/" for _, upper in self._namespaces.layout.overlays)
            if any(f"{path}/".startswith(uppers) for path in paths):
                self.close()

    def _namespaces_for(self, access: Access, tools: Tools) -> Namespaces:
        if not self._namespaces:
            self.home.root.mkdir(exist_ok=True)
        overlays = overlays_of(tools)
        mounted = [os.stat(self.home.mount_on(upper)).st_ino for _, upper in overlays]
        has_own_network = not access.trusted and access.network != "host"
        layout, old = Layout(overlays, tuple(relayed(access)) if has_own_network else None), self._namespaces
        if old and old.layout == layout and self._mounted == mounted and old.is_untouched():
            return old
        self.close()
        try:
            self._namespaces, self._mounted = Namespaces(layout, self._work, self.home.root), mounted
        except RunError as error:
            raise RunError(f"the sandbox did not start: {error}") from None
        return self._namespaces

    def _sealed(self, access: Access, tools: Tools, namespaces: Namespaces) -> list[Mount]:
        # A run's own files are kept apart, so that the rest is worked out once for all runs.
        beside = f"{self.folder.parent}/"
        own = [(READ, path, path) for path in access.readable if str(path).startswith(beside)]
        users = tuple(path for path in access.readable if not str(path).startswith(beside))
        planned = mounts.sealed(tools, access.hidden, users, access.shared)
        for kind, source, *_ in (*planned, *own):
            if kind in (READ, WRITE) and source not in SYSTEM_FOLDERS:
                os.stat(source)  # bwrap's own failure would look like the command's
        own += [(WRITE, path, path) for path in access.writable]
        own += [(FOLDER, path, path) for path in access.entered]
        own += [(WRITE, self.folder, place) for place in dict.fromkeys((self.folder, self.path))]
        own += [(WRITE, access.temporary, LASTING_TEMPORARY)] if access.temporary else []
        own += [(WRITE, self._copy_of(path, n), path) for n, path in enumerate(access.copied)]
        if namespaces.names:
            listed = self.folder.with_name("hosts")
            lines = "".join(f"{ip} {name}\n" for name, ip in namespaces.names.items())
            listed.write_text(f"{lines}127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n")
            own.append((READ, listed, Path("/etc/hosts").resolve()))
        return [*planned, *(_own(*each, planned, tools.home) for each in own)]

    def _trusted(self, access: Access, tools: Tools) -> list[Mount]:
        real_home = self.folder.with_name("user")
        real_home.mkdir(exist_ok=True)
        planned = mounts.users_own(tools, self.home.root, real_home) if tools.home.is_dir() else []
        # The other path needs a mount point, which an empty folder in place of all workspaces can take.
        root = self.path.parent.parent
        needed = [up for path in (*access.readable, self.folder) for up in path.parents if up.parent == root]
        if self.path != self.folder:
            planned.append(Mount(HIDE, "", root))
        own = [*((path, path) for path in needed), (self.folder, self.path)]
        own += [(tools.home, real_home)] if tools.home.is_dir() else []
        return [*planned, *(_own(WRITE, source, place, planned, tools.home) for source, place in own)]

    def _with_source(self, mount: Mount, tools: Tools, namespaces: Namespaces, access: Access) -> Mount:
        if mount.kind == HOME:
            return Mount(WRITE, str(self.home.root), mount.place)
        if mount.kind != PRIVATE:
            return mount
        upper = within_home(mount.place, tools)
        if merged := namespaces.merged.get(upper):
            return Mount(WRITE, f"{self._work}/{merged}", mount.place)
        if any(each.place == mount.place and each.is_toolchain for each in tools.private):
            return Mount(WRITE if access.trusted else READ, str(mount.place), mount.place)
        return Mount(WRITE, self.home.mount_on(upper), mount.place)

    def _copy_of(self, path: Path, number: int) -> Path:
        copy = self.folder.with_name("copies") / str(number)
        remove(copy)
        copy.parent.mkdir(mode=0o700, exist_ok=True)
        if path.is_dir():
            return Path(shutil.copytree(path, copy, ignore_dangling_symlinks=True))
        return Path(shutil.copy(path, copy))


def _own(kind: str, source: Path, place: Path, planned: Sequence[Mount], home: Path) -> Mount:
    around = _mount_of(place.parent, planned) if str(place).startswith(str(home)) else None
    return Mount(kind, str(source), place, bool(around and around.kind == HOME))


def _mount_of(path: Path, planned: Sequence[Mount]) -> Mount | None:
    inside = f"{path}/"
    around = (
        mount
        for mount in planned
        if mount.kind not in (LINK, FOLDER) and inside.startswith(f"{mount.place}/")
    )
    return max(around, key=lambda mount: len(mount.place.parts), default=None)


def _variables(env: Mapping[str, str], access: Access, tools: Tools, *, proxied: bool) -> dict[str, str]:
    variables = {name: value for name, value in env.items() if name != "XDG_CACHE_HOME"}
    own = proxy_variables(PROXY_PORT) if proxied else {}
    if tools.home != _home_of_the_account():  # which is where Java would look
        java = f"-Duser.home={tools.home}"
        own |= {name: f"{java} {own.get(name, '')}" for name in JAVA_OPTIONS if " " not in java}
    own |= {name: f"{own[name]} {env[name]}" for name in JAVA_OPTIONS if name in own and name in env}
    if not access.trusted:
        own["TMPDIR"] = str(LASTING_TEMPORARY) if access.temporary else "/tmp"
        own["HOME"] = env["HOME"] if env.get("HOME", "/") != "/" else str(tools.home)
    return {name: value for name, value in variables.items() if not (proxied and name in PROXIES)} | own


@functools.cache
def _home_of_the_account() -> Path | None:
    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir).resolve()
    except KeyError:
        return None


@functools.cache
def _start() -> list[str]:
    held = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text()) if os.getuid() == 0 else None
    kept = [name for bit, name in OF_ROOT.items() if held and int(held[1], 16) >> bit & 1]
    return [*BASE, *(word for name in kept for word in ("--cap-add", f"CAP_{name}"))]


@functools.cache
def _env_sets_signals() -> bool:
    return subprocess.run([*HEEDING_TERM, "true"], capture_output=True).returncode == 0
