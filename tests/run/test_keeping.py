"""A stored run is shown, checked out and rescored without today's plan."""

import shutil

from project import Project


def stored_folder(project):
    project.write("repo/code.txt", "code\n")
    project.write("given/notes.md", "old notes")
    project.write("scripts/seed.sh", "echo old seed > seeded")
    project.write("hidden/t.sh", "grep 'old notes' notes.md && grep new code.txt")
    task = {
        "name": "t",
        "repo": {"path": "repo", "ref": project.commit(cwd="repo")},
        "setup": {"copy": {"notes.md": "given/notes.md"}},
        "commands": {"prepare": ["sh {benchmarkDir}/scripts/seed.sh"]},
    }
    measure = [
        {"type": "shell", "name": "hidden", "command": "sh t.sh", "setup": {"copy": {"t.sh": "hidden/t.sh"}}}
    ]
    project.benchmark(
        "echo new >> code.txt; echo first", tasks=[task], measure=measure, options={"runCount": 1}
    )
    project.run()
    return f"results/b/{project.column('dir')[0]}"


def test_it_outlives_its_benchmark_its_files_and_the_checkouts_place(project):
    folder = stored_folder(project)
    project.write("given/notes.md", "new notes")
    for name in ("scripts", "hidden"):
        shutil.rmtree(project.folder / name)
    project.write("b.bench.yaml", "variants: [")
    project.folder = project.folder.rename(project.root / "moved")
    assert "a/t/1: completed, passed" in project.cli("show", "b", folder)
    assert "hidden: passed" in project.cli("show", "b", folder, "--rescore")
    project.cli("show", "b", folder, "--checkout", "here")
    restored = {
        name: (project.folder / "here" / name).read_text() for name in ("notes.md", "seeded", "code.txt")
    }
    assert restored == {"notes.md": "old notes", "seeded": "old seed\n", "code.txt": "code\nnew\n"}
    assert project.starts() == 1


def test_a_folder_shows_that_attempt_and_not_the_one_that_counts(project):
    project.benchmark('cat "$STARTS/word"', options={"runCount": 1})
    folders = []
    for word, flags in (("said-first", []), ("said-second", ["--fresh"])):
        (project.logs / "word").write_text(word)
        project.run(*flags)
        folders += project.column("dir")
    assert "said-first" in project.cli("show", "b", folders[0])
    assert "said-second" in project.cli("show", "b", "a")


def test_only_what_the_project_could_commit_is_copied_into_the_store(tmp_path):
    project = Project(tmp_path)
    (project.root / "home/.npmrc").write_text("of the user")
    project.write(".gitignore", "local.cfg")
    project.write("local.cfg", "ignored")
    project.write("holds-key.txt", "dummy-credential")
    project.write("plain.txt", "plain")
    project.env["SOME_KEY"] = "dummy-credential"
    project.commit()
    copies = {
        name.removeprefix("~/"): name for name in ("~/.npmrc", "local.cfg", "holds-key.txt", "plain.txt")
    }
    agent = {"env": {"API_KEY": "${SOME_KEY}", "PIN_PASSWORD": "x9y8z"}}
    project.benchmark(defaults={"setup": {"copy": copies}}, agent=agent, options={"runCount": 1})
    project.run()
    assert len(list(project.results.glob("inputs/*"))) == 1
    (case,) = project.results.glob("runs/*/*/case.json")
    assert "dummy-credential" not in case.read_text() and "x9y8z" not in case.read_text()
    project.write("local.cfg", "edited")
    assert "local.cfg has changed" in project.cli("show", "b", case.parent, "--checkout", "here", code=2)
