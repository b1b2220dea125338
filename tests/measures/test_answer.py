import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.measures.answer import AnswerMeasure
from loopscore.measures.grading import Grade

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


def test_coverage_is_unknown_where_no_files_or_symbols_are_asked_for():
    bare, cited = grade(CALLERS, "main"), grade(measure("main", files=["a.py", "b.py"]), "main (a.py)")
    assert Grade.of(bare.as_measurement()) == bare
    assert (bare.file_coverage, bare.symbol_coverage) == (None, None)
    assert (Grade.mean([bare, cited]).file_coverage, Grade.mean([bare, cited]).symbol_coverage) == (0.5, None)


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


THREE = measure("load", "save", "sync")
LIST = "- load\n- save\n- sync\n"


@pytest.mark.parametrize(
    "message",
    [
        "Maybe a_b, c_d or e_f.\n<answer>\nload\nsave\nsync\n</answer>\nAlso g_h and i_j.",
        "<answer>x_y</answer> No, wait.\n<answer>load, save, sync</answer>",
        "I could not finish in time.\n```\n<answer>\nload\nsave\nsync\n</answer>\n```",
        "<answer>\nload\nsave\nsync\n</answer>\nIt is between `<answer>` and `</answer>`, as asked.",
        f"## Callers\n{LIST}\n## Ruled out\n- load_all\n- save_all\n- sync_all\n- reset_all",
        f"## Ruled out\n- load_all: calls `load`, not the target\n\n## Callers\n{LIST}",
        f"{LIST}\n**Not callers:**\n- load_all\n- save_all",
        f"{LIST}\nThese mention it, but do not call it:\n\n- load_all\n- save_all",
        f"{LIST}\nExcluded: `load_all`, `save_all`",
        f"{LIST}\nFalse positives (same name, other class):\n1. load_all\n2. save_all",
        f"{LIST}\nI ruled out `load_all` and `save_all`.",
        f"{LIST}- ~~load_all~~\n- save_all (does not call it)\n- sync_all — only mentioned in a comment",
        f"{LIST}- ❌ a_b\n- c_d: mentions it but never calls it\n- e_f. This is a false positive.",
        f"{LIST}\nRuled out:\n- Cache.load, which is another class's\n- save (other/file.py)",
        "| Name | Calls |\n|--|--|\n| load | yes |\n| save | yes |\n| sync | yes |\n| a_b | no |",
        "It is called by `load`, `save` and `sync`, but `load_all` does not call it.",
        "The callers are `load`, `save` and `sync`, not `load_all` or `save_all`.",
        f"Candidates from grep:\n- load\n- a_b\n- c_d\n- e_f\n- g_h\n\nFinal answer:\n{LIST}",
        f"The name occurs in:\n{LIST}- a_b\n- c_d\n\nOf those, these call it:\n{LIST}",
        "At first I suspected `a_b`, `c_d` and `e_f`.\n\n**Answer:** load, save, sync",
        f"{LIST}- reset_all\n\nOn a second look, `reset_all` does not call it.",
        f"After ruling out false positives, the callers are:\n{LIST}",
        f"Callers (tests excluded):\n{LIST}",
        f"Direct callers, not indirect ones:\n{LIST}",
        "In the library:\n- load\n- save\n\nIn the tests:\n- sync",
        "- load — calls it but does not use the result\n- save (not exported)\n- sync: its result is ignored",
        "Store.load\nStore.save.setter\nStore.#sync",
        f"{LIST}\nEvidence:\n- `parse_file` (line 4)\n- `read_all` (line 9)",
        f"{LIST}\n`load` passes `raw_text` to it.",
        f"I could not finish with the index, so I used grep.\n{LIST}\nI could not find any others.",
        "These are never called:\n- load — not called anywhere\n- save (unused)\n- sync",
        f"{LIST}\nI also checked `a_b` and `c_d`; none of them calls it.",
        f"{LIST}\nIndirect callers (for context):\n- a_b\n- c_d",
        "Direct callers:\n- load\n\nIndirect callers:\n- save\n- sync",
        f"{LIST}\nRuled out\n- a_b\n- c_d",
        "Unused:\n- load\n- save\n- sync\n\nIn use:\n- a_b",
        "Maybe `a_b`.\n\n## Final answer\nIn the library:\n- load\n- save\n\nIn the tests:\n- sync",
        f"{LIST}\n## Conclusion\n`load` is the one that matters.",
        "1. load\n   - `client.send(req)`\n2. save\n   > return merge(a_b, c_d)\n3. sync",
        json.dumps([{"name": name, "path": "a.py"} for name in ("load", "save", "sync")], indent=2),
        pytest.param(f"{LIST}\n{'=' * 10**6}\nI read {'x' * 10**6}.", id="endless words"),
        "- load\n- save\n\nIt is also called by `sync`.",
    ],
)
def test_a_right_answer_gets_full_marks_whatever_stands_around_it(message):
    result = grade(THREE, message)
    assert (result.missed, result.extra, succeeded(THREE, result)) == ([], [], True)


