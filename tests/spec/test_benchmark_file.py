"""Bad input is refused on its line, and files as people write them are read as they were meant."""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from project import ROOT

from loopscore import api, cli
from loopscore.errors import BadInput
from loopscore.plan.case import KINDS
from loopscore.spec.schema import schema
from loopscore.spec.variables import load_environment

HEAD = """\
variantDefaults:
  agent: {type: command, cmd: sh}
  query: touch "$STARTS/agents"
variants:
  - name: a
"""
TASK = "tasks:\n  - name: t\n"
CHECK = "measure:\n  - type: shell\n"


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)


def plan_of(content, name="b.bench.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with api.opened(name) as plan:
        return plan


def identity(plan):
    return [(case.variant, case.fingerprint, case.score_hash) for case in plan.cases], plan.options


def refusal(project, content, name="b.bench.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    result = CliRunner().invoke(cli.main, ["run", name])
    assert result.exit_code == 2, (result.output, result.exception)
    assert not Path("results").exists() and not list(project.logs.iterdir())
    return result.stderr


# What follows HEAD, with "←" on the line that the error has to name; and the cause.
BAD = {
    "    query: Fix it: the parser ←": 'text that holds ": " in quotes',
    "    query:\n      - Note: be brief ←": 'put it in quotes if it holds ": "',
    "    query: Fix bug #12 today ←": 'reads "#12" as a comment',
    "    query: [Fix é 🙂, and bug #12 ←\n      ]": 'reads "#12" as a comment',
    "    followUps:\n      - Use the colour #fff ←": 'reads "#fff" as a comment',
    "    query: *.py files are slow ←": "not valid YAML",
    "    query: `parse` is slow ←": "in quotes",
    '    query: "See C:\\Users" ←': "write a backslash as",
    '    query: "a\\0b" ←': "NUL",
    "\tquery: x ←": "not tabs",
    "options:\xa0\n  runCount: 2 ←": "no-break space",
    "    name: b ←": 'repeated key "name"; it is also on line 5',
    "  - name: a ←": 'duplicate name "a"; it is also on line 5',
    '  - name: "two\\nlines" ←': "one line",
    "  - query: x ←": 'missing key "name"',
    "    <<: text ←": "can only merge maps",
    "    baseline: b ←": 'the baseline "b" is not a variant',
    "options:\n  runcount: 2 ←": 'unknown key "runcount"; did you mean "runCount"?',
    "options:\n  runCount: 0 ←": "greater than or equal to 1",
    "options:\n  runCount: 100001 ←": "limit of 100,000",
    "options:\n  timeout: 30m ←": 'must be a number, such as 1.25, not "30m"',
    "options:\n  maxCost: .nan ←": "must be a number",
    "options:\n  parallel: -2 ←": "up to 1,000",
    "options:\n  sandbox: false ←": "'auto', 'required' or 'off'",
    "options:\n  outputDir: agent.sh ←": "is a file",
    "build:\n  - exit 3 ←": "exited with 3",
    "    agent:\n      type: cursor ←": 'unknown agent type "cursor"',
    "    agent:\n      cmd: no-such-cli ←": '"no-such-cli" is not installed',
    "    agent:\n      model: ${UNSET_MODEL} ←": "${UNSET_MODEL} is not set",
    "    agent:\n      env:\n        A_KEY: ${UNSET_KEY} ←": "${UNSET_KEY} is not set",
    "    agent:\n      env:\n        A=1: ←": "write NAME: value",
    "    agent:\n      instructions: gone.md ←": '"gone.md" does not exist',
    "    agent:\n      instructions: folder ←": "is a folder",
    "    agent:\n      skills: [folder] ←": "is not a skill",
    "    agent:\n      inputs: [gone] ←": '"gone" does not exist',
    "    agent:\n      args: ['{benchmarkDir}/gone.js'] ←": '"gone.js" does not exist',
    "    agent:\n      args:\n        - {prompt} ←": 'starts with "{"',
    "    agent:\n      pricing: {inputCostPerMillionTokens: 1} ←": 'missing key "outputCostPerMillionTokens"',
    "    setup:\n      files:\n        ../x: y ←": "leaves the workspace",
    "    setup:\n      copy:\n        /etc/x: agent.sh ←": "leaves the workspace",
    "    setup:\n      remove:\n        - ../* ←": "leaves the workspace",
    "    setup:\n      remove: [a**] ←": "is not a glob",
    "    setup:\n      copy:\n        x: gone ←": '"gone" does not exist',
    "    setup:\n      copy:\n        docs/: agent.sh ←": "needs a file name",
    "    setup:\n      copy:\n        x: {path: src} ←": 'the task has no "repo"',
    TASK + "  - name: t ←": 'duplicate name "t"',
    TASK + "    repo: {path: .} ←": 'missing key "ref"',
    TASK + "    repo: {ref: main} ←": 'either "path" or "url"',
    TASK + "    repo:\n      path: gone ←\n      ref: main": "does not exist",
    TASK + "    repo:\n      url: file:///no/such/repository ←\n      ref: main": "cannot clone",
    TASK + "    repo:\n      path: .\n      ref: v9 ←": 'the ref "v9" is not in the repository',
    TASK + "    repo:\n      path: .\n      ref: main\n      subdir: gone ←": "is not a folder",
    "measure:\n  - type: shel ←": 'did you mean "shell"?',
    CHECK + "    command: ! grep TODO a.py ←": 'reads "!" as a tag',
    CHECK + "    command: [ -f out.txt ] ←": 'or "["',
    CHECK + "    command: sh {benchmarkDir}/gone.sh now ←": '"gone.sh" does not exist',
    CHECK + "    command: x\n    setup:\n      copy: {t: gone} ←": '"gone" does not exist',
}


@pytest.mark.parametrize("text", BAD, ids=BAD.values())
def test_bad_input_names_file_line_and_cause_and_starts_nothing(project, text):
    project.write("folder/file", "")
    if "repo" in text:
        project.commit()
    line = (HEAD + text).partition("←")[0].count("\n") + 1
    message = refusal(project, HEAD + text.replace(" ←", ""))
    assert f"b.bench.yaml:{line}: " in message and BAD[text] in message


def doubling(first, step):
    return f"x-0: &x0 {first}\n" + "".join(f"x-{n + 1}: &x{n + 1} {step(f'*x{n}')}\n" for n in range(40))


WHOLE_FILES = {
    "b.bench.yaml:1: the file is empty": "# nothing yet\n",
    "b.bench.yaml:1: the file must be a map": "- a\n",
    'b.bench.yaml:2: no "query"': "variants:\n  - {name: a, agent: {type: codex}}\n",
    'b.bench.yaml:2: variant "a" has no "agent.type"': "variants:\n  - {name: a, query: x}\n",
    "b.bench.yaml:2: invalid continuation byte; save the file as UTF-8": "\ndescription: é!".encode("cp1252"),
    "b.bench.json:3: not valid JSON": '{\n"a": 1,\n}',
    'b.bench.json:3: repeated key "a"': '{\n"a": 1,\n"a": 2}',
    'b.bench.json:4: unknown key "task"': '{\n\t"build"\n\t:"\\ud83d\\ude42\u2028",\n\t"task": []}',
    "b.bench.yaml:1: larger than the limit of 20 MB": "#" * 20_000_001,
    "b.bench.yaml:1: nested deeper than the limit of 50": "[" * 1_000_000,
    "b.bench.json:1: nested deeper than the limit of 50": "[" * 1_000_000,
    "b.bench.yaml:2: nested deeper than the limit of 50": "\nx-a: &a [*a]",
    "b.bench.yaml:3: nested deeper than the limit of 50": "\n\nx-a: &a {<<: *a}",
    "b.bench.yaml:1: more than the limit of 20 MB of text": doubling("x" * 100_000, lambda x: f"[{x}, {x}]"),
    "b.bench.yaml:1: more than the limit of 1,000,000 values": (
        f"x-a: &a {{{', '.join(map(str, range(2000)))}}}\nx-b: {{<<: [{'*a, ' * 2000}]}}"
    ),
}


@pytest.mark.parametrize("expected", WHOLE_FILES)
def test_a_file_that_cannot_be_used_is_refused(project, expected):
    assert refusal(project, WHOLE_FILES[expected], expected.partition(":")[0]).startswith(expected)


def test_bad_input_leaves_a_store_as_it_was_even_with_fresh(project):
    project.benchmark(options={"runCount": 1})
    project.run()
    files = {path: path.read_bytes() for path in project.results.rglob("*") if path.is_file()}
    project.benchmark(options={"runCount": 1}, agent={"cmd": "no-such-cli"})
    assert project.run("--fresh", code=2) == 0
    assert {path: path.read_bytes() for path in project.results.rglob("*") if path.is_file()} == files


def test_unquoted_values_are_what_was_typed(project):
    project.commit()
    project.git("tag", "1234567")
    plan = plan_of("""\
options: {sandbox: off, parallel: "1"}
variants:
  - name: 007
    query: Learn C#, then F# # a comment
    agent:
      type: copilot
      model: 4.10
      args: [0x10, 1e3, no, 2024-01-02, 12:30]
      options: {stream: off, verbose: true, temperature: 0.70}
      env: {DEBUG: true, EMPTY: }
      config: {depth: 3, share: 0.50, on: false, mode: off, text: "3"}
tasks:
  - {name: no, repo: {path: ., ref: 1234567}}
""")
    case, agent = plan.cases[0], plan.cases[0].agent.settings
    assert (plan.options.sandbox, plan.jobs, plan.runs[0].label) == ("off", 1, "007/no/1")
    assert (agent.model, case.prompts) == ("4.10", ["Learn C#, then F#"])
    assert agent.args == ["0x10", "1e3", "no", "2024-01-02", "12:30"]
    assert agent.options == {"stream": "off", "verbose": True, "temperature": "0.70"}
    assert agent.env == {"DEBUG": "true", "EMPTY": ""}
    assert agent.config == {"depth": 3, "share": 0.5, "on": False, "mode": "off", "text": "3"}
    assert case.recipe.checkout.commit == project.git("rev-parse", "HEAD")


CLEAN = """\
options:
  runCount: 2
variants:
  - name: café
    agent:
      type: copilot
      model: m
      config: {depth: 3}
    setup:
      files:
        a/b.md: x
    query: |
      Smile 🙂 at "a/b".
      Then stop.
"""
DATA = yaml.safe_load(CLEAN)
SAVED = {
    "crlf.bench.yaml": CLEAN.replace("\n", "\r\n"),
    "bom.bench.yaml": CLEAN.encode("utf-8-sig"),
    "utf16.bench.yaml": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "unended.bench.yml": CLEAN.rstrip(),
    "marked.bench.yaml": f"# note\n---\n{CLEAN}...\n",
    "spelt.bench.yaml": CLEAN.replace("a/b.md", "./a//b.md").replace("3}", "3.0}\n      cmd: copilot"),
    "sorted.bench.yaml": yaml.safe_dump(DATA, default_flow_style=True),
    "merged.bench.yaml": "x-a: &a {model: m}\nx-b: &b {model: other, type: codex}\n"
    + CLEAN.replace("model: m", "<<: [*a, *b]"),
    "tabs.bench.json": json.dumps(DATA, indent="\t", separators=(",", "\t:\t")),
    "compact.bench.json": json.dumps(DATA, separators=(",", ":"), ensure_ascii=False).replace("/", "\\/"),
    "powershell.bench.json": json.dumps(DATA, indent=4).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_really_saved_has_the_fingerprints_of_a_clean_one(name):
    assert identity(plan_of(SAVED[name], name)) == identity(plan_of(CLEAN))


@pytest.mark.parametrize(
    "content",
    [
        b"A_NOTE=caf\xc3\xa9 #1\nB_NOTE=x",
        b'\xef\xbb\xbfA_NOTE="caf\xc3\xa9"\r\nB_NOTE=x\r\n',
        b"# note\n\nexport A_NOTE = 'caf\xc3\xa9'  \nB_NOTE=x\n",
    ],
)
def test_dotenv_is_read_as_people_write_it_and_the_environment_wins(monkeypatch, content):
    Path(".env").write_bytes(content)
    assert [load_environment()[name] for name in ("A_NOTE", "B_NOTE")] == ["café", "x"]
    monkeypatch.setenv("B_NOTE", "own")
    assert load_environment()["B_NOTE"] == "own"


@pytest.mark.parametrize("line", [b"API_KEY: dummy", b'API_KEY="dummy', b"API_KEY=dummy\xe9", b"A=dummy\0"])
def test_a_broken_dotenv_line_is_named_and_never_shown(project, line):
    Path(".env").write_bytes(b"A=1\n\n" + line + b"\n")
    message = refusal(project, HEAD)
    assert message.startswith(".env:3: ") and "dummy" not in message


def test_a_command_names_its_inputs_and_not_its_outputs(project):
    for name in ("my tools/run.sh", "cases/a.txt", "data/1.csv", "data/2.txt", "log.txt"):
        project.write(name, "")
    command = (
        'sh "{benchmarkDir}/my tools/run.sh" {benchmarkDir}/cases/test_$N.txt {benchmarkDir}/data/*.csv'
        " {benchmarkDir}/$X >> {benchmarkDir}/log.txt"
    )
    plan = plan_of(f"{HEAD}{CHECK}    command: {json.dumps(command)}")
    assert list(plan.cases[0].measures[0].inputs.files) == ["my tools/run.sh", "cases", "data/1.csv"]


def test_skills_are_looked_for_beside_the_benchmark(project):
    project.write("benchmarks/notes/README.md", "")
    with pytest.raises(BadInput, match=r'b\.bench\.yaml:6: "notes" is not a skill'):
        plan_of(HEAD + "    agent: {skills: [notes]}", "benchmarks/b.bench.yaml")


def test_a_whole_commit_can_be_copied(project, tmp_path):
    project.write("src/a.py", "")
    project.commit()
    plan = plan_of(HEAD + TASK + "    repo: {path: ., ref: main}\n    setup: {copy: {old: {path: .}}}")
    plan.cases[0].recipe.overlays[0].apply(tmp_path)
    assert sorted(os.listdir(tmp_path / "old")) == ["agent.sh", "src"]


def test_names_with_spaces_slashes_and_other_scripts_work_everywhere(project):
    variant, task = "gpt/5 मॉडल: a=b*", "../日付 解析, 2"
    project.benchmark(options={"runCount": 1}, variants=[{"name": variant}], tasks=[{"name": task}])
    Path("b.bench.yaml").rename("мой тест.bench.yaml")
    starter = Path(cli.__file__).parent / "authoring/starter/dodo.py"
    project.write("dodo.py", starter.read_text())
    project.cli("run", "мой-тест", f"--variant={variant}", "--task", task, program="doit")
    project.cli("run", "мой тест")
    assert project.starts() == 1
    assert f"{variant}/{task}/1: completed, passed" in project.cli("show", "мой тест", f"{variant}/{task}/1")
    runs = json.loads(Path("results/мой тест/summary.json").read_text())["runs"]
    assert [(run["variant"], run["task"]) for run in runs] == [(variant, task)]


def test_the_work_of_planning_is_linear_in_the_number_of_tasks(project):
    project.commit()

    def steps(count):
        tasks = []
        for n in range(count):
            files = {
                key: {"copy": {key: str(project.write(f"{key}/{n}", ""))}} for key in ("setup", "solution")
            }
            check = {"type": "shell", "command": "x", "setup": {"copy": {"t": f"solution/{n}"}}}
            tasks.append({"name": n, "repo": {"path": ".", "ref": "main"}, "measure": [check], **files})
        text, calls = HEAD + yaml.safe_dump({"tasks": tasks}), []
        sys.setprofile(lambda *_: calls.append(None))
        try:
            plan_of(text)
        finally:
            sys.setprofile(None)
        return len(calls)

    steps(1)
    assert steps(100) < 5.2 * steps(20)


def test_the_published_schema_is_up_to_date():
    assert (ROOT / "benchmarks/bench.schema.json").read_text() == schema(KINDS)
