"""--cluster, on a real scheduler and two workers that cannot see the project's folder."""

import os
import shutil
import signal
import socket
import subprocess
import time

import pytest
from containers import harbor_task, rewarding
from project import BIN, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap hides the project from workers")
FIGURES = ("variant", "task", "repeat", "status", "passed", "overall", "lines", "tokens", "cost")


@pytest.fixture
def cluster(project):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, started = f"tcp://127.0.0.1:{port}", []

    def start(*argv, **env):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started.append(
            subprocess.Popen(argv, cwd="/", env=project.env | env, start_new_session=True, **quiet)
        )

    start(
        BIN / "dask",
        "scheduler",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    )
    for name in ("one", "two"):
        (project.root / name).mkdir()
        start(
            *("bwrap", "--dev-bind", "/", "/", "--tmpfs", project.folder, "--tmpfs", project.env["TMPDIR"]),
            *(
                BIN / "dask",
                "worker",
                address,
                "--host",
                "127.0.0.1",
                "--nthreads",
                "2",
                "--no-nanny",
                "--no-dashboard",
            ),
            TMPDIR=str(project.root / name),
            WORKER=name,
        )
    from distributed import Client

    try:
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, started[1:]
    finally:
        for process in started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_a_worker_killed_half_way_gives_the_summary_of_a_local_run(project, cluster):
    address, workers = cluster
    project.write("repo/code.txt", "old\n")
    project.write("hidden.sh", "grep new code.txt")
    project.write("notes.md", "new")
    query = """
        echo "$WORKER" >> "$STARTS/workers"
        while test "$WORKER" = one -a $REPEAT -gt 2; do touch "$STARTS/stuck"; sleep 0.1; done
        sleep 0.3; cat AGENTS.md >> code.txt; echo '{"input": 7, "cost": 0.5}' > "$AGENT_USAGE_FILE"
    """
    project.benchmark(
        query,
        options={"runCount": 6, "passEnv": ["STARTS", "WORKER"]},
        variants=[{"name": "a"}, {"name": "b", "setup": {"copy": {"AGENTS.md": "notes.md"}}}],
        tasks=[{"name": "t", "repo": {"path": "repo", "ref": project.commit(cwd="repo")}}],
        measure=[{"type": "shell", "command": "sh t.sh", "setup": {"copy": {"t.sh": "hidden.sh"}}}],
    )
    process = project.start("run", "b", "--cluster", address)
    wait_until(lambda: (project.logs / "stuck").exists() or process.poll() is not None)
    os.killpg(workers[0].pid, signal.SIGKILL)
    output, _ = process.communicate(timeout=200)
    assert process.returncode == 0, output
    assert "its worker was lost" in output
    assert set((project.logs / "workers").read_text().split()) == {"one", "two"}
    assert len(list(project.results.glob("runs/*/*/agent.json"))) == 12
    remote = [project.column(figure) for figure in FIGURES]
    assert project.run() == 0

    shutil.rmtree(project.results)
    assert project.run() == 12
    assert [project.column(figure) for figure in FIGURES] == remote
    assert project.column("passed") == [False] * 6 + [True] * 6


def test_runs_that_finish_after_the_client_was_killed_are_collected_and_ctrl_c_ends_them(project, cluster):
    address, _ = cluster
    project.benchmark(
        'until test -f "$STARTS/go"; do date +%N > "$STARTS/alive"; sleep 0.1; done; touch out.txt'
    )
    process = project.start("run", "b", "--cluster", address)
    wait_until(lambda: project.starts() == 2 or process.poll() is not None)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    last_sign = (project.logs / "alive").read_text()
    time.sleep(0.5)
    assert (project.logs / "alive").read_text() == last_sign

    process = project.start("run", "b", "--cluster", address)
    wait_until(lambda: project.starts() == 4)
    time.sleep(0.5)
    process.kill()
    process.wait()
    (project.logs / "go").touch()
    assert project.run("--cluster", address) == 0
    assert project.column("passed") == [True, True]


def test_a_run_that_may_have_finished_on_a_cluster_is_not_paid_for_again_without_it(project, cluster):
    address, _ = cluster
    project.benchmark(
        'until test -f "$STARTS/go"; do sleep 0.1; done; touch out.txt', options={"runCount": 1}
    )
    process = project.start("run", "b", "--cluster", address)
    wait_until(lambda: project.starts() or process.poll() is not None)
    time.sleep(0.5)
    process.kill()
    process.wait()
    (project.logs / "go").touch()
    assert project.run(code=1) == 0
    assert f"--cluster {address}" in project.summary["runs"][0]["message"]
    assert project.run("--cluster", address) == 0
    assert project.column("passed") == [True]


def test_a_worker_on_the_same_machine_runs_and_cannot_see_the_project(project):
    script = """if True:
        import subprocess
        from distributed import LocalCluster
        local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
        with LocalCluster(processes=False, n_workers=1, **local) as c:
            exit(subprocess.run(["loopscore", "run", "b", "--cluster", c.scheduler_address]).returncode)
    """
    project.write("answer.txt", "42")
    project.benchmark(f"cat {project.folder}/answer.txt > out.txt; true", "test -f out.txt -a ! -s out.txt")
    project.cli("-c", script, program="python")
    assert project.column("passed") == [True, True]


def test_the_cap_stops_a_run_on_a_worker(project, cluster):
    query = """for n in $(seq 90); do echo "{\\"cost\\": $n}" > "$AGENT_USAGE_FILE"; sleep 1; done"""
    project.benchmark(query, options={"runCount": 1, "maxCost": 2})
    project.run("--cluster", cluster[0], code=1)
    assert project.column("status") == ["pending"]
    assert 2 < project.summary["spentNow"]["agents"]["dollars"] < 10


def test_a_worker_runs_a_harbor_task_and_verifies_it_while_the_agents_programs_run(contained, cluster):
    work, dockerfile = "setsid sleep 999 >/dev/null & cp /given mine", "WORKDIR /app\nCOPY given /"
    check = rewarding("grep sleep /proc/[0-9]*/comm && grep here mine")
    files = {"environment/given": "here", "instruction": work, "solve": work, "test": check}
    harbor_task(contained, dockerfile=dockerfile, **files)
    contained.benchmark(None, None, {"runCount": 1}, tasks=[{"harbor": "tasks"}])
    assert (contained.run("--cluster", cluster[0]), contained.column("passed")) == (1, [True])
    assert contained.run() == 0
