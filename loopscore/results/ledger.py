"""A plan's runs as the store has them: which attempt each one stands on, and what has been asked of it."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from loopscore.agents.job import AgentSetup
from loopscore.agents.replay import ReplayingStore
from loopscore.plan.case import Case, Run
from loopscore.plan.plan import Plan
from loopscore.records import Reason, Request
from loopscore.results.payments import cramped_by_cost, had_too_little
from loopscore.results.sharing import Shelf, best_loan, folded, stored_fingerprints
from loopscore.results.staleness import untracked_in_0_3, what_changed
from loopscore.results.standing import Standing, passed, stand
from loopscore.results.timing import Ageing
from loopscore.results.upgrading import Upgrade, is_of_0_3
from loopscore.store import UNSTARTED, Attempt, Store, key_of, unique_name


@dataclass(frozen=True, slots=True)
class Work:
    """The attempt that a run's tasks are about."""

    run: Run
    attempt: Attempt | None  # None: a new one
    reason: Reason | None = None  # why its agent has to start, if it does

    @property
    def is_done(self) -> bool:
        return bool(self.attempt and self.attempt.score(self.run.case.score_hash))

    def is_same_as(self, other: "Work") -> bool:
        ours, theirs = ((work.reason, work.attempt and work.attempt.name) for work in (self, other))
        return ours == theirs


