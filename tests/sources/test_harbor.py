"""Harbor's tasks, in real containers."""

import signal
import socket

import pytest
from containers import IMAGE, harbor_task, rewarding
from project import wait_until

from loopscore import api
from loopscore.measures.harbor import rewards_in

REWARD = "/logs/verifier/reward"
LISTENS = "(: </dev/tcp/127.0.0.1/8000)"
SERVER = f"setsid python3 -m http.server 8000 >/dev/null 2>&1 & until {LISTENS}; do sleep 0.1; done"


def on_tasks(project, variants=({"name": "a"},), entry=(), **options):
    project.logs.chmod(0o777)
    tasks = [{"harbor": "tasks/*", **dict(entry)}]
    project.benchmark(None, None, {"runCount": 1, **options}, tasks=tasks, variants=list(variants))


def with_steps(project, settings, **checks):
    """Each step writes a file of its name."""
    files = {"instruction": None, "solve": None, "test": None, "tests/shared.sh": "true"}
    for name, check in checks.items():
        files |= {f"steps/{name}/{path}": f"touch {name}" for path in ("instruction.md", "solution/solve.sh")}
        files[f"steps/{name}/tests/test.sh"] = check
    harbor_task(project, settings=settings, **files)


def test_the_solution_earns_the_reward_and_the_agent_sees_neither_it_nor_the_tests(contained):
    look = f"ls /tests /solution {contained.folder}/tasks 2>/dev/null | grep -q . || echo hello > hello.txt"
    harbor_task(contained, instruction=f"# canary GUID\n{look}")
    on_tasks(contained, [{"name": "works"}, {"name": "idle", "query": "exit"}])
    assert "proved   greet" in contained.cli("verify", "b")
    assert (contained.run(), contained.column("overall")) == (2, [1, 0])
    assert "canary" not in contained.cli("show", "b", "works")
    contained.write(
        "tasks/greet/tests/test.sh", f"""echo '{{"a": 1, "b": '$(ls | wc -l)'}}' > {REWARD}.json"""
    )
    assert (contained.run(), contained.column("overall")) == (0, [1, 0.5])


def test_users_variables_limits_and_files_are_as_the_task_has_them(contained):
    settings = """
        [agent]
        user = "nobody"
        timeout_sec = 99
        [verifier]
        env = {CHECKED = "${GIVEN}"}
        [environment]
        memory_mb = 256
        workdir = "/srv"
        env = {SHARED = "${ABSENT:-usual}"}
    """
    work = 'echo "$(id -un) $PWD $SHARED $CHECKED $OF_IMAGE" > mine/out; echo spoilt > fixed; true'
    check = 'test "$(cat mine/out fixed) $(id -un) $CHECKED" = "nobody /srv usual  yes\nfixed root given"'
    dockerfile = "ENV OF_IMAGE=yes\nRUN mkdir /srv/mine; chown nobody /srv/mine; echo fixed > /srv/fixed"
    harbor_task(contained, "t", settings, dockerfile, instruction=work, solve=work, test=rewarding(check))
    on_tasks(contained)
    assert contained.run(code=1) == 0
    assert "${GIVEN}, which is not set" in contained.output
    contained.env["GIVEN"] = "given"
    assert (contained.run(), contained.column("passed")) == (1, [True])
    assert "Your variable GIVEN is given to t" in contained.output


def test_an_image_with_no_working_folder_works_in_the_root(contained):
    harbor_task(contained, dockerfile="", test=rewarding("test -f /hello.txt"))
    on_tasks(contained)
    assert (contained.run(), contained.column("passed")) == (1, [True])


def test_the_verifier_meets_the_entrypoints_service_and_the_agents(contained):
    settings = '[environment.healthcheck]\ncommand = "test -e /healthy"\ninterval_sec = 0.1\nretries = 100'
    dockerfile = (
        """WORKDIR /app\nENTRYPOINT ["sh", "-c", "(sleep 0.3; touch /healthy) & exec \\"$@\\"", "-"]"""
    )
    work, check = f"test -e /healthy && bash -c '{SERVER}'", LISTENS
    harbor_task(contained, "t", settings, dockerfile, instruction=work, solve=work, test=rewarding(check))
    on_tasks(contained)
    assert (contained.run(), contained.column("passed")) == (1, [True])
    assert (contained.run("--rerun", "checks"), contained.column("passed")) == (0, [True])
    contained.write("tasks/t/tests/another", "")
    assert contained.run(code=1) == 0
    assert "the agent left programs running" in contained.output


def test_ctrl_c_waits_for_a_verifier_that_needs_the_agents_programs(contained):
    check = "touch $STARTS/verifying; sleep 2; grep -q tail /proc/[0-9]*/comm"
    harbor_task(contained, instruction="setsid tail -f /dev/null &", solve=None, test=rewarding(check))
    on_tasks(contained)
    process = contained.start("run", "b")
    wait_until((contained.logs / "verifying").exists)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (contained.run(), contained.column("passed")) == (0, [True])


