"""The files and git objects of a plan's cases, for a machine that shares no disk with this one."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from loopscore.agents.job import AgentSetup
from loopscore.environments.access import Perimeter
from loopscore.environments.layers import LocalSource, RepoSource
from loopscore.git import Repository, git
from loopscore.measures.base import Inputs
from loopscore.plan.exposure import Exposure
from loopscore.plan.plan import Plan
from loopscore.plan.portable import packed, parts_of, rebuilt, unpack_files
from loopscore.secrets import HIDDEN

T = TypeVar("T")


@dataclass(frozen=True)
class Parcel:
    files: bytes  # an archive, by absolute path
    packs: dict[Path, bytes]  # by git directory
    folders: list[Path]  # {benchmarkDir}, on each side of --against
    sources: list[Path]
    variables: dict[str, str]  # those that are hashed; secrets and the rest of the environment stay here
    agents: list[AgentSetup]
    perimeter: Perimeter
    exposure: Exposure

    @staticmethod
    def of(plan: Plan) -> "Parcel":
        cases, objects = plan.cases, defaultdict(set)
        sources = parts_of(cases, LocalSource)
        for file in parts_of(cases, RepoSource):
            objects[file.repository].add(file.object_id)
            sources += map(LocalSource.of, file.large_files.values())
        named = [*(case.variables for case in cases), *(each.variables for each in parts_of(cases, Inputs))]
        return Parcel(
            files=packed({str(source.path).lstrip("/"): source for source in sources}),
            packs={repository.git_dir: _git_pack(repository, ids) for repository, ids in objects.items()},
            folders=[resolver.folder for resolver in plan.resolvers],
            sources=[source.path for source in sources],
            variables={
                name: value for variables in named for name, value in variables.items() if HIDDEN not in value
            },
            agents=sendable(list(plan.places)),
            perimeter=plan.perimeter(),
            exposure=Exposure(Exposure.of(plan).written),
        )

    def unpack(self, root: Path) -> dict[str, str]:
        """Returns where each of its places now is."""
        unpack_files(self.files, root)
        for git_dir, objects in self.packs.items():
            git("init", "--quiet", "--bare", f"{root}{git_dir}")
            git("--git-dir", f"{root}{git_dir}", "index-pack", "--stdin", stdin=objects)
        for folder in self.folders:
            os.makedirs(f"{root}{folder}", exist_ok=True)
        return {str(path): f"{root}{path}" for path in (*self.folders, *self.sources, *self.packs)}

    def perimeter_under(self, root: Path) -> Perimeter:
        """The originals are hidden too, for a worker on the machine that sent them."""
        sent = self.perimeter
        here = rebuilt(sent, lambda part: Path(f"{root}{part}") if isinstance(part, Path) else None)
        originals = (repository for repository in sent.repositories if repository.git_dir.exists())
        return Perimeter(
            projects=[*here.projects, *sent.projects],
            repositories=[*here.repositories, *originals],
            from_all=[*here.from_all, *sent.from_all],
            from_agents=[*here.from_agents, *sent.from_agents],
        )


def sendable(data: T) -> T:
    """A copy without what its parts have remembered of this machine's files."""
    return rebuilt(data, lambda _: None)


def _git_pack(repository: Repository, ids: set[str]) -> bytes:
    """These files and folders, without any history."""
    objects = repository.git("rev-list", "--objects", "--no-walk", *ids)
    return repository.git("pack-objects", "--stdout", "--quiet", stdin=objects)
