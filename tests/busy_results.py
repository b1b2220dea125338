"""A made-up benchmark with everything that a report can show, stored as real runs are."""

import json
import os
import random
from datetime import UTC, datetime, timedelta

from fake_results import info, results, run

from loopscore.measures.base import RuleInfo
from loopscore.records import Item, Measurement, Scored, Step, Tokens, Transcript
from loopscore.results.rows import Spend
from loopscore.store import INPUTS, PATCH, TRANSCRIPT, measure_file

# The log odds that each adds to passing, its price for a token, and how often it runs the tests.
VARIANTS = {
    "plain": (0, 1, 0.25),
    "agents-md": (2.2, 1, 0.9),
    "terse-skill": (0.1, 0.93, 0.3),
    "big-model": (2.4, 3.5, 0.6),
}
LONG_TASK = "migrate-the-billing-webhooks-to-the-new-event-bus2"
TASKS = [
    *("parse-dates", "retry-uploads", LONG_TASK, "csv-export", "rate-limiter", "fix-pagination"),
    *("cache-keys", "tz-offsets", "merge-carts", "signed-urls", "audit-log", "slug-collisions"),
]
RULES = [RuleInfo(name="runs the tests", required=False), RuleInfo(name="leaves tests alone", required=True)]
WORDS = [
    "value",
    "result",
    "week",
    "order",
    "client",
    "cursor",
    "offset",
    "payload",
    "config",
    "event",
    "row",
]
ASSERTION = "E       assert date(2024, 1, 8) == date(2024, 1, 1)"
FAILED = f"""\x1b[1m============ test session starts ============\x1b[0m
collected 24 items

tests/test_weeks.py \x1b[32m.......\x1b[31mF\x1b[32m................\x1b[0m

================== FAILURES ==================
______________ test_first_week _______________

    def test_first_week():
>       assert parse_date("2024-W01-1") == date(2024, 1, 1)
\x1b[31m{ASSERTION}\x1b[0m

tests/test_weeks.py:31: AssertionError
========= 1 failed, 23 passed in 0.41s ========="""
PASSED = "tests/test_weeks.py ........................\n\n========= 24 passed in 0.38s ========="
DIFF = """diff --git a/{0} b/{0}
--- a/{0}
+++ b/{0}
@@ -12,4 +12,6 @@ def parse_date(text):
     text = text.strip()
-    return date.fromisoformat(text[:10])
+    if found := WEEK.fullmatch(text):
+        return {1}
+    return date.fromisoformat(text)
"""
ANSWER = """`parse_date` now accepts **ISO week dates**.

- Added a `WEEK` pattern in `shop/dates.py`
- Other formats behave as before

| Input | Result |
|---|---|
| `2024-W01-1` | 1 January 2024 |

All tests pass."""


def stored(made, steps=(), patch="", outputs=None, answer=""):
    """Gives a run its files. `outputs` are those of its measures, by hash."""
    os.makedirs(made.attempt.folder)
    made.agent.conversation.answer = answer
    made.attempt.write(TRANSCRIPT, Transcript(steps=list(steps), whole=True))
    made.attempt.write(PATCH, patch.encode())
    made.attempt.write(INPUTS, b'prompts = ["Fix it."]\n\n[agent]\ntype = "claude"\n')
    for name, output in (outputs or {}).items():
        made.attempt.write(measure_file("shell", name, "log"), output.encode())
    return made


def check(name, passed, *items):
    result = Measurement(type="shell", values={"exitCode": 0 if passed else 1}, items=list(items))
    return Scored(name=name, hash=name[:4], value=float(passed), passed=passed, result=result)


def _source(rng, lines):
    def name():
        return "_".join(rng.choices(WORDS, k=2))

    return "\n".join(f"{n:4}    {name()} = {name()}({name()}, {rng.randrange(999)})" for n in range(lines))


