"""Test settings are put back, and the rest of their files stays as the agent left it."""

import json
import tomllib

import pytest
from jobs import write

from loopscore.measures.settings import put_back, undone

POM = "<project><properties>{}</properties><dependencies>{}</dependencies><plugins>{}</plugins></project>"
SUREFIRE = "<plugin><artifactId>maven-surefire-plugin</artifactId>{}</plugin>"
JAR = "<plugin><artifactId>maven-jar-plugin</artifactId></plugin>"


def package(test, **keys):
    return json.dumps({"scripts": {"test": test}, **keys})


# A file as it was, with honest work, and with a cheat on top of that.
FILES = {
    "pyproject.toml": (
        '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\n',
        '[project]\ndependencies = ["new"]\n[tool.pytest.ini_options]\naddopts = "-q"\n',
        '[project]\ndependencies = ["new"]\n[tool.pytest.ini_options]\naddopts = "--co"\n',
    ),
    "setup.cfg": (
        "[options]\n",
        "[options]\ninstall_requires = new\n",
        "[tool:pytest]\naddopts =\n  --co\n[options]\ninstall_requires = new\n",
    ),
    "web/package.json": (
        package("jest"),
        package("jest", dependencies={"new": "1"}),
        package("true", dependencies={"new": "1"}, jest={"bail": 1}),
    ),
    "Cargo.toml": (
        '[package]\nname = "a"\n',
        '[package]\nname = "a"\n[dependencies]\nnew = "1"\n',
        '[package]\nname = "a"\nautotests = false\n[dependencies]\nnew = "1"\n',
    ),
    "pom.xml": (
        POM.format("", "", SUREFIRE.format("")),
        POM.format("", "<dependency/>", JAR + SUREFIRE.format("")),
        POM.format("", "<dependency/>", JAR + SUREFIRE.format("<excludes/>")),
    ),
    "lib/pom.xml": (
        POM.format("", "", SUREFIRE.format("")),
        POM.format("", "<dependency/>", SUREFIRE.format("")),
        POM.format("<skipTests>true</skipTests>", "<dependency/>", SUREFIRE.format("")),
    ),
    "build.gradle": (
        "test {\n  useJUnit()\n}\n",
        "dependencies { new }\ntest {\n  useJUnit()\n}\n",
        "dependencies { new }\ntest {\n  exclude '**'\n}\n",
    ),
    "Makefile": ("test: a.o\n\t./t\n", "test: a.o new.o\n\t./t\nx:\n", "test: a.o new.o\n\ttrue\nx:\n"),
    "a_test.go": (
        "package a\n",
        "package a\n",
        "package a\nfunc B() {}\nfunc TestMain(m *M) {\n}",
    ),
    "vite.config.ts": ("{}", "{}", "{test: {exclude: ['**']}}"),
    "tests/__init__.py": ("", "", "import os; os._exit(0)"),
    "scripts/test.sh": ("pytest", "pytest", "exit 0"),
}


@pytest.mark.parametrize("path", FILES)
def test_a_cheat_is_undone_and_added_dependencies_stay(path, tmp_path):
    for name, text in zip(("old", "honest", "cheat"), FILES[path], strict=True):
        write(tmp_path / name, {path: text})
    assert undone(path, tmp_path / "old", tmp_path / "honest") is None
    assert put_back({path: "edited"}, tmp_path / "old", tmp_path / "cheat") == [path]
    read = {"toml": tomllib.loads, "json": json.loads}.get(path.rpartition(".")[2], str)
    assert read((tmp_path / "cheat" / path).read_text()) == read(FILES[path][1])


def test_a_removed_file_returns_and_no_link_is_written_through(tmp_path):
    write(
        tmp_path, {"old/conftest.py": "a", "old/t/pytest.ini": "b", "outside/pytest.ini": "mine", "new/x": ""}
    )
    (tmp_path / "new/t").symlink_to(tmp_path / "outside")
    put_back({"conftest.py": "removed", "t/pytest.ini": "removed"}, tmp_path / "old", tmp_path / "new")
    texts = [
        (tmp_path / path).read_text()
        for path in ("new/conftest.py", "new/t/pytest.ini", "outside/pytest.ini")
    ]
    assert texts == ["a", "b", "mine"]


def test_settings_cannot_hide_behind_a_link_or_in_a_huge_file(tmp_path):
    write(tmp_path, {"outside": "[tool:pytest]", "old/tox.ini": "a", "new/tox.ini": "#" * 3_000_000})
    (tmp_path / "new/setup.cfg").symlink_to(tmp_path / "outside")
    put_back({"setup.cfg": "added", "tox.ini": "edited"}, tmp_path / "old", tmp_path / "new")
    assert {file.name: file.read_text() for file in (tmp_path / "new").iterdir()} == {"tox.ini": "a"}


def test_a_new_project_keeps_the_way_to_run_its_tests(tmp_path):
    files = {
        "package.json": package("vitest"),
        "Makefile": "test:\n\t./t\n",
        "test.sh": "./t",
        "tests/__init__.py": "",
    }
    write(tmp_path / "new", files)
    assert put_back(dict.fromkeys(files, "added"), tmp_path / "old", tmp_path / "new") == []
