"""A kill, a full disk or a network failure is an error, unless the agent's work brings it about each time."""

import os
import subprocess

import pytest
from project import BIN

NO_DNS = "{ echo 'curl: (6) Could not resolve host: example.invalid' >&2; exit 6; }"
GOOD_AND_BAD = [{"name": "good"}, {"name": "bad", "query": "echo done > out.txt; touch broken"}]


@pytest.mark.parametrize("place", ["after", "check"])
def test_an_outage_while_scoring_is_tried_again_without_the_agent(project, place):
    command = f'if test -e "$STARTS/offline"; then {NO_DNS}; fi'
    keys = {"check": command} if place == "check" else {"defaults": {"commands": {"after": [command]}}}
    project.benchmark(options={"runCount": 1}, **keys)
    assert project.run() == 1
    (project.logs / "offline").touch()
    # The first run passed, but not now; so it does not show that the second one is to blame.
    assert project.run("--runs", "2", code=1) == 1
    assert project.column("status") == ["completed", "error"]
    (project.logs / "offline").unlink()
    assert project.run("--runs", "2") == 0
    assert project.column("passed") == [True, True]


def test_what_recurs_while_another_run_is_unaffected_is_the_agents_failure(project):
    project.benchmark(check=f"test ! -e broken || {NO_DNS}", variants=GOOD_AND_BAD, options={"runCount": 1})
    assert project.run() == 2
    assert project.column("passed") == [True, False]


def test_the_user_can_say_that_it_is_the_agents_work(project):
    project.benchmark(check=NO_DNS, options={"runCount": 1})
    project.run(code=1)
    assert "--rerun checks" in project.column("message")[0]
    assert project.run("--rerun", "checks") == 0
    assert project.column("passed") == [False]


def test_a_refusal_by_the_runs_own_server_is_no_outage(project):
    project.benchmark(check="echo 'connect ECONNREFUSED 127.0.0.1:3000'; false", options={"runCount": 1})
    project.run()
    assert project.column("passed") == [False]


def test_an_agent_that_is_killed_once_is_an_error_and_each_time_has_crashed(project):
    variants = [{"name": "good"}, {"name": "bad", "query": "touch out.txt; kill -9 $$"}]
    project.benchmark(variants=variants, options={"runCount": 1})
    project.run(code=1)
    assert project.column("status") == ["completed", "error"]
    assert project.run() == 1
    assert project.column("status") == ["completed", "crashed"]


def on_a_small_disk(project, folder, *options):
    line = f"mount -t tmpfs -o size=2m none {folder} && exec {BIN}/loopscore run b {' '.join(options)}"
    if os.geteuid() or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("only root can mount a small disk")
    how = {"cwd": project.folder, "env": project.env, "capture_output": True, "text": True}
    return subprocess.run(["unshare", "-m", "sh", "-c", line], **how)


def test_a_disk_that_was_full_for_a_moment_fails_no_check(project):
    hog = "head -c 9000000 /dev/zero > big 2>/dev/null; sleep 1; rm big"
    check = f'test -e "$STARTS/once" || {{ touch "$STARTS/once"; {hog}; false; }}'
    project.benchmark(check=check, options={"runCount": 1})
    assert on_a_small_disk(project, "$TMPDIR").returncode == 0
    assert (project.column("passed"), project.starts()) == ([True], 1)


def test_runs_that_a_full_store_cannot_take_count_towards_the_cap(project):
    query = """head -c 3000000 /dev/urandom > blob; echo '{"cost": 1}' > "$AGENT_USAGE_FILE" """
    project.benchmark(query, options={"runCount": 6})
    (project.folder / "results").mkdir()
    done = on_a_small_disk(project, "results", "--max-cost", "2")
    assert (done.returncode, project.starts()) == (1, 2)
    assert "$2.00" in done.stdout
