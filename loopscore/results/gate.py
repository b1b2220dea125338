"""--fail-on, and the exit code that follows from a summary."""

from typing import Literal

from loopscore.errors import GATE_FAILED, INCOMPLETE
from loopscore.results import history, wording
from loopscore.results.causes import explain
from loopscore.results.collection import results_of
from loopscore.results.ledger import Ledger
from loopscore.results.models import Comparison, Summary
from loopscore.results.rows import Results
from loopscore.results.summary import summarize
from loopscore.results.verdicts import runs_needed_for_gate


def check_gate(ledger: Ledger) -> None:
    """Refuse a gate that could never fire."""
    plan = ledger.plan
    if not plan.choices.fail_on:
        return
    error_at = plan.benchmark.document.error_at
    if not plan.choices.against and not any(plan.baselines.values()):
        raise error_at(("variants",), "--fail-on needs something to compare: a second variant, or --against")
    if not any(case.measures for case in plan.cases):
        raise error_at(("measure",), '--fail-on reads Overall, which needs a "measure"')
    if needed := runs_needed_for_gate(results_of(ledger)):
        problem = f"with {plan.options.run_count} runs, --fail-on could never fire"
        raise error_at(("options", "runCount"), f"{problem}; it needs runCount: {needed}")


def _gated(summary: Summary) -> list[Comparison]:
    return [found for found in summary.comparisons if found.metric == "overall" or found.required]


def _failures(summary: Summary, gate: Literal["worse", "unproven"]) -> list[Comparison]:
    def fails(found: Comparison) -> bool:
        # A rule that the baseline always keeps can never be better, so it need not be proved.
        unproven = found.verdict == "withheld" or (found.verdict == "inconclusive" and not found.required)
        return found.verdict == "worse" or (gate == "unproven" and unproven)

    return list(filter(fails, _gated(summary)))


def gate_fails(summary: Summary, gate: Literal["worse", "unproven"]) -> bool:
    return bool(_failures(summary, gate)) or (gate == "unproven" and summary.verdict == "none")


def concluded(ledger: Ledger, results: Results) -> Summary:
    """The summary, with its exit code."""
    explain(ledger.plan.cases, results)
    summary, gate = summarize(results), ledger.plan.choices.fail_on
    selected = {run.key for run in ledger.selected}
    unfinished = any(run.status in ("error", "pending") and run.key in selected for run in results.runs)
    if gate and gate_fails(summary, gate):
        summary.exit_code, summary.gate = GATE_FAILED, wording.failed_gate(_failures(summary, gate))
    elif unfinished or any(found.verdict == "withheld" for found in _gated(summary)):
        summary.exit_code = INCOMPLETE
    elif gate:
        summary.gate = wording.passed_gate(_gated(summary))
    if not ledger.plan.choices.shard:
        summary.history = history.with_latest(ledger.store, summary, ledger.plan.benchmark.project)
    return summary
