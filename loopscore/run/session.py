"""One invocation of `run`: hand doit the runs, in as many passes as retries and rounds take, and report."""

import contextlib
import time
from collections import Counter
from typing import Any

from loopscore.agents.cost import Cost
from loopscore.agents.faults import DOUBTFUL
from loopscore.environments.scratch import Scratch, sweep
from loopscore.errors import DONE, INCOMPLETE, INTERRUPTED, BadInput
from loopscore.plan.case import Run
from loopscore.process import POLL_SECONDS, stopping
from loopscore.records import Reason, Stage
from loopscore.results.collection import results_of
from loopscore.results.gate import concluded
from loopscore.results.ledger import Ledger, Work
from loopscore.results.models import Summary
from loopscore.results.payments import payments
from loopscore.results.rows import Spend
from loopscore.results.standing import passed
from loopscore.results.wanted import has_stopped_early, wanted
from loopscore.run import graph, outages, preflight
from loopscore.run.backoff import PASSING, TRIES, Backoff
from loopscore.run.budget import Budget, Payer, Tab
from loopscore.run.chain import Chain
from loopscore.run.machine import Machine
from loopscore.run.progress import Progress
from loopscore.run.stages import Assignment
from loopscore.store import AGENT, UNSTARTED, Attempt, Store, unique_name
from loopscore.text import plural
from loopscore.views.files import write_reports


