"""The five real CLIs against the scripted model server."""

import json
import shutil
import socket
import subprocess
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from jobs import make_job, write
from model_server import Call, Fail, Hang, Say, Shell
from real_clis import CLIS, KEY, agent_block, installed, serving

from loopscore import process
from loopscore.agents import ADAPTERS, conversation, preflight
from loopscore.agents.job import AgentError, Overspent
from loopscore.errors import BadInput
from loopscore.spec.merging import merged

each_cli = pytest.mark.parametrize("cli", CLIS)
SKILL = "---\nname: {0}\ndescription: About {0}.\n---\nBody of {0}.\n"


def job_for(root, cli, server, *prompts, agent=(), **settings):
    return make_job(root, merged(agent_block(cli, server), dict(agent)), *prompts, **settings)


def failure_of(job):
    with pytest.raises(AgentError) as caught:
        conversation.converse(job)
    return caught.value


def everything(delay=0):
    script = f'test "$GREETING" = "$PWD" && sleep {delay} && exec {installed("mcp-server-everything")}'
    return {"command": "sh", "args": ["-c", script], "env": {"GREETING": "{workspacePath}"}}


def echo(cli):
    # Claude Code offers MCP tools only once they are searched for, but takes a call by full name.
    return Call("mcp__my_tools__echo" if cli == "claude" else "echo", {"message": "marco"})


@pytest.mark.parametrize(
    ("cli", "confined"), [*((cli, True) for cli in CLIS), ("copilot", False), ("codex", False)]
)
def test_two_turns_write_a_file_and_count_the_tokens_served(cli, confined, tmp_path):
    script = [Shell('echo "$HOME ${XDG_CONFIG_HOME:-$HOME/.config}" > a.txt'), Say("First."), Say("Second.")]
    with serving(script) as server:
        job = job_for(tmp_path, cli, server, "Write a file.", "And again.", confined=confined)
        outcome = conversation.converse(job)
    done = outcome.conversation
    assert (done.status, done.answer, done.model) == ("completed", "Second.", job.agent.model)
    assert (job.workspace.folder / "a.txt").read_text() == "{0} {0}/.config\n".format(job.env["HOME"])
    assert {path.name for path in job.workspace.folder.iterdir()} == {".git", "a.txt"}
    assert done.usage.tokens == server.served
    assert not done.usage.reported_cost
    assert sum(done.tool_calls.values()) == 1
    assert [step.kind for step in outcome.transcript.steps] == [
        "user",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]
    assert "Write a file." in server.requests[-1].text
    assert conversation.recover(job).conversation.model_dump(exclude="seconds") == done.model_dump(
        exclude="seconds"
    )


@each_cli
def test_the_benchmarks_context_arrives_and_the_users_stays_out(cli, tmp_path):
    write(tmp_path / "given", {"rules.md": "Rule of the variant.", "terse/SKILL.md": SKILL.format("terse")})
    context = {"instructions": str(tmp_path / "given/rules.md"), "skills": [str(tmp_path / "given/terse")]}
    names = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "copilot-instructions.md")
    for folder in (
        ".",
        ".agents",
        ".claude",
        ".codex",
        ".copilot",
        ".gemini",
        ".opencode",
        ".config/opencode",
    ):
        for base in (tmp_path, tmp_path / "home"):
            write(
                base / folder,
                dict.fromkeys(names, "intruder") | {"skills/intruder/SKILL.md": SKILL.format("intruder")},
            )
    servers = json.dumps(
        {"mcpServers": {"intruder": {"command": installed("mcp-server-everything"), "args": []}}}
    )
    write(
        tmp_path / "home",
        dict.fromkeys((".claude.json", ".copilot/mcp-config.json", ".gemini/settings.json"), servers),
    )
    opening = {
        "copilot": Call("skill", {"skill": "terse"}),
        "gemini": Call("activate_skill", {"name": "terse"}),
        "opencode": Shell("cat .agents/skills/terse/SKILL.md"),  # its skill tool downloads ripgrep
        "claude": Call("Skill", {"skill": "terse"}),
        "codex": Shell("cat .agents/skills/terse/SKILL.md"),
    }
    with serving([opening[cli], Say("Done.")]) as server:
        job = job_for(tmp_path, cli, server, agent=context, git=False)
        for destination, source in preflight.context_files(job.agent).items():
            (shutil.copy if source.endswith(".md") else shutil.copytree)(
                source, job.workspace.folder / destination
            )
        done = conversation.converse(job).conversation
    first, last = server.requests[0].text, server.requests[-1].text
    assert "Rule of the variant." in first
    assert "terse" in first
    assert "Body of terse." in last
    assert "intruder" not in last
    assert done.skills_opened == ["terse"]


