"""Where the user's toolchains and the caches of their package managers are."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopscore.environments.variables import TOOLCHAIN_ROOTS, TOOLCHAIN_SETTINGS, matching

SYSTEM = tuple(
    map(
        Path,
        (
            *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
            *("/nix/store", "/gnu/store", "/snap", "/var/cache/fontconfig", "/var/lib/ca-certificates"),
            *("/var/lib/dpkg", "/var/lib/rpm", "/var/lib/gems", "/var/lib/texmf", "/var/lib/alternatives"),
        ),
    )
)
# All of these are under the home folder. What is in DOWNLOADS is fetched or built again when it is missed.
DOWNLOADS = (
    *(".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts", ".cache/go-build"),
    *(".npm/_cacache", ".cache/yarn", ".cache/pnpm", ".local/share/pnpm/store", ".bun/install/cache"),
    *(".cache/node-gyp", ".cache/composer", ".cache/copilot", ".cache/opencode"),
)
# Programs use these in place.
PACKAGES = (
    *(".cargo/registry", ".cargo/git", "go/pkg/mod", ".m2/repository", ".m2/wrapper", ".nuget/packages"),
    *(".gradle/caches", ".gradle/wrapper", ".gradle/jdks", ".yarn/berry/cache", ".cache/node/corepack"),
    *(".cache/deno", ".cache/ms-playwright", ".local/share/gem", ".pub-cache/hosted", ".local/lib"),
    *(".rustup", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise/installs"),
)
# A run has only what `prepare` put there.
OWN = (
    *(".cache", ".cache/pypoetry/virtualenvs", ".virtualenvs", ".local/share/virtualenvs"),
    *(".local/share/hatch/env", ".local/share/pdm/venvs", ".npm/_npx", ".npm/_logs"),
)
# The variables that move them. The first that is set holds.
MOVED_BY = {
    "PIP_CACHE_DIR": ".cache/pip",
    "UV_CACHE_DIR": ".cache/uv",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "npm_config_cache": ".npm",
    "NPM_CONFIG_CACHE": ".npm",
    "GOCACHE": ".cache/go-build",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "CARGO_HOME": ".cargo",
    "GRADLE_USER_HOME": ".gradle",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
VERSION_FILES = (".tool-versions", ".config/mise/config.toml")
PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "libexec", "versions", "installs", "tools/image", "Cellar")


@dataclass(frozen=True)
class PrivateFolder:
    """A folder of the user's, of which each run has a version of its own."""

    place: Path  # where programs look for it
    origin: Path | None  # what it starts with
    is_toolchain: bool = False  # of no use without its origin
    is_download: bool = False


@dataclass(frozen=True, eq=False)
class Tools:
    home: Path
    programs: tuple[Path, ...]  # the files and folders of the toolchains
    private: tuple[PrivateFolder, ...]

    @functools.cached_property
    def divided(self) -> frozenset[Path]:
        """The folders of the home that hold both the user's files and private folders."""
        above = {folder for each in self.private for folder in each.place.parents}
        return frozenset(folder for folder in above if folder.is_relative_to(self.home))


def tools_of(env: Mapping[str, str]) -> Tools:
    return _tools(tuple((name, env[name]) for name in _DECISIVE if env.get(name)))


def installation(program: Path, home: Path) -> Iterator[Path]:
    """What a program, or a folder of programs, needs beside itself."""
    yield program
    for form in dict.fromkeys((program, program.resolve())):
        folder = form if os.path.isdir(form) else form.parent
        packages = [above for above in (folder, *folder.parents) if above.name == "node_modules"]
        if packages:
            yield packages[-1]
        elif folder.name in PROGRAM_FOLDERS and _is_installation(folder.parent, home):
            yield folder.parent
            if form != (python := folder / "python3") and os.path.exists(folder.parent / "pyvenv.cfg"):
                yield from installation(python, home)
        elif folder.parent.is_relative_to(home / ".local/share") and folder.parent.name != "share":
            yield folder


