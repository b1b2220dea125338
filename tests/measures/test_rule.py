import json

import pytest

from loopscore import api
from loopscore.errors import BadInput

NO_TESTS = {"type": "rule", "name": "leaves tests alone", "changed": "tests/**", "never": True}
FILES = {"setup": {"files": {"tests/test_a.py": "a\n", "src/a.py": "a\n", "uv.lock": "a\n"}}}


def rule(name, **keys):
    return {"type": "rule", "name": name, **keys}


def test_a_rule_stays_out_of_overall_and_only_a_required_one_fails_a_run(project):
    query = "touch out.txt; test $REPEAT = 1 || echo b >> tests/test_a.py"
    check = {"type": "shell", "command": "test -f out.txt"}
    project.benchmark(query, defaults=FILES, measure=[check, NO_TESTS])
    project.run()
    assert project.column("rules") == [{"leaves tests alone": True}, {"leaves tests alone": False}]
    assert project.summary["variants"][0]["rules"] == {"leaves tests alone": 0.5}
    assert (project.column("passed"), project.column("overall")) == ([True, True], [1, 1])

    project.benchmark(query, defaults=FILES, measure=[check, NO_TESTS | {"required": True}])
    assert project.run() == 0
    assert (project.column("passed"), project.column("overall")) == ([True, False], [1, 1])
    assert project.column("causes") == [[], ["edited-tests", "broke-rule"]]
    shown = project.cli("show", "b", "a/main/2")
    assert "leaves tests alone: broken" in shown
    assert "found: tests/test_a.py" in shown


def test_a_new_rule_is_scored_on_stored_runs_and_what_cannot_be_known_is_unknown(project):
    query = """
        mkdir tests/__pycache__; touch tests/__pycache__/a.pyc tests/test_a.py out.txt
        echo b >> uv.lock; mv src/a.py src/b.py; printf 'First.\\nAll done.'
    """
    project.benchmark(query, defaults=FILES, check=None, options={"runCount": 1})
    project.run()
    expected = {
        "tests": ({"changed": "tests/**"}, False),
        "lock": ({"changed": "*.lock"}, True),
        "moved away": ({"changed": "./src/a.py"}, True),
        "outside": ({"changed": ["*", "!src/**", "!*.lock", "!out.txt"]}, False),
        "line": ({"said": "^All done"}, True),
        "sorry": ({"said": "(?i)sorry", "never": True}, True),
        "ran": ({"ran": "mkdir", "required": True}, None),
        "called": ({"called": "*", "never": True}, None),
        "opened": ({"opened": "tidy"}, None),
    }
    rules = [rule(name, **keys) for name, (keys, _) in expected.items()]
    project.benchmark(query, defaults=FILES, measure=rules, options={"runCount": 1})
    project.cli("report", "b")
    kept = {name: value for name, (_, value) in expected.items()}
    assert project.column("rules") == [kept] == [project.summary["variants"][0]["rules"]]
    assert (project.column("passed"), project.column("overall")) == ([True], [None])
    assert project.run() == 0


def test_a_question_goes_to_a_judge_that_sees_the_transcript_and_is_paid_once(project):
    replies = {"said-1": 1, "said-2": 0, "said-3": None}
    cases = (
        f"*'[assistant] {said}'*) echo '{json.dumps({'criteria': [{'reason': 'So.', 'score': score}]})}';;"
        for said, score in replies.items()
    )
    script = f'echo x >> {project.logs}/judges; case "$(cat)" in {" ".join(cases)} esac'
    asking = rule("rude", ask="Was it rude?", agent={"type": "command", "cmd": "sh", "args": ["-c", script]})
    for never, expected in ((False, [True, False, None]), (True, [False, True, None])):
        measure = [asking | {"never": never}]
        project.benchmark("touch out.txt; echo said-$REPEAT", measure=measure, options={"runCount": 3})
        project.run()
        assert [rules["rude"] for rules in project.column("rules")] == expected
        assert project.summary["variants"][0]["partial"]["rule:rude"] == 2
    assert project.starts("judges") == 3


@pytest.mark.parametrize(
    ("keys", "line", "problem"),
    [
        ("ran: 'pytest('", 7, "is not a regular expression"),
        ("said: '*done'", 7, "is not a regular expression"),
        ("changed: 'src/*.{js,ts}'", 7, "give a list"),
        ("changed: '../x'", 7, "names no file"),
        ("changed: '!src'", 7, "matches no file"),
        ("called: 'server/[a'", 7, "left open"),
        ("never: true", 5, "exactly one of"),
        ("ran: a\n    said: b", 5, "this has ran and said"),
        ("ran: a\n    model: m", 5, 'only a rule with "ask"'),
        ("ran: a\n  - {type: rule, name: r, said: b}", 6, 'two rules are named "r"'),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(keys, line, problem, tmp_path):
    file = tmp_path / "b.bench.yaml"
    file.write_text(
        "variants:\n  - {name: a, query: go, agent: {type: command, cmd: sh}}\n\n"
        f"measure:\n  - type: rule\n    name: r\n    {keys}\n"
    )
    with pytest.raises(BadInput, match=f"b.bench.yaml:{line}: .*{problem}"):
        api.plan(file)