class Ledger:
    def __init__(self, plan: Plan, version_of: Callable[[AgentSetup], str | None] = lambda _: None) -> None:
        """`version_of` gives a CLI's installed version, and is only asked for --rerun stale."""
        self.plan, self.store, self._version_of = plan, ReplayingStore(plan.benchmark.results), version_of
        self.resumed = False  # whether a redo that was cut short is being taken up
        self._attempts: dict[str, list[Attempt]] = {}
        self._standings: dict[str, Standing] = {}
        self._fresh: dict[str, str] = {}  # by run: the name of the request that its attempt must follow
        self._failed: dict[str, str] = {}
        self._limits: dict[str, float] = {}
        self._cramped: dict[str, float] = {}
        self.ageing = Ageing(plan, lambda: ((run, self.standing(run).counted) for run in self.runs))
        self._last_name = ""
        self._only: str | None = None
        self._shelf = Shelf(self.store)
        self._lenders = {store.name: Shelf(store) for store in self.store.others()}
        for name, request in self.store.requests().items():
            self._adopt(name, request)
        self._unsaved, self._unsaved_name = Request(), ""
        self._stored_under = functools.cache(Case.stored_under)
        shelves = [self._shelf, *self._lenders.values()]
        self.fingerprints = stored_fingerprints(plan.cases, shelves)
        for case, stored in self.fingerprints.items():
            noted = self._shelf.decided.aliases.get(case.fingerprint, case.fingerprint)
            if stored != noted and not case.former.untracked:
                self._unsaved.aliases[case.fingerprint] = stored
        self._upgrade = Upgrade(shelves, self._unsaved.aliases)
        self._stale_fingerprints = {case: self._upgrade.stale_fingerprint(case) for case in plan.cases}
        self._place_runs()
        self._cramped = cramped_by_cost(self.runs, self._own)
        if self._cramped:
            self._standings.clear()
        self._unsaved.limits = self._raised_limits()
        self._adopt("", self._unsaved)
        # Loans have brought their lenders' marks, or stale runs no longer count.
        if self._unsaved.rechecked or self._unsaved.limits:
            self._place_runs()

    def new_name(self) -> str:
        """For a request or an attempt, which has to sort behind all those that came before it."""
        self._last_name = unique_name(after=self._last_name)
        return self._last_name

    def only(self, run: Run) -> None:
        """Leave the other runs out of whatever is asked for."""
        self._only = run.label
        self._place_runs()

    def ask(self, *, resume: bool = True) -> None:
        """Take on what --fresh or --rerun asks for, resuming one that was cut short."""
        choices, request = self.plan.choices, self._unsaved
        if choices.fresh:
            request.fresh = self._not_yet_asked(self.selected, self._fresh if resume else {})
        elif choices.rerun == "failed":
            request.failed = self._not_yet_asked(list(filter(self._is_failing, self.selected)), self._failed)
        elif choices.rerun == "checks":
            request.rechecked |= dict.fromkeys((run.key for run in self.selected), self.new_name())
            self._place_runs()
        self._unsaved_name = self.new_name()
        self._adopt(self._unsaved_name, request)

    def save(self) -> None:
        """Store what has been asked for and borrowed, so that later invocations count the same attempts."""
        request, self._unsaved = self._unsaved, Request()
        if request != self._unsaved:
            self.store.add_request(self._unsaved_name or self.new_name(), request)
        self._shelf.decided = folded([self._shelf.decided, request])
        self._unsaved_name = ""

    def standing(self, run: Run) -> Standing:
        found = self._standings.get(run.key)
        if found is None:
            found = self._standings[run.key] = self._stand(run)
        return found

    def work(self, run: Run) -> Work:
        standing = self.standing(run)
        if standing.counted is None:
            unstarted = standing.latest if standing.latest and UNSTARTED in standing.latest.files else None
            is_stale = standing.owed == "new" and run.label in self._outdated
            return Work(run, unstarted, "stale" if is_stale else standing.owed)
        is_too_old = self.plan.choices.rerun == "stale" and self.ageing.is_too_old(run, standing.counted)
        if is_too_old or self._is_stale(run, standing.counted):
            return Work(run, None, "stale")
        for attempt in standing.finished:
            if not attempt.score(run.case.score_hash):
                return Work(run, attempt)
        is_asked_again = standing.finished[-1].name < self._failed.get(run.key, "")
        if self.plan.choices.rerun == "failed" and is_asked_again and self._is_failing(run):
            return Work(run, None, "failed")
        return Work(run, standing.counted)

    def fresh_since(self, run: Run) -> str:
        """Attempts with an earlier name no longer count."""
        return self._fresh.get(run.key, "")

    def lenders_of(self, run: Run) -> list[Store]:
        """The other stores that have this run, or have begun it."""
        if self.fresh_since(run) and self.plan.choices.rerun != "stale":
            return []
        return [shelf.store for shelf in self._lenders.values() if run.key in shelf.keys]

    def refresh(self, run: Run, *, others: bool = False) -> None:
        """Forget what was read of a run, for other invocations and this one's stages may have added to it."""
        for store in self.store.others() if others else ():
            if store.has(run.key):
                if store.name not in self._lenders:
                    self._lenders[store.name] = Shelf(store)
                self._lenders[store.name].keys.add(run.key)
        self._attempts.pop(run.key, None)
        self._standings.pop(run.key, None)
        self.ageing.is_current = False

    def _place_runs(self) -> None:
        self._outdated: dict[
            str, Case
        ] = {}  # by label: today's case, for a run that 0.3 made without an input
        self.runs = list(map(self._placed, self.plan.runs))
        # A run that both sides of --against share is selected once, under today's name.
        chosen, at_ref = [run for run in self.runs if run.selected], self.plan.at_ref
        todays = {(run.key, run.case.score_hash) for run in chosen if run.case.variant not in at_ref}
        self.selected = [
            r for r in chosen if r.case.variant not in at_ref or (r.key, r.case.score_hash) not in todays
        ]

    def _placed(self, planned: Run) -> Run:
        """With the fingerprint and the measures' hashes that it has in the store."""
        case, selected = planned.case, planned.selected and self._only in (None, planned.label)

        def under(stored: str) -> Run:
            key = key_of(stored, planned.repeat)
            recheck = self._unsaved.rechecked.get(key, self._shelf.recheck_of(key))
            run = Run(self._stored_under(case, stored, recheck), planned.repeat, selected)
            if as_before := self._upgrade.measures_as_before(case, self.standing(run).attempts):
                return replace(run, case=self._stored_under(case, stored, recheck, as_before))
            return run

        run, former = under(self.fingerprints[case]), self._stale_fingerprints[case]
        if not former or not is_of_0_3(self.standing(old := under(former)).counted):
            return run
        self._upgrade.note(case.fingerprint, former)
        if self.standing(run).attempts or self.fresh_since(run):
            return run
        self._outdated[run.label] = case
        # New attempts are only ever stored under a fingerprint that covers all that they were given.
        is_redone = self.plan.choices.fresh or self.plan.choices.rerun == "stale"
        return run if selected and is_redone else old

    def stale_inputs(self, run: Run) -> list[str]:
        """What it has today that its stored attempt may not have had."""
        counted, case = self.standing(run).counted, self._outdated.get(run.label)
        is_outdated = case and (not counted or is_of_0_3(counted))
        untracked = [untracked_in_0_3(name) for name in run.case.former.untracked] if is_outdated else []
        if not counted:
            return untracked
        return [*untracked, *what_changed(run.case, counted, self._newest_programs[run.case])]

    def todays_fingerprint(self, run: Run) -> str:
        return self._outdated.get(run.label, run.case).fingerprint

    @functools.cached_property
    def _newest_programs(self) -> dict[Case, dict[str, str]]:
        """These stand in for programs that this machine lacks, as when it only reports."""
        counted = ((run.case, self.standing(run).counted) for run in self.runs)
        made = [
            (each.name, case, each.agent.workspace.programs) for case, each in counted if each and each.agent
        ]
        newest = {
            name: version
            for _, _, programs in sorted(made, key=lambda x: x[0])
            for name, version in programs.items()
        }
        return defaultdict(
            dict, {case: {name: newest[name] for name in programs} for _, case, programs in made}
        )

    def _adopt(self, name: str, request: Request) -> None:
        self._last_name = max(self._last_name, name)
        self._fresh |= dict.fromkeys(request.fresh, name)
        self._failed |= dict.fromkeys(request.failed, name)
        for stored, limit in request.limits.items():
            self._limits[stored] = max(limit, self._limits.get(stored, 0))
        if request.fresh or request.limits:
            self._standings.clear()

    def _own(self, key: str) -> list[Attempt]:
        if key not in self._attempts:
            self._attempts[key] = self.store.attempts(key)
        return self._attempts[key]

    def _stand(self, run: Run) -> Standing:
        key, since = run.key, self.fresh_since(run)
        least_limit = min(self._limits.get(run.case.fingerprint, 0), run.case.timeout)
        pinned = self._unsaved.borrowed.get(key) or self._shelf.decided.borrowed.get(key)
        loan = self.store.beside(pinned[0]).attempt(key, pinned[1]) if pinned else None
        is_outgrown = functools.partial(had_too_little, run.case, self._cramped)
        standing = stand(self._own(key), loan, since, least_limit, is_outgrown)
        lenders, counted = self.lenders_of(run), standing.counted
        if lenders and (self._is_stale(run, counted) if counted else not since):
            loan = best_loan(lenders, key, least_limit)
            if loan and not self._is_stale(run, loan):
                self._borrow(loan)
                standing = stand(self._own(key), loan, since, least_limit, is_outgrown)
        self._last_name = max([self._last_name, *(attempt.name for attempt in standing.attempts)])
        return standing

    def _borrow(self, loan: Attempt) -> None:
        """A loan is written down, so that a later --fresh of the lender changes nothing here."""
        self._unsaved.borrowed[loan.key] = (loan.store.name, loan.name)
        lender = self._lenders.get(loan.store.name)
        if lender and (recheck := lender.recheck_of(loan.key)):
            self._unsaved.rechecked.setdefault(loan.key, recheck)

    def _is_stale(self, run: Run, attempt: Attempt) -> bool:
        if run.case.has_other_images(attempt):
            return True
        if self.plan.choices.rerun != "stale" or not attempt.agent:
            return False
        if what_changed(run.case, attempt, {}):
            return True
        if not attempt.agent.version:
            return False
        return self._version_of(run.case.agent) not in (None, attempt.agent.version)

    def _is_failing(self, run: Run) -> bool:
        if self.todays_fingerprint(run) != run.case.fingerprint:
            return False  # a retry would be stored under the key of 0.3
        scores = [(attempt, attempt.score(run.case.score_hash)) for attempt in self.standing(run).finished]
        return bool(scores) and not any(score and passed(each, score, run.case) for each, score in scores)

    def _not_yet_asked(self, runs: Sequence[Run], asked: dict[str, str]) -> list[str]:
        def came_to_an_end(attempt: Attempt) -> bool:
            failed = not attempt.agent and any(error.cause != "interrupt" for error in attempt.errors)
            return attempt.name > asked[attempt.key] and (failed or attempt.last_score is not None)

        keys = [run.key for run in runs]
        unfinished = {
            asked[key] for key in keys if key in asked and not any(map(came_to_an_end, self._own(key)))
        }
        self.resumed = bool(unfinished)
        return [key for key in keys if asked.get(key) not in unfinished]

    def _raised_limits(self) -> dict[str, float]:
        """A variant that timed out is redone wherever its limit rose; redoing only timeouts flatters it."""
        cramped: dict[str, dict[str, float]] = {}
        hung = set()
        for run in self.runs:
            counted, limit = self.standing(run).counted, run.case.timeout
            if counted and counted.agent and counted.agent.limit < limit:
                cramped.setdefault(run.case.variant, {})[run.case.fingerprint] = limit
                if (
                    counted.agent.conversation.status == "timeout"
                    and not counted.agent.conversation.overspent
                ):
                    hung.add(run.case.variant)
        return {stored: limit for variant in hung for stored, limit in cramped[variant].items()}
