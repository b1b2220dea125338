"""Results that a release stored open, whole, in every later one. Never edit the folders under stores/."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "store", sorted(Path(__file__).with_name("stores").iterdir()), ids=lambda path: path.name
)
def test_stored_results_are_reused_and_restored(project, store):
    shutil.copytree(store, project.folder, dirs_exist_ok=True)
    assert "no agent or judge starts" in project.cli("plan", "b")
    shown = project.cli("show", "b", "a")
    assert all(
        part in shown for part in ("1,500,000 tokens, $2.0000", "+three", "Half done.", "correctness 1.00")
    )
    assert "0.80" in project.cli("report", "b")  # which scores the answer again
    assert "0 to run, 0 to score, 1 reused" in project.cli("plan", "b")
    project.cli("show", "b", "a", "--checkout", "restored")
    restored = {path.name: path.read_text() for path in (project.folder / "restored").iterdir()}
    assert restored == {"kept.txt": "one\nthree\n", "made.txt": ""}
