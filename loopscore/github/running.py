"""The step in which agents run: every benchmark of the job, under one cap."""

import math
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from loopscore import api
from loopscore.environments.bubblewrap import Bubblewrap
from loopscore.errors import BAD_INPUT, DONE, GATE_FAILED, INCOMPLETE, INTERRUPTED, BadInput
from loopscore.github import checkout, workflow
from loopscore.github.job import ActionJob
from loopscore.results.models import Summary
from loopscore.results.wording import tally
from loopscore.secrets import SECRET_NAME
from loopscore.spec.benchmark import Benchmark
from loopscore.views.terminal import print_summary

GRAVEST_FIRST = (INTERRUPTED, GATE_FAILED, BAD_INPUT, INCOMPLETE, DONE)
WAYS_ON = "A job's container needs `options: --privileged`. The input `sandbox: off` runs them unconfined."
OF_THE_RUNNER = re.compile(r"(ACTIONS|RUNNER|INPUT)_.*")


def run(job: ActionJob) -> int:
    inputs = job.inputs
    if (reason := Bubblewrap(type="bubblewrap").unavailable()) and job.needs_sandbox():
        workflow.annotate("warning", f"Agents cannot be confined on this runner: {reason}. {WAYS_ON}")
    _hide_the_workflow(job)
    shares = inputs.part[1] if inputs.part else 1
    left = None if inputs.max_cost is None else inputs.max_cost / shares
    codes = []
    with checkout.without_credentials():
        for file in job.files:
            workflow.say(f"Benchmark {file}")
            try:
                with workflow.ignoring_commands():
                    summary = _run_one(job, api.load(file), left)
            except BadInput as error:
                workflow.annotate("error", str(error))
                codes.append(BAD_INPUT)
                continue
            codes.append(code := _exit_code(job, summary))
            if code == INTERRUPTED:
                break
            if code:
                gate = f"the verdict is {summary.verdict}, and fail-on is {inputs.fail_on}"
                problem = gate if code == GATE_FAILED else f"incomplete, with {tally(summary.counts)}"
                workflow.annotate("error", f"{file}: {problem}.")
            if left is not None:
                dollars = cost(summary)
                left = 0 if dollars is None else max(0, round(left - dollars, 9))
    return min(codes, key=GRAVEST_FIRST.index)


def cost(summary: Summary) -> float | None:
    parts = (summary.spent_now.agents, summary.spent_now.judges)
    return None if any(part.unknown for part in parts) else sum(part.dollars or 0 for part in parts)


def _hide_the_workflow(job: ActionJob) -> None:
    # The sandbox hides the temporary folder. The runner's has the event, the command files and credentials.
    os.environ["TMPDIR"] = tempfile.tempdir = workflow.variable("RUNNER_TEMP")
    for name in list(os.environ):
        # A secret such as GITHUB_PERSONAL_ACCESS_TOKEN is the user's own, and meant for the agent.
        about_the_run = name.startswith("GITHUB_") and not SECRET_NAME.search(name)
        if about_the_run or OF_THE_RUNNER.fullmatch(name) or name in job.token_variables:
            del os.environ[name]
    if token := os.environ.pop("LOOPSCORE_COPILOT_TOKEN", ""):
        os.environ["COPILOT_GITHUB_TOKEN"] = token


def _run_one(job: ActionJob, benchmark: Benchmark, cap: float | None) -> Summary:
    inputs = job.inputs
    options: dict[str, Any] = {
        "variant": inputs.variants.splitlines(),
        "against": job.against,
        "fail_on": None if inputs.part else inputs.fail_on,
        "sandbox": inputs.sandbox,
    }
    if inputs.shard:
        options["invocation"] = f"{job.subject}.{job.attempt}"  # shards and their merge count as one
    if inputs.part and (of_file := benchmark.file.options.max_cost) is not None:
        cap = min(of_file / inputs.part[1], math.inf if cap is None else cap)
    try:
        if inputs.shard == "merge":
            summary = api.results(benchmark, **options)
        else:
            summary = api.run(benchmark, shard=inputs.part, rerun=inputs.rerun, max_cost=cap, **options)
    except api.RunInterrupted as interrupted:
        summary = interrupted.summary
    print_summary(summary)
    reports = job.reports / benchmark.name
    reports.mkdir(parents=True)
    for report in filter(Path.is_file, benchmark.results.iterdir()):
        shutil.copy(report, reports)
    return summary


def _exit_code(job: ActionJob, summary: Summary) -> int:
    is_whole = not (summary.counts.errors or summary.counts.pending)
    if job.inputs.part and summary.exit_code == INCOMPLETE and is_whole:
        return DONE  # the verdict is the merging job's business
    return summary.exit_code
