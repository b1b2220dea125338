"""`include` takes another file's tasks, and they mean there what they meant at home."""

import pytest
import yaml

from loopscore import api
from loopscore.errors import BadInput

SHELL = {"type": "command", "cmd": "sh", "args": ["-s"]}


def put(project, name, **document):
    return project.write(name, yaml.safe_dump(document))


def test_a_file_that_includes_another_pays_for_nothing_again(project):
    project.benchmark(defaults={"commands": {"prepare": "touch ready"}}, tasks=[{"name": "one"}])
    assert project.run() == 2
    first = yaml.safe_load((project.folder / "b.bench.yaml").read_text())
    bare = {
        "options": first["options"],
        "variants": [{"name": "a", "agent": first["variantDefaults"]["agent"]}],
    }
    for host in (first, bare):
        put(project, "c.bench.yaml", **host | {"tasks": [{"include": "b.bench.yaml"}]})
        project.cli("run", "c")
        assert (project.starts(), project.starts("checks")) == (2, 2)


def test_paths_start_at_the_included_file_and_its_answers_are_hidden(project):
    project.write("deep/er/given.txt", "given")
    project.write("deep/er/hidden.sh", "grep -q given out.txt && test -f prepared")
    project.write("deep/er/prepare.sh", "touch prepared")
    task = {
        "name": "far",
        "query": "cp given.txt out.txt; ! grep -r 'hidden[.]sh' . || rm out.txt",
        "setup": {"copy": {"given.txt": "given.txt", "all": ".."}},
        "commands": {"prepare": "sh {benchmarkDir}/prepare.sh"},
        "measure": [{"type": "shell", "command": "sh t.sh", "setup": {"copy": {"t.sh": "hidden.sh"}}}],
    }
    put(project, "deep/er/tasks.yaml", tasks=[task])
    put(project, "deep/middle.yaml", tasks=[{"include": "er/tasks.yaml"}], build="make")
    project.benchmark(query=None, check=None, tasks=[{"include": "deep/middle.yaml"}])
    project.run()
    assert (project.column("task"), project.column("passed")) == (["far"] * 2, [True] * 2)
    assert 'deep/middle.yaml: ignored the key "build".' in project.summary["notes"]


def test_the_including_file_has_the_last_word(project):
    shared = {"query": "theirs", "commands": {"prepare": ["install"]}}
    put(project, "a.yaml", variantDefaults=shared, options={"timeout": 5}, tasks=[{"name": "t"}])
    host = {"variants": [{"name": "v", "agent": SHELL}], "tasks": [{"include": "a.yaml"}]}
    (task,) = api.load(host, folder=project.folder).tasks
    assert (task.query, task.commands.prepare, task.timeout) == (["theirs"], ["install"], 5)
    own = {"variantDefaults": {"query": "ours", "commands": {"prepare": "index"}}, "options": {"timeout": 9}}
    (task,) = api.load(host | own, folder=project.folder).tasks
    assert (task.query, task.commands.prepare, task.timeout) == ([], ["install"], None)


def test_a_judges_server_is_found_beside_the_included_file_and_its_check_in_the_workspace(project):
    project.write("deep/serve.sh", "")
    judge = {"type": "judge", "agent": {"type": "claude", "mcpServers": {"index": {"command": "./serve.sh"}}}}
    task = {"name": "t", "query": "Go.", "measure": [judge]}
    put(project, "deep/a.yaml", tasks=[task], measure=[{"type": "shell", "command": "./serve.sh"}])
    host = {"variants": [{"name": "v", "agent": SHELL}], "tasks": [{"include": "deep/a.yaml"}]}
    (task,) = api.load(host, folder=project.folder).tasks
    check, judged = task.measure
    assert (judged.agent.mcp_servers["index"].command, check.command) == ("deep/serve.sh", "./serve.sh")


def test_a_task_with_hosts_of_its_own_keeps_those_of_its_file(project):
    put(
        project,
        "a.yaml",
        options={"hosts": "db.test"},
        tasks=[{"name": "t", "query": "Go.", "hosts": "b.test"}],
    )
    host = {"variants": [{"name": "v", "agent": SHELL}], "tasks": [{"include": "a.yaml"}]}
    assert api.load(host, folder=project.folder).tasks[0].hosts == ["db.test", "b.test"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "tasks:\n  - include: b.bench.yaml",
            r'b.bench.yaml:4: .*a.yaml:2: "b.bench.yaml" would include itself',
        ),
        ("tasks:\n  - name: t\n    qeury: Go.", 'a.yaml:3: unknown key "qeury"'),
        ("tasks:\n  - include: gone.yaml", "gone.yaml: No such file"),
        ("description: none", "this source has no tasks"),
    ],
)
def test_a_fault_is_shown_in_the_file_that_has_it(project, content, message):
    project.write("a.yaml", content)
    file = project.write("b.bench.yaml", "variants:\n  - name: v\ntasks:\n  - include: a.yaml\n")
    with pytest.raises(BadInput, match=message):
        api.load(file)
