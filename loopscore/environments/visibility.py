"""Which of the machine's paths a benchmark hides, and which of those a program needs after all."""

import contextlib
import functools
import os
import re
import shutil
import string
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from loopscore.environments.access import Access, Perimeter, Seal
from loopscore.environments.layers import LocalSource
from loopscore.environments.scratch import scratch_root
from loopscore.files import cache_folder
from loopscore.git import Repository
from loopscore.spec.models import Agent
from loopscore.text import texts_in

# By the program that needs them, under the home folder.
PACKAGE_CACHES = {
    "sh": (".cache",),
    "bun": (".bun/install/cache",),
    "cargo": (".cargo/git", ".cargo/registry"),
    "dotnet": (".nuget/packages",),
    "go": ("go/pkg",),
    "java": (".m2/repository", ".m2/wrapper", *(f".gradle/{x}" for x in ("caches", "native", "wrapper"))),
    "npm": (".npm",),
    "pnpm": (".local/share/pnpm/store",),
    "yarn": (".yarn/berry",),
}
CACHE_VARIABLE = re.compile(
    r"XDG_CACHE_HOME|(PIP|UV)_CACHE_DIR|npm_config_cache|GO(MOD)?CACHE", re.IGNORECASE
)
# What a program finds by looking in each folder above itself.
DEPENDENCIES = ("node_modules", "package.json", ".venv")
WORD = re.compile(r"""[^\s;:&|<>()=,"']+""")
QUOTED = re.compile(r"""["']([^"']+)["']""")
SYSTEM = ("/usr/local/lib", "/etc", "/var/lib")


class View:
    """The machine without the user's folders and the benchmark's secrets, and the holes made in that."""

    def __init__(
        self,
        seal: Seal,
        env: Mapping[str, str],
        *,
        folders: set[Path],
        closed: set[Path],
        secrets: set[Path],
        whole_subfolders: bool,
    ) -> None:
        """`folders` are hidden. The `closed` ones are not shown just because a program is in them."""
        self._home, self._whole_subfolders = Path.home().resolve(), whole_subfolders
        self._closed, self._secrets, self._projects = {*closed, self._home}, secrets, folders - _temporary()
        self._hidden = folders | secrets
        # What showing a folder would bring to light, so that no sandbox has to go through all tasks.
        self._exposed: defaultdict[Path, set[Path]] = defaultdict(set)
        for path in self._hidden:
            for folder in path.parents:
                self._exposed[folder].add(path)
                if folder in self._hidden:
                    break
        self._beside_secrets = functools.cache(self._holders_in)
        shared = (*_caches(env), *seal.writable)
        self._base = Access(hidden=self._masks([Path("/"), *shared]), shared=shared)
        # Certificates, a service account or the settings of a package manager.
        settings = (Path(value) for value in env.values() if value.startswith("/") and os.path.isfile(value))
        given = [*seal.readable, *filter(self._may_show, settings)]
        home = [] if self._home in folders else [Path.home()]
        self._base = self._showing([*home, *given], [Path(sys.executable), *tools_on(env)])

    def access(self, sources: Iterable[LocalSource] = (), named: Iterable[Path] = ()) -> Access:
        inputs = [path for source in sources for path in (source.path, *source.links)]
        return self._showing(inputs, [*inputs, *named])

    def is_in_project(self, path: Path) -> bool:
        return not self._projects.isdisjoint(_lineage(path))

    def _showing(self, given: list[Path], programs: list[Path]) -> Access:
        forms = {form for program in programs for form in (program, program.resolve())}
        needed = {path for form in forms for path in _paths_needed_by(form) if self._may_show(path)}
        masks = [*self._masks(given), *(mask for path in needed for mask in self._beside_secrets(path))]
        base = self._base
        return Access((*base.hidden, *masks), (*base.readable, *given, *sorted(needed)), base.shared)

    def _may_show(self, path: Path) -> bool:
        """Whether a path is hidden only for where it lies."""
        if not os.path.exists(path):
            return False
        real = _lineage(path)
        if real[0] in self._closed or not self._secrets.isdisjoint(real):
            return False
        return any(map(self._is_hidden, (real, [path, *path.parents])))

    def _is_hidden(self, lineage: list[Path]) -> bool:
        return (
            next((step for step in lineage if step in self._hidden or step == self._home), None)
            in self._hidden
        )

    def _masks(self, shown: Iterable[Path]) -> tuple[Path, ...]:
        return tuple(mask for path in shown for mask in self._exposed.get(path.resolve(), ()))

    def _holders_in(self, shown: Path) -> set[Path]:
        """For agents whole subfolders go: what lies beside a hidden test is often its data or bytecode."""
        folder = shown.resolve()
        masks = self._exposed.get(folder, set())
        whole = self._whole_subfolders and self._is_hidden(_lineage(folder))
        return {_top(mask, folder) for mask in masks} if whole else _fewest(masks, folder)


