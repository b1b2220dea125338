"""The size and complexity of what an agent changed, and its patch."""

import filecmp
import functools
import warnings
from collections.abc import Collection, Container, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from loopscore.environments.changes import Changes, Tree
from loopscore.files import link_or_copy, quoted_paths, remove, run_tool
from loopscore.git import WITHOUT_USER_CONFIG
from loopscore.measures import packages, settings
from loopscore.measures.paths import LOCKS
from loopscore.records import Change, ChangedFiles, CodeSize
from loopscore.text import excerpt

MAX_PATCH_BYTES = 5_000_000
MAX_PARSED_BYTES = 1_000_000
NEVER_CODE = {
    *(".git", ".hg", "node_modules", "bower_components", "site-packages", "__pycache__", ".venv", ".tox"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".gradle", ".next", ".pnpm-store"),
    *(".coverage", ".DS_Store"),
}
NEVER_CODE_ENDINGS = (".egg-info", ".tsbuildinfo", ".pyc", ".min.js")
# Build products and dependencies, unless the folder was part of the project to begin with.
NOT_CODE_IF_NEW = {"dist", "build", "target", "out", "obj", "coverage", "htmlcov", "vendor", "venv"}
PROSE_AND_DATA = (".txt", ".md", ".json", ".yaml", ".yml", ".toml")
DIFF = (
    *("git", "-c", "core.bigFileThreshold=50m", "-c", "core.quotePath=false", "diff", "--no-index"),
    *("--no-prefix", "--find-renames", "--numstat", "--patch", "--output=diff", "a", "b"),
)


class Diff(NamedTuple):
    added: int
    removed: int
    patch: bytes


def measure(
    changes: Changes, given: Container[str], scratch: Path, outside: Mapping[str, bytes]
) -> tuple[CodeSize | None, bytes]:
    """Ignore rules do not hide the paths that the agent was `given`, as they do not hide tracked files.

    Edits to installed packages count for no lines. `outside` has the diffs of those outside the workspace.
    """
    in_packages = {path for path in packages.edited(changes) if _change(changes, path)}
    changed, files = _changed_files(changes, given, in_packages)
    files.packages += quoted_paths(list(outside))
    own = [path for path in changed if path not in in_packages and PurePosixPath(path).name not in LOCKS]
    diff, of_packages = _diff(changes, own, scratch), _diff(changes, in_packages, scratch)
    if not (diff and of_packages):
        return None, b""
    appendix = b"".join([of_packages.patch, *outside.values()])[:MAX_PATCH_BYTES]
    new, old = _complexity(changes.after, own), _complexity(changes.before, own)
    complexity = None if new is None or old is None else new - old
    size = CodeSize(added=diff.added, removed=diff.removed, complexity=complexity, files=files)
    return size, diff.patch + appendix


def _diff(changes: Changes, paths: Collection[str], scratch: Path) -> Diff | None:
    if not paths:
        return Diff(0, 0, b"")
    for side, tree in (("a", changes.before), ("b", changes.after)):
        _link(tree, paths, scratch / side)
    done = run_tool(*DIFF, cwd=scratch, env=WITHOUT_USER_CONFIG)
    if done.returncode not in (0, 1) or done.stderr.startswith(b"error"):
        return None
    added = removed = 0
    with (scratch / "diff").open("rb") as file:
        while line := file.readline().strip():
            more, fewer, _ = line.split(b"\t", 2)
            if more != b"-":  # a binary file
                added, removed = added + int(more), removed + int(fewer)
        patch = excerpt(scratch / "diff", MAX_PATCH_BYTES + file.tell() * 4)[file.tell() :]
    return Diff(added, removed, patch)


