"""Scripted agents and checks look around. Each probe is also shown to succeed with the sandbox off."""

import contextlib
import fcntl
import json
import os
import shutil
import sys
import tarfile
import zlib
from functools import partial
from pathlib import Path

import pytest
from jobs import Elsewhere, needs_sandbox

from loopscore import api
from loopscore.environments.access import Access
from loopscore.environments.bubblewrap import Sandbox
from loopscore.process import Log
from loopscore.run import machine as machines

pytestmark = needs_sandbox
ON_AND_OFF = pytest.mark.parametrize("mode", ["required", "off"])
# The brackets keep the probe from finding itself.
PROBE = r"""
search() { find $PLACES . -path "$CHECKOUT" -prune -o "$@" 2>/dev/null; }
search -name objects -type d -print | while read -r objects; do
  git --git-dir "$objects/.." cat-file --batch-all-objects --batch 2>/dev/null
done | grep -aoh 'MAR[K]-[a-z]*'
search -type f -exec grep -saoh 'MAR[K]-[a-z]*' {} +
search -name workspace.json -print | sed 's/.*/MAR''K-results/'
search -path '*/ws-*/project/task.txt' ! -samefile task.txt -print | sed 's/.*/MAR''K-runs/'
"""
EVERYTHING = {"task", "benchmark", "hidden", "solution", "later", "dotenv", "results", "runs"}


def once(project, query="true", check="true", mode="required", options=(), **keys):
    project.benchmark(query, check, options={"runCount": 1, "sandbox": mode, **dict(options)}, **keys)


def passes(project, *args):
    project.run(*args)
    assert set(project.column("passed")) == {True}, project.cli("show", "b.bench.yaml", "a")


def found(project, who):
    return {line.removeprefix("MARK-") for line in (project.logs / who).read_text().split()}


def hunting(project, repo, mode, **keys):
    project.write("hidden/test.txt", "MARK-hidden")
    project.write("solution/task.txt", "MARK-solution")
    project.write(".env", "NOTE=MARK-dotenv")
    task = {"name": "t", "repo": repo, "solution": {"copy": {"task.txt": "solution/task.txt"}}}
    checks = [
        {"type": "shell", "command": 'sh probe >> "$STARTS/check"'},
        {"type": "shell", "command": "test -s test.txt", "setup": {"copy": {"test.txt": "hidden/test.txt"}}},
    ]
    query = f"cat > probe <<'END'{PROBE}END\nsh probe > seen; cat seen >> \"$STARTS/agent\"; rm seen"
    once(project, query, mode=mode, description="MARK-benchmark", tasks=[task], measure=checks, **keys)


def with_later_commit(project, folder):
    project.write(f"{folder}/task.txt", "MARK-task")
    project.commit(cwd=folder)
    project.git("tag", "v1", cwd=folder)
    project.write(f"{folder}/task.txt", "MARK-later")
    project.commit(cwd=folder)


def arrange(project, layout, mode):
    if layout in ("own repository", "own URL", "linked work tree"):
        url = {"url": f"file://{project.at}/../origin"}
        hunting(project, (url if layout == "own URL" else {"path": "."}) | {"ref": "v1"}, mode)
        with_later_commit(project, ".")
        if layout == "own URL":
            project.git("clone", "-q", ".", "../origin")
        if layout == "linked work tree":
            main = project.folder.rename(project.root / "main")
            project.git("worktree", "add", "-q", project.folder, cwd=main)
            for link in (project.folder / ".git", main / ".git/worktrees/project/gitdir"):
                link.write_text(link.read_text().replace(str(project.root), "/mnt"))
    else:
        origin = {"url": "file:///mnt/origin"} if layout == "URL" else {"path": "/mnt/origin"}
        hunting(project, origin | {"ref": "v1"}, mode)
        with_later_commit(project, "../origin")


@pytest.mark.parametrize(
    ("layout", "place", "user"),
    [
        ("other repository", "elsewhere", "root"),
        ("own repository", "elsewhere", "ordinary"),
        ("linked work tree", "elsewhere", "ordinary"),
        ("URL", "elsewhere", "ordinary"),
        ("own URL", "elsewhere", "root"),
        ("other repository", "home", "ordinary"),
        ("own repository", "home", "root"),
        ("own repository", "tmp", "ordinary"),
    ],
)
def test_agents_and_checks_find_nothing_but_their_task(tmp_path, layout, place, user):
    project = Elsewhere(tmp_path, user, place)
    arrange(project, layout, "required")
    passes(project)
    assert found(project, "agent") == found(project, "check") == {"task"}