class Visibility:
    """What agents see, and checks, which may also see the benchmark's folder and each other's files."""

    def __init__(self, perimeter: Perimeter, seal: Seal, env: Mapping[str, str]) -> None:
        self._env, repositories = env, perimeter.repositories
        sources = {path.resolve() for repository in repositories for path in repository.copies()}
        histories = [repository.common_dir for repository in repositories]
        projects = {path.resolve() for path in perimeter.projects}
        always = {path.resolve() for path in (*perimeter.from_all, *histories)}
        withheld = always | {path.resolve() for path in perimeter.from_agents}
        # The home folder holds the user's tools and logins, so only parts of it can be hidden. So too for /.
        needed = {
            Path.home().resolve(),
            *(up for path in SYSTEM for up in _lineage(Path(path))),
        } - _temporary()
        folders = (sources | projects) - needed | _temporary()
        for folder in (sources | projects) & needed:
            tops = {_top(path, folder) for path in withheld if folder in path.parents}
            tops |= {
                folder / name for each in repositories if each.checkout == folder for name in _tracked(each)
            }
            folders |= {top for top in tops - needed if not top.name.startswith(".")}
        closed = sources | _temporary()
        view = partial(View, seal, env, folders=folders)
        self._agents = view(closed=closed | projects, secrets=withheld, whole_subfolders=True)
        self._checks = view(closed=closed, secrets=always, whole_subfolders=False)

    def of_check(self, sources: Iterable[LocalSource], command: str, folder: Path) -> Access:
        named = _paths_in([command], self._env, folder)
        # Under /tmp it is far more likely a file to write, left over from some earlier command.
        return self._checks.access(sources, filter(self._checks.is_in_project, named))

    def of_agent(self, settings: Agent, sources: Iterable[LocalSource]) -> Access:
        env = {**self._env, **settings.env}
        commands = (settings.executable, *(server.command or "" for server in settings.mcp_servers.values()))
        found = (shutil.which(command, path=env.get("PATH")) for command in commands)
        texts = [text for _, text in texts_in(settings.model_dump(exclude={"skills", "instructions"}))]
        named = _paths_in(texts, {}, Path())
        meant = (p for p in named if self._agents.is_in_project(p) or (p.is_file() and str(p) in texts))
        programs = (*(Path(path) for path in found if path and os.path.isabs(path)), *meant, *tools_on(env))
        return self._agents.access(sources, programs)


def _paths_in(texts: Iterable[str], env: Mapping[str, str], folder: Path) -> Iterator[Path]:
    for text in texts:
        unquoted = re.sub("[\"']", "", text)
        for word in (text, *QUOTED.findall(text), *WORD.findall(unquoted)):
            filled = string.Template(word).safe_substitute(env).replace("{benchmarkDir}", str(folder))
            if (path := os.path.expanduser(filled)).startswith("/") and os.path.exists(path):
                yield Path(os.path.normpath(path))


def _paths_needed_by(program: Path) -> Iterator[Path]:
    folder = program if os.path.isdir(program) else program.parent
    yield program
    yield folder
    if folder.name == "bin":
        yield folder.parent  # the installation's lib/ and share/
    if not os.path.exists(folder.parent / "pyvenv.cfg"):
        yield from (above / name for above in program.parents for name in DEPENDENCIES)


def _temporary() -> set[Path]:
    folders = (Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir()), scratch_root(), cache_folder())
    return {folder.resolve() for folder in folders}


def _tracked(repository: Repository) -> set[str]:
    names = repository.git("--work-tree", repository.checkout or "", "ls-files", "-z", "--full-name", ":/")
    return {os.fsdecode(name).partition("/")[0] for name in names.split(b"\0") if name}


def _caches(env: Mapping[str, str]) -> list[Path]:
    """A first install could not make its cache in a read-only home folder, so it is made here."""
    caches = [Path(path) for name, path in env.items() if CACHE_VARIABLE.fullmatch(name) and path[:1] == "/"]
    for program, names in PACKAGE_CACHES.items():
        installed = shutil.which(program, path=env.get("PATH"))
        caches += [Path.home() / name for name in names if installed or os.path.isdir(Path.home() / name)]
    for cache in caches:
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
    return caches


def tools_on(env: Mapping[str, str]) -> Iterator[Path]:
    """The folders on PATH, and the interpreters that their virtual environments lead to."""
    for folder in (Path(entry) for entry in env.get("PATH", "").split(":") if entry.startswith("/")):
        yield from filter(os.path.exists, (folder, folder / "python3"))


def _fewest(masks: set[Path], top: Path) -> set[Path]:
    """Each mask is a mount, so a folder that holds nothing else stands for those in it."""
    folders = {mask.parent for mask in masks} - {top}
    full = {folder for folder in folders if folder.is_dir() and masks.issuperset(folder.iterdir())}
    return _fewest({mask for mask in masks if mask.parent not in full} | full, top) if full else masks


def _lineage(path: Path) -> list[Path]:
    real = path.resolve()
    return [real, *real.parents]


def _top(path: Path, folder: Path) -> Path:
    return folder / path.relative_to(folder).parts[0]
