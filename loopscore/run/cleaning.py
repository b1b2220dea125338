"""Find and delete the runs that no benchmark uses."""

from collections.abc import Sequence
from pathlib import Path

from loopscore.environments.scratch import sweep
from loopscore.plan.choices import Choices
from loopscore.plan.plan import planned, read_file
from loopscore.results.ledger import Ledger
from loopscore.run.keeping import inputs_named_by
from loopscore.spec.discovery import benchmark_files, is_benchmark
from loopscore.store import Store, fingerprint_in


def unused_runs(files: Sequence[Path], choices: Choices) -> list[tuple[Store, str]]:
    """In the stores of these files. Repeats beyond runCount are kept, since raising it would use them."""
    stores = {part.folder: part for file in files for part in Store(read_file(file).results).parts()}
    outputs = {folder.parent for folder in stores}
    neighbours = filter(is_benchmark, (other for file in files for other in file.parent.glob("*.bench.*")))
    known = {path.resolve(): path for path in (*files, *benchmark_files(), *neighbours)}
    in_use: set[str] = set()
    for file in known.values():
        benchmark = read_file(file)
        if benchmark.output not in outputs:
            continue
        for asked in [choices, Choices.of({})] if choices.model or choices.against else [choices]:
            with planned(benchmark, asked) as plan:
                placed = (run.case for run in Ledger(plan).runs)
                in_use.update(case.fingerprint for case in (*placed, *plan.cases))
    for store in {each.folder: each for own in stores.values() for each in (own, *own.others())}.values():
        in_use.update(map(fingerprint_in, store.reported_keys()))
    return [
        (store, key)
        for _, store in sorted(stores.items())
        for key in store.run_keys()
        if fingerprint_in(key) not in in_use
    ]


def delete(runs: Sequence[tuple[Store, str]]) -> int:
    """Returns how many were deleted: one that another invocation is working on is left."""
    deleted = 0
    for store, key in runs:
        if held := store.lock(key):
            with held:
                store.delete(key)
                deleted += 1
    for store in {store for store, _ in runs}:
        left = (attempt for key in store.run_keys() for attempt in store.attempts(key))
        store.drop_inputs(keep=inputs_named_by(left))
    sweep()
    return deleted
