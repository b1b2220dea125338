"""Find the files, commits and variables that a benchmark names. What is missing is an error on its line."""

import contextlib
import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from loopscore.environments.layers import Checkout, LocalSource, Overlay, RepoSource, is_evals
from loopscore.environments.variables import is_base
from loopscore.errors import BadInput
from loopscore.git import FOLDER_MODE, Repository
from loopscore.measures.base import Measure
from loopscore.plan import former
from loopscore.plan.programs import packages_around
from loopscore.plan.trees import whole
from loopscore.secrets import is_secret, without_credentials
from loopscore.spec.benchmark import Benchmark
from loopscore.spec.discovery import ENDINGS
from loopscore.spec.document import Place
from loopscore.spec.models import Files, Repo, RepoFile
from loopscore.spec.variables import expand, is_not_set, variables_in
from loopscore.text import digest

OF_THE_MACHINE = {"PORT", "PWD", "HOSTNAME", "SHLVL", "TRAJECTORY_FILE"}  # beside the base set
MENTION = re.compile(r"""(> *["']?)?\{benchmarkDir\}(?=["']?/+([^\n;&|<>()`]{1,500}))""")
# Of a path that holds a variable or a placeholder, only the folder above that is known.
UNKNOWN_PART = re.compile(r"(^|/)[^/\s]*[${]\S*$")


