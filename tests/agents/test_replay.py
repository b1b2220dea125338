"""Runs that 0.3 stored get their outputs and their true endings from the logs that it kept."""

import json
from pathlib import Path

from releases import Release

from loopscore.agents.replay import ReplayingStore

CLI = """\
    #!/bin/sh
    test "$1" = --version && exec echo 1.0.0
    read -r name || test -n "$name" || exit 1
    echo x >> LOGS/agents; touch out.txt; cat LOGS/$name.jsonl; . LOGS/$name.sh
"""


def reply(block, second):
    message = {"model": "claude-haiku-4-5", "content": [block]}
    return {"type": "assistant", "message": message, "timestamp": f"2026-12-01T10:00:0{second}Z"}


def result(**keys):
    return {"type": "result", "modelUsage": {"claude-haiku-4-5": {"inputTokens": 1_000_000}}, **keys}


WORK = [
    {"type": "system", "subtype": "init", "session_id": "s"},
    reply({"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "pytest"}}, 0),
    {
        "type": "user",
        "message": {
            "content": [{"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": "2 failed"}]
        },
    },
    reply({"type": "text", "text": "Done."}, 1),
]
ENDINGS = {
    "fine": (result(), "exit 0"),
    "budget": (result(is_error=True, api_error_status=400, result="The piggy bank is empty."), "exit 1"),
    "full": (result(is_error=True, terminal_reason="prompt_too_long", result="Too long."), "exit 1"),
    "lingers": (result(), "exec sleep 600"),
}


def test_outputs_are_shown_and_only_a_false_result_is_run_again(project, tmp_path):
    project.write("bin/claude", CLI.replace("LOGS", str(project.logs))).chmod(0o755)
    for name, (last, then) in ENDINGS.items():
        (project.logs / f"{name}.jsonl").write_text(
            "".join(f"{json.dumps(event)}\n" for event in (*WORK, last))
        )
        (project.logs / f"{name}.sh").write_text(then)
    benchmark = {
        "options": {"runCount": 1, "timeout": 6, "writable": [str(project.logs)]},
        "variants": [{"name": "a", "agent": {"type": "claude", "cmd": "bin/claude"}}],
        "tasks": [{"name": name, "query": name} for name in ENDINGS],
    }
    project.write("b.bench.yaml", json.dumps(benchmark))
    Release("0.3.0", tmp_path / "release").cli(project, "run", "b")
    assert project.column("status") == ["completed", "crashed", "crashed", "timeout"]
    stored = project.stored()

    project.cli("report", "b", code=1)
    assert project.column("status") == ["completed", "error", "crashed", "completed"]
    assert (project.column("seconds")[3], project.summary["spent"]["agents"]["dollars"]) == (1, 4)
    assert "[user] fine\n[Bash, 0.0 s, failed] $ pytest\n    2 failed\n" in project.cli("show", "b", "a/fine")
    assert project.stored() == stored
    (project.logs / "budget.jsonl").write_text((project.logs / "fine.jsonl").read_text())
    (project.logs / "budget.sh").write_text("exit 0")
    assert project.run() == 1


def test_a_run_that_did_not_linger_keeps_its_time(tmp_path):
    attempt = ReplayingStore(tmp_path).attempt("key-1", "20261201T100000.000000-abc")
    attempt.folder.mkdir(parents=True)
    stored = json.loads(next(Path(__file__).parents[1].glob("stores/format-1/**/agent.json")).read_text())
    stored["conversation"] |= {"seconds": 30, "toolCalls": {"index/find": 1}}
    attempt.write("agent.json", json.dumps(stored).encode())
    attempt.write("inputs.toml", b'prompts = ["Go."]\n[agent]\ntype = "claude"')
    attempt.write("stdout.log", "".join(f"{json.dumps(event)}\n" for event in (*WORK, result())).encode())
    conversation = attempt.agent.conversation
    assert (conversation.seconds, conversation.failed_calls) == (30, {"Bash": 1})
