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
OF_A_RUN += ("judge", "checks", "seconds", "cost", "judgeCost", "lines", "complexity", "tokens")
OF_AN_ANSWER = ("correctness", "precision", "missed", "extra")  # coverage that nothing asks for was 1 in 0.3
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
        "answers": [
            run["answer"] and [run["answer"][key] for key in OF_AN_ANSWER] for run in summary["runs"]
        ],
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
        assert project.column("stale") == [[], [], ["mcp-server-everything (untracked in 0.3)"]] * 2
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


def with_each_untracked_input(project):
    """A variant for each kind of input that 0.3 did not track, by what `plan` calls it."""
    for name in ("tool/main.sh", "../outside/main.sh"):
        project.write(name, (project.folder / "agent.sh").read_text())
    for name in ("tool/lib.sh", "skill/evals/evals.json", "style.md"):
        project.write(name, "")
    project.write("skill/SKILL.md", SKILL)
    project.write("notes.md", "@style.md")
    project.write("../bin/indexer", "#!/bin/sh\n").chmod(0o755)
    project.env |= {"LEVEL": "1", "TOKEN_MODE": "lean", "PATH": f"{project.env['PATH']}:{project.root}/bin"}
    outside = f"{project.root}/outside/main.sh"
    return {
        "tool/": {"agent": {"args": ["tool/main.sh", "1"]}},
        outside: {"agent": {"args": [outside, "1"]}},
        "style.md": {"agent": {"instructions": "notes.md"}},
        "skill/evals/ is withheld": {"agent": {"skills": ["skill"]}},
        "$LEVEL": {"commands": {"before": ["echo $LEVEL"]}},
        "$TOKEN_MODE": {"commands": {"prepare": ["echo ${TOKEN_MODE}"]}},
        "TOKEN_SAVER": {"agent": {"env": {"TOKEN_SAVER": "on"}}},
        "indexer": {"commands": {"prepare": ["indexer"]}},
    }


def test_runs_with_an_input_that_was_not_tracked_are_shown_not_compared_and_redone_on_request(
    project, release
):
    kinds = with_each_untracked_input(project)
    variants = [{"name": "plain"}, *({"name": f"v{n}", **each} for n, each in enumerate(kinds.values()))]
    keys = {"variants": variants, "options": {"runCount": 1}, "measure": [counting_judge(project)]}
    benchmark(project, PAID, **keys)
    release.cli(project, "run", "b")
    before, started = figures(project.summary), starts(project)

    said = project.cli("plan", "b")
    assert "0 to run, 0 to score" in said and "8 runs are stale, because of tool/" in said and "$16" in said
    project.cli("clean", "--yes")
    project.run(code=1)
    assert (figures(project.summary), starts(project)) == (before, started)
    assert project.column("stale") == [[], *([f"{name} (untracked in 0.3)"] for name in kinds)]
    assert {each["verdict"] for each in project.summary["comparisons"]} == {"withheld"}

    said = project.cli("plan", "b", "--rerun", "stale")
    assert "8 to run" in said and "1 × stale: style.md" in said and "about $16.00" in said
    assert project.run("--rerun", "stale") == 8
    assert project.run() == 0
    assert not any(project.column("stale"))
    project.write("tool/lib.sh", "# edited")
    assert project.run() == 1


def test_so_are_those_of_a_submodule_of_the_models_variable_and_of_one_passed_later(project, release):
    project.write("../lib/lib.py", "")
    project.commit(cwd="../lib")
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "../lib", "lib")
    tasks = [{"name": "t", "repo": {"path": ".", "ref": project.commit()}}]
    project.env |= {"ANTHROPIC_MODEL": "large", "LEVEL": "1"}
    benchmark(project, check="test -f lib/lib.py", options={"runCount": 1}, tasks=tasks)
    release.cli(project, "run", "b")
    assert project.run() == 0
    benchmark(project, check="test -f lib/lib.py", options={"passEnv": ["LEVEL"]}, tasks=tasks)
    assert project.run("--rerun", "failed") == 1
    causes = [f"{name} (untracked in 0.3)" for name in ("$ANTHROPIC_MODEL", "$LEVEL", "the submodule lib")]
    assert project.column("stale") == [causes, []]
    assert project.column("passed") == [False, True]
    assert project.run("--fresh") == 2
    assert project.column("passed") == [True, True]


def test_sides_that_differ_only_in_such_an_input_are_not_called_unchanged(project, release):
    project.write("tool/main.sh", (project.folder / "agent.sh").read_text())
    project.write("tool/lib.sh", "")
    benchmark(project, agent={"args": ["tool/main.sh", "1"]}, options={"runCount": 1})
    project.commit()
    release.cli(project, "run", "b")
    assert project.run("--against", "HEAD") == 0
    assert project.summary["verdict"] == "unchanged"
    project.write("tool/lib.sh", "# broken")
    assert project.run("--against", "HEAD", code=1) == 0
    assert project.summary["verdict"] == "withheld"
    assert project.run("--against", "HEAD", "--rerun", "stale") == 2


def test_measures_keep_their_results_until_what_they_can_read_is_edited(project, release):
    project.write("checks/run.sh", f"echo x >> {project.logs}/checks")
    project.write("finish/after.sh", "")
    beside = [project.write(f"{folder}/lib.sh", "") for folder in ("checks", "judge", "finish")]
    project.env["LEVEL"] = "1"
    measure = [
        {"type": "shell", "command": "sh {benchmarkDir}/checks/run.sh $LEVEL"},
        counting_judge(project),
    ]
    after = {"commands": {"after": ["sh {benchmarkDir}/finish/after.sh"]}}
    benchmark(project, options={"runCount": 1}, measure=measure, defaults=after)
    release.cli(project, "run", "b")
    project.cli("report", "b")
    assert project.column("passed") == [True]
    project.run()  # a check that brings files is taken once more, with the agent's test settings put back
    assert starts(project) == [1, 1, 2]
    for file, expected in zip(beside, ([1, 1, 3], [1, 2, 3], [1, 3, 4]), strict=True):
        file.write_text("# edited")
        project.run()
        assert starts(project) == expected


def test_credentials_make_no_run_stale_and_only_one_in_the_file_counts_from_then_on(project, release):
    def write(key):
        benchmark(project, agent={"env": {"API_KEY": key, "DB": "${DATABASE_URL}"}}, options={"runCount": 1})

    project.env["DATABASE_URL"] = "postgres://me:dummy-first@db"
    write("dummy-first")
    release.cli(project, "run", "b")
    assert project.run() == 0
    project.env["DATABASE_URL"] = "postgres://me:dummy-second@db"
    assert project.run() == 0
    assert project.column("stale") == [[]]
    write("dummy-second")
    assert project.run() == 1
