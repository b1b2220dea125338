"""The real CLIs in an image that has none of them, and no Node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from containers import IMAGE, harbor_task, podman, rewarding
from model_server import Say, Shell
from project import BIN
from real_clis import CLIS, KEY, agent_block, environment, installed, serving

VERDICT = json.dumps({"criteria": [{"score": 0.9, "reason": "The file is there."}]})
SERVER = """
import json, sys

open("/served", "w").close()
for request in filter(lambda request: "id" in request, map(json.loads, sys.stdin)):
    about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": ""}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": about}), flush=True)
"""
AS_ON_A_MAC = """
from loopscore.environments.container import engine
from loopscore.cli import main

engine.is_linux = lambda: False
engine.own_network = lambda: ["--network", "host"]
main()
"""


def offline(project):
    env = environment(project.root / "home")
    project.env |= env | {"PATH": f"{BIN}:{env['PATH']}:/usr/sbin"}


def working(command):
    def script(request):
        if "The criteria:" in request.text:
            return Say(VERDICT)
        return Say("Done.") if request.step else Shell(command)

    return script


@pytest.mark.parametrize(("user", "clis"), [("root", CLIS), ("nobody", ["claude", "codex"])])
def test_the_users_clis_and_a_judge_are_brought_in(contained, user, clis):
    offline(contained)
    with serving(working("id -un > out.txt; cat /etc/debian_version > /var/tmp/system")) as server:
        mcp = {"mcpServers": {"everything": {"command": installed("mcp-server-everything")}}}
        benchmark = {
            "options": {"runCount": 1, "parallel": 2, "network": "closed"},
            "environment": {"image": IMAGE, "user": user},
            "variantDefaults": {"query": "Write out.txt."},
            "variants": [{"name": cli, "agent": agent_block(cli, server) | mcp} for cli in clis],
            "measure": [
                {"type": "shell", "command": f"grep -x {user} out.txt && grep ^13 /var/tmp/system"},
                {"type": "judge", "agent": agent_block("claude", server)},
            ],
        }
        contained.write("b.bench.yaml", json.dumps(benchmark))
        contained.run()
        assert contained.column("passed") == [True] * len(clis), contained.output
        assert contained.column("judge") == [0.9] * len(clis)
        assert len(server.requests) == 3 * len(clis)
    assert [tokens["total"] > 0 and not tokens.get("estimated") for tokens in contained.column("tokens")] == [
        True
    ] * len(clis)
    assert not any(KEY.encode() in content for content in contained.stored().values())


def test_a_script_around_a_cli_is_run_and_finds_that(contained):
    offline(contained)
    contained.write("wrap.sh", '#!/bin/sh\ntouch wrapped; exec codex "$@"\n').chmod(0o755)
    with serving(working("touch out.txt")) as server:
        agent = agent_block("codex", server) | {"cmd": "./wrap.sh", "args": []}
        contained.benchmark(
            "Go.", "test -f wrapped -a -f out.txt", {"runCount": 1}, agent, environment={"image": IMAGE}
        )
        contained.run()
    assert contained.column("passed") == [True]


def test_each_step_of_a_harbor_task_is_a_new_conversation_and_all_are_counted(contained):
    offline(contained)
    steps = {f"steps/{name}/instruction.md": f"Take step {name}." for name in ("one", "two")}
    settings = '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n'
    secret = contained.write("../home/notes.txt", "private")
    settings += '[[environment.mcp_servers]]\nname = "own"\ntransport = "stdio"\n'
    settings += f'command = "python3"\nargs = ["/serve.py", "{secret}"]'
    steps |= {
        "environment/serve.py": SERVER,
        "test": rewarding(f"test -f hello.txt -a -f /served -a ! -e {secret}"),
    }
    harbor_task(
        contained, "t", settings, "WORKDIR /app\nCOPY serve.py /", instruction=None, solve=None, **steps
    )
    with serving(working("echo hello > hello.txt")) as server:
        variants = [{"name": "a", "agent": agent_block("claude", server)}]
        benchmark = {"options": {"runCount": 1}, "variants": variants, "tasks": [{"harbor": "tasks/*"}]}
        contained.write("b.bench.yaml", json.dumps(benchmark))
        contained.run()
    assert contained.column("overall") == [1]
    assert ["step one" in request.text for request in server.requests] == [True, True, False, False]
    assert contained.column("tokens")[0]["total"] == server.served.total


def test_on_another_system_the_linux_build_of_the_same_version_is_installed(contained):
    """This machine's Node and npm stand in for Node's image. Only `npm install` reaches beyond loopback."""
    tools = contained.root / "tools"
    shutil.copytree(Path(shutil.which("npm")).resolve().parents[1], tools / "npm")
    shutil.copy(shutil.which("node"), tools)
    copies = "COPY node /usr/local/bin/\nCOPY npm /npm\nRUN ln -s /npm/bin/npm-cli.js /usr/local/bin/npm"
    (tools / "Dockerfile").write_text(f"FROM {IMAGE}\n{copies}\n")
    podman("build", "--layers", "--network", "none", "--tag", "localhost/loopscore-test-node", tools)
    version = subprocess.check_output([installed("codex"), "--version"], env=environment(tools), text=True)
    release = f"@openai/codex@{version.split()[-1]}"
    images = {"LOOPSCORE_NODE_IMAGE": "localhost/loopscore-test-node", "LOOPSCORE_PYTHON_IMAGE": IMAGE}
    install = (
        "from loopscore.environments.container import engine, kit; import os;"
        f"kit.linux_build({release!r}, engine.obtain({IMAGE!r}).platform, os.environ, is_musl=False)"
    )
    npmrc = {"NPM_CONFIG_USERCONFIG": os.environ.get("NPM_CONFIG_USERCONFIG") or str(Path.home() / ".npmrc")}
    subprocess.run(
        [sys.executable, "-c", install], env=os.environ | contained.env | images | npmrc, check=True
    )

    offline(contained)
    contained.env |= images
    # It tells its version, and cannot run on Linux.
    mac_build = contained.write("../mac/codex", f"#!{sys.executable}\nprint({version!r})")
    mac_build.chmod(0o755)
    contained.env["PATH"] = f"{mac_build.parent}:{contained.env['PATH']}"
    with serving(working("echo done > out.txt")) as server:
        benchmark = {
            "options": {"runCount": 1},
            "environment": {"image": IMAGE},
            "variants": [{"name": "a", "query": "Go.", "agent": agent_block("codex", server)}],
            "measure": [{"type": "shell", "command": "test -f out.txt"}],
        }
        contained.write("b.bench.yaml", json.dumps(benchmark))
        line = [sys.executable, "-c", AS_ON_A_MAC, "run", "b"]
        done = subprocess.run(line, cwd=contained.folder, env=contained.env, capture_output=True, text=True)
    assert "Copying Python for containers" in done.stderr
    assert (done.returncode, contained.column("passed")) == (0, [True]), done.stderr
