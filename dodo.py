"""`./do run` runs the demo, `./do run NAME` another benchmark, and `./do test` the project's checks."""

import sys

from loopscore.dodo import benchmark_tasks

QUICK_TESTS = (
    "tests/commands tests/spec tests/test_api.py tests/test_stored_formats.py tests/agents/test_cost.py"
)
DOIT_CONFIG = {"default_tasks": ["demo"], "backend": "sqlite3", "dep_file": ":memory:", "verbosity": 2}


def task_benchmarks():
    yield from benchmark_tasks()


def task_test():
    """Lint, check types and run the tests"""
    return {"actions": ["ruff check", "ruff format --check", "mypy", "pytest -q -n 3"]}


def task_lowest():
    """Run the quick tests on the lowest versions that the package allows"""
    python = ".tools/lowest/bin/python"
    return {
        "actions": [
            f"uv venv --quiet --clear --python {sys.executable} .tools/lowest",
            f"uv pip install --quiet --python {python} --resolution lowest-direct --editable .",
            f"uv pip install --quiet --python {python} pytest pytest-xdist hypothesis",
            f"{python} -m pytest -q -n 2 {QUICK_TESTS}",
        ]
    }


def task_speed():
    """Time the speed job beside its floor"""
    return {"actions": ["python measurements/speed.py %(args)s"], "pos_arg": "args"}


def task_trees():
    """Time runs on a large prepared repository"""
    return {"actions": ["python measurements/trees.py %(args)s"], "pos_arg": "args"}


def task_simulate():
    """Measure false verdicts and power on simulated runs"""
    return {"actions": ["python measurements/verdicts.py"]}
