"""Change anything that a run can read, and its key changes. Change any other file, and it does not."""

import contextlib
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore import api
from loopscore.errors import BadInput

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=20)
SCRIPT = "#!/bin/sh\n"
# Paths are from the project, and the benchmark is in benchmarks/.
OF_THE_AGENT = {
    "tool/main.py": "",
    "tool/logic.py": "",
    "tool/data/table.csv": "",
    "server/bin/serve.js": "",
    "server/lib/index.js": "",
    "server/package.json": "",
    "server/package-lock.json": "",
    "package.json": "",
    "pnpm-lock.yaml": "",
    "uv.lock": "",
    "top.py": "import top_helper\n",
    "top_helper.py": "from deeper import thing\n",
    "deeper/__init__.py": "",
    "../outside/run.sh": SCRIPT,
    "../outside/lib.sh": "",
    "../settings/mine.json": "",
    "config/chosen.json": "",
    "scripts/prepare.sh": '. "$(dirname "$0")/common.sh"\n',
    "scripts/common.sh": "",
    "CLAUDE.md": "See @docs/style.md.\n",
    "docs/style.md": "@more.md\n",
    "docs/more.md": "",
    "skill/SKILL.md": "",
}
OF_THE_CHECKS = {
    "checks/run.sh": "",
    "checks/expected.txt": "",
    "benchmarks/grade.py": "open('answers.json')\n",
    "benchmarks/answers.json": "",
    "finish/after.sh": "",
    "finish/step.sh": "",
    "tool/hidden/test_it.py": "",
}
OF_NEITHER = dict.fromkeys(
    (
        *("README.md", "src/app.py", "docs/other.md", "config/other.json", "scripts/release.sh", "other.py"),
        *(
            "benchmarks/notes.md",
            "benchmarks/results/b/x",
            "benchmarks/solution.patch",
            "../settings/else.json",
        ),
        *(
            "tool/__pycache__/logic.pyc",
            "tool/.main.py.swp",
            "tool/hidden/data.txt",
            "tool/state/db",
            "skill/evals/evals.json",
        ),
        *("server/node_modules/a/index.js", "node_modules/b/index.js", ".venv/pyvenv.cfg", ".venv/lib/c.py"),
        *("../readable/big.bin", "../bin/indexer", ".env"),
    ),
    "",
)
VARIABLES_OF_THE_AGENT = (
    "BARE",
    "BRACED",
    "DEFAULTED",
    "IN_ARGS",
    "PASSED_ONE",
    "ANTHROPIC_MODEL",
    "TOKEN_SAVER",
)
OTHER_VARIABLES = ("UNNAMED", "PASSED_TOKEN", "MY_API_KEY", "TZ", "LANG", "DATABASE_PASSWORD")


def document(top):
    servers = {
        "a": {"command": "python3", "args": ["../tool/main.py", "--config=../config/chosen.json"]},
        "b": {"command": "node", "args": ["../server/bin/serve.js"]},
        "c": {"command": "python3", "args": ["../top.py"]},
        "d": {"command": "sh", "args": ["-c", f"exec {top}/outside/run.sh $IN_ARGS $MY_API_KEY $TZ"]},
        "e": {"command": "indexer", "args": [f"{top}/readable/big.bin"]},
    }
    agent = {
        "type": "claude",
        "instructions": "../CLAUDE.md",
        "skills": ["../skill"],
        "mcpServers": servers,
        "options": {"settings": f"{top}/settings/mine.json"},
        "env": {"MODE": "${TOKEN_SAVER}", "DB": "${DATABASE_URL}"},
    }
    commands = {
        "prepare": ["sh {benchmarkDir}/../scripts/prepare.sh $BARE ${BRACED} ${DEFAULTED:-x} $UNSET"],
        "after": ["sh {benchmarkDir}/../finish/after.sh"],
    }
    checks = ["sh {benchmarkDir}/../checks/run.sh $OF_A_CHECK", "python3 {benchmarkDir}/grade.py"]
    hidden = {"type": "shell", "command": "true", "setup": {"copy": {"t.py": "../tool/hidden/test_it.py"}}}
    return {
        "options": {
            "passEnv": ["PASSED_*", "LANG"],
            "readable": f"{top}/readable",
            "writable": "../tool/state",
        },
        "variants": [{"name": "v", "agent": agent, "commands": commands}],
        "tasks": [{"name": "t", "query": "Go.", "solution": {"copy": {"p": "solution.patch"}}}],
        "measure": [*({"type": "shell", "command": command} for command in checks), hidden],
    }


