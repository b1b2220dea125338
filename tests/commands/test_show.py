import json

CALL = {"tool_call_id": "1", "function_name": "sh", "arguments": {"command": "pytest -q"}}
STEP = {
    "source": "agent",
    "message": "",
    "timestamp": "2027-01-01T10:00:00Z",
    "tool_calls": [CALL],
    "observation": {"results": [{"source_call_id": "1", "content": "No module named frob"}]},
    "metrics": {"prompt_tokens": 90, "completion_tokens": 10},
    "extra": {"failed": True},
}
SUMMARY = {"source": "system", "message": "So far.", "extra": {"context_management": {"type": "compaction"}}}
TRAJECTORY = {
    "agent": {"name": "mine", "version": "1", "model_name": "claude-haiku-4-5"},
    "steps": [STEP, SUMMARY],
    "subagent_trajectories": [{"trajectory_id": "aide", "steps": [STEP]}],
    "final_metrics": {"total_prompt_tokens": 1_000_000},
}


def test_a_commands_trajectory_reaches_its_checks_and_show(project):
    query = f"""test $REPEAT = 2 || echo '{json.dumps(TRAJECTORY)}' > "$AGENT_TRAJECTORY_FILE"; echo Done."""
    project.benchmark(query, check="""grep -q '"command": "pytest -q"' "$TRAJECTORY_FILE" """)
    project.run()
    assert (project.column("passed"), project.column("cost")) == ([True, False], [1, None])
    shown = project.cli("show", "b", "a/*/1")
    assert "100 tokens, failed] $ pytest -q\n    No module named frob\n" in shown
    assert "  | [subagent sh" in shown
    assert "not shown" not in shown
    assert "not shown" in project.cli("show", "b", "a/main/2")
    listed = project.cli("show", "b")
    assert [line.split()[:2] for line in listed.splitlines()] == [
        ["a/main/1", "passed"],
        ["a/main/2", "failed"],
    ]
    assert project.cli("show", "b", "a/ma") == listed
    assert "matches 2 runs" in project.cli("show", "b", "a/ma", "--atif", code=2)

    written = project.cli("show", "b", "a", "--atif")
    trajectory = json.loads(written)
    assert [step["source"] for step in trajectory["steps"]] == ["user", "agent", "system", "agent"]
    assert trajectory["steps"][1]["tool_calls"][0]["arguments"] == CALL["arguments"]
    assert trajectory["subagent_trajectories"][0]["trajectory_id"] == "aide"
    assert trajectory["final_metrics"]["total_cost_usd"] == 1
