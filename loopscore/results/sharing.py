"""Find a run where it was stored: under the key that 0.3 gave it, or under another benchmark."""

from collections.abc import Iterable, Sequence

from loopscore.plan.case import Case
from loopscore.records import Request
from loopscore.results.standing import stand
from loopscore.store import Attempt, Store, fingerprint_in


def folded(requests: Iterable[Request]) -> Request:
    """What a store's requests say about keys and loans, the later ones winning."""
    whole = Request()
    for request in requests:
        whole.rechecks = max(whole.rechecks, request.rechecks)
        whole.rechecked |= request.rechecked
        whole.borrowed |= request.borrowed
        whole.aliases |= request.aliases
    return whole


class Shelf:
    """What a store holds, listed once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.decided = folded(store.requests().values())
        self.keys = {key for part in store.parts() for key in part.run_keys()}
        self.fingerprints = set(map(fingerprint_in, (*self.keys, *self.decided.borrowed)))

    def recheck_of(self, key: str) -> int | str:
        return self.decided.rechecked.get(key, self.decided.rechecks)


def stored_fingerprints(cases: Sequence[Case], shelves: Sequence[Shelf]) -> dict[Case, str]:
    """The fingerprint under which each case has its runs. An earlier shelf is preferred."""
    found: dict[Case, str] = {}
    for shelf in shelves:
        noted = shelf.decided.aliases
        bound = set(noted.values())
        formers = {
            case: case.former.fingerprint
            for case in cases
            if not case.former.untracked
            and not (case.former.misses_a_credential and case.former.fingerprint in bound)
        }
        # These hold from the first look on, so that the runs stay when `after` is then edited.
        of_today = {case.fingerprint: old for case, old in formers.items() if old in shelf.fingerprints}
        taken = {*of_today.values(), *found.values()}
        aliases = {new: old for new, old in noted.items() if old not in taken} | of_today
        for case in cases:
            alias = None if case.former.untracked else aliases.get(case.fingerprint)
            options = (formers.get(case), alias, case.fingerprint)
            if stored := next((each for each in options if each in shelf.fingerprints), None):
                found.setdefault(case, stored)
    return {case: found.get(case, case.fingerprint) for case in cases}


def best_loan(stores: Iterable[Store], key: str, least_limit: float) -> Attempt | None:
    """The newest attempt that counts for another benchmark. How it scored plays no part."""
    offers = []
    for store in stores:
        firsts = [
            each for each in store.attempts(key) if each.agent and each.agent.workspace.reason != "failed"
        ]
        offers.append(stand(firsts, least_limit=least_limit).counted)
    return max(filter(None, offers), key=lambda attempt: attempt.name, default=None)
