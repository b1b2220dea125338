"""`skillEvals` reads the shapes that skill authors write, and keeps their answers from every run."""

import json

import pytest
from model_server import Call, Say
from real_clis import agent_block, environment, serving

from loopscore import api
from loopscore.errors import BadInput

EVAL = {"id": 0, "prompt": "Go.", "expected_output": "zebra"}
VERDICT = '{"criteria": [{"score": 1, "reason": "It holds."}]}'


@pytest.fixture
def skill(project):
    project.write("tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nThe method.\n")
    return project


def loaded(project, content, file="tidy/evals/evals.json", source="tidy", **keys):
    project.write(file, json.dumps(content, indent=1))
    agent = {"type": "claude", "model": "m", "skills": "tidy"}
    benchmark = {"variants": [{"name": "v", "agent": agent}], "tasks": [{"skillEvals": source, **keys}]}
    return api.load(benchmark, folder=project.folder)


@pytest.mark.parametrize(
    ("keys", "criteria"),
    [
        ({"expectations": ["a", "b"]}, ["a", "b"]),
        ({"assertions": ["a"], "files": None}, ["a"]),
        ({"assertions": [{"text": "a"}]}, ["a"]),
        ({"assertions": []}, ["The result is as described here: zebra"]),
    ],
)
def test_each_shape_of_expectation_becomes_a_criterion(skill, keys, criteria):
    benchmark = loaded(skill, {"skill_name": "tidy", "evals": [EVAL | keys]})
    (task,) = benchmark.tasks
    assert (task.name, task.query, task.measure[0].acceptance_criteria) == ("tidy-0", ["Go."], criteria)
    assert benchmark.notes == []


def test_the_benchmarks_agent_judges_without_the_skill_unless_another_is_named(skill):
    def judge(**keys):
        agent = loaded(skill, [EVAL], **keys).tasks[0].measure[0].needs().agent
        return agent.type, agent.model, agent.skills

    assert judge() == ("claude", "m", [])
    assert judge(judge={"model": "big"}) == ("claude", "big", [])
    assert judge(judge={"provider": "codex"}) == ("codex", None, [])


def test_every_ignored_key_is_named(skill):
    private = {"must_have": ["x"], "assertions": [{"text": "a", "weight": 2}], "prompt": "Read {{FILE}}."}
    notes = "\n".join(loaded(skill, {"notes": "", "evals": [EVAL | private]}).notes)
    assert 'evals.json: ignored the keys "assertions.weight", "must_have", "notes".' in notes
    assert "nothing fills in {{FILE}}" in notes


def test_inputs_arrive_and_neither_variant_gets_answers_nor_the_baseline_the_skill(skill):
    for name in ("evals/in/a.csv", "evals/fixtures/shop/main.py", "evals/case/b.csv"):
        skill.write(f"tidy/{name}", "input")
    for name in ("evals/answers/a.csv", "evals/case/expected.csv", "solution.csv", "evals/RESULTS.md"):
        skill.write(f"tidy/{name}", "zebra")
    wanted = ["old/evals/in/a.csv", "evals/case"]
    leaks = ["SKILL.md", "evals", "evals/evals.json", "evals/answers/a.csv", "solution.csv"]
    entry = EVAL | {"files": wanted + leaks, "fixture": "shop", "workspace_dir": "store"}
    skill.write("tidy/evals/evals.json", json.dumps({"evals": [entry]}))
    look = (
        f'(cat; grep -r . . {skill.folder}) > "$STARTS/$(ls -d .agents >/dev/null && echo with || echo none)"'
    )
    judge = {"agent": {"type": "command", "cmd": "echo", "args": [VERDICT]}}
    skill.benchmark(
        query=None,
        check=None,
        options={"runCount": 1},
        agent={"args": ["-c", f"{look}; true"]},
        variants=[{"name": "none"}, {"name": "with", "agent": {"skills": "tidy"}}],
        tasks=[{"skillEvals": "tidy", "judge": judge}],
    )
    skill.run()
    assert skill.column("passed") == [True, True]
    for variant in ("none", "with"):
        seen = (skill.logs / variant).read_text()
        assert "Input files: store, old/evals/in/a.csv, evals/case" in seen
        for path in ("store/main.py", "old/evals/in/a.csv", "evals/case/b.csv"):
            assert f"./{path}:input" in seen
        assert "zebra" not in seen and ("The method." in seen) == (variant == "with")
    for name in (*leaks, "evals/case/expected.csv"):
        assert f'no run is given "{name}"' in skill.output


def test_a_plugins_evals_are_found_above_its_skill(skill):
    assert loaded(skill, {"skill_name": "tidy", "evals": [EVAL]}, file="evals/evals.json").tasks


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"evals": [{"id": 1}]}, 'evals.json:3: missing key "prompt"'),
        ({"evals": [{"prompt": " "}]}, 'evals.json:4: "prompt" is empty'),
        ({"evals": [EVAL, EVAL]}, 'evals.json:9: the id "0" is used twice'),
        ({"evals": [EVAL | {"files": ["gone.txt"]}]}, 'evals.json:8: "gone.txt" is not in '),
        ({"evals": [EVAL | {"files": ["../agent.sh"]}]}, '"../agent.sh" is not in '),
        ({"evals": [EVAL | {"assertions": [{"check": "x"}]}]}, '"assertions" must be text'),
        ({"tests": []}, 'expected a list of objects under "evals"'),
    ],
)
def test_a_faulty_file_is_refused_on_its_line(skill, content, message):
    with pytest.raises(BadInput, match=message):
        loaded(skill, content)


def test_trigger_queries_measure_whether_a_real_cli_opens_the_skill(skill):
    queries = [{"query": "Tidy up.", "should_trigger": True}, {"query": "Sing.", "should_trigger": False}]
    skill.folder /= "tidy"  # the skill is the whole project
    skill.write("evals/when.json", json.dumps({"queries": queries}))
    skill.env |= environment(skill.root / "home")
    with serving([Call("Skill", {"skill": "tidy"}), Say("Done.")]) as server:
        variant = {"name": "v", "agent": agent_block("claude", server) | {"skills": "."}}
        tasks = [{"skillEvals": "evals/when.json"}]
        skill.write("b.bench.yaml", json.dumps({"variants": [variant], "tasks": tasks}))
        skill.run("--runs", 1)
    rates = {"opens the skill when it should": 1, "leaves the skill shut when it should": 0}
    assert skill.summary["variants"][0]["rules"] == rates
    assert (skill.column("passed"), skill.summary["variants"][0]["skillsOpened"]) == (
        [True, False],
        {"tidy": 2},
    )
