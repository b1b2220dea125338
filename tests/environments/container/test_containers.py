"""Runs in real containers, through `loopscore run`."""

import os
import signal
import socket
import subprocess
import tarfile
import tempfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from containers import IMAGE, as_account, containers_of, docker_daemon, podman, use_containers
from project import BIN, Project, wait_until

PLAIN, ONE = {"image": IMAGE}, {"runCount": 1}
SECRET = "sk-dummy-8f3a9c2e7b1d4f60"
CHANGES = """
    echo done > out.txt; echo tool > /usr/local/bin/tool; chmod 700 /usr/local/bin/tool
    chown 12 /usr/local/bin/tool
    rm /usr/bin/yes; mv /etc/apt /etc/moved; ln -s /etc/moved /etc/link; echo $API_KEY > /etc/key
"""
HAS_CHANGES = """
    test -f out.txt && test "$(stat -c %a,%u /usr/local/bin/tool)" = 700,12 \\
    && test ! -e /usr/bin/yes -a ! -e /etc/apt \\
    && test -f /etc/link/sources.list && test $(wc -c < /etc/key) = 26 && test -f /etc/prepared -a -f made
"""


def checks(*commands):
    return [{"type": "shell", "name": f"check {n}", "command": text} for n, text in enumerate(commands)]


def test_what_an_agent_changed_anywhere_is_there_for_each_check_and_for_a_rescore(contained):
    contained.env["API_KEY"] = SECRET
    commands = {"prepare": "touch /etc/prepared made; echo x >> {benchmarkDir}/prepared"}
    keys = {"environment": PLAIN, "options": ONE, "agent": {"env": {"API_KEY": "${API_KEY}"}}}
    keys["defaults"] = {"commands": commands}
    spoiling = f"{HAS_CHANGES.strip()} && rm out.txt /etc/key /etc/prepared"
    contained.benchmark(CHANGES, measure=checks(spoiling, HAS_CHANGES), **keys)
    assert (contained.run(), contained.column("passed")) == (1, [True])
    (archive,) = contained.results.rglob("installs.tar.gz")
    with tarfile.open(archive) as tar:
        assert tar.extractfile("etc/key").read() == b"[secret:API_KEY]\n"
    contained.benchmark(CHANGES, measure=checks(f"{HAS_CHANGES} true"), **keys)
    assert (contained.run(), contained.column("passed")) == (0, [True])
    assert (contained.folder / "prepared").read_text() == "x\n"

    def kept():
        return podman("images", "--quiet", "--no-trunc").count(held.name)

    (held,) = (contained.root / "home/.cache/loopscore/containers/prepared").iterdir()
    assert kept() == 1
    contained.cli("clean", "--yes")
    assert kept() == 0


RANDOM_WORK = """
import os, random, shutil, sys
chance = random.Random(sys.argv[1])
for step in range(150):
    folder, folders, files = chance.choice(list(os.walk("/usr/share/perl5" if step % 2 else "/etc/apt")))
    path, new = os.path.join(folder, chance.choice([*folders, *files, "absent"])), f"{folder}/new \\n{step}"
    actions = [os.remove, shutil.rmtree, lambda old: shutil.move(old, new), lambda old: os.link(old, new)]
    actions += [lambda old: os.symlink(old, new), lambda _: os.mkdir(new), lambda old: os.chmod(old, 0o711)]
    actions += [lambda old: print(step, file=open(old, "a")), lambda old: (os.remove(old), os.mkdir(old))]
    actions += [lambda old: (os.rename(old, new), os.symlink("/tmp", old)), lambda old: os.lchown(old, 7, 7)]
    try:
        chance.choice(actions)(path)
    except OSError:
        pass
"""
LISTING = """(find /etc/apt /usr/share/perl5 -printf '%p %y %m %U %l\\n' -type f -exec md5sum {} + | sort)"""


def test_random_changes_to_the_system_reach_a_check_as_they_were_left(contained):
    query = f"python3 - $REPEAT <<'END'\n{RANDOM_WORK}\nEND\n{LISTING} > left; grep -q new left"
    contained.benchmark(query, f"{LISTING} | diff - left", {"runCount": 4}, environment=PLAIN)
    assert (contained.run(), contained.column("passed")) == (4, [True] * 4)


def test_a_build_that_takes_too_long_is_ended(contained):
    contained.write("Dockerfile", f"FROM {IMAGE}\nRUN sleep 987.{os.getpid()}\n")
    contained.benchmark(environment={"dockerfile": "Dockerfile", "buildTimeout": 3})
    assert contained.run(code=2) == 0
    assert "took more than 3 s" in contained.output
    wait_until(
        lambda: subprocess.run(["pgrep", "-f", f"sleep 987.{os.getpid()}"], capture_output=True).returncode,
        10,
    )


