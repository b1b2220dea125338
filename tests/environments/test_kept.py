"""Prepared trees are kept, shared and freed, and a rebuilt one is not trusted blindly."""

import json

import pytest

COUNTED = 'echo x >> "$STARTS/prepares"; '


def kept(project):
    return sorted((project.root / "home/.cache/loopscore/prepared").glob("*/project/*"))


def test_prepare_runs_once_for_all_instructions_and_for_an_edited_check(project):
    project.write("app/CLAUDE.md", "the repository's")
    project.write("app/AGENTS.md", "the repository's")
    project.commit(cwd="app")
    variants = [{"name": "plain"}]
    for name in ("one", "two"):
        project.write(f"{name}.md", name)
        variants.append({"name": name, "agent": {"instructions": f"{name}.md"}})
    task = {"name": "t", "repo": {"path": "app", "ref": "main"}}
    task["commands"] = {"prepare": [COUNTED + "date +%N > installed"]}
    query = """git status --short > /tmp/status; git log --oneline | wc -l >> /tmp/status; git stash -q
        { cat AGENTS.md /tmp/status | tr '\\n' ' '; echo; } >> "$STARTS/seen"
        echo edited > AGENTS.md"""
    for check in ("test -s installed", "test -s installed # edited"):
        project.benchmark(query, check, options={"parallel": False}, variants=variants, tasks=[task])
        project.run()
        assert project.column("passed") == [True] * 6
    assert (project.starts("prepares"), project.starts()) == (1, 6)
    seen = sorted(line.strip() for line in (project.logs / "seen").read_text().splitlines())
    assert seen == [f"{text}?? installed 1" for text in ("one", "the repository's", "two") for _ in (1, 2)]
    assert "Freed 1 prepared tree" in project.cli("clean", "b.bench.yaml")
    assert not kept(project)


def test_the_trees_used_longest_ago_go_when_the_limit_is_passed(project):
    project.env["LOOPSCORE_PREPARED_GB"] = "0.0025"
    for name in ("first", "second", "first", "third"):
        prepare = f"{COUNTED}head -c 1000000 /dev/zero > {name}"
        project.benchmark(options={"runCount": 1}, defaults={"commands": {"prepare": [prepare]}})
        project.run("--fresh")
    assert (sorted(path.name for path in kept(project)), project.starts("prepares")) == (
        ["first", "third"],
        3,
    )
    project.env["LOOPSCORE_PREPARED_GB"] = "lots"
    assert project.run("--fresh", code=2) == 0 and "LOOPSCORE_PREPARED_GB" in project.output


def test_a_kept_tree_that_has_lost_files_is_built_again(project):
    project.benchmark("true", "test -e a", {"runCount": 1}, defaults={"commands": {"prepare": ["touch a"]}})
    project.run()
    kept(project)[0].unlink()
    project.run("--fresh")
    assert project.column("passed") == [True]


@pytest.mark.parametrize(
    ("query", "solved", "newest", "outcome"),
    [
        ("touch out", False, "works, and is newer", [True, True]),
        ("touch out", True, "broken", [None, None]),
        ("test $REPEAT = 2 || touch out", False, "works, and is newer", [True, False]),
        ("true", True, "works, and is newer", [False, False]),
        ("true", False, "works, and is newer", [None, None]),
    ],
)
def test_runs_are_rescored_on_a_rebuilt_tree_only_if_it_is_shown_to_work(
    project, query, solved, newest, outcome
):
    task = {"name": "t", "commands": {"prepare": ["cp ~/newest package"]}}
    task |= {"solution": {"files": {"out": ""}}} if solved else {}
    project.write("../home/newest", "works")
    project.benchmark(query, "grep works package && test -e out", tasks=[task])
    project.run()
    project.cli("clean", "b.bench.yaml")
    project.write("../home/newest", newest)
    project.benchmark(query, "grep works package && ls out", tasks=[task])
    assert project.run(code=int(None in outcome)) == 0
    assert project.column("passed") == outcome
    words = "built again, and differs" if None in outcome else "tree that was rebuilt"
    assert words in json.dumps(project.summary["notes"])
