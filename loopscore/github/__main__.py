"""The steps of action.yml, in its order. `run` is given the token only where Copilot is to have it."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from loopscore.boundary import guarded
from loopscore.errors import BadInput
from loopscore.github import checkout, comments, running, workflow
from loopscore.github.api import Api
from loopscore.github.job import ActionInputs, ActionJob
from loopscore.github.naming import names_for
from loopscore.github.stores import Stores
from loopscore.results.models import Summary, read_summary
from loopscore.results.summary import WEAKEST_FIRST
from loopscore.spec.discovery import name_of
from loopscore.store import SUMMARY


def prepare() -> None:
    if os.environ.get("GITHUB_EVENT_NAME") == "pull_request_target":
        raise BadInput("pull_request_target would give a fork's code your secrets; use pull_request")
    given = json.loads(os.environ.pop("LOOPSCORE_INPUTS"))
    tokens = [token for token in (given["github-token"], os.environ.pop("LOOPSCORE_JOB_TOKEN")) if token]
    inputs = ActionInputs.parse(given)
    job = ActionJob(
        inputs=inputs,
        files=inputs.files(),
        against=checkout.against(inputs.against, given["github-token"]),
        token_variables=[name for name, value in os.environ.items() if any(t in value for t in tokens)],
        folder=ActionJob.home(),
        attempt=f"{workflow.variable('GITHUB_RUN_ID')}.{workflow.variable('GITHUB_RUN_ATTEMPT')}",
    )
    if job.token_variables:
        workflow.annotate("notice", f"Kept from agents, as the job's token: {', '.join(job.token_variables)}")
    shutil.rmtree(job.folder, ignore_errors=True)
    job.folder.mkdir()
    job.save()
    workflow.set_outputs(
        **names_for(job)._asdict(),
        attempt=job.attempt,
        subject=job.subject,
        archives=str(job.archives),
        reports=str(job.reports),
        needs_sandbox=json.dumps(job.needs_sandbox()),
    )


def publish(job: ActionJob) -> int:
    summaries = {name: _summary_in(job.reports / name) for name in map(name_of, job.files)}
    verdicts = [summary.verdict if summary else "withheld" for summary in summaries.values()]
    costs = [running.cost(summary) if summary else None for summary in summaries.values()]
    reported = (benchmark for benchmark in job.benchmarks() if summaries[benchmark.name])
    workflow.set_outputs(
        verdict="" if job.inputs.part else min(verdicts, key=(*WEAKEST_FIRST, "new", "none").index),
        cost="" if None in costs else f"{sum(filter(None, costs)):.6f}".rstrip("0").rstrip("."),
        summary="\n".join(str(benchmark.results / SUMMARY) for benchmark in reported),
    )
    if job.inputs.part:
        return 0
    bodies = comments.summarize_job(summaries, os.environ.get("LOOPSCORE_REPORT_URL"))
    return comments.post(bodies) if job.inputs.comment else 0


def _summary_in(folder: Path) -> Summary | None:
    return read_summary(folder / SUMMARY) if (folder / SUMMARY).exists() else None


STEPS: dict[str, Callable[[], int | None]] = {
    "prepare": prepare,
    "restore": lambda: Stores(ActionJob.load()).restore(Api(workflow.variable("GH_TOKEN"))),
    "run": lambda: running.run(ActionJob.load()),
    "pack": lambda: Stores(ActionJob.load()).pack(),
    "publish": lambda: publish(ActionJob.load()),
}

if __name__ == "__main__":
    # The path that install.sh gave this Python would lead an agent's own Python to the wrong library.
    if (libraries := os.environ.pop("LOOPSCORE_LIBRARY_PATH", None)) is not None:
        del os.environ["LD_LIBRARY_PATH"]
        if libraries:
            os.environ["LD_LIBRARY_PATH"] = libraries
    sys.exit(guarded(STEPS[sys.argv[1]], partial(workflow.annotate, "error")))