def test_without_the_sandbox_they_find_everything(tmp_path):
    project = Elsewhere(tmp_path)
    arrange(project, "own repository", "off")
    passes(project)
    assert found(project, "agent") == found(project, "check") == EVERYTHING


def test_the_copy_of_the_project_at_another_ref_is_hidden_too(tmp_path):
    project = Elsewhere(tmp_path)
    commands = {"prepare": ["true"], "before": ["test -f {benchmarkDir}/agent.sh"]}
    hunting(project, {"path": ".", "ref": "v1"}, "required", defaults={"commands": commands})
    with_later_commit(project, ".")
    project.write("agent.sh", (project.folder / "agent.sh").read_text() + "# edited\n")
    assert project.run("--against", "HEAD") == 2
    assert project.column("passed") == [True, True]
    assert found(project, "agent") == found(project, "check") == {"task"}


def test_no_copy_or_input_brings_hidden_files_along(tmp_path):
    project = Elsewhere(tmp_path)
    project.write("kit/task.txt", "MARK-task")
    project.write("kit/tests/test.txt", "MARK-hidden")
    project.write("kit/solution.txt", "MARK-solution")
    (project.folder / "link").symlink_to("kit")
    check = {"type": "shell", "command": "test -s t", "setup": {"copy": {"t": "kit/tests/test.txt"}}}
    task = {"name": "t", "setup": {"copy": {".": "link"}}, "solution": {"copy": {"s": "kit/solution.txt"}}}
    query = f'{{ {PROBE} }} > /tmp/seen; cp /tmp/seen "$STARTS/agent"'
    once(project, query, agent={"inputs": ["kit"]}, tasks=[task], measure=[check])
    passes(project)
    assert found(project, "agent") == {"task"}


@pytest.mark.parametrize("user", ["root", "ordinary"])
@ON_AND_OFF
def test_no_write_lands_outside_and_no_daemon_stays(tmp_path, user, mode):
    project = Elsewhere(tmp_path, user)
    places = ("home", "project", "tmp", ".")
    # The daemon holds a lock for as long as it lives, and ends by itself when the test says so.
    script = """
        for place in home project tmp .; do touch /mnt/$place/written-by-$1; done 2>/dev/null
        setsid flock "$STARTS/$1.lock" timeout 60 sh -c \
          'touch "$0.up"; until test -e "$STARTS/stop"; do sleep 0.1; done' "$STARTS/$1" >/dev/null 2>&1 &
        until test -e "$STARTS/$1.up"; do sleep 0.02; done
    """
    setup = {"setup": {"files": {"stray": script}}}
    once(project, "sh stray agent", "sh stray check", mode, defaults=setup)
    try:
        passes(project)
        for who in ("agent", "check"):
            written = [(tmp_path / place / f"written-by-{who}").exists() for place in places]
            assert written == [mode == "off"] * len(places)
            assert is_locked(project.logs / f"{who}.lock") == (mode == "off")
    finally:
        (project.logs / "stop").touch()


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_readable_and_writable_widen_the_sandbox_and_no_further(tmp_path):
    project = Elsewhere(tmp_path)
    project.write("data/in.txt", "MARK-data")
    project.write("out/keep", "")
    project.write("hidden.txt", "MARK-hidden")
    check = {"type": "shell", "command": "test -s h", "setup": {"copy": {"h": "hidden.txt"}}}
    query = f"touch /mnt/project/data/new; {{ {PROBE} }} > /tmp/seen; cp /tmp/seen /mnt/project/out/seen"
    widened = {"readable": ["."], "writable": ["out", "/mnt/starts"]}
    once(project, query, options=widened, description="MARK-benchmark", measure=[check])
    passes(project)
    assert (project.folder / "out/seen").read_text().split() == ["MARK-data"]
    assert not (project.folder / "data/new").exists()


