"""`skillEvals`: a skill's evals, or its trigger queries, in the formats of Anthropic's skill-creator."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from loopscore.files import is_inside
from loopscore.sources.base import Asker, TaskSource
from loopscore.spec.document import Document, Place
from loopscore.spec.merging import with_defaults
from loopscore.spec.scalars import Lines, Settings
from loopscore.spec.validation import explain
from loopscore.text import listing, one_line

EVALS = Path("evals/evals.json")
SKILL = "SKILL.md"
PARTS_OF_A_SKILL = (SKILL, "references", "scripts", "assets")
ANSWER = re.compile(r"(?<![a-z])(answer|expected|gold(en)?|ideal|output|reference|solution)s?(?![a-z])", re.I)
PLACEHOLDER = re.compile(r"\{\{[A-Z][A-Z0-9_]*\}\}")
JUDGE = {"type": "judge", "name": "Expectations", "seesReply": True}
RULE_NAMES = {True: "opens the skill when it should", False: "leaves the skill shut when it should"}
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Statement = Annotated[
    Words, BeforeValidator(lambda given: given.get("text", given) if isinstance(given, dict) else given)
]


class EvalsEntry(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: str | None = None


class Eval(EvalsEntry):
    name: str | None = None
    eval_name: str | None = None
    prompt: Words
    expected_output: str | None = None
    expectations: list[Statement] | None = None
    assertions: list[Statement] | None = None
    files: Lines | None = None
    fixture: str | None = None
    workspace_dir: str | None = None


class Trigger(EvalsEntry):
    query: Words
    should_trigger: bool


E = TypeVar("E", bound=EvalsEntry)


class SkillEvals(TaskSource):
    skill_evals: str = Field(min_length=1, description="A skill's folder, or a file of evals or triggers.")
    judge: Settings = Field({}, description="A judge's keys. Default: the benchmark's own agent judges.")

    def supply(self, asker: Asker) -> list[dict[str, Any]]:
        path = asker.resolve(self.skill_evals)
        file = EvalsFile(evals_of(path) if path.is_dir() else path)
        if file.holds_triggers:
            tasks = list(file.trigger_tasks(asker))
        else:
            tasks = list(file.eval_tasks(asker, _default_judge(asker, self.judge) | self.judge))
        asker.withheld.extend(file.withheld)
        asker.notes.extend(f"{file.document.label}: {note}" for note in dict.fromkeys(file.notes))
        return tasks


def evals_of(skill: Path) -> Path:
    """In the skill, or else above it, where a plug-in keeps those of its skills."""
    if not (skill / EVALS).exists():
        for file in (folder / EVALS for folder in skill.parents[:3]):
            if file.is_file() and EvalsFile(file).skill_name == skill.name:
                return file
    return skill / EVALS


def _default_judge(asker: Asker, given: dict[str, Any]) -> dict[str, Any]:
    """The CLI that the user is known to have, without what is being tested."""
    if given.keys() & {"agent", "provider"}:
        return {}
    defaults = asker.file.variant_defaults
    agent = defaults.agent if defaults.agent.type else with_defaults(asker.file.variants[0], defaults).agent
    left_out = {"skills", "instructions", "mcp_servers", *given.keys() & {"model"}}
    return {"agent": agent.model_dump(by_alias=True, exclude_unset=True, exclude=left_out)}


class EvalsFile:
    """No tool checks these files, and few follow the schema: this reads the shapes that are found in use."""

    def __init__(self, path: Path) -> None:
        self.path, self.document = path, Document(path, os.path.relpath(path))
        in_evals = next((up for up in path.parents[:2] if up.name == EVALS.parent.name), None)
        self.root = in_evals.parent if in_evals else path.parent
        self.withheld = [in_evals or path]
        self.notes: list[str] = []
        data = self.document.data
        self._top: dict[str, Any] = data if isinstance(data, dict) else {}
        self._place: Place = [key for key in ("evals", "queries") if key in self._top][:1]
        self._entries = self._top[str(self._place[0])] if self._place else data
        if not (isinstance(self._entries, list) and all(isinstance(each, dict) for each in self._entries)):
            raise self.document.error_at(self._place, 'expected a list of objects under "evals" or "queries"')

    @property
    def skill_name(self) -> str | None:
        name = self._top.get("skill_name")
        return one_line(name) if isinstance(name, str) else None

    @property
    def holds_triggers(self) -> bool:
        return any("should_trigger" in entry for entry in self._entries)

    def trigger_tasks(self, asker: Asker) -> Iterator[dict[str, Any]]:
        skill = self._skill_in(asker)
        variants = (with_defaults(variant, asker.file.variant_defaults) for variant in asker.file.variants)
        # A variant without the skill cannot open it, and must not fail for that.
        required = all(variant.agent.skills for variant in variants)
        for _, number, trigger in self._read(Trigger, asker):
            rule = {"type": "rule", "name": RULE_NAMES[trigger.should_trigger], "opened": skill}
            yield {
                "name": f"{skill}-{self.path.stem}-{number}",
                "query": trigger.query,
                "measure": [rule | {"never": not trigger.should_trigger, "required": required}],
            }

    def eval_tasks(self, asker: Asker, judge: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for place, number, each in self._read(Eval, asker):
            criteria = [*(each.expectations or ()), *(each.assertions or ())]
            if not criteria and each.expected_output:
                criteria = [f"The result is as described here: {each.expected_output}"]
            if not criteria:
                self.notes.append(f"eval {number} expects nothing, so it is judged against its prompt alone.")
            if placeholders := PLACEHOLDER.findall(each.prompt):
                self.notes.append(f"nothing fills in {listing(placeholders)} in the prompt of eval {number}.")
            inputs = dict(self._inputs(each, place))
            unnamed = [name for name in inputs if name != "." and name not in each.prompt]
            title = one_line(each.name or each.eval_name or "", 100)
            yield {
                "name": "-".join(filter(None, (self.skill_name or self.root.name, number, title))),
                "query": each.prompt + (f"\n\nInput files: {', '.join(unnamed)}" if unnamed else ""),
                "setup": {"copy": {name: os.path.relpath(at, asker.folder) for name, at in inputs.items()}},
                "measure": [JUDGE | judge | {"acceptanceCriteria": criteria}],
            }

    def _read(self, kind: type[E], asker: Asker) -> Iterator[tuple[Place, str, E]]:
        """Each entry, with its place and what tells it from the others."""
        ignored = self._top.keys() - {"skill_name", *self._place}
        numbers: set[str] = set()
        for index, data in enumerate(self._entries):
            place = (*self._place, index)
            try:
                entry = kind.model_validate(data)
            except ValidationError as failure:
                error = failure.errors()[0]
                message = explain(error, data, asker.kinds)
                raise self.document.error_at((*place, *error["loc"]), message) from None
            if (number := entry.id or str(index + 1)) in numbers:
                raise self.document.error_at((*place, "id"), f'the id "{number}" is used twice')
            numbers.add(number)
            ignored |= {*(entry.model_extra or ())}
            for key in ("expectations", "assertions"):
                parts = (part for each in data.get(key) or () if isinstance(each, dict) for part in each)
                ignored |= {f"{key}.{part}" for part in parts if part != "text"}
            yield place, number, entry
        if ignored:
            keys = listing([f'"{key}"' for key in sorted(ignored)], most=100)
            self.notes.append(f"ignored the key{'s' if len(ignored) > 1 else ''} {keys}.")

    def _skill_in(self, asker: Asker) -> str:
        """The name of its folder, by which runs know it."""
        layers = (asker.file.variant_defaults, *asker.file.variants)
        skills = {asker.resolve(skill) for layer in layers for skill in layer.agent.skills}
        around = [skill for skill in skills if self.path.is_relative_to(skill)]
        named = [skill for skill in skills if skill.name == self.skill_name]
        if likeliest := around or named or (list(skills) if len(skills) == 1 else []):
            return max(likeliest).name
        if name := self.root.name if (self.root / SKILL).is_file() else self.skill_name:
            return name
        raise self.document.error_at((), 'which skill is this for? Put it in the skill, or give "skill_name"')

    def _inputs(self, each: Eval, place: Place) -> Iterator[tuple[str, Path]]:
        """Where each goes in the workspace, and where it is."""
        if each.fixture:
            found = self._located(each.fixture, (*place, "fixture"))
            if self._may_be_given(found, each.prompt, each.fixture):
                yield each.workspace_dir or ("." if found.is_dir() else found.name), found
        for index, written in enumerate(each.files or ()):
            found = self._located(written, (*place, "files", index))
            if self._may_be_given(found, each.prompt, written):
                yield "/".join(_steps_down(written)), found

    def _located(self, written: str, place: Place) -> Path:
        """A path may have been written from some other folder than the skill's."""
        folders, steps = (self.root, self.path.parent, self.path.parent / "fixtures"), _steps_down(written)
        tails = ["/".join(steps[start:]) for start in range(len(steps))]
        for index, tail in enumerate((written, *tails)):
            for path in (Path(os.path.normpath(folder / tail)) for folder in folders):
                if os.path.exists(path) and is_inside(path, self.root):
                    if index:
                        self.notes.append(f'"{written}" is taken to mean {path.relative_to(self.root)}.')
                    return path
        raise self.document.error_at(place, f'"{written}" is not in {os.path.relpath(self.root)}')

    def _may_be_given(self, path: Path, prompt: str, written: str) -> bool:
        """The baseline would get the skill through its files, and both variants the answers."""
        real = path.resolve()
        skill = next((up for up in (real, *real.parents) if (up / SKILL).is_file()), None)
        if is_inside(self.path, real):
            reason = "it holds the evals"
        # A skill that lies among the evals is some task's material.
        elif skill and not is_inside(skill, self.withheld[0]) and _is_of_skill(real, skill):
            reason = "it is part of the skill"
        elif _is_answer(path, self.root, prompt):
            reason = "it looks like an answer, and the prompt does not name it"
            self.withheld.append(path)
        else:
            inside = sorted(path.iterdir()) if path.is_dir() else []
            for answer in (each for each in inside if _is_answer(each, path, prompt)):
                self._may_be_given(answer, prompt, f"{written.rstrip('/')}/{answer.name}")
            return True
        self.notes.append(f'no run is given "{written}": {reason}.')
        return False


def _steps_down(written: str) -> Sequence[str]:
    return [step for step in PurePosixPath(written.replace("\\", "/")).parts if step not in ("/", "..", "~")]


def _is_of_skill(path: Path, skill: Path) -> bool:
    return path == skill or path.relative_to(skill).parts[0] in PARTS_OF_A_SKILL


def _is_answer(path: Path, below: Path, prompt: str) -> bool:
    return path.name not in prompt and bool(ANSWER.search(str(path.relative_to(below))))
