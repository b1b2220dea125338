"""Statuses, scores, workspaces and the budget, through `loopscore run`."""

import itertools

import pytest
from project import wait_until

PAID = 'echo \'{"input": 100, "output": 10, "cost": 1}\' > "$AGENT_USAGE_FILE"; '


def test_each_ending_has_its_status(project):
    endings = {
        "completed": "true",
        "timeout": "touch out.txt; sleep 60",
        "crashed": "echo x > out.txt; exit 3",
        "error": "exit 3",
    }
    variants = [{"name": status, "query": query} for status, query in endings.items()]
    project.benchmark(None, variants=variants, options={"runCount": 1, "timeout": 2})
    assert project.run(code=1) == 4
    assert project.column("status") == list(endings)
    assert project.column("overall") == [0, 1, 1, None]
    assert project.column("passed") == [False, False, False, None]
    assert project.run(code=1) == 1


@pytest.mark.parametrize("key", ["prepare", "before"])
def test_a_failed_command_is_an_error_that_is_retried_from_its_stage(project, key):
    project.benchmark(defaults={"commands": {key: ['echo why; test -f "$STARTS/fixed"']}})
    project.run(code=1)
    assert project.column("status") == ["error"] * 2
    assert f"the {key} command" in project.output
    (project.logs / "fixed").touch()
    project.run()
    assert project.column("passed") == [True, True]
    assert project.starts() == 2


def test_overall_is_the_mean_of_the_kinds_of_measure(project):
    measure = [
        {"type": "shell", "command": "true", "scoreIfPasses": 10, "scoreIfFails": -10},
        {"type": "shell", "command": "exit 1", "scoreIfPasses": 0, "scoreIfFails": 4},
        {"type": "answer", "expected": ["alpha", "beta"]},
    ]
    project.benchmark("echo alpha; echo beta", measure=measure, options={"runCount": 1})
    project.run()
    assert [project.column(key) for key in ("checks", "overall", "passed")] == [[7], [4], [True]]


def test_a_check_that_times_out_has_failed(project):
    project.benchmark(measure=[{"type": "shell", "command": "sleep 60", "timeout": 0.2}])
    project.run()
    assert project.column("status") == ["completed"] * 2
    assert project.column("overall") == [0, 0]


def test_exclusive_checks_take_turns_and_each_gets_a_port(project):
    command = 'mkdir "$STARTS/busy" && echo $PORT >> "$STARTS/ports" && sleep 0.2 && rmdir "$STARTS/busy"'
    project.benchmark(
        measure=[{"type": "shell", "command": command, "exclusive": True}], options={"runCount": 4}
    )
    project.run()
    assert project.column("passed") == [True] * 4
    assert len(set((project.logs / "ports").read_text().split())) == 4


def test_prepare_runs_once_and_the_variant_lies_on_top_of_the_task(project):
    prepare = {"commands": {"prepare": ['echo x >> "$STARTS/prepared"; cp who built']}}
    tasks = [
        {"name": name, "query": f"echo {name}", "setup": {"files": {"who": "task", "gone": ""}}}
        for name in "xy"
    ]
    variants = [{"name": "a", "setup": {"files": {"who": "variant"}, "remove": ["go*"]}, **prepare}]
    project.benchmark("echo first", "grep variant built && test ! -e gone", variants=variants, tasks=tasks)
    assert project.run() == 4
    assert project.starts("prepared") == 1
    assert project.column("passed") == [True] * 4
    assert "echo first\necho y" in project.cli("show", "b", "a/y/2")


def test_lines_and_complexity_count_only_the_agents_code(project):
    query = """
        printf 'def f(x):\\n    if x and x > 1:\\n        return 1\\n' >> old.py
        printf 'function g(x) {\\n  return x ? 1 : 2;\\n}\\n' > new.js
        sed -i 1d notes.txt; mv moved.txt elsewhere.txt; head -c 99 /dev/zero > image.bin
        mkdir -p node_modules/m dist cache
        seq 50 | tee node_modules/m/i.js dist/o.js cache/c package-lock.json
    """
    files = {
        "old.py": "def e():\n    pass\n",
        "notes.txt": "a\nb\n",
        "moved.txt": "1\n2\n3\n",
        ".gitignore": "cache/",
    }
    commands = {"before": ["seq 9 > before.txt"], "after": ["seq 9 > after.txt"]}
    project.benchmark(query, "test -f after.txt", defaults={"setup": {"files": files}, "commands": commands})
    project.run()
    assert project.column("lines") == [7, 7]
    assert project.column("complexity") == [5, 5]


