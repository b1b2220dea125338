"""doit tasks for a project's benchmarks. Each is `loopscore run` with the same options."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import click
from doit.exceptions import TaskFailed

from loopscore.commands.run import run
from loopscore.spec.discovery import benchmark_files, name_of, task_name

RUN_OPTIONS = [option for option in run.params if isinstance(option, click.Option)]
TARGET = re.compile(r"(?:workspace|agent|score|report):([^/]+)(?:/.+)?")


def benchmark_tasks() -> Iterator[dict[str, Any]]:
    """No file is read until its task runs, so a broken one does not block the others."""
    files = {name_of(file): file for file in benchmark_files()}
    for name, file in files.items():
        yield _task(re.sub(r"[=*:\s]", "-", name), f"Run {file}", [str(file)])
    # Listing the tasks of each run would take a plan, and so every benchmark's `build`, for any doit command.
    # So only those on the command line are defined.
    by_task_name = {task_name(name): file for name, file in files.items()}
    for word in dict.fromkeys(sys.argv[1:]):
        if (target := TARGET.fullmatch(word)) and target[1] in by_task_name:
            yield _task(word, f"Make {word}", [str(by_task_name[target[1]]), f"--target={word}"])


def _task(name: str, doc: str, arguments: list[str]) -> dict[str, Any]:
    return {
        "basename": name,
        "doc": doc,
        "actions": [(_run, [arguments])],
        "params": [_parameter(option) for option in RUN_OPTIONS],
        "io": {"capture": False},
        "verbosity": 2,
    }


def _parameter(option: click.Option) -> dict[str, Any]:
    kind = bool if option.is_flag else list
    short = option.opts[0][1:] if len(option.opts) > 1 else ""
    names = {"name": option.name, "long": option.opts[-1][2:], "short": short}
    return {**names, "type": kind, "default": kind(), "help": option.help}


def _run(arguments: list[str], **given: Any) -> Any:
    flags = []
    for option in RUN_OPTIONS:
        flag, value = option.opts[-1], given[str(option.name)]
        if not option.is_flag:
            flags += [f"{flag}={item}" for item in value]
        elif value:
            flags.append(flag)
    try:
        run([*arguments, *flags], prog_name="loopscore run")
    except SystemExit as ended:
        return TaskFailed(f"loopscore exited with {ended.code}") if ended.code else True
