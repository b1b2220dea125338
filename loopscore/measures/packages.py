"""Tell an edit to an installed package from what an installer wrote."""

import base64
import csv
import difflib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from loopscore.environments.changes import Changes, Tree
from loopscore.environments.workspace import Workspace
from loopscore.text import excerpt

PYTHON = re.compile(r"(.*(?:^|/)(?:site|dist)-packages/)(?![^/]*\.(?:dist|egg)-info/).*\.(?:py|pth)")
NODE = re.compile(r"(.*(?:^|/)node_modules/(?:@[^/]+/)?[^./@][^/]*/)(?:[^./][^/]*/)*[^/]*\.[cm]?[jt]s")
# Written as an environment is made, or for the project itself.
NO_PACKAGE = re.compile(r"/(_virtualenv\.(py|pth)|easy-install\.pth)$")
# Each installer's last act.
NODE_RECEIPT = re.compile(
    r"(.*?)node_modules/\.(package-lock\.json|modules\.yaml|yarn-(integrity|state\.yml))$"
)
MAX_DIFFED_BYTES = 1_000_000


def is_installed(path: str) -> bool:
    return bool(PYTHON.fullmatch(path) or NODE.fullmatch(path)) and not NO_PACKAGE.search(path)


def edited(changes: Changes) -> list[str]:
    """The source files of installed packages that something other than their installer wrote."""
    after = changes.after
    written = [path for path in changes.written if after.has_file(path)]
    records = (path for path in written if path.endswith(".dist-info/RECORD"))
    hashes = {path: digest for record in records for path, digest in _recorded(after, record)}
    receipts = {
        found[1]: after.entries[path].touched for path in written if (found := NODE_RECEIPT.match(path))
    }
    manifests = {path for path in written if path.endswith("/package.json")}

    def is_edited(path: str) -> bool:
        if package := NODE.fullmatch(path):
            is_new = f"{package[1]}package.json" in manifests
            installed_at = receipts.get(path.partition("node_modules/")[0], 0)
            return not is_new or 0 < installed_at < after.entries[path].modified
        return path not in hashes or hashes[path] not in ("", _hash(after, path))

    sources = (path for path in written if is_installed(path) and not (after.root / path).is_symlink())
    return list(filter(is_edited, sources))


def edits_outside(workspace: Workspace, copied_at: int) -> dict[str, bytes]:
    """Diffs by path, for packages in the run's home folder or its view of a toolchain."""
    if not (changes := workspace.changes_outside(copied_at)):
        return {}
    diffs = {}
    for path in edited(changes):
        old, new = (_lines(file) for file in (workspace.given_outside(path), changes.after.root / path))
        if old != new:
            a, b = (os.fsencode(f"{side}/~/{path}") for side in "ab")
            lines = difflib.diff_bytes(difflib.unified_diff, old, new, a, b, lineterm=b"")
            diffs[f"~/{path}"] = b"\n".join([b"diff --git %s %s" % (a, b), *lines, b""])
    return diffs


def _lines(file: Path) -> list[bytes]:
    return excerpt(file, MAX_DIFFED_BYTES).splitlines() if file.is_file() else []


def probably_edited(written: Sequence[str]) -> list[str]:
    """From names alone: packages were written to, and nothing was installed."""
    if any(path.endswith(".dist-info/RECORD") or _is_node_manifest(path) for path in written):
        return []
    return list(filter(is_installed, written))


def _is_node_manifest(path: str) -> bool:
    return "node_modules/" in path and path.endswith("/package.json")


def _recorded(tree: Tree, record: str) -> Iterator[tuple[str, str]]:
    if (tree.root / record).is_symlink():
        return
    folder = record.removesuffix("/RECORD").rpartition("/")[0]
    lines: Iterable[str] = (tree.root / record).read_text("utf-8", "replace").splitlines()
    for row in csv.reader(line[:5000] for line in lines):
        if len(row) > 1:
            yield f"{folder}/{row[0]}", row[1] if row[1].startswith("sha256=") else ""


def _hash(tree: Tree, path: str) -> str:
    with (tree.root / path).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
    return f"sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')}"
