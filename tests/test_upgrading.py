"""A store that a release made costs nothing after an upgrade, and gives the same figures."""

import json

import pytest
import yaml
from model_server import Say, Shell
from project import AGENT, BIN
from real_clis import agent_block, environment, installed, serving
from releases import RELEASES, Release

VERDICT = json.dumps({"criteria": [{"score": 0.9, "reason": "The file is there."}]})
PAID = 'echo \'{"input": 100, "cost": 1}\' > "$AGENT_USAGE_FILE"; '
SKILL = "---\nname: tidy\ndescription: Keeps things tidy.\n---\nBe tidy.\n"
OF_A_RUN = ("variant", "task", "repeat", "status", "passed", "passedOnRetry", "failedMeasures", "overall")
OF_A_RUN += ("judge", "checks", "seconds", "cost", "judgeCost", "lines", "complexity", "tokens", "answer")
OF_A_VARIANT = ("name", "runs", "overall", "passRate", "cost", "tokens", "firstRun", "lastRun")


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, project):
    project.write("agent.sh", AGENT.replace("$STARTS", str(project.logs)))
    return Release(request.param, tmp_path / "release")


def benchmark(project, *query, check="test -f out.txt", options=(), **keys):
    """With the keys that a release knows."""
    measure = [{"type": "shell", "name": "works", "command": f"echo x >> {project.logs}/checks; {check}"}]
    project.benchmark(*query, options={"passEnv": None, **dict(options)}, **{"measure": measure} | keys)


def figures(summary):
    return {
        "runs": [[run[key] for key in OF_A_RUN] for run in summary["runs"]],
        "variants": [[variant[key] for key in OF_A_VARIANT] for variant in summary["variants"]],
        "differences": [found["difference"] for found in summary["comparisons"]],
        "spent": summary["spent"],
    }


def counting_judge(project):
    project.write(
        "judge/judge.sh", f"cat > /dev/null; echo x >> {project.logs}/judges; {PAID} echo '{VERDICT}'"
    )
    return {"type": "judge", "agent": {"type": "command", "cmd": "sh", "args": ["judge/judge.sh"]}}


def starts(project):
    return [project.starts(kind) for kind in ("agents", "judges", "checks")]


def test_a_real_cli_with_a_repository_skills_servers_a_judge_and_twins(project, release):
    def script(request):
        if "The criteria:" in request.text:
            return Say(VERDICT)
        return Say("alpha") if request.step else Shell("echo new >> code.txt")

    env = environment(project.root / "home")
    project.env |= env | {"PATH": f"{BIN}:{env['PATH']}"}
    project.write("repo/code.txt", "old\n")
    project.write("tidy/SKILL.md", SKILL)
    project.write("notes.md", "Be brief.")
    project.write("hidden/check.sh", "grep new built.txt")
    project.write(".gitignore", "repo/")
    with serving(script) as server:
        agent = agent_block("claude", server)
        equipped = {
            "instructions": "notes.md",
            "skills": ["tidy"],
            "mcpServers": {"everything": {"command": installed("mcp-server-everything")}},
        }
        task = {
            "name": "t",
            "query": "Add a line.",
            "repo": {"path": "repo", "ref": project.commit(cwd="repo")},
            "commands": {"prepare": ["touch prepared"], "after": ["cp code.txt built.txt"]},
        }
        benchmark = {
            "options": {"runCount": 1, "parallel": 2},
            "variantDefaults": {"agent": agent},
            "variants": [{"name": "plain"}, {"name": "twin"}, {"name": "equipped", "agent": equipped}],
            "tasks": [task],
            "measure": [
                {"type": "shell", "command": "sh t.sh", "setup": {"copy": {"t.sh": "hidden/check.sh"}}},
                {"type": "judge", "agent": agent},
                {"type": "answer", "expected": ["alpha", "beta"]},
            ],
        }
        project.write("b.bench.yaml", yaml.safe_dump(benchmark))
        project.commit()
        project.write("notes.md", "Be briefer.")
        release.cli(project, "run", "b", "--against", "HEAD")
        before, requests = figures(project.summary), len(server.requests)
        assert project.column("checks") == [1] * 6

        assert "0 to run" in project.cli("plan", "b", "--against", "HEAD")
        project.run("--against", "HEAD", code=1)
        assert figures(project.summary) == before
        assert project.column("stale") == [[]] * 4 + [["mcp-server-everything (untracked in 0.3)"]] * 2
        project.run("--variant", "plain,twin", code=1)
        assert len(server.requests) == requests


def test_redos_errors_and_rechecks_count_as_they_did(project, release):
    variants = [{"name": "built", "commands": {"after": ["touch built"]}}, {"name": "plain"}]
    measure = [
        {"type": "shell", "command": f"echo x >> {project.logs}/checks; test -f out.txt"},
        counting_judge(project),
    ]
    query = f"{PAID} test $REPEAT = 1 -o -f {project.logs}/good && touch out.txt; true"
    benchmark(project, query, variants=variants, measure=measure)
    for flags in ([], ["--fresh", "--variant", "built"], ["--rerun", "checks"]):
        release.cli(project, "run", "b", *flags)
    (project.logs / "good").touch()
    release.cli(project, "run", "b", "--rerun", "failed")
    before, started = figures(project.summary), starts(project)
    assert project.column("passedOnRetry") == [False, True] * 2

    project.run()
    assert starts(project) == started
    assert figures(project.summary) == before


def test_runs_stay_when_after_is_edited_later(project, release):
    def write(*after):
        benchmark(project, check="test -f built", defaults={"commands": {"after": list(after)}})

    write("touch built")
    release.cli(project, "run", "b")
    for after, passes in (
        (["touch built"], True),
        (["touch other"], False),
        ([], False),
        (["touch built"], True),
    ):
        write(*after)
        assert project.run() == 0
        assert project.column("passed") == [passes] * 2


def test_a_store_under_a_name_that_was_cut_at_its_dot_is_found(project, release):
    benchmark(project, f"test -f {project.logs}/good && touch out.txt; true")
    (project.folder / "b.bench.yaml").rename(project.folder / "gpt-5.4.bench.yaml")
    release.cli(project, "run", "gpt-5.4.bench.yaml")
    (project.logs / "good").touch()
    release.cli(project, "run", "gpt-5.4.bench.yaml", "--rerun", "failed")
    before = figures(json.loads((project.folder / "results/gpt-5/summary.json").read_text()))
    project.cli("clean", "--yes")
    project.cli("run", "gpt-5.4")
    assert figures(json.loads((project.folder / "results/gpt-5.4/summary.json").read_text())) == before
    assert project.starts() == 4
