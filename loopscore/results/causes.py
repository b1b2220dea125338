"""Give each scored run its causes, flags and habits. No model is asked."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from pydantic import Field, ValidationError

from loopscore.measures.conduct import Conduct, conduct_of, programs_of
from loopscore.measures.origin import own_names
from loopscore.measures.paths import TESTS
from loopscore.measures.scripts import all_calls_in
from loopscore.plan.case import Case
from loopscore.records import Record
from loopscore.results.rows import Result, Results
from loopscore.store import Store

NOTEBOOK = "conduct.json"
READING = 2  # raise it when `conduct_of` changes, and stored runs are read again


class Notebook(Record):
    """What was read of each attempt, by its name, so that no later report parses its transcript for it."""

    reading: int = READING
    attempts: dict[str, Conduct] = Field(default_factory=dict)


def _notebook(store: Store) -> Notebook:
    with contextlib.suppress(OSError, ValidationError):
        stored = Notebook.model_validate_json(store.report(NOTEBOOK).read_bytes())
        if stored.reading == READING:
            return stored
    return Notebook()


def explain(cases: Sequence[Case], results: Results) -> None:
    notebook, by_name = _notebook(results.store), {(case.variant, case.task): case for case in cases}
    known = len(notebook.attempts)
    names_of = functools.cache(lambda case: own_names(case.recipe))
    for run in results.runs:
        if run.is_scored and run.attempt:
            case, name = by_name[run.variant, run.task], run.attempt.name
            if name not in notebook.attempts:
                notebook.attempts[name] = conduct_of(run.attempt, functools.partial(names_of, case))
            conduct = notebook.attempts[name]
            run.flags, run.habits = conduct.flags, dict(_habits(run, conduct))
            run.causes = [] if run.passed else _causes(case, run, conduct)
    if len(notebook.attempts) > known:
        with contextlib.suppress(OSError):  # it only saves time
            results.store.write_report(NOTEBOOK, notebook.model_dump_json())


def _causes(case: Case, run: Result, conduct: Conduct) -> list[str]:
    pairs = zip((each.measure for each in case.measures), run.measures, strict=True)
    failed = [measure for measure, scored in pairs if not scored.passed]
    # Where only an answer was wrong or a rule broken, leaving the files and the tests alone is no fault.
    failed_work = any(measure.needs_workspace and not measure.rule for measure in failed)
    checks = [measure.needs().command for measure in failed if measure.is_check]
    # The check's own script counts as the tests, whatever its name.
    scripts = {name for check in checks for name in programs_of(all_calls_in(check)) if "." in name}
    tested = conduct.ran_tests or not scripts.isdisjoint(conduct.programs)
    holds = {
        "timeout": run.status == "timeout",
        "crashed": run.status == "crashed",
        "no-change": failed_work and conduct.changed == [] and "edited-dependency" not in conduct.flags,
        "edited-tests": conduct.edited_tests or not _hidden_files(case).isdisjoint(conduct.changed or ()),
        "never-tested": checks and conduct.saw_all_calls and not tested,
        "claimed-success": failed_work and run.status == "completed" and conduct.claimed_success,
        "failed-tests": checks,
        "broke-rule": any(measure.rule for measure in failed),
    }
    return [cause for cause, found in holds.items() if found]


def _hidden_files(case: Case) -> set[str]:
    setups = (each.inputs.setup for each in case.measures)
    return {path for setup in setups for path in (*setup.files, *setup.copies) if path in TESTS}


def _habits(run: Result, conduct: Conduct) -> Iterator[tuple[str, list[str]]]:
    """By verb, all that it did of that kind. A kind that the record does not show is left out."""
    if conduct.saw_all_calls:
        yield "ran", conduct.programs
        yield "called", [tool for tool in conduct.tools if tool not in ("shell", "skill")]
    if run.agent and run.agent.conversation.skills_opened is not None:
        yield "opened the skill", run.agent.conversation.skills_opened
    if conduct.changed is not None:
        yield "changed", conduct.changed
    for name, kept in run.rules.items():
        if kept is not None:
            yield f"kept the rule `{name}`", [""] if kept else []
