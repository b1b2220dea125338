"""What 0.3 stored under hashes that missed some of today's inputs.

Such a hash cannot say whether those inputs have changed. So the first invocation notes, as an alias, what
they are; an edit after that is a change like any other.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from loopscore.plan.case import Case, PlannedMeasure
from loopscore.results.sharing import Shelf
from loopscore.store import Attempt
from loopscore.text import fingerprint


def is_of_0_3(attempt: Attempt | None) -> bool:
    return bool(attempt and attempt.agent and attempt.agent.format == 1)


class Upgrade:
    def __init__(self, shelves: Sequence[Shelf], new_aliases: dict[str, str]) -> None:
        """It adds to `new_aliases`. The first shelf is the benchmark's own."""
        self._own, self._new = shelves[0].decided.aliases, new_aliases
        self._aliases = {
            new: old for shelf in reversed(shelves) for new, old in shelf.decided.aliases.items()
        }
        self._stored = {each for shelf in shelves for each in shelf.fingerprints}
        self._bound = set(self._aliases.values())
        self._redone = {old for new, old in self._aliases.items() if new != old and new in self._stored}
        self._keeps_its_hash = cache(self._decide)

    def stale_fingerprint(self, case: Case) -> str | None:
        """Under which its runs may be that lacked one of its inputs. Once redone, they stand for no other."""
        if not case.former.untracked:
            return None
        noted, former = self._aliases.get(case.fingerprint), case.former.fingerprint
        options = (former if former not in self._redone else None, noted)
        return next((each for each in options if each in self._stored), None)

    def note(self, new: str, old: str) -> None:
        if self._own.get(new) != old:
            self._new[new] = old

    def measures_as_before(self, case: Case, attempts: Iterable[Attempt]) -> frozenset[int]:
        """Those that keep the hash that 0.3 gave them, for a run with these attempts."""
        if not any(map(is_of_0_3, attempts)):
            return frozenset()
        return frozenset(number for number, each in enumerate(case.measures) if self._keeps_its_hash(each))

    def _decide(self, measure: PlannedMeasure) -> bool:
        new, old = (
            f"measure {fingerprint(each)}" for each in (measure.decisive, measure.former or measure.decisive)
        )
        keeps = self._aliases.get(new) == old or old not in self._bound
        if keeps:
            self.note(new, old)
        return keeps
