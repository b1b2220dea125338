"""The runner with scripts as agents, the settings check, logins, and the output parsers."""

import json
import os
import resource
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import make_job, shell_agent, write
from real_clis import CLIS

from loopscore.agents import conversation, output, preflight
from loopscore.agents.faults import diagnose
from loopscore.agents.job import AgentError
from loopscore.agents.login import Login
from loopscore.environments.workspace import Workspace
from loopscore.errors import BadInput
from loopscore.records import Conversation, Tokens
from loopscore.spec.models import Agent

REPORT = """echo '{"input": 10, "cachedInput": 4, "output": 2, "cost": 0.25}' > "$AGENT_USAGE_FILE";"""


def run(root, script, *prompts, **limits):
    return conversation.converse(
        make_job(root, shell_agent(script), *prompts, git=False, **limits)
    ).conversation


def test_a_command_reads_the_prompt_and_its_tokens_are_estimated(tmp_path):
    done = run(tmp_path, "tr a-z A-Z", "twelve chars")
    assert (done.status, done.answer, done.skills_opened) == ("completed", "TWELVE CHARS", None)
    assert done.usage.tokens == Tokens(input=3, output=3, estimated=True)


def test_the_usage_of_turns_adds_up(tmp_path):
    done = run(tmp_path, f"{REPORT} cat", "one", "two")
    assert (done.answer, done.usage.reported_cost) == ("two", 0.5)
    assert done.usage.tokens == Tokens(input=20, cached_input=8, output=4)


def test_usage_that_misses_a_turn_is_not_exact(tmp_path):
    usage = run(tmp_path, f"if grep -q one; then {REPORT} fi", "one", "two").usage
    assert (usage.partial, usage.tokens.estimated, usage.tokens.total) == (True, True, 16)


@pytest.mark.parametrize(
    "making",
    [
        "echo '{' >",
        "echo '{\"input\": -1}' >",
        'echo \'{"input": NaN, "cost": NaN}\' >',
        "echo [] >",
        "mkfifo",
        "mkdir",
    ],
)
def test_a_usage_file_that_makes_no_sense_gives_an_estimate(making, tmp_path):
    usage = run(tmp_path, f'{making} "$AGENT_USAGE_FILE"').usage
    assert (usage.counted, usage.reported_cost) == (False, None)


def test_placeholders_are_filled_once(tmp_path):
    names = (
        "{prompt}",
        "{workspacePath}",
        "{requirementsFile}",
        "{requirementsContent}",
        "{model}-{repeat}",
        "{x}",
    )
    agent = shell_agent(
        'printf "%s\\n" "$@"', *names, model="m", options={"maxTurns": ["1", "2"], "no": False}
    )
    job = replace(make_job(tmp_path, agent, "say {model}", files={"requirements.md": "a {prompt}"}), repeat=3)
    assert conversation.converse(job).conversation.answer.splitlines() == [
        *(
            "say {model}",
            str(job.workspace.folder),
            f"{job.workspace.folder}/requirements.md",
            "a {prompt}",
            "m-3",
            "{x}",
        ),
        *("--max-turns", "1", "--max-turns", "2"),
    ]


def test_a_prompt_too_long_for_an_argument_is_an_error(tmp_path):
    with pytest.raises(AgentError, match="could not be started"):
        conversation.converse(make_job(tmp_path, shell_agent("true", "{prompt}"), "x" * 3_000_000))


def test_failing_without_spending_is_an_error_that_may_yet_be_a_crash(tmp_path):
    with pytest.raises(AgentError, match="code 3: no such flag") as caught:
        run(tmp_path, "echo no such flag >&2; exit 3")
    assert (caught.value.cause, caught.value.usage) == ("start", None)
    assert caught.value.outcome.conversation.status == "crashed"


def test_failing_after_spending_is_a_crash_and_ends_the_conversation(tmp_path):
    done = run(tmp_path, f"{REPORT} exit 3", "one", "two")
    assert (done.status, done.usage.tokens.total) == ("crashed", 16)


