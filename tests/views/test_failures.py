from xml.etree import ElementTree

import pytest
from busy_results import ASSERTION
from fake_results import run
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.assertions import cut, failing_lines
from loopscore.views.failures import reason

ASSERTIONS = [
    "E       assert 3 == 4",
    "AssertionError: 3 != 4",
    "    sum_test.go:14: Sum(1, 2) = 4, want 3",
    "assertion `left == right` failed\n  left: 3\n right: 4",
    "    Expected: 3\n    Received: 4",
    "org.opentest4j.AssertionFailedError: expected: <3> but was: <4>",
    "not ok 7 - adds",
    "x" * 5000 + " AssertionError: 3 != 4 " + "y" * 5000,
]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.sampled_from(ASSERTIONS), st.integers(0, 1500), st.integers(0, 1500), st.integers(1000, 8000))
def test_a_cut_keeps_the_failing_assertion_wherever_it_is(assertion, before, after, limit):
    noise = [f"[{n}] ConnectionError: retrying, FAIL count {n}" for n in range(before + after)]
    noise += [f"ok: expected {letter * n} to be kept" for letter in "abcdefgh" for n in range(1, 9)]
    kept = cut("\n".join([*noise[:before], assertion, *noise[before:]]), limit)
    assert assertion.strip("xy") in kept
    assert len(kept) < limit + 1200


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"status": "timeout", "seconds": 60.02}, "Stopped at the 60 s limit."),
        ({"status": "crashed", "message": "\x1b[31mfull\x1b[0m context"}, "The agent crashed: full context"),
        ({"failed_measures": ["Tests"], "failed_tests": ["test_a"]}, 'Failed "Tests": test_a.'),
        ({"failed_measures": ["asks"], "rules": {"asks": False}}, 'Broke the required rule "asks".'),
    ],
)
def test_a_run_says_why_it_did_not_pass(given, sentence):
    assert reason(run("a", "main", 1, 0, **given)) == sentence


def test_a_run_past_a_limit_that_was_lowered_since_names_that_limit():
    late = run("a", "main", 1, 0, seconds=20).model_copy(update={"status": "timeout", "seconds": 6})
    assert reason(late) == "It took 20.0 s, past the 6 s limit."
    dear = run("a", "main", 1, 0).model_copy(update={"status": "timeout"})
    assert reason(dear) == "It cost more than maxCostPerRun allows."


def test_an_assertion_in_the_middle_of_a_flood_is_stored_and_reported(project):
    project.benchmark(
        check="seq 90000; echo 'AssertionError: 3 != 4'; seq 90000; false", options={"runCount": 1}
    )
    project.run()
    (failure,) = ElementTree.parse(project.results / "junit.xml").iter("failure")
    assert "AssertionError: 3 != 4" in failure.text


def test_a_cut_leaves_no_part_of_a_word():
    line = f"{'a' * 200} secret-{'k' * 200} AssertionError secret-{'k' * 200}"
    assert failing_lines(line, 1000) == "… AssertionError …"


def test_the_text_of_a_junit_failure_says_what_failed(busy):
    failures = list(ElementTree.parse(busy.folder / "junit.xml").iter("failure"))
    assert len(failures) == sum(not each.passed for each in busy.runs)
    for failure in failures:
        first = (
            "Stopped at the 60 s limit."
            if failure.get("type") == "timeout"
            else 'Failed "Tests pass": tests.'
        )
        assert failure.text.startswith(first) and f"\n{ASSERTION}\n" in failure.text
