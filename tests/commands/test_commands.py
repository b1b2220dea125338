"""The commands around `run`, and doit as a way in."""

import json
import os
import pty

from project import ROOT

from loopscore.plan.case import KINDS
from loopscore.spec.schema import schema


def test_init_then_doit_runs_the_demo_to_a_verdict(project):
    project.cli("init", "--examples")
    project.write("benchmarks/broken.bench.yaml", "variants: [")
    listed = project.cli("list", program="doit")
    assert all(name in listed for name in ("demo", "broken", "caveman-skill", "opencode"))
    project.cli("run", program="doit")
    summary = json.loads((project.folder / "benchmarks/results/demo/summary.json").read_text())
    assert summary["comparisons"][0]["verdict"] == "better"
    assert "broken.bench.yaml:" in project.cli("run", "broken", program="doit", code=1)
    assert "2 of 2 tasks proved" in project.cli("verify", "demo")
    assert "with-agents-md" in project.cli("scoreboard")
    assert not list(project.folder.glob(".doit*"))


def test_init_overwrites_nothing(project):
    own = {"dodo.py": "# mine", ".vscode/settings.json": "// mine\n{}", "benchmarks/demo.bench.yaml": "mine"}
    for name, text in own.items():
        project.write(name, text)
    project.write(".gitignore", "mine")
    project.cli("init")
    rules = (project.folder / ".gitignore").read_text()
    project.cli("init")
    assert {name: (project.folder / name).read_text() for name in own} == own
    assert (project.folder / ".gitignore").read_text() == rules
    assert rules.splitlines()[:2] == ["mine", "/benchmarks/results/"]


def test_the_schema_in_the_repository_is_current():
    assert (ROOT / "benchmarks/bench.schema.json").read_text() == schema(KINDS)


def test_doit_takes_the_options_of_run_and_loses_no_run(project):
    project.cli("init")
    project.benchmark(variants=[{"name": "with-x"}, {"name": "other"}])
    project.cli("run", "b", "--variant", "with-*", "--runs", "3", "-j", "2", program="doit")
    assert project.starts() == 3
    project.cli("clean", "-a", program="doit")
    project.cli("run", "-a", "b", "--variant", "with-*", program="doit")
    assert project.starts() == 3
    project.cli("run", "b", "-f", program="doit")
    assert project.starts() == 7
    assert project.run() == 0


def test_plan_says_what_would_run_and_why_and_stores_nothing(project):
    def write(**options):
        query = 'echo \'{"input": 1, "cost": 0.25}\' > "$AGENT_USAGE_FILE"'
        project.benchmark(query, defaults={"setup": {"copy": {"AGENTS.md": "notes.md"}}}, options=options)

    project.write("notes.md", "one")
    write()
    assert "2 × never run" in project.cli("plan", "b")
    assert "Cost: unknown" in project.cli("plan", "b")
    assert not project.results.exists()
    project.run()
    assert "0 to run, 0 to score, 2 reused" in project.cli("plan", "b")
    write(runCount=3)
    assert "1 × a new repeat" in project.cli("plan", "b")
    listed = [line.split() for line in project.cli("plan", "b", "--tasks").splitlines()]
    assert [line[0] for line in listed] == ["done"] * 6 + ["to"] * 4
    project.write("notes.md", "two")
    said = project.cli("plan", "b")
    assert "3 × changed: AGENTS.md" in said
    assert "about $0.75" in said
    assert project.starts() == 2


def test_show_prints_a_run_and_restores_its_workspace(project):
    project.benchmark(r"echo new > out.txt; printf 'my \033[2Janswer'", "echo looked; test -f out.txt")
    project.run()
    shown = project.cli("show", "b", "a/2")
    assert all(part in shown for part in ("a/main/2: completed, passed", "+new", "looked", "my [2Janswer"))
    assert project.cli("show", "b", project.column("dir")[1]) == shown
    project.cli("show", "b", "a", "--checkout", "here")
    assert (project.folder / "here/out.txt").read_text() == "new\n"
    assert "not an empty folder" in project.cli("show", "b", "a", "--checkout", "here", code=2)
    assert "did you mean" in project.cli("show", "b", "a/main/9", code=2)


def test_verify_names_the_task_at_fault(project):
    tasks = [
        {"name": "sound", "solution": {"command": "touch out.txt"}},
        {"name": "free", "setup": {"files": {"out.txt": ""}}},
        {"name": "wrong", "solution": {"files": {"other.txt": ""}}},
    ]
    project.benchmark(tasks=tasks)
    lines = [line.split()[:2] for line in project.cli("verify", "b", code=1).splitlines()]
    assert lines[:3] == [["proved", "sound:"], ["faulty", "free:"], ["faulty", "wrong:"]]
    assert project.starts() == 0


def test_clean_asks_and_deletes_only_what_no_benchmark_uses(project):
    project.benchmark("echo old")
    project.run()
    project.benchmark()
    project.run("--runs", "3")
    stored = project.stored()
    assert "2 runs" in project.cli("clean", code=1)
    assert project.stored() == stored
    project.cli("clean", "--yes")
    assert len(list(project.results.glob("runs/*"))) == 3
    assert project.run("--runs", "3") == 0


def test_a_terminal_gets_a_live_line(project):
    project.benchmark("sleep 0.5; touch out.txt")
    project.env["TERM"] = "xterm"
    screen, terminal = pty.openpty()
    process = project.start("run", "b", stderr=terminal)
    process.communicate(timeout=60)
    drawn = os.read(screen, 100_000).decode(errors="ignore")
    assert "0/2 done" in drawn
    assert "\x1b[2K" in drawn


def test_the_starter_skill_does_not_tell_an_agent_about_benchmarks(project):
    project.cli("init")
    project.write(".agents/skills/ours/SKILL.md", "ours")
    setup = {"setup": {"copy": {"skills": ".agents/skills"}}}
    project.benchmark("true", 'test "$(ls skills)" = ours', defaults=setup)
    project.run()
    assert project.column("passed") == [True, True]


def test_a_locale_that_is_not_utf8_stops_no_command(project):
    project.benchmark(variants=[{"name": "café"}])
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "caf?: 2 to do" in project.cli("plan", "b")
