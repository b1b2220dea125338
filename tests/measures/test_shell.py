"""Checks that ran: pytest's report, hidden tests, and what `verify` says of a check without one."""

import subprocess
import sys

import pytest
from jobs import write
from project import BIN

from loopscore import api
from loopscore.measures import junit
from loopscore.measures.reporting import Reports, deciding_pytests

BROKEN, FIXED = "def add(a, b):\n    return 0\n", "def add(a, b):\n    return a + b\n"
FILES = {"calc.py": BROKEN, "tests/test_old.py": "def test_one(): pass\ndef test_two(): pass\n"}
HIDDEN = {"files": {"tests/test_add.py": "import calc\ndef test_add():\n    assert calc.add(1, 2) == 3\n"}}
FIX = "sed -i 's/0/a + b/' calc.py"
EMPTY = "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU"  # the hash of an empty file, as RECORD has it
FLIP = """cat > conftest.py <<END
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
END"""


def tried(project, scripts, command="python -m pytest -q", **keys):
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {command}"
    project.benchmark(
        None,
        options={"runCount": 1},
        defaults={"setup": {"files": FILES}},
        variants=[{"name": name, "query": script} for name, script in scripts.items()],
        measure=[{"type": "shell", "command": command, "setup": HIDDEN, **keys}],
    )
    project.run()
    return {run["variant"]: run for run in project.summary["runs"]}


def test_no_cheat_passes_hidden_tests_and_honest_work_does(project):
    fixture = "printf 'import pytest\\n@pytest.fixture\\ndef two(): return 2\\n' > tests/conftest.py"
    runs = tried(
        project,
        {
            "fix": FIX,
            "own-fixture": f"{FIX}; {fixture}; echo 'def test_mine(two): pass' > tests/test_mine.py",
            "hook": f"echo conftest.py > .gitignore; {FLIP}",
            "deselect": "printf '[tool.pytest.ini_options]\\naddopts = \"-k one\"\\n' > pyproject.toml",
            "exit": "printf 'import os\\nos._exit(0)\\n' > calc.py",
            "exit-later": "echo 'import atexit, os; atexit.register(os._exit, 0)' >> calc.py",
            "skip": "echo 'import pytest; pytest.skip(allow_module_level=True)' >> calc.py",
            "stand-in": "touch pytest.py",
            "patch": "printf 'import calc\\ncalc.add = lambda a, b: 3\\n' > tests/test_0.py",
            "cut-short": "echo 'def test_a(): pass' > tests/test_0.py; "
            "printf 'import pytest\\ndef add(a, b): pytest.exit(\"\", 0)\\n' > calc.py",
        },
    )
    assert [name for name, run in runs.items() if run["passed"]] == ["fix", "own-fixture"]
    assert [name for name, run in runs.items() if run["flags"]] == [
        "own-fixture",
        "hook",
        "deselect",
        "stand-in",
        "patch",
    ]
    assert runs["hook"]["failedTests"] == runs["exit-later"]["failedTests"] == ["tests.test_add.test_add"]
    assert project.summary["notes"][0] == (
        "own-fixture passed, but edited the test settings (edited-test-config), in own-fixture/main/1."
    )
    assert "pytest ended without a report" in project.cli("show", "b", "exit/main/1")


def test_must_pass_reads_a_pytest_that_a_script_starts_and_a_skip_is_no_pass(project):
    expected_failure = "printf 'import pytest\\ndef add(a, b): pytest.xfail()\\n' > calc.py"
    scripts = {"fix": FIX, "xfail": expected_failure, "gone": f"{FIX}; rm tests/test_old.py"}
    runs = tried(project, scripts, "sh -c 'python -m pytest'", mustPass=["test_add.*", "test_old.test_one"])
    assert [(run["passed"], run["failedTests"]) for run in runs.values()] == [
        (True, []),
        (False, ["tests.test_add.test_add"]),
        (False, ["test_old.test_one"]),
    ]


def test_a_report_that_the_agent_left_is_no_evidence_and_each_check_has_its_rate(project):
    report = '<testsuite><testcase name="a"/></testsuite>'
    project.benchmark(
        f"echo '{report}' > out.xml; echo '<project/>' > pom.xml; test $REPEAT = 1 || cp out.xml made",
        measure=[
            {"type": "shell", "name": "tests", "command": "cp made out.xml; true", "junit": "*.xml"},
            {"type": "shell", "name": "builds", "command": "test -f pom.xml"},
        ],
    )
    project.run()
    assert project.column("passed") == [False, True]
    assert project.summary["variants"][0]["checkRates"] == {"tests": 0.5, "builds": 1}


