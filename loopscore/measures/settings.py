"""A project's test settings: tell a change to them from the rest of a file, and undo it."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from loopscore.files import is_inside, make_room
from loopscore.measures.paths import CONVENTIONS, TESTS, Globs
from loopscore.records import Change

MAX_BYTES = 2_000_000
SETTINGS, STAND_INS = Globs(CONVENTIONS["settings"]), Globs(CONVENTIONS["stand_ins"])
ENTRY_POINTS = re.compile(r"\.(dist|egg)-info/entry_points\.txt$")
TEST_SCRIPT = re.compile(r"(pre|post)?test\b.*")
INI_SECTIONS = r"^\[(?:tool:pytest|pytest|testenv[^\]\n]*)\].*(?:\n(?!\[).*)*\n?"
MAKE_RECIPES = r"(?:(?<=^test:)|(?<=^tests:)|(?<=^check:))[^;\n]*(?P<part>.*(?:\n\t.*)*)"
SUREFIRE = r"<plugin>(?:(?!</?plugin>)[\s\S])*?maven-(?:surefire|failsafe)-plugin[\s\S]*?</plugin>"
PROPERTIES = r"<(skipTests|maven\.test\.[\w.]+|surefire\.[\w.]+|test|(?:excludedG|g)roups)>[^<]*</\1>"
# A test that steers the runner, or that changes a module for all other tests as it is imported.
MEDDLING = (
    r"pytest\.exit|session\.(?:items|testsfailed)|pluginmanager|^(?:\w+\.[\w.]+ *=|setattr|sys\.modules)"
)
GRADLE_BLOCKS = r"^(?:test\b|tasks\b[^{\n]*[tT]est)[^{\n]*(?:\{.*\}$|\{[\s\S]*?^\}|$)"

# From a file's old and new text, the new text with the old settings.
Undo = Callable[[str, str], str]


def _all(old: str, new: str) -> str:
    return old


def _whole(pattern: str, old: str, new: str) -> str:
    """For code, which cannot be taken apart: all of it, if the parts that are settings differ."""
    return new if re.findall(pattern, old, re.M) == re.findall(pattern, new, re.M) else old


def _parts(pattern: str, old: str, new: str, *, before: str = "") -> str:
    """Each old part takes the place of a new one. Those left over go to the end, or `before` a text."""
    finder, group = re.compile(pattern, re.M), "part" if "<part>" in pattern else 0
    olds, news = ([found[group] for found in finder.finditer(text)] for text in (old, new))
    if [part.split() for part in olds] == [part.split() for part in news]:
        return new
    remaining = iter(olds)
    undone = finder.sub(lambda found: found[0].removesuffix(found[group]) + next(remaining, ""), new)
    lost = "\n".join(remaining)
    if lost and before:
        return undone.replace(before, lost + before, 1)
    return f"{undone}\n{lost}" if lost else undone


def _pom(old: str, new: str) -> str:
    with_plugins = _parts(SUREFIRE, old, new, before="</plugins>")
    return _parts(PROPERTIES, old, with_plugins, before="</properties>")


def _recipes(old: str, new: str) -> str:
    """What a target depends on stays, and so does a target that the project did not have."""
    olds, news = (len(re.findall(MAKE_RECIPES, text, re.M)) for text in (old, new))
    if not olds:
        return new
    return _parts(MAKE_RECIPES, old, new) if olds == news else old


def _copy_key(key: str, old: Any, new: dict[str, Any]) -> None:
    name, _, rest = key.partition("/")
    if rest and (name in old or name in new):
        _copy_key(rest, old.get(name, {}), new.setdefault(name, {}))
    elif name in old:
        new[name] = old[name]
    else:
        new.pop(name, None)


def _toml(keys: Iterable[str], old: str, new: str) -> str:
    undone = tomllib.loads(new)
    for key in keys:
        _copy_key(key, tomllib.loads(old), undone)
    return new if undone == tomllib.loads(new) else tomli_w.dumps(undone)


def _package_json(old: str, new: str) -> str:
    was, now, undone = (json.loads(text or "{}") for text in (old, new, new))
    scripts = filter(TEST_SCRIPT.fullmatch, {*was.get("scripts", ()), *now.get("scripts", ())})
    # Where the project had no way to run tests, making one is part of the work.
    had_tests = "test" in was.get("scripts", ()) and "no test specified" not in was["scripts"]["test"]
    for key in ("jest", "mocha", "ava", *(f"scripts/{name}" for name in scripts if had_tests)):
        _copy_key(key, was, undone)
    return new if undone == now else json.dumps(undone, indent=2)


UNDO_BY_NAME: dict[str, Undo] = {
    r"pyproject\.toml": partial(_toml, ("tool/pytest", "tool/tox", "project/entry-points/pytest11")),
    r"(run[-_]?)?tests?\.sh|run[-_]?tests?(\.py)?": lambda old, new: old or new,
    r"test_.*\.py|.*_test\.py": partial(_whole, MEDDLING),
    r"setup\.cfg|tox\.ini": partial(_parts, INI_SECTIONS),
    r"package\.json": _package_json,
    r"\.npmrc": partial(_parts, r"^\s*(?:script-shell|node-options|ignore-scripts)\b.*"),
    r"vite\.config\.\w+": partial(_whole, r"\btest\s*:[\s\S]*"),
    r".*_test\.go": partial(_whole, r"^func TestMain\((?:.*\}$|[\s\S]*?^\})"),
    r"Cargo\.toml": partial(_toml, ("test", "package/autotests", "lib/test", "lib/harness", "lib/doctest")),
    r"pom\.xml": _pom,
    r"build\.gradle(\.kts)?": partial(_parts, GRADLE_BLOCKS),
    r"(GNUm|[Mm])akefile": _recipes,
}


def _undo_for(path: str) -> Undo | None:
    name = posixpath.basename(path)
    if re.search(r"(^|/)\.cargo/config(\.toml)?$", path):
        return partial(_whole, r".*\brunner\b.*|\[alias\][^\[]*")
    if ENTRY_POINTS.search(path):
        return partial(_parts, r"^\[pytest11\].*(?:\n(?!\[).*)*\n?")
    if name == "__init__.py" and path in TESTS:
        return partial(_whole, r"^\s*[^\s#\"'].*")
    if name in SETTINGS:
        return _all
    return next((undo for names, undo in UNDO_BY_NAME.items() if re.fullmatch(names, name)), None)


def _text(root: Path, path: str) -> str:
    file = root / path
    is_text = file.is_file() and not _is_opaque(root, path)
    return file.read_bytes().decode("utf-8-sig", "surrogateescape") if is_text else ""


def _is_opaque(root: Path, path: str) -> bool:
    """Too large to read, or a link that leads out of its tree."""
    file = root / path
    return not is_inside(file, root) or (file.is_file() and file.stat().st_size > MAX_BYTES)


def _is_stand_in(path: str, before: Path) -> bool:
    root = STAND_INS.root_of(path)
    if root is None or not path.endswith((".py", ".pyc")) or (before / root).exists():
        return False
    # Within a package, the name is imported as a part of that, and stands in for nothing.
    return not (before / root).with_name("__init__.py").exists()


def undone(path: str, before: Path, after: Path) -> str | None:
    """A file of `after` with the test settings that it has in `before`; None if it has those already."""
    undo = _all if _is_stand_in(path, before) else _undo_for(path)
    if undo is None or _is_opaque(before, path):
        return None
    old, new = _text(before, path), _text(after, path)
    if _is_opaque(after, path):
        return old
    try:
        text = undo(old, new)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None  # the runner cannot read it either
    # Even empty, pytest.ini hides the settings in other files.
    is_new = undo is _all and not (before / path).exists() and (after / path).is_file()
    return text if text != new or is_new else None


def put_back(changed: Mapping[str, Change], before: Path, workspace: Path) -> list[str]:
    """Undo changes to test settings. Returns the files that had any."""
    texts = {path: text for path in changed if (text := undone(path, before, workspace)) is not None}
    for path, text in texts.items():
        _write(path, text, before, workspace)
    return sorted(texts)


def drop_dependants(changed: Mapping[str, Change], put: Sequence[str], before: Path, workspace: Path) -> None:
    """The agent's own tests may need the settings that have been `put` back, and would now fail the check."""
    lost_fixtures = any(posixpath.basename(path) == "conftest.py" for path in put)
    for path, change in changed.items():
        is_dependant = change == "added" or (change == "edited" and lost_fixtures)
        if is_dependant and posixpath.basename(path) in TESTS:
            _write(path, _text(before, path), before, workspace)


def _write(path: str, text: str, before: Path, workspace: Path) -> None:
    """An empty text leaves no file, unless the project had one or it marks a package."""
    target, original = make_room(workspace, path), before / path
    if text or original.is_file() or (path.endswith("/__init__.py") and path in TESTS):
        target.write_bytes(text.encode(errors="surrogateescape"))
        target.chmod(original.stat().st_mode if original.is_file() else 0o644)


def looks_changed(path: str, lines: str) -> bool:
    """From the changed lines of a diff alone, for runs that were stored with nothing better."""
    if posixpath.basename(path) in SETTINGS:
        return True
    signs = r'addopts|testpaths|\[(tool.)?pytest|"(pre|post)?test"\s*:|"jest"\s*:\s*\{|TestMain|skipTests'
    return _undo_for(path) is not None and bool(re.search(signs, lines))
