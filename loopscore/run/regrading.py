"""Take the measures that read only the record of a run, so that reports need not wait for `run`."""

from loopscore import store
from loopscore.plan.case import Case
from loopscore.plan.plan import Plan
from loopscore.records import ScoreRecord
from loopscore.results.ledger import Ledger
from loopscore.run.machine import Machine
from loopscore.store import Attempt


def regrade(plan: Plan) -> None:
    if all(each.measure.needs_workspace for case in plan.cases for each in case.measures):
        return
    ledger = Ledger(plan)
    with Machine.of(plan) as machine:
        for run in ledger.runs:
            for attempt in ledger.standing(run).finished:
                if not attempt.score(run.case.score_hash):
                    _regrade(machine, run.case, attempt)


def _regrade(machine: Machine, case: Case, attempt: Attempt) -> None:
    assert attempt.agent
    answer, scored = machine.secrets.reveal_text(attempt.agent.conversation.answer), []
    for each in case.measures:
        found = each.stored_in(attempt)
        if not found and (read := each.measure.from_record(attempt, answer, case.blinding.prompts)):
            found = machine.redacted(read)
            found.type = each.measure.type
            attempt.write(store.measure_file(found.type, each.hash), found)
        if not found:
            return
        scored.append(each.scored(found))
    attempt.write(store.score_file(case.score_hash), ScoreRecord(measures=scored))