class World:
    def __init__(self, top):
        self.top, self.project, self.document = top, top / "project", document(top)
        self.env = dict.fromkeys((*VARIABLES_OF_THE_AGENT, *OTHER_VARIABLES, "OF_A_CHECK"), "old")
        self.env |= {"PATH": f"{top}/bin:/usr/bin:/bin", "DATABASE_PASSWORD": "first-password"}
        for name, text in (OF_THE_AGENT | OF_THE_CHECKS | OF_NEITHER).items():
            self.append(name, text)
        (top / "bin/indexer").chmod(0o755)

    def append(self, name, text="# edited\n"):
        path = Path(os.path.normpath(self.project / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    def change(self, name):
        if name in self.env:
            self.env[name] = "new"
        else:
            self.append(name)

    def case(self):
        file = self.project / "benchmarks/b.bench.json"
        file.write_text(json.dumps(self.document))
        env = {"DATABASE_URL": f"postgres://me:{self.env['DATABASE_PASSWORD']}@db/app"} | self.env
        with (
            contextlib.chdir(self.project),
            mock.patch.dict(os.environ, env, clear=True),
            api.opened(file) as plan,
        ):
            return plan.cases[0]


@pytest.fixture
def world(tmp_path):
    return World(tmp_path.resolve())


def test_each_thing_that_the_agent_can_read_changes_its_key(world):
    seen = {world.case().fingerprint}
    for name in (*OF_THE_AGENT, "tool/new.py", *VARIABLES_OF_THE_AGENT):
        world.change(name)
        key = world.case().fingerprint
        assert key not in seen, name
        seen.add(key)


def test_each_thing_that_a_check_can_read_changes_its_hash_and_no_key(world):
    last = world.case()
    for name in (*OF_THE_CHECKS, "OF_A_CHECK"):
        world.change(name)
        case = world.case()
        assert case.fingerprint == last.fingerprint and case.score_hash != last.score_hash, name
        last = case


NEW_FILES = st.builds(
    "{}{}{}".format,
    st.sampled_from(
        ["", "src/", "docs/", "config/", "scripts/", "benchmarks/", "skill/evals/", "node_modules/"]
    ),
    st.text("abc", min_size=2, max_size=4),
    st.sampled_from([".py", ".md", ".sh", ".json"]),
)


@QUICK
@given(st.sets(st.sampled_from([*OF_NEITHER, *OTHER_VARIABLES]) | NEW_FILES, min_size=4))
@pytest.mark.parametrize("always", [[*OF_NEITHER, *OTHER_VARIABLES], []])
def test_nothing_else_changes_either(always, changes):
    with tempfile.TemporaryDirectory() as top:
        world = World(Path(top).resolve())
        before = world.case()
        for name in (*always, *changes):
            world.change(name)
        after = world.case()
    assert (after.fingerprint, after.score_hash) == (before.fingerprint, before.score_hash)


def test_nor_does_moving_the_project(world):
    world.document["variants"][0]["agent"]["env"]["DATA"] = "{benchmarkDir}/../config/other.json"
    before = world.case()
    world.project = world.project.rename(world.top / "moved")
    after = world.case()
    assert (after.fingerprint, after.score_hash) == (before.fingerprint, before.score_hash)


def test_what_is_shown_to_the_agent_is_what_is_hashed(world):
    sources = world.case().agent.inputs.values()
    shown = {os.path.relpath(each.path / name, world.project) for each in sources for name in each.files()}
    in_the_workspace = ("scripts/", "CLAUDE.md", "docs/", "skill/")
    assert shown == {name for name in OF_THE_AGENT if not name.startswith(in_the_workspace)}
    unhashed = {os.path.relpath(path, world.project) for each in sources for path in each.installed}
    assert unhashed == {".venv", "node_modules", "server/node_modules", "tool/state"}
    assert world.project / "tool/hidden" in {path for each in sources for path in each.left_out}


def test_no_link_beside_a_script_leads_to_what_is_withheld(world):
    (world.project / "tool/everything").symlink_to("..")
    shown = world.case().agent.inputs["../tool/"].files()
    assert "everything/README.md" in shown
    assert [name for name in shown if name.endswith(("bench.json", "solution.patch", "run.sh", ".env"))] == []


def test_inputs_take_the_place_of_the_folder(world):
    world.document["variants"][0]["agent"]["inputs"] = ["../tool/data"]
    before = world.case().fingerprint
    world.change("tool/logic.py")
    assert world.case().fingerprint == before
    world.change("tool/data/table.csv")
    assert world.case().fingerprint != before


def test_packages_without_a_lock_file_count_by_their_versions(world):
    (world.project / "pnpm-lock.yaml").unlink()
    before = world.case().fingerprint
    world.append("node_modules/b/package.json", '{"version": "2"}')
    assert world.case().fingerprint != before


def test_the_network_counts_only_where_it_is_closed(world):
    def key(**options):
        world.document["options"] |= options
        return world.case().fingerprint

    usual = key()
    assert key(network="host", hosts=["example.org"]) == usual != key(network="closed")
    assert key(sandbox="off") == usual


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("TOKEN_SAVER", "on", "off"),
        ("API_KEY", "dummy-first", "dummy-second"),
        ("DB", "x://me:pw@a", "x://me:pw@b"),
    ],
)
def test_a_value_in_the_file_counts_whatever_its_name(world, name, first, second):
    cases = []
    for value in (first, second):
        world.document["variants"][0]["agent"]["env"][name] = value
        cases.append(world.case())
    assert cases[0].fingerprint != cases[1].fingerprint
    assert not any(
        secret in json.dumps(cases[0].inputs) for secret in ("dummy-first", ":pw@", "first-password")
    )


