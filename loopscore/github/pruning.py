"""Leave out of the archive the runs that no report has shown for a long time."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

from loopscore.run.keeping import inputs_named_by
from loopscore.store import Store, fingerprint_in


def expired(marks: Path, stores: Sequence[Store], in_use: Iterable[str], today: date, days: int) -> set[str]:
    """The fingerprints that have gone unused for more than `days`, counted from when they were first seen.

    `marks` holds an empty file FINGERPRINT.DATE for each, so that merging two archives keeps the later date.
    """
    marks.mkdir(exist_ok=True)
    last_used = {}
    for mark in sorted(marks.iterdir()):
        last_used[mark.stem] = date.fromisoformat(mark.suffix[1:])
        mark.unlink()
    last_used |= dict.fromkeys(map(fingerprint_in, in_use), today)
    stored = {fingerprint_in(key) for store in stores for key in store.run_keys()}
    old = {each for each in stored if today - last_used.get(each, today) > timedelta(days)}
    for each in stored - old:
        (marks / f"{each}.{last_used.get(each, today)}").touch()
    return old


def files_of(store: Store, fingerprints: set[str]) -> Iterator[Path]:
    """Their runs, and the kept inputs that no other run was given."""
    going = {key for key in store.run_keys() if fingerprint_in(key) in fingerprints}
    if not going:
        return
    of_going, of_staying = (
        inputs_named_by(attempt for key in keys for attempt in store.attempts(key))
        for keys in (going, {*store.run_keys()} - going)
    )
    yield from (attempt.folder.parent for key in going for attempt in store.attempts(key))
    yield from map(store.kept_input, of_going - of_staying)
