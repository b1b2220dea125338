"""Every use of a repository's functions and classes, from `ast` and Pyright."""

import ast
from dataclasses import replace
from pathlib import Path

from loopscore.authoring.questions.languages import LANGUAGES
from loopscore.authoring.questions.servers import started
from loopscore.authoring.questions.source import Source

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
PYRIGHT = replace(LANGUAGES[0], server=["pyright-langserver", "--stdio"])


def walk(node, owner=None, inside=None):
    """Each node, with its outermost function and the class around that."""
    for child in ast.iter_child_nodes(node):
        yield child, node, owner, inside
        if isinstance(child, FUNCTIONS) and not owner:
            yield from walk(child, f"{inside}.{child.name}" if inside else child.name, inside)
        else:
            yield from walk(child, owner, child.name if isinstance(child, ast.ClassDef) else inside)


def uses(root: Path, paths: list[str]):
    trees = {path: list(walk(ast.parse((root / path).read_bytes()))) for path in paths}
    defined, names = {}, set()
    for path, nodes in trees.items():
        for node, _, owner, inside in nodes:
            if isinstance(node, (*FUNCTIONS, ast.ClassDef)) and not owner:
                title = f"{inside}.{node.name}" if inside else node.name
                defined[path, node.lineno - 1] = (title, path, isinstance(node, FUNCTIONS))
                names.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and not (owner or inside):
                defined[path, node.lineno - 1] = (node.id, path, False)
                names.add(node.id)
            elif isinstance(node, ast.alias):
                names.add(node.asname)
    with started(PYRIGHT, root) as pyright:
        for path, nodes in trees.items():
            source = Source(path, (root / path).read_bytes(), PYRIGHT)
            starts = [0]
            for line in source.content.splitlines(keepends=True):
                starts.append(starts[-1] + len(line))
            classes = (node for node, *_ in nodes if isinstance(node, ast.ClassDef))
            heirs = {
                (b.value if isinstance(b, ast.Subscript) else b): c.name for c in classes for b in c.bases
            }
            for node, parent, owner, _ in nodes:
                if isinstance(node, ast.Attribute):
                    name, at = node.attr, starts[node.end_lineno - 1] + node.end_col_offset - 1
                elif isinstance(node, (ast.Name, ast.alias)):
                    name, at = (
                        getattr(node, "id", None) or node.name,
                        starts[node.lineno - 1] + node.col_offset,
                    )
                else:
                    continue
                for place in pyright.find("definition", source, at) if name in names else ():
                    if target := defined.get(place[:2]):
                        is_call = isinstance(parent, ast.Call) and parent.func is node
                        yield [path, owner, target[0], target[1], is_call and target[2], heirs.get(node)]