def test_the_time_limit_covers_all_turns(tmp_path):
    done = run(tmp_path, f"{REPORT} sleep 0.6", *"abcdef", timeout=1.5)
    assert (done.status, done.usage.partial) == ("timeout", True)
    assert 1.5 <= done.seconds < 3


@pytest.mark.parametrize("kind", ["command", "copilot"])
def test_a_flood_of_bytes_takes_little_memory(kind, tmp_path):
    write(
        tmp_path,
        {"flood": f"#!/bin/sh\n{cli_saying('Hello.')}\nhead -c 400000000 /dev/zero | tr '\\0' '\\377'"},
    )
    (tmp_path / "flood").chmod(0o755)
    job = make_job(tmp_path, {"type": kind, "cmd": str(tmp_path / "flood")})
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    outcome = conversation.converse(job)
    outcome.logs[0].stdout.unlink()
    assert "Hello." in outcome.conversation.answer
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 60_000


def cli_saying(text):
    return f"echo '{json.dumps({'type': 'assistant.message', 'data': {'content': text}})}'"


def test_recovery_starts_nothing_and_needs_every_turn_to_have_ended(tmp_path):
    job = make_job(tmp_path, shell_agent(f"{REPORT} echo x >> starts; cat"), "one", "two")
    assert conversation.recover(job) is None
    outcome = conversation.converse(job)
    recovered = conversation.recover(job)
    assert (recovered.transcript, recovered.conversation.usage) == (
        outcome.transcript,
        outcome.conversation.usage,
    )
    assert (job.workspace.folder / "starts").read_text() == "x\nx\n"
    outcome.logs[1].file("exit").write_text("137\n")
    assert conversation.recover(job) is None


