"""Which of the user's paths a command is shown, and what has to be masked within those."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from loopscore.environments.access import Access, Perimeter, Seal
from loopscore.environments.layers import LocalSource
from loopscore.environments.scratch import scratch_root
from loopscore.environments.toolchains import SYSTEM, installation, tools_of
from loopscore.environments.variables import CERTIFICATES, matching
from loopscore.files import cache_folder
from loopscore.spec.models import Agent


class View:
    """What stays hidden even where a folder around it is shown."""

    def __init__(self, seal: Seal, folders: set[Path], secrets: set[Path], has_own_system: bool) -> None:
        self._has_own_system = has_own_system
        self._seal, self._secrets, self._hidden = seal, secrets, folders | secrets
        # What showing a folder would bring to light, so that no sandbox has to go through all tasks.
        self._exposed: defaultdict[Path, set[Path]] = defaultdict(set)
        for path in self._hidden:
            for folder in path.parents:
                self._exposed[folder].add(path)
                if folder in self._hidden:
                    break

    def access(
        self, env: Mapping[str, str], sources: Iterable[LocalSource], programs: Sequence[Path] = ()
    ) -> Access:
        tools, seal = tools_of(env), self._seal
        installed = {each: [*filter(self._may_show, installation(each, tools.home))] for each in programs}
        of_programs = [path for paths in installed.values() for path in paths]
        certificates = (
            Path(part) for value in matching(env, CERTIFICATES).values() for part in value.split(":")
        )
        of_this_system = [*filter(self._may_show, (*tools.programs, *certificates)), *of_programs]
        shown = [*([] if self._has_own_system else of_this_system), *seal.readable]
        left_out: set[Path] = set()
        for source in sources:
            shown += [source.path, *source.links, *source.installed]
            left_out.update(source.left_out)
        masks = {
            mask for path in (*SYSTEM, *shown, *of_programs, *seal.writable) for mask in self._masks_in(path)
        }
        masks |= left_out
        # Bytecode gives away as much as its source.
        masks |= {mask.with_name("__pycache__") for mask in masks if mask.suffix == ".py"}
        tops = {path.resolve() for path in (*shown, *of_programs)}
        hidden, readable = tuple(sorted(_fewest(masks, tops))), tuple(dict.fromkeys(shown))
        return Access(
            hidden,
            readable,
            seal.writable,
            programs={each: paths for each, paths in installed.items() if paths},
        )

    def _may_show(self, path: Path) -> bool:
        """A project is not shown just because it is on PATH."""
        if not (path.is_absolute() and os.path.exists(path)):
            return False
        real = path.resolve()
        return real not in self._hidden and self._secrets.isdisjoint(real.parents)

    def _masks_in(self, shown: Path) -> Iterable[Path]:
        return self._exposed.get(shown.resolve(), ())


class Visibility:
    """What agents see, and checks, which may see each other's files."""

    def __init__(
        self, perimeter: Perimeter, seal: Seal, env: Mapping[str, str], has_own_system: bool = False
    ) -> None:
        self._env, repositories = env, perimeter.repositories
        copies = (path for repository in repositories for path in repository.copies())
        own = (Path(tempfile.gettempdir()), scratch_root(), cache_folder())
        folders = {path.resolve() for path in (*perimeter.projects, *copies, *own)}
        folders -= {above for path in SYSTEM for above in (path, *path.parents)}
        histories = (repository.common_dir for repository in repositories)
        always = {path.resolve() for path in (*perimeter.from_all, *histories)}
        self._checks = View(seal, folders, always, has_own_system)
        of_checks = {path.resolve() for path in perimeter.from_agents}
        self._agents = View(seal, folders, always | of_checks, has_own_system)

    def of_check(self, sources: Iterable[LocalSource]) -> Access:
        return self._checks.access(self._env, sources)

    def of_agent(self, settings: Agent, sources: Iterable[LocalSource]) -> Access:
        env = {**self._env, **settings.env}
        servers = (server.command or "" for server in settings.mcp_servers.values())
        commands = (settings.executable, str(settings.type), *servers)  # the first may wrap the second
        found = (shutil.which(command, path=env.get("PATH")) for command in commands)
        return self._agents.access(env, sources, [Path(path) for path in found if path])


def _fewest(masks: set[Path], tops: set[Path]) -> set[Path]:
    """Each mask is a mount, so a folder that holds nothing else stands for those in it."""
    folders = {mask.parent for mask in masks} - tops
    full = {folder for folder in folders if os.path.isdir(folder) and masks.issuperset(_children(folder))}
    full -= set(SYSTEM)
    return _fewest({mask for mask in masks if mask.parent not in full} | full, tops) if full else masks


def _children(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if os.access(folder, os.R_OK) else [folder]
