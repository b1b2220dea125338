"""What runs again after each kind of change, counted in agent starts."""

import shutil

from project import COUNTED_CHECK

TWO = [{"name": "a"}, {"name": "b", "setup": {"copy": {"AGENTS.md": "notes.md"}}}]


def test_changes_that_the_agent_cannot_see_run_nothing(project):
    project.write("notes.md", "one")
    project.write("repo/code.txt", "code")
    pinned = project.commit(cwd="repo")
    tasks = [{"name": "t", "repo": {"path": "repo", "ref": pinned}}]
    project.benchmark(variants=TWO, tasks=tasks)
    assert project.run() == 4
    stored = project.stored()

    renamed = [{**TWO[1], "name": "renamed"}, TWO[0]]
    project.benchmark(
        variants=renamed,
        tasks=[{**tasks[0], "name": "other"}],
        agent={"costPerMillionTokens": 5},
        description="new",
    )
    with (project.folder / "b.bench.yaml").open("a") as file:
        file.write("# a comment\n")
    project.write("repo/later.txt", "later")
    project.commit(cwd="repo")
    project.env["UNRELATED"] = "1"
    assert project.run() == 0
    assert project.stored() == stored
    project.folder = project.folder.rename(project.root / "moved here")
    assert project.run() == 0
    assert project.starts("checks") == 4
    assert project.column("reused") == [True] * 4
    assert all(cost > 0 for cost in project.column("cost"))


def test_raising_run_count_runs_only_the_new_repeats(project):
    project.benchmark(options={"runCount": 3})
    assert project.run() == 3
    project.benchmark(options={"runCount": 5})
    assert project.run() == 2
    assert project.column("reused") == [True, True, True, False, False]


def test_editing_one_variants_files_reruns_it_and_reverting_reruns_nothing(project):
    variants = [
        *TWO,
        {"name": "c", "agent": {"inputs": ["dist"]}},
        {"name": "d", "setup": {"copy": {"s": "skill"}}},
    ]
    project.benchmark(variants=variants, options={"runCount": 1})
    edits = {"b": "notes.md", "c": "dist/server.js", "d": "skill/deep/SKILL.md"}
    for name in edits.values():
        project.write(name, "one")
    assert project.run() == 4
    for variant, name in edits.items():
        project.write(name, "two")
        assert "changed: " in project.cli("plan", "b")
        assert project.run() == 1
        assert [run["variant"] for run in project.summary["runs"] if not run["reused"]] == [variant]
        project.write(name, "one")
        project.write("dist/__pycache__/litter.pyc", name)
        assert project.run() == 0


def test_editing_the_agents_script_or_a_built_file_reruns(project):
    project.write("source.txt", "one")
    project.benchmark(build=["cp source.txt built.txt"], agent={"inputs": ["built.txt"]})
    assert project.run() == 2
    project.write("source.txt", "two")
    assert project.run() == 2
    project.write("agent.sh", "# edited\n" + (project.folder / "agent.sh").read_text())
    assert project.run() == 2


def test_editing_a_check_reruns_that_check_on_restored_workspaces(project):
    def write(second):
        hidden = {"copy": {"hidden.sh": "hidden.sh"}}
        measure = [
            {"type": "shell", "command": 'echo x >> "$STARTS/first"; rm out.txt'},
            {"type": "shell", "command": COUNTED_CHECK + second, "setup": hidden},
        ]
        query = "test ! -e hidden.sh && mkdir build empty && echo 1 >build/x && ln -s build/x out.txt; rm old"
        setup = {"files": {".gitignore": "build/", "old": ""}}
        project.benchmark(
            query, measure=measure, defaults={"setup": setup, "commands": {"before": ["touch made"]}}
        )

    project.write("hidden.sh", "grep 1 out.txt && test -L out.txt -a -d empty -a -f made -a ! -e old")
    write("sh hidden.sh")
    assert project.run() == 2
    write("sh ./hidden.sh")
    assert project.run() == 0
    assert project.column("passed") == [True, True]
    project.write("hidden.sh", "false")
    assert project.run() == 0
    assert project.column("passed") == [False, False]
    assert (project.starts("first"), project.starts("checks")) == (2, 6)


