"""Take a Harbor task's steps in turn. Each has a conversation of its own, and is verified before the next."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from loopscore.agents.faults import mishap
from loopscore.agents.job import AgentError, Job, Outcome, Overspent
from loopscore.environments.shell import SEARCHED_BYTES, Shell
from loopscore.environments.workspace import Workspace
from loopscore.errors import Interrupted, RunError
from loopscore.measures.harbor import HarborVerifier, Rewards, StepWork
from loopscore.plan.case import Case
from loopscore.process import Exit, Log
from loopscore.records import Transcript, Usage
from loopscore.run.machine import Machine

Obtain = Callable[[Job], Outcome | None]


@dataclass(frozen=True)
class VouchedShell(Shell):
    """Between steps an error costs the agent's work, so what looks like an outage is put to the test."""

    vouches: Callable[[], bool] = bool

    def doubt(self, command: str, ended: Exit, log: Log) -> None:
        if (met := mishap(ended, log.tail(SEARCHED_BYTES))) and not self.vouches():
            raise AgentError(
                met.cause, f"`{command}` {met.message} between two steps, so the run has to start anew"
            )


def work_on(
    machine: Machine, case: Case, workspace: Workspace, vouches: Callable[[], bool] | None = None
) -> StepWork:
    planned = case.verifier
    assert planned and isinstance(planned.measure, HarborVerifier)
    shell = machine.shell(workspace, machine.check_access(case, (), planned.named_variables))
    return StepWork(
        planned.measure, planned.inputs, VouchedShell(**vars(shell), vouches=vouches) if vouches else shell
    )


def without_an_agent(work: StepWork, *, solves: bool) -> list[Rewards]:
    """Returns the rewards of all steps but the last, which is left for the measure to verify."""
    rewards = []
    for index, step in enumerate(work.verifier.steps):
        work.set_up(index)
        if solves:
            work.solve(index)
        if step is work.verifier.steps[-1]:
            break
        rewards.append(work.verify(index))
        if not step.lets_go_on(rewards[-1]):
            break
    return rewards


class Stepper:
    """`is_live` is false where an invocation was killed, and only what it left is read."""

    def __init__(self, work: StepWork, obtain: Obtain, *, is_live: bool) -> None:
        self._work, self._obtain, self._is_live = work, obtain, is_live
        self._outcomes: list[Outcome] = []
        self.rewards: list[Rewards] = []

    def __call__(self, job: Job) -> Outcome | None:
        try:
            return self._take_all(job)
        except AgentError as error:
            # What was to be scored after all has to be all of the work.
            is_last = len(self._outcomes) + 1 == len(self._work.verifier.steps)
            outcome = _joined([*self._outcomes, error.outcome]) if error.outcome and is_last else None
            raise AgentError(error.cause, str(error), self._spent(error.usage), outcome) from None
        except Interrupted:
            if not self._outcomes:
                raise
            raise AgentError("interrupt", "interrupted", self._spent(None)) from None
        except RunError as error:
            raise AgentError("other", str(error), self._spent(None)) from None

    def _take_all(self, job: Job) -> Outcome | None:
        steps = self._work.verifier.steps
        folders = [job.scratch / f"step-{index}" for index in range(len(steps))]
        access, turns = job.access, len(job.prompts) // len(steps)
        for folder in folders:  # all from the start, so that one container serves every step
            (folder / "state").mkdir(parents=True, exist_ok=True)
            access = access.writing(folder / "state")
        for index, (step, folder) in enumerate(zip(steps, folders, strict=True)):
            left = job.timeout - sum(each.conversation.seconds for each in self._outcomes)
            own = replace(
                job,
                prompts=job.prompts[index * turns : (index + 1) * turns],
                scratch=folder,
                timeout=max(1, min(step.agent_timeout or left, left)),
                access=access,
                meter=partial(self._metered, job.meter),
                setting_up=partial(self._work.set_up, index),
            )
            if not (outcome := self._obtain(own)):
                return None
            self._outcomes.append(outcome)
            if step is steps[-1]:
                break
            if self._is_live:
                (folder / "rewards.json").write_text(json.dumps(self._work.verify(index)))
            if not (folder / "rewards.json").exists():
                return None
            self.rewards.append(json.loads((folder / "rewards.json").read_text()))
            if outcome.conversation.overspent or not step.lets_go_on(self.rewards[-1]):
                break
        return _joined(self._outcomes)

    def _metered(self, meter: Callable[[Usage], Overspent | None], usage: Usage) -> Overspent | None:
        return meter(self._spent(usage) or usage)

    def _spent(self, further: Usage | None) -> Usage | None:
        parts = [*(each.conversation.usage for each in self._outcomes), *filter(None, [further])]
        return sum(parts[1:], parts[0]) if parts else None


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    talks = [each.conversation for each in outcomes]
    ending = next((each for each in talks if each.status != "completed"), talks[-1])
    opened = [each.skills_opened for each in talks]
    whole = {
        "answer": talks[-1].answer,
        "seconds": sum(each.seconds for each in talks),
        "usage": sum((each.usage for each in talks[1:]), talks[0].usage),
        "tool_calls": dict(sum((Counter(each.tool_calls) for each in talks), Counter[str]())),
        "failed_calls": dict(sum((Counter(each.failed_calls) for each in talks), Counter[str]())),
        "skills_opened": None if None in opened else sorted({name for each in opened for name in each or ()}),
        "skill_folders": sorted({name for each in talks for name in each.skill_folders}),
    }
    steps = [step for each in outcomes for step in each.transcript.steps]
    transcript = Transcript(steps=steps, whole=all(each.transcript.whole for each in outcomes))
    return Outcome(
        ending.model_copy(update=whole), transcript, [log for each in outcomes for log in each.logs]
    )
