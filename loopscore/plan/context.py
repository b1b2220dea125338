"""Fit an agent's instructions and skills into a workspace that set-up has written to."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from loopscore.agents import adapter_for
from loopscore.agents.job import AgentSetup
from loopscore.environments.layers import Checkout, LocalSource, Overlay
from loopscore.plan.instructions import is_prose, placed_imports
from loopscore.plan.resolve import Resolver
from loopscore.spec.document import Place


def with_imports(
    agent: AgentSetup, checkout: Checkout | None, setups: Sequence[Overlay], resolver: Resolver, near: Place
) -> AgentSetup:
    """`setups` are the task's and the variant's."""
    context, (of_task, own) = agent.context, map(_origins, setups)
    _refuse_clashes(agent, setups[1], resolver, near)
    given = own | _origins(context)
    withheld = resolver.unshown(for_agent=True)

    def may_lay_down(place: str, origin: Path) -> bool:
        real = origin.resolve()
        if not withheld.isdisjoint(map(str, (real, *real.parents))):
            return False
        tree = checkout and checkout.content
        return is_prose(place) or not (
            place in of_task or (tree and tree.repository.object_id(f"{tree.object_id}:{place}"))
        )

    kind, project = str(agent.settings.type), resolver.moved(resolver.benchmark.project)
    instructions = adapter_for(agent.settings).instructions if agent.settings.instructions else None
    try:
        added = placed_imports(of_task | given, kind, project, instructions, may_lay_down)
        # What a variant's own files import takes the place of the task's, as any file of a variant does.
        added |= placed_imports(given, kind, project, instructions, may_lay_down) if of_task else {}
        copies = {path: resolver.source_at(x, True) for path, x in added.items() if isinstance(x, Path)}
    except OSError as error:
        raise resolver.benchmark.document.error_at(
            near, f"cannot read {error.filename}: {error.strerror}"
        ) from None
    if not added:
        return agent
    texts = {path: text for path, text in added.items() if isinstance(text, str)}
    kept = {path: source for path, source in context.copies.items() if path not in texts}
    return replace(agent, context=Overlay((), kept | copies, texts))


def _origins(overlay: Overlay) -> dict[str, Path | None]:
    """Each file that it writes, and the local file that that is a copy of."""
    found: dict[str, Path | None] = {}
    for place in sorted(overlay.copies, key=PurePosixPath):
        source = overlay.copies[place]
        found |= _files_of(source, place) if isinstance(source, LocalSource) else {place.rstrip("/"): None}
    return found | dict.fromkeys(overlay.files)


@functools.lru_cache(maxsize=64)
def _files_of(source: LocalSource, place: str) -> dict[str, Path | None]:
    return {os.path.normpath(f"{place}/{name}"): source.path / name for name in source.files()}


def _refuse_clashes(agent: AgentSetup, setup: Overlay, resolver: Resolver, near: Place) -> None:
    """Instructions and skills come last, and would silently replace what the variant's set-up names."""
    for target in agent.context.copies:
        for place in (*setup.copies, *setup.files):
            if PurePosixPath(place).is_relative_to(target):
                key = "copy" if place in setup.copies else "files"
                written = Overlay((), {place: setup.copies[place]}) if key == "copy" else None
                if written and written.contents() <= agent.context.contents():
                    continue
                is_instructions = target == adapter_for(agent.settings).instructions
                other = f"agent.{'instructions' if is_instructions else 'skills'}"
                raise resolver.error(place, f'setup.{key} and {other} both write "{place}"; keep one', near)
