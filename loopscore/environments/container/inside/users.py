"""Who a command runs as, and who owns the files that a container shares with this machine."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Owner = tuple[int, int]


class Account(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    home: str


def account_of(user: str) -> Account:
    """`user` is a name or a number, with or without a colon and a group. An empty one is root."""
    name, _, group = (user or "0").partition(":")
    entry = next((each for each in _table("/etc/passwd", 7) if name in (each[0], each[2])), None)
    if not (entry or name.isdigit() or name == "root"):
        raise ValueError(f'the image has no user "{name}"')
    name, _, uid, gid, _, home, _ = entry or [name, "", name.replace("root", "0"), "0", "", "/", ""]
    groups = _table("/etc/group", 4)
    gid = next((each[2] for each in groups if each[0] == group), group or gid)
    if not gid.isdigit():
        raise ValueError(f'the image has no group "{gid}"')
    return Account(int(uid), int(gid), [int(each[2]) for each in groups if name in each[3].split(",")], home)


def _table(file: str, width: int) -> list[list[str]]:
    """The C library would load the image's own modules for this, which do not fit it."""
    with contextlib.suppress(OSError), open(file, errors="replace") as lines:
        return [fields for line in lines if len(fields := line.rstrip("\n").split(":")) == width]
    return []


def walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    waiting = [top]
    while waiting:
        with contextlib.suppress(OSError):  # a program may be at work
            info = os.lstat(path := waiting.pop())
            yield path, info
            if stat.S_ISDIR(info.st_mode):
                waiting += (os.path.join(path, name) for name in os.listdir(path))


def open_up(folders: Iterable[str]) -> None:
    """For folders that both sides use at the same time. Outside, they lie in one that is the user's alone."""
    for path, info in (entry for folder in folders for entry in walk(folder)):
        wanted = 0o777 if stat.S_ISDIR(info.st_mode) else 0o666
        if info.st_mode & wanted != wanted:
            with contextlib.suppress(OSError):
                os.chmod(path, stat.S_IMODE(info.st_mode) | wanted)


class Ownership:
    """While a command runs, the workspace belongs to the container's users. Otherwise to the host's."""

    def __init__(self, folder: str | None, user: Owner, host: Owner, others: dict[str, list[int]]) -> None:
        self._folder, self._user, self._host = folder, user, host
        self.others = others  # by path, the owner of what is not the user's

    def lend(self) -> None:
        for path, info in walk(self._folder) if self._folder else ():
            if path in self.others:
                give(path, info, self.others[path])
            elif self._user[0] or stat.S_ISDIR(info.st_mode):  # root needs no more than git asks for
                give(path, info, self._user)

    def give_back(self) -> None:
        self.others = {}
        usual = [self._user] if self._user[0] else [self._user, self._host]
        for path, info in walk(self._folder) if self._folder else ():
            if (info.st_uid, info.st_gid) not in usual:
                self.others[path] = [info.st_uid, info.st_gid]
            give(path, info, self._host)


def give(path: str, info: os.stat_result, owner: Iterable[int]) -> None:
    uid, gid = owner
    if (info.st_uid, info.st_gid) != (uid, gid):
        with contextlib.suppress(OSError):
            os.lchown(path, uid, gid)
            if info.st_mode & (stat.S_ISUID | stat.S_ISGID):  # which that has cleared
                os.chmod(path, stat.S_IMODE(info.st_mode))
