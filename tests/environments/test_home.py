"""A run has a home folder, caches and variables of its own."""

import json
import os
import socket

import pytest
from jobs import Elsewhere, needs_sandbox

BOTH_USERS = pytest.mark.parametrize("user", ["root", "ordinary"])


def files_in(folder):
    own = folder / ".cache/loopscore"
    return {
        path: path.read_text() for path in folder.rglob("*") if path.is_file() and own not in path.parents
    }


@needs_sandbox
@BOTH_USERS
def test_of_the_users_home_a_run_sees_toolchains_and_downloads_and_changes_neither(tmp_path, user):
    project = Elsewhere(tmp_path, user)
    hidden = (
        ".ssh/id",
        ".aws/credentials",
        ".npmrc",
        ".cache/other/token",
        ".cargo/credentials.toml",
        "notes",
    )
    hidden += (".local/share/keyrings/login", ".cache/pypoetry/virtualenvs/own/x", "code/.env", "code/lib/x")
    shown = (".nvm/versions/node/v1/lib/x", ".cargo/registry/x", ".cache/pip/x", ".local/share/pipx/t/lib/x")
    for name in (*hidden, *shown):
        project.write(f"../home/{name}", f"FOUND {name}\n")
    folders = (".nvm/versions/node/v1/bin", ".cargo/bin", "code/bin", ".local/bin")
    for name in (*folders[:3], ".local/share/pipx/t/bin"):
        project.write(f"../home/{name}/tool", "#!/bin/sh").chmod(0o755)
    (tmp_path / "home/.local/bin").mkdir()
    (tmp_path / "home/.local/bin/linked").symlink_to("../share/pipx/t/bin/tool")
    project.env["PATH"] += "".join(f":/mnt/home/{name}" for name in folders)
    before = files_in(tmp_path / "home")
    query = """set -e; linked; grep -rh ^FOUND ~ | sort > "$STARTS/seen-$REPEAT"
        find ~ -name x -delete; echo changed > ~/.cargo/bin/tool; touch ~/new"""
    project.benchmark(query, "test -e ~/new -a ! -e ~/.cargo/registry/x", options={"parallel": False})
    project.run()
    assert project.column("passed") == [True, True]
    for repeat in (1, 2):
        assert (project.logs / f"seen-{repeat}").read_text().split()[1::2] == sorted(shown)
    assert files_in(tmp_path / "home") == before


@needs_sandbox
@BOTH_USERS
def test_what_prepare_and_an_agent_install_is_there_for_its_checks_again_and_for_no_one_else(tmp_path, user):
    project = Elsewhere(tmp_path, user)
    for name in ("tools/bin/tool", "tools/lib/old/x", "tools/lib/gone", ".m2/settings.xml", ".cache/env/own"):
        project.write(f"../home/{name}", "user's")
    project.env["PATH"] += ":/mnt/home/tools/bin"
    before = files_in(tmp_path / "home")
    prepare = """grep -q user ~/.m2/settings.xml && mkdir -p ~/.cache/env ~/.m2/repository ~/.new &&
        touch ~/.cache/env/a ~/.m2/repository/a ~/tools/lib/a ~/.new/a"""
    query = """set -e; cd; ls .cache/env/a .m2/repository/a tools/lib/a .new/a; test ! -e .m2/settings.xml
        test $REPEAT = 1 || exit 0
        rm -r tools/lib/gone tools/lib/old; mkdir tools/lib/old; touch .cache/env/b tools/lib/old/b"""
    check = "cd; test \"$(echo .cache/env/* tools/lib/* tools/lib/old/*)\" = '{}' && rm .cache/env/b".format(
        ".cache/env/a .cache/env/b tools/lib/a tools/lib/old tools/lib/old/b"
    )
    for edit in ("", " # edited"):
        checks = [{"type": "shell", "command": f"{check} # {n}{edit}"} for n in (1, 2)]
        defaults = {"commands": {"prepare": [prepare]}}
        project.benchmark(query, options={"parallel": False}, defaults=defaults, measure=checks)
        project.run()
        assert project.column("status") == ["completed"] * 2
        assert project.column("checks") == [1, 0]
    assert project.starts() == 2
    assert files_in(tmp_path / "home") == before


