"""Carry the stores from job to job, as one archive that is both cached and uploaded.

An archive holds `stores/<benchmark>/`, and in `holds/` the name of every archive that went into it. So the
cache is only the quick way: whatever it lacks is fetched from the uploads. `used/` is for pruning.
"""

import glob
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from loopscore.files import run_tool
from loopscore.github import naming, pruning, workflow
from loopscore.github.api import Api, ApiError, Forbidden
from loopscore.github.job import ActionJob
from loopscore.spec.discovery import name_of
from loopscore.store import SUMMARY, Store
from loopscore.text import plural

MAY_PAY_AGAIN = "Runs that the cache lacks may be paid for again."


class Stores:
    def __init__(self, job: ActionJob) -> None:
        self.job, self._names, self._unpacked = job, naming.names_for(job), job.folder / "unpacked"
        self._own = {benchmark.name: Store(benchmark.results) for benchmark in job.benchmarks()}

    def restore(self, api: Api) -> None:
        was_cached = self._unpack()
        try:
            for name in self._sources(api):
                self._download(api, name)
        except Forbidden as error:
            advice = "The job needs to read `actions` and `pull-requests`."
            workflow.annotate("warning", f"{MAY_PAY_AGAIN} {advice} {error}")
        except ApiError as error:
            if not was_cached:
                raise ApiError(f"Nothing was started, since earlier results may exist. {error}") from None
            workflow.annotate("warning", f"{MAY_PAY_AGAIN} {error}")
        for unpacked in list(self._unpacked.glob("stores/*")):
            homes = self._homes_for(unpacked.name)
            for home in homes:
                home.create()
                carry = shutil.move if home is homes[-1] else shutil.copy2
                shutil.copytree(unpacked, home.folder, copy_function=carry, dirs_exist_ok=True)
            if homes:
                shutil.rmtree(unpacked)

    def _homes_for(self, name: str) -> list[Store]:
        """Another benchmark's store goes beside each of this job's, which may borrow its runs."""
        if name in self._own:
            return [self._own[name]]
        return _distinct(store.beside(name) for store in self._own.values())

    def pack(self) -> None:
        """With the stores beside this job's own, which hold what those borrowed."""
        own = self._own.values()
        stores = _distinct([*own, *(other for store in own for other in store.others())])
        for store in stores:
            for folder in filter(Path.is_dir, store.folder.glob("*")):  # the files beside them are reports
                link = self._unpacked / "stores" / store.name / folder.name
                if link.exists():
                    shutil.copytree(folder, link, dirs_exist_ok=True)
                else:
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(folder)
        name = f"{self._names.own}.{self.job.attempt}"
        self._mark(name.rpartition(".")[0])  # by workflow run: the API does not tell an upload's attempt
        pruned, archive = self.job.folder / "pruned", self.job.archives / f"{name}.tar"
        pruned.write_text("".join(f"./stores/{path}\n" for path in self._unused(stores)))
        self._tar(archive, "--create", "--dereference", f"--exclude-from={pruned}", ".")

    def _unused(self, stores: list[Store]) -> Iterator[str]:
        """Globs for tar. While a benchmark gives no report, nobody knows which runs it needs."""
        reports = [Store(self.job.reports / name_of(file)) for file in self.job.files]
        if not all(each.report(SUMMARY).exists() for each in reports):
            return
        in_use = (key for each in reports for key in each.reported_keys())
        days = self.job.inputs.keep_days
        old = pruning.expired(self._unpacked / "used", stores, in_use, datetime.now(UTC).date(), days)
        if old:
            cases = plural(len(old), "case")
            workflow.say(f"Left out of the archive: the runs of {cases}, unused for {days} days.")
        for store in stores:
            for path in pruning.files_of(store, old):
                yield glob.escape(str(path.relative_to(store.folder.parent)))

    def _sources(self, api: Api) -> Iterator[str]:
        names = self._names
        yield from dict.fromkeys((names.own, names.whole, names.base))
        if not (self._unpacked / "stores").exists():
            # After a benchmark was renamed or added, the runs are in an archive of another name.
            newest = next(api.pages(f"{api.repository}/actions/artifacts"))["artifacts"]
            whole = (each["name"] for each in newest if each["name"].endswith("-all"))
            yield from {name for name in whole if name.startswith((names.any_own, names.any_base))}
        if not workflow.event().get("pull_request"):
            # What a pull request paid for is in a cache that its base branch cannot see.
            for page in api.pages(f"{api.repository}/commits/{workflow.variable('GITHUB_SHA')}/pulls"):
                yield from (naming.name(self.job, f"pr{each['number']}") for each in page)

    def _download(self, api: Api, name: str) -> None:
        newest = next(api.pages(f"{api.repository}/actions/artifacts", name=name))["artifacts"]
        for artifact in sorted(newest, key=lambda artifact: -artifact["id"]):
            run = artifact.get("workflow_run")
            # A fork's workflow can upload anything, under any name.
            if artifact["expired"] or not run or run["head_repository_id"] != run["repository_id"]:
                continue
            if not (self._unpacked / "holds" / (held := f"{name}.{run['id']}")).exists():
                workflow.say(f"Fetching the results that workflow run {run['id']} uploaded.")
                response = api.request("GET", artifact["archive_download_url"], stream=True)
                with tempfile.TemporaryFile(dir=self.job.folder) as file:
                    file.writelines(response.iter_content(2**20))
                    zipfile.ZipFile(file).extractall(self.job.archives)
                self._unpack()
                self._mark(held)

    def _mark(self, held: str) -> None:
        (self._unpacked / "holds").mkdir(exist_ok=True)
        (self._unpacked / "holds" / held).touch()

    def _unpack(self) -> bool:
        """Whether there was an archive. No stored file is ever rewritten, so their order does not matter."""
        for folder in (self.job.archives, self._unpacked):
            folder.mkdir(exist_ok=True)
        archives = list(self.job.archives.glob("*.tar"))
        for archive in archives:
            self._tar(archive, "--extract", "--no-same-owner")
            archive.unlink()
        return bool(archives)

    def _tar(self, archive: Path, *args: str) -> None:
        done = run_tool("tar", "--file", archive, *args, cwd=self._unpacked)
        if done.returncode:
            raise OSError(f"tar failed: {done.stderr.decode(errors='replace').strip()}")


def _distinct(stores: Iterable[Store]) -> list[Store]:
    return list({store.folder: store for store in stores}.values())
