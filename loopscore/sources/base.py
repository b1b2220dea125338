"""What a source of tasks is."""

from loopscore.spec.models import Asker, TaskEntry

__all__ = ["Asker", "TaskSource"]


class TaskSource(TaskEntry):
    """An entry under `tasks` that stands for many, such as `- tickets: backlog.csv`.

    A subclass has a field with the name of its entry point, by which the entry is known, and gives `tasks`.
    One that holds answers, or has something to tell the user, gives `supply` instead.
    """
