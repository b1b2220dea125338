"""The Action's archive keeps what reports show, and lets go of the rest in time."""

import shutil
import tarfile

from loopscore.github.job import ActionInputs, ActionJob
from loopscore.github.stores import Stores


def test_runs_leave_the_archive_only_after_going_unused_for_long(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    monkeypatch.delenv("GITHUB_EVENT_PATH", raising=False)
    keys = []
    for text in ("old", "new"):
        project.write("AGENTS.md", text)
        project.benchmark(agent={"instructions": "AGENTS.md"}, options={"runCount": 1})
        project.run()
        keys += [project.column("dir")[0].split("/")[1]]

    def packed(name, marks, reports=True):
        folder = project.root / name
        for part in ("archives", "unpacked/used", "reports/b"):
            (folder / part).mkdir(parents=True)
        for mark in marks:
            (folder / "unpacked/used" / mark).touch()
        if reports:
            shutil.copy(project.results / "summary.json", folder / "reports/b")
        given = {"files": ["b.bench.yaml"], "against": None, "token_variables": [], "attempt": "1.1"}
        Stores(ActionJob(inputs=ActionInputs(benchmarks="b"), folder=folder, **given)).pack()
        with tarfile.open(next(folder.glob("archives/*"))) as archive:
            names = archive.getnames()
        runs = [key for key in keys if f"./stores/b/runs/{key}" in names]
        return runs, sum("/inputs/" in name for name in names), any("/history/" in name for name in names)

    long_ago = [f"{key.partition('-')[0]}.2020-01-01" for key in keys]
    runs, inputs, _ = packed("unmarked", [])
    assert runs == keys
    assert packed("no report", long_ago, reports=False) == (keys, inputs, True)
    assert packed("expired", long_ago) == (keys[1:], inputs - 1, True)
    assert sorted(path.name for path in (project.results / "runs").iterdir()) == sorted(keys)
