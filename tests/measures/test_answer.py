import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.measures.answer import AnswerMeasure

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

grade, succeeded = AnswerMeasure.grade, AnswerMeasure.succeeded


def measure(*expected, **more):
    return AnswerMeasure.model_validate({"type": "answer", "expected": list(expected), **more})


CALLERS = measure("load_config", "main")
MAP = measure("cli → core, io", "core → io")


@pytest.mark.parametrize(
    "message",
    [
        "load_config\nmain",
        "- `load_config`\n- `main`",
        "1. **load_config()**\n2) _main_",
        "Callers:\n```text\nLOAD_CONFIG\nMain\n```",
        "## Direct callers\n\n* Config.load_config\n* app::main",
        "load_config, main",
        "load_config main",
        "```load_config, main```",
        "**Callers**\n- load_config\n  - calls `parse_file` at line 3\n- main",
        "1. load_config\n```python\ntext = parse_file(a, b)\n```\n2. main",
        "- load_config\n  - main",
        "load_config\nmain\n\nDone.",
        "load\\_config; main",
        '["load_config", "main"]',
        '{"callers": ["load_config", "main"]}',
        "The callers are load_config and main.",
        "The callers of `parse_file` are `load_config` and `main`.",
        "`parse_file` is called by `load_config` (src/a.py:12). It is also called by main.",
        "I searched for `parse_file` with `rg`. Two call it:\n\n- load_config\n- main\n\nDone, I hope.",
        "- `load_config` (src/a.py:12) — passes `raw_text` on\n- `main` in src/b.py calls it via `run_all`",
        "- load_config: reads the_file, then more\n- main - entry point",
        "src/a.py: load_config\nsrc/b.py::main",
        "**src/a.py**\n  - load_config (line 3)\n\n**src/b.py**\n  - main (line 9)",
        "| File | Function |\n|---|---|\n| src/a.py | `load_config` |\n| src/b.py | main |",
        "- [load_config](src/a.py#L12)\n- (*Server).main",
        "load_config -> src/a.py\nmain → src/b.py",
        "load_config\nmain\n\nNote: `read_all` does not call it directly, nor does `read_some`.",
        "Found 2 callers.\n\nload_config(path, strict)\nmain()",
    ],
)
def test_form_does_not_matter(message):
    result = grade(CALLERS, message)
    assert (result.correctness, result.precision, result.missed, result.extra) == (1, 1, [], [])


@pytest.mark.parametrize(
    "message",
    [
        "cli → io, core\ncore → io",
        "Here is the map:\n- `core` -> `io`\n- `cli` -> `core`, `io`\n- `io` -> None",
        "cli: core, io\ncore: io",
        "cli->core\ncli->io\ncore->io",
        "cli → core, io; core → io",
        "cli → core, io, core → io",
        "- cli\n  - core\n  - io\n- core\n  - io",
        "### cli\n- core\n- io\n### core\n- io",
        "| Module | Imports |\n|--|--|\n| cli | core, io |\n| core | io |",
        "cli depends on core and io. core depends on io.",
        json.dumps({"cli": ["core", "io"], "core": ["io"]}, indent=2),
        json.dumps({"cli": ["core", "io"], "core": ["io"]}),
    ],
)
def test_form_of_a_keyed_line_does_not_matter(message):
    result = grade(MAP, message)
    assert (result.correctness, result.precision) == (1, 1)


def test_paths_may_stand_on_the_lines_after_their_key():
    result = grade(measure("load → a.py, b.py", "save → a.py"), "load:\na.py\nb.py\n\nsave:\na.py")
    assert (result.correctness, result.precision) == (1, 1)


def test_a_key_needs_every_value_of_its_own():
    result = grade(MAP, "cli → core\nio → core\ncore → io")
    assert (result.missed, result.extra) == (["cli → core, io"], ["io → core"])


def test_every_value_under_every_key_fails():
    names = ["cli", "core", "io", "net"]
    assert not succeeded(MAP, grade(MAP, "\n".join(f"{key} → {', '.join(names)}" for key in names)))


