"""The real CLIs through `loopscore run`."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from jobs import NO_SANDBOX
from model_server import Fail, Say, Shell
from project import BIN, ROOT, Project
from real_clis import CLIS, KEY, agent_block, environment, installed, serving

NOBODY = 65534
VERDICT = json.dumps({"criteria": [{"score": 0.9, "reason": "The file is there."}]})


def offline(project):
    env = environment(project.root / "home")
    (project.root / "home/.cache").rmdir()  # as for a new user
    project.env |= env | {"PATH": f"{BIN}:{env['PATH']}"}


def as_nobody(root):
    """A command prefix. Python and the project are shown to that user even where they lie under /root."""
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", root], check=True)
    line = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--tmpfs", "/root"]
    for path in (Path(sys.base_prefix), Path(sys.prefix), ROOT):
        line += [
            word
            for above in reversed(path.parents)
            if above.is_relative_to("/root")
            for word in ("--dir", above)
        ]
        line += ["--ro-bind", path, path]
    return [*line, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all"]


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_five_clis_fill_one_table_from_inside_the_sandbox(user):
    if reason := NO_SANDBOX or (user == "root" and os.getuid() and "not running as root"):
        pytest.skip(reason)

    def script(request):
        if "The criteria:" in request.text:
            return Say(VERDICT)
        return (
            Say("Done.")
            if request.step
            else Shell(f"id -u > out.txt; cat {folder}/project/b.bench.yaml > peek")
        )

    with tempfile.TemporaryDirectory() as folder, serving(script) as server:
        project = Project(Path(folder))
        offline(project)
        uid = NOBODY if user == "ordinary" and not os.getuid() else os.getuid()
        mcp = {"mcpServers": {"everything": {"command": installed("mcp-server-everything")}}}
        price = {"pricing": {"inputCostPerMillionTokens": 2, "outputCostPerMillionTokens": 2}}
        benchmark = {
            "options": {"runCount": 1, "parallel": 2, "sandbox": "required"},
            "variantDefaults": {"query": "Write out.txt."},
            "variants": [{"name": cli, "agent": agent_block(cli, server) | mcp | price} for cli in CLIS],
            "measure": [
                {"type": "shell", "command": f"grep -x {uid} out.txt && test ! -s peek"},
                {"type": "judge", "agent": agent_block("claude", server) | price},
            ],
        }
        project.write("b.bench.yaml", json.dumps(benchmark))
        argv = [*(as_nobody(folder) if uid != os.getuid() else []), BIN / "loopscore", "run", "b.bench.yaml"]
        for _ in range(2):
            subprocess.run(argv, cwd=project.folder, env=project.env, check=True)
        assert project.column("variant") == list(CLIS)
        assert project.column("passed") == [True] * 5
        assert project.column("judge") == [0.9] * 5
        assert len(server.requests) == 5 * 3
        judged = (
            json.loads(text) for path, text in project.stored().items() if path.name.startswith("judge-")
        )
        judges = sum(sum(judge["usage"]["tokens"].values()) for judge in judged)
        agents = sum(tokens["total"] for tokens in project.column("tokens"))
        assert agents + judges == server.served.total
        assert sum(project.column("cost")) == pytest.approx(agents * 2e-6)
        assert not any(KEY.encode() in content for content in project.stored().values())


def test_a_failed_login_is_tried_once_and_leaves_the_rest_pending(project):
    offline(project)
    with serving([Fail(401)]) as server:
        benchmark = {
            "options": {"parallel": False},
            "variants": [{"name": "a", "query": "Go.", "agent": agent_block("claude", server)}],
        }
        project.write("b.bench.yaml", json.dumps(benchmark))
        project.run(code=1)
    assert project.column("status") == ["error", "pending", "pending"]
    assert "claude auth login" in project.output


@pytest.mark.parametrize("name", ["caveman-skill", "opencode"])
def test_the_example_benchmarks_have_tasks_that_can_fail_and_pass(project, name):
    assert "proved" in project.cli("verify", ROOT / f"benchmarks/{name}.bench.yaml")


def test_the_tokens_of_a_login_reach_no_stored_file(project):
    login = project.root / "home/.codex/auth.json"
    login.parent.mkdir()
    login.write_text('{"tokens": {"refresh_token": "dummy-login-first"}}')
    script = """\
        #!/bin/sh
        test -f "$CODEX_HOME/auth.json" || exit 0
        cat "$CODEX_HOME/auth.json" | tee before.txt >&2
        sed -i s/first/second/ "$CODEX_HOME/auth.json"
        cat "$CODEX_HOME/auth.json" | tee after.txt >&2
        exit 1
    """
    project.write("cli", script).chmod(0o755)
    project.benchmark(agent={"type": "codex", "cmd": "./cli", "args": []}, options={"runCount": 1})
    project.run(code=1)
    stored = b"".join(project.stored().values()) + (project.results / "report.html").read_bytes()
    assert b"refresh_token" in stored
    assert b"dummy-login" not in stored
    assert "dummy-login-second" in login.read_text()


@pytest.mark.parametrize("cli", CLIS)
def test_an_agent_works_at_the_path_where_its_workspace_was_prepared(project, cli):
    offline(project)
    with serving([Shell("pwd -P > out.txt"), Say("Done.")]) as server:
        project.benchmark(
            "Go.",
            "cmp index out.txt",
            options={"runCount": 1},
            agent=agent_block(cli, server) | {"cmd": cli, "args": []},
            defaults={"commands": {"prepare": ["pwd -P > index"]}},
        )
        project.run()
    assert project.column("passed") == [True]


def counted_codex(project, server, **options):
    """The real CLI behind a script that counts its starts and can claim another version."""
    offline(project)
    script = f"""\
        #!/bin/sh
        test "$1" = --version && echo "$CLAIMED" && exit
        test -d "$CODEX_HOME" -a -f given && date +%s >> "$STARTS/agents"
        exec {installed("codex")} "$@"
    """
    (project.root / "bin").mkdir(exist_ok=True)
    project.write("../bin/codex", script).chmod(0o755)
    project.env["PATH"] = f"{project.root}/bin:{project.env['PATH']}"
    agent = agent_block("codex", server) | {"cmd": "codex", "args": [], "costPerMillionTokens": 1}
    variants = [{"name": "a"}, {"name": "b", "query": "Go on."}]
    setup = {"setup": {"files": {"given": ""}}}
    project.benchmark(
        "Go.", options={"runCount": 1, **options}, agent=agent, variants=variants, defaults=setup
    )


def test_a_cli_update_runs_only_what_is_missing_until_stale_runs_are_asked_for(project):
    with serving([Say("Done.")]) as server:
        counted_codex(project, server)
        project.env["CLAIMED"] = "1.0.0"
        assert project.run() == 2
        project.env["CLAIMED"] = "2.0.0"
        assert project.run() == 0
        assert project.run("--runs", "2", code=1) == 2
        assert project.summary["verdict"] == "withheld"
        assert project.run("--runs", "2", "--rerun", "stale") == 2
        assert project.run("--runs", "2", "--rerun", "stale") == 0


def test_rate_limits_back_off_under_a_cap_too_and_the_third_ends_the_tries(project):
    with serving([Fail(429)]) as server:
        counted_codex(project, server, runCount=3, maxCost=5, parallel=4)
        project.run("--variant", "a", code=1)
    first, second, third = map(int, (project.logs / "agents").read_text().split())
    assert second - first >= 5
    assert third - second >= 20
    assert project.output.count("was not started again") == 1
    assert project.column("status").count("error") == 3
