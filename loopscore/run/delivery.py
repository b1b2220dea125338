"""Refuse a variant that would not reach the model whole, or whose baseline has it too."""

import contextlib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from loopscore.agents import adapter_for
from loopscore.agents.job import AgentError
from loopscore.agents.skills import is_manual, name_of
from loopscore.environments.layers import LocalSource, Recipe, RepoSource
from loopscore.errors import BadInput, RunError
from loopscore.plan.case import Case
from loopscore.plan.plan import Plan


def obstacles(plan: Plan, starting: Iterable[Case]) -> Iterator[BadInput]:
    """What can be known of the cases whose agents are to start, before a workspace is made."""
    names = {(case.variant, case.task) for case in starting}
    cases = {(case.variant, case.task): case for case in plan.cases}
    for (variant, task), case in cases.items():
        baseline = cases.get((plan.baselines[variant] or "", task))
        problem = _lost(case) if (variant, task) in names else None
        if baseline and not names.isdisjoint([(variant, task), (baseline.variant, task)]):
            problem = problem or _shared(case, baseline)
        if problem:
            document, place = plan.places[case.agent]
            yield document.placed(BadInput(problem), place)


def check_workspace(case: Case, folder: Path) -> None:
    """Commands may have made or removed files since."""

    def size_of(path: str) -> int | None:
        return (folder / path).stat().st_size if (folder / path).exists() else None

    if problem := adapter_for(case.agent.settings).would_lose(case.agent.settings, size_of):
        raise AgentError("delivery", problem)


def _lost(case: Case) -> str | None:
    settings, adapter = case.agent.settings, adapter_for(case.agent.settings)
    for place, source in case.agent.context.copies.items():
        text = PurePosixPath("SKILL.md" if _is_skill(case, place) else "")
        if (text.name or place == adapter.instructions) and b"\0" in (_read(source, text) or b""):
            written = f"{PurePosixPath(place).name}/{text}" if text.name else settings.instructions
            return f'"{written}" is not UTF-8 text, so {settings.type} would not read it; save it as UTF-8'
        if not (isinstance(source, LocalSource) and _is_skill(case, place)):
            continue
        name = PurePosixPath(place).name
        objection = adapter.skill_rules and adapter.skill_rules.objection(source.path)
        is_asked_for = any(word in prompt for word in (name, name_of(source.path)) for prompt in case.prompts)
        if adapter.hides_manual_skills and is_manual(source.path) and not is_asked_for:
            objection = "its front matter has disable-model-invocation, and no prompt names it"
        if objection:
            return f'"{name}" is a skill that {settings.type} would not load: {objection}'
    if case.recipe.prepare or case.before:
        return None

    def size_of(path: str) -> int | None:
        content = _content(case.recipe, PurePosixPath(path))
        return None if content is None else len(content)

    return adapter.would_lose(settings, size_of)


def _shared(case: Case, baseline: Case) -> str | None:
    """An older or newer text in the baseline's workspace is a fair comparison. The same text is none."""
    adapter = adapter_for(case.agent.settings)
    if case.agent.settings.type != baseline.agent.settings.type:
        return None
    for place, source in case.agent.context.copies.items():
        name = PurePosixPath(place).name
        if place in baseline.agent.context.copies:
            continue
        if _is_skill(case, place):
            homes = [f"{home}/{name}" for home in (adapter.skills, *adapter.other_skills)]
        else:
            homes = _instructions_read(baseline) if place == adapter.instructions else []
        for home in homes:
            paths = map(PurePosixPath, source.files())
            if all(_content(baseline.recipe, home / path) == _read(source, path) for path in paths):
                written = name if _is_skill(case, place) else case.agent.settings.instructions
                return (
                    f'"{written}" is under test, but on the task "{case.task}" the baseline '
                    f'"{baseline.variant}" has it too, as {home} in its workspace. '
                    "Take it out with setup.remove"
                )
    return None


def _is_skill(case: Case, place: str) -> bool:
    settings = case.agent.settings
    return place in (f"{adapter_for(settings).skills}/{Path(skill).name}" for skill in settings.skills)


def _instructions_read(case: Case) -> list[str]:
    """A CLI may read one file for want of another, or because that one imports it or is a link to it."""
    adapter = adapter_for(case.agent.settings)
    main = _content(case.recipe, PurePosixPath(adapter.instructions))
    spare = (name for name in adapter.spare_instructions if main is None or name.encode() in main)
    return [adapter.instructions, *adapter.other_instructions, *spare]


def _content(recipe: Recipe, path: PurePosixPath) -> bytes | None:
    """Of a file in the tree that a recipe makes, before any command. A folder's is not None."""
    for overlay in reversed([*recipe.overlays, recipe.context]):
        for place, text in overlay.files.items():
            if PurePosixPath(place).is_relative_to(path):
                return text.encode()
        for place, source in sorted(overlay.copies.items(), reverse=True):
            if path in PurePosixPath(place).parents:
                return b""
            found = _read(source, path.relative_to(place)) if path.is_relative_to(place) else None
            if found is not None:
                return found
        if _is_under(path, overlay.removals):
            return None
    checkout = recipe.checkout
    return _read(checkout.content, path) if checkout and not _is_under(path, checkout.leave_out) else None


def _is_under(path: PurePosixPath, globs: Iterable[str]) -> bool:
    patterns = {each for glob in globs for each in (glob.rstrip("/"), glob.removeprefix("**/"))}
    return any(fnmatchcase(str(part), pattern) for part in (path, *path.parents[:-1]) for pattern in patterns)


def _read(source: LocalSource | RepoSource, path: PurePosixPath) -> bytes | None:
    with contextlib.suppress(OSError, RunError, BadInput):
        if isinstance(source, LocalSource):
            return b"" if (source.path / path).is_dir() else (source.path / path).read_bytes()
        name = f"{source.object_id}:{path}" if path.parts else source.object_id
        return source.repository.git("cat-file", "-p", name)
    return None
