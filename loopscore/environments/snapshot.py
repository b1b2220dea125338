"""Store a final workspace as its difference from the prepared tree, and restore it."""

import hashlib
import io
import mmap
import os
import stat
import tarfile
import time
from pathlib import Path

from loopscore.environments.changes import Changes
from loopscore.errors import RunError
from loopscore.files import is_inside, make_room, quoted_paths, remove, unquoted_paths
from loopscore.records import Snapshot
from loopscore.secrets import Secrets
from loopscore.store import writing


def save(changes: Changes, archive: Path, secrets: Secrets) -> Snapshot:
    # They go before any measure runs, so that the workspace is the same now as when it is restored.
    too_deep = sorted(set(changes.after.too_deep) - set(changes.before.too_deep))
    for path in too_deep:
        remove(changes.after.root / path)
    snapshot = Snapshot(removed=quoted_paths(changes.removed), too_deep=quoted_paths(too_deep))
    if not changes.written:
        return snapshot
    entries, redacted = changes.after.entries, []
    with (
        writing(archive, durable=True) as file,
        tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as tar,
    ):
        # Folders have the time 0, so they come first; files keep their order of age for `restore`.
        for path in sorted(changes.written, key=lambda path: entries[path].modified):
            mode, origin, member = entries[path].mode, changes.after.root / path, tarfile.TarInfo(path)
            member.mode, member.mtime = stat.S_IMODE(mode), max(0, entries[path].modified // 10**9)
            if stat.S_ISDIR(mode):
                member.type = tarfile.DIRTYPE
            elif stat.S_ISLNK(mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(origin)
            elif entries[path].size:
                if _add_file(tar, member, origin, secrets):
                    redacted.append(path)
                continue
            tar.addfile(member)
    snapshot.archive, snapshot.redacted = checksum(archive), quoted_paths(redacted)
    return snapshot


def _add_file(tar: tarfile.TarFile, member: tarfile.TarInfo, origin: Path, secrets: Secrets) -> bool:
    with origin.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if not secrets.occur_in(content):
            member.size = len(content)
            tar.addfile(member, file)
            return False
        redacted = secrets.redact(content[:])
    member.size = len(redacted)
    tar.addfile(member, io.BytesIO(redacted))
    return True


def restore(
    snapshot: Snapshot, archive: Path, workspace: Path, secrets: Secrets, *, keeps_times: bool = False
) -> None:
    """Turn a copy of the prepared tree into the workspace as the agent left it."""
    for path in (workspace / relative for relative in unquoted_paths(snapshot.removed)):
        if is_inside(path.parent, workspace) and path.name != "..":
            remove(path)
    if snapshot.archive is None:
        return
    check_archive(snapshot, archive)
    redacted, started = set(unquoted_paths(snapshot.redacted)), time.time_ns()
    with tarfile.open(archive) as tar:
        for rank, member in enumerate(tar):
            if os.path.isabs(member.name) or ".." in member.name.split("/"):
                raise RunError(f'{archive} names "{member.name}", which is outside the workspace')
            target = workspace / member.name
            if not (member.isdir() and target.is_dir() and is_inside(target, workspace)):
                make_room(workspace, member.name)
            tar.extract(member, workspace, set_attrs=False, filter="tar")
            if member.isfile() and member.name in redacted:
                target.write_bytes(secrets.reveal(target.read_bytes(), needs_passwords=True))
            if not member.issym():
                target.chmod(member.mode & 0o777)
                # Newer than the prepared tree and in their old order, or make would trust stale products.
                when = int(member.mtime) * 10**9 if keeps_times and member.isfile() else started
                os.utime(target, ns=(started, when + rank * 1000))


def check_archive(snapshot: Snapshot, archive: Path) -> None:
    if not archive.exists() or checksum(archive) != snapshot.archive:
        raise RunError(f"{archive} is damaged, so this run cannot be scored again; redo it with --fresh")


def checksum(archive: Path) -> str:
    with archive.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