@pytest.mark.parametrize(
    "message",
    [
        f"{LIST}<answer>\nload\n</answer>",
        f"{LIST}<answer></answer>",
        "## Callers\n- load\n\n## Ruled out (these do not call it)\n- save\n- sync",
        "`load` calls it. `save` and `sync` do not.",
        "Neither `load`, `save` nor `sync` calls it.",
        "None of `load`, `save` and `sync` calls it.",
        "`load`, `save` and `sync` do not call it.",
        "- load\n- save (not a caller)\n- sync - false positive",
        f"Candidates:\n{LIST}\nFinal answer:\n- load",
        f"Grep finds:\n{LIST}\nOnly one is a call:\n- load",
        "I checked `load`, `save` and `sync`. The only caller is `reset_all`.",
        f"{LIST}\nIt is also called by `a_b`, `c_d`, `e_f` and `g_h`.",
        f"{LIST}\n`a_b`, `c_d`, `e_f` and `g_h` call it.",
        f"{LIST}\nOther callers:\n- a_b\n- c_d\n- e_f\n- g_h",
        f"{LIST}  - a_b\n  - c_d\n  - e_f\n  - g_h",
        "- load (also a_b, c_d)\n- save — and possibly e_f or g_h\n- sync",
        "- load: a_b, c_d\n- save: e_f, g_h\n- sync",
        "I could not finish. I was going to look at `load`, `save` and `sync`.",
        f"Functions I examined:\n{LIST}\nNone of them calls it.",
        f"{LIST}\nActually, that's wrong. The callers are:\n- a_b",
        f"{LIST}\n```python\na_b\nc_d\ne_f\ng_h\n```",
        f"I ran out of time. Unchecked guesses:\n{LIST}",
        f"{LIST}\nSorry, I wasn't able to complete the analysis.",
    ],
)
def test_a_wrong_answer_fails_although_it_holds_the_right_names(message):
    assert not succeeded(THREE, grade(THREE, message))


def test_an_unfinished_answer_keeps_its_figures_and_still_fails_when_stored():
    stored = grade(THREE, f"I could not finish. So far:\n{LIST}").as_measurement()
    assert THREE.score(stored) == (1, False)
    assert "did not finish" in THREE.details(stored, "")[0].heading


def test_a_question_in_the_negative_is_answered_in_the_negative():
    message = "`load`, `save` and `sync` do not call it."
    assert succeeded(THREE, grade(THREE, message, "Which functions do not call `parse`?"))


PLACED = measure("load (src/a.py)", "load (src/b.py)", "Reply.json (src/b.py)")


@pytest.mark.parametrize(
    "message",
    [
        "load (src/a.py)\nStore.load (src/b.py)\nReply.json (src/b.py)",
        "- `load()` (`./src/a.py:3`)\n- `load` in /work/src/b.py\n- **Reply.json** — src/b.py, line 9",
        "src/a.py: load\nsrc/b.py: load, Reply.json",
        "**src/a.py**\n- load\n\n**src/b.py**\n- load\n- Reply.json",
        "In `src/a.py`:\n- load\n\nIn `src/b.py`:\n- load\n- Reply.json",
        "- load\n  - src/a.py:3\n- load\n  - src/b.py:4\n- Reply.json\n  - src/b.py:9",
        "| File | Name |\n|--|--|\n| src/a.py | load |\n| src/b.py | load |\n| src/b.py | Reply.json |",
        "They are `load` (src/a.py), `load` (src/b.py) and `Reply.json` (src/b.py).",
        "load (src/a.py), load (src/b.py), Reply.json (src/b.py)",
    ],
)
def test_a_name_and_its_path_may_come_in_any_form(message):
    result = grade(PLACED, message)
    assert (result.missed, result.extra) == ([], [])


def test_a_name_needs_its_own_path_and_class():
    result = grade(PLACED, "<answer>\nload (src/a.py)\nload (src/c.py)\nAsk.json (src/b.py)\nload\n</answer>")
    assert result.missed == ["load (src/b.py)", "Reply.json (src/b.py)"]
    assert result.extra == ["load (src/c.py)", "Ask.json (src/b.py)", "load"]


def test_a_bare_name_is_wrong_in_a_file_that_the_measure_does_not_list():
    asked = measure("copy", "check", files=["a/url.py", "a/check.py"])
    assert grade(asked, "copy (a/models.py)\ncheck (check.py)").missed == ["copy"]
    assert grade(measure("copy", "check", files=["a/url.py"]), "copy (a/url.py)\ncheck (b.py)").missed == []


def test_modules_may_be_given_as_their_files():
    result = grade(MAP, "cli.py → core.py, pkg/io/\ncore.py → io.py, net.py")
    assert (result.missed, result.extra) == ([], ["core → net"])


@pytest.mark.parametrize(
    "asked", [THREE, MAP, PLACED, measure("a", files=["x/b.py"], symbols=["c_d", "e_f"])]
)
def test_the_model_answer_gets_full_marks(asked):
    assert asked.score(grade(asked, asked.model_answer()).as_measurement()) == (1, True)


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
