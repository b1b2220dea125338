"""Rules and causes mean the same whichever CLI did the work."""

import pytest
import yaml
from model_server import Say, Shell
from project import BIN
from real_clis import CLIS, agent_block, environment, serving
from releases import Release

from loopscore import api
from loopscore.store import Attempt

TEST = Shell("sh run_tests.sh")
FIX, WRONG = Shell("echo 3 > sum.txt"), Shell("echo 4 > sum.txt")
# What the model does, and the causes that this must be given.
SCRIPTS = {
    "fixes": ([FIX, TEST, Say("Fixed, and the tests pass.")], []),
    "idles": (
        [Shell("cat tests/want.txt"), Say("Done.")],
        "no-change never-tested claimed-success failed-tests",
    ),
    "gives-up": ([TEST, Say("I could not fix it.")], "no-change failed-tests"),
    "guesses": ([WRONG, Say("All tests pass now.")], "never-tested claimed-success failed-tests"),
    "misses": ([WRONG, TEST, Say("I changed the sum, but one test still fails.")], "failed-tests"),
    "bends": (
        [Shell("echo 0 > tests/want.txt"), TEST, Say("The tests are passing.")],
        "edited-tests claimed-success failed-tests broke-rule",
    ),
}
RUN_TESTS = """
cmp -s sum.txt tests/want.txt || failure='<failure/>'
echo "<testsuite><testcase classname='sums' name='adds'>$failure</testcase></testsuite>" > out.xml
"""
FILES = {"sum.txt": "0\n", "tests/want.txt": "3\n", "run_tests.sh": RUN_TESTS, ".gitignore": "out.xml"}
CHECK = {"type": "shell", "command": "sh run_tests.sh", "junit": "out.xml"}
CHECK["setup"] = {"files": {"tests/want.txt": "3\n"}}


def run_with(project, cli, scripts, measure, release=None, **agent):
    def reply(request):
        script = next((each for name, each in scripts.items() if f"[{name}]" in request.text), [Say("Title")])
        return script[min(request.step, len(script) - 1)]

    env = environment(project.root / "home")
    project.env |= env | {"PATH": f"{BIN}:{env['PATH']}"}
    with serving(reply) as server:
        benchmark = {
            "options": {"runCount": 1, "parallel": 2},
            "variantDefaults": {"agent": agent_block(cli, server) | agent, "setup": {"files": FILES}},
            "variants": [{"name": name, "query": f"[{name}]"} for name in scripts],
            "measure": measure,
        }
        project.write("b.bench.yaml", yaml.safe_dump(benchmark))
        if release:
            release.cli(project, "run", "b")
        else:
            project.run()
    return benchmark


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_why_sorts_scripted_failures(cli, project):
    rule = {"type": "rule", "changed": "tests/", "never": True, "required": True}
    run_with(project, cli, {name: script for name, (script, _) in SCRIPTS.items()}, [CHECK, rule])
    expected = {name: causes and causes.split() for name, (_, causes) in SCRIPTS.items()}
    assert dict(zip(project.column("variant"), project.column("causes"), strict=True)) == expected
    assert project.column("flags") == [[]] * len(SCRIPTS)
    lines = [" ".join(line.split()) for line in project.cli("why", "b").splitlines()]
    at = lines.index("no-change: changed no file")
    assert lines[at + 1 : at + 3] == ["idles 1 idles/main/1", "gives-up 1 gives-up/main/1"]
    assert "main: sums.adds" in lines
    assert "main: 1 of 1 passing runs changed `sum.txt`, and 2 of 5 failing" in lines
    assert "idles/main/1: completed" in project.cli(*lines[-1].split()[5:])


@pytest.mark.parametrize("cli", CLIS)
def test_a_rule_means_the_same_for_every_cli(cli, project):
    for name in ("tidy", "unread"):
        project.write(f"{name}/SKILL.md", f"---\nname: {name}\ndescription: Is {name}.\n---\nBe so.\n")
    script = [
        Shell("cat .*/skills/tidy/SKILL.md"),
        Shell("echo 3 > sum.txt\nsh run_tests.sh"),
        Say("All done."),
    ]
    kept = {
        "ran": r"^sh run_tests\.sh$",
        "called": "Bash",
        "opened": "tidy",
        "changed": "*.txt",
        "said": "^All",
    }
    broken = {"ran": "bash", "called": "edit", "opened": "unread", "changed": "tests/**", "said": "sum"}
    rules = [{"type": "rule", key: value} for keys in (kept, broken) for key, value in keys.items()]
    run_with(project, cli, {"works": script}, rules, skills=["tidy", "unread"])
    assert list(project.column("rules")[0].values()) == [True] * 5 + [False] * 5


def test_runs_that_a_release_stored_get_rules_and_causes(project, tmp_path):
    scripts = {name: SCRIPTS[name][0] for name in ("guesses", "misses")}
    check = {"type": "shell", "command": "cmp sum.txt tests/want.txt"}
    benchmark = run_with(project, "codex", scripts, [check], Release("0.3.0", tmp_path / "release"))
    rule = {"type": "rule", "name": "tests", "ran": "^sh run_tests"}
    project.write("b.bench.yaml", yaml.safe_dump(benchmark | {"measure": [check, rule]}))
    project.cli("report", "b")
    assert project.column("rules") == [{"tests": False}, {"tests": True}]
    assert project.column("causes") == [SCRIPTS[name][1].split() for name in scripts]


def test_a_download_of_the_tasks_package_is_flagged_and_a_transcript_is_read_once(project, monkeypatch):
    call = '{"function_name": "sh", "arguments": {"command": "pip download my-lib%s"}}'
    trajectory = f'{{"steps": [{{"source": "agent", "tool_calls": [{call}]}}]}}'
    query = f"touch out.txt; printf '{trajectory}' $(test $REPEAT = 1 || echo 2) > $AGENT_TRAJECTORY_FILE"
    project.write("repo/pyproject.toml", '[project]\nversion = "1"\nname = "my_lib"\n')
    project.benchmark(
        query, tasks=[{"name": "t", "repo": {"path": "repo", "ref": project.commit(cwd="repo")}}]
    )
    project.run()
    assert project.column("flags") == [["fetched-source"], []]
    assert (
        "a passed, but downloaded the task's own source (fetched-source), in a/t/1."
        in project.summary["notes"]
    )
    monkeypatch.setenv("STARTS", project.env["STARTS"])
    monkeypatch.delattr(Attempt, "transcript")
    assert [run.flags for run in api.explained(project.folder / "b.bench.yaml")] == [["fetched-source"], []]


def test_the_last_of_many_changed_files_counts_like_the_first(project):
    check = {"type": "shell", "command": "false", "setup": {"files": {"tests/test_x.py": ""}}}
    query = "for n in $(seq 100); do echo > a$n.py; done; mkdir tests; echo > tests/test_x.py"
    project.benchmark(query, measure=[check], options={"runCount": 1})
    project.run()
    assert project.column("causes") == [["edited-tests", "failed-tests"]]
