"""Prepared trees that outlast their invocation. Those used longest ago go when there are too many."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from loopscore.environments.base import Environment
from loopscore.environments.changes import Tree
from loopscore.environments.container.systems import drop_unheld
from loopscore.environments.images import Image
from loopscore.environments.layers import Overlay, Recipe
from loopscore.environments.scratch import scratch, scratch_root
from loopscore.errors import BadInput, RunError
from loopscore.files import cache_folder, quoted_paths, remove, unquoted_paths
from loopscore.locks import lock_folder
from loopscore.once import Once
from loopscore.records import Record
from loopscore.store import writing
from loopscore.text import fingerprint

LIMIT_VARIABLE, DEFAULT_GB = "LOOPSCORE_PREPARED_GB", 20
LABEL, GIVEN = "tree.json", "given"
BLOCK = 4096


class Label(Record):
    """Written last, so a tree that has one is whole."""

    seconds: float | None
    built_at: Path | None
    private_paths: list[str]
    digest: str | None
    size: int  # bytes; also shows whether something has cleaned up in the tree since


class PreparedTrees(contextlib.ExitStack):
    """Those of one project in one environment. None is deleted before this is closed."""

    def __init__(self, environment: Environment, env: Mapping[str, str], project: Path) -> None:
        super().__init__()
        self._environment, self._env, self._once = environment, env, Once()
        # What `prepare` installed into one toolchain is of no use with another.
        path = list(
            dict.fromkeys(map(os.path.realpath, filter(os.path.isdir, env.get("PATH", "").split(":"))))
        )
        self._circumstances = [repr(environment), str(project), str(scratch_root()), env.get("HOME"), path]
        self.callback(lambda: trim(limit()))

    def of(self, recipe: Recipe) -> Image:
        """If it cannot be built, it fails for every run alike."""

        def build() -> Image | str:
            try:
                if not (recipe.context.copies or recipe.context.files):
                    return self._prepared(recipe)
                shared = self.of(replace(recipe, context=Overlay()))
                return shared.with_context(recipe.context, self.enter_context(scratch()).workspace)
            except (RunError, BadInput, OSError) as error:
                return str(error)

        built = self._once(recipe.key, build)
        if isinstance(built, str):
            raise RunError(built)
        return built

    def _prepared(self, recipe: Recipe) -> Image:
        build = partial(self._environment.prepare, recipe, self._env)
        # At a ref, or on a worker, the benchmark's folder is gone by the next invocation.
        folders = (each.folder for each in recipe.prepare if "{benchmarkDir}" in each.text)
        system = self._environment.system_of(recipe, self._env)
        if not (recipe.prepare or system) or any(folder.is_relative_to(scratch_root()) for folder in folders):
            return build(self.enter_context(scratch()).workspace)
        private = [each.private for each in recipe.prepare]
        key = fingerprint([recipe.key, private, self._circumstances, system])
        return _kept(key, build, self._environment.still_has, self)


def shelf() -> Path:
    return cache_folder() / "prepared"


def _kept(
    key: str, build: Callable[[Path], Image], is_whole: Callable[[Image], bool], holding: contextlib.ExitStack
) -> Image:
    """The kept tree, or one built at the path that `build` is given. It stays while `holding` is open."""
    folder = shelf() / key
    with scratch(f"keeping {key}"):
        try:
            holding.callback(os.close, _share(folder))
        except OSError:  # a home folder that cannot be written
            return build(holding.enter_context(scratch()).workspace)
        if (image := _read(folder)) and is_whole(image):
            os.utime(folder)
            return image
        for name in os.listdir(folder):
            remove(folder / name)
        image = build(folder / "project")
        label = Label(
            seconds=image.seconds,
            built_at=image.built_at,
            private_paths=quoted_paths(list(image.private_paths)),
            digest=image.digest,
            size=_size_of(image),
        )
        (folder / GIVEN).write_text("\n".join(quoted_paths(list(image.given))))
        with writing(folder / LABEL) as file:
            file.write(label.model_dump_json().encode())
    trim(limit())
    return image


def limit() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_GB)
    if not text.replace(".", "", 1).isdecimal():
        raise BadInput(
            f'{LIMIT_VARIABLE} is "{text}"; it has to be a number of gigabytes, such as {DEFAULT_GB}'
        )
    return float(text) * 1e9


def trim(most_bytes: float) -> list[int]:
    """Returns the sizes of the trees that it deleted. One that is in use stays."""
    trees = []
    for folder in shelf().glob("*"):
        with contextlib.suppress(OSError):
            label = _label(folder)
            trees.append((folder.stat().st_mtime, label and label.size, folder))
    total, freed = sum(size or 0 for _, size, _ in trees), []
    for _, size, folder in sorted(trees, key=lambda tree: tree[0]):
        if (size is None or total > most_bytes) and (held := lock_folder(folder, wait=False)):
            with held:
                if size is None and _label(folder):
                    continue  # it was being built
                remove(folder / LABEL)
                remove(folder)
            total -= size or 0
            freed += [size] if size else []
    drop_unheld()
    return freed


def _share(folder: Path) -> int:
    os.makedirs(shelf(), mode=0o700, exist_ok=True)
    while True:
        folder.mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if os.fstat(descriptor).st_nlink:  # or it was deleted in the meantime
                return descriptor
            os.close(descriptor)


def _label(folder: Path) -> Label | None:
    try:
        return Label.model_validate_json((folder / LABEL).read_bytes())
    except (OSError, ValueError):
        return None


def _read(folder: Path) -> Image | None:
    if not (label := _label(folder)):
        return None
    trees, private_paths = (
        (Tree(folder / "project"), Tree(folder / "outside")),
        unquoted_paths(label.private_paths),
    )
    with contextlib.suppress(FileNotFoundError):
        given = set(unquoted_paths((folder / GIVEN).read_text().split()))
        image = Image(*trees, given, label.seconds, label.built_at, private_paths, label.digest)
        if _size_of(image) == label.size:
            return image
    return None


def _size_of(image: Image) -> int:
    entries = (entry for tree in (image.tree, image.outside) for entry in tree.everything.values())
    return BLOCK + sum(entry.size + BLOCK // 2 for entry in entries)