@pytest.mark.parametrize(
    ("agent", "culprit"),
    [
        ({"type": "command"}, "command"),
        ({"type": "command", "cmd": "x", "mcpServers": {"a": {"command": "b"}}}, "mcpServers"),
        ({"type": "copilot", "options": {"outputFormat": "text"}}, "outputFormat"),
        ({"type": "gemini", "options": {"acp": True}}, "acp"),
        ({"type": "claude", "args": ["--output-format=text"]}, "--output-format"),
        ({"type": "opencode", "model": "gpt-5"}, "gpt-5"),
        ({"type": "codex", "mcpServers": {"index": {}}}, "index"),
        ({"type": "codex", "mcpServers": {"index": {"url": "u", "args": ["a"]}}}, "index"),
        ({"type": "codex", "mcpServers": {"my index": {"command": "c"}}}, "my index"),
        ({"type": "claude", "mcpServers": {"index": {"command": "c", "cwd": "d"}}}, "cwd"),
        ({"type": "codex", "config": {"a": None}}, "config"),
        ({"type": "claude", "skills": [__file__]}, "test_agents.py"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(agent, culprit):
    with pytest.raises(BadInput, match=f'^"{culprit}"'):
        preflight.check_settings(Agent.model_validate(agent))


def test_a_missing_cli_is_refused_by_name():
    with pytest.raises(BadInput, match=r'^"codex" is not installed'):
        preflight.check(Agent(type="codex"), {"PATH": "/nonexistent"})


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("unexpected status 401 Unauthorized", "login"),
        ("400 API key not valid", "login"),
        ("403 Quota exceeded", "rate_limit"),
        ("529 overloaded", "outage"),
        ("400 prompt is too long: 204291 tokens, 500 over", None),
    ],
)
def test_outside_causes_are_told_from_the_agents_own(message, cause):
    assert diagnose(message) == cause


def recovered(root, cli, events, code="0"):
    job = make_job(root, {"type": cli}, git=False)
    text = "\n".join(map(json.dumps, events))
    write(job.scratch, {"turn-1.in": "", "turn-1.out": text, "turn-1.err": text, "turn-1.exit": code})
    return conversation.recover(job)


def test_opencodes_answer_stands_when_it_compacts_afterwards_and_asks_again(tmp_path):
    def reply(text):
        finish = {"type": "step_finish", "part": {"id": text, "reason": "stop"}}
        return [{"type": "text", "part": {"text": text}}, finish]

    go_on = {
        "type": "text",
        "part": {"text": "Go on.", "synthetic": True, "metadata": {"compaction_continue": True}},
    }
    outcome = recovered(tmp_path, "opencode", [*reply("42"), *reply("Summary."), go_on, *reply("No more.")])
    assert outcome.conversation.answer == "42"
    assert [step.kind for step in outcome.transcript.steps] == [
        "user",
        "assistant",
        "compaction",
        "assistant",
    ]


def test_runs_take_turns_while_their_login_is_about_to_expire(tmp_path):
    """The stand-in takes a while to renew it, as a CLI does."""
    login = {"claudeAiOauth": {"refreshToken": "old", "expiresAt": 1000}}
    events = [EVENTS["claude"][1], {"type": "result"}]
    script = f"""#!/bin/sh
        file=$CLAUDE_CONFIG_DIR/.credentials.json
        if grep -q old $file; then touch renewed; sleep 1; sed -i 's/old/new/; s/1000/{2**42}/' $file; fi
        printf '%s\\n' {shlex.join(map(json.dumps, events))}"""
    write(tmp_path, {"home/.claude/.credentials.json": json.dumps(login), "cli": script})
    (tmp_path / "cli").chmod(0o755)
    first = make_job(tmp_path, {"type": "claude", "cmd": str(tmp_path / "cli")}, git=False, confined=False)
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        (folder / "work").mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        jobs = [replace(first, workspace=Workspace(folder / "work"), scratch=folder) for folder in folders]
        assert {outcome.conversation.status for outcome in pool.map(conversation.converse, jobs)} == {
            "completed"
        }
    assert len(list(tmp_path.glob("*/work/renewed"))) == 1


def logins(root, content):
    write(root, {"user/auth.json": json.dumps(content)})
    runs = [Login(root / "user/auth.json", root / name / "auth.json") for name in "ab"]
    for login in runs:
        login.sync()
    return runs


def test_a_refreshed_token_reaches_the_user_and_the_other_runs(tmp_path):
    first, second = logins(tmp_path, {"tokens": {"refresh": "old"}})
    first.copy.write_text('{"tokens": {"refresh": "new"}}')
    for login in (second, first, second, first):
        login.sync()
    assert all("new" in path.read_text() for path in (first.original, first.copy, second.copy))
    assert first.original.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("left", ["", "{", "{}", '{"tokens": {"refresh": ""}}', '{"tokens": null}'])
def test_a_run_that_loses_its_login_does_not_log_the_user_out(left, tmp_path):
    login, _ = logins(tmp_path, {"tokens": {"refresh": "old"}})
    login.copy.write_text(left)
    login.sync()
    assert "old" in login.original.read_text()


def test_a_token_refreshed_just_before_a_kill_comes_back(tmp_path):
    login, _ = logins(tmp_path, {"refresh": "old"})
    os.utime(login.original, (0, 0))
    login.copy.write_text('{"refresh": "new"}')
    Login(login.original, login.copy).resume()
    assert "new" in login.original.read_text()


def test_a_token_refreshed_inside_the_sandbox_comes_back(tmp_path):
    write(tmp_path, {"home/.codex/auth.json": '{"refresh": "old"}'})
    write(tmp_path, {"cli": '#!/bin/sh\nsed -i s/old/new/ "$CODEX_HOME/auth.json"; exit 1'})
    (tmp_path / "cli").chmod(0o755)
    with pytest.raises(AgentError):
        conversation.converse(make_job(tmp_path, {"type": "codex", "cmd": str(tmp_path / "cli")}))
    assert "new" in (tmp_path / "home/.codex/auth.json").read_text()


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.binary(max_size=30).map(lambda piece: piece.replace(b"\0", b"\n"))))
def test_lines_come_once_and_whole_however_they_are_written(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "growing"
    lines, seen = output.NewLines(path), []
    with path.open("wb", buffering=0) as file:
        for piece in pieces:
            file.write(piece)
            seen += lines.new(ended=False)
    with path.open("rb") as file:
        assert [*seen, *lines.new()] == list(file)


COUNTS = {"input_tokens": 9, "output_tokens": 3, "inputTokens": 9, "total_tokens": 14, "input": 9}
EVENTS = {
    "copilot": [
        {"type": "assistant.message", "data": {"content": "Hi."}},
        {"type": "tool.execution_start", "data": {"toolName": "skill", "arguments": {"skill": "s"}}},
        {"type": "session.mcp_servers_loaded", "data": {"servers": [{"name": "n", "status": "connected"}]}},
        {"type": "session.error", "data": {"statusCode": 400, "message": "No."}},
        {"type": "result", "sessionId": "s"},
    ],
    "gemini": [
        {"type": "message", "role": "assistant", "content": "Hi."},
        {"type": "tool_use", "tool_name": "read", "parameters": {}},
        {
            "type": "result",
            "status": "error",
            "error": {"message": "No."},
            "stats": {"models": {"m": COUNTS}},
        },
    ],
    "opencode": [
        {"type": "text", "part": {"text": "Hi."}},
        {"type": "tool_use", "part": {"tool": "read", "state": {"input": {}}}},
        {"type": "step_finish", "part": {"id": "p", "tokens": COUNTS, "cost": 1}},
        {"type": "error", "error": {"name": "E", "data": {"message": "No."}}},
    ],
    "claude": [
        {
            "type": "system",
            "subtype": "init",
            "session_id": "s",
            "mcp_servers": [{"name": "n", "status": "x"}],
        },
        {"type": "assistant", "message": {"model": "m", "content": [{"type": "text", "text": "Hi."}]}},
        {
            "type": "result",
            "is_error": True,
            "result": "No.",
            "modelUsage": {"m": COUNTS},
            "total_cost_usd": 1,
        },
    ],
    "codex": [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Hi."}},
        {"type": "item.completed", "item": {"type": "mcp_tool_call", "server": "n", "tool": "t"}},
        {"type": "turn.completed", "usage": COUNTS},
        {"type": "turn.failed", "error": {"message": "No."}},
    ],
}
ODD = st.sampled_from(
    [None, True, -1, 10**400, 1e308, float("nan"), "", "\ud800", [], [None], {}, {"\ud800": 1}]
)


def damaged(value):
    """The value with any of its parts replaced by something odd."""
    if isinstance(value, dict):
        kept = st.fixed_dictionaries({key: damaged(part) for key, part in value.items()})
    else:
        kept = st.tuples(*map(damaged, value)) if isinstance(value, list) else st.just(value)
    return st.integers(0, 5).flatmap(lambda n: ODD if n == 5 else kept)


@pytest.mark.parametrize("cli", CLIS)
@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(data=st.data())
def test_any_output_gives_a_storable_outcome_or_an_agent_error(cli, tmp_path_factory, data):
    root = tmp_path_factory.getbasetemp() / cli / "root"
    root.mkdir(parents=True, exist_ok=True)
    events = data.draw(st.lists(st.one_of(*map(damaged, EVENTS[cli])), max_size=6))
    try:
        outcome = recovered(root, cli, events, data.draw(st.sampled_from(["0", "1", "145", "timeout"])))
    except AgentError as error:
        assert os.fsencode(str(error))
    else:
        assert (
            Conversation.model_validate_json(outcome.conversation.model_dump_json()) == outcome.conversation
        )
        assert outcome.transcript.model_dump_json()