class Session:
    def __init__(self, ledger: Ledger, machine: Machine, chain_type: type[Chain] = Chain) -> None:
        self._ledger, self._plan, self._machine, self._chain_type = ledger, ledger.plan, machine, chain_type
        self._invocation = self._plan.choices.invocation or unique_name()
        self._budget, self._backoff, self._progress = Budget(self._plan.max_cost), Backoff(), Progress()
        self._last_stage: Stage | None = None  # where a single task was asked for
        self._chains: dict[str, Chain | None] = {}  # those under way, by run; None where one was turned away
        self._tries: Counter[str] = Counter()
        self._elsewhere: list[tuple[Store, Run]] = []  # under way in another invocation
        self._given_up: set[str] = set()
        self._problems: dict[
            str, str
        ] = {}  # by run: its error, which a full disk may have kept from the store
        self._unstored: list[tuple[Attempt, Cost | None]] = []  # paid for, while the store was full
        self._summary: Summary | None = None

    def run(self) -> Summary:
        ledger = self._ledger
        self._narrow_to_target()
        ledger.ask(resume=not has_stopped_early(ledger))
        to_do = self._to_do(rounds=False)
        notice = preflight.check(self._machine, ledger, to_do)
        ledger.save()
        sweep()
        self._learn_costs()
        with self._progress.showing(len(to_do), sum(ledger.work(run).is_done for run in ledger.selected)):
            if ledger.resumed:
                self._progress.say("Resuming a redo that was cut short. The runs that it finished are kept.")
            if notice:
                self._progress.say(notice)
            self._pass()
            while not stopping.is_set() and self._to_do():
                self._pass()
        return self._summary or self._summarize()

    def _pass(self) -> None:
        ledger = self._ledger
        self._wait_for_others()
        for run in ledger.selected:
            self._close_open_attempts(run)
        length = graph.STAGES.index(self._last_stage or "score") + 1
        chains = [graph.nodes_of(work, ledger.store, ledger.new_name)[:length] for work in self._batch()]
        self._chains.clear()
        graph.execute(
            chains, self._perform, None if self._last_stage else self._report, ledger.store, self._plan.jobs
        )

    def _batch(self, *, rounds: bool = True) -> list[Work]:
        runs = (
            self._ledger.selected if self._last_stage else wanted(self._ledger, self._given_up, rounds=rounds)
        )
        return list(map(self._ledger.work, runs))

    def _to_do(self, *, rounds: bool = True) -> list[Work]:
        works = (work for work in self._batch(rounds=rounds) if work.run.key not in self._given_up)
        return [work for work in works if not self._is_made(work)]

    def _is_made(self, work: Work) -> bool:
        return graph.is_up_to_date(work, self._last_stage or "score")

    def _narrow_to_target(self) -> None:
        ledger, target = self._ledger, self._plan.choices.target
        if target in (None, graph.report_name(ledger.store)):
            return
        for run in ledger.selected:
            if target in (names := graph.names_of(run, ledger.store)):
                ledger.only(run)
                self._last_stage = graph.STAGES[names.index(target)]
                return
        raise BadInput(f'no task "{target}"; `loopscore plan --tasks` lists them, given the same options')

    def _learn_costs(self) -> None:
        for run in self._ledger.runs if self._plan.max_cost is not None else ():
            for attempt in self._ledger.standing(run).attempts:
                paid = payments(run.case, attempt).values() if attempt.agent else ()
                self._budget.learn(((run.case.variant, each.role), each.cost) for each in paid)

    def _perform(self, node: graph.Node) -> None:
        """The action of each of a run's tasks. The first claims the run, and the last lets go of it."""
        run = node.work.run
        if run.label not in self._chains:
            self._chains[run.label] = self._claim(node.work, node.attempt.again())
        if not (chain := self._chains[run.label]):
            return
        if node.stage != "score" or self._may_judge(chain):
            chain.perform(node.stage)
        if node.stage == (self._last_stage or "score"):
            with chain.cleanup:
                if node.stage == "workspace" and not chain.error:
                    chain.attempt.write(UNSTARTED, b"")
            del self._chains[run.label]

    def _chain(
        self, run: Run, attempt: Attempt, reason: Reason | None, invocation: str | None, **more: Any
    ) -> Chain:
        assignment = Assignment(
            run.case, run.repeat, attempt, reason, self._plan.sampling, invocation, **more
        )
        return self._chain_type(self._machine, assignment)

    def _scores(self, run: Run, attempt: Attempt) -> bool:
        chain = self._chain(run, attempt, None, self._invocation)
        with chain.cleanup:
            chain.perform("score")
        return chain.scored

    def _claim(self, work: Work, attempt: Attempt) -> Chain | None:
        """A chain, if the work may start. Its `cleanup` gives back the lock and the budget."""
        run = work.run
        if run.key in self._given_up:
            return None
        agents, judges = [run.case.agent] if work.reason else [], run.case.judges_needed(work.attempt)
        payers = [(run.case.variant, role) for role, due in (("agent", agents), ("judge", judges)) if due]
        if not all(map(self._backoff.wait_for, agents or judges)) or not self._budget.admit(payers):
            self._given_up.add(run.key)
            return None
        with contextlib.ExitStack() as refund:
            refund.callback(self._budget.settle, payers, [], ())
            # A back-off may have begun while it waited for the budget.
            if stopping.is_set() or not all(map(self._backoff.wait_for, agents or judges)):
                self._given_up.add(run.key)
                return None
            if not (held := self._lock(run)):
                return None
            with held:
                now = self._ledger.work(run)
                if not now.is_same_as(work) or self._is_made(now) or self._is_blocked(run):
                    return None  # another invocation got here first; the next pass looks again
                own_doing = outages.is_own_doing(self._ledger, now, self._invocation, self._scores)
                tab, is_capped = (
                    self._budget.open_tab((run.case.variant, "agent")),
                    self._budget.cap is not None,
                )
                chain = self._chain(
                    run,
                    attempt,
                    work.reason,
                    self._invocation,
                    teller=tab,
                    is_capped=is_capped,
                    is_own_doing=own_doing,
                )
                chain.cleanup.push(held.pop_all())
            refund.pop_all()
        earlier = set(payments(run.case, now.attempt)) if now.attempt else set()
        chain.cleanup.callback(self._settle, run, chain, payers, tab, earlier, time.monotonic())
        self._progress.started()
        return chain

    def _lock(self, run: Run) -> contextlib.ExitStack | None:
        """Holds a run here and in any benchmark that may lend it, and reads it anew."""
        ledger = self._ledger
        with contextlib.ExitStack() as held:
            try:
                if not self._hold(ledger.store, run, held):
                    return None
                ledger.refresh(run, others=True)
                if not all(self._hold(store, run, held) for store in ledger.lenders_of(run)):
                    return None
            except OSError as error:
                self._give_up(run, f"cannot write to the store: {error}")
                return None
            return held.pop_all()

    def _hold(self, store: Store, run: Run, held: contextlib.ExitStack) -> bool:
        if lock := store.lock(run.key):
            held.enter_context(lock)
        else:
            self._elsewhere.append((store, run))
        return lock is not None

    def _give_up(self, run: Run, problem: str | None) -> None:
        self._given_up.add(run.key)
        if problem:
            self._problems[run.key] = problem

    def _may_judge(self, chain: Chain) -> bool:
        if chain.error:
            return False
        if chain.assignment.reason:
            self._backoff.succeeded(chain.case.agent)
        return all(map(self._backoff.wait_for, chain.case.judges_needed(chain.attempt)))

    def _settle(
        self, run: Run, chain: Chain, payers: list[Payer], tab: Tab, earlier: set[str], started: float
    ) -> None:
        """Take note of how a chain ended, and of what it cost."""
        self._ledger.refresh(run)
        attempts = (each for each in self._ledger.standing(run).attempts if each.name == chain.attempt.name)
        attempt, error = next(attempts, chain.attempt.again()), chain.error
        new = (payment for name, payment in payments(run.case, attempt).items() if name not in earlier)
        paid: list[tuple[Payer, Cost | None]] = [
            ((run.case.variant, payment.role), payment.cost) for payment in new
        ]
        is_stored = any(role == "agent" for (_, role), _ in paid)
        if tab.has_run and error and not is_stored and (error.usage or error.cause == "other"):
            self._unstored.append((attempt, tab.cost))
            paid.append((tab.payer, tab.cost))
            self._budget.learn(paid)
        if error and chain.at_fault:
            self._backoff.failed(chain.at_fault, error.cause, error.message, started)
        whole = [
            (payer, cost) for payer, cost in paid if chain.scored or (payer[1] == "agent" and attempt.agent)
        ]
        self._budget.settle(payers, paid, whole, tab)
        self._tries[run.key] += 1
        worth_retrying = error and error.cause in (*PASSING, "interrupt") and not stopping.is_set()
        is_doubtful = error and error.cause in DOUBTFUL and error.stage == "score" and not error.measure
        again = bool(worth_retrying and self._tries[run.key] < TRIES and not self._budget.closed)
        again |= bool(is_doubtful and self._tries[run.key] == 1)
        if chain.scored and attempt.score(run.case.score_hash):
            self._tries[run.key] = 0
            for judge in run.case.judges.values():
                self._backoff.succeeded(judge)
        elif not again:
            self._give_up(run, error.message if error and error.cause != "interrupt" else None)
        line = f"{run.label}: {_outcome(chain, attempt)}"
        self._progress.ended(
            f"{line} (to be retried)" if again else line, [cost for _, cost in paid], for_good=not again
        )

    def _wait_for_others(self) -> None:
        if runs := {run.key for _, run in self._elsewhere}:
            self._progress.say(f"Waiting for {plural(len(runs), 'run')} that another invocation has started.")
        while self._elsewhere and not stopping.is_set():
            store, run = self._elsewhere[-1]
            if held := store.lock(run.key):
                held.close()
                self._ledger.refresh(self._elsewhere.pop()[1])
            else:
                stopping.wait(POLL_SECONDS)

    def _close_open_attempts(self, run: Run) -> None:
        """Finish off what a killed invocation left, keeping the work of any agent that had exited."""
        if run.key in self._given_up or not self._open_attempts(run) or not (held := self._lock(run)):
            return
        problem = None
        with held:
            for attempt in self._open_attempts(run):
                killed = attempt.workspace
                chain = self._chain(run, attempt, None, killed.invocation if killed else None)
                chain.salvage()
                if chain.error and chain.error.cause != "interrupt":
                    problem = chain.error.message
            self._ledger.refresh(run)
        if self._is_blocked(run):
            self._give_up(run, problem)

    def _open_attempts(self, run: Run) -> list[Attempt]:
        standing = self._ledger.standing(run)
        lenders = () if standing.counted else self._ledger.lenders_of(run)
        attempts = [*standing.attempts, *(each for store in lenders for each in store.attempts(run.key))]
        return list({each.name: each for each in attempts if _is_open(each)}.values())

    def _is_blocked(self, run: Run) -> bool:
        """Work that could not be stored yet is not paid for again, unless a later --fresh asks for that."""
        return any(attempt.name > self._ledger.fresh_since(run) for attempt in self._open_attempts(run))

    def _report(self) -> None:
        self._ledger.save()
        self._summary = self._summarize()
        write_reports(self._ledger.store, self._summary)

    def _summarize(self) -> Summary:
        ledger = self._ledger
        results = results_of(ledger, self._invocation, self._problems)
        unstored = Spend.of([cost for attempt, cost in self._unstored if not attempt.again().agent])
        results.spent.agents += unstored
        results.spent_now.agents += unstored
        notes = filter(None, (self._budget.closed, *self._backoff.halted.values()))
        results.notes += map(self._machine.secrets.redact_text, notes)
        works = list(map(ledger.work, ledger.selected))
        # No status shows these, since an earlier attempt counts.
        undone = [work.run for work in works if work.reason in ("failed", "stale")]
        if undone:
            problem = next(filter(None, (self._problems.get(run.key) for run in undone)), None)
            results.notes.append(
                f"--rerun left {plural(len(undone), 'run')} undone" + (f": {problem}" if problem else ".")
            )
        summary = concluded(ledger, results)
        if self._last_stage:
            summary.folder, summary.exit_code = None, DONE if all(map(self._is_made, works)) else INCOMPLETE
        elif undone and summary.exit_code == DONE:
            summary.exit_code = INCOMPLETE
        if stopping.is_set():
            summary.exit_code = INTERRUPTED
        return summary


def _is_open(attempt: Attempt) -> bool:
    if attempt.agent or not attempt.folder.exists() or AGENT in attempt.files or UNSTARTED in attempt.files:
        return False
    return not attempt.errors or Scratch.is_kept(attempt.name)


def _outcome(chain: Chain, attempt: Attempt) -> str:
    if chain.error:
        first_line = chain.error.message.partition("\n")[0][:200]
        return first_line if chain.error.cause == "interrupt" else f"error: {first_line}"
    if not (attempt.agent and (score := attempt.score(chain.case.score_hash))):
        return "not scored yet" if attempt.agent else "prepared"
    conversation = attempt.agent.conversation
    verdict = "passed" if passed(attempt, score, chain.case) else "failed"
    how = verdict if conversation.status == "completed" else conversation.status
    return f"{how} in {conversation.seconds:.1f} s" if chain.assignment.reason else f"{how}, scored again"
