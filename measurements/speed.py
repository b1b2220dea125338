"""Time loopscore beside the floor and its peers, and print a Markdown table.

The job is N runs, 8 at once. Each gets a new folder with one set-up file, starts a shell script that writes
one file, and is scored by one shell check. The floor is the same commands under xargs. Needs Linux.
"""

import argparse
import contextlib
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from timing import harbor, terminal
from timing.installs import Install, from_commit, from_npm, from_pypi
from timing.job import INPUTS, Job, Timing, expect, leave_network, new_job
from timing.terminal import NOT_APPLICABLE
from timing.tools import PEERS, Doit, Floor, Loopscore, Tool

OFF, ON, DOIT, FLOOR = "loopscore", "with sandbox", "through doit", "floor"
EARLIER = {OFF: "earlier", ON: "earlier, with sandbox"}
HARBOR = "harbor"  # a job of its own, with a table of its own
LARGE, SLEEPERS, SLEEP = 1000, 64, 2
REPEATS = {"6": 5, "100": 3, "1000": 1, "sleepers": 3, "version": 5, "size": 1, "edits": 1}
LABELS: dict[str, tuple[str, Callable[[float], str]]] = {
    "6": ("N = 6", terminal.seconds),
    "100": ("N = 100", terminal.seconds),
    "1000": (f"N = {LARGE}", terminal.seconds),
    "again": (f"N = {LARGE} again, nothing changed", terminal.seconds),
    "sleepers": (f"{SLEEPERS} agents that sleep {SLEEP} s, all at once", terminal.seconds),
    "excess": ("the same, less the floor", terminal.seconds),
    "version": ("`--version`", terminal.seconds),
    "memory": (f"peak memory of the largest process at N = {LARGE}", "{:.0f} MB".format),
    "size": ("installed", "{:.0f} MB".format),
    "edits": (f"edits noticed on a rerun, of {len(INPUTS)}", "{:.0f}".format),
}
Figures = dict[str, dict[str, float]]  # by row, then by tool


@contextlib.contextmanager
def job_for(tool: Tool, home: Path, runs: int, jobs: int = 8, sleep: int = 0) -> Iterator[Job]:
    with new_job(tool.install.programs, runs, jobs, sleep) as job:
        shutil.copytree(home, job.home, dirs_exist_ok=True)
        tool.write(job)
        tool.prepare(job)
        yield job


def first_run(tool: Tool, job: Job) -> Timing:
    timing = job.time(tool.line(job))
    expect(f"Agents that {tool.name} ran", job.logged("agent"), job.runs)
    expect(f"Checks that {tool.name} ran", job.logged("check"), job.runs)
    expect(f"Passes that {tool.name} reports", tool.passes(job, timing.output), job.runs)
    return timing


def rerun(tool: Tool, job: Job) -> Timing:
    return job.time(f"{tool.line(job)} {tool.resume}")


def unchanged_run(tool: Tool, job: Job) -> Timing:
    timing = rerun(tool, job)
    expect(f"Agents that {tool.name} ran again", job.logged("agent"), 0)
    expect(f"Passes that {tool.name} reports", tool.passes(job, timing.output), job.runs)
    return timing


def notices(tool: Tool, home: Path, edited: str) -> bool:
    """Whether the command that reuses results puts the edited input to work in every run."""
    with job_for(tool, home, 2) as job:
        first_run(tool, job)
        job.edited = edited
        tool.write(job)
        rerun(tool, job)
        return job.logged("edited") == job.runs


def warm_up(tool: Tool, home: Path) -> None:
    """Leaves a HOME that has seen one run, so that no timing pays for a first start."""
    home.mkdir()
    with job_for(tool, home, 1) as job:
        first_run(tool, job)
        shutil.copytree(job.home, home, dirs_exist_ok=True)


def measure(row: str, tool: Tool, home: Path) -> Iterator[tuple[str, float]]:
    if row.isdigit():
        with job_for(tool, home, int(row)) as job:
            timing = first_run(tool, job)
            yield row, timing.seconds
            if job.runs == LARGE:
                yield "memory", timing.megabytes
                if tool.resume is not None:
                    yield "again", median(unchanged_run(tool, job).seconds for _ in range(3))
    elif row == "sleepers":
        with job_for(tool, home, SLEEPERS, jobs=SLEEPERS, sleep=SLEEP) as job:
            yield row, first_run(tool, job).seconds
    elif row == "version" and tool.version_command and tool.name not in (ON, EARLIER[ON]):
        with new_job(tool.install.programs, 0) as job:
            shutil.copytree(home, job.home, dirs_exist_ok=True)
            yield row, job.time(tool.version_command).seconds
    elif row == "size" and tool.name not in (ON, EARLIER[ON], DOIT) and (size := tool.install.megabytes()):
        yield row, size
    elif row == "edits" and tool.resume is not None:
        noticed = [edited for edited in INPUTS if notices(tool, home, edited)]
        print(f"{tool.name} noticed: {', '.join(noticed) or 'nothing'}", file=sys.stderr)
        yield row, len(noticed)