@pytest.mark.parametrize("given_", ["parse_args", "reparse", "parse.py", "src/parse", "parse-args", "_parse"])
def test_a_match_is_a_whole_name(given_):
    assert grade(measure("parse"), given_).correctness == 0


@pytest.mark.parametrize(
    ("given_", "share"),
    [
        ("./src/a.py", 1),
        ("/home/me/work/src/a.py:12", 1),
        ("`src/a.py:12-14`.", 1),
        ("src\\a.py", 1),
        ("a.py", 0),
        ("tests/src/a.py", 0),
        ("src/a.pyi", 0),
    ],
)
def test_a_match_is_a_whole_path(given_, share):
    result = grade(measure("src/a.py", files=["src/a.py"]), given_)
    assert (result.correctness, result.file_coverage) == (share, share)


@pytest.mark.parametrize(
    ("message", "passes"),
    [
        ("None", True),
        ("**None.** Nothing calls `parse_file`.", True),
        ("Answer: `none`", True),
        ("I looked at every file. There are none.", True),
        ("", False),
        ("Sorry, none of my tools worked.", False),
        ("None of the files could be read.", False),
        ("List the callers. If there are none, answer: None", False),
        ("None\nload_config\nparse_args", False),
    ],
)
def test_none_is_an_answer_that_has_to_be_given(message, passes):
    assert succeeded(measure("None"), grade(measure("None"), message)) is passes


def test_an_apology_does_not_give_the_names_that_are_its_words():
    result = grade(measure("find", "read"), "Sorry, I could not find or read the files.")
    assert (result.correctness, result.precision) == (0, 0)


def test_an_expected_line_may_be_a_phrase_or_a_number():
    asked = measure("O(n log n)", "42", "merge sort")
    assert grade(asked, "It is a Merge  Sort in O(n log n), with 42 steps.").correctness == 1
    assert grade(asked, "42. merge sorting").correctness == 0


def test_figures_and_thresholds():
    asked = {"files": ["a.py", "b.py"], "symbols": ["Config", "main"]}
    result = grade(measure("load", "main", **asked), "- Config.load (a.py)\n- other\n- more")
    assert result.model_dump(exclude={"format", "type"}) == {
        "correctness": 0.5,
        "precision": 1 / 3,
        "fileCoverage": 0.5,
        "symbolCoverage": 0.5,
        "missed": ["main"],
        "extra": ["other", "more"],
    }
    lenient = {"correctness": 0.5, "precision": 0.3, "fileCoverage": 0.5, "symbolCoverage": 0.5}
    assert succeeded(measure("load", thresholds=lenient), result)
    for figure in lenient:
        assert not succeeded(measure("load", thresholds=lenient | {figure: 0.51}), result)


NAMES = st.lists(st.from_regex(r"[a-z]{2,6}_[a-z]{1,6}", fullmatch=True), min_size=12, unique=True)
FORMS = st.sampled_from(
    [
        ("", "{}", "\n"),
        ("Results:\n", "- `{}()` (src/a.py:3)", "\n"),
        ("They are ", "{}", ", "),
        ("The names are ", "{}", " "),
        ("", "It may be {}.", " "),
        ("", "- {}", "\n  "),
        ("- one - ", "{}", " - "),
    ]
)


@seeded
@given(NAMES, FORMS, st.integers(1, 3))
def test_the_right_names_succeed_and_all_names_fail(names, form, count):
    opening, entry, between = form
    asked = measure(*names[-count:])
    for listed, passes in ((names[-count:], True), (names, False)):
        message = opening + between.join(map(entry.format, listed))
        assert succeeded(asked, grade(asked, message)) is passes


@seeded
@given(st.lists(st.text(max_size=8), min_size=1, max_size=3), st.text("ab →->,.:|`(/)\n#_1"))
def test_any_message_gets_figures_that_agree_with_its_lists(expected, message):
    result = grade(measure(*expected), message)
    assert 0 <= result.precision <= 1
    assert result.correctness == pytest.approx(1 - len(result.missed) / len(set(expected)))