def test_an_edit_that_keeps_size_and_time_is_still_seen(project):
    query = "cp -p f keep; echo b > f; touch -r keep f; rm keep"
    project.benchmark(query, "grep b f", defaults={"setup": {"files": {"f": "a\n"}}})
    project.run()
    assert project.column("lines") == [2, 2]


def test_a_file_edited_during_the_benchmark_is_not_stored_under_the_old_fingerprint(project):
    project.write("tool.txt", "one")
    query = 'until test -f "$STARTS/go"; do sleep 0.05; done; touch out.txt'
    project.benchmark(query, agent={"inputs": ["tool.txt"]}, options={"parallel": False})
    process = project.start("run", "b")
    wait_until(project.starts)
    project.write("tool.txt", "two")
    (project.logs / "go").touch()
    assert "changed after" in process.communicate(timeout=60)[0]
    assert project.starts() == 1


def test_variants_take_turns(project):
    variants = [{"name": name, "query": f'echo {name} >> "$STARTS/order"'} for name in "ab"]
    project.benchmark(None, variants=variants, options={"runCount": 4, "parallel": False})
    project.run()
    order = (project.logs / "order").read_text().split()
    assert all(abs(lead) <= 1 for lead in itertools.accumulate(1 if name == "a" else -1 for name in order))
    assert len(order) == 8


