"""loopscore.api, called as a user's script calls it."""

import json
from pathlib import Path

import pytest

from loopscore import api
from loopscore.errors import BadInput


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)


def benchmark(**keys):
    agent = {"type": "command", "cmd": "sh", "args": ["-s"]}
    return {
        "options": {"runCount": 2},
        "variantDefaults": {"agent": agent},
        "variants": [{"name": "idle", "query": "true"}, {"name": "works", "query": "touch out"}],
        "measure": [{"type": "shell", "command": "test -f out"}],
    } | keys


def test_a_mapping_is_planned_run_and_reported():
    assert api.plan(benchmark(), runs=5).to_run == 10
    assert not Path("results").exists()
    summary = api.run(benchmark(), runs=5, jobs=2, fail_on="unproven")
    assert (summary.verdict, summary.exit_code, summary.counts.reused) == ("better", 0, 0)
    again = api.results(benchmark(), runs=5)
    assert [variant.pass_rate for variant in again.variants] == [0, 1]
    assert again.counts.reused == 10
    assert json.loads(Path("results/benchmark/summary.json").read_text())["verdict"] == "better"


def test_a_file_and_the_same_mapping_share_their_runs():
    Path("b.bench.json").write_text(json.dumps(benchmark()))
    assert api.run("b", variant="works").counts.scored == 2
    preview = api.plan(benchmark(), name="other", variant=["works"])
    assert (preview.benchmark, preview.to_run, preview.reused) == ("other", 0, 2)


def test_paths_in_a_mapping_start_at_its_folder(project):
    project.write("sub/given.txt", "x")
    tasks = [{"name": "t", "setup": {"copy": {"out": Path("given.txt")}}}]
    summary = api.run(benchmark(tasks=tasks), folder="sub", variant="idle")
    assert summary.variants[0].pass_rate == 1
    assert summary.folder == project.folder.resolve() / "sub/results/benchmark"


def test_a_second_call_sees_a_new_commit(project):
    tasks = [{"name": "t", "repo": {"path": "repo", "ref": "main"}}]
    for text in ("one", "two"):
        project.write("repo/file", text)
        project.commit(cwd="repo")
        assert api.run(benchmark(tasks=tasks), variant="idle", runs=1).counts.reused == 0


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({}, {"run": 2}, 'unknown option "run"; did you mean "runs"'),
        ({}, {"runs": 0}, "--runs"),
        ({}, {"shard": "4/3"}, "I/N"),
        ({}, {"max_cost": float("nan")}, "--max-cost"),
        ({}, {"against": "main"}, "give a file"),
        ({}, {"name": "a/b"}, "cannot name"),
        ({"option": {}}, {}, 'benchmark: unknown key "option"'),
        ({"description": object()}, {}, "not plain data"),
    ],
)
def test_bad_input_is_raised_before_anything_is_stored(keys, options, message):
    with pytest.raises(BadInput, match=message):
        api.run(benchmark(**keys), **options)
    assert not Path("results").exists()
