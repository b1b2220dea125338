"""What a command can read beyond the files that it names. All of it is shown to a run, and so is hashed."""

import contextlib
import functools
import os
import re
import shutil
import string
import sys
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from loopscore.environments.layers import LITTER, LocalSource, TooLarge, holds_packages, is_evals
from loopscore.plan.programs import (
    LARGEST,
    TOOLCHAIN,
    is_of_the_system,
    packages_around,
    started_by,
    version_of,
    words_of,
)
from loopscore.plan.resolve import Resolver
from loopscore.spec.document import Place
from loopscore.text import digest, fingerprint

# "listed" is an agent with `inputs`. A set-up command is not confined, so no folder is shown for it.
Reader = Literal["agent", "listed", "check", "setup"]

SCRIPT = re.compile(r"\.(py|[cm]?[jt]sx?|(ba|z)?sh|bats|rb|pl|php|lua|R|go|java|kts|exs|ps1|jar|dll)$")
PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")
MOST_READ_BYTES = 1_000_000
# How a script in Python, JavaScript, Ruby or the shell leads to a file beside itself.
LOADED = re.compile(
    r"^[ \t]*(?:from[ \t]+\.?([\w.]*)[ \t]+)?import[ \t]+([\w., \t]+)"
    r"""|(?:(?:from|import|require)\s*\(?\s*["']\./|require_relative\s*["']|(?:\$\w+|[)}])["']?/"""
    r"""|(?:__file__|__dirname)[^\n"']{0,80}["']/?)([\w.-]+)""",
    re.MULTILINE,
)
OWN_FOLDER = re.compile(r"""\{benchmarkDir\}/?(?!["']?/?[\w.$*])""")


@dataclass(frozen=True)
class Packages:
    used_by: re.Pattern[str]  # matches the name or the text of a script
    folder: str
    settings: tuple[str, ...]  # files that count even where nothing is installed
    locks: tuple[str, ...]
    listed_by: str  # a glob for the files that stand in for a missing lock file


PACKAGES = (
    Packages(
        re.compile(r"\.[cm]?[jt]sx?\b|\b(node|node_modules|np[mx]|pnpm|yarn|bun|deno|tsx)\b"),
        "node_modules",
        ("package.json",),
        ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
        "[!.]*/package.json @*/*/package.json",
    ),
    Packages(
        re.compile(r"\.py\b|python|pytest|venv|\b(uv|poetry)\b"),
        ".venv",
        (),
        ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.txt"),
        "lib/*/site-packages/*.dist-info/METADATA",
    ),
)


@dataclass
class Reached:
    sources: dict[str, LocalSource] = field(default_factory=dict)  # by a name that holds on any machine
    unlocked: dict[str, str] = field(default_factory=dict)  # digests of packages that have no lock file
    programs: dict[str, str] = field(default_factory=dict)  # installed ones: a change makes runs stale

    def digests(self, named: Mapping[str, LocalSource]) -> dict[str, str]:
        """Of what is more than the files that were named."""
        known = {source.path for source in named.values()}
        more = {name: source.digest for name, source in self.sources.items() if source.path not in known}
        return more | self.unlocked


