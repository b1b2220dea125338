"""`init` writes what was asked for: a workflow for the user's own CLI, branch and benchmark."""

import json

import pytest
import yaml
from project import ROOT

from loopscore.authoring.workflow import CLIS


def workflow(project):
    written = yaml.safe_load((project.folder / ".github/workflows/loopscore.yml").read_text())
    *_, action = steps = written["jobs"]["benchmark"]["steps"]
    return written[True]["push"]["branches"], [step["run"] for step in steps if "run" in step], action


def benchmarks(project):
    return sorted(path.name.partition(".")[0] for path in project.folder.glob("benchmarks/*.bench.yaml"))


@pytest.mark.parametrize("branch", ["dev", "1.0", "a,b"])
def test_the_workflow_is_for_the_cli_the_default_branch_and_the_benchmark(project, branch):
    project.benchmark()
    project.commit()
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{branch}")
    project.write("bin/gemini", "#!/bin/sh\necho 9.8.7").chmod(0o755)
    project.env["PATH"] += f":{project.folder}/bin"
    assert "add the secret GEMINI_API_KEY" in project.cli("init", "--agent", "gemini")
    branches, installs, action = workflow(project)
    assert (branches, installs) == ([branch], ["npm install --global @google/gemini-cli@9.8.7"])
    assert action["env"] == {"GEMINI_API_KEY": "${{ secrets.GEMINI_API_KEY }}"}
    assert (action["with"]["benchmarks"], benchmarks(project)) == ("b.bench.yaml", [])


@pytest.mark.parametrize(
    ("options", "written"),
    [((), ["demo"]), (("--agent", "claude"), []), (("--examples",), ["caveman-skill", "demo", "opencode"])],
)
def test_it_writes_no_more_examples_than_were_asked_for(project, options, written):
    project.cli("init", *options)
    assert benchmarks(project) == written


def test_a_bare_doit_run_spends_nothing_on_the_users_benchmark(project):
    project.benchmark()
    project.cli("init")
    project.cli("run", program="doit")
    assert (benchmarks(project), project.starts()) == ([], 0)


def test_a_skill_gets_a_benchmark_with_and_without_it_and_one_for_its_triggers(project):
    project.write("skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\n")
    assert "it has no evals/evals.json" in project.cli("init", "--skill", "skills/tidy", code=2)
    assert not (project.folder / "benchmarks").exists()
    project.write(
        "skills/tidy/evals/evals.json", json.dumps({"evals": [{"prompt": "Go.", "assertions": ["x"]}]})
    )
    project.write("skills/tidy/evals/when.json", json.dumps([{"query": "Go.", "should_trigger": True}]))
    project.write("skills/tidy/evals/more.json", json.dumps([{"query": "Stay.", "should_trigger": False}]))
    project.cli("init", "--skill", "skills/tidy", "--agent", "claude", "--model", "claude-sonnet-4-5")
    assert benchmarks(project) == ["tidy", "tidy-triggers"]
    written = yaml.safe_load((project.folder / "benchmarks/tidy.bench.yaml").read_text())
    assert [each.get("agent") for each in written["variants"]] == [None, {"skills": ["../skills/tidy"]}]
    assert (written["options"], written["tasks"]) == ({"stopEarly": True}, [{"skillEvals": "../skills/tidy"}])
    given = workflow(project)[2]["with"]
    assert (given["benchmarks"], given["max-cost"]) == ("benchmarks/tidy.bench.yaml", 20)


def test_the_versions_that_it_falls_back_on_are_those_that_are_tested():
    tested = json.loads((ROOT / ".ci/clis/package.json").read_text())["dependencies"]
    for cli in CLIS.values():
        assert tested[cli["package"]] == cli["version"]


def test_git_ignores_results_without_init(project):
    project.benchmark(options={"outputDir": "elsewhere"})
    project.commit()
    project.run()
    assert (project.folder / "elsewhere/b/summary.json").exists()
    assert project.git("status", "--porcelain") == ""
