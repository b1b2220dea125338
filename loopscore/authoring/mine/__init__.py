"""`loopscore mine`: a benchmark of proved tasks from a repository's history."""

import contextlib
import shlex
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loopscore import api
from loopscore.agents import ADAPTERS
from loopscore.authoring.mine.describing import describe, describer
from loopscore.authoring.mine.history import commits
from loopscore.authoring.mine.paths import STEERING
from loopscore.authoring.mine.tasks import Candidate, Suite, candidates
from loopscore.authoring.mine.variants import current
from loopscore.authoring.writing import origin_of, write_benchmark
from loopscore.errors import BadInput, Interrupted
from loopscore.git import Repository
from loopscore.process import stopping, stopping_on_signals
from loopscore.run.machine import Machine
from loopscore.run.verification import Proof
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.discovery import name_of
from loopscore.spec.models import DEFAULT_PARALLEL, Agent
from loopscore.text import plural

Say = Callable[[str], None]
ROUNDS = 2
PATIENCE = 20  # commits in a row that are not proved
HEADER = "Written by `loopscore mine`. Each task failed untouched and passed with its solution, twice."
NOTHING_PROVED = """\
The tests run in a clean checkout of each commit, where nothing is installed unless --prepare does it. They
must load that checkout's code: with an installed copy, the solution makes no difference."""


@dataclass(frozen=True)
class Draft:
    """The benchmark, but for its tasks."""

    document: dict[str, Any]
    output: Path

    def with_tasks(self, chosen: Sequence[Candidate]) -> dict[str, Any]:
        return self.document | {"tasks": [candidate.task for candidate in chosen]}

    def load(self, chosen: Sequence[Candidate]) -> Benchmark:
        return api.load(self.with_tasks(chosen), name=name_of(self.output), folder=self.output.parent)

    def prove(self, candidate: Candidate) -> Proof:
        (proof,) = api.verify(self.load([candidate]), rounds=ROUNDS)
        return proof


def mine(
    repo: str,
    *,
    test: str,
    output: Path,
    prepare: Sequence[str],
    test_files: Sequence[str],
    timeout: int | None,
    since: str | None,
    limit: int,
    describe_with: str | None,
    agent: str,
    model: str | None,
    jobs: int | None,
    say: Say,
) -> int:
    """Write the benchmark file. Returns the exit code."""
    if not test.strip():
        raise BadInput("--test needs the command that runs the repository's tests")
    writer = describer(describe_with) if describe_with is not None else None
    repository = _whole_repository(repo)
    history, suite = commits(repository, since), Suite.of(test, timeout, test_files)
    _check_output(output)
    today, notes = current(repository, ADAPTERS[agent], suite.files, output.resolve().parent)
    defaults = {
        "agent": {"type": agent} | ({"model": model} if model else {}),
        "setup": {"remove": STEERING.globs()},
        **({"commands": {"prepare": list(prepare)}} if prepare else {}),
        "query": "Make the following change in this repository.\n",
    }
    question = "Do the repository's instruction files help?"
    draft = Draft(
        {"description": question, "variantDefaults": defaults, "variants": [{"name": "none"}, today]}, output
    )
    found = candidates(history, suite, origin_of(repository, output))
    say(f"Looking for changes to both source and tests in {plural(len(history), 'commit')}, newest first.")
    if (repository.common_dir / "shallow").exists():
        say("The clone is shallow; `git fetch --unshallow` would bring more.")
    described: list[str] = []
    failed = False
    with _workers(jobs := jobs or DEFAULT_PARALLEL) as pool:
        kept = _proved(found if writer else map(_if_it_asks, found), draft, pool, jobs, limit, say)
        if writer and kept:
            kept, described, failed = _described(kept, draft, pool, writer, say)
    if not kept:
        say("No task, so nothing was written.")
        return 1
    credit = [f"An agent wrote the query of {name}." for name in described]
    write_benchmark(draft.with_tasks(kept), output, "\n".join([HEADER, *notes, *credit]))
    say("\n".join([f"\nWrote {output}: {plural(len(kept), 'proved task')}.", *notes]))
    if terse := sum(candidate.commit.terse for candidate in kept) - len(described):
        say(f"{plural(terse, 'task')} with a terse query: check that it says what the tests expect.")
    say(f"Next: loopscore plan {shlex.quote(str(output))}")
    return int(failed)


