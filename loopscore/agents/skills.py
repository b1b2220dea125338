"""A skill's front matter, and what each CLI asks of it. One that falls short is dropped without a word."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loopscore.agents.output import small_file

SKILL = "SKILL.md"
BYTE_ORDER_MARK = "\ufeff"
FRONT_MATTER = re.compile(r"---[ \t]*\r?\n(.*?)^---", re.S | re.M)
KEY = re.compile(r"^([\w-]+):[ \t]*(.*?)\s*$", re.M)
UNQUOTED_COLON = re.compile(r"^([\w-]+):[ \t]+(?![\"'>|])(.*:.*)$", re.M)


@dataclass(frozen=True)
class SkillRules:
    needs: tuple[str, ...] = ()  # keys
    longest: tuple[tuple[str, int], ...] = ()
    yaml: Literal["strict", "colons", "any"] = "any"  # "colons": strict, but for a colon in a value
    takes_mark: bool = True

    def objection(self, folder: Path) -> str | None:
        text = _text(folder)
        if text.startswith(BYTE_ORDER_MARK) and not self.takes_mark:
            return "it starts with a byte-order mark, before its front matter"
        if not (found := FRONT_MATTER.match(text.removeprefix(BYTE_ORDER_MARK))):
            return "it does not start with front matter between two lines of ---"
        block = UNQUOTED_COLON.sub(r"\1: >-\n  \2", found[1]) if self.yaml == "colons" else found[1]
        keys = _as_yaml(block)
        if keys is None and self.yaml != "any":
            return 'its front matter is not valid YAML; quote any value that holds ": " or starts with ['
        keys = keys or dict(KEY.findall(block))
        if missing := next((key for key in self.needs if not keys.get(key)), None):
            return f'its front matter has no "{missing}"'
        too_long = (
            f'the "{key}" in its front matter is over {most:,} characters'
            for key, most in self.longest
            if len(keys.get(key, "")) > most
        )
        return next(too_long, None)


def name_of(folder: Path) -> str:
    """The name that a skill gives itself, or else that of its folder."""
    return _keys(folder).get("name") or folder.name


def is_manual(folder: Path) -> bool:
    return _keys(folder).get("disable-model-invocation") == "true"


def _keys(folder: Path) -> dict[str, str]:
    found = FRONT_MATTER.match(_text(folder).removeprefix(BYTE_ORDER_MARK))
    return (_as_yaml(found[1]) or dict(KEY.findall(found[1]))) if found else {}


def _text(folder: Path) -> str:
    return (small_file((folder / SKILL).resolve(), 100_000) or b"").decode(errors="replace")


def _as_yaml(block: str) -> dict[str, str] | None:
    import yaml

    with contextlib.suppress(yaml.YAMLError, RecursionError):
        if isinstance(keys := yaml.load(block, yaml.BaseLoader), dict):
            return {key: value.strip() for key, value in keys.items() if isinstance(value, str)}
    return None
