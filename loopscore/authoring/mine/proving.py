"""Try commits, newest first, and keep those that hold and can be asked for fairly."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from loopscore import api
from loopscore.authoring.mine.describing import describe
from loopscore.authoring.mine.draft import Draft
from loopscore.authoring.mine.queries import interface_of, unfairness
from loopscore.authoring.mine.tasks import Candidate
from loopscore.errors import Interrupted
from loopscore.process import stopping
from loopscore.run.machine import Machine
from loopscore.run.verification import Proof
from loopscore.spec.models import Agent
from loopscore.text import listing

ROUNDS = 2
PATIENCE = 20  # commits in a row that are not proved
NO_REPORT = "The tests left no report, so code that exits before they run would pass. Name one with --junit."
NOTHING_PROVED = """\
The tests run in a clean checkout of each commit, where nothing is installed unless --prepare does it. They
must load that checkout's code: with an installed copy, the solution makes no difference."""


class Prover:
    """What it has kept can be had at any moment, so an interruption loses nothing."""

    def __init__(
        self, draft: Draft, writer: Agent | None, sandbox: str | None, say: Callable[[str], None]
    ) -> None:
        self._draft, self._writer, self._sandbox, self._say = draft, writer, sandbox, say
        self._kept: list[Candidate] = []
        self._running: deque[tuple[Candidate, Future[Proof]]] = deque()
        self.writer_failed = False

    def fair(self) -> list[Candidate]:
        return [candidate for candidate in self._kept if not unfairness(candidate)]

    def keep_finished(self, limit: int) -> None:
        """After an interruption: those that were proved while a newer one was still being tried."""
        for candidate, future in self._running:
            if future.done() and not future.exception() and future.result().verdict == "proved":
                self._keep(_with_findings(candidate, future.result()), limit)

    def prove(self, found: Iterable[Candidate], pool: ThreadPoolExecutor, jobs: int, limit: int) -> None:
        """Results are taken in order, so the choice does not depend on timing."""
        running = self._running
        misses: list[Proof] = []
        found, tried, unreported = iter(found), 0, False
        while True:
            if stopping.is_set():
                raise Interrupted
            room = len(running) < min(jobs, limit - len(self._kept), PATIENCE - len(misses))
            if room and (candidate := next(found, None)):
                if objection := candidate.objection or self._lasting_unfairness(candidate):
                    self._drop(candidate, objection)
                else:
                    self._say(f"trying   {candidate.commit.label}")
                    running.append((candidate, pool.submit(self._proof_of, candidate)))
                    tried += 1
            elif running:
                candidate, future = running.popleft()
                if (proof := future.result()).verdict == "proved":
                    self._keep(_with_findings(candidate, proof), limit)
                    misses.clear()
                    unreported |= not proof.must_pass
                else:
                    last_words = "".join(f"\n{'':18}{line[:120]}" for line in proof.output.splitlines()[-1:])
                    self._drop(candidate, proof.reason + last_words)
                    misses.append(proof)
            else:
                break
        if unreported:
            self._say(NO_REPORT)
        if len(misses) >= PATIENCE:
            advice = "Older ones may need another --prepare."
            self._say(f"Stopped, as {PATIENCE} commits in a row were not proved. {advice}")
        if misses and not self._kept:
            self._say(
                f"\nThe first that was tried: {misses[0].reason}\n{misses[0].output}\n\n{NOTHING_PROVED}"
            )
        elif not tried:
            self._say("No commit could be tried. If the tests have unusual names, give --test-files.")

    def reword(self, pool: ThreadPoolExecutor) -> None:
        writer, terse = self._writer, [each for each in self._kept if each.commit.terse]
        if not (writer and terse):
            return
        with api.opened(self._draft.load(terse), sandbox=self._sandbox) as plan, Machine.of(plan) as machine:
            if notice := machine.check_environment(plan.cases[0]):
                self._say(notice)
            replies = pool.map(lambda each: describe(plan, machine, writer, each), terse)
            for candidate, reply in zip(terse, replies, strict=True):
                self.writer_failed |= reply.failed
                if reply.text:
                    reworded = replace(
                        candidate, task=candidate.task | {"query": reply.text}, is_reworded=True
                    )
                    self._kept[self._kept.index(candidate)] = candidate = reworded
                self._say(
                    f"{'reworded' if reply.text else 'as it is'} {candidate.commit.label}: {reply.note}"
                )
                if reason := unfairness(candidate):
                    self._drop(candidate, reason)

    def _proof_of(self, candidate: Candidate) -> Proof:
        (proof,) = api.verify(self._draft.load([candidate]), rounds=ROUNDS, sandbox=self._sandbox)
        return proof

    def _lasting_unfairness(self, candidate: Candidate) -> str | None:
        """Of a task that will not be reworded."""
        return None if self._writer and candidate.commit.terse else unfairness(candidate)

    def _keep(self, candidate: Candidate, limit: int) -> None:
        if reason := self._lasting_unfairness(candidate):
            self._drop(candidate, reason)
            return
        self._kept.append(candidate)
        added = list(dict.fromkeys(each.what for each in interface_of(candidate)))
        remark = f"\n{'':18}the query now gives {listing(added)}" if added else ""
        self._say(f"proved   {candidate.commit.label} ({len(self._kept)} of {limit}){remark}")

    def _drop(self, candidate: Candidate, reason: str) -> None:
        self._say(f"dropped  {candidate.commit.label}: {reason}")


def _with_findings(candidate: Candidate, proof: Proof) -> Candidate:
    (check,) = candidate.task["measure"]
    if must_pass := proof.must_pass.get(check["name"]):
        check = check | {"mustPass": must_pass}
    return replace(candidate, task=candidate.task | {"measure": [check]}, requirements=proof.requirements)
