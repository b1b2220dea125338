"""Have an agent score a run against criteria, without learning which variant made it."""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import add
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import Field

from loopscore.agents import adapter_for
from loopscore.agents.conversation import ask
from loopscore.agents.job import AgentError, Job
from loopscore.agents.steps import STEP_LIMIT
from loopscore.environments.workspace import Workspace
from loopscore.figures import number
from loopscore.measures.base import Detail, FinishedRun, Inputs, Measure, Needs, Score
from loopscore.measures.blinding import blind
from loopscore.records import Item, Measurement, Step, Usage
from loopscore.spec.models import Agent, AgentType, Seconds, Share
from loopscore.spec.scalars import Lines
from loopscore.store import PATCH, unique_name
from loopscore.text import clipped, digest

ASKS = 2
REQUIREMENTS = "requirements.md"
MATERIAL_LIMIT = 200_000  # characters
LEAST_STEP = 300
DEFAULT_CRITERION = "The work does what was asked, correctly and completely."
ROUNDING = 1e-9  # a mean of 0.8s must reach a passAt of 0.8


class Judged(Measure):
    """A measure that may ask a judge."""

    provider: AgentType | None = Field(None, description="Default: copilot.")
    model: str | None = None
    agent: Agent | None = Field(None, description="A whole agent block, in place of provider.")
    timeout: Seconds = 900

    def needs(self) -> Needs:
        agent = self.agent or Agent.model_construct()
        chosen = {"type": agent.type or self.provider or "copilot", "model": agent.model or self.model}
        return Needs(agent=agent.model_copy(update=chosen))

    def decisive(self, inputs: Inputs) -> list[Any]:
        assert inputs.agent
        return [inputs.agent.described, inputs.agent.context.describe()]

    def consult(
        self, run: FinishedRun, criteria: Sequence[str], *, yes_or_no: bool = False, **shown: bool
    ) -> Measurement:
        """An item for each criterion. `shown` may switch on the `transcript` and the `reply`."""
        judge, workspace = run.inputs.agent, run.workspace
        assert judge and run.attempt and run.shell.access
        private_paths = run.private_paths()
        patch = blind(workspace.folder, run.attempt.text(PATCH), private_paths)
        judge.context.apply(workspace.folder)
        requirements = _requirements(workspace, private_paths)
        prompt = partial(_prompt, run, criteria, patch, requirements, yes_or_no=yes_or_no, **shown)
        env, access, spent, seconds = run.shell.env, run.shell.access, list[Usage](), 0.0
        try:
            for asked in range(ASKS):
                state = workspace.folder.with_name(f"review-{unique_name()}")
                prompts = [prompt(again=asked > 0)]
                reply = ask(Job(judge.settings, prompts, workspace, state, env, self.timeout, access))
                spent.append(reply.usage)
                seconds += reply.seconds
                if scores := scores_in(reply.answer, criteria, yes_or_no=yes_or_no):
                    values, usage = {"seconds": seconds}, reduce(add, spent)
                    return Measurement(values=values, items=scores, usage=usage, model=reply.model)
            problem = f"its reply held no score for each criterion, {ASKS} times; try a stronger model"
            raise AgentError("reply", f"{problem}. It last said: {clipped(reply.answer, 600)}")
        except AgentError as error:
            spent += [error.usage] if error.usage else []
            raise AgentError(error.cause, str(error), reduce(add, spent) if spent else None) from None


class JudgeMeasure(Judged):
    acceptance_criteria: Lines = Field([])
    pass_at: Share = 0.8
    transcript: bool = Field(False, description="Show the judge how the work was done. It is then not blind.")
    sees_reply: bool = Field(False, description="Show the judge the final message, though files changed.")

    scoring_keys = frozenset({"pass_at"})

    def decisive(self, inputs: Inputs) -> list[Any]:
        shown = [key for key in ("transcript", "sees_reply") if getattr(self, key)]
        return [*super().decisive(inputs), self.acceptance_criteria, *shown]

    def take(self, run: FinishedRun) -> Measurement:
        criteria = self.acceptance_criteria or [DEFAULT_CRITERION]
        return self.consult(run, criteria, transcript=self.transcript, reply=self.sees_reply)

    def score(self, found: Measurement) -> Score:
        value = fmean(float(item.outcome) for item in found.items)
        return Score(value, value >= self.pass_at - ROUNDING)

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        return [Detail(f"{number(float(item.outcome))}: {item.name}", item.note) for item in found.items]


