"""Turn a ledger into the results that summaries are drawn from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from loopscore.agents.cost import cost_of
from loopscore.measures.answer import AnswerMeasure
from loopscore.measures.base import RuleInfo
from loopscore.measures.grading import Grade
from loopscore.plan.case import Case, Run
from loopscore.plan.plan import Plan
from loopscore.records import ScoreRecord
from loopscore.results.ledger import Ledger
from loopscore.results.payments import Payment, bill_of, drop_guesses, judge_cost, payments
from loopscore.results.receipt import skills_of
from loopscore.results.rounds import skip_needless
from loopscore.results.rows import Result, Results, Spend, TaskInfo, TokenCounts, VariantInfo
from loopscore.results.staleness import why_stale
from loopscore.results.standing import Standing, passed, timed_out
from loopscore.store import Attempt


def results_of(
    ledger: Ledger, invocation: str | None = None, problems: Mapping[str, str] | None = None
) -> Results:
    """What `invocation` paid for is new. `problems` are errors that the store may lack."""
    plan = ledger.plan
    paid = _payments(ledger)
    of_variant, of_task = (
        {case.variant: case for case in plan.cases},
        {case.task: case for case in plan.cases},
    )
    results = Results(
        benchmark=plan.benchmark.name,
        description=plan.benchmark.file.description,
        options=plan.options,
        store=ledger.store,
        variants=[_variant_info(of_variant[name], plan) for name in plan.baselines],
        tasks=[TaskInfo(name, _bounds(case), _is_hard(case)) for name, case in of_task.items()],
        runs=_rows(ledger, invocation, problems or {}),
        against=plan.choices.against,
        rules=_rules(of_task.values()),
        notes=list(plan.benchmark.notes),
        spent=bill_of(paid),
        spent_now=bill_of([payment for payment in paid if invocation and payment.invocation == invocation]),
    )
    if stale := why_stale(results.runs):
        results.notes.append(f"{stale}.")
    if plan.choices.shard and plan.benchmark.file.options.stop_early:
        results.notes.append("stopEarly is ignored under --shard: it needs every result after each round.")
    drop_guesses(results.runs)
    skip_needless(results)
    return results


def _payments(ledger: Ledger) -> list[Payment]:
    distinct = {run.key: run for run in ledger.runs}.values()  # both sides of --against may share one
    attempts = ((run.case, attempt) for run in distinct for attempt in ledger.standing(run).attempts)
    return [payment for case, attempt in attempts for payment in payments(case, attempt).values()]


def _rows(ledger: Ledger, invocation: str | None, problems: Mapping[str, str]) -> list[Result]:
    """Case by case."""
    by_case = {(case.variant, case.task): list[Result]() for case in ledger.plan.cases}
    # A filter must not hide the errors of a variant whose other runs are shown.
    shown = {run.case.variant for run in ledger.runs if ledger.standing(run).counted}
    for run in ledger.runs:
        shows_errors = run.selected or (run.case.variant in shown and not ledger.plan.choices.shard)
        result = result_of(run, ledger.standing(run), problems.get(run.key), shows_errors=shows_errors)
        if result.attempt:
            result.dir = result.attempt.seen_from(ledger.store)
        if result.agent:
            result.reused = invocation is None or result.agent.workspace.invocation != invocation
            result.stale = ledger.stale_inputs(run)
        result.todays_fingerprint = ledger.todays_fingerprint(run)
        by_case[result.variant, result.task].append(result)
    return [result for each in by_case.values() for result in each]


def result_of(
    run: Run, standing: Standing, problem: str | None = None, *, shows_errors: bool = True
) -> Result:
    case, attempt = run.case, standing.counted
    row: dict[str, Any] = {"variant": case.variant, "task": case.task, "repeat": run.repeat}
    row |= {"key": run.key, "score_hash": case.score_hash}
    if attempt and (score := _score_of(attempt, case)):
        result = Result(**row, **_figures_of(case, attempt, score))
        result.outdated = not attempt.score(case.score_hash)
        result.passed_on_retry = not result.passed and any(_passes(each, case) for each in standing.retries)
        return result
    result = Result(**row, status="pending" if run.selected else "skipped")
    result.attempt = attempt or standing.latest
    result.agent = attempt.agent if attempt else None
    errors = result.attempt.errors if result.attempt else []
    if shows_errors and (problem or (errors and errors[-1].cause != "interrupt")):
        result.status, result.message = "error", problem or errors[-1].message
    return result


def _score_of(attempt: Attempt, case: Case) -> ScoreRecord | None:
    return attempt.score(case.score_hash) or attempt.score(case.first_score_hash)


def _passes(attempt: Attempt, case: Case) -> bool:
    score = _score_of(attempt, case)
    return bool(score and passed(attempt, score, case))


def _figures_of(case: Case, attempt: Attempt, score: ScoreRecord) -> dict[str, Any]:
    assert attempt.agent
    conversation, code, measures = attempt.agent.conversation, attempt.agent.code, score.measures
    pairs = [(planned.measure, each) for planned, each in zip(case.measures, measures, strict=True)]
    tokens = conversation.usage.tokens
    means = _means((m.type, each.value) for m, each in pairs if not m.rule and each.value is not None)
    checks = [each for m, each in pairs if m.is_check]
    cost = cost_of(conversation.usage, case.agent.settings, conversation.model)
    asked = [(each.hash, each.result.usage, each.result.model) for each in measures if each.result.usage]
    judged = Spend.of([judge_cost(case, *each) for each in asked])
    estimated = {"tokens": tokens.estimated, "cost": cost and cost.estimated, "judgeCost": judged.estimated}
    return {
        "status": "timeout" if timed_out(attempt, case) else conversation.status,
        "message": conversation.message,
        "passed": passed(attempt, score, case),
        "failed_measures": [each.name for each in measures if not each.passed],
        "rules": {each.name: None if each.value is None else bool(each.value) for m, each in pairs if m.rule},
        "check_results": {a.name: all(b.passed for b in checks if b.name == a.name) for a in checks},
        "failed_tests": sorted({name for m, each in pairs for name in m.failed_tests(each.result)}),
        "overall": fmean(means.values()) if means else None,
        "judge": means.get("judge"),
        "checks": means.get("shell"),
        "answer": Grade.mean([Grade.of(each.result) for each in measures if each.result.type == "answer"]),
        "seconds": min(conversation.seconds, case.timeout),
        "cost": cost.dollars if cost else None,
        "cost_source": cost.source if cost else None,
        "judge_cost": judged.dollars if judged.known and not judged.unknown else None,
        "lines": code.added + code.removed if code else None,
        "complexity": code.complexity if code else None,
        "tokens": TokenCounts(**vars(tokens), total=tokens.total),
        "tool_calls": conversation.tool_calls,
        "hosts": attempt.agent.hosts,
        "unconfined": attempt.agent.workspace.unconfined,
        "estimated": [name for name, is_estimate in estimated.items() if is_estimate],
        "attempt": attempt,
        "agent": attempt.agent,
        "measures": measures,
    }


def _means(values: Iterable[tuple[str, float]]) -> dict[str, float]:
    """For each type of measure. Overall is the mean of these."""
    by_type = defaultdict(list)
    for kind, value in values:
        by_type[kind].append(value)
    return {kind: fmean(group) for kind, group in by_type.items()}


def _bounds(case: Case) -> tuple[float, float] | None:
    if not (measures := [each.measure for each in case.measures if not each.measure.rule]):
        return None
    low, high = (fmean(_means((each.type, each.bounds[end]) for each in measures).values()) for end in (0, 1))
    return low, high


def _is_hard(case: Case) -> bool:
    return any(isinstance(each.measure, AnswerMeasure) and each.measure.hard for each in case.measures)


def _rules(cases: Iterable[Case]) -> list[RuleInfo]:
    """Tasks may each have their own rule of one name. It is required if any of those is."""
    found: dict[str, RuleInfo] = {}
    for rule in (rule for case in cases for each in case.measures if (rule := each.measure.rule)):
        first = found.setdefault(rule.name, rule)
        first.required, first.part = first.required or rule.required, first.part or rule.part
    return list(found.values())


def _variant_info(case: Case, plan: Plan) -> VariantInfo:
    settings, described = case.agent.settings, case.agent.described
    return VariantInfo(
        name=case.variant,
        agent=str(settings.type),
        cmd=case.agent.name,
        model=described.get("model"),
        baseline=plan.baselines[case.variant],
        mcp_servers=tuple(settings.mcp_servers),
        skills=skills_of(case),
        at_ref=case.variant in plan.at_ref,
    )
