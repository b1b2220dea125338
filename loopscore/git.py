"""Git repositories that tasks start from: a local one, or a URL that is cloned once."""

import hashlib
import io
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from loopscore.errors import BadInput
from loopscore.files import cache_folder
from loopscore.locks import hold_folder, made_once

URL = re.compile(r"[a-z][a-z0-9+]*://|[\w.-]+@[\w.-]+:")
CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")  # may name a commit that is on no branch
LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
NO_REASON = "git failed"
FOLDER_MODE, LINK_MODE, SUBMODULE_MODE = "040000", "120000", "160000"
BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
FOR_EXPORT = (
    *(f"core.{name}=false" for name in ("sparseCheckout", "autocrlf", "fsmonitor", "splitIndex")),
    "submodule.recurse=false",
    "checkout.workers=0",  # one for each processor
    *(f"filter.lfs.{setting}" for setting in ("smudge=", "process=", "required=false")),
)
WITHOUT_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
# A fixed author and date give every copy of a workspace the same commit.
FIRST_COMMIT = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "dev"), ("EMAIL", "dev@localhost"), ("DATE", "2020-01-01T00:00:00Z"))
}
# In an uncompressed object, a secret that the agent commits can be found and kept out of the store.
# Large files are committed as they are, so an installed Git LFS must not take them for changed.
WORKSPACE_CONFIG = """\
[core]
\tcheckStat = minimal
\ttrustctime = false
\tlooseCompression = 0
[user]
\tname = dev
\temail = dev@localhost
[gc]
\tauto = 0
[filter "lfs"]
\tclean =
\tsmudge =
\tprocess =
\trequired = false
"""


class GitError(BadInput):
    pass


def git(
    *args: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None, stdin: bytes = b""
) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
    try:
        done = subprocess.run(
            ["git", *args],
            cwd=cwd,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            input=stdin,
            capture_output=True,
        )
    except FileNotFoundError:
        raise BadInput("git is not installed") from None
    if done.returncode:
        raise GitError(CREDENTIALS.sub("", done.stderr.decode(errors="replace").strip()) or NO_REASON)
    return done.stdout


