"""Benchmarks under one outputDir pay for a run once."""

import json

from project import COUNTED_CHECK, wait_until

WHEN_GOOD = 'test -f "$STARTS/good" && touch out.txt; true'


def copy_as(project, name):
    project.write(f"{name}.bench.yaml", (project.folder / "b.bench.yaml").read_text())


def run(project, name, *flags):
    """How many agents it started, and its rows."""
    before = project.starts()
    project.cli("run", name, *flags)
    rows = json.loads((project.results.parent / name / "summary.json").read_text())["runs"]
    return project.starts() - before, rows


def test_a_second_file_borrows_the_runs_and_twins_stay_distinct(project):
    project.benchmark(variants=[{"name": "a"}, {"name": "twin"}])
    project.run()
    copy_as(project, "second")
    started, rows = run(project, "second", "--runs", "3")
    assert (started, project.starts("checks")) == (2, 6)
    assert [row["dir"].startswith("../b/runs/") for row in rows] == [True, True, False] * 2
    assert len({row["dir"] for row in rows}) == 6
    assert project.run("--runs", "3") == 0
    assert "a/main/1: completed" in project.cli("show", "second", "a/1")


def test_fresh_affects_one_benchmark(project):
    project.benchmark(WHEN_GOOD)
    project.run()
    for name in ("second", "third"):
        copy_as(project, name)
        run(project, name)
    (project.logs / "good").touch()
    assert run(project, "second", "--fresh")[0] == 2
    assert project.run() == 0
    assert project.column("passed") == [False, False]
    assert project.run("--fresh") == 2
    started, rows = run(project, "third")
    assert (started, [row["passed"] for row in rows]) == (0, [False, False])


def test_a_renamed_file_has_the_figures_that_the_old_one_had(project):
    project.benchmark(WHEN_GOOD, 'test -f out.txt -a -f "$STARTS/repaired"')
    project.run()
    (project.logs / "good").touch()
    project.run("--fresh")
    (project.logs / "repaired").touch()
    project.run("--rerun", "checks")
    (project.folder / "b.bench.yaml").rename(project.folder / "renamed.bench.yaml")
    started, rows = run(project, "renamed")
    assert (started, [row["passed"] for row in rows]) == (0, [True, True])


def test_two_benchmarks_at_once_pay_once(project):
    project.benchmark('until test -f "$STARTS/go"; do sleep 0.05; done; touch out.txt')
    copy_as(project, "second")
    first = project.start("run", "b")
    wait_until(lambda: project.starts() == 2)
    second = project.start("run", "second")
    assert "Waiting for 2 runs" in second.stdout.readline()
    (project.logs / "go").touch()
    outputs = [process.communicate(timeout=120)[0] for process in (first, second)]
    assert [first.returncode, second.returncode, project.starts()] == [0, 0, 2], outputs


def test_clean_keeps_what_another_benchmark_or_a_last_report_uses(project):
    project.benchmark("echo borrowed")
    project.run()
    copy_as(project, "gpt-5.4")
    for query in ("echo unused", "echo reported"):
        project.benchmark(query)
        project.run()
    project.benchmark("echo never run")
    assert "Deleted 2 runs" in project.cli("clean", "b", "--yes")
    assert run(project, "gpt-5.4")[0] == 0
    project.benchmark("echo reported")
    assert project.run() == 0


def test_rechecking_one_variant_leaves_the_others_scored(project):
    project.benchmark(variants=[{"name": "a"}, {"name": "b"}])
    project.run()
    project.run("--rerun", "checks", "--variant", "a")
    project.cli("report", "b")
    assert (project.starts("checks"), project.column("passed")) == (6, [True] * 4)


def test_editing_after_scores_again_and_starts_no_agent(project):
    def write(after):
        measure = [{"type": "shell", "command": COUNTED_CHECK + "test -f built"}]
        project.benchmark(measure=measure, defaults={"commands": {"after": [after]}})

    write("touch biult")
    project.commit()
    project.run()
    write("touch built")
    assert project.run("--against", "main") == 0
    assert {v["name"]: v["passRate"] for v in project.summary["variants"]} == {"a@main": 0, "a": 1}
    assert project.summary["verdict"] == "inconclusive"


def test_adding_a_task_leaves_the_others_alone(project):
    project.write("settings.txt", "hello")
    agent, tasks = {"cmd": "cat", "args": ["settings.txt"]}, [{"name": "old"}]
    for added in ([], [{"name": "new", "setup": {"files": {"settings.txt": "its own"}}}]):
        project.benchmark(check=None, agent=agent, tasks=tasks + added)
        project.run()
    assert project.column("reused") == [True, True, False, False]
    assert "its own" in project.cli("show", "b", "a/new")