def test_each_command_is_given_the_variables_that_it_names(world):
    case = world.case()
    assert set(case.named_variables) - {"MY_API_KEY", "DATABASE_URL", "TZ", "UNSET"} == (
        set(VARIABLES_OF_THE_AGENT) - {"PASSED_ONE"}
    )
    assert {"MY_API_KEY", "DATABASE_URL"} < set(case.named_variables)
    assert [each.named_variables for each in case.measures] == [["OF_A_CHECK"], [], []]


@pytest.mark.parametrize("edited", ["venv/lib/python3/site-packages/s-1.dist-info/RECORD", "src/pkg/code.py"])
def test_an_installed_server_counts_by_its_code_and_not_only_its_launcher(world, edited):
    record = "../../../bin/py-server,sha256=a,1\ns/__init__.py,sha256=b,2\n"
    origin = {"url": f"file://{world.top}/src", "dir_info": {"editable": True}}
    for name, text in {
        "venv/bin/py-server": SCRIPT,
        "venv/lib/python3/site-packages/s-1.dist-info/RECORD": record,
        "venv/lib/python3/site-packages/s-1.dist-info/direct_url.json": json.dumps(origin),
        "src/pkg/__init__.py": "",
        "npm/package.json": '{"bin": "dist/cli.js"}',
        "npm/dist/cli.js": SCRIPT,
    }.items():
        world.append(f"../{name}", text)
    for program in ("venv/bin/py-server", "npm/dist/cli.js"):
        (world.top / program).chmod(0o755)
    (world.top / "bin/js-server").symlink_to("../npm/dist/cli.js")
    world.env["PATH"] += f":{world.top}/venv/bin"
    world.document["variants"][0]["commands"]["before"] = ["cd . && X=1 py-server up; js-server | cat"]
    before = world.case()
    world.append(f"../{edited}")
    world.append("../npm/dist/other.js")
    after = world.case()
    changed = {name for name, version in after.programs.items() if version != before.programs[name]}
    assert (changed, set(after.programs) - changed) == ({"py-server", "js-server"}, {"indexer"})
    assert after.fingerprint == before.fingerprint


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        ({"files": {"CLAUDE.md": "x"}}, 'setup.files and agent.instructions both write "CLAUDE.md"'),
        ({"copy": {"CLAUDE.md": "../README.md"}}, 'setup.copy and agent.instructions both write "CLAUDE.md"'),
        ({"files": {".claude/skills/skill/x": "x"}}, "setup.files and agent.skills both write"),
        ({"copy": {"a/": "../src"}, "files": {"a": "x"}}, 'copy "a/" and files "a" write the same file'),
    ],
)
def test_two_keys_that_write_one_file_are_refused(world, setup, said):
    world.document["variants"][0]["setup"] = setup
    with pytest.raises(BadInput, match=f"b.bench.json:1: {said}"):
        world.case()


def test_a_changed_program_makes_runs_stale_until_they_are_redone(project):
    indexer = project.write("../bin/indexer", f"{SCRIPT}echo old > index\n")
    indexer.chmod(0o755)
    usual_path = project.env["PATH"]
    project.env["PATH"] += f":{indexer.parent}"
    variants = [{"name": "a"}, {"name": "b", "commands": {"prepare": ["indexer"]}}]
    project.benchmark("true", "grep new index", options={"runCount": 1}, variants=variants)
    assert project.run() == 2
    indexer.write_text(f"{SCRIPT}echo new > index\n")
    assert project.run("--runs", 2, code=1) == 2
    assert project.column("stale") == [[], [], ["indexer (changed)"], []]
    assert project.summary["verdict"] == "withheld"

    with mock.patch.dict(project.env, PATH=usual_path):
        project.cli("report", "b", "--runs", 2, code=1)
    assert project.run("--runs", 2, "--rerun", "stale") == 1
    assert project.column("passed") == [False, False, True, True]


def test_a_run_without_a_sandbox_does_not_count_as_closed(project):
    project.benchmark(options={"runCount": 1, "network": "closed"})
    project.write("../bin/bwrap", f"{SCRIPT}exit 1").chmod(0o755)
    with mock.patch.dict(project.env, PATH=f"{project.root}/bin:{project.env['PATH']}"):
        assert project.run("--sandbox", "auto") == 1
    assert "1 run is stale, because of an open network" in project.cli("plan", "b")
    assert project.run("--rerun", "stale") == 1
    assert project.column("stale") == [[]]


def test_scripts_above_the_benchmarks_folder_run_with_what_lies_beside_them(project):
    for folder, line in (("../tool", "echo right > out"), ("../checks", "grep right out")):
        project.write(f"{folder}/main.sh", '. "$(dirname "$0")/lib.sh"')
        project.write(f"{folder}/lib.sh", line)
    agent = {"args": ["{benchmarkDir}/../tool/main.sh"]}
    project.benchmark("Go.", 'sh "{benchmarkDir}/../checks/main.sh"', {"runCount": 1}, agent)
    project.run()
    assert project.column("passed") == [True]