def _steps(rng, reads, tested, solved):
    def call(tool, output, command=None, failed=False, **arguments):
        text = json.dumps(arguments or {"command": command})
        return Step(kind="tool", tool=tool, text=text, command=command, output=output, failed=failed)

    steps = [
        Step(kind="user", text="Make `parse_date` accept ISO week dates, such as 2024-W01-1."),
        Step(
            kind="assistant", text="I'll find where dates are parsed.", tokens=Tokens(input=9120, output=41)
        ),
        call("Bash", "shop/dates.py:11:def parse_date(text):", "grep -rn 'def parse_date' shop"),
        *(call("Read", _source(rng, 90), file_path=f"shop/{rng.choice(WORDS)}.py") for _ in range(reads)),
        call("Edit", "Edited.", file_path="shop/dates.py", old="text[:10]", new="if found:\n    return week"),
    ]
    if tested:
        steps.append(call("Bash", PASSED if solved else FAILED, "pytest -q", failed=not solved))
    for index, step in enumerate(steps):
        step.time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=4.3 * index)
    return steps


def _run(rng, folder, variant, task, repeat, ease, reads):
    gain, price, habit = VARIANTS[variant]
    is_cut_short = variant == "big-model" and task in TASKS[:2] and repeat < 3
    solved = rng.random() < 1 / (1 + 2.72 ** -(ease + gain)) and not is_cut_short
    tested, edited_tests = rng.random() < habit, not solved and rng.random() < 0.2
    test = Item(name="tests.test_weeks.test_first_week", outcome="failed", note=ASSERTION[8:])
    measures = [check("Tests pass", solved, *([] if solved else [test])), check("Lint is clean", True)]
    causes = {"edited-tests": edited_tests, "never-tested": not tested, "claimed-success": rng.random() < 0.6}
    tokens = round(rng.gauss(80_000, 12_000))
    made = run(
        *(variant, task, repeat, float(solved), folder),
        status="timeout" if is_cut_short else "completed",
        seconds=60 if is_cut_short else rng.uniform(20, 55),
        tokens=tokens,
        cost=None if is_cut_short else tokens * price * 3e-6,
        tool_calls={"Bash": 1 + tested, "Read": reads, "Edit": 1},
        measures=measures,
        failed_measures=[] if solved else ["Tests pass"],
        failed_tests=[] if solved else [test.name],
        check_results={each.name: each.passed for each in measures},
        rules={"runs the tests": tested, "leaves tests alone": not edited_tests},
        habits={"ran": ["pytest"] if tested else []},
        causes=[] if solved else [*(name for name, holds in causes.items() if holds), "failed-tests"],
    )
    if is_cut_short:
        made.causes = ["timeout"]
    fix = "date.fromisocalendar(*found)" if solved else "date(found[1], 1, 1) + weeks(found[2])"
    patch = DIFF.format("shop/dates.py", fix) + (
        DIFF.format("tests/test_dates.py", "1") if edited_tests else ""
    )
    outputs = {"Test": PASSED if solved else FAILED, "Lint": "All checks passed!"}
    return stored(made, _steps(rng, reads, tested, solved), patch, outputs, "" if is_cut_short else ANSWER)


def busy_results(folder, tasks=12, repeats=5, reads=2):
    """Each of a run's `reads` adds 5 kB to its transcript."""
    rng, names = random.Random(1), [*TASKS, *(f"task-{n}" for n in range(tasks))][:tasks]
    ease = {task: rng.gauss(-0.4, 1.2) for task in names}
    all_runs = [
        _run(rng, folder, variant, task, repeat, ease[task], reads)
        for variant in VARIANTS
        for task in names
        for repeat in range(1, repeats + 1)
    ]
    next(each for each in all_runs if each.passed).flags = ["edited-test-config"]
    variants = [info(name, None if name == "plain" else "plain") for name in VARIANTS]
    data = results(all_runs, folder, variants)
    costs = [each.cost for each in all_runs if each.cost]
    data.benchmark, data.rules = "agents-md", RULES
    data.spent.agents = Spend(dollars=sum(costs), known=len(costs), unknown=len(all_runs) - len(costs))
    return data
