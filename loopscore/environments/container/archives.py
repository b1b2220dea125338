"""A container's changes on their way into the store and out of it. Secrets are swapped for marks."""

import io
import json
import mmap
import re
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from loopscore.environments.snapshot import check_archive, checksum
from loopscore.files import quoted_paths, unquoted_paths
from loopscore.records import Installs, Snapshot
from loopscore.secrets import Secrets
from loopscore.store import writing

# Programs write here of their own accord.
NO_WORK = re.compile(r"(root/|home/[^/]+/)?\.|(run|var/(cache|log|tmp))/|.*__pycache__/")


def store(layer: Path, archive: Path, secrets: Secrets) -> Installs | None:
    """None if nothing has changed."""
    redacted = []

    def redact(name: str, content: IO[bytes]) -> bytes | None:
        if not secrets.occur_in(whole := content.read()):
            return None
        redacted.append(name)
        return secrets.redact(whole)

    with tarfile.open(layer, "r:") as tar:
        first, *members = tar
        notes = json.load(tar.extractfile(first) or io.BytesIO())
        if not (members or any(notes.values())):
            return None
        with writing(archive, durable=True) as file:
            _rewrite(tar, file, "w:gz", redact if _holds_any(layer, secrets) else lambda *_: None)
    changed = [*(member.name for member in members if not member.isdir()), *(p[1:] for p in notes["removed"])]
    return Installs(
        files=Snapshot(archive=checksum(archive), redacted=quoted_paths(redacted)),
        holds_work=not all(map(NO_WORK.match, changed)),
        is_fleeting=bool(notes["isFleeting"]),
    )


def fetch(installs: Installs, archive: Path, layer: Path, secrets: Secrets) -> None:
    check_archive(installs.files, archive)
    redacted = set(unquoted_paths(installs.files.redacted))

    def reveal(name: str, content: IO[bytes]) -> bytes | None:
        return secrets.reveal(content.read(), needs_passwords=True) if name in redacted else None

    with tarfile.open(archive) as tar, layer.open("wb") as file:
        _rewrite(tar, file, "w", reveal)


def _holds_any(layer: Path, secrets: Secrets) -> bool:
    with layer.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return secrets.occur_in(content)


def _rewrite(
    tar: tarfile.TarFile, file: IO[bytes], mode: str, change: Callable[[str, IO[bytes]], bytes | None]
) -> None:
    """`change` gives a file's new content, or None to leave it."""
    level = {"compresslevel": 1} if mode == "w:gz" else {}
    with tarfile.open(fileobj=file, mode=mode, **level) as out:  # type: ignore[call-overload]
        for member in tar:
            content = tar.extractfile(member) if member.isfile() else None
            if content and (new := change(member.name, content)) is not None:
                member.size, content = len(new), io.BytesIO(new)
            elif content:
                content.seek(0)
            out.addfile(member, content)
