"""The cap holds while agents run, and a run's own limit is kept like its time limit."""

import pytest


def spending(dollars, then="echo done > out.txt"):
    """Reports a dollar more for each request."""
    report = 'echo "{\\"cost\\": $n}" > "$AGENT_USAGE_FILE"; echo x >> "$STARTS/dollars"'
    return f"for n in $(seq {dollars}); do test $n = 1 || sleep 1; {report}; done; {then}"


def test_runs_in_flight_are_stopped_at_the_cap_and_left_pending(project):
    project.benchmark(spending("$((REPEAT == 1 ? 1 : 60))"), options={"runCount": 3, "maxCost": 5})
    project.run(code=1)
    assert project.column("status") == ["completed", "pending", "pending"]
    spent = project.summary["spentNow"]["agents"]["dollars"]
    assert 5 < spent <= 5 + 2 * 2  # a request for each, and one more on a machine that stalls
    assert spent == pytest.approx(project.starts("dollars"), abs=1)


def test_a_run_that_ends_as_it_passes_the_cap_is_kept(project):
    project.benchmark(
        """echo done > out.txt; echo '{"cost": 9}' > "$AGENT_USAGE_FILE" """, options={"maxCost": 5}
    )
    assert project.run(code=1) == 1
    assert project.column("status") == ["completed", "pending"]


def test_a_limit_for_each_run_stops_it_and_is_reused_raised_and_lowered_like_a_timeout(project):
    def under(limit):
        project.benchmark(spending("$((REPEAT == 1 ? 1 : 4))"), options={"maxCostPerRun": limit})
        return project.run(), project.column("status")

    assert under(1.5) == (2, ["completed", "timeout"])
    assert project.column("cost")[1] < 4
    assert "maxCostPerRun" in project.column("message")[1]
    assert under(1.5) == (0, ["completed", "timeout"])
    assert under(5) == (2, ["completed", "completed"])
    assert under(9) == (0, ["completed", "completed"])
    assert under(3) == (0, ["completed", "timeout"])


def test_a_guess_from_text_is_in_no_mean_beside_counts_and_keeps_no_cap(project):
    query = """echo done > out.txt; test $REPEAT = 2 || echo '{"input": 1000000}' > "$AGENT_USAGE_FILE" """
    project.benchmark(query, agent={"costPerMillionTokens": 2}, options={"runCount": 3, "parallel": 1})
    assert project.run("--max-cost", "100", code=1) == 2
    assert "The cap cannot be kept" in " ".join(project.summary["notes"])
    assert project.column("cost") == [2, None, None]
    (variant,) = project.summary["variants"]
    assert (variant["cost"], variant["tokens"]) == (2, 1_000_000)


def test_plan_prices_the_model_that_will_run(project):
    query = """echo '{"input": 1000000, "cost": 1}' > "$AGENT_USAGE_FILE" """
    project.benchmark(query, check=None, agent={"model": "claude-haiku-4-5"})
    project.run()
    assert "$30.00" in project.cli("plan", "b", "--model", "claude-opus-4-1")
