"""Time each loopscore command on stores of growing size and on a large repository. Needs Linux.

Runs are those of speed.py, spread over two variants and many tasks, so that the statistics have work to do.
"""

import contextlib
import json
import sys
from collections.abc import Iterator
from typing import Any

import yaml
from timing import terminal
from timing.installs import Install
from timing.job import Job, Timing, expect, leave_network, new_job
from timing.tools import Doit, Loopscore

VARIANTS = ("a", "b")
TASKS_AND_REPEATS = {"6": (1, 3), "1000": (50, 10), "10000": (500, 10), "repository": (1, 2)}
Timings = Iterator[tuple[str, Timing]]


def write_benchmark(tool: Loopscore, job: Job, row: str, task: dict[str, Any]) -> None:
    tool.write(job)
    tool.prepare(job)
    file, (tasks, repeats) = job.project / "speed.bench.yaml", TASKS_AND_REPEATS[row]
    document = yaml.safe_load(file.read_text())
    document["options"]["runCount"] = repeats
    document["variants"] = [{"name": name, "agent": {"env": {"VARIANT": name}}} for name in VARIANTS]
    document["tasks"] = [
        {"name": f"t{n}", "query": f"Task {n}.", "solution": {"files": {"out.txt": "done"}}, **task}
        for n in range(tasks)
    ]
    file.write_text(yaml.safe_dump(document))


def run(tool: Loopscore, job: Job, starts: int) -> Timing:
    timing = job.time(tool.command)
    expect("Agents that ran", job.logged("agent"), starts)
    expect("Checks that ran", job.logged("check"), starts)
    expect("Passes reported", tool.passes(job, timing.output), job.runs)
    return timing


def printing(job: Job, command: str, text: str) -> Timing:
    timing = job.time(command)
    expect(f"Agents that `{command}` ran", job.logged("agent"), 0)
    if text not in timing.output:
        raise SystemExit(f'The timing is void. `{command}` did not print "{text}":\n{timing.output[-3000:]}')
    return timing


def commands(ours: Loopscore, doit: Doit, job: Job, tasks: int) -> Timings:
    yield "`loopscore run`, first", run(ours, job, job.runs)
    yield "`loopscore run`, again", run(ours, job, 0)
    yield "`doit run`, again", run(doit, job, 0)
    yield "`doit list`", printing(job, "doit list", "speed")
    yield "`loopscore plan`", printing(job, "loopscore plan speed", "")
    summary = job.project / "results/speed/summary.json"
    summary.unlink()
    yield "`loopscore report`", printing(job, "loopscore report speed", "")
    expect("Runs reported", json.loads(summary.read_text())["counts"]["scored"], job.runs)
    yield "`loopscore show`", printing(job, f"loopscore show speed b/t{tasks - 1}/1", "out.txt")
    yield "`loopscore verify`", printing(job, "loopscore verify speed", f"{tasks} of {tasks} tasks proved")
    yield "`loopscore scoreboard`", printing(job, "loopscore scoreboard", "speed")
    yield "`loopscore clean`, all in use", printing(job, "loopscore clean -y", "in use")
    (job.project / "AGENTS.md").write_text("edited\n")
    summary.unlink()  # `clean` keeps what the last report shows
    yield "`loopscore clean`, none in use", printing(job, "loopscore clean -y", f"Deleted {job.runs:,} runs")
    job.time("rm -r results")
    yield "`doit run`, first", run(doit, job, job.runs)


def copying(job: Job, prepare: str) -> Timings:
    """What the repository costs with no harness: making node_modules once, and copying the tree once."""
    yield "the prepare command alone", job.time(f"env -C repository {prepare}")
    yield "`cp -a` of the prepared tree, once", job.time("cp -a repository ../copy")
    job.time("rm -r ../copy repository/node_modules")


def measure(row: str, install: Install, sandbox: str, files: int) -> Timings:
    ours, doit = Loopscore("loopscore", install, sandbox), Doit("doit", install, sandbox)
    tasks, repeats = TASKS_AND_REPEATS[row]
    with new_job(install.programs, len(VARIANTS) * tasks * repeats) as job:
        task = {}
        if row == "repository":
            prepare = f"python3 generate.py node_modules {modules(files)}"
            task = {"repo": {"path": "repository", "ref": "HEAD"}, "commands": {"prepare": [prepare]}}
            job.write("repository")
            job.time(f"sh history.sh {files}")
            yield from copying(job, prepare)
        write_benchmark(doit, job, row, task)
        yield from commands(ours, doit, job, tasks)


def modules(files: int) -> int:
    return files * 2 // 5


def heading(row: str, files: int) -> str:
    tasks, repeats = TASKS_AND_REPEATS[row]
    where = f", {files:,} files and {modules(files):,} in node_modules" if row == "repository" else ""
    return f"{len(VARIANTS) * tasks * repeats:,} runs{where}"


def main() -> None:
    parser = terminal.parser(__doc__, list(TASKS_AND_REPEATS))
    parser.add_argument("--sandbox", choices=["required", "off"], default="required")
    parser.add_argument("--files", type=terminal.positive, default=50_000, help="in the repository")
    options, machine = parser.parse_args(), terminal.machine()
    cells: dict[str, dict[str, str]] = {}
    with terminal.installed_loopscore(options) as install:
        with contextlib.suppress(OSError):
            leave_network()
        for row in options.rows:
            for label, timing in measure(row, install, options.sandbox, options.files):
                cell = f"{terminal.seconds(timing.seconds)}, {timing.megabytes:.0f} MB"
                cells.setdefault(label, {})[row] = cell
                print(f"{heading(row, options.files)}, {label}: {cell}", file=sys.stderr)
    terminal.print_table(
        ["", *(heading(row, options.files) for row in options.rows)],
        (
            [label, *(found.get(row, terminal.NOT_APPLICABLE) for row in options.rows)]
            for label, found in cells.items()
        ),
    )
    print(f"\n{machine}. {install.description}, sandbox {options.sandbox}.")
    print("Each cell is one timing, with the peak memory of the largest process.")


if __name__ == "__main__":
    main()
