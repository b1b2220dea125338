"""A workspace that is used again is as clean as a new copy."""

import os
import random
import shutil
import stat

import pytest
from jobs import needs_sandbox
from project import wait_until

from loopscore.environments import mirror
from loopscore.environments.changes import Tree, changes_between
from loopscore.environments.mirror import Mirror

NAMES = "abcd"


def picture(root):
    """Read without the product's own listing."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            info = os.lstat(path)
            content = os.readlink(path) if stat.S_ISLNK(info.st_mode) else None
            if stat.S_ISREG(info.st_mode):
                with open(path) as file:
                    content = file.read(), info.st_mtime_ns
            found[os.path.relpath(path, root)] = info.st_mode, content
    return found


def meddle(root, chance, times):
    for _ in range(times):
        one, other = (root.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3))) for _ in range(2))
        step = chance.choice(
            ["write", "write", "folder", "rename", "swap", "delete", "mode", "link", "pipe", "hide"]
        )
        try:
            if step == "write" and not one.is_fifo():
                one.parent.mkdir(parents=True, exist_ok=True)
                one.write_text(f"{chance.random():.6f}")
            elif step == "hide" and one.is_file():  # the same size and time
                before = one.stat()
                one.write_text(f"{chance.random():.6f}")
                os.utime(one, ns=(before.st_atime_ns, before.st_mtime_ns))
            elif step == "folder":
                one.mkdir(parents=True)
            elif step == "rename":
                one.rename(other)
            elif step == "swap":
                one.rename(root / "aside")
                other.rename(one)
                (root / "aside").rename(other)
            elif step == "delete":
                shutil.rmtree(one) if one.is_dir() else one.unlink()
            elif step == "mode":
                one.chmod(chance.choice([0o700, 0o755]))
            elif step == "link":
                one.symlink_to("/nowhere/at/all")
            elif step == "pipe":
                os.mkfifo(one)
        except OSError:
            pass


@pytest.mark.parametrize("many", [0, 10_000], ids=["as a large tree", "as a small one"])
def test_whatever_a_run_or_a_check_does_is_undone(tmp_path, monkeypatch, many):
    monkeypatch.setattr(mirror, "MANY", many)
    for seed in range(12):
        chance, trees = random.Random(seed), []
        for name in ("one", "two"):
            (root := tmp_path / f"{name}-{seed}").mkdir()
            meddle(root, chance, 80)
            trees.append(Tree(root))
        copy = Mirror(tmp_path / f"copy-{seed}")
        for tree in (trees[0], trees[0], trees[1], trees[1], trees[0]):
            copy.become(tree)
            assert picture(copy.root) == picture(tree.root), seed
            meddle(copy.root, chance, 12)
            as_left = picture(copy.root)
            now, afresh = copy.look(), Tree(copy.root)
            assert now.everything == afresh.everything, seed
            quickly, wholly = changes_between(tree, now, 0, copy.doubtful), changes_between(tree, afresh, 0)
            assert (quickly.written, quickly.removed) == (wholly.written, wholly.removed), seed
            for _ in range(2):
                with copy.fork(set()):
                    meddle(copy.root, chance, 12)
                assert picture(copy.root) == as_left, seed


def test_a_renamed_folder_is_renamed_back_and_what_changed_in_it_is_undone(tmp_path):
    original, copy = tmp_path / "original", Mirror(tmp_path / "copy")
    (original / "src/old").mkdir(parents=True)
    for name in ("kept", "edited"):
        (original / "src/old" / name).write_text(name)
    copy.become(tree := Tree(original))
    folder = os.open(copy.root / "src/old", os.O_RDONLY)
    (copy.root / "src/old").rename(copy.root / "new")
    (copy.root / "new/edited").write_text("EDITED")
    copy.become(tree)
    assert picture(copy.root) == picture(original)
    assert sorted(os.listdir(folder)) == ["edited", "kept"]
    os.close(folder)


@needs_sandbox
def test_each_check_of_a_large_tree_starts_as_after_left_it_and_no_copy_stays(project):
    project.benchmark(
        query="test -f many/0 && test ! -e built && rm many/0 && mv many mine",
        options={"parallel": 1},
        defaults={
            "commands": {
                "prepare": [f"mkdir many && cd many && touch $(seq 0 {mirror.MANY})"],
                "after": ["echo x > built && echo x > ~/built"],
            }
        },
        measure=[
            {"type": "shell", "command": f"test ! -e mine/0 && rm built ~/built mine/1 && mv mine {name}"}
            for name in "abc"
        ],
    )
    project.run()
    assert project.column("passed") == [True, True]
    wait_until(lambda: not project.live_folders())
