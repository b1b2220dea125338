import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.measures import junit

REPORT = """<testsuites><testsuite><testsuite>
    <testcase classname="tests.test_weeks.TestIso" name="test_year[1-2]"/>
    <testcase classname="tests.test_weeks" name="test_flaky"><flakyFailure/></testcase>
    <testcase classname="tests.test_days" name="test_twice"><error message="\x1b[31mred"/></testcase>
    <testcase classname="tests.test_days" name="test_twice"/>
    <testcase classname="tests.test_days" name="test_later"><skipped/></testcase>
</testsuite></testsuite></testsuites>"""


@pytest.mark.parametrize(
    ("glob", "unmet"),
    [
        ("test_weeks.*", []),
        ("tests.test_weeks", []),
        ("test_year[1-2]", []),
        ("tests/test_weeks.py::TestIso::test_year*", []),
        ("weeks.*", ["missing"]),
        ("test_twice", ["failed"]),
        ("*.test_late?", ["skipped"]),
    ],
)
def test_each_test_that_a_glob_names_must_pass(glob, unmet, tmp_path):
    (tmp_path / "a.xml").write_text(REPORT)
    assert [outcome for _, outcome in junit.unmet([glob], junit.read([tmp_path / "a.xml"]))] == unmet


def test_a_report_that_is_cut_short_is_not_read(tmp_path):
    (tmp_path / "a.xml").write_text(REPORT[:200])
    with pytest.raises(ValueError, match=r"a\.xml is not XML"):
        junit.read([tmp_path / "a.xml"])


NAMES = st.text("ab[]", min_size=1, max_size=2)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.dictionaries(st.tuples(NAMES, NAMES), st.sampled_from(["passed", "passed", "skipped"])),
    st.integers(0, 3),
)
def test_the_globs_for_a_solution_hold_for_it_and_miss_no_failure(outcomes, fixed):
    solved = {f"{group}.{name}": junit.Tested(outcome, group) for (group, name), outcome in outcomes.items()}
    passing = sorted(junit.passing(solved))
    globs = junit.globs_for(passing[:fixed], solved)
    assert not list(junit.unmet(globs, solved))
    for name in passing:
        assert list(junit.unmet(globs, solved | {name: solved[name]._replace(outcome="skipped")}))