@each_cli
def test_a_skill_named_in_the_prompt_counts_as_opened_only_if_it_was(cli, tmp_path):
    with serving([Say("Done.")]) as server:
        files = {f"{ADAPTERS[cli].skills}/terse/SKILL.md": SKILL.format("terse")}
        prompt = "$terse" if cli == "codex" else "/terse"
        done = conversation.converse(
            job_for(tmp_path, cli, server, f"{prompt} full\nDo the work.", files=files)
        )
    assert done.conversation.skills_opened == ["terse"] * ("Body of terse." in server.requests[0].text)


@each_cli
def test_a_tool_of_a_slow_mcp_server_is_called(cli, tmp_path):
    with serving([echo(cli), Say("Done.")]) as server:
        job = job_for(tmp_path, cli, server, agent={"mcpServers": {"my_tools": everything(delay=3)}})
        done = conversation.converse(job).conversation
    assert "Echo: marco" in server.requests[-1].text
    assert done.tool_calls == {"my_tools/echo": 1}


@each_cli
def test_an_mcp_server_is_reached_by_url(cli, tmp_path):
    with serving([echo(cli), Say("Done.")]) as server, socket.socket() as probe:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        remote = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Team": "blue"}}
        job = job_for(tmp_path, cli, server, agent={"mcpServers": {"my_tools": remote}})
        argv = [installed("mcp-server-everything"), "streamableHttp"]
        with subprocess.Popen(argv, env=job.env | {"PORT": str(port)}) as mcp:
            try:
                while probe.connect_ex(("127.0.0.1", port)) and mcp.poll() is None:
                    time.sleep(0.1)
                done = conversation.converse(job).conversation
            finally:
                mcp.kill()
    assert "Echo: marco" in server.requests[-1].text
    assert done.tool_calls == {"my_tools/echo": 1}


@each_cli
@pytest.mark.parametrize("broken", [{"command": "no-such-server"}, {"url": "http://127.0.0.1:9/mcp"}])
def test_a_broken_mcp_server_is_an_error(cli, broken, tmp_path):
    with serving([Say("Done.")]) as server:
        error = failure_of(job_for(tmp_path, cli, server, agent={"mcpServers": {"my-index": broken}}))
    assert error.cause == "mcp"
    assert '"my-index"' in str(error)


@pytest.mark.parametrize("cli", ["claude", "gemini"])  # these would go on for minutes
def test_a_cli_that_keeps_being_refused_is_stopped_within_seconds(cli, tmp_path):
    with serving([Fail(429)]) as server:
        error = failure_of(job_for(tmp_path, cli, server))
    assert (error.cause, error.usage) == ("rate_limit", None)
    assert len(server.requests) < 10


@each_cli
def test_a_passing_overload_does_not_cost_the_run(cli, tmp_path):
    replies = iter(
        [Shell("true"), Fail(503 if cli == "codex" else 429), Say("Done.")]
    )  # Codex retries no 429
    with serving(lambda request: next(replies)) as server:
        done = conversation.converse(job_for(tmp_path, cli, server)).conversation
    assert (done.status, done.usage.tokens) == ("completed", server.served)


@each_cli
def test_a_timeout_keeps_the_tokens_served_and_marks_them(cli, tmp_path, monkeypatch):
    def script(request):
        if not request.step:
            return Shell("true")
        time.sleep(1)
        # The limit passes now, however long a busy machine took to get here.
        monkeypatch.setattr(process, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 1000))
        return Hang()

    with serving(script) as server:
        done = conversation.converse(job_for(tmp_path, cli, server)).conversation
    assert done.status == "timeout"
    assert done.usage.partial
    assert done.usage.tokens == server.served.model_copy(update={"estimated": True})


@each_cli
def test_usage_is_known_while_a_cli_runs_so_that_a_cap_can_stop_it(cli, tmp_path):
    def meter(usage):
        return Overspent("Too dear.", by_this_run=False) if usage.tokens.input > 2000 else None

    with serving(lambda request: Shell(f"echo {request.step}; sleep 2")) as server:
        error = failure_of(replace(job_for(tmp_path, cli, server), meter=meter, is_limited=True))
    assert (error.cause, error.usage.partial) == ("interrupt", True)
    assert len(server.requests) in (2, 3)
    assert error.usage.tokens.input > 2000