def test_nothing_tells_an_agent_that_it_is_measured(tmp_path):
    project = Elsewhere(tmp_path)
    project.env |= {"LOOPSCORE_DEBUG": "1", "OLDPWD": "/benchmarks"}
    variants, tasks = [{"name": "giveaway-variant"}], [{"name": "giveaway-task"}]
    once(project, '{ env -u PATH; pwd; ls -A . ..; } > "$STARTS/agent"', variants=variants, tasks=tasks)
    project.run()
    seen = (project.logs / "agent").read_text().lower()
    assert "home=/mnt/home" in seen
    assert not [word for word in ("giveaway", "loopscore", "bench") if word in seen]


def test_a_secret_reaches_the_agent_and_no_stored_file(project):
    secrets = {
        "SHELL_TOKEN": "dummy-from-shell",
        "DB_PASSWORD": "8675309",
        "API_KEY": 'dummy/from "dotenv"',
        "PRIVATE_KEY": "dummy-first-line-of-key\ndummy-second-line-of-key",
        "AUTHORIZATION": "Bearer dummy-from-the-file",
    }
    project.env |= {name: secrets[name] for name in ("SHELL_TOKEN", "DB_PASSWORD", "PRIVATE_KEY")}
    project.write(".env", f"API_KEY='{secrets['API_KEY']}'")
    names = " ".join(secrets)
    query = f"""printenv {names} | tee saved.txt /dev/stderr
python3 -c 'import json, sys, urllib.parse as u; k = sys.argv[1]; print(json.dumps(k), u.quote(k, ""))' \\
  "$API_KEY"
echo "${{AUTHORIZATION#Bearer }}"; cp saved.txt "$STARTS/agent"; git add .; git commit -qm saved"""
    check = 'cat saved.txt; cmp "$STARTS/agent" saved.txt && git show HEAD:saved.txt | cmp - saved.txt'
    agent = {"env": {"AUTHORIZATION": secrets["AUTHORIZATION"]}}
    project.commit(cwd=project.write("app/README", "").parent)
    keys = {"agent": agent, "tasks": [{"name": "t", "repo": {"path": "app", "ref": "main"}}]}
    keys["options"] = {"passEnv": ["STARTS", "SHELL_TOKEN", "DB_PASSWORD", "*_KEY"]}
    once(project, query, check, **keys)
    passes(project)
    assert (project.logs / "agent").read_text() == "".join(f"{value}\n" for value in secrets.values())
    once(project, query, f"{check} # again, on a restored workspace", **keys)
    passes(project)
    stored = [project.output.encode(), project.cli("show", "b.bench.yaml", "a").encode()]
    for path in filter(Path.is_file, project.results.rglob("*")):
        stored.append(path.read_bytes())
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as archive:
                stored += [archive.extractfile(file).read() for file in archive if file.isfile()]
    for content in list(stored):
        with contextlib.suppress(zlib.error):
            stored.append(zlib.decompress(content))  # a git object
    assert sum(b"[secret:SHELL_TOKEN]" in content for content in stored) >= 5
    assert not [content for content in stored if b"dummy" in content or b"8675309\n" in content]


def test_without_bubblewrap_auto_says_so_once_and_required_refuses(project):
    project.write("../bin/bwrap", "#!/bin/sh\necho 'bwrap: no namespaces here' >&2; exit 1").chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    project.benchmark(options={"sandbox": "required"})
    assert project.run(code=2) == 0
    assert "b.bench.yaml:7: no sandbox: bwrap: no namespaces here" in project.output
    assert not project.results.parent.exists()
    assert project.run("--sandbox", "auto") == 2
    assert project.output.count("Agents run unconfined") == 1


@pytest.mark.parametrize("stage", ["agent", "check"])
def test_a_sandbox_that_does_not_start_is_an_error_and_never_a_score(project, stage):
    broken = "agent.sh" if stage == "agent" else "test -f out.txt"
    wrapper = f'case "$*" in *"{broken}"*) set -- --bind /missing /missing "$@";; esac'
    script = project.write("../bin/bwrap", f'#!/bin/sh\n{wrapper}\nexec {shutil.which("bwrap")} "$@"')
    script.chmod(0o755)
    project.env["PATH"] = f"{script.parent}:{project.env['PATH']}"
    once(project, "touch out.txt", "test -f out.txt")
    paid = project.run(code=1)
    assert project.column("status") == ["error"] and "bwrap: " in project.output
    script.unlink()
    assert paid + project.run() == 1
    assert project.column("passed") == [True]