@contextlib.contextmanager
def _workers(jobs: int) -> Iterator[ThreadPoolExecutor]:
    with stopping_on_signals():
        try:
            with ThreadPoolExecutor(jobs) as pool:
                yield pool
        finally:
            # Ctrl-C also reaches git, whose failure would pass for bad input.
            if stopping.is_set():
                raise Interrupted


def _whole_repository(repo: str) -> Repository:
    repository = Repository.at(repo, Path.cwd())
    if repository.checkout and Path(repo).expanduser().resolve() != repository.checkout:
        raise BadInput(
            f'"{repo}" is inside a repository; name its top, {repository.checkout}, and cd in --test'
        )
    return repository


def _check_output(output: Path) -> None:
    if output.exists() or output.is_symlink():
        raise BadInput(f"{output} exists; delete it, or choose another name with -o")
    if output.name.startswith("."):
        raise BadInput(f"-o {output}: a benchmark is named by its file, which cannot start with a dot")
    write_benchmark({}, output, "")
    output.unlink()


def _if_it_asks(candidate: Candidate) -> Candidate:
    if candidate.objection or not candidate.commit.vague:
        return candidate
    return replace(candidate, objection="its message does not say what to do (--describe-with would)")


def _proved(
    found: Iterable[Candidate], draft: Draft, pool: ThreadPoolExecutor, jobs: int, limit: int, say: Say
) -> list[Candidate]:
    """The newest that hold. Results are taken in order, so the choice does not depend on timing."""
    kept: list[Candidate] = []
    running: deque[tuple[Candidate, Future[Proof]]] = deque()
    misses: list[Proof] = []
    found = iter(found)
    while True:
        if stopping.is_set():
            raise Interrupted
        room = len(running) < min(jobs, limit - len(kept), PATIENCE - len(misses))
        if room and (candidate := next(found, None)):
            if candidate.objection:
                say(f"dropped  {candidate.commit.label}: {candidate.objection}")
            else:
                running.append((candidate, pool.submit(draft.prove, candidate)))
        elif running:
            candidate, future = running.popleft()
            if (proof := future.result()).verdict == "proved":
                say(f"proved   {candidate.commit.label}")
                kept.append(candidate)
                misses.clear()
            else:
                last_words = "".join(f"\n{'':18}{line[:120]}" for line in proof.output.splitlines()[-1:])
                say(f"dropped  {candidate.commit.label}: {proof.reason}{last_words}")
                misses.append(proof)
        else:
            break
    if len(misses) >= PATIENCE:
        say(
            f"Stopped, as {PATIENCE} commits in a row were not proved. Older ones may need another --prepare."
        )
    if misses and not kept:
        say(f"\nThe first that was tried: {misses[0].reason}\n{misses[0].output}\n\n{NOTHING_PROVED}")
    elif not kept:
        say("No commit could be tried. If the tests have unusual names, give --test-files.")
    return kept


def _described(
    proved: list[Candidate], draft: Draft, pool: ThreadPoolExecutor, writer: Agent, say: Say
) -> tuple[list[Candidate], list[str], bool]:
    """The tasks to keep, the commits that were reworded, and whether the agent failed on any."""
    kept, described, failed = [], [], False
    with api.opened(draft.load(proved)) as plan, Machine.of(plan) as machine:
        if notice := machine.check_environment(plan.cases[0]):
            say(notice)
        replies = pool.map(
            lambda each: describe(plan, machine, writer, each) if each.commit.terse else None, proved
        )
        for candidate, reply in zip(proved, replies, strict=True):
            commit = candidate.commit
            if reply and reply.text:
                say(f"reworded {commit.label}: {reply.note}")
                candidate.task["query"] = reply.text
                described.append(commit.hash[:8])
            elif reply:
                failed |= reply.failed
                say(
                    f"{'dropped ' if commit.vague else 'as it is'} {commit.label}: not reworded: {reply.note}"
                )
                if commit.vague:
                    continue
            kept.append(candidate)
    return kept, described, failed
