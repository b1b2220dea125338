"""A commit's files, whole: git's own tree has only a reference for a submodule or a file of Git LFS."""

import functools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from loopscore.environments.layers import EVALS, SKILL, RepoSource
from loopscore.errors import BadInput
from loopscore.git import FOLDER_MODE, SUBMODULE_MODE, URL, GitError, Repository

POINTER = re.compile(rb"version https://\S+/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
LARGEST_POINTER = 1024


def whole(
    repository: Repository,
    commit: str,
    path: str = "",
    *,
    for_agent: bool = False,
    is_needed: Callable[[str], bool] = lambda _: True,
) -> RepoSource | None:
    """What a commit has at `path`, which may lie in a submodule. What is missing is fetched.

    A submodule or large file for which `is_needed` is false stays as git's tree has it.
    """
    wanted = PurePosixPath(path)
    mode, object_id = repository.entry(commit, str(wanted))
    is_a_file = bool(object_id) and mode not in (FOLDER_MODE, SUBMODULE_MODE)
    if is_a_file and not POINTER.match(next(repository.blobs([object_id]))):
        return RepoSource(repository, mode, object_id)
    links, evals, pointers = _survey(repository, commit)

    def in_submodule(name: str, inner: str = "") -> RepoSource | None:
        found = _submodule(repository, commit, name, links[name])
        if not found:
            return None
        return whole(
            found, links[name], inner, for_agent=for_agent, is_needed=lambda each: is_needed(f"{name}/{each}")
        )

    def inside(names: Iterable[str]) -> dict[str, str]:
        """Those that are wanted, each with its path from there."""
        below = (name for name in names if PurePosixPath(name).is_relative_to(wanted) and is_needed(name))
        return {name: "/".join(PurePosixPath(name).parts[len(wanted.parts) :]) for name in below}

    if holder := next((name for name in links if wanted.is_relative_to(name)), None):
        return in_submodule(holder, str(wanted.relative_to(holder)))
    if not object_id:
        return None
    submodules = {inner: source for name, inner in inside(links).items() if (source := in_submodule(name))}
    large = inside(pointers)
    objects = _objects(repository, commit, {name: pointers[name] for name in large})
    left_out = list(filter(None, inside(evals).values())) if for_agent else []
    large_files = {inner: objects[name] for name, inner in large.items()}
    return RepoSource(repository, mode, object_id, submodules, large_files, left_out)


@functools.lru_cache(maxsize=16)  # a task copies several paths of one commit
def _survey(repository: Repository, commit: str) -> tuple[dict[str, str], list[str], dict[str, str]]:
    """The commit of each submodule, the evals of skills, and the content's id for each file of Git LFS."""
    entries = repository.entries(commit, f"{SUBMODULE_MODE} commit", ".gitattributes", SKILL, f"{EVALS}/")
    links = {name: target for name, (mode, target) in entries.items() if mode == SUBMODULE_MODE}
    skills = (name.removesuffix(SKILL) for name in entries if f"/{name}".endswith(f"/{SKILL}"))
    evals = [
        f"{each}{EVALS}" for each in skills if any(name.startswith(f"{each}{EVALS}/") for name in entries)
    ]
    rules = [blob for name, (_, blob) in entries.items() if name.endswith(".gitattributes")]
    uses_lfs = any(b"filter=lfs" in text for text in repository.blobs(rules))
    return links, evals, dict(_pointers(repository, commit)) if uses_lfs else {}


def is_pointer(file: Path) -> bool:
    return (
        file.is_file() and file.stat().st_size <= LARGEST_POINTER and bool(POINTER.match(file.read_bytes()))
    )


def _submodule(parent: Repository, commit: str, path: str, target: str) -> Repository | None:
    """A repository that has its commit. None where `git clone --recursive` leaves the folder empty too."""
    listed = parent.settings("--blob", f"{commit}:.gitmodules")
    keys = (key for key, value in listed.items() if key.endswith(".path") and value == path)
    section = next(keys, "").removesuffix(".path")
    if not section or listed.get(f"{section}.update") == "none":
        return None
    name = section.removeprefix("submodule.")
    places = [parent.git_dir / "modules" / name, parent.common_dir / "modules" / name]
    if parent.checkout and (parent.checkout / path / ".git").exists():
        places.insert(0, parent.checkout / path)
    try:
        for place in places:
            if place.is_dir() and ".." not in name.split("/"):
                found = Repository.at(".", place) if (place / ".git").exists() else Repository(place)
                if found.object_id(f"{target}^{{commit}}"):
                    return found
        url = parent.settings().get(f"{section}.url") or listed.get(f"{section}.url", "")
        found = Repository.at(_address(parent, url), parent.checkout or parent.git_dir)
        found.commit(target)
    except BadInput as error:
        advice = "Check it out with `git submodule update --init --recursive`"
        raise BadInput(f'the submodule "{path}" cannot be had: {error}. {advice}') from None
    return found


def _address(parent: Repository, url: str) -> str:
    if url.startswith(("./", "../")):
        base = (parent.origin or str(parent.checkout or parent.git_dir)).rstrip("/")
        for step in url.split("/"):
            if step == "..":
                base = re.sub(r"/[^/:]*$|(?<=:)[^/:]*$", "", base)
            elif step != ".":
                base += step if base.endswith(":") else f"/{step}"
        url = base
    is_local = url.startswith("file://") or not URL.match(url)
    if not url or (is_local and parent.url and not parent.url.startswith("file://")):
        raise BadInput(f'"{url}" is no address of a remote repository')
    return url


def _pointers(repository: Repository, commit: str) -> Iterator[tuple[str, str]]:
    entries = repository.entries(commit)
    with tempfile.TemporaryDirectory() as scratch:
        env, names = {"GIT_INDEX_FILE": f"{scratch}/index"}, b"\0".join(map(os.fsencode, entries))
        repository.git("--work-tree", scratch, "read-tree", commit, env=env)
        asked = ("--work-tree", scratch, "check-attr", "--cached", "--stdin", "-z", "filter")
        words = os.fsdecode(repository.git(*asked, env=env, stdin=names)).split("\0")
    marked = (name for name, value in zip(words[::3], words[2::3], strict=False) if value == "lfs")
    files = [name for name in marked if entries[name][0] != SUBMODULE_MODE]
    for name, text in zip(files, repository.blobs([entries[name][1] for name in files]), strict=True):
        if pointer := POINTER.match(text):
            yield name, pointer[1].decode()


def _objects(repository: Repository, commit: str, pointers: Mapping[str, str]) -> dict[str, Path]:
    if not pointers:
        return {}
    folder = repository.common_dir / repository.settings().get("lfs.storage", "lfs") / "objects"
    files = {name: folder / oid[:2] / oid[2:4] / oid for name, oid in pointers.items()}
    if not (missing := [name for name, file in files.items() if not file.exists()]):
        return files
    problem = "its remote does not have it" if repository.origin else "the repository has no remote"
    if not shutil.which("git-lfs"):
        problem = "git-lfs is not installed"
    elif repository.origin:
        # A comma separates the patterns, so it is matched by a wildcard.
        patterns = ",".join(re.sub(r"[][,\\*?!#]", "?", name) for name in missing)
        only = patterns if len(patterns) < 100_000 else ""
        remote = ("-c", f"remote.origin.url={repository.url}") if repository.url else ()
        try:
            repository.git(*remote, "lfs", "fetch", f"--include={only}", "--exclude=", "origin", commit)
        except GitError as error:
            problem = str(error)
    if name := next((name for name in missing if not files[name].exists()), None):
        raise BadInput(f'"{name}" is kept by Git LFS, and cannot be fetched: {problem}')
    return files
