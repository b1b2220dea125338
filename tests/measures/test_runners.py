"""Checks that read the reports of real test runners."""

import os
import shutil
from pathlib import Path

import pytest
import yaml
from project import ROOT

TOOLS = ROOT / ".tools/runners"
RUNNERS = yaml.safe_load(Path(__file__).with_name("runners.yaml").read_text())
SEARCHED = f"{TOOLS}/node_modules/.bin:{TOOLS}/conda/bin:/usr/share/maven/bin:{os.environ['PATH']}"


def folder_of(program):
    if not (found := shutil.which(program, path=SEARCHED)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is missing; .ci/run installs it")
    return os.path.dirname(found)


@pytest.mark.parametrize("name", RUNNERS)
def test_only_a_fix_passes_and_the_failing_test_is_named(name, project):
    runner, cache = RUNNERS[name], TOOLS / "cache"
    project.env["PATH"] = ":".join([*map(folder_of, [*runner["needs"], "node"]), project.env["PATH"]])
    project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    cache.mkdir(parents=True, exist_ok=True)
    tried = [kind for kind in ("fix", "settings", "exit") if kind in runner]
    check = runner["check"] | {"type": "shell", "mustPass": runner["mustPass"]}
    check["command"] = check["command"].format(runners=TOOLS, cache=cache)
    project.benchmark(
        None,
        options={"runCount": 1, "readable": [str(TOOLS)], "writable": [str(project.logs), str(cache)]},
        defaults={"setup": {"files": runner["files"]}},
        variants=[{"name": kind, "query": runner[kind]} for kind in tried],
        measure=[check | {"setup": {"files": runner["hidden"]}}],
    )
    project.run()
    runs = {run["variant"]: run for run in project.summary["runs"]}
    assert runs["fix"]["passed"], project.cli("show", "b", "fix/main/1")
    assert [kind for kind in tried if runs[kind]["passed"]] == ["fix"]
    assert runs["settings"]["failedTests"] == [runner["failing"]], project.cli("show", "b", "settings/main/1")
    assert [kind for kind in tried if runs[kind]["flags"] == ["edited-test-config"]] == ["settings"]