def _changed_files(
    changes: Changes, given: Container[str], in_packages: set[str]
) -> tuple[list[str], ChangedFiles]:
    """Ignore rules hide no test setting and no edit to a package, since the agent may have written them."""
    before, after = changes.before, changes.after
    touched = [
        path for path in {*changes.written, *changes.removed} if before.has_file(path) or after.has_file(path)
    ]
    products = {*NEVER_CODE, *(name for name in ("build", "dist") if name not in before.entries)}
    of_project = (path for path in touched if products.isdisjoint(path.split("/")))
    test_settings = sorted(
        path for path in of_project if settings.undone(path, before.root, after.root) is not None
    )
    paths = sorted({*_code_paths(changes, touched, given), *test_settings, *in_packages})
    changed = {path: change for path in paths if (change := _change(changes, path))}
    return list(changed), ChangedFiles(
        paths=dict(zip(quoted_paths(list(changed)), changed.values(), strict=True)),
        test_settings=quoted_paths(test_settings),
        packages=quoted_paths(sorted(in_packages)),
    )


def _change(changes: Changes, path: str) -> Change | None:
    """None where only its time changed."""
    before, after = changes.before, changes.after
    if not (before.has_file(path) and after.has_file(path)):
        return "added" if after.has_file(path) else "removed"
    old, new = before.root / path, after.root / path
    if before.entries[path][:2] != after.entries[path][:2]:
        return "edited"
    is_same = old.readlink() == new.readlink() if old.is_symlink() else filecmp.cmp(old, new, shallow=False)
    return None if is_same else "edited"


def _code_paths(changes: Changes, touched: Iterable[str], given: Container[str]) -> list[str]:
    before, after = changes.before, changes.after

    @functools.cache
    def rules(folder: PurePosixPath) -> Any:
        path = str(folder / ".gitignore")
        if not after.has_file(path) or (after.root / path).is_symlink():
            return None
        from pathspec import GitIgnoreSpec

        try:
            return GitIgnoreSpec.from_lines(
                (after.root / path).read_text("utf-8-sig", "replace").splitlines()
            )
        except ValueError:
            return None

    @functools.cache
    def left_out(path: PurePosixPath, is_folder: bool) -> bool:
        if not path.parts:
            return False
        if left_out(path.parent, True) or path.name in NEVER_CODE or path.name.endswith(NEVER_CODE_ENDINGS):
            return True
        if is_folder and after.has_file(f"{path}/pyvenv.cfg"):
            return True
        if is_folder and path.name in NOT_CODE_IF_NEW and str(path) not in before.entries:
            return "src" not in path.parts
        for folder in () if str(path) in given else path.parents:
            name = f"{path.relative_to(folder)}/" if is_folder else str(path.relative_to(folder))
            if (spec := rules(folder)) and (ignored := spec.check_file(name).include) is not None:
                return bool(ignored)
        return False

    return [path for path in touched if not left_out(PurePosixPath(path), False)]


def _link(tree: Tree, paths: Iterable[str], folder: Path) -> None:
    remove(folder)  # a killed invocation may have got this far
    folder.mkdir()
    for path in filter(tree.has_file, paths):
        if "/" in path:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(tree.root / path, folder / path)


def _complexity(tree: Tree, paths: Iterable[str]) -> int | None:
    """Summed over functions; None if a source file cannot be parsed."""
    total = 0
    for path in paths:
        file = tree.root / path
        if not tree.has_file(path) or not file.suffix or file.suffix in PROSE_AND_DATA or file.is_symlink():
            continue
        found = _python_complexity(file) if file.suffix == ".py" else _other_complexity(file)
        if found is None:
            return None
        total += found
    return total


def _python_complexity(file: Path) -> int | None:
    import ast

    from radon.visitors import ComplexityVisitor

    def within(blocks: Iterable[Any]) -> int:
        return sum(
            within(block.methods + block.inner_classes)
            if hasattr(block, "methods")
            else block.complexity + within(block.closures)
            for block in blocks
        )

    if file.stat().st_size > MAX_PARSED_BYTES:
        return None
    warnings.filterwarnings("ignore", module="<agent>")
    try:
        module = ComplexityVisitor.from_ast(ast.parse(file.read_bytes(), "<agent>"), off=False)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return int(module.complexity) + within(module.functions + module.classes)


def _other_complexity(file: Path) -> int | None:
    import lizard

    if lizard.get_reader_for(file.name) is None:
        return 0
    if file.stat().st_size > MAX_PARSED_BYTES:
        return None
    analysis = lizard.analyze_file.analyze_source_code(file.name, file.read_text("utf-8-sig", "replace"))
    return sum(function.cyclomatic_complexity for function in analysis.function_list)