def test_a_rescore_finds_what_the_first_verifier_found(contained):
    work = (
        "echo 127.0.0.1 mine >> /etc/hosts; echo edited > given; touch -d 2001-01-01 old; echo x > data/kept"
    )
    check = "grep mine /etc/hosts && grep edited given && test old -ot /bin/sh -a -f data/kept"
    check += " && [[ $no_proxy = *mine ]]"
    files = {"instruction": work, "solve": None, "test": rewarding(check)}
    harbor_task(contained, "mounted", dockerfile="WORKDIR /app\nVOLUME /app/data", **files)
    files |= {"environment/Dockerfile": None, "environment/given": "given", "environment/data/other": ""}
    harbor_task(contained, "rooted", f'[environment]\ndocker_image = "{IMAGE}"', **files)
    on_tasks(contained)
    assert (contained.run(), contained.column("passed")) == (2, [True, True])
    assert (contained.run("--rerun", "checks"), contained.column("passed")) == (0, [True, True])


def test_a_task_cannot_open_this_machine_to_itself(contained):
    contained.env["https_proxy"] = "http://me:dummy-password@127.0.0.1:9"
    with socket.create_server(("127.0.0.1", 0)) as own:
        ask = f"GET http://localhost:{own.getsockname()[1]}/ HTTP/1.0\\r\\n\\r\\n"
        work = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:};"
        work += f' printf "{ask}" >&3; head -1 <&3\' > reply'
        settings = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["localhost"]'
        check = "grep 403 reply && ! grep -q dummy-password /proc/1/environ"
        harbor_task(contained, "t", settings, instruction=work, solve=None, test=rewarding(check))
        on_tasks(contained)
        assert (contained.run(), contained.column("passed")) == (1, [True])


def test_a_task_without_network_binds_its_agent_and_its_verifier(contained):
    fetch = "python3 -c 'import urllib.request as r; r.urlopen(\"http://other.invalid\")' 2>&1 | grep 403"
    work = f"{fetch} > refused"
    settings = "[environment]\nallow_internet = false"
    harbor_task(
        contained, "t", settings, instruction=work, solve=work, test=rewarding(f"test -s refused && {fetch}")
    )
    on_tasks(contained)
    assert (contained.run(), contained.column("passed")) == (1, [True])


def test_a_verifier_that_cannot_pass_costs_nothing_and_holds_up_no_other_task(contained):
    harbor_task(contained, "good")
    harbor_task(contained, "needs-a-tool", test=rewarding("absent-tool"))
    harbor_task(contained, "unbuilt", dockerfile="RUN exit 3")
    on_tasks(contained)
    assert (contained.run(code=1), contained.column("status")) == (1, ["completed", "error", "error"])
    assert (
        "the task's own solution does not pass here, so its verifier is not trusted: it got 0"
        in contained.output
    )


def test_a_reward_that_is_missing_or_unreadable_is_an_error_that_pays_no_agent_twice(contained):
    scripts = {"a": "true", "b": f"echo nan > {REWARD}.txt", "c": f"echo 7 > {REWARD}.txt", "d": "sleep 99"}
    for name, script in scripts.items():
        forging = f"echo 1 > {REWARD}.txt; mkdir /tests; echo 'echo 1 > {REWARD}.txt' > /tests/test.sh"
        harbor_task(
            contained, name, "[verifier]\ntimeout_sec = 2", instruction=forging, solve=None, test=script
        )
    on_tasks(contained)
    assert contained.run(code=1) == 4
    assert (contained.column("status"), contained.column("overall")) == (["error"] * 4, [None] * 4)
    for said in ("wrote neither reward.json", 'holds no reward: "nan"', "gave 7; put", "took more than 2 s"):
        assert said in contained.output
    on_tasks(contained, entry={"rewardRange": [0, 10]})
    assert (contained.run("--task", "c"), contained.column("overall")) == (0, [None, None, 7, None])


def test_steps_share_a_container_and_one_that_is_not_reached_earns_nothing(contained):
    settings = '[[steps]]\nname = "one"\nmin_reward = 1\n[[steps]]\nname = "two"\n[[steps]]\nname = "three"'
    later = rewarding("test -f one -a -f two -a -f set-up -a -f /tests/shared.sh -a ! -e /tests/own")
    with_steps(contained, settings, one=rewarding("test -f one"), two=later, three=rewarding("test -f three"))
    contained.write("tasks/greet/steps/one/tests/own", "")
    contained.write("tasks/greet/steps/two/workdir/setup.sh", "test ! -e /tests/test.sh && touch set-up")
    skipping = {"name": "skips", "query": "touch() { test $1 = three || command touch $1; }"}
    on_tasks(contained, [{"name": "works"}, skipping, {"name": "idle", "query": "exit"}])
    assert (contained.run(), contained.column("overall")) == (7, pytest.approx([1, 2 / 3, 0]))
    assert "one: reward: 0, two: not reached" in contained.cli("show", "b", "idle")
    contained.write("tasks/greet/steps/three/tests/test.sh", rewarding("true"))
    assert (contained.run(), contained.column("overall")) == (0, [1, 1, 0])


