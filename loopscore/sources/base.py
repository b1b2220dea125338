"""What a source of tasks is."""

from loopscore.spec.models import TaskEntry


class TaskSource(TaskEntry):
    """An entry under `tasks` that stands for many, such as `- tickets: backlog.csv`.

    A subclass has a field with the name of its entry point, by which the entry is known, and gives `tasks`.
    """
