"""Trivial Harbor tasks on podman, through loopscore and through Harbor.

Both take their defaults, 4 tasks at once, on an image that is there already. Harbor runs each task's
solution. loopscore runs that too, to check the verifier, and then an agent that does the same.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from statistics import median

from timing import terminal
from timing.installs import CHECKOUT, Install
from timing.job import Job, expect, new_job

VERSION, IMAGE, SIZES = "0.26.0", "localhost/loopscore-test", (1, 20)
PODMAN = f"env CONTAINERS_CONF={CHECKOUT}/.ci/containers.conf HARBOR_TELEMETRY=0 LOOPSCORE_ENGINE=podman"
COMMANDS = {
    "loopscore": "loopscore run b",
    "through doit": "doit run b",
    "Harbor": "harbor run --path tasks --agent oracle --env podman --yes",
}
BENCHMARK = {
    "options": {"runCount": 1},
    "variants": [{"name": "a", "agent": {"type": "command", "cmd": "sh"}}],
    "tasks": [{"harbor": "../tasks/*"}],
}


def write(job: Job) -> None:
    files = {"benchmarks/b.bench.json": json.dumps(BENCHMARK)}
    files["dodo.py"] = (CHECKOUT / "loopscore/authoring/starter/dodo.py").read_text()
    for number in range(job.runs):
        task = {
            "task.toml": "",
            "instruction.md": f"echo {number} > out.txt",
            "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\n",
            "solution/solve.sh": f"#!/bin/bash\necho {number} > out.txt\n",
            "tests/test.sh": f"#!/bin/bash\ngrep -cx {number} out.txt > /logs/verifier/reward.txt\n",
        }
        files |= {f"tasks/task-{number}/{name}": text for name, text in task.items()}
    for name, text in files.items():
        (job.project / name).parent.mkdir(parents=True, exist_ok=True)
        (job.project / name).write_text(text)


def rewards(job: Job) -> list[float]:
    if (summary := job.project / "benchmarks/results/b/summary.json").exists():
        return [run["overall"] for run in json.loads(summary.read_text())["runs"]]
    return [float(file.read_text()) for file in job.project.glob("jobs/*/*/verifier/reward.txt")]


def seconds(name: str, install: Install, tasks: int) -> float:
    """With a new home folder, so nothing that an earlier timing kept is there."""
    with new_job([*install.programs, "/usr/sbin"], tasks) as job:
        write(job)
        taken = job.time(f"{PODMAN} {COMMANDS[name]}").seconds
        expect(f"Rewards from {name}", rewards(job), [1] * tasks)
    print(f"{tasks} of Harbor's tasks, {name}: {terminal.seconds(taken)}", file=sys.stderr)
    return taken


def report(installs: Mapping[str, Install], repeats: int) -> None:
    if subprocess.run(f"{PODMAN} podman image exists {IMAGE}".split(), capture_output=True).returncode:
        print("\nHarbor's tasks were not timed: they need root, and .ci/containers to have run.")
        return
    seconds("loopscore", installs["loopscore"], 1)  # builds the image
    lines = []
    for size in SIZES:
        rounds = [
            {name: seconds(name, each, size) for name, each in installs.items()} for _ in range(repeats)
        ]
        row = {name: median(each[name] for each in rounds) for name in installs}
        ratio = f"{row['loopscore'] / row['Harbor']:.2f}" if "Harbor" in row else terminal.NOT_APPLICABLE
        lines.append([f"Harbor tasks: {size}", *map(terminal.seconds, row.values()), ratio])
    print()
    terminal.print_table(["", *installs, "× Harbor"], lines)
