"""One plug-in of each kind, as another package would write them."""

import os

from loopscore.agents.base import Adapter
from loopscore.environments.base import Environment
from loopscore.environments.workspace import Workspace
from loopscore.measures.base import Measure, Score
from loopscore.records import Measurement, Tokens
from loopscore.sources.base import TaskSource


class Parrot(Adapter):
    """For a CLI that prints {"said": TEXT, "tokens": N}."""

    def on_event(self, event):
        self.reading.say(event["said"])
        self.reading.totals[self.reading.turn] = (self.agent.model, Tokens(output=event["tokens"]))


class Short(Measure):
    most_words: int = 50

    version = int(os.environ.get("SHORT_VERSION", "1"))
    needs_workspace = False
    scoring_keys = frozenset({"most_words"})

    def take(self, run):
        return Measurement(values={"words": len(run.answer.split())})

    def score(self, found):
        passed = found.values["words"] <= self.most_words
        return Score(float(passed), passed)


class MarkedWorkspace(Workspace):
    def command_line(self, argv, access):
        return ["env", "MARK=marked", *argv]


class Marked(Environment):
    confines = False

    def open(self, folder, image=None):
        return MarkedWorkspace(folder, image)


class TaskLines(TaskSource):
    lines: str

    def tasks(self, folder):
        for number, line in enumerate((folder / self.lines).read_text().splitlines(), 1):
            yield {"name": f"line-{number}", "query": line}
