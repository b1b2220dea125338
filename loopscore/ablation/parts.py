"""A variant's set-up in parts, and the set-up that some of those parts make."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Literal

from loopscore.agents import adapter_for
from loopscore.environments.layers import LocalSource
from loopscore.plan.case import Case
from loopscore.plan.instructions import imported_paths, is_prose
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.models import Agent
from loopscore.text import one_line

Kind = Literal["section", "import", "skill", "server"]

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
FRONT_MATTER = re.compile(r"\ufeff?(?:---\r?\n(?=\w[\w-]*:).*?\n---[ \t]*(?:\r?\n|\Z))?", re.DOTALL)
LETTERS_PER_TOKEN = 4
UNTITLED = "(top)"


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    kind: Kind
    tokens: int | None  # estimated from its length; a server's tools are not known without starting it
    title: str  # without its file, or the number that tells it from a namesake

    def is_named(self, name: str) -> bool:
        return name.lstrip("# ").casefold() in (self.name.casefold(), self.title.casefold())


@dataclass(frozen=True)
class Piece:
    """A stretch of a file. One that is no part, such as a heading with nothing under it, always stays."""

    text: str
    part: Part | None = None
    left: str = ""  # what stands in its place when it is left out: the imports, which are parts of their own


def _tokens(text: str) -> int:
    return ceil(len(text) / LETTERS_PER_TOKEN)


def _text_of(file: Path) -> str:
    return file.read_bytes().decode(errors="surrogateescape")


def sections(text: str) -> Iterator[tuple[str, str, str]]:
    """The title, heading and body of each. Only a heading at the top level starts one: none in a fence."""
    from markdown_it import MarkdownIt

    lines, tokens = LINE.findall(text), MarkdownIt("commonmark").parse(text)
    starts = [(0, 0, UNTITLED)]
    for token, content in pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            starts.append((token.map[0], token.map[1], one_line(content.content) or UNTITLED))
    for (start, body, title), (end, _, _) in pairwise([*starts, (len(lines), 0, "")]):
        yield title, "".join(lines[start:body]), "".join(lines[body:end])


class SetUp:
    def __init__(self, benchmark: Benchmark, agent: Agent, cases: Collection[Case]) -> None:
        """`agent` is the block as it is written, and `cases` are its variant's."""
        settings = next(iter(cases)).agent.settings
        self._agent, self._type, self._names = agent, str(agent.type), Counter[str]()
        self._main = adapter_for(settings).instructions if settings.instructions else None
        self._texts = self._instruction_files(cases)
        self._pieces = {place: list(self._split(place)) for place in self._texts}
        self._skills = [self._skill(benchmark.resolve(folder)) for folder in settings.skills]
        self._servers = [self._part(name, "server", None) for name in agent.mcp_servers]
        of_text = [piece.part for pieces in self._pieces.values() for piece in pieces if piece.part]
        self.parts = [*of_text, *self._skills, *self._servers]
        own_name = Path(settings.instructions or "").name
        self._file_name = self._main if own_name in self._texts else own_name

    def _instruction_files(self, cases: Collection[Case]) -> dict[str, str]:
        """By their place in a workspace, the instructions first."""
        if not self._main:
            return {}
        given: dict[str, Path | str] = {}
        for context in (case.agent.context for case in cases):
            given |= {place: x.path for place, x in context.copies.items() if isinstance(x, LocalSource)}
            given |= context.files

        def read(place: str) -> str | None:
            found = given.get(place)
            if isinstance(found, Path):
                return _text_of(found) if found.is_file() else None
            return found

        places = self._main, *imported_paths(self._main, self._type, read)
        return {place: read(place) or "" for place in places}

    def _part(self, title: str, kind: Kind, tokens: int | None, prefix: str = "") -> Part:
        self._names[name := prefix + title] += 1
        return Part(name if self._names[name] == 1 else f"{name} ({self._names[name]})", kind, tokens, title)

    def _skill(self, folder: Path) -> Part:
        file = folder / "SKILL.md"
        return self._part(folder.name, "skill", _tokens(_text_of(file)) if file.is_file() else None)

    def _imports(self, place: str, text: str) -> str:
        """Those of a text's imports that are parts, one to a line."""
        known: Mapping[str, str] = dict.fromkeys(filter(is_prose, self._texts), "") | {place: text}
        folder = posixpath.dirname(place) or "."
        paths = (posixpath.relpath(each, folder) for each in imported_paths(place, self._type, known.get))
        return "".join("@" + path.replace(" ", "\\ ") + "\n\n" for path in paths)

    def _split(self, place: str) -> Iterator[Piece]:
        text, is_main = self._texts[place], place == self._main
        if not (is_main or is_prose(place)):
            yield Piece(text)
            return
        front = next(FRONT_MATTER.finditer(text))[0]
        yield Piece(front)
        found = [
            (title, heading, body, self._imports(place, body))
            for title, heading, body in sections(text[len(front) :])
        ]
        # A body that only imports has no words of its own.
        has_words = [len(body.split()) > left.count("\n\n") for _, _, body, left in found]
        for (title, heading, body, left), is_part in zip(found, has_words, strict=True):
            whole, tokens = heading + body, _tokens(heading + body)
            if not is_part:
                yield Piece(whole)
            elif is_main:
                yield Piece(whole, self._part(title, "section", tokens), left)
            elif sum(has_words) == 1:
                yield Piece(whole, replace(self._part(place, "import", tokens), title=title), left)
            else:
                yield Piece(whole, self._part(title, "import", tokens, f"{place}: "), left)

    def write(self, kept: Collection[Part], folder: Path) -> Path | None:
        """The instructions with only these parts, and beside them what they import."""
        for place, pieces in self._pieces.items():
            text = "".join(each.text if not each.part or each.part in kept else each.left for each in pieces)
            file = folder / (self._file_name if place == self._main and self._file_name else place)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode(errors="surrogateescape"))
        return folder / self._file_name if self._file_name else None

    def agent(self, kept: Collection[Part], folder: Path) -> Agent:
        """The agent block with only these parts. Its instructions are written to the folder."""
        agent, file = self._agent, self.write(kept, folder)
        skills = zip(agent.skills, self._skills, strict=True)
        servers = zip(agent.mcp_servers.items(), self._servers, strict=True)
        changes = {
            "instructions": file and str(file),
            "skills": [skill for skill, part in skills if part in kept],
            "mcp_servers": dict(server for server, part in servers if part in kept),
        }
        return agent.model_copy(update=changes)