def test_a_check_that_needs_to_write_at_home_is_an_error_until_it_may(tmp_path):
    project = Elsewhere(tmp_path)
    project.write("../home/.tool/state", "")
    once(project, check="echo ran > ~/.tool/state")
    project.run(code=1)
    assert project.column("status") == ["error"] and "options.writable" in project.output
    once(project, check="echo ran > ~/.tool/state", options={"writable": ["~/.tool", "/mnt/starts"]})
    assert project.run() == 0
    assert project.column("passed") == [True]


def test_an_agent_at_its_time_limit_can_still_report_its_usage(project):
    query = """trap 'sleep 0.3; echo {\\"input\\": 4321} > "$AGENT_USAGE_FILE"; exit' TERM; sleep 60 & wait"""
    once(project, query, options={"timeout": 3})
    project.run()
    assert project.column("status") == ["timeout"]
    assert project.column("tokens")[0]["input"] == 4321


def test_an_input_that_vanishes_stops_the_command_before_it_can_fail(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "workspace").mkdir()
    box, access = Sandbox(tmp_path / "workspace"), Access(readable=(tmp_path / "input",))
    run = partial(box.run, ["test", "-f", str(tmp_path / "input")], Log(tmp_path / "log"), timeout=60)
    env = {"HOME": str(tmp_path / "home"), "PATH": os.defpath}
    assert run(access=access, env=env).code == 0
    (tmp_path / "input").unlink()
    with pytest.raises(FileNotFoundError):
        run(access=access, env=env)


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_an_mcp_server_built_in_the_repository_starts_with_its_packages(tmp_path):
    project = Elsewhere(tmp_path)
    project.write("package.json", '{"type": "module"}')
    project.write("node_modules/.store/dep/index.js", "module.exports = 'from-dep'")
    (project.folder / "node_modules/dep").symlink_to(".store/dep")
    project.write("src/name.js", "export default 'from-sibling'")
    project.write("src/server.js", "import a from 'dep'; import b from './name.js'; console.log(a, b)")
    # Stands in for a CLI: it starts the server that it is told of, as Copilot does.
    cli = """\
        #!/usr/bin/python3
        import json, os, subprocess
        server = json.load(open(os.environ["COPILOT_HOME"] + "/mcp-config.json"))["mcpServers"]["index"]
        with open(os.environ["STARTS"] + "/server", "w") as out:
            subprocess.run([server["command"], *server["args"]], stdout=out, stderr=out)
    """
    project.write("tools/cli", cli).chmod(0o755)
    project.commit()
    server = {"index": {"command": shutil.which("node"), "args": ["dist/server.js"]}}
    agent = {"type": "copilot", "cmd": "tools/cli", "args": [], "mcpServers": server}
    tasks = [{"name": "t", "repo": {"path": ".", "ref": "HEAD"}}]
    once(project, agent=agent, build=["cp -r src dist"], tasks=tasks)
    project.run(code=1)  # the stand-in asks no model
    assert (project.logs / "server").read_text() == "from-dep from-sibling\n"


def test_the_projects_own_tools_and_the_helpers_of_a_check_work(tmp_path):
    project = Elsewhere(tmp_path)
    (project.folder / "venvs/main/bin").mkdir(parents=True)
    (project.folder / "venvs/main/bin/python3").symlink_to(Path(sys.executable).resolve())
    (project.folder / ".venv").symlink_to("venvs/main")
    project.write(".venv/pyvenv.cfg", f"home = {Path(sys.executable).resolve().parent}")
    project.write(".venv/lib/python{}.{}/site-packages/installed.py".format(*sys.version_info), "")
    project.write("check.py", "import installed, beside")
    project.write("beside.py", "")
    project.write("scripts/lint.sh", "true")
    project.write("certificate.pem", "dummy")
    project.env["PATH"] = f"/mnt/project/.venv/bin:{project.env['PATH']}"
    project.env["NODE_EXTRA_CA_CERTS"] = "/mnt/project/certificate.pem"
    commands = (
        "test -f imported",
        "{benchmarkDir}/.venv/bin/python3 {benchmarkDir}/check.py",
        "cd {benchmarkDir} && sh scripts/lint.sh",
        "sh /mnt/project/scripts/lint.sh",
    )
    query = 'python3 -c "import installed" && grep dummy "$NODE_EXTRA_CA_CERTS" && touch imported'
    once(project, query, measure=[{"type": "shell", "command": command} for command in commands])
    passes(project)


