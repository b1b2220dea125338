"""What every report says, and in which order: the answer, what undermines it, then the grounds."""

import re
from dataclasses import dataclass

from loopscore.results import wording
from loopscore.results.models import Decision, Remark, Summary
from loopscore.views import grids, tables
from loopscore.views.table import Table


@dataclass(frozen=True)
class Opening:
    answer: list[str]  # the decision with its price, or why there is none
    certainty: list[str]
    further: list[str]  # the sentences that a first screen can do without
    warnings: list[Remark]
    notes: list[Remark]

    @property
    def sentences(self) -> list[str]:
        return self.answer + self.certainty


def _certainty(summary: Summary, decision: Decision) -> list[str]:
    """Where the baseline stays, what is known of the variant that came closest."""
    on_overall = summary.on("overall")
    closest = max(on_overall.values(), key=lambda each: (each.verdict != "unchanged", each.difference or 0))
    found = on_overall.get(decision.variant, closest)
    in_full = wording.sentence([each for each in summary.comparisons if each.variant == found.variant])
    if not decision.certainty:
        return [in_full]
    subject = f"The lead of {found.variant}" if found.verdict == "better" else "That"
    if len(on_overall) == 1:  # there is room for the tokens, cost and time
        return [in_full, f"{subject} is unlikely to be luck; {wording.elsewhere(found)}."]
    return [f"{subject} is unlikely to be luck. {decision.certainty}"]


def opening(summary: Summary) -> Opening:
    headline = [each for each in summary.headline if each != summary.ceiling]
    answer, certainty = headline, []
    if decision := summary.decision:
        answer, certainty = [decision.reason], _certainty(summary, decision)
    further = [each for each in headline if each not in answer + certainty]
    if summary.ceiling or len(headline) == 1:  # they give the tokens, cost and time
        certainty, further = certainty + further, []
    known = {each.text: each for each in summary.remarks}
    remarks = [known.get(note) or Remark(text=note) for note in summary.notes]
    return Opening(
        answer=[summary.ceiling, *answer] if summary.ceiling else answer,
        certainty=[*certainty, summary.gate] if summary.gate else certainty,
        further=further,
        warnings=[each for each in remarks if each.warns],
        notes=[each for each in remarks if not each.warns],
    )


def in_parts(decision: Decision | None) -> tuple[str, str, str]:
    """Its reason as a title, such as "Use x", the grounds, and what it says of the other variants."""
    found = decision and re.fullmatch(rf"(\w+ {re.escape(decision.variant)}): (.+?\.)( .+|)", decision.reason)
    if not found:
        return "", "", ""
    title, grounds, others = found.groups()
    return title, grounds[0].upper() + grounds[1:], others.strip()


def _filled(*found: Table) -> list[Table]:
    return [table for table in found if table.rows]


def grounds(summary: Summary) -> list[Table]:
    """The tables that follow the opening."""
    totals = tables.questions(summary, totals_only=True).trimmed("Server's tools")
    return _filled(tables.variants_in_brief(summary), totals, grids.rules(summary), grids.causes(summary))


def findings(summary: Summary) -> list[Table]:
    """Those that come next, where there is room."""
    return _filled(grids.checks(summary), grids.failed_tests(summary), tables.habits(summary))


def details(summary: Summary) -> list[Table]:
    return _filled(
        tables.variants(summary),
        tables.verdicts(summary),
        tables.questions(summary),
        tables.head_to_head(summary),
        tables.mcp_calls(summary),
        tables.hosts(summary),
        tables.tasks(summary),
    )


def footer(summary: Summary) -> str:
    now, ever = wording.bill(summary.spent_now), wording.bill(summary.spent)
    spent = f"{now}." if now == ever else f"{now} now; {ever} in all."
    return f"{wording.tally(summary.counts)}. Spent: {spent}"
