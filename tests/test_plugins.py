"""An installed package adds an agent, a measure, an environment and a source of tasks."""

import json
import subprocess
import sys

import pytest
import yaml
from project import ROOT

PARROT = """\
    #!/bin/sh
    test "$1" = --version && echo 1.0 && exit
    echo "{\\"said\\": \\"$MARK $(cat)\\", \\"tokens\\": 7}"
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*install, ROOT / "tests/outside_package"], check=True)
    return folder


@pytest.fixture
def user(project, installed):
    project.env["PYTHONPATH"] = str(installed)
    project.write("bin/parrot", PARROT).chmod(0o755)
    project.env["PATH"] += f":{project.folder}/bin"
    project.write("asks.txt", "one\none two three\n")
    return project


def write(project, **keys):
    benchmark = {
        "options": {"runCount": 1},
        "environment": {"type": "marked"},
        "variants": [{"name": "a", "agent": {"type": "parrot"}}],
        "tasks": [{"lines": "asks.txt"}],
        "measure": [{"type": "short", "mostWords": 2}],
    }
    project.write("b.bench.yaml", yaml.safe_dump(benchmark | keys))


def test_all_four_kinds_run_and_are_reported(user):
    write(user)
    user.run()
    assert (user.column("task"), user.column("overall")) == (["line-1", "line-2"], [1, 0])
    assert [tokens["output"] for tokens in user.column("tokens")] == [7, 7]
    shown = user.cli("show", "b", "a/line-2")
    assert "marked one two three" in shown and "words 4" in shown

    write(user, measure=[{"type": "short", "mostWords": 4}])
    user.run()
    assert (user.column("overall"), user.column("reused")) == ([1, 1], [True, True])
    assert len(list(user.results.glob("runs/*/*/short-*.json"))) == 2
    user.env["SHORT_VERSION"] = "2"
    user.run()
    assert len(list(user.results.glob("runs/*/*/short-*.json"))) == 4

    del user.env["PYTHONPATH"]
    assert "words 4" in user.cli("show", "b", user.results / user.column("dir")[1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"measure": [{"type": "shrot"}]}, 'did you mean "short"'),
        ({"measure": [{"type": "short", "mostWord": 1}]}, 'did you mean "mostWords"'),
        ({"environment": {"type": "markd"}}, 'did you mean "marked"'),
        ({"tasks": [{"lines": "absent.txt"}]}, "absent.txt"),
        ({"tasks": [{"line": "asks.txt"}]}, 'did you mean "lines"'),
        ({"variants": [{"name": "a", "agent": {"type": "parot"}}]}, 'did you mean "parrot"'),
        ({"variants": [{"name": "a", "agent": {"type": "broken"}}]}, '"broken" (outside:Missing'),
    ],
)
def test_errors_know_the_installed_kinds(user, keys, message):
    write(user, **keys)
    assert message in user.cli("plan", "b", code=2)


def test_the_schema_and_the_choices_have_them(user):
    user.cli("init")
    schema = json.dumps(json.loads((user.folder / "benchmarks/bench.schema.json").read_text()))
    assert all(word in schema for word in ('"parrot"', '"mostWords"', '"marked"', '"lines"'))
    assert "parrot" in user.cli("mine", "--help")