class Reach:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver, benchmark = resolver, resolver.benchmark
        options = benchmark.file.options
        self._project = resolver.moved(benchmark.project)
        self._unhashed = {self._real(text) for text in (*options.readable, *options.writable)}
        self._writable = set(map(self._real, options.writable))
        paths = (task.repo.path for task in benchmark.tasks if task.repo and task.repo.path)
        self._repositories = {self._real(resolver.expanded(path, ())) for path in set(paths)}
        self._tools = {Path(each).resolve() for each in resolver.env.get("PATH", "").split(":") if each}
        temporary = map(Path, (tempfile.gettempdir(), "/tmp", "/var/tmp"))
        tops = {resolver.folder, benchmark.folder, Path.home(), *temporary, *self._repositories}
        # A folder that holds all sorts of things does not belong to a script that lies in it.
        self._crowded = {up for top in map(Path.resolve, tops) for up in (top, *top.parents)} | self._tools
        self._around = functools.cache(self._find_around)
        self._is_script = functools.cache(_is_script)
        self._beside = functools.cache(_by_name)
        self._folder = functools.cache(self._find_folder)
        self._program = functools.cache(self._find_program)

    def _real(self, text: str) -> Path:
        return self._resolver.locate(text).resolve()

    def of_commands(
        self, commands: Sequence[str], named: Mapping[str, LocalSource], near: Place, reader: Reader
    ) -> Reached:
        env = {**self._resolver.env, "PWD": "."}
        lines = [
            [os.path.expanduser(string.Template(word).safe_substitute(env)) for word in words_of(command)]
            for command in commands
        ]
        started = [word for line in lines for word in started_by(line)]
        if any(map(OWN_FOLDER.search, commands)):  # as in `cd {benchmarkDir} && sh check.sh`
            here = (word for word in started if not os.path.isabs(word) and self._is_file(word, reader))
            named = {**named, **{word: self._source(word, near, reader) for word in here}}
        words = (word.rpartition("=")[2] for line in lines for word in line) if reader == "check" else ()
        inside = [word for word in words if Path(word).is_relative_to(self._resolver.benchmark.project)]
        return self.of(named, started, inside, near, reader)

    def of(
        self,
        named: Mapping[str, LocalSource],
        started: Sequence[str],
        paths: Iterable[str],
        near: Place,
        reader: Reader,
        commands: Collection[str] = (),
        search_path: str | None = None,
    ) -> Reached:
        """`started` are words that stand for programs or scripts, and `paths` any that may be a full path.

        `commands` are those of an agent and its servers, whose installations a run is shown anyway.
        """
        reached, files, known = Reached(), dict(named), {str(source.path) for source in named.values()}
        for word in dict.fromkeys((*started, *paths)):
            is_started = word in started
            is_found_anyway = is_started and ("/" not in word or word in commands or reader == "setup")
            if is_found_anyway and TOOLCHAIN.fullmatch(os.path.basename(word)):
                continue
            if is_found_anyway and reader != "check" and (version := self._program(word, search_path)):
                reached.programs[os.path.basename(word)] = version
            elif os.path.normpath(word) in known or not os.path.isabs(word):
                continue
            elif self._is_an_input(Path(word), reader, is_started=is_started):
                files[self._name_of(word)] = self._source_at(word, near, reader)
        folder = str(self._resolver.folder)
        scripts = {Path(os.path.normpath(word.replace("{benchmarkDir}", folder))) for word in started}
        for name, source in files.items():
            reached.sources[name] = source
            if self._is_script(source.path) or (source.path in scripts and source.path.is_file()):
                try:
                    around = self._around(name, source, reader)
                except OSError as error:
                    message = f'cannot read {error.filename}, beside "{name}": {error.strerror}'
                    raise self._resolver.error(name, message, near) from None
                reached.sources |= around.sources
                reached.unlocked |= around.unlocked
        return reached

    def _source(self, text: str, near: Place, reader: Reader) -> LocalSource:
        return self._resolver.source(text, near, for_agent=reader != "check")

    def _source_at(self, path: str, near: Place, reader: Reader) -> LocalSource:
        """A full path means the same file on both sides of --against."""
        try:
            return self._resolver.source_at(Path(os.path.normpath(path)), reader != "check")
        except OSError as error:
            raise self._resolver.error(
                path, f"cannot read {error.filename}: {error.strerror}", near
            ) from None

    def _name_of(self, path: str) -> str:
        today, benchmark = self._resolver.today(Path(path)), self._resolver.benchmark
        return os.path.relpath(today, benchmark.folder) if today.is_relative_to(benchmark.project) else path

    def _withheld(self, reader: Reader) -> frozenset[str]:
        return self._resolver.unshown(for_agent=reader != "check")

    def _is_withheld(self, path: Path, reader: Reader) -> bool:
        real = path.resolve()
        return not self._withheld(reader).isdisjoint(map(str, (real, *real.parents)))

    def _is_file(self, text: str, reader: Reader) -> bool:
        path = self._resolver.locate(text)
        return os.path.isfile(path) and not self._is_withheld(path, reader)

    def _is_in_project(self, path: Path) -> bool:
        return path.is_relative_to(self._project) or path.is_relative_to(self._resolver.benchmark.project)

    def _is_an_input(self, path: Path, reader: Reader, *, is_started: bool) -> bool:
        if not os.path.exists(path) or self._is_withheld(path, reader):
            return False
        real, in_project = path.resolve(), self._is_in_project(path)
        is_a_toolchain = is_of_the_system(path) or (is_started and TOOLCHAIN.fullmatch(path.name))
        if is_a_toolchain and not (in_project or packages_around(path)):
            return False
        if _is_script(real) or (is_started and real.is_file()):
            return True
        if path.suffix == ".log" or not self._unhashed.isdisjoint((real, *real.parents)):
            return False
        is_own_folder = real.is_dir() and in_project and not (real in self._crowded or packages_around(real))
        return real.is_file() or is_own_folder

    def is_installed(self, path: Path) -> bool:
        """Whether it is a program of this machine's, and no script of the user's."""
        is_a_tool = path.parent.resolve() in self._tools or packages_around(path.resolve()) is not None
        return not self._is_in_project(path) and (is_a_tool or packages_around(path) is not None)

    def _find_program(self, word: str, search_path: str | None) -> str | None:
        found = shutil.which(word, path=search_path or self._resolver.env.get("PATH"))
        if not found or not os.path.isabs(found):
            return None
        path = Path(found)
        if is_of_the_system(path) or ("/" in word and not self.is_installed(path)):
            return None
        with contextlib.suppress(OSError):
            return version_of(path, self._loaded_by(path.resolve(), "setup"))
        return None

    def _find_around(self, name: str, script: LocalSource, reader: Reader) -> Reached:
        path, reached = script.path if packages_around(script.path) else script.path.resolve(), Reached()

        def name_of(other: Path) -> str:
            way = os.path.relpath(other, path.parent)
            return os.path.normpath(os.path.join(os.path.dirname(name), way)) + (
                "/" if other.is_dir() else ""
            )

        own_packages = packages_around(path)
        folder = None if own_packages or reader in ("listed", "setup") else self._folder_of(path, reader)
        if folder and folder.files().keys() != {os.path.relpath(path, folder.path)}:
            reached.sources[name_of(folder.path)] = folder
        elif not (folder or own_packages or reader == "listed"):
            loaded = ((each, self._folder(each, reader)) for each in self._loaded_by(path, reader))
            reached.sources |= {name_of(each): source for each, source in loaded if source}
        inner = [each for each in folder.installed if holds_packages(each)] if folder else []
        shown = []
        for kind, packages in self._packages_for(path, [*inner, *filter(None, [own_packages])]):
            # Under --against they may be installed on one side only, and both sides have to hash alike.
            installed = next(filter(os.path.isdir, (packages, self._resolver.today(packages))), None)
            names = (*kind.settings, *(kind.locks if installed else ()))
            for file in filter(os.path.isfile, (packages.parent / each for each in names)):
                reached.sources[name_of(file)] = self._resolver.source_at(file, True)
            if installed and not any(os.path.isfile(packages.parent / each) for each in kind.locks):
                reached.unlocked |= _listed(installed, kind, name_of(packages).rstrip("/"))
            shown += [packages] if packages.is_dir() else []
        if shown:
            reached.sources[name] = replace(script, installed=shown)
        return reached

    def _folder_of(self, script: Path, reader: Reader) -> LocalSource | None:
        folder = script.parent
        if folder in self._crowded or not self._writable.isdisjoint(script.parents):
            return None
        above = folder.parent
        is_an_installation = folder.name == "bin" and above not in self._crowded and above.name[0] != "."
        return self._folder(above if is_an_installation else folder, reader)

    def _find_folder(self, folder: Path, reader: Reader) -> LocalSource | None:
        """None if it is too large to be meant."""
        withheld = self._withheld(reader)
        inside = (Path(each) for each in withheld if each.startswith(f"{folder}/") and os.path.exists(each))
        # What lies beside a hidden test is often its data.
        holders = [folder / each.relative_to(folder).parts[0] for each in inside if reader != "check"]
        unhashed = {each for each in self._unhashed if folder in each.parents}
        left_out = withheld.union(map(str, (*holders, *unhashed, *self._repositories, folder / ".git")))
        hides = is_evals if reader != "check" else lambda _: False
        try:
            source = LocalSource.of(folder, left_out, hides=hides, only_shows=holds_packages, limits=LARGEST)
        except TooLarge:
            return None
        if not unhashed:
            return source
        hidden = [each for each in source.left_out if each not in unhashed]
        return replace(source, left_out=hidden, installed=[*source.installed, *sorted(unhashed)])

    def _loaded_by(self, script: Path, reader: Reader) -> list[Path]:
        """Of what lies beside it. A check is run again for nothing, so there any name in its text counts."""
        beside, found = self._beside(script.parent), [script]
        for file in found:
            text = _text_of(file)
            parts = (part for groups in LOADED.findall(text) for part in groups)
            names = {word for part in parts for word in (part, *re.findall(r"(?<![\w.])\w+", part))}
            words = set(re.findall(r"[\w.-]*\w", text)) if reader == "check" else set()
            for name in sorted(beside.keys() & (names | words)):
                meant = (each for each in beside[name] if name in names or name == each.name)
                found += [each for each in meant if each not in found and self._may_be_loaded(each, reader)]
        return found[1:]

    def _may_be_loaded(self, path: Path, reader: Reader) -> bool:
        is_kept_apart = path.resolve() in self._crowded | self._unhashed or self._is_withheld(path, reader)
        is_no_input = path.suffix == ".log" or path.name in LITTER or holds_packages(path)
        return os.path.exists(path) and not (is_no_input or is_kept_apart)

    def _packages_for(self, script: Path, inner: Sequence[Path]) -> Iterator[tuple[Packages, Path]]:
        """Where its language looks for packages, and the folders of packages that are shown with it."""
        text = script.name if script.suffix not in ("", ".sh", ".bash") else _text_of(script)
        top = self._project if script.is_relative_to(self._project) else Path("/")
        outside = (packages_around(script) or script).parents
        for kind in PACKAGES:
            own = [each for each in inner if (each.name == "node_modules") == (kind.folder == "node_modules")]
            above = (
                up / kind.folder for up in outside if up.is_relative_to(top) and kind.used_by.search(text)
            )
            yield from ((kind, each) for each in dict.fromkeys((*own, *above)))


def _listed(packages: Path, kind: Packages, name: str) -> dict[str, str]:
    if packages.resolve() == Path(sys.prefix).resolve():  # or upgrading loopscore would redo every run
        return {}
    files = sorted(file for pattern in kind.listed_by.split() for file in packages.glob(pattern))
    return {f"{name}/": fingerprint([digest(file.read_bytes()) for file in files])}


def _by_name(folder: Path) -> dict[str, list[Path]]:
    """A script is also imported by its name without the ending."""
    found = defaultdict(list)
    for entry in sorted(folder.iterdir()):
        for name in {entry.name, SCRIPT.sub("", entry.name)}:
            found[name].append(entry)
    return found


def _is_script(file: Path) -> bool:
    if not file.is_file():
        return False
    with contextlib.suppress(OSError), file.open("rb") as opened:
        return bool(SCRIPT.search(file.name)) or opened.read(4).startswith(PROGRAM_STARTS)
    return False


def _text_of(file: Path) -> str:
    if not (_is_script(file) or (file.is_file() and not file.suffix)):
        return ""
    with file.open("rb") as opened:
        content = opened.read(MOST_READ_BYTES)
    return "" if b"\0" in content else content.decode(errors="replace")