def test_a_run_sees_nothing_of_this_machine_or_of_another_run(contained):
    contained.env["DATABASE_URL"] = f"postgres://u:{SECRET}@db/x"
    (contained.root / "home/note").write_text("private")
    contained.write("tools/shown.txt", "shown")
    contained.write("tools/hidden.sh", "test -f out.txt")
    with socket.create_server(("127.0.0.1", 0)) as own:
        query = f"""
            set -e; test -z "$DATABASE_URL"; test ! -e /etc/mark; touch /etc/mark; test "$HOME" = /root
            test ! -e {contained.root}/home/note -a ! -e {contained.folder}/b.bench.yaml
            test -s {contained.folder}/tools/shown.txt -a ! -s {contained.folder}/tools/hidden.sh
            if bash -c ': < /dev/tcp/127.0.0.1/{own.getsockname()[1]}'; then exit 1; fi; echo > out.txt
        """
        check = "sh {benchmarkDir}/tools/hidden.sh"
        contained.benchmark(query, check, {"parallel": False, "readable": ["tools"]}, environment=PLAIN)
        assert (contained.run(), contained.column("passed")) == (2, [True, True])


def test_a_closed_network_lets_through_what_is_listed_and_records_the_rest(contained):
    content = os.urandom(5_000_000)
    (contained.root / "large").write_bytes(content)

    def handler(*arguments):
        return SimpleHTTPRequestHandler(*arguments, directory=contained.root)

    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch = "python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])'"
        host = f"localhost:{server.server_port}"
        query = f"{fetch} http://{host}/large $STARTS/got; {fetch} http://other.invalid/ x || echo > out.txt"
        contained.benchmark(query, options=ONE | {"network": "closed", "hosts": [host]}, environment=PLAIN)
        contained.run()
        server.shutdown()
    assert (contained.logs / "got").read_bytes() == content
    assert contained.column("hosts") == [{"reached": [host], "refused": ["other.invalid"]}]


def test_an_image_is_built_once_and_only_what_it_is_made_from_redoes_runs(contained):
    base = f"localhost/base-{os.getpid()}"
    podman("tag", IMAGE, base)
    contained.write("Dockerfile", f"FROM {base}\nWORKDIR /src\nCOPY given.txt .\nUSER nobody\n")
    contained.write("given.txt", f"{contained.root}")
    check = 'test "$PWD $(id -un) $(cat out.txt)" = "/src nobody $(cat given.txt)"'
    contained.logs.chmod(0o777)
    contained.benchmark("cp given.txt out.txt", check, environment={"dockerfile": "Dockerfile"})
    assert (contained.run(), contained.column("passed")) == (2, [True, True])
    assert contained.output.count("STEP 3/4: COPY given.txt") == 1
    contained.write("other.txt", "not copied")
    assert contained.run("--runs", 3) == 1
    assert "Building" not in contained.output
    contained.write("given.txt", f"{contained.root} again")
    assert contained.run("--runs", 1) == 1
    podman("build", "--tag", base, "-", input=f"FROM {IMAGE}\nENV NEW=1".encode())
    assert [contained.run("--runs", 1), contained.run("--runs", 1)] == [1, 0]
    podman("untag", base)
    contained.env["LOOPSCORE_ENGINE"] = "absent"
    assert "passed 1 of 1" in contained.cli("report", "b", "--runs", 1)


def test_a_repository_replaces_the_images_files_except_for_those_that_git_ignores(contained):
    contained.write("repo/code.txt", "old")
    contained.write("repo/.gitignore", "packages/\n")
    commands = "mkdir packages; echo later | tee packages/a code.txt solution.txt"
    contained.write("image/Dockerfile", f"FROM {IMAGE}\nWORKDIR /app\nRUN {commands}\n")
    tasks = [{"name": "t", "repo": {"path": "repo", "ref": contained.commit(cwd="repo")}}]
    check = "grep old code.txt && test -f packages/a -a ! -e solution.txt -a -d .git"
    contained.benchmark("true", check, ONE, tasks=tasks, environment={"dockerfile": "image"})
    assert (contained.run(), contained.column("passed")) == (1, [True])


def test_limits_of_time_and_memory_hold(contained):
    query = """
        for n in $(seq 40); do python3 -c 'import time; x = b"x" * 2_000_000; time.sleep(1)' & done; wait
        python3 -c 'b"x" * 300_000_000' || echo > out.txt
        trap 'echo > asked-to-stop; exit' TERM; setsid sleep 1000 & sleep 1000
    """
    check = "test -f out.txt -a -f asked-to-stop"
    contained.benchmark(query, check, ONE | {"timeout": 10}, environment=PLAIN | {"memory": "128MB"})
    contained.run()
    assert (contained.column("status"), contained.column("overall")) == (["timeout"], [1])


