"""How 0.3 described what it hashed, so that the runs and measurements that it stored are found."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from loopscore.secrets import HIDDEN
from loopscore.spec.variables import expand, variables_in
from loopscore.text import map_text

SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|AUTHORIZATION", re.IGNORECASE)
SETTING = re.compile(r"-?[0-9.]{1,7}|true|false", re.IGNORECASE)
NOT_A_SECRET = re.compile("[Tt]okenizer|[Kk]eyword|[Mm]ax.*[Tt]okens|[Tt]oken_?([Ll]imit|[Bb]udget)")
OF_THE_MACHINE = {"HOME", "PATH", "PORT", "PWD", "TMPDIR", "USER"}


@dataclass(frozen=True)
class Former:
    """A case as 0.3 saw it."""

    fingerprint: str = ""
    untracked: Sequence[str] = ()  # inputs that its fingerprint missed, which make its runs stale
    misses_a_credential: bool = False  # one that is written in the file: it counts from the first look on


def was_secret(name: str, value: str) -> bool:
    is_setting = SETTING.fullmatch(value) and "PASSWORD" not in name.upper()
    return bool(SECRET_NAME.search(name)) and not is_setting


def setting(key: str, text: str, env: Mapping[str, str]) -> str:
    """A value of an agent block."""
    if was_secret(key, expand(text, env)) and not NOT_A_SECRET.search(key):
        return HIDDEN
    return expand(text, env, hides=was_secret)


def variables(commands: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    names = {name for command in commands for name in variables_in(command)} - OF_THE_MACHINE
    return {name: env[name] for name in names & env.keys() if not was_secret(name, env[name])}


def with_former_digests(
    described: Any, digests: Mapping[str, tuple[str, list[str]]]
) -> tuple[Any, list[str]]:
    """`digests` has, for a source that is now laid down differently, its old digest and what differs."""
    differences: list[str] = []

    def earlier(_: str, text: str) -> str:
        former, names = digests.get(text, (text, []))
        differences.extend(names)
        return former

    return map_text(described, earlier) if digests else described, differences
