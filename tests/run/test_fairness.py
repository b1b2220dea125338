"""What hidden tests take from a solution is found in any language, and nothing else is."""

import random

import pytest

from loopscore.run.fairness import requirements, unguessable


def needed(file, before, solution, test, query=""):
    ending = file.rpartition(".")[2]
    found = requirements({file: before}, {file: before + solution}, {f"check.{ending}": test})
    return [each.shown for each in unguessable(found, query)]


@pytest.mark.parametrize(
    ("file", "solution", "test", "shown"),
    [
        ("a.py", "def tenth(\n    x,\n) -> int: return x / 10", "assert tenth(1)", ["def tenth(x)"]),
        ("a.py", "LIMIT = 40 + 2", "assert a.LIMIT == 42", ["LIMIT"]),
        (
            "a.py",
            "class Cart:\n  def __init__(self, n): ...",
            "Cart(1)",
            ["class Cart", "def __init__(self, n), in Cart"],
        ),
        (
            "a.py",
            'raise X(f"no {n} left in "\n  "the store")',
            r'match="no 3 left in the store"',
            ["no 3 left in the store"],
        ),
        (
            "a.ts",
            "export const tenth = (x: number) => x / 10",
            "tenth(1)",
            ["export const tenth = (x: number)"],
        ),
        ("a.ts", "export const TENTH = (1 + 9) / 100", "expect(TENTH)", ["export const TENTH"]),
        ("a.ts", "throw new Error(`Out of stock: ${n}`)", "toThrow(/Out of stock/)", ["Out of stock"]),
        ("a.js", "return { isPaid: true }", "assert(order.isPaid)", ["isPaid"]),
        (
            "a.go",
            "func (c *Cart) Total(n int) int { return n }",
            "c.Total(1)",
            ["func (c *Cart) Total(n int)"],
        ),
        ("a.rs", "pub fn tenth(x: u8) -> u8 { x / 10 }", "assert!(tenth(1))", ["pub fn tenth(x: u8)"]),
        ("a.java", "public int tenth(int x) { return x; }", "a.tenth(1);", ["public int tenth(int x)"]),
        ("a.sh", 'echo "nothing to do here"', "sh a.sh | grep 'nothing to do'", ["nothing to do"]),
    ],
)
def test_names_and_strings_are_shown_without_the_code_behind_them(file, solution, test, shown):
    assert needed(file, "", solution, test) == shown


@pytest.mark.parametrize(
    ("before", "solution", "test", "query"),
    [
        ("", "def tenth(x): ...", "tenth(1)", "Add `tenth`."),
        ("# todo: tenth\n", "def tenth(x): ...", "tenth(1)", ""),
        ("", "def helper(x): ...", "# not helper\nother(1)", ""),
        ("", "result = open(path, encoding='utf-8')", "result = read(encoding='utf-8')\nassert result", ""),
        ("", "print('No such user')", "assert 'No such user' in out", "Print No such\nuser."),
        ("", "print('a message of its own')", "assert out", ""),
    ],
)
def test_what_the_agent_has_or_the_tests_do_not_use_is_not_reported(before, solution, test, query):
    assert needed("a.py", before, solution, test, query) == []


def test_a_new_parameter_comes_with_its_signature():
    old, new = "def total(cart):\n    pass\n", "def total(cart, *, taxed=False):\n    pass\n"
    (found,) = requirements({"a.py": old}, {"a.py": new}, {"t.py": "total([], taxed=True)"})
    assert (found.what, found.shown) == ("taxed", "def total(cart, *, taxed=False)")


def test_any_text_can_be_read_and_nothing_is_needed_of_a_solution_that_changes_nothing():
    pieces = [
        "def f(",
        "class A",
        ")",
        "(",
        '"',
        "'",
        '"""',
        "`",
        "/*",
        "*/",
        "//",
        "#",
        "\n",
        " = ",
        "{x}",
        "raise E",
    ]
    chance = random.Random(1)
    for _ in range(300):
        path = chance.choice(["a.py", "a.ts"])
        code, test = ("".join(chance.choices(pieces, k=30)) for _ in range(2))
        requirements({}, {path: code}, {f"t{path}": test})
        assert requirements({path: code}, {path: code}, {f"t{path}": test}) == []


def test_verify_names_what_a_written_task_leaves_unsaid(project):
    project.write("hidden.py", "from shop import tenth\nassert tenth(10) == 1\n")
    check = {"type": "shell", "command": "python3 t.py", "setup": {"copy": {"t.py": "hidden.py"}}}
    task = {"solution": {"command": "echo 'def tenth(x): return x / 10' > shop.py"}, "measure": [check]}
    queries = {"mute": "Give a discount.", "fair": "Write tenth in shop.py."}
    project.benchmark(
        None, None, tasks=[task | {"name": name, "query": text} for name, text in queries.items()]
    )
    mute, fair = project.cli("verify", "b").split("proved   fair")
    assert 'need the name "tenth"' in mute and 'need the file "shop"' in mute
    assert "unfair" not in fair


def test_a_row_of_stars_in_a_test_file_does_not_hang_it():
    assert needed("a.css", "", "int *tenth(int x) {}", "*** " * 200 + "\ntenth(1)") == ["int *tenth(int x)"]
