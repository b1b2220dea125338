import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
import stand_in_actions
import yaml
from containers import IMAGE, SETTINGS, use_containers
from github_server import GIT_HEADER, TOKEN, artifacts
from jobs import NO_SANDBOX
from workflows import ACTION, ROOT, TOOLS, Hosted, Runner

SHARDED = ROOT / "docs/sharded-workflow.yml"
PAID = """echo '{"input": 10, "output": 10, "cost": 0.25}' > "$AGENT_USAGE_FILE"; """
GOOD, BAD = PAID + "echo done > out.txt", PAID + "echo oops > other.txt"


def need(problem):
    if problem:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)


def tool(name):
    need(not (TOOLS / name).exists() and f"{name} is not in {TOOLS}; .ci/run installs it")
    return TOOLS / name


@pytest.fixture(scope="session")
def runner():
    tool("act")
    need(NO_SANDBOX)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Runner(Path(folder))


@pytest.fixture
def hosted(tmp_path, runner):
    return Hosted(tmp_path, runner)


def two_variants(project, second=GOOD, runs=5):
    variants = [{"name": "a", "query": GOOD + " # a"}, {"name": "b", "query": second}]
    project.benchmark(query=None, variants=variants, options={"runCount": runs})


def uploaded_reports(hosted):
    newest = [found for found in artifacts(hosted.github.folder) if "reports" in found["name"]][-1]
    return zipfile.ZipFile(hosted.github.folder / "artifacts" / f"{newest['id']}.zip")


