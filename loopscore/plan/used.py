"""The files, variables and programs that a case's commands use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from loopscore.environments.layers import LocalSource
from loopscore.plan import former
from loopscore.plan.reach import Reach, Reader
from loopscore.plan.resolve import Resolver, digests_of
from loopscore.spec.document import Place
from loopscore.spec.variables import named_in


@dataclass
class Used:
    sources: list[LocalSource] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of variables, secrets included
    values: dict[str, str] = field(default_factory=dict)
    programs: dict[str, str] = field(default_factory=dict)
    _files: dict[str, str] = field(default_factory=dict)
    _beside: dict[str, str] = field(default_factory=dict)
    _in_braces: dict[str, str] = field(default_factory=dict)
    _former_values: dict[str, str] = field(default_factory=dict)

    def add(
        self, commands: Sequence[str], resolver: Resolver, reach: Reach, near: Place, reader: Reader
    ) -> None:
        """The task's commands first, then the variant's."""
        named = resolver.mentioned(commands, near)
        reached = reach.of_commands(commands, named, near, reader)
        self.sources += reached.sources.values()
        self.programs |= reached.programs
        _join(self._files, {name: source.digest for name, source in named.items()})
        _join(self._beside, reached.digests(named))
        self.names = sorted({*self.names, *named_in(*commands)})
        self._in_braces |= resolver.variables(commands)
        self._former_values |= former.variables(commands, resolver.env)
        self.values = resolver.values(self.names) | self._in_braces

    def described(self) -> dict[str, Any]:
        return {"commandFiles": self._files, "commandVariables": self._in_braces} | self.beyond_former()

    @property
    def former(self) -> dict[str, dict[str, str]]:
        return {"commandFiles": self._files, "commandVariables": self._former_values}

    def beyond_former(self) -> dict[str, dict[str, str]]:
        others = {name: value for name, value in self.values.items() if name not in self._in_braces}
        parts = {"beside": self._beside, "variables": digests_of(others)}
        return {key: part for key, part in parts.items() if part}

    def untracked(self) -> list[str]:
        return [*self._beside, *(f"${name}" for name in self.values if name not in self._in_braces)]


def _join(digests: dict[str, str], more: dict[str, str]) -> None:
    """Under --against, one name can mean two files."""
    for name, digest in more.items():
        first = digests.get(name, digest)
        digests[name] = digest if first == digest else f"{first} {digest}"
