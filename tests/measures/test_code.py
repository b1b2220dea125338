from loopscore.environments.changes import Tree, changes_between
from loopscore.measures import code


def test_an_edit_to_a_package_is_shown_and_counts_for_no_lines(tmp_path):
    installed, own = ".venv/lib/site-packages/frob.py", "my-site-packages/frob.py"
    for side, text in (("before", "x = 1\n"), ("after", "x = 1\ny = 2\n")):
        for path in (tmp_path / side / name for name in (installed, own)):
            path.parent.mkdir(parents=True)
            path.write_text(text)
    changes = changes_between(Tree(tmp_path / "before"), Tree(tmp_path / "after"), 0)
    size, patch = code.measure(changes, (), tmp_path, {})
    assert (size.added, size.removed, size.files.packages) == (1, 0, [installed])
    assert all(f"+++ b/{name}\n".encode() in patch for name in (installed, own))