def test_a_failed_step_that_only_speaks_of_an_outage_is_scored_once_the_solution_has_passed_again(contained):
    speaking = rewarding("test -f one") + "test -f one || echo 'Connection reset by peer'"
    with_steps(
        contained, '[[steps]]\nname = "one"\n[[steps]]\nname = "two"', one=speaking, two=rewarding("true")
    )
    on_tasks(contained, [{"name": "idle", "query": "exit"}])
    assert (contained.run(), contained.column("overall")) == (2, [0.5])


def test_a_step_that_was_not_verified_makes_the_run_an_error(contained):
    settings = '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n[[steps]]\nname = "three"'
    fragile = f"test -f broken || echo 1 > {REWARD}.txt"
    with_steps(contained, settings, one=rewarding("true"), two=fragile, three=rewarding("true"))
    on_tasks(contained, [{"name": "a", "query": """touch broken; echo '{"cost": 1}' > $AGENT_USAGE_FILE"""}])
    assert (contained.run(code=1), contained.column("overall")) == (2, [None])
    assert 'the verifier of the step "two" wrote neither' in contained.output
    assert "$2.00" in contained.output


def test_what_is_not_supported_is_left_out_by_name(project):
    harbor_task(project, "good", f'[environment]\ndocker_image = "{IMAGE}"\nunknown_key = 1')
    harbor_task(project, "compose", **{"environment/docker-compose.yaml": "services: {}"})
    harbor_task(project, "gpu", "[environment]\ngpus = 1")
    harbor_task(project, "windows", '[environment]\nos = "windows"')
    project.benchmark(
        None, None, tasks=[{"harbor": "tasks/gpu"}, {"harbor": "tasks/[cw]*"}, {"harbor": "tasks/good"}]
    )
    output = project.cli("plan", "b")
    assert "2 to run" in output
    for name, need in (("compose", "Docker Compose"), ("gpu", "a GPU"), ("windows", "Windows")):
        assert f'"{name}" is left out, as it needs {need}' in output
    project.benchmark(None, None, tasks=[{"harbor": "tasks/gpu"}])
    assert "no task is left to run" in project.cli("plan", "b", code=2)


def test_tasks_are_named_by_url_and_commit_and_bring_their_servers(project):
    server = '[[environment.mcp_servers]]\nname = "files"\ntransport = "stdio"\ncommand = "/opt/serve"'
    harbor_task(project, "served", server)
    remote = {"url": (project.folder / "tasks").as_uri(), "ref": project.commit(cwd="tasks"), "subdir": "s*"}
    project.write("tasks/served/task.toml", "not committed")
    project.benchmark(None, None, tasks=[{"harbor": remote}])
    assert '"mcpServers" would not reach an agent of type command' in project.cli("plan", "b", code=2)


def test_tasks_that_come_through_an_included_file_keep_their_fingerprint(project):
    harbor_task(project, settings="[environment]\nallow_internet = false")
    project.write("deep/set.yaml", "tasks: [{harbor: ../tasks}]")

    def hashes(entry):
        variants = [{"name": "a", "agent": {"type": "command", "cmd": "sh"}}]
        with api.opened({"variants": variants, "tasks": [entry]}, folder=project.folder) as plan:
            return [(case.fingerprint, case.score_hash) for case in plan.cases]

    assert hashes({"include": "deep/set.yaml"}) == hashes({"harbor": "tasks"})


def test_a_fetched_task_gets_no_file_of_the_users_and_only_the_variables_that_are_passed(project):
    harbor_task(project, "asks", '[verifier.env]\nA = "${TOKEN}"')
    harbor_task(project, "modest", '[verifier.env]\nA = "${TOKEN:-none}"')
    harbor_task(project, "links")
    (project.folder / "tasks/links/environment/data").symlink_to(project.root / "home")
    remote = {"url": (project.folder / "tasks").as_uri(), "ref": project.commit(cwd="tasks")}
    project.benchmark(None, None, tasks=[{"harbor": remote}])
    output = project.cli("plan", "b")
    assert "2 to run" in output
    assert '"asks" is left out, as it needs your variable TOKEN (add it to options.passEnv)' in output
    assert '"links" is left out, as a link in it leads out' in output
    project.benchmark(None, None, {"passEnv": ["TOK*"]}, tasks=[{"harbor": remote}])
    assert "4 to run" in project.cli("plan", "b")


@pytest.mark.parametrize(
    ("settings", "message"),
    [("[agent]\n\ntimeout_sec = 'soon'", 'task.toml:3: "agent.timeout_sec"'), ("\n[agent\n", "line 2")],
)
def test_a_mistake_in_a_task_names_its_file_and_line(project, settings, message):
    harbor_task(project, settings=settings)
    project.benchmark(None, None, tasks=[{"harbor": "tasks"}])
    assert message in project.cli("plan", "b", code=2)


@pytest.mark.parametrize("text", ["", "{}", '{"a": "1"}', '{"a": NaN}', "[1]", '{"a": 1e999}', "[" * 100_000])
def test_a_reward_has_to_be_finite_numbers(text):
    with pytest.raises(ValueError, match="holds no reward"):
        rewards_in(text, "1")