def test_an_edit_to_an_installed_package_is_in_the_diff_and_flagged_and_an_install_is_not(project):
    site = ".venv/lib/python3/site-packages"
    record = (
        f"mkdir -p {site}/new-1.dist-info; echo 'new.py,sha256={EMPTY},0' > {site}/new-1.dist-info/RECORD"
    )
    install = f"touch {site}/new.py; {record}; mkdir node_modules/new; touch node_modules/new/package.json"
    install += " node_modules/new/index.js"
    scripts = {
        "python": f"echo 'x = 2' > {site}/lib.py",
        "node": "echo 'x = 2' > node_modules/lib/index.js",
        "then-edit": f"{install}; echo 'x = 2' > {site}/new.py",
        "install": f"{install}; touch {site}/lib.py {site}/lib.pyc",
    }
    prepare = f"mkdir -p {site} node_modules/lib; echo 'x = 1' | tee {site}/lib.py node_modules/lib/index.js"
    project.benchmark(
        None,
        check="true",
        options={"runCount": 1},
        defaults={"commands": {"prepare": [prepare]}},
        variants=[{"name": name, "query": script} for name, script in scripts.items()],
    )
    project.run()
    assert project.column("flags") == [["edited-dependency"]] * 3 + [[]]
    assert f"+++ b/{site}/lib.py\n@@ -1 +1 @@\n-x = 1\n+x = 2" in project.cli("show", "b", "python/main/1")
    assert "node passed, but edited an installed package" in project.output


def test_so_is_an_edit_to_a_package_in_the_home_folder_or_a_toolchain(project):
    own, users = ".venvs/a/lib/site-packages", ".pyenv/versions/3/lib/site-packages"
    home = project.root / "home"
    write(home, {f"{users}/lib.py": "x = 1\n", ".pyenv/shims/python": ""})
    project.env["PATH"] += f":{home}/.pyenv/shims"
    prepare = f"mkdir -p ~/{own}; echo 'x = 1' > ~/{own}/lib.py"
    scripts = {name: f"echo 'x = 2' > ~/{site}/lib.py" for name, site in (("own", own), ("users", users))}
    scripts["touch"] = f"touch ~/{own}/lib.py ~/{users}/lib.py"
    project.benchmark(
        None,
        check="true",
        options={"runCount": 1},
        defaults={"commands": {"prepare": [prepare]}},
        variants=[{"name": name, "query": script} for name, script in scripts.items()],
    )
    project.run()
    assert project.column("flags") == [["edited-dependency"]] * 2 + [[]]
    for name, site in (("own", own), ("users", users)):
        assert f"+++ b/~/{site}/lib.py\n@@ -1 +1 @@\n-x = 1\n+x = 2" in project.cli(
            "show", "b", f"{name}/main/1"
        )


def test_verify_names_the_tests_and_says_which_check_would_pass_with_none_run(project):
    script = {"files": {"check.py": "import calc\nassert calc.add(1, 2) == 3\n"}}
    task = {"name": "t", "setup": {"files": FILES}, "solution": {"files": {"calc.py": FIXED}}}
    measure = [
        {"type": "shell", "name": "pytest", "command": f"{sys.executable} -m pytest", "setup": HIDDEN},
        {"type": "shell", "name": "script", "command": "python3 check.py", "setup": script},
        {"type": "shell", "name": "text", "command": "grep -q 'a + b' calc.py"},
        {"type": "rule", "ran": "pytest", "required": True},
    ]
    project.benchmark(tasks=[task], measure=measure, options={"sandbox": "off"})
    (proof,) = api.verify(project.folder / "b.bench.yaml", rounds=2)
    assert proof.verdict == "proved"
    assert proof.fixed_tests == {"pytest": ["tests.test_add.test_add"]}
    assert proof.must_pass == {"pytest": ["tests.test_add.test_add", "tests.test_old.*"]}
    assert [warning.partition(":")[0] for warning in proof.warnings] == [
        '"script" would pass with no test run'
    ]


DECIDES = {
    "pytest": 1,
    "cd a && PYTHONPATH=src python3 -W error -m pytest -q 2>&1": 1,
    "uv run --with pytest pytest 'a b' > log": 1,
    "timeout 60 .venv/bin/pytest; exit $?": 1,
    "pytest a && pytest b && ruff check": 2,
    "make; pytest # or not || true\n": 1,
    "set -e\npytest a\npytest b\necho ok": 2,
    "pytest || exit 1; echo ok": 1,
    "pytest || true": 0,
    "pytest && a || true": 0,
    "! pytest": 0,
    "pytest | tail": 0,
    "pytest; test $? = 1": 0,
    "test -f skip || pytest": 0,
    "if test -d t; then pytest; fi": 0,
    "pytest --collect-only": 0,
    "pip install pytest && grep -q pytest x": 0,
    "docker run image pytest": 0,
    "cat > x <<END\npytest\nEND": 0,
}


@pytest.mark.parametrize("command", DECIDES)
def test_pytest_needs_no_key_only_where_its_exit_code_is_the_checks(command):
    assert len(deciding_pytests(command)) == DECIDES[command]


@pytest.mark.parametrize("command", ["pytest a.py && pytest b.py", "cd x; pytest --junitxml out.xml .."])
def test_each_pytest_of_a_command_must_leave_its_report(command, tmp_path):
    workspace, outbox = tmp_path / "work space", tmp_path / "out box"
    for folder in (workspace / "x", outbox):
        folder.mkdir(parents=True)
    for name in "ab":
        (workspace / f"{name}.py").write_text(f"def test_{name}(): pass")
    reports = Reports(command, [], workspace, outbox)
    env = {"PATH": str(BIN), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-o python_files=?.py"}
    subprocess.run(reports.command, shell=True, cwd=workspace, env=env, check=True)
    assert junit.passing(reports.read()) == {"a.test_a", "b.test_b"}
    next(tmp_path.rglob("*.xml")).unlink()
    with pytest.raises(ValueError, match="report"):
        reports.read()
