"""The programs that a command starts, and a digest that stands for an installed one's version."""

import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from loopscore.environments.layers import LocalSource, TooLarge, holds_packages
from loopscore.text import fingerprint

SYSTEM = re.compile(r"/(usr(?!/local/)|s?bin|lib\w*|etc|dev|proc|sys|run|System|Library)(/|$)")
SHELLS = "(ba|z|da)?sh"
# These start the next word that is no option, number or variable.
STARTER = re.compile(
    rf"{SHELLS}|(python|pypy)[\d.]*|node|deno|bun|tsx|ts-node|ruby|perl|php|java|dotnet|Rscript|pytest|bats"
    r"|uv|poetry|pipenv|go|npx|run|\.|source|env|exec|command|sudo|time|timeout|nice|nohup"
    r"|if|then|elif|else|while|until|do|!|\{"
)
TOOLCHAIN = re.compile(
    rf"{SHELLS}|(python|pypy|pip)[\d.]*|pipx|pipenv|uvx?|poetry|pdm|conda|(micro)?mamba|pytest|node|np[mx]|pnpm|yarn"
    r"|corepack|bunx?|deno|go|cargo|rustc|rustup|java|mvn|gradle|ruby|gem|bundle|perl|php|composer|dotnet|git"
    r"|c?make|gcc|clang|env|timeout"
)
LARGEST = (20_000, 1_000_000_000)  # files and bytes of a folder that is hashed without having been named


def words_of(command: str) -> list[str]:
    lexer = shlex.shlex(
        command.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=";&|()`<>"
    )
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:  # a lone quote, as in a comment
        return words_of(re.sub(r"""["'\\]""", "", command))


def started_by(words: Sequence[str]) -> Iterator[str]:
    """Those that stand where a program or its script does."""
    is_next = True
    for before, word in zip(["", *words], words, strict=False):
        if word and not word.strip(";&|()`"):
            is_next = True
        elif is_next and re.fullmatch(r"-\w*c", before):
            yield from started_by(words_of(word))
            is_next = False
        elif is_next and not re.match(r"-|\w+=|[\d.]*\d\w?$", word):
            yield word
            is_next = bool(STARTER.fullmatch(os.path.basename(word)))


def is_of_the_system(path: Path) -> bool:
    return bool(SYSTEM.match(os.path.realpath(path)))


def packages_around(path: Path) -> Path | None:
    """The outermost `node_modules` or virtual environment that it lies in."""
    return next((folder for folder in reversed((path, *path.parents)) if holds_packages(folder)), None)


def version_of(program: Path, scripts: Sequence[Path] = ()) -> str:
    """It changes when the program does, and is the same wherever that is installed.

    `scripts` are the files beside it that it loads.
    """
    real = program.resolve()
    manifest = next((up / "package.json" for up in real.parents[:3] if (up / "package.json").is_file()), None)
    if manifest and not program.is_relative_to(manifest.parent) and b'"bin"' in manifest.read_bytes():
        return _digest_of(manifest.parent) or LocalSource.of(real).digest
    for record in real.parent.parent.glob("lib/python*/site-packages/*.dist-info/RECORD"):
        lines = record.read_text(errors="replace").splitlines()
        if any(line.partition(",")[0].endswith(f"/bin/{real.name}") for line in lines):
            # The other lines depend on where it is installed.
            code = (
                line
                for line in lines
                if not re.match(r"\.\./|[^,]*(\.dist-info/|\.pyc,|\.pth,|__editable)", line)
            )
            return fingerprint([record.parent.name, sorted(code), _editable_source(record.parent)])
    return fingerprint([LocalSource.of(file).digest for file in (real, *scripts)])


def _editable_source(distribution: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError, KeyError, TooLarge):
        origin = json.loads((distribution / "direct_url.json").read_bytes())
        if origin["dir_info"]["editable"]:
            top = Path(unquote(urlsplit(origin["url"]).path))
            packages = (file.parent for file in top.glob("*/__init__.py") if file.parent.name != "tests")
            return [_digest_of(each) for each in sorted((*top.glob("src"), *top.glob("*.py"), *packages))]
    return []


def _digest_of(path: Path) -> str:
    def is_no_code(folder: str) -> bool:
        return holds_packages(folder) or os.path.basename(folder) == "results"

    with contextlib.suppress(TooLarge):
        return LocalSource.of(path, hides=is_no_code, limits=LARGEST).digest
    return ""
