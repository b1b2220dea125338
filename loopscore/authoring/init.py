"""`loopscore init`: set a project up without overwriting or damaging a file."""

from collections.abc import Iterator
from pathlib import Path

from loopscore.plan.case import KINDS
from loopscore.spec.discovery import FOLDER
from loopscore.spec.schema import schema

HERE = Path(__file__).parent
EXAMPLES = ("demo*", "caveman-skill.*", "opencode.*", "examples")
IGNORE_RULES = (f"/{FOLDER}/results/", ".env", "__pycache__/")
IF_KEPT = {
    "dodo.py": "; for `doit run NAME`, have one of its tasks yield from loopscore.dodo.benchmark_tasks()",
}


def initialize(project: Path) -> Iterator[str]:
    for name, content in _starter_files():
        path = project / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
            yield f"wrote {name}"
        except (FileExistsError, NotADirectoryError):
            same = path.is_file() and path.read_bytes() == content
            yield f"kept  {name}" + ("" if same else IF_KEPT.get(name, ""))
    yield from _add_ignore_rules(project / ".gitignore")
    yield "\nNext: `doit run` runs the demo, which needs no key. `doit list` shows the other benchmarks."


def _starter_files() -> Iterator[tuple[str, bytes]]:
    # A wheel carries the examples inside the package; a checkout has them at its top.
    examples = next(folder for folder in (HERE / FOLDER, HERE.parents[1] / FOLDER) if folder.is_dir())
    for prefix, root, patterns in (("", HERE / "starter", ("*",)), (f"{FOLDER}/", examples, EXAMPLES)):
        tops = (top for pattern in patterns for top in root.glob(pattern))
        for path in sorted(path for top in tops for path in (top, *top.rglob("*"))):
            if path.is_file() and "__pycache__" not in path.parts:
                yield f"{prefix}{path.relative_to(root)}", path.read_bytes()
    yield f"{FOLDER}/bench.schema.json", schema(KINDS).encode()


def _add_ignore_rules(path: Path) -> Iterator[str]:
    present = path.read_bytes() if path.exists() else b""
    missing = [rule for rule in IGNORE_RULES if rule.encode() not in present.splitlines()]
    if missing:
        with path.open("ab") as file:
            ends_a_line = present[-1:] in (b"", b"\n")
            file.write("\n".join([*missing, ""] if ends_a_line else ["", *missing, ""]).encode())
        yield f"added {', '.join(missing)} to .gitignore"