def test_a_kill_leaves_no_container_and_loses_no_finished_agent(contained):
    query = """
        echo $REPEAT > /etc/work; touch $STARTS/ready-$REPEAT
        until test -e $STARTS/go-$REPEAT; do sleep 0.05; done; echo "the answer of $REPEAT"
    """
    contained.benchmark(query, "test -s /etc/work", environment=PLAIN)
    process = contained.start("run", "b")
    wait_until(lambda: len(list(contained.logs.glob("ready-*"))) == 2)
    assert len(containers_of(contained)) == 2
    process.send_signal(signal.SIGSTOP)
    (contained.logs / "go-1").touch()
    wait_until(lambda: any(contained.root.glob("tmp/*/*/container/hatch/last.exit")))
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not containers_of(contained))
    (contained.logs / "go-2").touch()
    assert (contained.run(), contained.column("passed")) == (1, [True, True])
    assert "the answer of 1\n" in contained.cli("show", "b", "a/main/1")


def test_work_outside_the_workspace_is_not_shown_as_no_work(contained):
    contained.benchmark("echo a > /etc/setting", "false", ONE, environment=PLAIN)
    contained.run()
    assert contained.column("lines") == [None]
    assert "no-change" not in contained.column("causes")[0]


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"image": IMAGE, "dockerfile": "x"}, 'either "image" or "dockerfile"'),
        ({"image": IMAGE, "memory": "4"}, "write 512m or 4g"),
        ({"image": IMAGE, "workdir": "app"}, "has to start with /"),
        ({"imag": IMAGE}, 'did you mean "image"'),
        ({"dockerfile": "absent"}, '"absent" does not exist'),
        ({"dockerfile": "Broken"}, "exit status 3"),
        ({"image": IMAGE, "env": {"A": "${UNSET}"}}, "${UNSET}, which is not set"),
    ],
)
def test_a_faulty_environment_is_named_with_its_line_before_any_run(contained, block, message):
    contained.write("Broken", f"FROM {IMAGE}\nRUN exit 3\n")
    contained.benchmark(environment=block)
    assert contained.run(code=2) == 0
    assert message in contained.output
    lines = (contained.folder / "b.bench.yaml").read_text().splitlines()
    line = int(contained.output.partition("b.bench.yaml:")[2].partition(":")[0])
    assert line > lines.index("environment:")


def test_without_an_engine_the_refusal_says_what_to_install(project):
    project.env["LOOPSCORE_ENGINE"] = "absent"
    project.benchmark(environment=PLAIN)
    assert project.run(code=2) == 0
    assert "absent, which LOOPSCORE_ENGINE names, is not installed" in project.output


def run_as_account(project, prefix):
    """Root and another user each own some of the work, and the account must still store and delete it all."""
    project.logs.chmod(0o777)
    work = "mkdir -m 700 own; echo done > own/out.txt; chmod 600 own/out.txt; id -u > /var/tmp/who"
    tasks = [
        {"name": "root", "query": f"{work}; chown -R 12 own", "environment": PLAIN},
        {"name": "nobody", "query": work, "environment": PLAIN | {"user": "nobody"}},
    ]
    check = 'grep done own/out.txt && test "$(cat /var/tmp/who)" = $(id -u) -a $(stat -c %u own) != 0'
    agent, options = {"args": ["-s"]}, ONE | {"writable": None}
    for further in ("true", ":"):  # the second time, the runs are restored
        project.benchmark(
            None, options=options, agent=agent, tasks=tasks, measure=checks(check, f"{further}; {check}")
        )
        subprocess.run(
            [*prefix, BIN / "loopscore", "run", "b"], cwd=project.folder, env=project.env, check=True
        )
        assert project.column("passed") == [True, True]
    assert len(list(project.results.glob("runs/*/*"))) == 2
    assert project.live_folders() == []


def test_an_ordinary_user_runs_them_on_podman():
    with tempfile.TemporaryDirectory() as folder:
        project = use_containers(Project(Path(folder)))
        project.write("../home/.config/containers/storage.conf", '[storage]\ndriver = "overlay"\n')
        podman("save", "--output", project.root / "image.tar", IMAGE)
        prefix, how = as_account(project), {"env": project.env, "cwd": folder, "check": True}
        try:
            subprocess.run([*prefix, "podman", "load", "--input", "image.tar"], **how)
            run_as_account(project, prefix)
        finally:
            subprocess.run([*prefix, "podman", "system", "migrate"], **how)  # ends its pause process


def test_an_ordinary_user_runs_them_on_a_docker_daemon_of_roots():
    with tempfile.TemporaryDirectory() as folder:
        project = use_containers(Project(Path(folder)))
        with docker_daemon(project):
            run_as_account(project, as_account(project))
        assert containers_of(project) == []
