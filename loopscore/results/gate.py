"""--fail-on, and the exit code that follows from a summary."""

from loopscore.errors import GATE_FAILED, INCOMPLETE
from loopscore.results.collection import results_of
from loopscore.results.ledger import Ledger
from loopscore.results.models import Summary
from loopscore.results.rows import Results
from loopscore.results.summary import summarize
from loopscore.results.verdicts import gate_fails, runs_needed_for_gate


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
        message = (
            f"with {plan.options.run_count} runs, --fail-on could never fire; it needs runCount: {needed}"
        )
        raise error_at(("options", "runCount"), message)


def concluded(ledger: Ledger, results: Results) -> Summary:
    """The summary, with its exit code."""
    summary, gate = summarize(results), ledger.plan.choices.fail_on
    selected = {run.key for run in ledger.selected}
    unfinished = any(run.status in ("error", "pending") and run.key in selected for run in results.runs)
    if gate and gate_fails(summary, gate):
        summary.exit_code = GATE_FAILED
    elif unfinished or summary.withheld:
        summary.exit_code = INCOMPLETE
    return summary
