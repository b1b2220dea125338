"""Time runs on a large prepared repository, and count how often `prepare` runs. Needs Linux."""

import contextlib
import resource
import time
from collections.abc import Iterator
from typing import Any

import yaml
from timing import terminal
from timing.installs import Install
from timing.job import Job, expect, leave_network, new_job
from timing.tools import Loopscore

RUNS, INSTRUCTIONS, TASKS = 20, 5, 4
Rows = Iterator[list[str]]


def write_benchmark(tool: Loopscore, job: Job, checks: list[str], **keys: Any) -> None:
    tool.write(job)
    file = job.project / "speed.bench.yaml"
    document = yaml.safe_load(file.read_text())
    (check,) = document["measure"]
    document["measure"] = [check | {"command": f"{first} && {check['command']}"} for first in checks]
    file.write_text(yaml.safe_dump(document | keys))


def timed(job: Job, command: str) -> tuple[float, float, str]:
    """Wall time, CPU time, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    timing = job.time(command)
    return timing.seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, timing.output


def seconds_until_deleted(job: Job) -> float:
    """loopscore ends without waiting for that, and the next timing must not have it in the background."""
    started = time.perf_counter()
    while any((job.root / "tmp").glob("ws-*/*")):
        expect("Deleted within ten minutes", time.perf_counter() - started < 600, True)
        time.sleep(0.1)
    return time.perf_counter() - started


def repository(install: Install, files: int) -> Rows:
    tool, modules = Loopscore("loopscore", install, "required"), files * 2 // 5
    with new_job(install.programs, RUNS, jobs=4) as job:
        job.write("repository")
        job.time(f"sh history.sh {files - modules}")
        prepare = f"python3 generate.py node_modules {modules}"
        job.time(f"env -C repository {prepare}")
        copy, cpu, _ = timed(job, "cp -a repository ../copy")
        yield [f"One `cp -a` of {files:,} files", terminal.seconds(copy), terminal.seconds(cpu), "1"]
        # Away from the agent's script, whose folder is one of its inputs.
        job.time("mv repository ..")
        task = {
            "name": "t",
            "repo": {"path": "../repository", "ref": "HEAD"},
            "commands": {"prepare": [prepare]},
        }
        # Each fails unless it starts clean.
        checks = [f"mv src/package-0 src/{name} && rm -r node_modules/package-0/part-0" for name in "ab"]
        write_benchmark(tool, job, checks, tasks=[task])
        for label, flags in (("checkout and `prepare` included", ""), ("on the kept tree", " --fresh")):
            seconds, cpu, output = timed(job, tool.command + flags)
            expect("Agents that ran", job.logged("agent"), RUNS)
            expect("Checks that ran", job.logged("check"), 2 * RUNS)
            expect("Passes reported", tool.passes(job, output), RUNS)
            cells = (terminal.seconds(seconds), terminal.seconds(cpu), f"{seconds / copy:.1f}")
            yield [f"{RUNS} runs with two checks, {label}", *cells]
            after = seconds_until_deleted(job)
            yield ["then deleting, in the background", terminal.seconds(after), "", f"{after / copy:.1f}"]


def preparing(install: Install, _: int) -> Rows:
    tool = Loopscore("loopscore", install, "required")
    with new_job(install.programs, 1) as job:
        variants = []
        for number in range(INSTRUCTIONS):
            (job.project / f"{number}.md").write_text(f"Version {number}.\n")
            variants.append({"name": f"v{number}", "agent": {"instructions": f"{number}.md"}})
        tasks = [
            {"name": f"t{number}", "commands": {"prepare": [f"echo prepare {number} >> {job.log}"]}}
            for number in range(TASKS)
        ]
        agent = {"agent": {"type": "command", "cmd": "sh", "args": ["agent.sh"]}, "query": "Write out.txt."}
        prepared = 0
        for check in ("true", ": edited"):
            write_benchmark(tool, job, [check], variants=variants, tasks=tasks, variantDefaults=agent)
            expect("Passes reported", tool.passes(job, job.time(tool.command).output), INSTRUCTIONS * TASKS)
            prepared += job.logged("prepare")
        label = f"{INSTRUCTIONS} instruction files on {TASKS} tasks, then an edited check"
        yield [f"{label}: `prepare` ran {prepared} times", "", "", ""]


JOBS = {"repository": repository, "preparing": preparing}


def main() -> None:
    parser = terminal.parser(__doc__, list(JOBS))
    parser.add_argument("--files", type=terminal.positive, default=35_000, help="in the prepared tree")
    options, machine = parser.parse_args(), terminal.machine()
    with terminal.installed_loopscore(options) as install:
        with contextlib.suppress(OSError):
            leave_network()
        rows = [row for name in options.rows for row in JOBS[name](install, options.files)]
    terminal.print_table(["", "Wall time", "CPU time", "× `cp -a`"], rows)
    print(f"\n{machine}. {install.description}, with the sandbox. One timing each.")


if __name__ == "__main__":
    main()
