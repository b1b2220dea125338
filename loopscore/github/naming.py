"""The names of a job's archives. An upload has just the name; a cache's key adds the attempt."""

from typing import NamedTuple

from loopscore.github import workflow
from loopscore.github.job import ActionJob
from loopscore.text import digest


class ArchiveNames(NamedTuple):
    own: str  # this job's, which may be a shard
    whole: str  # of all shards together, on this pull request or branch
    base: str  # likewise, on the base branch
    shards: str  # a glob
    any_own: str  # how the names on this pull request or branch start, whatever their benchmarks
    any_base: str


def names_for(job: ActionJob) -> ArchiveNames:
    event = workflow.event()
    if pull_request := event.get("pull_request"):
        own, base = f"pr{pull_request['number']}", _branch(pull_request["base"]["ref"])
    else:
        branch = workflow.variable("GITHUB_REF_NAME")
        own, base = _branch(branch), _branch(event.get("repository", {}).get("default_branch", branch))
    part = "{}of{}".format(*job.inputs.part) if job.inputs.part else "all"
    return ArchiveNames(
        own=name(job, own, part),
        whole=name(job, own),
        base=name(job, base),
        shards=name(job, own, "*"),
        any_own=f"loopscore-{own}-",
        any_base=f"loopscore-{base}-",
    )


def name(job: ActionJob, scope: str, part: str = "all") -> str:
    return f"loopscore-{scope}-{job.subject}-{part}"


def _branch(branch: str) -> str:
    return f"branch{digest(branch)[:8]}"
