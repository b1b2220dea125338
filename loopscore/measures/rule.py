"""The rule: whether the agent did a thing, read from the record of its run."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from loopscore.measures.base import Detail, FinishedRun, Inputs, Needs, RuleInfo, Score
from loopscore.measures.changed import CUT, changes_of
from loopscore.measures.judge import Judged
from loopscore.measures.paths import CONVENTIONS
from loopscore.records import Item, Measurement, Scored
from loopscore.spec.models import Name
from loopscore.spec.scalars import Lines
from loopscore.store import Attempt
from loopscore.text import one_line

CONDITIONS = ("ran", "called", "opened", "changed", "said", "ask")
JUDGES_KEYS = ("provider", "model", "agent", "timeout")
COMMON_NAMES = {name: str(common) for common, names in CONVENTIONS["tools"].items() for name in names}
MOST_EXAMPLES = 5


def common_name(tool: str) -> str:
    """The one name of a tool that each CLI calls something else."""
    return COMMON_NAMES.get(tool.lower(), tool.lower())


def _expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f'"{pattern}" is not a regular expression: {error}') from None
    return pattern


def _globs(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if re.search(r"\{.*,.*\}", pattern):
            raise ValueError(f'"{pattern}" is not a glob; in place of braces, give a list')
        if re.search(r"\[[^\]]*$", pattern):
            raise ValueError(f'"{pattern}" is not a glob: a [ is left open')
        if not pattern.strip():
            raise ValueError(f'"{pattern}" is not a glob: it is empty')
    return patterns


def _file_globs(patterns: list[str]) -> list[str]:
    from pathspec import GitIgnoreSpec

    for pattern in patterns:
        if ".." in pattern.split("/") or "\\" in pattern:
            raise ValueError(f'"{pattern}" names no file of the workspace; start at its top, and use "/"')
    anchored = [re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in _globs(patterns)]
    if not any(each.include for each in GitIgnoreSpec.from_lines(anchored).patterns):
        raise ValueError('"changed" matches no file; for all but some, write ["*", "!src/**"]')
    return anchored


Expression = Annotated[str, Field(min_length=1), AfterValidator(_expression)]
NameGlobs = Annotated[Lines, Field(min_length=1), AfterValidator(_globs)]
FileGlobs = Annotated[Lines, Field(min_length=1), AfterValidator(_file_globs)]


class RuleMeasure(Judged):
    name: Name | None = None
    ran: Expression | None = Field(None, description="A regular expression on shell commands.")
    called: NameGlobs | None = Field(None, description="A glob on tools; server/tool for MCP.")
    opened: NameGlobs | None = Field(None, description="A skill.")
    changed: FileGlobs | None = Field(None, description="Globs on files, as in .gitignore.")
    said: Expression | None = Field(None, description="A regular expression on the final message.")
    ask: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="A yes-or-no question to a judge, which sees the transcript."
    )
    never: bool = Field(False, description="The rule is kept where this did not happen.")
    required: bool = Field(False, description="A run that breaks it does not pass.")
    part: str | None = Field(None, description="The section, skill or server that it is about, for `ablate`.")

    scoring_keys = frozenset({"never", "required"})

    @model_validator(mode="after")
    def _has_one_condition(self) -> Self:
        given = [key for key in CONDITIONS if getattr(self, key)]
        if len(given) != 1:
            found = f"; this has {' and '.join(given)}" if given else ""
            raise ValueError(f"a rule needs exactly one of {', '.join(CONDITIONS)}{found}")
        if not self.ask and (spare := [key for key in JUDGES_KEYS if key in self.model_fields_set]):
            raise ValueError(f'"{spare[0]}" is for a judge, which only a rule with "ask" has')
        return self

    @property
    def needs_workspace(self) -> bool:  # type: ignore[override]
        return bool(self.ask)

    @property
    def title(self) -> str:
        key, value = next((key, getattr(self, key)) for key in CONDITIONS if getattr(self, key))
        shown = value if isinstance(value, str) else ", ".join(value)
        return self.name or one_line(f"{'never ' if self.never else ''}{key} {shown}", 200)

    @property
    def rule(self) -> RuleInfo:
        return RuleInfo(name=self.title, required=self.required, part=self.part)

    def needs(self) -> Needs:
        return super().needs() if self.ask else Needs()

    def decisive(self, inputs: Inputs) -> list[Any]:
        condition = self.model_dump(include=set(CONDITIONS), exclude_none=True)
        return [*super().decisive(inputs), condition] if self.ask else [condition]

    def take(self, run: FinishedRun) -> Measurement:
        assert run.attempt
        return self.from_record(run.attempt, run.answer, run.prompts) or self._asked(run)

    def from_record(self, attempt: Attempt, answer: str, prompts: Sequence[str]) -> Measurement | None:
        if self.ask:
            return None
        found, saw_all = self._search(attempt, answer)
        examples = [Item(name=one_line(text, 300), outcome="found") for text in found[:MOST_EXAMPLES]]
        return Measurement(values={"happened": bool(found)} if found or saw_all else {}, items=examples)

    def _search(self, attempt: Attempt, answer: str) -> tuple[list[str], bool]:
        """What meets the condition, and whether the record holds all that could have."""
        assert attempt.agent
        if self.said:
            return [found[0] for found in re.finditer(self.said, answer, re.M)], not CUT.search(answer)
        if self.changed:
            from pathspec import GitIgnoreSpec

            changes = changes_of(attempt)
            found = list(GitIgnoreSpec.from_lines(self.changed).match_files(changes or ()))
            return found, changes is not None
        conversation, transcript = attempt.agent.conversation, attempt.transcript
        if self.opened:
            names = [posixpath.basename(name.rstrip("/")) for name in self.opened]
            skills = dict.fromkeys([*(conversation.skills_opened or ()), *conversation.skill_folders])
            found = [skill for skill in skills if _matches([skill], names)]
            return found, conversation.skills_opened is not None
        is_whole = bool(transcript and transcript.whole)
        if self.called:
            globs = list(map(common_name, self.called))
            tools = [tool for tool in conversation.tool_calls if _matches([tool, common_name(tool)], globs)]
            return tools, is_whole
        assert self.ran
        commands = [step.command for step in transcript.steps if step.command] if transcript else []
        found = [command for command in commands if re.search(self.ran, command, re.M)]
        return found, is_whole and not any(map(CUT.search, commands))

    def _asked(self, run: FinishedRun) -> Measurement:
        assert self.ask
        found = self.consult(run, [self.ask], yes_or_no=True, transcript=True)
        if not isinstance(answer := found.items[0].outcome, str):
            found.values["happened"] = answer
            found.items[0].outcome = "yes" if answer else "no"
        return found

    def score(self, found: Measurement) -> Score:
        if "happened" not in found.values:
            return Score(None, True)
        kept = bool(found.values["happened"]) != self.never
        return Score(float(kept), kept or not self.required)

    @classmethod
    def outcome(cls, scored: Scored) -> str:
        return "unknown" if scored.value is None else "kept" if scored.value else "broken"

    @classmethod
    def details(cls, found: Measurement, output: str) -> list[Detail]:
        if found.items:
            return [Detail(f"{item.outcome}: {item.name}", item.note) for item in found.items]
        is_known = "happened" in found.values
        return [Detail("nothing matched" if is_known else "the run's record does not show it")]


def _matches(names: Iterable[str], globs: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for name in names for glob in globs)
