"""The results folder, and the only code that knows its layout. Files are added, never rewritten."""

import contextlib
import io
import json
import os
import re
import secrets
import shutil
import sys
import threading
import tomllib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pydantic import ValidationError

from loopscore.errors import BadInput
from loopscore.locks import lock_folder
from loopscore.records import (
    FORMAT,
    AgentRecord,
    ErrorRecord,
    Measurement,
    Request,
    Scored,
    ScoreRecord,
    Stored,
    Transcript,
    WorkspaceRecord,
)
from loopscore.text import excerpt

R = TypeVar("R", bound=Stored)

CASE = "case.json"
INPUTS = "inputs.toml"
WORKSPACE = "workspace.json"
AGENT = "agent.json"
TRANSCRIPT = "transcript.json"
STDOUT = "stdout.log"
STDERR = "stderr.log"
PATCH = "changes.patch"
ARCHIVE = "files.tar.gz"
INSTALLS = "installs.tar.gz"
DISPATCH = "cluster.json"
UNSTARTED = "unstarted"  # there while only the workspace has been asked for
SUMMARY = "summary.json"
PAGE = "report.html"
HISTORY = "history"
NAME = re.compile(r"\d{8}T\d{6}\.\d{6}-\w+")
MAY_BE_PAID = re.compile(r"(?!score-|error-|shell-).+-(\w+)\.json")
PROCESS = secrets.token_hex(4)
STAMP = "%Y%m%dT%H%M%S.%f"


def unique_name(after: str = "") -> str:
    """No other machine will choose it. It sorts by time, and behind `after` even if a clock is wrong."""
    now = datetime.now(UTC)
    if now.strftime(STAMP) <= after:
        now = time_of(after) + timedelta(microseconds=1)
    return f"{now.strftime(STAMP)}-{secrets.token_hex(3)}"


def time_of(name: str) -> datetime:
    return datetime.fromisoformat(name.partition("-")[0]).replace(tzinfo=UTC)


@contextlib.contextmanager
def writing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all. A durable one also survives a power cut."""
    partial = f"{path}.{PROCESS}-{threading.get_ident():x}.partial"
    try:
        with open(partial, "wb", buffering=io.DEFAULT_BUFFER_SIZE) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


def _format_of(content: bytes) -> int:
    try:
        return int(json.loads(content)["format"])
    except (ValueError, KeyError, TypeError):
        return FORMAT


def _read(path: Path, kind: type[R]) -> R | None:
    """A record, or None if its file is missing or damaged."""
    try:
        with path.open("rb", buffering=0) as file:
            content = file.read()
        record = kind.model_validate_json(content)
        found = record.format
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError:
        record, found = None, _format_of(content)
    if found > FORMAT:
        raise BadInput(f"{path} has format {found}, and this loopscore reads up to {FORMAT}; upgrade it")
    return record


@lru_cache(maxsize=256)
def _parsed_inputs(text: str) -> dict[str, Any]:
    """All attempts at a case share the result."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}


