"""Under --against, deleting a file that a variant names is a change like any other, and gets a verdict."""

from collections.abc import Callable, Iterator

from loopscore.spec.models import Variant
from loopscore.text import listing


def without_deleted(variant: Variant, is_deleted: Callable[[str], bool]) -> Variant:
    gone, agent = _deleted(variant, is_deleted), variant.agent
    kept = {
        "instructions": None if agent.instructions in gone else agent.instructions,
        "skills": [skill for skill in agent.skills if skill not in gone],
        "inputs": [path for path in agent.inputs if path not in gone],
    }
    copies = {place: source for place, source in variant.setup.copies.items() if source not in gone}
    setup = variant.setup.model_copy(update={"copies": copies})
    return variant.model_copy(update={"agent": agent.model_copy(update=kept), "setup": setup})


def notes_on_deleted(variant: Variant, is_deleted: Callable[[str], bool], ref: str) -> Iterator[str]:
    if gone := _deleted(variant, is_deleted):
        advice = "Take that out of the benchmark too, which will not run once both sides lack it."
        yield f"{variant.name} runs without {listing(gone)}, deleted since {ref}. {advice}"


def _deleted(variant: Variant, is_deleted: Callable[[str], bool]) -> list[str]:
    agent = variant.agent
    named = (agent.instructions, *agent.skills, *agent.inputs, *variant.setup.copies.values())
    return [path for path in dict.fromkeys(named) if isinstance(path, str) and is_deleted(path)]
