"""Questions about small repositories whose answers can be read off the page."""

import random
import shutil
import textwrap

import pytest
import yaml

from loopscore.authoring.questions import PRESETS
from loopscore.authoring.questions.catalog import CATALOG
from loopscore.authoring.questions.choosing import choose
from loopscore.authoring.questions.codebase import Codebase, Uncertain
from loopscore.authoring.questions.languages import LANGUAGES
from loopscore.measures.answer import AnswerMeasure

grade, succeeded = AnswerMeasure.grade, AnswerMeasure.succeeded
LEFT_OUT = None


def lay_out(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(textwrap.dedent(text))


@pytest.fixture
def ask(tmp_path):
    def answer(files, kind, subject):
        """By imports alone, and without the paths."""
        lay_out(tmp_path, files)
        language = next(each for each in LANGUAGES if next(iter(files)).endswith(tuple(each.grammars)))
        code = Codebase(tmp_path, sorted(files), language)
        subjects, question = CATALOG[kind]
        try:
            found = [each for each in subjects(code) if getattr(each, "name", each.path) == subject]
            if not found:
                return LEFT_OUT
            return [line.partition(" (")[0] for line in question(code, found[0]).expected]
        except Uncertain:
            return LEFT_OUT

    return answer


PYTHON = {
    "shop/__init__.py": "from .money import rounded",
    "shop/money.py": """
        import math
        class Price: ...
        def rounded(x): return math.floor(x)
        def taxed(x): return rounded(x)
        def forgotten(): "rounded(1) in a docstring"
        """,
    "shop/cart.py": """
        from shop import money
        from .money import Price
        class Sale(money.Price): ...
        class Cart:
            def total(self) -> Price:
                def inner(): return money.taxed(1)
                return self.weigh()  # rounded(2)
            def weigh(self): return money.rounded(1)
            def pay(self): return self.total()
        """,
    "shop/web/views.py": "import shop.cart\nimport json",
    "tests/test_money.py": "from shop.money import taxed\ndef test_tax(): taxed(1)",
    "tests/test_shop.py": "from shop import rounded\ndef test_round(): rounded(1)",
}
TYPESCRIPT = {
    "src/money.ts": """
        export interface Price<T> {}
        export function rounded(x: number) { return Math.floor(x); }
        export const taxed = (x: number) => rounded(x);
        export function forgotten() { return "rounded(1)"; }
        function unexported() {}
        """,
    "src/index.ts": 'export * from "./money.js";',
    "src/cart.tsx": """
        import * as money from "./index";
        import { type Price, taxed } from "./money.js";
        class Sale implements money.Price<number> {}
        class Cart {
          total(): Price<number> { [1].map(() => taxed(1)); return this.#weigh(); }
          #weigh() { return <b>{money.rounded(1)}</b>; }
          pay() { return this.total(); }
        }
        """,
    "src/web/views.js": 'const cart = require("../cart");',
    "src/money.test.ts": 'import { taxed } from "./money";\nfunction testTax() { taxed(1); }',
}
GO = {
    "money/money.go": """
        package money
        import "math"
        type Price interface{ Cents() int }
        func Rounded(x float64) float64 { return math.Floor(x) }
        func Taxed(x float64) float64 { return Rounded(x) }
        func Forgotten() string { return "Rounded(1)" }
        """,
    "go.mod": "module example.com/shop",
    "cart/cart.go": """
        package cart
        import cash "example.com/shop/money"
        type Sale struct{}
        func (s *Sale) Cents() int { return 0 }
        type Cart struct{}
        func (c Cart) total(p cash.Price) { func() { cash.Taxed(1) }(); c.weigh() }
        func (c Cart) weigh() { cash.Rounded(1) }
        func (c Cart) pay() { c.total(nil) }
        """,
    "money/money_test.go": "package money\nfunc TestTax() { Taxed(1) }",
}
JAVA = {
    "src/main/java/shop/money/Money.java": """
        package shop.money;
        public class Money<T> {
          public static double rounded(double x) { return Math.floor(x); }
          public static double taxed(double x) { return rounded(x); }
          public static String forgotten() { return "rounded(1)"; }
        }
        """,
    "src/main/java/shop/cart/Cart.java": """
        package shop.cart;
        import shop.money.*;
        import static shop.money.Money.taxed;
        class Cart {
          static class Sale extends Money<Cart> {}
          void total() { Runnable r = () -> taxed(1); weigh(); }
          void weigh() { Money.rounded(1); }
          void pay() { total(); }
        }
        """,
    "src/test/java/shop/money/MoneyTest.java": "class MoneyTest { void testTax() { Money.taxed(1); } }",
}
C = {
    "money/money.h": "typedef struct { int cents; } Price;\nint rounded(int x);\nint taxed(int x);",
    "money/money.c": """
        #include "money.h"
        int rounded(int x) { return abs(x); }
        int taxed(int x) { return rounded(x); }
        char *forgotten(void) { return "rounded(1)"; }
        static void unexported(void) {}
        """,
    "cart/cart.c": """
        #include "money/money.h"
        static int weigh(void) { return rounded(1); }
        int total(Price *p) {
        #ifdef TAX
          taxed(1);
        #endif
          return weigh();
        }
        int pay(void) { return total(0); }
        """,
    "tests/tax.c": '#include "../money/money.h"\nvoid test_tax(void) { taxed(1); }',
}
MONEY_JAVA, _, TEST_JAVA = JAVA


@pytest.mark.parametrize(
    ("files", "kind", "subject", "expected"),
    [
        (PYTHON, "callers", "rounded", ["taxed", "test_round", "weigh"]),
        (PYTHON, "callees", "weigh", ["rounded"]),
        (PYTHON, "dead-code", "shop/money.py", ["forgotten"]),
        (PYTHON, "implementations", "Price", ["Sale"]),
        (PYTHON, "module-map", "shop/", ["cart → money", "web → cart"]),
        (PYTHON, "tests-for", "shop/money.py", ["tests/test_money.py"]),
        (PYTHON, "consumers", "Price", ["total"]),
        (
            PYTHON,
            "deletion-impact",
            "shop/money.py",
            [
                "Price → shop/cart.py",
                "rounded → shop/__init__.py, shop/cart.py, tests/test_shop.py",
                "taxed → shop/cart.py, tests/test_money.py",
            ],
        ),
        (TYPESCRIPT, "callers", "rounded", ["taxed", "weigh"]),
        (TYPESCRIPT, "callees", "weigh", ["rounded"]),
        (TYPESCRIPT, "dead-code", "src/money.ts", ["forgotten"]),
        (TYPESCRIPT, "implementations", "Price", ["Sale"]),
        (TYPESCRIPT, "module-map", "src/", ["cart → money", "web → cart"]),
        (TYPESCRIPT, "tests-for", "src/money.ts", ["src/money.test.ts"]),
        (TYPESCRIPT, "consumers", "Price", ["total"]),
        (GO, "callers", "Rounded", ["Taxed", "weigh"]),
        (GO, "callees", "weigh", ["Rounded"]),
        (GO, "dead-code", "money/money.go", ["Forgotten"]),
        (GO, "module-map", "", ["cart → money"]),
        (GO, "tests-for", "money/money.go", ["money/money_test.go"]),
        (GO, "consumers", "Price", ["total"]),
        (JAVA, "callers", "rounded", ["taxed", "weigh"]),
        (JAVA, "callees", "total", ["taxed", "weigh"]),
        (JAVA, "blast-radius", "rounded", ["pay", "taxed", "testTax", "total", "weigh"]),
        (JAVA, "dead-code", MONEY_JAVA, ["forgotten"]),
        (JAVA, "implementations", "Money", ["Sale"]),
        (JAVA, "module-map", "src/main/java/shop/", ["cart → money"]),
        (JAVA, "tests-for", MONEY_JAVA, [TEST_JAVA]),
        (JAVA, "consumers", "Money", ["testTax", "weigh"]),
        (
            {MONEY_JAVA: JAVA[MONEY_JAVA], "X.java": "import static shop.money.Money.taxed;"},
            "deletion-impact",
            MONEY_JAVA,
            ["Money → X.java", "taxed → X.java"],
        ),
        (C, "callers", "rounded", ["taxed", "weigh"]),
        (C, "callees", "total", ["taxed", "weigh"]),
        (C, "blast-radius", "rounded", ["pay", "taxed", "test_tax", "total", "weigh"]),
        (C, "dead-code", "money/money.c", ["forgotten"]),
        (C, "module-map", "", ["cart → money"]),
        (C, "tests-for", "money/money.h", ["tests/tax.c"]),
        (C, "consumers", "Price", ["total"]),
        (
            C,
            "deletion-impact",
            "money/money.c",
            ["rounded → cart/cart.c", "taxed → cart/cart.c, tests/tax.c"],
        ),
    ],
)
def test_the_answer_is_what_the_source_says(ask, files, kind, subject, expected):
    assert ask(files, kind, subject) == expected


@pytest.mark.parametrize(
    ("files", "path", "text"),
    [
        (PYTHON, "x.py", "from shop.money import rounded as r\ndef f(): r(1)"),
        (PYTHON, "x.py", "from shop.money import rounded\ndef f(): map(rounded, [])"),
        (PYTHON, "x.py", "from shop.money import rounded\ndef f(rounded): rounded(1)"),
        (PYTHON, "x.py", "from shop.money import rounded\nrounded(1)"),
        (PYTHON, "x.py", "def f(thing): thing.rounded()"),
        (PYTHON, "x.py", "def f(module): getattr(module, 'rounded')()"),
        (PYTHON, "x.py", "def rounded(): ..."),
        (PYTHON, "x.py", "from shop.money import rounded\ndef f(:\n  rounded(1"),
        (TYPESCRIPT, "x.ts", 'import { rounded } from "@/money";\nfunction f() { rounded(1); }'),
        (TYPESCRIPT, "x.ts", 'import { rounded } from "./src/money";\nit("x", () => { rounded(1); });'),
        (TYPESCRIPT, "x.ts", 'export { rounded as round } from "./src/money";'),
        (TYPESCRIPT, "x.vue", "<script>rounded(1)</script>"),
        (JAVA, "src/main/java/shop/money/X.java", "class X { void f() { g(Money::rounded); } }"),
        (JAVA, "src/main/java/shop/money/X.java", "class X { X() { Money.rounded(1); } }"),
        (C, "x.h", "#define ROUND(x) rounded(x)"),
        (C, "x.c", "void f(struct ops *o) { o->rounded(1); }"),
        (C, "x.c", "static void\nNO_RETURN()\nf(void)\n{ rounded(1); }"),
        (C, "x.y", "%%\nsum: NUMBER { rounded($1); }"),
    ],
)
def test_one_doubtful_mention_costs_the_question(ask, files, path, text):
    assert ask(files | {path: text}, "callers", "rounded") is LEFT_OUT


def test_a_namesake_from_outside_the_repository_is_not_a_call(ask):
    other = {"x.py": "from numpy import rounded\ndef f(): rounded(1)"}
    assert ask(PYTHON | other, "callers", "rounded") == ["taxed", "test_round", "weigh"]


@pytest.mark.parametrize(
    ("files", "kind", "subject"),
    [
        (PYTHON | {"x.py": "class Big:\n def weigh(self): ..."}, "callees", "total"),
        (PYTHON | {"x.py": "def f(price: 'Price'): ..."}, "consumers", "Price"),
        (
            PYTHON | {"x.py": "from shop.money import forgotten\nhooks = [forgotten]"},
            "dead-code",
            "shop/money.py",
        ),
        ({"space/a.py": "import json", "space/json.py": ""}, "module-map", "space/"),
        (
            PYTHON | {"shop/__init__.py": "def money(): ...", "tests/x.py": "from shop import money"},
            "tests-for",
            "shop/money.py",
        ),
        (TYPESCRIPT | {"src/x.ts": 'import "~/money";'}, "module-map", "src/"),
        (
            TYPESCRIPT | {"package.json": '{"main": "src/money.ts"}', "test/a.js": 'require("..");'},
            "tests-for",
            "src/money.ts",
        ),
        (GO, "implementations", "Price"),
        (
            C | {"x.c": "void\nNO_RETURN()\nlost(const char *c)\n{ g(); }", "y.c": "void f() { lost(0); }"},
            "callees",
            "f",
        ),
    ],
)
def test_other_kinds_are_left_out_when_in_doubt(ask, files, kind, subject):
    assert ask(files, kind, subject) is LEFT_OUT


def test_an_include_counts_wherever_it_stands_but_in_a_comment(ask):
    files = {"a.h": 'enum E {\n#include "b.h"\n};\n/*\n#include "c.h"\n*/', "b.h": "", "c.h": ""}
    assert ask(files, "module-map", "") == ["a → b"]


@pytest.mark.parametrize(("sixth", "expected"), [(3, ["f0", "f1", "f2", "f3", "f4"]), (5, LEFT_OUT)])
def test_the_most_complex_are_asked_for_only_without_a_tie(ask, sixth, expected):
    branches = [9, 8, 7, 6, 5, sixth, 0, 0, 0, 0, 0]
    text = "".join(
        f"def f{n}(x):\n" + " if x: pass\n" * count + " pass\n" for n, count in enumerate(branches)
    )
    assert ask({"a.py": text}, "most-complex", "") == expected


@pytest.mark.parametrize(("fourth", "expected"), [(1, ["f0", "f1", "f2"]), (2, LEFT_OUT)])
def test_fan_in_counts_files_and_is_asked_for_only_without_a_tie(ask, fourth, expected):
    files = {"a.py": "".join(f"def f{n}(): ...\n" for n in range(7))}
    for user in range(4):
        calls = [f"a.f{n}()" for n, count in enumerate([4, 3, 2, fourth]) if user < count]
        files[f"user{user}.py"] = "\n".join(["import a", *calls, *["a.f6()"] * 9 * (user == 0)])
    assert ask(files, "fan-in", "a.py") == expected


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize(
    ("path", "function"),
    [("p/m{}.go", "func {}() {{ {} }}\n"), ("m{}.c", "void {}(void) {{ {} }}\n")],
    ids=["go", "c"],
)
def test_callers_and_callees_are_the_edges_of_a_random_call_graph(ask, seed, path, function):
    chance = random.Random(seed)
    names = [f"f{'x' * n}" for n in range(8)]  # each is a prefix of the next
    calls = {name: sorted(chance.sample([other for other in names if other != name], 3)) for name in names}
    files = {}
    for name in names:
        body = "".join(f"{callee}(); /* {chance.choice(names)}() */ " for callee in calls[name])
        home = path.format(chance.randrange(3))
        files[home] = files.get(home, "") + function.format(name, body)
    subject = chance.choice(names)
    assert ask(files, "callees", subject) == calls[subject]
    assert ask(files, "callers", subject) == [name for name in names if subject in calls[name]]


@pytest.mark.parametrize("files", [PYTHON, TYPESCRIPT, GO, JAVA, C], ids=lambda files: next(iter(files)))
def test_only_the_answer_succeeds(tmp_path, files):
    lay_out(tmp_path, files)
    questions = choose(tmp_path, 3, easy=True).questions
    words = sorted({*files, *"".join(c if c.isalnum() else " " for c in " ".join(files.values())).split()})
    assert len(questions) >= 7
    for question in questions:
        measure = question.measure
        right = "\n".join(f"- `{line}`" for line in measure.expected) + f"\n\nSee {', '.join(measure.files)}."
        assert succeeded(measure, grade(measure, right))
        for wrong in (
            "Sorry, I could not work that out.",
            question.prompt,
            "\n".join(words),
            " ".join(words),
        ):
            assert not succeeded(measure, grade(measure, wrong)), (question.prompt, wrong)


@pytest.fixture
def shop(project):
    lay_out(project.folder / "shop", PYTHON)
    project.head = project.commit(cwd="shop")
    return project


def written(project, name="b.bench.yaml"):
    return yaml.safe_load((project.folder / name).read_text())


def test_the_same_commit_gives_the_same_file(shop):
    shop.cli("questions", "shop", "-o", "out/a.bench.yaml", "--per-kind", 2)
    shop.write("shop/shop/money.py", "not committed")
    shop.cli("questions", "shop", "-o", "out/b.bench.yaml", "--per-kind", 2)
    assert (shop.folder / "out/a.bench.yaml").read_bytes() == (shop.folder / "out/b.bench.yaml").read_bytes()
    tasks = written(shop, "out/a.bench.yaml")["tasks"]
    assert [task["name"] for task in tasks[:2]] == ["callers", "callers-2"]
    assert all(task["repo"] == {"path": "../shop", "ref": shop.head} for task in tasks)


def test_only_the_second_variant_has_the_server_and_its_index(shop):
    shop.cli("questions", "shop", "-o", "b.bench.yaml", "--mcp", "idx serve 'a b'", "--prepare", "idx build")
    assert written(shop)["variants"] == [
        {"name": "control"},
        {
            "name": "with-mcp",
            "agent": {"mcpServers": {"index": {"command": "idx", "args": ["serve", "a b"]}}},
            "commands": {"prepare": ["idx build"]},
        },
    ]


def test_a_servers_script_is_found_from_the_benchmark_file(shop):
    shop.write("tools/server.js", "")
    shop.cli("questions", "shop", "-o", "out/b.bench.yaml", "--mcp", "node tools/server.js shop")
    server = written(shop, "out/b.bench.yaml")["variants"][1]["agent"]["mcpServers"]["index"]
    assert server == {"command": "node", "args": ["../tools/server.js", "shop"]}


def test_a_script_that_builds_the_index_is_found_from_the_benchmark_file(shop):
    shop.write("my tools/build.sh", "echo rounded > index")
    shop.write("log", "")
    prepare = "sh 'my tools/build.sh' shop >log"
    shop.cli("questions", "shop", "-o", "out/b.bench.yaml", "--mcp", "true", "--prepare", prepare)
    document = written(shop, "out/b.bench.yaml")
    commands = document["variants"][1]["commands"]
    assert commands == {"prepare": ["sh '{benchmarkDir}/../my tools/build.sh' shop >log"]}
    agent = {"type": "command", "cmd": "cat", "args": ["index"]}
    task = document["tasks"][0] | {"measure": [{"type": "answer", "expected": ["rounded"]}]}
    document = {"variants": [{"name": "a", "agent": agent, "commands": commands}], "tasks": [task]}
    shop.write("out/b.bench.yaml", yaml.safe_dump(document))
    assert "passed 1 of 1" in shop.cli("run", "out/b.bench.yaml", "--runs", 1)
    shop.write("my tools/build.sh", "echo other > index")
    assert "passed 0 of 1" in shop.cli("run", "out/b.bench.yaml", "--runs", 1)


@pytest.mark.parametrize(
    "path", ["_examples/a/m.go", "_tools/m.go", "cmd/demo/m.go", "go-benchmarks/m.go", "p/run_bench.go"]
)
def test_subjects_come_from_the_main_code(tmp_path, path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    calls = "package p\nfunc {0}() {{}}\nfunc {0}A() {{ {0}() }}\n"
    lay_out(tmp_path, {"go.mod": "module m", "lib.go": calls.format("route"), path: calls.format("greet")})
    assert {question.subject.path for question in choose(tmp_path, 9).questions} == {"lib.go"}


@pytest.mark.parametrize("stand_in", [None, "echo 'Unknown option --lsp'; exit 1"], ids=["absent", "too old"])
def test_without_its_server_a_language_gets_easy_questions_and_a_warning(project, stand_in):
    lay_out(project.folder / "shop", TYPESCRIPT)
    project.commit(cwd="shop")
    (project.folder / "bin").mkdir()
    (project.folder / "bin/git").symlink_to(shutil.which("git"))
    project.env["PATH"] = str(project.folder / "bin")
    if stand_in:
        project.write("bin/tsc", f"#!/bin/sh\n{stand_in}").chmod(0o755)
    said = project.cli("questions", "shop", "-o", "b.bench.yaml")
    assert "a plain search answers" in said and "npm install -g typescript@7" in said
    measures = [task["measure"][0] for task in written(project)["tasks"]]
    assert len(measures) > 5 and not any("hard" in measure for measure in measures)


def test_a_preset_is_a_url(shop):
    url = PRESETS["jackson-databind"]["url"]
    shop.git("config", "--global", f"url.{shop.folder / 'shop'}.insteadOf", url)
    shop.cli("questions", "jackson-databind", "--ref", "main", "-o", "b.bench.yaml")
    assert written(shop)["tasks"][0]["repo"] == {"url": url, "ref": shop.head}
    assert written(shop)["options"]["timeout"] == 720


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["nowhere"], "does not exist"),
        (["shop", "--ref", "v9"], '"v9" is not in the repository'),
        (["shop", "--mcp", "idx 'open"], "quotes closed"),
        (["shop", "--mcp", ""], "needs a command"),
        (["shop", "--prepare", "make"], "needs --mcp"),
        (["shop", "--agent", "hal"], "copilot"),
    ],
)
def test_bad_input_writes_nothing(shop, args, message):
    assert message in shop.cli("questions", *args, "-o", "b.bench.yaml", code=2)
    assert not (shop.folder / "b.bench.yaml").exists()


def test_a_repository_in_another_language_is_refused(project):
    project.commit()
    assert "has no Python" in project.cli("questions", ".", "-o", "b.bench.yaml", code=2)


def test_a_missing_extra_is_named(shop):
    blocker = shop.write("blocked/sitecustomize.py", "import sys; sys.modules['tree_sitter_python'] = None")
    shop.env["PYTHONPATH"] = str(blocker.parent)
    assert '"questions" extra' in shop.cli("questions", "shop", "-o", "b.bench.yaml", code=2)
