"""The names under which a task's own code can be downloaded."""

import contextlib
import posixpath
import re
from collections.abc import Iterator

from loopscore.environments.layers import LocalSource, Recipe
from loopscore.git import GitError

TOML_NAME = r"""^\[(?:project|tool\.poetry|package)\](?:\n(?!\[).*)*?\nname\s*=\s*["']([^"']+)"""
NAME_IN = {
    "pyproject.toml": TOML_NAME,
    "Cargo.toml": TOML_NAME,
    "setup.cfg": r"^name\s*=\s*(\S+)",
    "setup.py": r"""\bname\s*=\s*["']([^"']+)""",
    "package.json": r'"name"\s*:\s*"([^"]+)',
    "go.mod": r"^module\s+(\S+)",
}
OWNER_AND_NAME = re.compile(r"(?:://|@)\S*[/:]([^/:\s]+/[^/\s]+?)(?:\.git)?/?(?:\s|$)")


def own_names(recipe: Recipe) -> set[str]:
    """Its packages, and its repository as owner/name."""
    names = {
        found[1]
        for file, pattern in NAME_IN.items()
        for text in _versions(recipe, file)
        if (found := re.search(pattern, text, re.M))
    }
    if recipe.checkout:
        repository = recipe.checkout.repository
        with contextlib.suppress(GitError):
            remotes = repository.url or repository.git("remote", "-v").decode(errors="replace")
            names.update(OWNER_AND_NAME.findall(remotes))
    return names


def _versions(recipe: Recipe, file: str) -> Iterator[str]:
    """A file at the top of the workspace, as each layer has it."""
    if checkout := recipe.checkout:
        with contextlib.suppress(GitError):
            blob = f"{checkout.commit}:{posixpath.join(checkout.subdir, file)}"
            yield checkout.repository.git("cat-file", "blob", blob).decode(errors="replace")
    for overlay in recipe.overlays:
        yield overlay.files.get(file, "")
        for place, source in overlay.copies.items():
            if isinstance(source, LocalSource) and posixpath.normpath(place) in (".", file):
                with contextlib.suppress(OSError):
                    yield (source.path if place == file else source.path / file).read_text(errors="replace")
