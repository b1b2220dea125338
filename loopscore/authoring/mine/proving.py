"""Try commits, newest first, and keep those that hold and can be asked for fairly."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from loopscore import api
from loopscore.authoring.mine.describing import describe
from loopscore.authoring.mine.draft import Draft
from loopscore.authoring.mine.queries import interface_of, unfairness
from loopscore.authoring.mine.tasks import Candidate
from loopscore.authoring.writing import present
from loopscore.errors import Interrupted
from loopscore.process import POLL_SECONDS, stopping, stopping_on_signals
from loopscore.run.machine import Machine
from loopscore.run.verification import Proof
from loopscore.spec.models import Agent
from loopscore.text import listing, one_line

ROUNDS = 2
PATIENCE = 20  # commits in a row that are not proved
UNDER_THE_SUBJECT = "\n" + " " * 18
NO_REPORT = "The tests left no report, so code that exits before they run would pass. Name one with --junit."
GAVE_UP = f"Stopped, as {PATIENCE} commits in a row were not proved. Older ones may need another --prepare."
NOTHING_PROVED = """\
The tests run in a clean checkout of each commit, where nothing is installed unless --prepare does it. They
must load that checkout's code: with an installed copy, the solution makes no difference. For Python with a
src folder, start --test with PYTHONPATH=src."""


@dataclass
class Prover:
    """What it has kept can be had at any moment, so an interruption loses nothing."""

    draft: Draft
    writer: Agent | None  # rewords terse messages
    limit: int
    jobs: int
    sandbox: str | None
    say: Callable[[str], None]
    was_interrupted: bool = False
    writer_failed: bool = False
    _kept: list[Candidate] = field(default_factory=list)
    _running: deque[tuple[Candidate, Future[Proof]]] = field(default_factory=deque)
    _misses: list[Proof] = field(default_factory=list)  # since the last that was proved

    def fair(self) -> list[Candidate]:
        return [candidate for candidate in self._kept if not unfairness(candidate)]

    def work(self, found: Iterator[Candidate]) -> None:
        with stopping_on_signals():
            try:
                with ThreadPoolExecutor(self.jobs) as pool:
                    self._prove(found, pool)
                    self._reword(pool)
            except Exception:
                # Ctrl-C also reaches git, whose failure would pass for bad input.
                if not stopping.is_set():
                    raise
            self.was_interrupted = stopping.is_set()
        # After an interruption, some may have been proved while a newer one was still being tried.
        for candidate, future in self._running:
            if not future.exception() and future.result().verdict == "proved":
                self._keep(candidate, future.result())

    def _prove(self, found: Iterator[Candidate], pool: ThreadPoolExecutor) -> None:
        """Results are taken in order, so the choice does not depend on timing."""
        self._start_more(found, pool)
        if not self._running:
            self.say("No commit is left to try. If the tests have unusual names, give --test-files.")
        while self._running:
            candidate, future = self._running.popleft()
            while not future.done():  # an endless wait would miss a Ctrl-C that comes just as it begins
                wait([future], POLL_SECONDS)
            proof = future.result()
            if proof.verdict == "proved":
                self._misses.clear()
                self._keep(candidate, proof)
            else:
                self._misses.append(proof)
                last_line = one_line(proof.output.rpartition("\n")[2], 120)
                self._tell("dropped", candidate, f": {proof.reason}", last_line)
            self._start_more(found, pool)
        if any("mustPass" not in each.task["measure"][0] for each in self._kept):
            self.say(NO_REPORT)
        if len(self._misses) >= PATIENCE:
            self.say(GAVE_UP)
        if self._misses and not self._kept:
            first = self._misses[0]
            self.say(f"\nThe first that was tried: {first.reason}\n{first.output}\n\n{NOTHING_PROVED}")

    def _start_more(self, found: Iterator[Candidate], pool: ThreadPoolExecutor) -> None:
        most = min(self.jobs, self.limit - len(self._kept), PATIENCE - len(self._misses))
        while not stopping.is_set() and len(self._running) < most and (candidate := next(found, None)):
            if objection := candidate.objection or self._lasting_unfairness(candidate):
                self._tell("dropped", candidate, f": {objection}")
            else:
                self._tell("trying", candidate)
                self._running.append((candidate, pool.submit(self._proof_of, candidate)))
        if stopping.is_set():
            raise Interrupted

    def _proof_of(self, candidate: Candidate) -> Proof:
        (proof,) = api.verify(self.draft.load([candidate]), rounds=ROUNDS, sandbox=self.sandbox)
        return proof

    def _keep(self, candidate: Candidate, proof: Proof) -> None:
        (check,) = candidate.task["measure"]
        check = check | present(mustPass=proof.must_pass.get(check["name"]))
        task = candidate.task | {"measure": [check]}
        candidate = replace(candidate, task=task, requirements=proof.requirements)
        if reason := self._lasting_unfairness(candidate):
            self._tell("dropped", candidate, f": {reason}")
            return
        self._kept.append(candidate)
        added = list(dict.fromkeys(each.what for each in interface_of(candidate)))
        remark = f"the query now gives {listing(added)}" if added else ""
        self._tell("proved", candidate, f" ({len(self._kept)} of {self.limit})", remark)

    def _lasting_unfairness(self, candidate: Candidate) -> str | None:
        """Of a task that will not be reworded."""
        return None if self.writer and candidate.commit.terse else unfairness(candidate)

    def _reword(self, pool: ThreadPoolExecutor) -> None:
        writer, terse = self.writer, [each for each in self._kept if each.commit.terse]
        if not (writer and terse):
            return
        with api.opened(self.draft.load(terse), sandbox=self.sandbox) as plan, Machine.of(plan) as machine:
            if notice := machine.check_environment(plan.cases[0]):
                self.say(notice)
            replies = pool.map(lambda each: describe(plan, machine, writer, each), terse)
            for candidate, reply in zip(terse, replies, strict=True):
                self.writer_failed |= reply.failed
                self._tell("reworded" if reply.text else "as it is", candidate, f": {reply.note}")
                place = self._kept.index(candidate)
                if reply.text:
                    task = candidate.task | {"query": reply.text}
                    self._kept[place] = replace(candidate, task=task, is_reworded=True)
                if reason := unfairness(self._kept[place]):
                    self._tell("dropped", candidate, f": {reason}")

    def _tell(self, outcome: str, candidate: Candidate, ending: str = "", remark: str = "") -> None:
        line = f"{outcome:8} {candidate.commit.label}{ending}"
        self.say(line + UNDER_THE_SUBJECT + remark if remark else line)
