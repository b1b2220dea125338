"""The source keeps the shape that docs/architecture.md describes."""

import ast
from collections import Counter

from project import ROOT

SOURCE = ROOT / "loopscore"
# A module imports only from its own row and those before it. Top-level files that are not named come first.
ROWS = ["records store migrations", "spec", "environments", "agents", "measures", "sources", "plan", "stats"]
ROWS += ["results", "views", "run", "api", "ablation authoring", "github", "commands", "cli dodo __main__"]
TREES = {
    path.relative_to(SOURCE): ast.parse(path.read_text())
    for path in SOURCE.rglob("*.py")
    if "starter" not in path.parts
}


def row_of(name):
    return next((index for index, row in enumerate(ROWS) if name in row.split()), -1)


def imports_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_package_has_a_row():
    assert [path for path in TREES if len(path.parts) > 1 and row_of(path.parts[0]) < 0] == []


def test_imports_point_one_way():
    upwards = [
        f"{path} imports {'.'.join(name)}"
        for path, tree in TREES.items()
        for name in imports_of(tree)
        if name[0] == "loopscore" and name[1:] and row_of(name[1]) > row_of(path.parts[0].removesuffix(".py"))
    ]
    assert upwards == []


def test_doit_stays_at_the_edge():
    users = {str(path) for path, tree in TREES.items() if any(name[0] == "doit" for name in imports_of(tree))}
    assert users == {"run/graph.py", "dodo.py"}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