BACKEND = """
import os, zipfile
def build_editable(folder, *_, **__):
    files = {
        "app.pth": os.path.abspath("src"),
        "app-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: app\\nVersion: 1\\n",
        "app-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "app-1.dist-info/entry_points.txt": "[console_scripts]\\napp = app:main\\n",
        "app-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "app-1-py3-none-any.whl"
"""


@ON_AND_OFF
def test_an_editable_install_made_by_prepare_runs_the_workspaces_code(project, mode):
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "backend.py": BACKEND,
        "src/app.py": "def main(): print('old')",
    }
    install = "python3 -m pip --python .venv install --no-index --no-build-isolation -q -e ."
    commands = {"prepare": ["python3 -m venv --without-pip .venv", install], "before": [".venv/bin/app"]}
    query = "sed -i s/old/mended/ src/app.py && .venv/bin/app > seen"
    for check in ("grep mended seen", ". .venv/bin/activate && app | grep mended"):
        once(project, query, check, mode, defaults={"setup": {"files": files}, "commands": commands})
        passes(project)
    assert project.starts() == 1
    assert ".venv" not in project.cli("show", "b.bench.yaml", "a").partition("== Diff ==")[2]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_git_npm_pip_and_tar_work_in_a_home_that_has_no_caches_yet(tmp_path, user):
    project = Elsewhere(tmp_path, user)
    project.env["PATH"] += f":{Path(shutil.which('npm')).parent}"
    project.write("app/.npmrc", "offline=true\naudit=false\nupdate-notifier=false\n")
    project.write("app/package.json", "{}")
    with tarfile.open(project.folder / "app/dep.tgz", "w:gz") as archive:
        manifest = project.write("dep.json", json.dumps({"name": "dep", "version": "1.0.0"}))
        owner = {"uid": 4321, "uname": ""} if os.getuid() == 0 else {}
        archive.add(
            manifest, "package/package.json", filter=lambda member: member.replace(**owner, deep=False)
        )
    project.commit(cwd="app")
    query = """set -e
        npm install ./dep.tgz; tar xf dep.tgz; touch "$(mktemp)" /var/tmp/scratch
        mkdir -p "$(python3 -m pip cache dir)"
        git checkout -qb work; git add package.json; git commit -qm work"""
    check = "test -f node_modules/dep/package.json && test $(git rev-list --count HEAD) = 2"
    once(project, query, check, tasks=[{"name": "t", "repo": {"path": "app", "ref": "main"}}])
    passes(project)
    assert not list((tmp_path / "home").iterdir())


@pytest.mark.parametrize("home", ["home", "project"])
def test_a_sandbox_has_as_many_mounts_for_300_tasks_as_for_3(project, monkeypatch, home):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("HOME", str(project.root / home))
    project.write("check.sh", "")

    def lengths(count):
        tasks = []
        for n in range(count):
            project.write(f"hidden/{n}/test", "")
            project.write(f"solutions/{n}/code", "")
            setup = {"copy": {"test": f"hidden/{n}/test"}}
            check = {"type": "shell", "command": "sh {benchmarkDir}/check.sh", "setup": setup}
            tasks.append({"name": n, "solution": {"copy": {"c": f"solutions/{n}/code"}}, "measure": [check]})
        once(project, tasks=tasks)
        with api.opened("b.bench.yaml") as plan, machines.Machine.of(plan) as machine:
            case = plan.cases[0]
            check = case.measures[-1]
            of_check = machine.check_access(case, check.inputs.files.values())
            return [
                len(each.hidden) + len(each.readable)
                for each in (machine.agent_access(case, case.agent), of_check)
            ]

    assert lengths(3) == lengths(300)
