import json
import re
from datetime import UTC, datetime, timedelta

from project import AGENT
from releases import Release

PAID = 'echo "{\\"input\\": 1000000}" > $AGENT_USAGE_FILE; '


def priced(project, variants, **options):
    variants = [{"name": name, "query": PAID + query} for name, query in variants.items()]
    project.benchmark(None, variants=variants, agent={"costPerMillionTokens": 2}, options=options)


def test_more_runs_and_a_budget_both_say_what_the_command_would_start(project):
    often, seldom = (f"test $REPEAT -gt {n} || touch out.txt" for n in (3, 1))
    priced(project, {"a": often, "b": seldom, "c": f"{seldom}; true"}, runCount=4, baselineRuns=5)
    guess = project.cli("plan", "b", "--budget", "15")
    assert "buys runCount 10: 30 new runs" in guess and "assumes $0.50 a run" in guess and "prior" in guess

    assert project.run() == 13
    found = project.summary["comparisons"][0]
    planned = project.cli("plan", "b", "--runs", found["runCountNeeded"])
    assert f"{found['moreRuns']} to run" in planned and f"${found['moreDollars']:.2f}" in planned

    offer = project.cli("plan", "b", "--budget", "99")
    assert "buys runCount 20: 47 new runs, for about $94.00" in offer and "assumes" not in offer
    drops = [
        float(re.search(r"Overall of ([\d.]+)", text)[1])
        for text in (offer, project.cli("plan", "b", "--budget", "999"))
    ]
    assert 1 > drops[0] > 2 * drops[1] > 0


def test_a_stored_baseline_serves_later_variants_until_it_is_too_old(project):
    priced(project, {"a": "touch out.txt"}, runCount=2, baselineRuns=12)
    assert project.run() == 12
    both = {"a": "touch out.txt", "b": "true"}
    priced(project, both, runCount=2, baselineRuns=12)
    assert project.run("--fail-on", "worse", code=3) == 2
    assert project.summary["gate"] == "The gate failed: b is worse on Overall."

    def age(rows):
        for file in (project.results / row["dir"] / "agent.json" for row in rows):
            record = json.loads(file.read_text())
            record["workspace"]["started"] = (datetime.now(UTC) - timedelta(31)).isoformat()
            file.write_text(json.dumps(record))

    age(project.summary["runs"][:3])
    assert project.run(code=1) == 0
    assert "redoes the 3 older runs for about $6.00" in project.summary["comparisons"][0]["reason"]
    assert project.summary["decision"] is None
    assert project.run("--rerun", "stale") == 3
    assert project.summary["decision"]["variant"] == "a"

    age(project.summary["runs"])
    assert project.run("--rerun", "stale") == 0  # old, but not apart
    priced(project, both | {"b": "echo edited"}, runCount=2, baselineRuns=12)
    assert "12 stored runs older than maxAge" in project.cli("plan", "b")
    assert "14 to run" in project.cli("plan", "b", "--rerun", "stale")


def test_rounds_that_0_3_stopped_stay_stopped(project, tmp_path):
    project.write("agent.sh", AGENT.replace("$STARTS", str(project.logs)))
    variants = [{"name": "a", "query": "true"}, {"name": "b", "query": "touch out.txt"}]
    measure = [{"type": "shell", "command": "test -f out.txt"}]
    options = {"runCount": 40, "stopEarly": True, "passEnv": None}
    project.benchmark(None, variants=variants, measure=measure, options=options)
    Release("0.3.0", tmp_path / "release").cli(project, "run", "b.bench.yaml")
    assert (project.starts(), project.run(), project.summary["verdict"]) == (12, 0, "better")
