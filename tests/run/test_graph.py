"""doit gets the whole graph, and makes any one task of it."""

import json
from datetime import datetime

import pytest
from doit.runner import Runner

from loopscore import api


def listed(project):
    rows = (line.split() for line in project.cli("plan", "b", "--tasks").splitlines())
    return {row[-2]: (row[0] == "done", project.folder / row[-1]) for row in rows}


def test_doit_makes_just_the_target_that_is_named(project):
    project.cli("init")
    project.benchmark(variants=[{"name": "a b=c:*"}])
    workspace, agent, score, *_, last_score, report = listed(project)
    for name, starts, checks in (
        (workspace, 0, 0),
        (agent, 1, 0),
        (agent, 1, 0),
        (score, 1, 1),
        (last_score, 2, 2),
    ):
        project.cli("run", name, program="doit")
        done, target = listed(project)[name]
        assert done and target.exists()
        assert (project.starts(), project.starts("checks")) == (starts, checks)
    assert not (project.results / "summary.json").exists()
    project.cli("run", report, program="doit")
    assert (project.starts(), project.column("passed")) == (2, [True, True])
    assert project.summary["spent"]["agents"]["unknown"] == 2
    assert not project.live_folders()
    assert "plan --tasks" in project.cli("run", "agent:b/none", program="doit", code=1)


def test_a_target_that_cannot_be_made_fails(project):
    project.benchmark("exit 3")
    agent = list(listed(project))[1]
    assert "not made" in project.cli("run", "b", "--target", agent, code=1)


def test_doit_decides_on_every_run_and_the_report_needs_every_score(project, monkeypatch):
    project.benchmark()
    project.run()
    monkeypatch.chdir(project.folder)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    printed, graphs, performed = [task.name for task in api.plan("b", runs=3).tasks], [], []
    run_all, execute = Runner.run_all, Runner.execute_task
    monkeypatch.setattr(
        Runner, "run_all", lambda self, given: graphs.append(given.tasks) or run_all(self, given)
    )
    monkeypatch.setattr(
        Runner, "execute_task", lambda self, task: performed.append(task.name) or execute(self, task)
    )
    api.run("b", runs=3)
    (tasks,) = graphs
    assert list(tasks) == printed
    assert tasks["report:b"].task_dep == printed[2::3]
    assert performed == printed[6:]


def test_attempts_record_when_they_really_started(project):
    project.benchmark("sleep 0.5", options={"runCount": 3, "parallel": False})
    project.run()
    first, last = (
        datetime.fromisoformat(project.summary["variants"][0][key]) for key in ("firstRun", "lastRun")
    )
    assert (last - first).total_seconds() >= 1


@pytest.mark.parametrize(("name", "levels"), [("node_modules", 500), ("d", 3000), ("n" * 250, 30)])
def test_a_folder_too_deep_to_copy_does_not_cost_the_run(project, name, levels):
    nest = f"import os\nfor _ in range({levels}): os.mkdir({name!r}); os.chdir({name!r})\nopen('f', 'w')"
    project.write("nest.py", nest)
    for check in ("test -f out.txt", "test -e out.txt"):
        measure = [{"type": "shell", "command": command} for command in ("true", check)]
        project.benchmark(
            "python3 nest.py; touch out.txt",
            measure=measure,
            options={"runCount": 1},
            defaults={"setup": {"copy": {"nest.py": "nest.py"}}},
        )
        project.run()
        assert project.column("passed") == [True]
    assert project.starts() == 1
    assert "too deep" in json.dumps(project.summary["notes"])