def _names(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


def key_of(fingerprint: str, repeat: int) -> str:
    return f"{fingerprint}-{repeat}"


def fingerprint_in(key: str) -> str:
    return key.partition("-")[0]


def repeat_in(key: str) -> str:
    return key.partition("-")[2]


def score_file(score_hash: str) -> str:
    return f"score-{score_hash}.json"


def measure_file(measure_type: str, measure_hash: str, ending: str = "json") -> str:
    return f"{measure_type}-{measure_hash}.{ending}"


def is_target(name: str) -> bool:
    """Such a file says that its stage is done, so it is written last."""
    return name == AGENT or _is_score(name)


def _is_score(name: str) -> bool:
    return name.startswith("score-") and name.endswith(".json")


class Attempt:
    """One try at a run. Reads are remembered: `again()` sees later changes."""

    def __init__(self, store: "Store", key: str, name: str) -> None:
        self.store, self.key, self.name = store, key, name
        self._scores: dict[str, ScoreRecord | None] = {}

    @staticmethod
    def at(folder: Path) -> "Attempt | None":
        folder = folder.resolve()
        if not (NAME.fullmatch(folder.name) and folder.is_dir()):
            return None
        return Attempt(Store(folder.parent.parent.parent), folder.parent.name, folder.name)

    def again(self) -> "Attempt":
        return self.store.attempt(self.key, self.name)

    @cached_property
    def folder(self) -> Path:
        return self.store.folder.joinpath("runs", self.key, self.name)

    def seen_from(self, store: "Store") -> str:
        """Its folder, relative to a benchmark's reports."""
        above = "" if store is self.store else f"../{self.store.name}/"
        return f"{above}runs/{self.key}/{self.name}"

    @property
    def started(self) -> datetime:
        """An attempt of format 1 has only its name, which says when it was planned."""
        workspace = self.agent.workspace if self.agent else self.workspace
        return (workspace and workspace.started) or time_of(self.name)

    @cached_property
    def files(self) -> list[str]:
        return _names(self.folder)

    def path(self, name: str) -> Path:
        return self.folder / name

    def read(self, name: str, kind: type[R]) -> R | None:
        return _read(self.path(name), kind)

    def text(self, name: str, limit: int = sys.maxsize) -> str:
        return excerpt(self.path(name), limit).decode(errors="replace") if name in self.files else ""

    def write(self, name: str, content: Stored | bytes, *, durable: bool = False) -> None:
        with writing(self.path(name), durable=durable) as file:
            file.write(content if isinstance(content, bytes) else content.model_dump_json().encode())

    @cached_property
    def agent(self) -> AgentRecord | None:
        return self.read(AGENT, AgentRecord)

    @property
    def workspace(self) -> WorkspaceRecord | None:
        return self.read(WORKSPACE, WorkspaceRecord)

    @property
    def transcript(self) -> Transcript | None:
        return self.read(TRANSCRIPT, Transcript)

    @property
    def inputs(self) -> dict[str, Any]:
        return _parsed_inputs(self.text(INPUTS))

    def score(self, score_hash: str) -> ScoreRecord | None:
        if score_hash not in self._scores:
            self._scores[score_hash] = self.read(score_file(score_hash), ScoreRecord)
        return self._scores[score_hash]

    @property
    def last_score(self) -> ScoreRecord | None:
        """By whichever measures scored it last."""
        names = sorted(filter(_is_score, self.files), key=lambda name: -self.path(name).stat().st_mtime_ns)
        return next(filter(None, (self.read(name, ScoreRecord) for name in names)), None)

    def measurement(self, measure_type: str, measure_hash: str) -> Measurement | None:
        return self.read(measure_file(measure_type, measure_hash), Measurement)

    def output(self, scored: Scored, limit: int = sys.maxsize) -> str:
        return self.text(measure_file(scored.result.type, scored.hash, "log"), limit)

    def paid_measurements(self) -> dict[str, Measurement]:
        """By hash, those of judges that the benchmark has since dropped too."""
        names = filter(None, map(MAY_BE_PAID.fullmatch, self.files))
        return {
            name[1]: found for name in names if (found := self.read(name[0], Measurement)) and found.usage
        }

    @cached_property
    def errors(self) -> list[ErrorRecord]:
        """Oldest first."""
        names = (name for name in self.files if name.startswith("error-") and name.endswith(".json"))
        found = [error for name in names if (error := self.read(name, ErrorRecord))]
        if AGENT in self.files and not self.agent:
            found.append(ErrorRecord(stage="agent", cause="damage", message=f"{self.path(AGENT)} is damaged"))
        return found

    def drop_partial_files(self) -> None:
        for name in self.files:
            if name.endswith(".partial"):
                self.path(name).unlink(missing_ok=True)

    def add_error(self, error: ErrorRecord) -> None:
        self.write(f"error-{unique_name()}.json", error)


class Store:
    """`<outputDir>/<benchmark>`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self._runs, self._requests, self._inputs = folder / "runs", folder / "requests", folder / "inputs"

    def beside(self, name: str) -> "Store":
        return type(self)(self.folder.parent / name)

    def attempt(self, key: str, name: str) -> Attempt:
        return Attempt(self, key, name)

    def others(self) -> list["Store"]:
        """Those of the other benchmarks under this outputDir."""
        names = (name for name in _names(self.folder.parent) if name != self.name)
        return [store for store in map(self.beside, names) if store.exists()]

    def create(self) -> None:
        """Transcripts are not for committing. Whoever wants that all the same deletes the file."""
        with contextlib.suppress(FileExistsError):
            self.folder.mkdir(parents=True)
            (self.folder / ".gitignore").write_text("*\n")

    def exists(self) -> bool:
        return os.path.isdir(self._runs) or os.path.isdir(self._requests)

    @cached_property
    def _cut(self) -> "Store | None":
        """0.3 cut a benchmark's name at its first dot. What it stored there belongs to this store."""
        return self.beside(self.name.partition(".")[0]) if "." in self.name else None

    def parts(self) -> list["Store"]:
        return [self, self._cut] if self._cut else [self]

    def run_keys(self) -> list[str]:
        return _names(self._runs)

    def attempts(self, key: str) -> list[Attempt]:
        """Oldest first."""
        found = [self.attempt(key, name) for name in _names(self._runs / key) if NAME.fullmatch(name)]
        if self._cut:
            found += (attempt for attempt in self._cut.attempts(key) if CASE not in attempt.files)
        return sorted(found, key=lambda attempt: attempt.name)

    def lock(self, key: str) -> contextlib.ExitStack | None:
        """Claim a run until the result is closed, or None if another invocation has it."""
        self.create()
        return lock_folder(self._runs / key, wait=False)

    def has(self, key: str) -> bool:
        return (self._runs / key).is_dir()

    def delete(self, key: str) -> None:
        shutil.rmtree(self._runs / key)

    def requests(self) -> dict[str, Request]:
        """By name, oldest first. The names sort together with those of attempts."""
        paths = (self._requests / name for name in _names(self._requests) if name.endswith(".json"))
        found = {p.stem: request for p in paths if NAME.fullmatch(p.stem) and (request := _read(p, Request))}
        if self._cut:
            found |= {name: request for name, request in self._cut.requests().items() if request.format == 1}
        return dict(sorted(found.items()))

    def add_request(self, name: str, request: Request) -> None:
        self.create()
        self._requests.mkdir(parents=True, exist_ok=True)
        with writing(self._requests / f"{name}.json", durable=True) as file:
            file.write(request.model_dump_json().encode())

    def history(self, kind: type[R]) -> list[R]:
        """Oldest first."""
        names = (name for name in _names(self.folder / HISTORY) if name.endswith(".json"))
        return [record for name in names if (record := _read(self.folder / HISTORY / name, kind))]

    def add_to_history(self, record: Stored) -> None:
        (self.folder / HISTORY).mkdir(parents=True, exist_ok=True)
        with writing(self.folder / HISTORY / f"{unique_name()}.json") as file:
            file.write(record.model_dump_json().encode())

    def kept_input(self, digest: str) -> Path:
        """An archive of a file or folder that runs were given, as it was then."""
        return self._inputs / f"{digest}.tar.gz"

    def keep_input(self, digest: str, archive: bytes) -> None:
        self._inputs.mkdir(parents=True, exist_ok=True)
        with writing(self.kept_input(digest)) as file:
            file.write(archive)

    def drop_inputs(self, keep: Iterable[str]) -> None:
        for path in set(self._inputs.glob("*.tar.gz")) - set(map(self.kept_input, keep)):
            path.unlink()

    def report(self, name: str) -> Path:
        return self.folder / name

    def write_report(self, name: str, text: str) -> None:
        try:
            self.create()
            with writing(self.report(name)) as file:
                file.write(text.encode(errors="replace"))
        except OSError as error:
            raise OSError(f"cannot write {os.path.relpath(self.report(name))}: {error.strerror}") from None

    def reported_keys(self) -> set[str]:
        """The runs that the last report shows, wherever they are stored."""
        try:
            rows = json.loads(self.report(SUMMARY).read_bytes())["runs"]
            return {Path(row["dir"]).parent.name for row in rows if row["dir"]}
        except FileNotFoundError:
            return set()
        except (ValueError, LookupError, TypeError):
            raise BadInput(f"{self.report(SUMMARY)} is damaged; `loopscore report` writes it again") from None
