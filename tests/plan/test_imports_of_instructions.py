"""What instructions import reaches the model, by each CLI's own rules."""

import contextlib
import os
from pathlib import Path

import pytest
from model_server import Say
from project import BIN
from real_clis import agent_block, environment, serving

from loopscore import api
from loopscore.plan.instructions import imported_paths

TEXT = """\
@plain.md and @./dotted.md, mid-sentence
A stop @stop.md.
@bare
@with\\ space.md
@part.md#fragment
me@mail.md `@ticks.md` @missing.md @~/home.md

```
@fence.md
```

~~~
@tildes.md
~~~

<!-- @comment.md -->

Code:

    @indented.md

- A list

    @listed.md
"""
EVERYWHERE = {"plain.md", "listed.md"}
FOLLOWED = {
    "claude": {"dotted.md", "stop.md", "bare", "with space.md", "part.md"},
    "gemini": {"bare", "tildes.md", "comment.md", "indented.md"},
    "copilot": {"dotted.md", "stop.md", "comment.md", "indented.md"},
}
NEVER = {"mail.md", "ticks.md", "fence.md", "~/home.md"}


@pytest.mark.parametrize("cli", [*FOLLOWED, "codex", "opencode"])
def test_each_cli_has_its_own_syntax(cli):
    files = dict.fromkeys(EVERYWHERE.union(NEVER, *FOLLOWED.values()), "") | {"top.md": TEXT}
    expected = EVERYWHERE | FOLLOWED[cli] if cli in FOLLOWED else set()
    assert set(imported_paths("top.md", cli, files.get)) == expected


@pytest.mark.parametrize(("cli", "hops"), [("claude", 4), ("gemini", 5), ("copilot", 8)])
def test_a_chain_is_followed_as_far_as_the_cli_does_and_a_cycle_ends(cli, hops):
    texts = {f"{n}.md": f"@0.md @{n + 1}.md @absent.md" for n in range(12)}
    assert imported_paths("0.md", cli, texts.get) == [f"{n + 1}.md" for n in range(hops)]


def laid_down(project):
    folder = project.root / "workspace"
    with contextlib.chdir(project.folder), api.opened(Path("b.bench.yaml")) as plan:
        recipe = plan.cases[0].recipe
        folder.mkdir()
        if recipe.checkout:
            recipe.checkout.export(folder)
        for overlay in (*recipe.overlays, recipe.context):
            overlay.apply(folder)
    return {os.path.relpath(file, folder): file.read_text() for file in folder.rglob("*") if file.is_file()}


def test_todays_prose_is_laid_over_the_task_and_its_code_and_hidden_tests_are_not(project):
    for name in ("style.md", "package.json"):
        project.write(name, "old")
    project.commit()
    for name in ("style.md", "package.json", "new.json", "hidden.md"):
        project.write(name, "new")
    project.write("CLAUDE.md", "@style.md @package.json @new.json @hidden.md")
    project.benchmark(
        defaults={"setup": {"copy": {"CLAUDE.md": "CLAUDE.md"}}},
        tasks=[{"name": "t", "repo": {"path": ".", "ref": "main"}}],
        measure=[{"type": "shell", "command": "true", "setup": {"copy": {"h": "hidden.md"}}}],
    )
    files = laid_down(project)
    found = [files.get(name) for name in ("style.md", "package.json", "new.json", "hidden.md")]
    assert found == ["new", "old", "new", None]


def test_a_file_that_the_variant_writes_is_the_one_that_is_imported(project):
    project.write("notes.md", "@a.md")
    project.write("a.md", "@b.md")
    project.write("b.md", "")
    project.benchmark(agent={"instructions": "notes.md"}, defaults={"setup": {"files": {"a.md": "mine"}}})
    assert laid_down(project) == {"AGENTS.md": "@a.md", "a.md": "mine"}


def test_no_skill_brings_its_evals_whichever_way_it_comes(project):
    for name in ("SKILL.md", "evals/evals.json", "docs/evals/kept.md"):
        project.write(f"skills/s/{name}", "")
    project.write("evals/own.py", "")
    project.commit()
    copies = {"local": "skills", "committed": {"path": "skills/s"}, "case.json": "skills/s/evals/evals.json"}
    project.benchmark(
        agent={"skills": ["skills/s"]},
        tasks=[{"name": "t", "repo": {"path": ".", "ref": "main"}, "setup": {"copy": copies}}],
    )
    skills = ("skills/s", "local/s", "committed", ".agents/skills/s")
    expected = {f"{skill}/{name}" for skill in skills for name in ("SKILL.md", "docs/evals/kept.md")}
    assert set(laid_down(project)) == expected | {"agent.sh", "evals/own.py", "case.json"}


@pytest.mark.parametrize("cli", FOLLOWED)
def test_imports_reach_the_model_also_from_above_the_file_or_under_its_new_name(project, cli):
    env = environment(project.root / "home")
    project.env |= env | {"PATH": f"{BIN}:{env['PATH']}"}
    project.write("setups/a/notes.md", "@docs/near.md\n\n@../../shared/far.md\n\n@AGENTS.md\n")
    project.write("setups/a/docs/near.md", "Rule aardvark.")
    project.write("setups/a/AGENTS.md", "Rule bison.")
    project.write("shared/far.md", "Rule caribou.\n\n@further.md\n")
    project.write("shared/further.md", "Rule dingo.")
    with serving([Say("Done.")]) as server:
        agent = agent_block(cli, server) | {"instructions": "setups/a/notes.md"}
        project.benchmark("Go.", None, {"runCount": 1}, variants=[{"name": "v", "agent": agent}])
        project.run()
    sent = "".join(request.text for request in server.requests)
    assert [word for word in ("aardvark", "bison", "caribou", "dingo") if word not in sent] == []
