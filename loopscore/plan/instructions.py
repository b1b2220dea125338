"""The files that instructions import with `@path`, by the rules of each CLI."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

IN_BACKTICKS = (
    r"^[ \t]*(?P<fence>`{3,})[^`\n]*\n(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)|(?P<ticks>`+)[^\n]*?(?P=ticks)"
)
IN_TILDES = r"^[ \t]*(?P<tildes>~{3,})(?s:.*?)(?:^[ \t]*(?P=tildes)|\Z)"
IN_A_COMMENT = r"<!--(?s:.*?)(?:-->|\Z)"
# After an empty line, unless it goes on with a list.
INDENTED = r"(?:\A|^(?![ \t]|[-*+] |\d+[.)] )(?P<above>.+)\n\n+)(?:(?: {4}|\t).*\n*)+"
PROSE = re.compile(
    r"(?!.*(requirements|constraints|CMakeLists)).*\.(md|mdx|markdown|rst|txt|adoc)", re.IGNORECASE
)
ELSEWHERE = ".imports"  # for a file that the same path would not lead to in the workspace


@dataclass(frozen=True)
class ImportRules:
    loads: str  # a pattern for the files of a workspace whose imports it follows
    hops: int
    path: str  # a pattern for what follows the @; its first group is the file
    passes_over: tuple[str, ...]


CLAUDE = ImportRules(
    loads=r"(^|/)((CLAUDE(\.local)?|AGENTS)\.md|\.claude/rules/.*\.md)$",
    hops=4,
    path=r"((?:\\ |[^\s#])*[^\s#.,;:!?)])(?:#\S*)?",
    passes_over=(IN_BACKTICKS, IN_TILDES, IN_A_COMMENT, INDENTED),
)
RULES = {
    "claude": CLAUDE,
    "gemini": ImportRules(r"(^|/)GEMINI\.md$", 5, r"(\S+)", (IN_BACKTICKS,)),
    "copilot": ImportRules(
        loads=r"(^|/)((AGENTS|CLAUDE|copilot-instructions|[^/]*\.instructions)\.md|\.claude/rules/.*\.md)$",
        hops=8,
        path=r"(?!/)([^\s#]+\.\w+)[.,;:!?)]*(?!\S)",
        passes_over=(IN_BACKTICKS, IN_TILDES),
    ),
    "command": CLAUDE,  # it may wrap any CLI
}


def is_prose(path: str) -> bool:
    """Any other file is part of a task, and today's version of it would change the task."""
    return bool(PROSE.fullmatch(os.path.basename(path)))


def _imports_in(text: str, rules: ImportRules) -> Iterator[tuple[str, slice]]:
    """Each path, and where it is written."""

    def blank(match: re.Match[str]) -> str:
        return (match.groupdict().get("above") or "").ljust(len(match[0]) - 1) + "\n"

    for pattern in rules.passes_over if "@" in text else ():
        text = re.sub(pattern, blank, text, flags=re.MULTILINE)
    for match in re.finditer(rf"(?<![^\s\ufeff])@(?!~){rules.path}", text):
        yield match[1].replace("\\ ", " "), slice(*match.span(1))


def imported_paths(path: str, agent_type: str, read: Callable[[str], str | None]) -> list[str]:
    """All that the file at `path` brings in. `read` gives a file's text, or None if it cannot be imported."""
    rules, texts = RULES.get(agent_type), {path: read(path) or ""}
    newest = [path]
    for _ in range(rules.hops if rules else 0):
        assert rules
        names = (_beside(each, name) for each in newest for name, _ in _imports_in(texts[each], rules))
        found = {name: text for name in names if name not in texts and (text := read(name)) is not None}
        texts, newest = texts | found, list(found)
    return list(texts)[1:]


def placed_imports(
    files: Mapping[str, Path | None],
    agent_type: str,
    project: Path,
    instructions: str | None,
    may_lay_down: Callable[[str, Path], bool],
) -> dict[str, Path | str]:
    """What has to be added to a workspace, for the imports of its instruction files to load.

    `files` are those laid down, each with the local file that it is a copy of, and `instructions` is one of
    them. The result has a file for each destination, or a text where an import's path had to be changed.
    """
    if not (rules := RULES.get(agent_type)):
        return {}
    loads = re.compile(rules.loads)
    waiting = deque((place, file, 0) for place, file in files.items() if file and loads.search(place))
    seen, added = {place: file for place, file, _ in waiting}, dict[str, Path | str]()
    while waiting and waiting[0][2] < rules.hops:
        place, file, hops = waiting.popleft()
        text = written = _text_of(file)
        top = _top_for(file, project)
        for name, where in reversed(list(_imports_in(written, rules))):
            origin, target = Path(_beside(str(file), name)), _beside(place, name)
            if not (origin.is_relative_to(top) and os.path.isfile(origin) and may_lay_down(target, origin)):
                continue
            is_taken = seen.get(target, origin) != origin and (target == instructions or target not in files)
            if is_taken or target.startswith(("/", "../")):
                target = f"{ELSEWHERE}/{origin.relative_to(top)}"
                path = os.path.relpath(target, os.path.dirname(place) or ".").replace(" ", "\\ ")
                text = f"{text[: where.start]}./{path}{text[where.stop :]}"
            if target not in seen and (copied := files.get(target, origin)):
                seen[target] = copied
                waiting.append((target, copied, hops + 1))
                if target not in files:
                    added[target] = origin
        if text != written:
            added[place] = text
    return added


def _beside(file: str, name: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(file), name))


def _top_for(file: Path, project: Path) -> Path:
    """No CLI imports from above its project."""
    return project if file.is_relative_to(project) else file.parent


def _text_of(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""