@needs_sandbox
def test_no_socket_of_the_users_is_there(project):
    abstract, file = f"\0{project.root.name}-{os.getpid()}", str(project.root / "home/s")
    probe = f"import socket; print([socket.socket(1).connect_ex(a) == 0 for a in {[abstract, file]}])"
    with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
        for listener, address in ((first, abstract), (second, file)):
            listener.bind(address)
            listener.listen()
        for mode, reached in (("required", False), ("off", True)):
            project.benchmark(f"python3 - > \"$STARTS/out\" <<'END'\n{probe}\nEND", options={"runCount": 1})
            project.run("--sandbox", mode, "--fresh")
            assert (project.logs / "out").read_text() == f"{[reached, reached]}\n"
            assert project.column("unconfined") == [reached]
            assert ("ran unconfined" in json.dumps(project.summary["notes"])) == reached


@pytest.mark.parametrize("mode", [pytest.param("required", marks=needs_sandbox), "off"])
def test_each_command_gets_the_variables_that_are_meant_for_it(project, mode):
    names = "TZ ANTHROPIC_API_KEY AWS_PROFILE CLAUDE_CODE_EFFORT_LEVEL DATABASE_URL APP_ONE OF_AGENT OF_CHECK"
    project.env |= dict.fromkeys(names.split(), "marked")
    project.write(".env", "APP_TWO=marked\nSMTP_PASS=marked\n")
    listing = "env | grep '=marke[d]' | cut -d= -f1 | sort | xargs > $STARTS/{}"
    project.benchmark(
        listing.format("agent"),
        listing.format("check") + "; echo $OF_CHECK",
        options={"runCount": 1, "sandbox": mode, "passEnv": ["STARTS", "APP_*"]},
        agent={"env": {"NAMED": "${OF_AGENT}"}},
    )
    project.run()
    assert (project.logs / "agent").read_text() == "ANTHROPIC_API_KEY APP_ONE APP_TWO NAMED OF_AGENT TZ\n"
    assert (project.logs / "check").read_text() == "APP_ONE APP_TWO OF_CHECK TZ\n"


@needs_sandbox
@pytest.mark.parametrize(
    ("script", "key", "value"),
    [
        ("python3 -c 'import os; os.environ[\"DATA_SET\"]'", "passEnv", ["STARTS", "DATA_SET"]),
        ("cat ~/data/set.csv", "readable", ["~/data"]),
    ],
)
@pytest.mark.parametrize("stage", ["agent", "check"])
def test_what_the_seal_stopped_is_an_error_that_names_the_key(project, stage, script, key, value):
    project.write("../home/data/set.csv", "")
    project.env["DATA_SET"] = "small"
    commands = (script, "true") if stage == "agent" else ("true", "sh test.sh")
    defaults = {"setup": {"files": {"test.sh": script}}}
    project.benchmark(*commands, options={"runCount": 1}, defaults=defaults)
    project.run(code=1)
    assert project.column("status") == ["error"] and f"options.{key}" in project.column("message")[0]
    project.benchmark(*commands, options={"runCount": 1, key: value}, defaults=defaults)
    project.run()
    assert project.column("passed") == [True]


@needs_sandbox
def test_a_failure_that_only_sounds_like_the_seals_is_scored(project):
    words = "KeyError: NOBODY_HAS_THIS; /usr/bin/env: No such file; DEBUG /home not found"
    project.env["DEBUG"] = "1"
    project.benchmark("true", f"echo '{words}'; cat ~/never-made out.txt", options={"runCount": 1})
    project.run()
    assert project.column("passed") == [False]


@needs_sandbox
@pytest.mark.parametrize("readable", ["~", "~/.m2"])
def test_showing_a_folder_of_the_home_leaves_the_runs_own_caches_writable(project, readable):
    project.write("../home/.m2/settings.xml", "mine")
    query = "grep mine ~/.m2/settings.xml && mkdir ~/.m2/repository && ! touch ~/.m2/settings.xml"
    project.benchmark(query, "test -d ~/.m2/repository", options={"runCount": 1, "readable": [readable]})
    project.run()
    assert project.column("passed") == [True]
    assert os.listdir(project.root / "home/.m2") == ["settings.xml"]


@needs_sandbox
def test_a_check_can_enter_the_benchmarks_folder_and_finds_it_empty(project):
    project.benchmark("true", 'cd {benchmarkDir} && test -z "$(ls -A)"', options={"runCount": 1})
    project.run()
    assert project.column("passed") == [True]