def measure_all(tools: Sequence[Tool], repeats: dict[str, int]) -> Figures:
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with new_job((), 0) as homes:
        for tool in tools:
            warm_up(tool, homes.home / tool.name)
        for row, count in repeats.items():
            for turn in range(count):
                # Each round starts with another tool, so that none always follows the same one.
                for tool in (*tools[turn % len(tools) :], *tools[: turn % len(tools)]):
                    for key, value in measure(row, tool, homes.home / tool.name):
                        samples[key, tool.name].append(value)
                        print(f"{LABELS[key][0]}, {tool.name}: {LABELS[key][1](value)}", file=sys.stderr)
    figures: Figures = defaultdict(dict)
    for (key, name), values in samples.items():
        figures[key][name] = median(values)
    if sleepers := figures.get("sleepers"):
        figures["excess"] = {name: took - sleepers[FLOOR] for name, took in sleepers.items() if name != FLOOR}
    return figures


def ratios(row: dict[str, float], others: Sequence[str]) -> str:
    """loopscore over the lowest of the others, with the sandboxed figure in brackets."""
    lowest = min((row[name] for name in others if name in row), default=0)
    if lowest <= 0:
        return NOT_APPLICABLE
    sandboxed = row.get(EARLIER[ON], lowest) if EARLIER[OFF] in others else lowest
    return f"{row[OFF] / lowest:.2f}" + (f" ({row[ON] / sandboxed:.2f})" if ON in row else "")


def report(tools: Sequence[Tool], figures: Figures) -> None:
    names = [tool.name for tool in tools]
    rivals = {"× floor": [FLOOR]} | ({"× best peer": list(PEERS)} if PEERS.keys() & names else {})
    rivals |= {"× earlier": [EARLIER[OFF]]} if EARLIER[OFF] in names else {}
    lines = [
        [
            label,
            *(shown(row[name]) if name in row else NOT_APPLICABLE for name in names),
            *(NOT_APPLICABLE if key == "edits" else ratios(row, others) for others in rivals.values()),
        ]
        for key, (label, shown) in LABELS.items()
        if (row := figures.get(key))
    ]
    terminal.print_table(["", *names, *rivals], lines)


def peers(options: argparse.Namespace) -> Iterator[Tool]:
    for name in options.only if options.peers else ():
        (kind, version), folder = PEERS[name], options.peers.resolve()
        if name == "promptfoo":
            yield kind(name, from_npm(folder, name, version))
        else:
            yield kind(name, from_pypi(folder, name, version, options.peer_python))


def earlier(options: argparse.Namespace, install: Install) -> list[Tool]:
    if not options.against:
        return []
    old = from_commit(install.programs[0].parent / "earlier", options.python, options.against)
    return [Loopscore(EARLIER[OFF], old), Loopscore(EARLIER[ON], old, "required")]


def main() -> None:
    parser = terminal.parser(__doc__, [*REPEATS, HARBOR])
    parser.add_argument("--repeats", type=terminal.positive, help="timings per cell; default: 1 to 5, by row")
    parser.add_argument("--peers", type=Path, metavar="FOLDER", help="install the peers here, and time them")
    parser.add_argument("--only", nargs="+", choices=list(PEERS), default=list(PEERS), help="these peers")
    parser.add_argument("--peer-python", default="python3.13", help="installs peers; 3.13 or newer")
    parser.add_argument("--against", metavar="REF", help="also time loopscore as it was at this commit")
    options = parser.parse_args()
    repeats = {
        row: 1 if row in ("size", "edits") else options.repeats or REPEATS[row]
        for row in options.rows
        if row != HARBOR
    }
    machine = terminal.machine()
    with terminal.installed_loopscore(options) as install:
        ours = [Loopscore(OFF, install), Loopscore(ON, install, "required"), Doit(DOIT, install)]
        tools = [*ours, *earlier(options, install), Floor(FLOOR, Install("xargs")), *peers(options)]
        on_podman = {OFF: install, DOIT: install}
        if options.peers and HARBOR in options.rows:
            on_podman["Harbor"] = from_pypi(
                options.peers.resolve(), HARBOR, harbor.VERSION, options.peer_python
            )
        try:
            leave_network()
        except OSError as error:
            if options.peers:
                raise SystemExit(f"The peers call home, so they run only offline: {error}") from error
        if repeats:
            report(tools, measure_all(tools, repeats))
        if HARBOR in options.rows:
            harbor.report(on_podman, options.repeats or 1)
    print(f"\n{machine}. {'; '.join(dict.fromkeys(tool.install.description for tool in tools))}.")
    if repeats:
        print(f"Medians; rounds per row: {', '.join(f'{row}: {count}' for row, count in repeats.items())}.")
        print(f'The ratios in brackets are for "{ON}". No peer is sandboxed.')


if __name__ == "__main__":
    main()
