"""Submodules and the files of Git LFS arrive whole."""

import contextlib
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from loopscore import api
from loopscore.errors import BadInput
from loopscore.plan.portable import moved
from loopscore.run.parcel import Parcel, sendable

LOCAL = ("-c", "protocol.file.allow=always")
WHOLE = {"code.py": "code", "data/big.bin": "large", "lib/lib.py": "one", "lib/deep/deep.bin": "deeper"}


def with_lfs(project, folder):
    project.write(f"{folder}/.gitattributes", "*.bin filter=lfs -text\n")
    project.git("init", "-q", "-b", "main", cwd=folder)
    project.git("lfs", "install", cwd=folder)


@pytest.fixture
def app(project):
    """A repository with a large file and a submodule, which has a submodule with a large file."""
    if not shutil.which("git-lfs"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("git-lfs is missing")
    with_lfs(project, "../deep")
    project.write("../deep/deep.bin", "deeper")
    project.commit(cwd="../deep")
    project.write("../lib/lib.py", "one")
    project.commit(cwd="../lib")
    project.git(*LOCAL, "submodule", "add", "../deep", "deep", cwd="../lib")
    project.commit(cwd="../lib")
    with_lfs(project, ".")
    project.write("code.py", "code")
    project.write("data/big.bin", "large")
    project.git(*LOCAL, "submodule", "add", "../lib", "lib")
    project.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    project.commit()
    return project


@contextlib.contextmanager
def planned(project, **choices):
    with (
        contextlib.chdir(project.folder),
        mock.patch.dict(os.environ, project.env, clear=True),
        api.opened(Path("b.bench.yaml"), **choices) as plan,
    ):
        yield plan


def files_of(case, folder):
    folder.mkdir()
    if case.recipe.checkout:
        case.recipe.checkout.export(folder)
    for overlay in case.recipe.overlays:
        overlay.apply(folder)
    files = (file for file in folder.rglob("*") if file.suffix in (".py", ".bin"))
    return {str(file.relative_to(folder)): file.read_text() for file in files}


def workspace(project, repo, **keys):
    project.benchmark(tasks=[{"name": "t", "repo": {"ref": "main", **repo}, **keys}])
    with planned(project) as plan:
        return files_of(plan.cases[0], project.root / f"workspace-{len(os.listdir(project.root))}")


def test_from_a_checkout_a_subdir_a_url_and_a_clone_that_has_fetched_neither(app):
    assert workspace(app, {"path": "."}) == WHOLE
    assert workspace(app, {"path": ".", "subdir": "data"}) == {"big.bin": "large"}
    assert workspace(app, {"path": ".", "subdir": "lib/deep"}) == {"deep.bin": "deeper"}
    assert workspace(app, {"url": f"file://{app.folder}"}) == WHOLE
    app.env["GIT_LFS_SKIP_SMUDGE"] = "1"
    app.git("clone", "-q", ".", "../clone")
    assert workspace(app, {"path": "../clone"}) == WHOLE


def test_a_copy_takes_them_as_its_ref_has_them_even_when_they_have_since_gone(app):
    app.git("tag", "first")
    app.git("rm", "-qrf", "lib", "data")
    app.commit()
    shutil.rmtree(app.root / "lib")
    paths = ("lib", "data/big.bin", "lib/deep/deep.bin")
    copies = {f"old/{Path(path).name}": {"path": path, "ref": "first"} for path in paths}
    assert workspace(app, {"path": "."}, setup={"copy": copies}) == {
        "code.py": "code",
        "old/lib/lib.py": "one",
        "old/lib/deep/deep.bin": "deeper",
        "old/big.bin": "large",
        "old/deep.bin": "deeper",
    }


def test_both_sides_of_against_have_them(app):
    app.benchmark(defaults={"setup": {"copy": {"lib": "lib", "data": "data"}}})
    app.commit()
    with planned(app, against="HEAD") as plan:
        assert plan.cases[0].fingerprint == plan.cases[1].fingerprint
    app.write("lib/lib.py", "two")
    with planned(app, against="HEAD") as plan:
        sides = [files_of(case, app.root / case.variant) for case in plan.cases]
    assert [(side["lib/lib.py"], side["data/big.bin"]) for side in sides] == [
        ("two", "large"),
        ("one", "large"),
    ]


def test_a_worker_gets_them_without_the_repository(app):
    app.benchmark(tasks=[{"name": "t", "repo": {"path": ".", "ref": "main"}}])
    with planned(app) as plan:
        parcel, case = Parcel.of(plan), sendable(plan.cases[0])
    for name in ("project", "lib", "deep"):
        shutil.rmtree(app.root / name)
    assert files_of(moved(case, parcel.unpack(app.root / "worker")), app.root / "workspace") == WHOLE


def test_what_cannot_be_had_is_refused_unless_nothing_needs_it(app):
    app.benchmark()
    app.commit()
    app.git("submodule", "deinit", "-f", "lib")
    for gone in (app.root / "lib", app.folder / ".git/modules"):
        shutil.rmtree(gone)
    with planned(app, against="HEAD") as plan:
        assert len(plan.cases) == 2
    with pytest.raises(BadInput, match=r'b.bench.yaml:\d+: the submodule "lib" cannot be had'):
        workspace(app, {"path": "."})
    assert workspace(app, {"path": ".", "subdir": "data"})
    shutil.rmtree(app.folder / ".git/lfs")
    with pytest.raises(BadInput, match=r'"data/big\.bin" is kept by Git LFS, and cannot be fetched'):
        workspace(app, {"path": ".", "subdir": "data"})


def test_a_run_starts_clean_and_is_restored_with_them(app):
    check = 'touch data/big.bin; test -z "$(git status --porcelain)" && grep large data/big.bin lib/deep/*'
    app.benchmark("true", check, {"runCount": 1}, tasks=[{"name": "t", "repo": {"path": ".", "ref": "main"}}])
    app.run()
    assert app.column("passed") == [True]
    (app.folder / "b.bench.yaml").write_text(
        (app.folder / "b.bench.yaml").read_text().replace("ref: main", "ref: main\n    subdir: data")
    )
    app.cli("show", "b", app.results / app.column("dir")[0], "--checkout", app.root / "restored")
    assert (app.root / "restored/lib/deep/deep.bin").read_text() == "deeper"
