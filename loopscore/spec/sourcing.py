"""Turn the entries under `tasks` into tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from loopscore.errors import BadInput
from loopscore.spec.document import Document, Place
from loopscore.spec.models import Asker, BenchmarkFile, Kinds, Task


@dataclass(frozen=True)
class Supplied:
    """What one entry stands for."""

    place: Place
    tasks: Sequence[Task]
    withheld: Sequence[Path]
    notes: Sequence[str]


def supplied(
    document: Document, path: Path, file: BenchmarkFile, kinds: Kinds, includers: tuple[Path, ...] = ()
) -> Iterator[Supplied]:
    for index, entry in enumerate(file.tasks):
        place, asker = ("tasks", index), Asker(path, file, kinds, includers, withheld=[], notes=[])
        try:
            tasks = [Task.model_validate(task, context=kinds) for task in entry.supply(asker)]
        except ValidationError as failure:
            error = failure.errors()[0]
            message = (
                f"a task of this source is not valid, at {'.'.join(map(str, error['loc']))}: {error['msg']}"
            )
            raise document.error_at(place, message) from None
        except (BadInput, OSError) as error:
            raise document.error_at(place, str(error)) from None
        if not (tasks or asker.notes):
            raise document.error_at(place, "this source has no tasks")
        yield Supplied(place, tasks, asker.withheld, asker.notes)