class Resolver:
    """With `exported`, the project's files are taken from that copy of it at another commit."""

    def __init__(self, benchmark: Benchmark, env: Mapping[str, str], exported: Path | None = None) -> None:
        self.benchmark = benchmark
        self.env = env
        self._exported = exported
        self.folder = self.locate(".")
        self._answers_in = functools.cache(self._digest_of_answers)
        # By the digest of a source that 0.3 laid down differently: the digest it had then, and what differs.
        self.former_digests: dict[str, tuple[str, list[str]]] = {}
        self.source_at = functools.cache(self._source_at)
        self.unshown = functools.cache(self._unshown)
        self._left_out = functools.cache(self._real_paths)
        self._left_out_under = functools.cache(self._withheld_under)
        self._repository = functools.cache(Repository.at)
        self._commit = functools.cache(Repository.commit)
        self._entry = functools.cache(Repository.entry)
        self._whole = functools.cache(self._whole_at)
        self.error = benchmark.document.error_about

    def locate(self, text: str) -> Path:
        return self.moved(self.benchmark.resolve(text))

    def moved(self, path: Path) -> Path:
        if self._exported and path.is_relative_to(self.benchmark.project):
            return self._exported / path.relative_to(self.benchmark.project)
        return path

    def today(self, path: Path) -> Path:
        """The reverse of `moved`."""
        if self._exported and path.is_relative_to(self._exported):
            return self.benchmark.project / path.relative_to(self._exported)
        return path

    @functools.cached_property
    def own_files(self) -> frozenset[Path]:
        """What is loopscore's business and no agent's, even when a folder around it is copied."""
        benchmark = self.benchmark
        # An editor's backup of a benchmark file gives as much away.
        siblings = (file for ending in ENDINGS for file in benchmark.folder.glob(f"*{ending}*"))
        dotenvs = (folder / ".env" for folder in (Path.cwd(), benchmark.folder, benchmark.project))
        skill = benchmark.project / ".agents/skills/write-benchmark"  # from init
        shares_output = benchmark.folder.is_relative_to(benchmark.output)
        results = benchmark.results if shares_output else benchmark.output
        own = (benchmark.path, results, skill, *siblings, *dotenvs, *benchmark.withheld)
        return frozenset(map(self.moved, own))

    @functools.cached_property
    def solutions(self) -> frozenset[Path]:
        solutions = (task.solution for task in self.benchmark.tasks if task.solution)
        return frozenset(path for each in solutions for path in self._brought(each, each.command or ""))

    @functools.cached_property
    def withheld(self) -> frozenset[Path]:
        """All that no agent may see: the above, and the files of checks."""
        tasks = self.benchmark.tasks
        measures = (*self.benchmark.file.measure, *(measure for task in tasks for measure in task.measure))
        needs = (measure.needs() for measure in measures if isinstance(measure, Measure))
        hidden = {path for need in needs for path in self._brought(need.setup, need.command)}
        return self.own_files | self.solutions | hidden

    def _brought(self, block: Files, command: str) -> Iterator[Path]:
        # A test runner that a check names is a tool, and no secret.
        named = (name for name in self._mentions(command) if not packages_around(self.locate(name)))
        for text in (*block.copies.values(), *named):
            if isinstance(text, str) and not self.folder.is_relative_to(path := self.locate(text)):
                yield path

    def _real_paths(self, for_agent: bool) -> set[str]:
        return set(map(os.path.realpath, self.withheld if for_agent else self.own_files))

    def _unshown(self, *, for_agent: bool) -> frozenset[str]:
        """What does not show through beside a script."""
        return frozenset({*self._left_out(for_agent), *map(os.path.realpath, self.solutions)})

    def source(self, text: str, near: Place, *, for_agent: bool = True) -> LocalSource:
        path = self.locate(text)
        if not text or not os.path.exists(path):
            message = f'"{text}" does not exist (looked for {self.benchmark.resolve(text)})'
            raise self.error(text, message if text else "a path is empty", near)
        try:
            return self.source_at(path, for_agent)
        except OSError as error:
            raise self.error(text, f"cannot read {error.filename}: {error.strerror}", near) from None

    def _source_at(self, path: Path, for_agent: bool) -> LocalSource:
        left_out = self._left_out(for_agent)
        source = LocalSource.of(path, left_out, hides=lambda folder: for_agent and is_evals(folder))
        if evals := [f"{Path(*Path(each).parts[-2:])}/ is withheld" for each in source.listing.skipped]:
            self.former_digests[source.digest] = LocalSource.of(path, left_out).digest, evals
        return source

    def _whole_at(self, repository: Repository, commit: str, path: str, for_agent: bool) -> RepoSource | None:
        found = whole(repository, commit, path, for_agent=for_agent)
        if found and found.departures:
            self.former_digests[found.digest] = found.object_id, found.departures
        return found

    def mentioned(
        self, texts: Sequence[str], near: Place, *, for_agent: bool = True, required: bool = False
    ) -> dict[str, LocalSource]:
        """The files that commands or arguments name as `{benchmarkDir}/path`.

        A set-up command may test whether its file is there. A check without its file would just fail.
        """
        names = (name for text in texts for name in self._mentions(text))
        found = (name for name in names if required or not for_agent or os.path.exists(self.locate(name)))
        inside = (name for name in found if not self.folder.is_relative_to(self.locate(name)))
        return {name: self.source(name, near, for_agent=for_agent) for name in inside}

    def _mentions(self, text: str) -> Iterator[str]:
        for redirection, rest in MENTION.findall(text):
            if redirection:
                continue
            # The path may hold spaces, so it is the longest run of words that exists.
            words = [rest[: end.start()] for end in re.finditer(r"""[\s"',:]|$""", rest)]
            names = [UNKNOWN_PART.sub("", name) for name in words]
            found = next((name for name in reversed(names) if os.path.exists(self.locate(name))), None)
            if found is None:
                yield from sorted(glob.glob(names[0], root_dir=self.folder)) or names[:1]
            elif found:
                yield found

    def expanded(self, text: str, near: Place) -> str:
        for name in variables_in(text):
            if name not in self.env:
                raise self.unset(name, near)
        return expand(text, self.env)

    def values(self, names: Iterable[str]) -> dict[str, str]:
        """Of those that are set, and are neither a secret nor a matter of the machine."""
        counting = (name for name in sorted(self.env.keys() & names) if not is_base(name))
        values = {name: self.env[name] for name in counting if name not in OF_THE_MACHINE}
        return {name: without_credentials(text) for name, text in values.items() if not is_secret(name, text)}

    def variables(self, commands: Sequence[str]) -> dict[str, str]:
        """Those in braces that 0.3 hashed too. They keep their place in a hash, and so its keys hold."""
        values = former.variables(commands, self.env)
        return {name: without_credentials(text) for name, text in values.items() if not is_secret(name, text)}

    def unset(self, name: str, near: Place) -> BadInput:
        return self.error(f"${{{name}}}", is_not_set(name), near)

    def checkout(self, repo: Repo, near: Place) -> Checkout:
        key = "url" if repo.url else "path"
        origin, ref = self.expanded(repo.url or repo.path or "", near), self.expanded(repo.ref, near)
        place = (*near, "repo", key)
        try:
            repository = self._repository(origin, self.benchmark.folder)
            place = (*near, "repo", "ref")
            commit = self._commit(repository, ref)
        except BadInput as error:
            raise self.benchmark.document.error_at(place, str(error)) from None
        top, named = repository.checkout, self.benchmark.resolve(origin).resolve()
        inner = (
            named.relative_to(top) if top and named.is_relative_to(top) and named.name != ".git" else Path()
        )
        subdir = PurePosixPath(inner, repo.subdir or "")
        try:
            content = self._whole(repository, commit, str(subdir), True)
        except BadInput as error:
            raise self.benchmark.document.error_at((*near, "repo"), str(error)) from None
        if not content or content.mode != FOLDER_MODE:
            message = f'"{subdir}" is not a folder of the repository at {ref}'
            raise self.benchmark.document.error_at((*near, "repo", "subdir"), message)
        holder = (
            top if top and self.folder.is_relative_to(top) else self._original_of(repository, commit) or top
        )
        leave_out = self._left_out_under(holder / subdir) if holder else ()
        withheld = self._answers_in(content, holder / subdir) if holder else ""
        return Checkout(repository, commit, content, "/".join(subdir.parts), leave_out, withheld)

    def _digest_of_answers(self, tree: RepoSource, root: Path) -> str:
        """Which of a commit's files the agent does not get, because checks or solutions use them."""
        answers = sorted(path for path in self.withheld - self.own_files if root in path.parents)
        paths = [str(path.relative_to(root)) for path in answers]
        listing = ("--literal-pathspecs", "ls-tree", "-r", "--name-only", tree.object_id, "--", *paths)
        names = tree.repository.git(*listing) if paths else b""
        names += "".join(
            self._answers_in(part, root / path) for path, part in tree.submodules.items()
        ).encode()
        return digest(names) if names else ""

    def _original_of(self, repository: Repository, commit: str) -> Path | None:
        """The project, if the repository is another copy of it, such as the one at its URL."""
        project = self.benchmark.project
        if self._entry(repository, commit, str(self.benchmark.path.relative_to(project)))[0]:
            return project
        own = self.own_repository
        return project if own and own.object_id(f"{commit}^{{commit}}") else None

    @functools.cached_property
    def own_repository(self) -> Repository | None:
        """The one that holds the benchmark."""
        with contextlib.suppress(BadInput):
            if (self.benchmark.project / ".git").exists():
                return Repository.at(".", self.benchmark.project)
        return None

    def _withheld_under(self, root: Path) -> tuple[str, ...]:
        paths = {*map(str, self.withheld), *self._left_out(True)}
        return tuple(sorted(path.removeprefix(f"{root}/") for path in paths if path.startswith(f"{root}/")))

    def overlay(
        self, block: Files, checkout: Checkout | None, near: Place, *, for_agent: bool = True
    ) -> Overlay:
        for place in block.files:
            if not PurePosixPath(place).parts or place.endswith("/"):
                raise self.error(place, f'"{place}" must name one file', near)
        keys: dict[PurePosixPath, str] = {}
        for key, place in (
            *(("copy", each) for each in block.copies),
            *(("files", each) for each in block.files),
        ):
            if (first := keys.setdefault(PurePosixPath(place), f'{key} "{place}"')) != f'{key} "{place}"':
                raise self.error(place, f'{first} and {key} "{place}" write the same file; keep one', near)
        for pattern in block.remove:
            if not PurePosixPath(pattern).parts or any("**" in part != "**" for part in pattern.split("/")):
                message = f'"{pattern}" is not a glob; write "*" for everything, "**/x" for any depth'
                raise self.error(pattern, message, near)
        copies: dict[str, LocalSource | RepoSource] = {}
        for place, origin in block.copies.items():
            if isinstance(origin, RepoFile):
                copies[place] = self._repo_source(origin, checkout, near, for_agent)
            else:
                copies[place] = self.source(origin, near, for_agent=for_agent)
                if (place == "." or place.endswith("/")) and not self.locate(origin).is_dir():
                    message = f'"{origin}" is a file, so its destination needs a file name'
                    raise self.error(origin, message, near)
        return Overlay(block.remove, copies, block.files)

    def _repo_source(
        self, file: RepoFile, checkout: Checkout | None, near: Place, for_agent: bool
    ) -> RepoSource:
        if checkout is None:
            message = f'"{file.path}" is to come from a repository, but the task has no "repo"'
            raise self.error(file.path, message, near)
        try:
            commit = self._commit(checkout.repository, file.ref) if file.ref else checkout.commit
        except BadInput as error:
            raise self.error(file.ref or "", str(error), near) from None
        try:
            path = str(PurePosixPath(checkout.subdir, file.path))
            found = self._whole(checkout.repository, commit, path, for_agent)
        except BadInput as error:
            raise self.error(file.path, str(error), near) from None
        if not found:
            raise self.error(file.path, f'"{file.path}" is not in the repository at {commit[:12]}', near)
        return found


def digests_of(values: Mapping[str, str]) -> dict[str, str]:
    """What is stored of a variable that may hold anything."""
    return {name: digest(value) for name, value in values.items()}