def scores_in(reply: str, criteria: Sequence[str], *, yes_or_no: bool = False) -> list[Item] | None:
    """From the last verdict in a reply. An earlier one may be quoted from the work, so it is no fallback."""
    starts = [found.start() for found in re.finditer(r'(?<!\\)"criteria"\s*:\s*(?=\[)', reply)]
    entries = []
    with contextlib.suppress(IndexError, ValueError, RecursionError):
        entries = json.JSONDecoder(strict=False).raw_decode(reply, reply.index("[", starts[-1]))[0]
    scores = []
    for criterion, entry in zip(criteria, entries, strict=False):
        match entry:
            case {"score": bool()}:
                pass
            case {"score": None, "reason": str(reason)} if yes_or_no:
                scores.append(Item(name=criterion, outcome="unknown", note=clipped(reason, STEP_LIMIT)))
            case {"score": int() | float() as score, "reason": str(reason)} if 0 <= score <= 1:
                outcome = float(score >= 0.5) if yes_or_no else score
                scores.append(Item(name=criterion, outcome=outcome, note=clipped(reason, STEP_LIMIT)))
    return scores if len(scores) == len(entries) == len(criteria) else None


def _requirements(workspace: Workspace, private_paths: Mapping[str, Path | None]) -> str | None:
    """As the agent was given them. Where variants have their own, the task's stand in."""
    given = workspace.image.tree.root / REQUIREMENTS if workspace.image else None
    file = private_paths.get(REQUIREMENTS, given)
    return file.read_text(errors="replace") if file and file.is_file() else None


def _account(steps: Sequence[Step]) -> str:
    """Every step, each cut to its share."""
    share = max(LEAST_STEP, MATERIAL_LIMIT // max(1, 2 * len(steps)))
    lines = []
    for step in steps:
        lines.append(f"[{step.tool or step.kind}] {clipped(step.command or step.text, share)}")
        if step.output is not None:
            lines.append(f"[{'failed' if step.failed else 'output'}] {clipped(step.output, share)}")
    return clipped("\n".join(lines), MATERIAL_LIMIT)


def _prompt(
    run: FinishedRun,
    criteria: Sequence[str],
    patch: str,
    requirements: str | None,
    *,
    again: bool,
    yes_or_no: bool,
    transcript: bool = False,
    reply: bool = False,
) -> str:
    from jinja2 import StrictUndefined, Template

    assert run.inputs.agent
    record = run.attempt.transcript if transcript and run.attempt else None
    account = _account(record.steps) if record else ""
    source = Path(__file__).with_suffix(".jinja").read_text()
    prompt: str = Template(source, undefined=StrictUndefined, trim_blocks=True).render(
        # The work cannot hold a hash of itself, so it cannot close its own tag.
        mark=digest(f"{patch}{run.answer}{account}".encode(errors="replace")),
        prompts=run.prompts,
        requirements=requirements and clipped(requirements, MATERIAL_LIMIT),
        patch=clipped(patch, MATERIAL_LIMIT),
        shortened=len(patch) > MATERIAL_LIMIT,
        answer=run.answer,
        reply=reply,  # otherwise shown only in place of a diff: its style would give the variant away
        transcript=account,
        whole=bool(record and record.whole),
        yes_or_no=yes_or_no,
        criteria=criteria,
        escaped=adapter_for(run.inputs.agent.settings).verbatim("@") != "@",
        again=again,
    )
    return prompt