def test_changing_points_reruns_no_check(project):
    for points in (1, 10):
        project.benchmark(
            measure=[{"type": "shell", "command": COUNTED_CHECK + "true", "scoreIfPasses": points}]
        )
        project.run()
        assert project.column("overall") == [points, points]
    assert project.starts("checks") == 2


def test_raising_the_timeout_redoes_each_variant_that_had_one_where_the_limit_rose(project):
    def write(limit):
        variants = [
            {"name": "slow", "query": 'test $REPEAT = 2 -o -f "$STARTS/quick" || sleep 30'},
            {"name": "ok"},
        ]
        tasks = [
            {"name": "rises", "query": "touch out.txt"},
            {"name": "stays", "query": ": > out.txt", "timeout": 2},
        ]
        project.benchmark(None, variants=variants, tasks=tasks, options={"timeout": limit})

    write(2)
    assert project.run() == 8
    assert project.column("status").count("timeout") == 2
    (project.logs / "quick").touch()
    write(20)
    assert project.run() == 2
    assert {(r["variant"], r["task"]) for r in project.summary["runs"] if not r["reused"]} == {
        ("slow", "rises")
    }
    write(30)
    assert project.run() == 0


def test_lowering_the_timeout_runs_nothing_and_counts_slower_runs_as_timeouts(project):
    project.benchmark("sleep 0.3; touch out.txt")
    project.run()
    project.benchmark("sleep 0.3; touch out.txt", options={"timeout": 0.1})
    assert project.run() == 0
    assert project.column("status") == ["timeout"] * 2
    assert project.column("passed") == [False] * 2


def test_identical_variants_get_runs_of_their_own(project):
    project.benchmark(variants=[{"name": "a"}, {"name": "same"}])
    assert project.run() == 4
    assert len(set(project.column("dir"))) == 4


def test_a_variable_is_fingerprinted_unless_it_is_a_secret(project):
    project.benchmark(
        agent={"env": {"MODE": "${MODE}", "API_KEY": "${MY_KEY}", "MAX_TOKENS": "${MAX_TOKENS}"}}
    )
    project.write(".env", "MODE=a\nMY_KEY=first-secret\nMAX_TOKENS=100")
    assert project.run() == 2
    project.env["MY_KEY"] = "second-secret"
    assert project.run() == 0
    project.env["MODE"] = "b"
    assert project.run() == 2
    project.env["MAX_TOKENS"] = "200"
    assert project.run() == 2
    del project.env["MY_KEY"]
    project.write(".env", "")
    project.cli("report", "b")


def test_fresh_keeps_the_old_attempts_and_counts_the_new(project):
    project.benchmark('test -f "$STARTS/good" && touch out.txt; true')
    project.run()
    stored = project.stored()
    (project.logs / "good").touch()
    assert project.run("--fresh") == 2
    assert project.column("passed") == [True, True]
    assert stored.items() <= project.stored().items()
    assert project.run() == 0
    assert project.run("-f") == 2


def test_rerun_failed_never_raises_the_score(project):
    project.benchmark('test $REPEAT = 1 -o -f "$STARTS/good" && touch out.txt; true')
    project.run()
    assert project.run("--rerun", "failed") == 1
    (project.logs / "good").touch()
    assert project.run("--rerun", "failed") == 1
    assert project.column("passed") == [True, False]
    assert project.column("passedOnRetry") == [False, True]
    assert project.run("--rerun", "failed") == 0


def test_filters_skip_the_rest_without_failing(project):
    tasks = [{"name": name, "query": f": {name}"} for name in ("x", "y", "z")]
    project.write("notes.md", "one")
    project.benchmark(variants=TWO, tasks=tasks)
    assert project.run("--variant", "b*", "--task", "x,y", "--runs", "1") == 2
    assert project.column("status").count("skipped") == 4
    assert project.run() == 10
    assert "did you mean" in project.cli("run", "b", "--task", "xx", code=2)


def test_shards_divide_the_plan_and_their_stores_merge_by_copying(project):
    project.benchmark(options={"runCount": 9})
    counts = []
    for index in (1, 2, 3):
        counts.append(project.run("--shard", f"{index}/3"))
        shutil.copytree(project.results, project.root / "merged", dirs_exist_ok=True)
        shutil.rmtree(project.results)
    assert sum(counts) == 9
    shutil.copytree(project.root / "merged", project.results)
    assert project.run() == 0