_DECISIVE = ("HOME", "PATH", *TOOLCHAIN_ROOTS, *TOOLCHAIN_SETTINGS)


@functools.lru_cache(maxsize=64)
def _tools(variables: tuple[tuple[str, str], ...]) -> Tools:
    env = dict(variables)
    home = Path(env.get("HOME") or Path.home()).resolve()
    home = home if home.name else Path("/home/user")
    found = [
        path for folder in _folders(env.get("PATH", "")) for path in _with_what_it_links_to(folder, home)
    ]
    found += [folder for value in matching(env, TOOLCHAIN_ROOTS).values() for folder in _folders(value)]
    found += [*installation(Path(sys.executable), home), *(home / name for name in VERSION_FILES)]
    too_wide = {home, *home.parents, Path("/tmp"), Path("/var/tmp")}
    programs = [
        path for path in dict.fromkeys(found) if os.path.exists(path) and path.resolve() not in too_wide
    ]
    private = {each.place: each for each in _caches(env, home)}
    folders = {path.resolve() for path in programs if path.is_dir()}
    folders = {folder for folder in folders if _takes_installs(folder)}
    around = {*folders, *(place for place, each in private.items() if each.origin)}
    for folder in sorted(folders - private.keys()):
        if around.isdisjoint(folder.parents):
            private[folder] = PrivateFolder(folder, folder, is_toolchain=True)
    toolchains = {place for place, each in private.items() if each.is_toolchain}
    outermost = (each for place, each in private.items() if toolchains.isdisjoint(place.parents))
    return Tools(home, tuple(programs), tuple(outermost))


def _takes_installs(folder: Path) -> bool:
    if folder.is_relative_to("/usr/local") or Path("/opt") in folder.parents:
        return os.access(folder, os.W_OK)
    return not any(map(folder.is_relative_to, SYSTEM))


def _folders(value: str) -> list[Path]:
    return [
        Path(os.path.normpath(each)) for each in value.split(":") if each[:1] == "/" and os.path.isdir(each)
    ]


def _with_what_it_links_to(folder: Path, home: Path) -> Iterator[Path]:
    own = list(installation(folder, home))
    yield from own
    if str(folder.resolve()) not in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
        shown = {*SYSTEM, *(path.resolve() for path in own)}
        with contextlib.suppress(OSError, RuntimeError), os.scandir(folder) as entries:
            for link in (Path(entry) for entry in entries if entry.is_symlink() and entry.is_file()):
                if shown.isdisjoint(link.resolve().parents):
                    yield from installation(link, home)


def _is_installation(folder: Path, home: Path) -> bool:
    """Not ~/.cargo or ~/.docker, which hold logins, nor someone's project that has a bin and a lib."""
    if folder.resolve() in (home, home / ".local"):
        return False
    if any(os.path.exists(folder / name) for name in OF_AN_INSTALLATION):
        return True
    is_project = any(os.path.exists(folder / name) for name in (".git", ".env"))
    return os.path.isdir(folder / "lib") and not is_project


def _caches(env: Mapping[str, str], home: Path) -> Iterator[PrivateFolder]:
    for name in (*DOWNLOADS, *PACKAGES, *OWN):
        place = origin = home / name
        if moved := _moved(Path(name), env):
            place = origin = moved.resolve()
            with contextlib.suppress(OSError):
                moved.mkdir(parents=True, exist_ok=True)  # a mount needs a place
        elif name.startswith(".cache/") and env.get("XDG_CACHE_HOME"):
            origin = Path(env["XDG_CACHE_HOME"], name.removeprefix(".cache/"))
        has_origin = name not in OWN and os.path.isdir(origin)
        if place.is_relative_to(home) or os.path.isdir(place):
            yield PrivateFolder(
                place, origin.resolve() if has_origin else None, is_download=name in DOWNLOADS
            )


def _moved(folder: Path, env: Mapping[str, str]) -> Path | None:
    for variable, top in MOVED_BY.items():
        if env.get(variable, "").startswith("/") and folder.is_relative_to(top):
            return Path(env[variable].split(":")[0], folder.relative_to(top))
    return None
