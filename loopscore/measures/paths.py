"""Tell kinds of files apart by their names."""

import fnmatch
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

CONVENTIONS = tomllib.loads(Path(__file__).with_name("conventions.toml").read_text("utf-8"))


class Globs:
    """Patterns as conventions.toml writes them."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = list(patterns)
        self._matches = re.compile("|".join(map(fnmatch.translate, self.patterns)) or "(?!)").match

    def __contains__(self, path: str) -> bool:
        return self.root_of(path) is not None

    def root_of(self, path: str) -> str | None:
        """The outermost folder of a path that matches, or else the file if it does."""
        prefix = ""
        for name in path.split("/"):
            prefix += f"/{name}"
            if self._matches(name) or self._matches(prefix):
                return prefix[1:]
        return None


TESTS = Globs(CONVENTIONS["tests"])
LOCKS = Globs(CONVENTIONS["locks"])
