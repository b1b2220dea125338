"""Kills, damaged files, a full disk and unruly agents each give a true result or an error for one run."""

import json
import shutil
import signal
import subprocess

import faults
import pytest
from project import BIN, wait_until

WAITS = 'test $REPEAT = 1 || until test -f "$STARTS/go"; do sleep 0.05; done; echo done > out.txt'


def test_signals_at_random_moments_lose_and_repeat_nothing(tmp_path):
    assert faults.signal_benchmarks(tmp_path, signals=8, seed=7).total() >= 8


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_agents_and_leaves_their_runs_pending(project, number):
    project.benchmark(WAITS, options={"sandbox": "off"})
    process = project.start("run", "b")
    wait_until(lambda: list(project.results.glob("runs/*/*/score-*.json")) and project.starts() == 2)
    process.send_signal(number)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "Traceback" not in output
    assert project.column("status") == ["completed", "pending"]
    assert not faults.processes_of(project)
    (project.logs / "go").touch()
    assert project.run() == 1


def test_an_agent_that_had_exited_when_loopscore_was_killed_is_not_paid_for_again(project):
    project.benchmark('until test -f "$STARTS/go"; do sleep 0.05; done; echo done > out.txt')
    process = project.start("run", "b")
    wait_until(lambda: project.starts() == 2)
    process.send_signal(signal.SIGSTOP)
    (project.logs / "go").touch()
    wait_until(lambda: len(list((project.root / "tmp").rglob("*.exit"))) == 2)
    process.kill()
    process.wait()
    assert not list(project.results.glob("runs/*/*/agent.json"))
    assert project.run() == 0
    assert project.column("passed") == [True, True]
    assert project.column("lines") == [1, 1]


@pytest.mark.parametrize("again", [[], ["--fresh"]])
def test_a_killed_fresh_goes_on_where_it_stopped(project, again):
    project.benchmark(WAITS)
    (project.logs / "go").touch()
    project.run()
    (project.logs / "go").unlink()
    process = project.start("run", "b", "--fresh")
    wait_until(lambda: len(list(project.results.glob("runs/*/*/agent.json"))) == 3 and project.starts() == 4)
    process.kill()
    process.wait()
    wait_until(lambda: not faults.processes_of(project))
    (project.logs / "go").touch()
    assert project.run(*again) == 1
    assert project.run() == 0


def test_two_invocations_share_the_runs(project):
    project.benchmark("sleep 0.2; touch out.txt", options={"runCount": 16})
    both = [project.start("run", "b"), project.start("run", "b")]
    outputs = [process.communicate(timeout=120)[0] for process in both]
    assert [process.returncode for process in both] == [0, 0], outputs
    assert sorted(map(int, (project.logs / "agents").read_text().split())) == list(range(1, 17))
    assert project.column("passed") == [True] * 16


@pytest.mark.parametrize(
    ("files", "agents"),
    [
        (["score-*.json"], 0),
        (["score-*.json", "shell-*.json"], 0),
        (["workspace.json", "transcript.json"], 0),
        (["agent.json"], 1),
    ],
)
@pytest.mark.parametrize("damage", [b"", b'{"format": 1, "meas\xff'])
def test_a_damaged_file_is_not_believed(project, files, agents, damage):
    project.benchmark()
    project.run()
    for pattern in files:
        next(project.results.glob(f"runs/*-1/*/{pattern}")).write_bytes(damage)
    assert project.run() == agents
    assert project.column("passed") == [True, True]


def test_a_damaged_archive_is_an_error_for_that_run_alone(project):
    project.benchmark()
    project.run()
    archive = next(project.results.glob("runs/*-1/*/files.tar.gz"))
    archive.write_bytes(archive.read_bytes()[:-9])
    project.benchmark(check="test -s out.txt")
    assert project.run(code=1) == 0
    assert project.column("status") == ["error", "completed"]
    assert "is damaged" in project.output


def test_results_of_a_later_release_are_refused_and_not_paid_for_again(project):
    project.benchmark()
    project.run()
    record = next(project.results.glob("runs/*-1/*/agent.json"))
    record.write_text(json.dumps({"format": 99}))
    assert project.run(code=2) == 0
    assert "upgrade" in project.output


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap provides the small disk")
def test_a_run_that_a_full_disk_could_not_take_is_stored_later(project):
    project.benchmark(
        "head -c $(($REPEAT * 3000000 - 2999999)) /dev/urandom > out.txt",
        options={"sandbox": "off", "parallel": False},
    )
    project.results.mkdir(parents=True)
    script = f"{BIN}/loopscore run b; echo code $?; cp -a results/b/. {project.root}/saved"
    small = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--size",
        "1000000",
        "--tmpfs",
        project.results,
        "sh",
        "-c",
        script,
    ]
    done = subprocess.run(small, cwd=project.folder, env=project.env, capture_output=True, text=True)
    assert "code 1" in done.stdout
    assert "No space left" in done.stdout
    shutil.copytree(project.root / "saved", project.results, dirs_exist_ok=True)
    assert project.column("status") == ["completed", "error"]
    assert project.run() == 0
    assert project.column("passed") == [True, True]


UNRULY = {
    "prints bytes that are not text": (
        r"printf 'a\377\376\0b' | tee out.txt >&2; printf '\377'; touch $(printf 'n\377')",
        True,
    ),
    "waits for input": ("read answer < /dev/tty; cat > /dev/null; touch out.txt", True),
    "deletes its workspace": ('rm -rf "$PWD"; true', False),
    "deletes .git": ("rm -rf .git; touch out.txt", True),
    "commits": ("echo 1 > out.txt; git add -A; git commit -qm work", True),
    "turns a folder into a link": ('rm -r lib; ln -s "$STARTS" lib; touch out.txt', True),
    "leaves odd files": (
        "ln -s nowhere dangling; ln -s . loop; mkfifo pipe; mkdir locked; echo 1 > locked/x; touch out.txt; "
        "chmod 0 locked/x locked;"
        "python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"sock\")'",
        True,
    ),
}


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_unruly_agents_are_scored_the_same_live_and_restored(project, sandbox):
    project.write("repo/lib/code.txt", "code\n")
    repo = {"path": "repo", "ref": project.commit(cwd="repo")}
    variants = [{"name": name, "query": script + "\nexit"} for name, (script, _) in UNRULY.items()]
    for check in ("test -f out.txt", "test -e out.txt"):
        measure = [{"type": "shell", "command": check, "setup": {"files": {"lib/hidden": "x"}}}]
        project.benchmark(
            None,
            options={"runCount": 1, "sandbox": sandbox},
            variants=variants,
            tasks=[{"name": "t", "repo": repo}],
            measure=measure,
        )
        project.run()
        assert project.column("status") == ["completed"] * len(UNRULY)
        assert project.column("passed") == [passes for _, passes in UNRULY.values()]
    assert project.starts() == len(UNRULY)
    assert not (project.logs / "hidden").exists()
    assert not project.live_folders()


def test_an_agent_that_prints_a_gigabyte_fills_neither_memory_nor_the_store(project):
    project.benchmark("yes 0123456789abcdef | head -c 1000000000; touch out.txt", options={"runCount": 1})
    # A process starts with its parent's peak memory, so a small one stands between.
    peak = "import os, resource; assert not os.system('loopscore run b'); print(resource.getrusage(-1)[2])"
    assert int(project.cli("-c", peak, program="python").split()[-1]) < 300_000
    assert project.column("passed") == [True]
    assert sum(map(len, project.stored().values())) < 30_000_000