@dataclass(frozen=True)
class Repository:
    git_dir: Path
    checkout: Path | None = None  # the work tree of a local repository
    url: str | None = None

    @staticmethod
    def at(origin: str, base: Path) -> "Repository":
        if URL.match(origin):
            return Repository.cloned(origin)
        folder = (base / os.path.expanduser(origin)).resolve()
        if not folder.is_dir():
            raise BadInput(f'the repository "{origin}" does not exist (looked for {folder})')
        try:
            facts = git("rev-parse", "--is-bare-repository", "--absolute-git-dir", cwd=folder)
            bare, git_dir = facts.splitlines()
            top = None if bare == b"true" else git("rev-parse", "--show-toplevel", cwd=folder).rstrip(b"\n")
        except GitError as error:
            raise BadInput(f'cannot open the repository "{origin}": {error}') from None
        return Repository(Path(os.fsdecode(git_dir)), Path(os.fsdecode(top)) if top else None)

    @staticmethod
    def cloned(url: str) -> "Repository":
        public = CREDENTIALS.sub("", url)
        folder = cache_folder() / "repos" / hashlib.sha256(public.encode()).hexdigest()[:16]

        def clone(partial: Path) -> None:
            try:
                git("clone", "--bare", "--quiet", "--", url, partial)
            except GitError as error:
                raise BadInput(f'cannot clone "{public}": {error}') from None
            git("--git-dir", partial, "remote", "remove", "origin")

        return Repository(made_once(folder / "git", clone), url=url)

    @property
    def common_dir(self) -> Path:
        """Where the objects are, which for a linked work tree is above `git_dir`."""
        return self.git_dir.parent.parent if self.git_dir.parent.name == "worktrees" else self.git_dir

    @property
    def origin(self) -> str | None:
        return self.url or self.settings().get("remote.origin.url")

    def settings(self, *source: str) -> dict[str, str]:
        """Its configuration, or that of another source that `git config` reads."""
        try:
            lines = os.fsdecode(self.git("config", *source, "--list", "-z")).split("\0")
        except GitError:
            return {}
        return {key: value for key, _, value in (line.partition("\n") for line in lines)}

    def copies(self) -> list[Path]:
        """Where on this machine its files can be read: all work trees, and a file:// URL's origin."""
        if self.url:
            return [Path(unquote(urlsplit(self.url).path))] if self.url.startswith("file://") else []
        lines = os.fsdecode(self.git("worktree", "list", "--porcelain")).splitlines()
        trees = [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]
        return [self.checkout or self.git_dir, *trees]

    def git(self, *args: str | Path, env: Mapping[str, str] | None = None, stdin: bytes = b"") -> bytes:
        # A submodule's own setting names a work tree that may be gone.
        unchecked = ("--work-tree", ".") if "modules" in self.git_dir.parts and not self.url else ()
        return git("--git-dir", self.git_dir, *unchecked, *args, cwd=self.git_dir, env=env, stdin=stdin)

    def commit(self, ref: str) -> str:
        """The full hash. A clone is fetched again only for a ref that it lacks."""
        found = self.object_id(f"{ref}^{{commit}}")
        if not found and self.url:
            with hold_folder(self.git_dir.parent):
                try:
                    self.git("fetch", "--quiet", "--", self.url, *BRANCHES_AND_TAGS)
                    if FULL_HASH.fullmatch(ref) and not self.object_id(f"{ref}^{{commit}}"):
                        self.git("fetch", "--quiet", "--", self.url, f"{ref}:refs/pinned/{ref}")
                except GitError as error:
                    message = f'the ref "{ref}" is not in the clone, and fetching failed: {error}'
                    raise BadInput(message) from None
            found = self.object_id(f"{ref}^{{commit}}")
        if not found:
            where = CREDENTIALS.sub("", self.url or str(self.checkout or self.git_dir))
            raise BadInput(f'the ref "{ref}" is not in the repository {where}')
        return found

    def object_id(self, name: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", name).decode().strip()
        except GitError:
            return None

    def entry(self, commit: str, path: str) -> tuple[str, str]:
        """The mode and object id of a path in a commit; empty if it has none."""
        if path == ".":
            return FOLDER_MODE, self.object_id(f"{commit}^{{tree}}") or ""
        line = self.git("--literal-pathspecs", "ls-tree", "--full-tree", commit, "--", path).split()
        return (line[0].decode(), line[2].decode()) if line else ("", "")

    def entries(self, commit: str, *parts: str) -> dict[str, tuple[str, str]]:
        """The mode and object id of each file and submodule, or of those whose line has one of `parts`."""
        lines = os.fsdecode(self.git("ls-tree", "-rz", "--full-tree", commit)).split("\0")[:-1]
        chosen = (line.partition("\t") for part in parts or [""] for line in lines if part in line)
        return {path: (facts[:6], facts.rpartition(" ")[2]) for facts, _, path in chosen}

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes]:
        answer = io.BytesIO(self.git("cat-file", "--batch", stdin="\n".join(ids).encode()) if ids else b"")
        while header := answer.readline():
            yield answer.read(int(header.split()[2]) + 1)[:-1]

    def export(self, tree: str, destination: Path) -> None:
        """Write out the files of a commit or tree, without touching the repository."""
        destination.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            self.git(
                *(word for setting in FOR_EXPORT for word in ("-c", setting)),
                *("--work-tree", destination.absolute(), "read-tree", "--reset", "-u", tree),
                env={"GIT_INDEX_FILE": f"{scratch}/index"},
            )


def start_history(workspace: Path) -> None:
    """Make the files one first commit. With no other history, git objects give nothing away."""
    env = WITHOUT_USER_CONFIG | FIRST_COMMIT
    git("init", "--quiet", "--template=", "--initial-branch=main", cwd=workspace, env=env)
    with (workspace / ".git/config").open("a") as config:
        config.write(WORKSPACE_CONFIG)
    # A threshold of one byte streams the files into one pack, which is far quicker to copy.
    packed = ("-c", "core.bigFileThreshold=1", "-c", "pack.compression=1")
    git(*packed, "add", "--all", "--force", cwd=workspace, env=env)
    git("commit", "--quiet", "--allow-empty", "--message", "Initial commit", cwd=workspace, env=env)


def any_ignored(paths: Sequence[Path], project: Path) -> bool:
    if not (project / ".git").exists():
        return False
    try:
        return bool(
            git("check-ignore", "--stdin", "-z", cwd=project, stdin=b"\0".join(map(os.fsencode, paths)))
        )
    except GitError as error:
        return str(error) != NO_REASON  # it fails without a word when nothing is ignored
