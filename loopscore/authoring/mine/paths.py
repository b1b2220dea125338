"""Tell tests, source and instruction files apart by their names."""

import posixpath
import tomllib
from collections.abc import Iterable
from pathlib import Path

from loopscore.measures.paths import TESTS, Globs

CONVENTIONS = tomllib.loads(Path(__file__).with_name("conventions.toml").read_text("utf-8"))


class Names(Globs):
    def roots(self, paths: Iterable[str]) -> list[str]:
        return sorted({root for path in paths if (root := self.root_of(path))})

    def globs(self) -> list[str]:
        """The patterns as `remove` takes them."""
        return [pattern[1:] if pattern.startswith("/") else f"**/{pattern}" for pattern in self.patterns]


NOT_SOURCE = Names(CONVENTIONS["not_source"])
CHANGELOGS = Names(CONVENTIONS["changelogs"])
# AGENTS.md is removed last: a link to it would no longer be found once it dangles.
STEERING = Names(
    reversed([*CONVENTIONS["main_instructions"], *CONVENTIONS["skills"], *CONVENTIONS["more_instructions"]])
)


def names_of_tests(globs: Iterable[str]) -> Names:
    """The usual ones, and those of --test-files."""
    paths = (posixpath.normpath(pattern).removesuffix("/**").strip("/") for pattern in globs)
    return Names([*TESTS.patterns, *(f"/{path}" if "/" in path else path for path in paths)])
