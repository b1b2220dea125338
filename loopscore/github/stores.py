"""Carry the stores from job to job, as one archive that is both cached and uploaded.

An archive holds `stores/<benchmark>/`, and in `holds/` the name of every archive that went into it. So the
cache is only the quick way: whatever it lacks is fetched from the uploads. `used/` is for pruning.
"""

import contextlib
import glob
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from loopscore.api import load
from loopscore.errors import BadInput
from loopscore.github import pruning, workflow
from loopscore.github.api import Api, ApiError, Forbidden
from loopscore.github.job import ActionJob
from loopscore.spec.discovery import name_of
from loopscore.store import SUMMARY, Store
from loopscore.text import digest, plural


class Stores:
    def __init__(self, job: ActionJob) -> None:
        self.job = job
        self.archives, self._unpacked = job.folder / "archives", job.folder / "unpacked"

    def names(self) -> dict[str, str]:
        """Of caches and artifacts. A cache's key is a name, then the attempt."""
        own, base = self._scopes()
        part = self.job.inputs.part
        return {
            "archives": str(self.archives),
            "own": self._name(own, f"{part[0]}of{part[1]}" if part else "all"),
            "whole": self._name(own),
            "base": self._name(base),
            "any-own": f"loopscore-{own}-",
            "any-base": f"loopscore-{base}-",
            "shards": self._name(own, "*"),
        }

    def _name(self, scope: str, part: str = "all") -> str:
        return f"loopscore-{scope}-{self.job.subject}-{part}"

    def _scopes(self) -> tuple[str, str]:
        event = workflow.event()
        if pull_request := event.get("pull_request"):
            return f"pr{pull_request['number']}", _branch(pull_request["base"]["ref"])
        own = workflow.variable("GITHUB_REF_NAME")
        return _branch(own), _branch(event.get("repository", {}).get("default_branch", own))

    def restore(self, api: Api) -> None:
        cached = self._unpack()
        try:
            for name in self._sources(api):
                self._download(api, name)
        except ApiError as error:
            if not (cached or isinstance(error, Forbidden)):
                raise ApiError(f"Nothing was started, since earlier results may exist. {error}") from None
            advice = (
                "The job needs to read `actions` and `pull-requests`. "
                if isinstance(error, Forbidden)
                else ""
            )
            workflow.annotate("warning", f"Runs that the cache lacks may be paid for again. {advice}{error}")
        own = self._own_stores()
        for unpacked in self._unpacked.glob("stores/*"):
            # Another benchmark's store may hold runs that one of this job's can borrow.
            homes = (
                [own[unpacked.name]]
                if unpacked.name in own
                else [each.beside(unpacked.name) for each in own.values()]
            )
            distinct = list({home.folder: home for home in homes}.values())
            for home in distinct:
                home.create()
            for home in distinct[1:]:
                shutil.copytree(unpacked, home.folder, dirs_exist_ok=True)
            for part in list(unpacked.iterdir()) if distinct else ():
                _move_into(part, distinct[0].folder / part.name)

    def pack(self) -> None:
        """With the stores beside this job's own, which hold what those borrowed."""
        own = self._own_stores().values()
        stores = {
            store.folder: store for store in (*own, *(other for each in own for other in each.others()))
        }
        for store in stores.values():
            for folder in filter(Path.is_dir, store.folder.glob("*")):  # the files beside them are reports
                link = self._unpacked / "stores" / store.name / folder.name
                if link.exists():
                    shutil.copytree(folder, link, dirs_exist_ok=True)
                else:
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(folder)
        name = f"{self.names()['own']}.{self.job.attempt}"
        self._mark(name.rpartition(".")[0])  # by workflow run: the API does not tell an upload's attempt
        pruned = self.job.folder / "pruned"
        pruned.write_text("".join(f"./stores/{path}\n" for path in self._unused(list(stores.values()))))
        archive = self.archives / f"{name}.tar"
        _tar(
            "--create",
            "--dereference",
            "--exclude-from",
            pruned,
            "--file",
            archive,
            "-C",
            self._unpacked,
            ".",
        )

    def _unused(self, stores: list[Store]) -> Iterator[str]:
        """Globs for tar. While a benchmark gives no report, nobody knows which runs it needs."""
        reports = [Store(self.job.reports / name_of(file)) for file in self.job.files]
        if not all(each.report(SUMMARY).exists() for each in reports):
            return
        in_use = (key for each in reports for key in each.reported_keys())
        days = self.job.inputs.keep_days
        old = pruning.expired(self._unpacked / "used", stores, in_use, datetime.now(UTC).date(), days)
        if old:
            workflow.say(
                f"Left out of the archive: the runs of {plural(len(old), 'case')}, unused for {days} days."
            )
        for store in stores:
            for path in pruning.files_of(store, old):
                yield glob.escape(str(path.relative_to(store.folder.parent)))

    def _own_stores(self) -> dict[str, Store]:
        stores = {}
        for file in self.job.files:
            with contextlib.suppress(BadInput):  # the run step reports it
                stores[name_of(file)] = Store(load(file).results)
        return stores

    def _sources(self, api: Api) -> Iterator[str]:
        names = self.names()
        yield from dict.fromkeys(names[source] for source in ("own", "whole", "base"))
        if not (self._unpacked / "stores").exists():
            # After a benchmark was renamed or added, the runs are in an archive of another name.
            newest = next(api.pages(f"{api.repository}/actions/artifacts"))["artifacts"]
            whole = (each["name"] for each in newest if each["name"].endswith("-all"))
            yield from {name for name in whole if name.startswith((names["any-own"], names["any-base"]))}
        if not workflow.event().get("pull_request"):
            # What a pull request paid for is in a cache that its base branch cannot see.
            for page in api.pages(f"{api.repository}/commits/{workflow.variable('GITHUB_SHA')}/pulls"):
                yield from (self._name(f"pr{pull_request['number']}") for pull_request in page)

    def _download(self, api: Api, name: str) -> None:
        newest = next(api.pages(f"{api.repository}/actions/artifacts", name=name))["artifacts"]
        for artifact in sorted(newest, key=lambda artifact: -artifact["id"]):
            run = artifact.get("workflow_run")
            # A fork's workflow can upload anything, under any name.
            if artifact["expired"] or not run or run["head_repository_id"] != run["repository_id"]:
                continue
            if not (self._unpacked / "holds" / (held := f"{name}.{run['id']}")).exists():
                workflow.say(f"Fetching the results that workflow run {run['id']} uploaded.")
                with tempfile.TemporaryFile(dir=self.job.folder) as file:
                    file.writelines(
                        api.request("GET", artifact["archive_download_url"], stream=True).iter_content(2**20)
                    )
                    zipfile.ZipFile(file).extractall(self.archives)
                self._unpack()
                self._mark(held)

    def _mark(self, held: str) -> None:
        (self._unpacked / "holds").mkdir(exist_ok=True)
        (self._unpacked / "holds" / held).touch()

    def _unpack(self) -> bool:
        """Whether there was an archive. No stored file is ever rewritten, so their order does not matter."""
        for folder in (self.archives, self._unpacked):
            folder.mkdir(exist_ok=True)
        archives = list(self.archives.glob("*.tar"))
        for archive in archives:
            _tar("--extract", "--no-same-owner", "--file", archive, "-C", self._unpacked)
            archive.unlink()
        return bool(archives)


def _branch(name: str) -> str:
    return f"branch{digest(name)[:8]}"


def _move_into(source: Path, destination: Path) -> None:
    if destination.exists():
        shutil.copytree(source, destination, dirs_exist_ok=True, copy_function=shutil.move)
        shutil.rmtree(source)
    else:
        shutil.move(source, destination)


def _tar(*args: str | Path) -> None:
    done = subprocess.run(["tar", *args], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"tar failed: {done.stderr.strip()}")