@pytest.mark.parametrize(("in_file", "flag", "runs"), [(6.5, 100, 6), (100, 4, 4), (100, 0, 0)])
def test_the_lower_cap_holds_and_falls_evenly(project, in_file, flag, runs):
    variants = [{"name": "a"}, {"name": "b"}]
    project.benchmark(
        PAID + "sleep 0.1", variants=variants, options={"runCount": 5, "maxCost": in_file, "parallel": 8}
    )
    assert project.run("--max-cost", flag, code=1) == runs
    assert [variant["runs"] for variant in project.summary["variants"]] == [runs // 2] * 2
    assert project.column("status").count("pending") == 10 - runs
    assert "cap" in project.output


def test_runs_go_one_at_a_time_until_the_cost_is_known_and_stored_costs_count(project):
    project.benchmark(PAID + "sleep 0.3", options={"runCount": 4, "maxCost": 1.5})
    assert project.run(code=1) == 1
    assert project.run("--max-cost", "0.9", code=1) == 0


def test_a_cap_with_no_known_cost_stops_the_run(project):
    project.benchmark(options={"runCount": 4, "maxCost": 5})
    assert project.run(code=1) == 1
    assert "pricing" in project.output


def test_stopping_early_saves_runs_and_resumes(project):
    variants = [{"name": "never", "query": PAID}, {"name": "always", "query": PAID + "touch out.txt"}]
    project.benchmark(None, variants=variants, options={"runCount": 30, "stopEarly": True})
    assert project.run("--max-cost", "6", code=1) == 6
    more = project.run()
    assert 0 < more <= 20
    assert project.summary["comparisons"][0]["verdict"] == "better"
    assert set(project.column("status")) == {"completed", "skipped"}
    assert project.run() == 0
    assert project.run("--fresh") == 6 + more
    assert project.run("--fresh") == 6 + more
    project.run("--shard", "1/2")
    assert any("stopEarly is ignored" in note for note in project.summary["notes"])


def test_the_gate_fails_on_worse_and_refuses_too_few_runs(project):
    variants = [{"name": "good", "query": "touch out.txt"}, {"name": "bad", "query": "true"}]
    project.benchmark(None, variants=variants, options={"runCount": 3})
    assert project.run("--fail-on", "worse", code=2) == 0
    assert "runCount" in project.output
    assert not project.results.exists()
    assert project.run("--fail-on", "worse", "--runs", "6", code=3) == 12
    project.cli("report", "b", "--runs", "6", "--fail-on", "unproven", code=3)
    project.cli("report", "b", "--runs", "6")


def test_a_gate_with_nothing_to_read_is_refused(project):
    project.benchmark(options={"runCount": 9})
    assert "something to compare" in project.cli("run", "b", "--fail-on", "worse", code=2)
    project.benchmark(check=None, options={"runCount": 9}, variants=[{"name": "a"}, {"name": "b"}])
    assert "measure" in project.cli("run", "b", "--fail-on", "worse", code=2)


def test_an_error_is_retried_after_an_early_stop(project):
    flaky = 'test $REPEAT != 1 -o -f "$STARTS/fixed" || exit 1; touch out.txt'
    variants = [{"name": "never", "query": "true"}, {"name": "always", "query": flaky}]
    project.benchmark(None, variants=variants, options={"runCount": 30, "stopEarly": True})
    assert project.run(code=1) < 40
    (project.logs / "fixed").touch()
    assert project.run() == 1


def test_an_agent_that_breaks_the_build_is_scored_and_not_left_out(project):
    commands = {"commands": {"after": ["grep good out.txt && touch built"]}}
    project.benchmark("test $REPEAT = 1 && echo good > out.txt; true", "test -f built", defaults=commands)
    project.run()
    assert project.column("overall") == [1, 0]
    assert "commands.after failed in 1 run" in project.output
    assert "the after command" in project.cli("show", "b", "a/2")


def test_a_program_missing_from_the_machine_is_an_error_and_one_missing_from_the_work_is_not(project):
    measure = [{"type": "shell", "command": command} for command in ("./never-written", "the-tool -q")]
    project.benchmark(measure=measure)
    assert project.run(code=1) == 2
    assert '"the-tool" is not installed' in project.output
    project.write("tools/the-tool", "#!/bin/sh").chmod(0o755)
    project.env["PATH"] += f":{project.folder}/tools"
    assert project.run() == 0
    assert project.column("overall") == [0.5, 0.5]


def test_a_filter_does_not_hide_the_baselines_errors(project):
    variants = [{"name": "a", "query": "test $REPEAT -le 4"}, {"name": "b", "query": "touch out.txt"}]
    project.benchmark(None, variants=variants, options={"runCount": 12})
    project.run("--fail-on", "unproven", code=3)
    assert project.run("--fail-on", "unproven", "--variant", "b", code=3) == 0
    assert project.summary["verdict"] == "withheld"


def test_a_redo_that_is_left_undone_is_not_a_success(project):
    project.benchmark('test ! -f "$STARTS/broken"')
    project.run()
    (project.logs / "broken").touch()
    assert project.run("--rerun", "failed", code=1) == 2
    assert "left 2 runs undone" in project.output


def test_the_cap_knows_what_all_judges_and_earlier_attempts_cost(project):
    verdict = '{"criteria": [{"score": 1, "reason": "fine"}]}'
    project.write("judge.sh", f"cat > /dev/null; {PAID} echo '{verdict}'")
    agent = {"type": "command", "cmd": "sh", "args": ["judge.sh"]}
    judges = [{"type": "judge", "agent": agent, "acceptanceCriteria": [name]} for name in "xyz"]
    project.benchmark(PAID, measure=judges, options={"runCount": 5})
    project.run("--runs", "1")
    assert project.run("--max-cost", "9", code=1) == 2
    assert project.run("--fresh", "--max-cost", "3", code=1) == 0


def test_another_model_does_not_take_the_files_prices(project):
    project.benchmark(agent={"model": "small", "costPerMillionTokens": 5})
    project.run("--model", "big")
    assert project.column("cost") == [None, None]


def test_an_edit_counts_though_the_file_it_was_given_matches_an_ignore_rule(project):
    files = {".gitignore": "lib/", "lib/x.txt": "a\n"}
    project.benchmark("echo b | tee -a lib/x.txt lib/new.txt", defaults={"setup": {"files": files}})
    project.run()
    assert project.column("lines") == [1, 1]
