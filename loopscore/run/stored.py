"""One stored run, opened on its own: to read, to check out, or to measure again."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from loopscore.agents.cost import Cost, cost_of
from loopscore.agents.replay import ReplayingStore
from loopscore.environments.access import Perimeter, Seal
from loopscore.environments.scratch import scratch
from loopscore.errors import BadInput, RunError
from loopscore.plan.case import Case, Run
from loopscore.plan.exposure import Exposure
from loopscore.records import Scored, ScoreRecord
from loopscore.results.collection import result_of
from loopscore.results.ledger import Ledger
from loopscore.run.keeping import case_in, with_its_files
from loopscore.run.machine import Machine
from loopscore.run.measuring import measurements
from loopscore.run.stages import restore
from loopscore.secrets import Secrets
from loopscore.spec.variables import load_environment
from loopscore.store import Attempt, repeat_in
from loopscore.text import listing, suggest


@dataclass(frozen=True)
class StoredRun:
    label: str
    attempt: Attempt
    case: Case | None  # None for an attempt of 0.3 whose benchmark has changed
    machine: Machine

    @property
    def score(self) -> ScoreRecord | None:
        """By the case's measures or, failing that, by those that scored it last."""
        return (self.case and self.attempt.score(self.case.score_hash)) or self.attempt.last_score

    @property
    def cost(self) -> Cost | None:
        conversation = self.attempt.agent.conversation if self.attempt.agent else None
        if not (conversation and self.case):
            return None
        return cost_of(conversation.usage, self.case.agent.settings, conversation.model)

    def check_out(self, folder: Path) -> None:
        """Restore its workspace as the agent left it."""
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"{folder} is not an empty folder")
        with self._whole_case() as case:
            folder.mkdir(parents=True, exist_ok=True)
            unconfined = replace(case, seal=Seal("off"))  # so that absolute paths in it lead to this folder
            restore(self.machine, unconfined, self.attempt, folder.resolve())

    def rescore(self) -> list[Scored]:
        """Take its free measures again, on a restored workspace. Nothing is stored."""
        with self._whole_case() as case, scratch() as live:
            assert self.attempt.agent
            restore(self.machine, case, self.attempt, live.workspace)
            answer = self.machine.secrets.reveal_text(self.attempt.agent.conversation.answer)
            free = [each for each in case.measures if not each.inputs.agent]
            taken = measurements(self.machine, case, free, live.workspace, answer, self.attempt)
            return [planned.scored(found) for planned, found in taken]

    @contextlib.contextmanager
    def _whole_case(self) -> Iterator[Case]:
        if not self.attempt.agent:
            raise BadInput(f"{self.label} has no workspace to restore: its agent did not finish")
        if not self.case:
            raise BadInput(
                f"{self.label} has no case.json that can be read, and the benchmark no longer has this run"
            )
        with scratch() as files:
            try:
                yield with_its_files(self.case, self.attempt.store, files.folder)
            except RunError as error:
                raise BadInput(str(error)) from None


@contextlib.contextmanager
def from_its_folder(attempt: Attempt) -> Iterator[StoredRun]:
    """With the case that it was made for, and no plan."""
    env, attempt = load_environment(), ReplayingStore(attempt.store.folder).attempt(attempt.key, attempt.name)
    case = case_in(attempt, Secrets(sorted(env.items())))
    workspace = attempt.agent.workspace if attempt.agent else attempt.workspace
    named = case or workspace
    label = f"{named.variant}/{named.task}/{repeat_in(attempt.key)}" if named else attempt.key
    checkout = case and case.recipe.checkout
    perimeter = Perimeter(
        [case.project] if case else [], [checkout.repository] if checkout else [], [attempt.store.folder]
    )
    with Machine(env, [], lambda: perimeter, Exposure()) as machine:
        yield StoredRun(label, attempt, case, machine)


def in_ledger(ledger: Ledger, name: str) -> tuple[Run, Attempt]:
    """`variant/task/repeat`, less a repeat of 1 or an only task; a stored folder; a prefix or a glob."""
    parts, only_task = Path(name).parts, len(ledger.plan.benchmark.tasks) == 1
    for run in ledger.runs:
        stems = [f"{run.case.variant}/{run.case.task}", *([run.case.variant] if only_task else [])]
        if run.key in parts or any(name in (f"{stem}/{run.repeat}", stem) for stem in stems):
            standing = ledger.standing(run)
            if attempt := standing.counted or standing.latest:
                return run, attempt
            raise BadInput(f"{run.label} has not been run")
    found = [(run, attempt) for run, attempt in listed(ledger) if _matches(run.label, name)]
    if len(found) > 1:
        raise SeveralRuns(name, [run for run, _ in found], ledger)
    if not found:
        raise BadInput(f'no run "{name}"; {suggest(name, (run.label for run in ledger.runs))}')
    return found[0]


def listed(ledger: Ledger) -> list[tuple[Run, Attempt]]:
    """The runs that have been started."""
    standings = ((run, ledger.standing(run)) for run in ledger.runs)
    return [(run, attempt) for run, each in standings if (attempt := each.counted or each.latest)]


def _matches(label: str, pattern: str) -> bool:
    return label.startswith(pattern) or any(fnmatchcase(label, glob) for glob in (pattern, f"{pattern}/*"))


class SeveralRuns(BadInput):
    def __init__(self, name: str, runs: Sequence[Run], ledger: Ledger) -> None:
        super().__init__(f'"{name}" matches {len(runs):,} runs: {listing([run.label for run in runs])}')
        self.results = [result_of(run, ledger.standing(run)) for run in runs]