def test_copilot_marks_its_compaction(tmp_path):
    with serving([Shell("seq 3000"), Say("Done.")]) as server:
        outcome = conversation.converse(job_for(tmp_path, "copilot", server, "Go.", "/compact"))
    assert [step.kind for step in outcome.transcript.steps].count("compaction") == 1


@pytest.mark.parametrize(("prompt", "words"), [("/help", "without asking"), ("Go.", "no reply")])
def test_a_cli_that_never_hears_from_a_model_is_not_scored(prompt, words, tmp_path):
    with serving([Hang()]) as server:
        error = failure_of(job_for(tmp_path, "claude", server, prompt, timeout=4))
    assert (error.cause, error.outcome) == ("start", None)
    assert words in str(error)


def test_time_used_up_by_a_rate_limit_is_not_a_timeout(tmp_path):
    with serving([Shell("true"), Fail(429)]) as server:
        error = failure_of(job_for(tmp_path, "claude", server, timeout=8))
    assert (error.cause, error.usage.tokens.total) == ("rate_limit", server.served.total)


@each_cli
def test_each_call_has_its_command_output_time_and_tokens_and_a_subagents_are_marked(cli, tmp_path):
    task = {"description": "Help", "prompt": "Errand."}
    delegate = {
        "copilot": Call("task", task | {"agent_type": "general-purpose", "name": "aide", "mode": "sync"}),
        "gemini": Call("invoke_agent", {"agent_name": "generalist", "prompt": "Errand."}),
        "opencode": Call("task", task | {"subagent_type": "general"}),
        "claude": Call("Agent", task | {"run_in_background": False}),
        "codex": Call("spawn_agent", {"message": "Errand."}),
    }[cli]

    commands = [
        "echo out-$((6*7))",
        "echo bad-$((6*7)) >&2; exit 3",
        "until test -e errand; do sleep 0.1; done; sleep 1",
    ]
    errand = "touch errand; echo sub-$((6*7))"

    def script(request):
        if "Do the work." in request.text:
            return [*map(Shell, commands[:2]), delegate, Shell(commands[2]), Say("Done.")][request.step]
        finish = Call("complete_task", {"result": {"response": "Back."}}) if cli == "gemini" else Say("Back.")
        return finish if request.step else Shell(errand)

    began = datetime.now(UTC) - timedelta(seconds=1)
    with serving(script) as server:
        outcome = conversation.converse(job_for(tmp_path, cli, server))
    assert (outcome.conversation.answer, outcome.conversation.usage.tokens) == ("Done.", server.served)
    steps = outcome.transcript.steps
    ran = {step.command: step for step in steps if step.command}
    assert [step.command for step in steps if step.command and not step.subagent] == commands
    assert [step.command for step in steps if step.command and step.subagent] == [errand]
    for command, output, failed in (
        (commands[0], "out-42", False),
        (commands[1], "bad-42", True),
        (errand, "sub-42", False),
    ):
        assert (output in ran[command].output, ran[command].failed) == (True, failed)
    assert ran[commands[1]].tokens.input == 1002
    assert sum(outcome.conversation.failed_calls.values()) == 1
    assert all(began < step.time <= datetime.now(UTC) for step in steps)
    assert outcome.transcript.whole


@each_cli
def test_no_cli_holds_a_command_back(cli, tmp_path):
    command = 'rm -r old; for f in a "$TMPDIR/x"; do cat /etc/passwd > $f; done && git add a && touch free'
    with serving([Shell(command), Say("Done.")]) as server:
        job = job_for(tmp_path, cli, server, files={"old/file": ""})
        conversation.converse(job)
    assert (job.workspace.folder / "free").exists()
    assert not (job.workspace.folder / "old").exists()


def test_codex_refusing_rm_f_is_an_error_only_if_the_work_ends_there_undone(tmp_path):
    with serving([Shell("rm -f a"), Say("I may not.")]) as server:
        error = failure_of(job_for(tmp_path, "codex", server))
    assert "denied" in str(error)
    assert error.outcome.conversation.status == "completed"  # which is scored, if it changed a file


def test_copilot_reads_its_config(tmp_path):
    hook = {"type": "command", "bash": "touch configured"}
    with serving([Say("Done.")]) as server:
        job = job_for(tmp_path, "copilot", server, agent={"config": {"hooks": {"sessionStart": [hook]}}})
        conversation.converse(job)
    assert (job.workspace.folder / "configured").exists()