def test_against_pays_only_for_the_variant_that_changed(project):
    project.write("notes.md", "one")
    project.benchmark(variants=TWO)
    project.commit()
    assert project.run() == 4
    project.write("notes.md", "two")
    project.benchmark(variants=[*TWO, {"name": "new", "query": "touch out.txt"}], check="test -e out.txt")
    assert "2 × changed: AGENTS.md" in project.cli("plan", "b", "--against", "main")
    assert project.run("--against", "main") == 4
    verdicts = {
        c["variant"]: (c["baseline"], c["verdict"])
        for c in project.summary["comparisons"]
        if c["metric"] == "overall"
    }
    assert verdicts == {"a": ("a@main", "unchanged"), "b": ("b@main", "inconclusive")}
    assert project.live_folders() == []


def test_against_builds_each_side_from_its_own_files(project):
    project.write(".gitignore", "built.txt")
    project.write("source.txt", "bad")
    setup = {"setup": {"copy": {"out.txt": "built.txt"}}}
    project.benchmark("true", "grep good out.txt", build=["cp source.txt built.txt"], defaults=setup)
    project.commit()
    project.write("source.txt", "good")
    assert project.run("--against", "HEAD") == 4
    assert {v["name"]: v["overall"] for v in project.summary["variants"]} == {"a@HEAD": 0, "a": 1}


def test_against_gives_both_sides_todays_task_scripts(project):
    def write(query):
        commands = {key: ["sh {benchmarkDir}/seed.sh >> out.txt"] for key in ("prepare", "before")}
        project.benchmark(
            query, "test $(grep -c today out.txt) = 2", tasks=[{"name": "t", "commands": commands}]
        )

    project.write("seed.sh", "echo old")
    write(": old")
    project.commit()
    project.write("seed.sh", "echo today")
    write(": new")
    assert project.run("--against", "main") == 4
    assert project.column("passed") == [True] * 4


def test_hiding_tests_that_the_agent_could_read_reruns_it(project):
    project.write("tests/t.sh", "true")
    tasks = [{"name": "t", "repo": {"path": ".", "ref": project.commit()}}]
    for setup in ({}, {"copy": {"tests": "tests"}}):
        measure = [{"type": "shell", "command": "test -f out.txt", "setup": setup}]
        project.benchmark("cp tests/t.sh out.txt; true", tasks=tasks, measure=measure)
        assert project.run() == 2
        assert project.column("passed") == [not setup] * 2


def test_checks_run_again_for_a_variable_or_when_asked(project):
    project.benchmark(check='test "${WANT}" = b -a -f "$STARTS/repaired"')
    for want in "ab":
        project.env["WANT"] = want
        project.run()
    (project.logs / "repaired").touch()
    project.run("--rerun", "checks")
    project.run()
    assert (project.starts(), project.starts("checks")) == (2, 6)
    assert project.column("passed") == [True, True]


def test_timeouts_under_different_limits_are_not_compared(project):
    query = "sleep 1; touch out.txt"
    project.benchmark(query, options={"runCount": 6, "parallel": 6})
    project.run()
    project.benchmark(
        query, options={"runCount": 6, "timeout": 0.2}, variants=[{"name": "a"}, {"name": "same"}]
    )
    project.run(code=1)
    assert {comparison["verdict"] for comparison in project.summary["comparisons"]} == {"withheld"}


def test_a_clock_that_was_ahead_costs_no_extra_run(project):
    project.benchmark()
    project.run("--fresh")
    request = next(project.results.glob("requests/*"))
    request.rename(request.with_stem("29990101T000000.000000-abcdef"))
    assert project.run() == 2
    assert project.run() == 0
    assert project.run("--fresh") == 2


def test_a_restored_workspace_keeps_the_order_of_times_and_names_that_are_not_text(project):
    odd = "$(printf 'n\\377')"
    query = f"echo 1 > built; sleep 0.05; touch keep; rm {odd}"
    defaults = {"setup": {"files": {"keep": ""}}, "commands": {"prepare": [f"touch {odd}"]}}
    for comment in ("", " # again"):
        project.benchmark(query, f"test keep -nt built -a ! -e {odd}{comment}", defaults=defaults)
        project.run()
        assert project.column("passed") == [True, True]
