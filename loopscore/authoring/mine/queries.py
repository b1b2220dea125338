"""What a mined task asks: its request, and all that its hidden tests need beyond that."""

import re

from loopscore.authoring.mine.tasks import Candidate
from loopscore.authoring.writing import rendered
from loopscore.run.fairness import Requirement, unguessable
from loopscore.text import listing

MOST_DETAILS = 6  # beyond these, the list would be a plan of the fix
MOST_LINES_A_WORD = 10


def query_of(candidate: Candidate) -> str:
    commit, request = candidate.commit, candidate.task["query"]
    text = rendered(
        "mine/query",
        request=request,
        news=commit.news if commit.news not in request else "",
        titles=commit.titles_of(candidate.tests),
        manuals=[each.shown for each in candidate.requirements if each.kind == "manual"],
        interface=interface_of(candidate),
    )
    return text.strip()


def interface_of(candidate: Candidate) -> list[Requirement]:
    needed = (each for each in candidate.requirements if each.kind != "manual")
    return [each for each in needed if not _is_spelt_out(each, candidate.task["query"])]


def _is_spelt_out(needed: Requirement, request: str) -> bool:
    """A name alone does not say which arguments it takes, nor where a file goes."""
    if needed.kind in ("file", "error"):
        return needed.shown in request
    takes_arguments = needed.kind == "name" and re.search(r"\((?!(self|cls)?\))", needed.shown)
    has_arguments = re.search(rf"{re.escape(needed.what)}\((?!\))", request)
    return needed.is_given_by(request) and bool(has_arguments or not takes_arguments)


def unfairness(candidate: Candidate) -> str | None:
    """Why no query that keeps the fix to itself would be enough."""
    commit = candidate.commit
    if commit.vague and not candidate.is_reworded:
        return "its message does not say what to do (--describe-with would)"
    unsaid = unguessable(candidate.requirements, candidate.task["query"])
    if private := [each.what for each in unsaid if each.kind == "name" and each.what.startswith("_")]:
        return f"its tests reach into the fix, for {listing(private)}"
    details = [each.what for each in interface_of(candidate) if each.kind in ("file", "name", "text")]
    if len(details) > MOST_DETAILS:
        return f"its tests rely on too much of the fix: {listing(details, 3)}"
    lines, words = commit.lines_changed(candidate.source), len(query_of(candidate).split())
    if lines > words * MOST_LINES_A_WORD:
        return f"{words} words are too few to ask for {lines} lines of source"
    return None