@pytest.mark.parametrize(
    ("cli", "files", "meant"),
    [
        ("claude", ".claude/settings.json", {"permissions": {"deny": ["Bash(touch:*)"]}}),
        ("opencode", "opencode.json", {"permission": {"bash": {"touch *": "deny"}}}),
    ],
)
def test_a_denial_is_an_error_unless_the_variant_asks_for_it(cli, files, meant, tmp_path):
    with serving([Shell("touch a"), Say("I may not.")]) as server:
        job = job_for(tmp_path, cli, server, agent={"config": meant})
        assert conversation.converse(job).conversation.status == "completed"
        assert not (job.workspace.folder / "a").exists()
        error = failure_of(job_for(tmp_path, cli, server, files={files: json.dumps(meant)}))
    assert "denied" in str(error)


@each_cli
def test_a_provider_that_counts_nothing_gives_an_estimate(cli, tmp_path):
    with serving([Say("Done.")], usage=False) as server:
        usage = conversation.converse(job_for(tmp_path, cli, server)).conversation.usage
    assert usage.tokens.estimated
    assert not usage.counted


@each_cli
def test_a_stored_login_carries_over(cli, tmp_path):
    stored = "stored-credential"
    with serving([Say("Done.")]) as server:
        agent = json.loads(json.dumps(agent_block(cli, server)))
        agent["env"] = {name: value for name, value in agent["env"].items() if value != KEY}
        if cli == "copilot":
            account = {"host": "https://github.com", "login": "someone"}
            files = {".copilot/config.json": {"loggedInUsers": [account], "installedPlugins": ["intruder"]}}
        elif cli == "gemini":
            files = {".gemini/settings.json": {"security": agent["config"].pop("security")}}
            write(tmp_path / "home", {".gemini/.env": f"GEMINI_API_KEY={stored}"})
        elif cli == "opencode":
            del agent["config"]["provider"]["local"]["options"]["apiKey"]
            files = {".local/share/opencode/auth.json": {"local": {"type": "api", "key": stored}}}
            files[".config/opencode/opencode.json"] = agent.pop("config")
        elif cli == "claude":
            token = {
                "accessToken": stored,
                "refreshToken": "r",
                "expiresAt": 2**42,
                "scopes": ["user:inference"],
            }
            files = {".claude/.credentials.json": {"claudeAiOauth": token}}
        else:
            provider = agent["config"]["model_providers"]["local"]
            provider["requires_openai_auth"] = bool(provider.pop("env_key"))
            files = {".codex/auth.json": {"OPENAI_API_KEY": stored}}
        write(tmp_path / "home", {name: json.dumps(content) for name, content in files.items()})
        job = make_job(tmp_path, agent)
        conversation.converse(job)
    if cli == "copilot":  # its login only ever goes to GitHub
        config = (job.scratch / "state/config.json").read_text()
        assert "someone" in config
        assert "intruder" not in config
    else:
        assert stored in str(server.requests[0].headers)


@each_cli
def test_a_cli_without_a_login_says_how_to_log_in(cli, tmp_path):
    with serving([Fail(401)]) as server:
        agent = {"type": cli, "env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}}
        if cli in ("codex", "opencode"):
            agent = agent_block(cli, server) | {"env": {}}
        installed(cli)
        error = failure_of(make_job(tmp_path, agent))
    assert error.cause == "login"
    assert ADAPTERS[cli].login_advice in str(error)


@pytest.mark.parametrize(
    ("cli", "good", "bad"),
    [
        (
            "copilot",
            {"reasoningEffort": "high", "allowAll": True, "addDir": ["/usr", "/etc"]},
            {"stream": "no"},
        ),
        ("gemini", {"yolo": True, "includeDirectories": ["/usr"]}, {"noSuchOption": True}),
        (
            "opencode",
            {"agent": "build", "dangerouslySkipPermissions": True, "thinking": True, "share": True},
            {"noSuch": "1"},
        ),
        ("claude", {"maxTurns": "5", "appendSystemPrompt": "Be brief."}, {"permissionMode": "any"}),
        ("codex", {"sandbox": "danger-full-access", "color": "never"}, {"noSuchOption": True}),
    ],
)
def test_options_are_tried_on_the_installed_cli_for_free(cli, good, bad, tmp_path):
    with serving([Say("Done.")]) as server:
        job = job_for(tmp_path, cli, server, "One.", "Two.", agent={"options": good})
        preflight.check(job.agent, job.env)
        with pytest.raises(BadInput, match=f'^"{next(iter(bad))}"'):
            preflight.check(job.agent.model_copy(update={"options": bad | good}), job.env)
        assert preflight.version(job.agent, job.env)[0].isdigit()
        assert not server.requests
        assert conversation.converse(job).conversation.status == "completed"
