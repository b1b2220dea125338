"""Logins get through the seal, and little else does. All keys are dummies, and all servers on loopback."""

import contextlib
import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jobs import make_job, needs_sandbox, write
from model_server import Say, Shell
from real_clis import CLIS, agent_block, installed, loopback_only, serving

from loopscore.agents import conversation
from loopscore.agents.job import AgentError
from loopscore.agents.login import tokens_seen

pytestmark = needs_sandbox
QUIET = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"}
QUIET |= {"AWS_EC2_METADATA_DISABLED": "true", "METADATA_SERVER_DETECTION": "none"}


def closed(job):
    return replace(job, access=replace(job.access, network="closed"))


def web_tools(request):
    kinds = [tool.get("type", "") for tool in request.body.get("tools", [])]
    return [name for name in (*request.tools, *kinds) if "web" in name.lower()]


@pytest.mark.parametrize("cli", CLIS)
def test_on_a_closed_network_a_cli_reaches_its_model_and_has_no_web_tools(cli, tmp_path):
    fetch = "python3 -c 'import urllib.request as u; u.urlopen(\"http://site.test\")' 2> said"
    with serving([Shell(fetch), Say("Done.")]) as server:
        job = closed(make_job(tmp_path, agent_block(cli, server)))
        assert conversation.converse(job).conversation.status == "completed"
    assert "403" in (job.workspace.folder / "said").read_text()
    assert job.workspace.hosts.reached == [server.url.removeprefix("http://")]
    assert "site.test" in job.workspace.hosts.refused
    assert web_tools(server.requests[0]) == []


class Cloud(BaseHTTPRequestHandler):
    """Stands in for a provider and for the user's proxy. It notes each request, and turns it down."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.logins.append(f"{self.path} {self.headers['Authorization']}")
        self.send_error(400)

    do_GET = do_CONNECT = do_POST

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def cloud():
    with loopback_only(), ThreadingHTTPServer(("127.0.0.1", 0), Cloud) as server:
        server.logins = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", server.logins
        server.shutdown()


def bedrock(url):
    login = "[work]\naws_access_key_id = DUMMYACCESSKEYID\naws_secret_access_key = dummy-secret-access-key\n"
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work", "AWS_REGION": "us-east-1"}
    return {".aws/credentials": login}, env | {"ANTHROPIC_BEDROCK_BASE_URL": url}, "DUMMYACCESSKEYID"


def vertex(url):
    """Only a CLI that has read this file asks the proxy for the host that renews it."""
    login = {
        "type": "authorized_user",
        **dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy"),
    }
    env = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_BASE_URL": url}
    env |= {"ANTHROPIC_VERTEX_PROJECT_ID": "dummy", "GOOGLE_CLOUD_PROJECT": "dummy"}
    files = {".config/gcloud/application_default_credentials.json": json.dumps(login)}
    return files, env, "oauth2.googleapis.com:443"


@pytest.mark.parametrize("service", [bedrock, vertex])
def test_claude_logs_in_to_a_cloud_that_the_users_settings_choose(service, tmp_path):
    installed("claude")
    with cloud() as (url, logins):
        files, env, proof = service(url)
        write(tmp_path / "home", files | {".claude/settings.json": json.dumps({"env": env})})
        job = closed(make_job(tmp_path, {"type": "claude", "model": "m", "env": QUIET}))
        with pytest.raises(AgentError) as turned_down:
            conversation.converse(replace(job, env=job.env | {"HTTPS_PROXY": url, "https_proxy": url}))
    assert any(proof in login for login in logins), str(turned_down.value)


def test_a_key_helper_has_the_users_files_and_the_agent_has_only_the_key(tmp_path):
    helper = {"apiKeyHelper": "touch ~/asked; cat ~/.vault/key", "env": {"ANTHROPIC_MODEL": "personal"}}
    files = {".vault/key": "dummy-from-the-helper\n", ".aws/credentials": "unused"}
    write(tmp_path / "home", files | {".claude/settings.json": json.dumps(helper)})
    with serving([Shell("ls -A ~ > seen"), Say("Done.")]) as server:
        agent = {"type": "claude", "env": QUIET | {"ANTHROPIC_BASE_URL": server.url}}
        job = make_job(tmp_path, agent, shows_root=False)
        conversation.converse(job)
    assert (
        "dummy-from-the-helper" in str(server.requests[0].headers) and "dummy-from-the-helper" in tokens_seen
    )
    assert server.requests[0].model != "personal"
    assert not {".vault", ".aws"} & set((job.workspace.folder / "seen").read_text().split())
    assert (tmp_path / "home/asked").exists()


def test_a_key_helper_that_fails_is_a_failed_login(tmp_path):
    write(tmp_path / "home", {".claude/settings.json": '{"apiKeyHelper": "echo locked >&2; exit 1"}'})
    with pytest.raises(AgentError, match=r"apiKeyHelper in .*settings\.json failed: locked"):
        conversation.converse(make_job(tmp_path, {"type": "claude", "cmd": "false"}))


def test_a_variable_that_the_users_provider_settings_name_is_passed(tmp_path):
    with serving([Shell("env > seen"), Say("Done.")]) as server:
        provider = f'name = "own"\nbase_url = "{server.url}/v1"\nenv_key = "TEAM_PASS"'
        write(
            tmp_path / "home",
            {".codex/config.toml": f'model_provider = "own"\n[model_providers.own]\n{provider}'},
        )
        config = {"features": {"plugins": False}, "analytics": {"enabled": False}}
        job = make_job(tmp_path, {"type": "codex", "model": "scripted", "config": config})
        conversation.converse(
            closed(replace(job, env=job.env | {"TEAM_PASS": "dummy-team", "OTHER": "decoy"}))
        )
    assert "dummy-team" in str(server.requests[0].headers)
    assert "decoy" not in (job.workspace.folder / "seen").read_text()