def test_actionlint_passes_every_workflow(project):
    project.cli("init", "--agent", "claude")
    workflows = [*(ROOT / ".github/workflows").iterdir(), *project.folder.glob(".github/*/*"), SHARDED]
    done = subprocess.run([tool("actionlint"), *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_script_of_the_action_holds_an_expression_and_every_input_is_imitated():
    for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]:
        assert "${{" not in step.get("run", "")
        if "uses" in step:
            assert set(step["with"]) <= set(
                stand_in_actions.ACTIONS[step["uses"].removeprefix("actions/")][0]
            )


def test_it_installs_with_a_python_that_cannot_find_its_library_as_in_a_container(tmp_path, runner):
    real, home = Path(sys.executable).resolve(), tmp_path / "a python"
    libraries = list(Path(sys.base_prefix).glob("lib/libpython3.*.so.*"))
    if not (libraries and libraries[0].name.encode() in real.read_bytes()):
        pytest.skip("this Python has no shared library")
    for folder in ("bin", "lib"):
        (home / folder).mkdir(parents=True)
    (python := home / "bin/python").write_bytes(real.read_bytes().replace(b"libpython3", b"libmoved_3"))
    python.chmod(0o755)
    (home / "lib" / libraries[0].name.replace("libpython3", "libmoved_3")).symlink_to(libraries[0])
    assert subprocess.run([python, "-V"], capture_output=True).returncode == 127
    env = {"PATH": os.defpath, "RUNNER_TOOL_CACHE": tmp_path, "GITHUB_OUTPUT": tmp_path / "output"}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": runner.wheels}
    subprocess.run(
        ["bash", runner.folder / "action/loopscore/github/install.sh", python], env=env, check=True
    )
    start = (tmp_path / "output").read_text().strip().removeprefix("python=")
    step = subprocess.run([start, "-I", "-m", "loopscore.github", "pack"], env=env, capture_output=True)
    assert b"RUNNER_TEMP is not set" in step.stdout
    again = "import subprocess, sys; subprocess.run([sys.executable, '-ISc', ''], env={}, check=True)"
    subprocess.run([start, "-c", again], env=env, check=True)  # as the sandbox does
    pack = "from loopscore.environments.container.kit import stewards_kit; print(stewards_kit(), end='')"
    kit = Path(subprocess.check_output([start, "-Ic", pack], env=env | {"HOME": tmp_path}, text=True))
    subprocess.check_call([kit / "loader", "--library-path", kit / "lib", kit / "bin/python", "-c", ""])


def test_a_pull_request_pays_only_for_what_it_changed_from_first_push_to_merge(hosted):
    two_variants(hosted)
    hosted.workflow(fail_on="worse")
    hosted.push_main()

    hosted.push()
    assert hosted.act() == 10
    assert "### b: unchanged" in hosted.comment
    assert "10 runs scored (0 reused). Spent: $2.50." in hosted.comment
    assert (hosted.outputs["verdict"], hosted.outputs["cost"]) == ("unchanged", "2.5")
    assert hosted.outputs["summary"].endswith("/results/b/summary.json")
    assert "b/report.html" in uploaded_reports(hosted).namelist()
    assert re.search(r"\[Report\]\(\S+/actions/runs/2/artifacts/\d+\)", hosted.comment)

    hosted.workflow(fail_on="worse", benchmarks="*.bench.yaml")  # the archive's name changes with it
    hosted.push()
    assert hosted.act() == 0
    assert "10 runs scored (10 reused). Spent: $0.00 now; $2.50 in all." in hosted.comment
    assert not any("/zip" in request for request in hosted.github.requests)

    two_variants(hosted, BAD)
    hosted.push()
    hosted.evict_caches()
    assert hosted.act(fails=True) == 5
    assert "### b: worse" in hosted.comment
    assert (hosted.outputs["verdict"], hosted.outputs["cost"]) == ("worse", "1.25")

    hosted.workflow(benchmarks="*.bench.yaml")
    hosted.push_main(merging=True)
    assert hosted.act() == 0
    assert hosted.outputs["cost"] == "0"


def test_a_renamed_or_second_benchmark_pays_for_nothing_and_deleting_instructions_gets_a_verdict(hosted):
    hosted.write("AGENTS.md", "done")
    variants = [{"name": "ours", "agent": {"instructions": "AGENTS.md"}}, {"name": "dear", "query": GOOD}]
    hosted.benchmark(f"{PAID} cp AGENTS.md out.txt; true", variants=variants, options={"runCount": 5})
    hosted.workflow(variants="ours")
    hosted.push_main()
    assert hosted.act() == 5

    hosted.git("mv", "b.bench.yaml", "c.bench.yaml")
    shutil.copy(hosted.folder / "c.bench.yaml", hosted.folder / "d.bench.yaml")
    hosted.workflow(benchmarks="c, d", variants="ours", fail_on="none")
    hosted.push_main()
    hosted.evict_caches()
    assert hosted.act() == 0

    (hosted.folder / "AGENTS.md").unlink()
    hosted.workflow(benchmarks="c, d", variants="ours", fail_on="worse")
    hosted.push()
    assert hosted.act(fails=True) == 5  # the base's runs are still those that b paid for
    assert (hosted.outputs["verdict"], hosted.outputs["cost"]) == ("worse", "1.25")
    assert "deleted since" in hosted.github.comments[0]["body"]
    history = json.loads(uploaded_reports(hosted).read("c/summary.json"))["history"]
    assert len(history) == 2


def test_a_fork_reuses_the_base_branchs_runs_and_gets_a_warning_for_a_comment(hosted):
    two_variants(hosted, runs=1)
    hosted.workflow()
    hosted.push_main()
    assert hosted.act() == 2
    hosted.push()
    hosted.github.forbidden = "POST .*/comments|artifacts"
    assert hosted.act() == 0
    assert "The token may not comment" in hosted.output
    assert "### b: unchanged" in hosted.output  # act prints the job summary
    assert hosted.github.comments == []


def test_nothing_starts_while_earlier_results_are_out_of_reach_and_a_forks_upload_is_not_used(hosted):
    two_variants(hosted, runs=1)
    hosted.workflow()
    hosted.push_main()
    hosted.act()
    hosted.evict_caches()
    hosted.push()
    hosted.github.faults = [["artifacts", 503, {}, False]] * 4
    assert hosted.act(fails=True) == 0
    assert "no results" in hosted.comment
    assert not (hosted.github.folder / "caches").exists()

    for file in (hosted.github.folder / "artifacts").glob("*.json"):
        file.write_text(file.read_text().replace('"head_repository_id": 1', '"head_repository_id": 2'))
    assert hosted.act() == 2


@pytest.mark.parametrize("confined", [True, False])
def test_the_token_and_the_workflow_are_kept_from_the_agent(hosted, confined):
    # Under act, the checkout is beside the runner's temporary folder.
    spy = 'env > "$STARTS/env"; cat "$TMPDIR"/*.config "$TMPDIR"/../*/.git/config > "$STARTS/files"; '
    spy += 'ls "$TMPDIR" > "$STARTS/listing"; touch out.txt'
    hosted.benchmark(spy, options={"runCount": 1, "passEnv": "*"}, build=["echo ::add-mask::unchanged"])
    given = {
        "GH_TOKEN": "${{ github.token }}",
        "REMOTE": "https://x:${{ github.token }}@localhost",
        "ACTIONS_RUNTIME_TOKEN": "made-up",
        "GITHUB_PERSONAL_ACCESS_TOKEN": "meant-for-the-agent",
    }
    hosted.write("sub/file", "")
    inputs = {"working_directory": "sub", "benchmarks": "../b.bench.yaml", "comment": False}
    inputs["sandbox"] = "required" if confined else "off"
    hosted.workflow({"run": "git fetch origin main"}, env=given, **inputs)  # the credentials are back
    hosted.push_main()
    hosted.push()
    assert hosted.act() == 1
    assert hosted.outputs["verdict"] == "unchanged"  # what the step printed was not obeyed
    assert hosted.github.comments == []
    seen = {name: (hosted.logs / name).read_text() for name in ("env", "files", "listing")}
    assert not any(secret in text for secret in (TOKEN, GIT_HEADER[6:]) for text in seen.values())
    assert re.findall(r"^(?:GITHUB|ACTIONS|RUNNER|INPUT)_\w+", seen["env"], re.M) == [
        "GITHUB_PERSONAL_ACCESS_TOKEN"
    ]
    assert not re.search("loopscore|bench|LD_LIBRARY_PATH", seen["env"], re.I)
    assert ("git-credentials" in seen["listing"], "[remote" in seen["files"]) == (not confined, not confined)


def test_copilot_gets_the_jobs_token_when_told_to(hosted):
    hosted.benchmark('printenv | grep TOKEN > "$STARTS/env"', options={"runCount": 1}, check=None)
    hosted.workflow(copilot_job_token=True, env={"GH_TOKEN": "${{ github.token }}"})
    hosted.push_main()
    assert hosted.act() == 1
    assert (hosted.logs / "env").read_text() == f"COPILOT_GITHUB_TOKEN={TOKEN}\n"


def test_one_cap_covers_all_benchmarks_and_a_broken_one_blocks_no_other(hosted):
    for name in ("c", "d"):
        hosted.benchmark(f"{GOOD} # {name}", options={"runCount": 3})  # or they would share their runs
        shutil.copy(hosted.folder / "b.bench.yaml", hosted.folder / f"{name}.bench.yaml")
    hosted.write("b.bench.yaml", "runcount: 1")
    hosted.workflow(benchmarks="*.bench.yaml", max_cost="1", against="none")
    hosted.push_main()
    hosted.push()
    assert hosted.act(fails=True) == 4
    broken, first, second = (comment["body"] for comment in hosted.github.comments)
    assert "### b: no results" in broken
    assert "3 runs scored (0 reused). Spent: $0.75." in first
    assert "1 run scored (0 reused), 2 pending. Spent: $0.25." in second
    assert (hosted.outputs["verdict"], hosted.outputs["cost"]) == ("withheld", "")


def test_a_cancelled_job_keeps_its_finished_runs(hosted):
    # As on GitHub, SIGINT goes to the step's own process: here the parent of the agent's supervisor.
    cancel = 'kill -INT $(cut -d " " -f 4 /proc/$PPID/stat); sleep 60'
    query = f'if [ $REPEAT = 3 ] && mkdir "$STARTS/once"; then {cancel}; fi; {GOOD}'
    hosted.benchmark(query, options={"runCount": 4, "parallel": False, "sandbox": "off"})
    hosted.workflow()
    hosted.push_main()
    hosted.push()
    assert hosted.act(fails=True) == 3
    assert "2 runs scored (0 reused), 2 pending" in hosted.comment
    hosted.evict_caches()
    hosted.github.forbidden = "artifacts"  # only the earlier attempt's upload is left
    assert hosted.act() == 2
    assert "4 runs scored (2 reused)" in hosted.comment


def test_three_shards_report_as_one_job_and_a_second_attempt_redoes_only_errors(hosted):
    workflow = yaml.safe_load(SHARDED.read_text().replace("\non:", '\n"on":'))
    for job in workflow["jobs"].values():
        job["steps"] = [step for step in job["steps"] if "uses" in step]  # the agent here needs no install
        assert job["steps"][-1]["uses"] == ACTION
        job["steps"][-1]["with"] |= {"benchmarks": "b.bench.yaml", "against": "none"}
    hosted.use(workflow)
    flaky = 'if [ $REPEAT = 2 ] && [ ! -e "$STARTS/repaired" ]; then exit 1; fi; '
    two_variants(hosted, flaky + BAD, runs=6)
    hosted.push_main()
    hosted.push()

    def as_one_job(code):
        hosted.run("--fail-on", "worse", "--max-cost", "30", code=code)
        merged = json.loads(uploaded_reports(hosted).read("b/summary.json"))
        for key in ("verdict", "counts", "spent", "spentNow"):
            assert merged[key] == hosted.summary[key]
        for key in ("variant", "repeat", "status", "reused", "overall", "cost"):
            assert [run[key] for run in merged["runs"]] == hosted.column(key)
        assert merged["comparisons"][0] == hosted.summary["comparisons"][0]
        return merged["verdict"]

    assert hosted.act(fails=True) == 12
    assert "11 runs scored (0 reused), 1 error. Spent: $2.75." in hosted.comment
    assert as_one_job(code=3) == "worse"

    (hosted.logs / "repaired").touch()
    hosted.evict_caches()
    assert hosted.act(fails=True) == 1
    assert "12 runs scored (11 reused). Spent: $0.25 now; $3.00 in all." in hosted.comment
    assert as_one_job(code=3) == "worse"


def test_a_benchmark_in_a_container_needs_no_bubblewrap_and_is_paid_for_once(hosted):
    use_containers(hosted)
    environment = {"image": IMAGE, "workdir": "/in/the/image"}
    hosted.benchmark(f"cd /in/the/image && {{ {GOOD}; }}", options={"runCount": 1}, environment=environment)
    hosted.write("bin/bwrap", "#!/bin/sh\nexit 1").chmod(0o755)
    hosted.workflow(env=SETTINGS | {"PATH": f"{hosted.folder}/bin:{hosted.env['PATH']}"})
    hosted.push_main()
    assert hosted.act() == 1
    assert "cannot be confined" not in hosted.output
    (run,) = json.loads(uploaded_reports(hosted).read("b/summary.json"))["runs"]
    assert run["passed"]
    hosted.push()
    assert hosted.act() == 0
    assert "### b: unchanged" in hosted.comment
