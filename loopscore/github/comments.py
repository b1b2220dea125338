"""One comment for each benchmark, kept up to date."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from loopscore.api import load
from loopscore.errors import BadInput
from loopscore.github import workflow
from loopscore.github.api import TRIES, Api, ApiError, Forbidden, Unavailable
from loopscore.results.models import Summary, read_summary
from loopscore.store import SUMMARY
from loopscore.text import digest
from loopscore.views import outline, tables
from loopscore.views.templating import render

MOST_BYTES = 60_000  # GitHub's limit is 65,536 characters
MOST_ROWS = (1000, 300, 100, 30, 10, 3, 1, 0)


def comment(files: Sequence[Path]) -> int:
    """`loopscore comment`."""
    summaries: dict[str, Summary] = {}
    for file in files:
        summary = read_summary(file if file.name == SUMMARY else load(file).results / SUMMARY)
        if summaries.setdefault(summary.benchmark, summary) != summary:
            raise BadInput(f'two benchmarks are named "{summary.benchmark}", and would share one comment')
    return post(summarize_job(summaries))


def summarize_job(summaries: Mapping[str, Summary | None], report_url: str | None = None) -> list[str]:
    """Write the job summary, and return its parts. None stands for a benchmark that gave no results."""
    bodies = [_body(name, summary, report_url) for name, summary in summaries.items()]
    workflow.add_to_job_summary("\n".join(bodies))
    return bodies


def _body(name: str, summary: Summary | None, report_url: str | None) -> str:
    shared = {
        "key": digest(f"{workflow.working_directory()}/{name}"),
        "name": name,
        "commit": (workflow.pull_request() or {}).get("head", {}).get("sha"),
        "report_url": report_url,
        "run_url": workflow.run_url(),
    }
    if not summary:
        return render("comment.md", None, **shared)
    opening, folded = outline.opening(summary), [*outline.findings(summary), *outline.details(summary)]
    shown = [*outline.grounds(summary), tables.changed_most(summary)]
    longest = max(len(opening.sentences), len(summary.notes), *(len(each.rows) for each in shown + folded))
    # The folded tables shrink to nothing before the decision and its grounds lose a line.
    steps = [(longest, most) for most in (longest, *MOST_ROWS)] + [(most, 0) for most in MOST_ROWS]
    for most, most_folded in steps:
        body = render(
            "comment.md",
            summary,
            opening=opening,
            open=[table.first(most) for table in shown],
            folded=[table.first(most_folded) for table in folded],
            further=opening.further[:most_folded],
            most=most,
            is_shortened=min(most, most_folded) < longest,
            **shared,
        )
        if len(body.encode()) <= MOST_BYTES:
            break
    return body


def post(bodies: Sequence[str]) -> int:
    if not (pull_request := workflow.pull_request()):
        workflow.say("This is no pull request, so the results are only in the job summary.")
        return 0
    api, code = Api(os.environ.get("GH_TOKEN") or workflow.variable("GITHUB_TOKEN")), 0
    for body in bodies:
        try:
            workflow.say(f"Commented: {_keep_trying(api, pull_request['number'], body)}")
        except Forbidden:
            workflow.annotate(
                "warning",
                "The token may not comment, so the results are only in the job summary. A fork's token is "
                "read-only; elsewhere, give the job `permissions: pull-requests: write`.",
            )
            break
        except ApiError as error:
            workflow.annotate("error", f"The comment was not posted. {error}")
            code = 1
    return code


def _keep_trying(api: Api, number: int, body: str) -> str:
    """Each try looks for the comment anew: GitHub can create one and still answer with an error."""
    for pause in range(1, TRIES):
        try:
            return _write(api, number, body)
        except Unavailable:
            time.sleep(pause)
    return _write(api, number, body)


def _write(api: Api, number: int, body: str) -> str:
    url, marker, login = f"{api.repository}/issues/{number}/comments", body.partition("\n")[0], api.login()
    for found in (found for page in api.pages(url) for found in page):
        if (found["user"] or {}).get("login") == login and (found.get("body") or "").startswith(marker):
            return str(api.request("PATCH", found["url"], json={"body": body}).json()["html_url"])
    return str(api.request("POST", url, json={"body": body}).json()["html_url"])
