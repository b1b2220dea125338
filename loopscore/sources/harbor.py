"""`harbor`: folders in Harbor's task format, as they are."""

import glob
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field
from pydantic.alias_generators import to_camel

from loopscore.environments.container.block import LEAST_MEGABYTES, REFERENCE, referred_to
from loopscore.environments.variables import matching
from loopscore.errors import BadInput
from loopscore.files import cache_folder
from loopscore.git import Repository
from loopscore.locks import made_once
from loopscore.sources.base import Asker, TaskSource
from loopscore.spec.models import Section, WorkspacePath
from loopscore.text import listing

if TYPE_CHECKING:
    from loopscore.sources.harbor_format import TaskFile, TaskServer, TaskStep

SETTINGS = "task.toml"
CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)*(?:[ \t]*\n)*", re.IGNORECASE)
LFS_POINTER, LONGEST_POINTER = b"version https://git-lfs", 200


class RemoteFolders(Section):
    url: str
    ref: str
    subdir: WorkspacePath = Field(".", description="A folder of the repository, or a glob.")


class Harbor(TaskSource):
    harbor: str | RemoteFolders = Field(description="Task folders: a path or glob, or {url, ref, subdir}.")
    reward_range: tuple[float, float] = Field((0, 1), description="The lowest and highest reward.")
    pass_at: float | None = Field(None, description="The reward that passes. Default: the highest.")

    def supply(self, asker: Asker) -> Iterator[dict[str, Any]]:
        from loopscore.sources.harbor_format import read_task_file

        if isinstance(self.harbor, str):
            is_local, written, top = True, self.harbor, asker.folder
        else:
            is_local, written, top = False, self.harbor.subdir, _exported(self.harbor, asker.folder)
        folders = _folders(written, top)
        counts, common = Counter(folder.name for folder in folders), os.path.commonpath(folders)
        askers = defaultdict(set)
        for folder in folders:
            name = (
                folder.name if counts[folder.name] == 1 else os.path.relpath(folder, common).replace("/", "-")
            )
            # Its links may lead to what came with it, and to nothing of the user's.
            of_its_set = folder if asker.folder.is_relative_to(folder.parent) else folder.parent
            reach = of_its_set if is_local else top
            if _has_link_beyond(folder, reach):
                asker.notes.append(
                    f'The Harbor task "{name}" is left out, as a link in it leads out of {reach}.'
                )
                continue
            settings = read_task_file(folder / SETTINGS)
            lacks = list(dict.fromkeys(_lacks(folder, settings)))
            if not is_local:
                lacks += _withhold_variables(settings, asker.file.options.pass_env)
            if lacks:
                asker.notes.append(f'The Harbor task "{name}" is left out, as it needs {listing(lacks)}.')
                continue
            for variable in (each for env in settings.envs() for each in referred_to(env)):
                askers[variable].add(name)
            yield {"name": name, **self._task(folder, settings)}
        for variable, names in askers.items() if is_local else ():
            asker.notes.append(
                f"Your variable {variable} is given to {listing(sorted(names), 3)} (task.toml asks for it)."
            )

    def _task(self, folder: Path, settings: "TaskFile") -> dict[str, Any]:
        from loopscore.sources.harbor_format import TaskStep, text_of

        named = [(folder / "steps" / step.name, step) for step in settings.steps]
        named = named or [(folder, TaskStep(name=folder.name))]
        first, *later = (CANARY.sub("", text_of(place / "instruction.md")) for place, _ in named)
        steps = [_step(folder, place, step, settings) for place, step in named]
        limits, hosts = (
            [step["agentTimeout"] for step in steps],
            settings.environment.only_hosts(settings.agent),
        )
        files = folder / "environment"
        verifier = {
            "type": "harbor",
            "steps": steps,
            "strategy": settings.multi_step_reward_strategy,
            "rewardRange": self.reward_range,
            "passAt": self.pass_at,
            "agentHosts": hosts,
            "servers": {server.name: _server(server) for server in settings.environment.mcp_servers},
        }
        return {
            "query": first,
            "followUps": later,
            "timeout": sum(limits) if all(limits) else None,
            "network": None if hosts is None else "closed",
            "setup": {
                "copy": {".": str(files)} if files.is_dir() and not (files / "Dockerfile").exists() else {}
            },
            "environment": _container(folder, settings),
            "measure": [verifier],
        }


def _folders(written: str, top: Path) -> list[Path]:
    path = os.path.expanduser(written)
    matches = [path] if (top / path).exists() else glob.glob(path, root_dir=top, recursive=True)
    named = (Path(os.path.abspath(top / match)) for match in matches)
    # A set of tasks may be named by the folder that holds them.
    files = {file for each in named for file in [*each.glob(SETTINGS)] or each.glob(f"*/{SETTINGS}")}
    if not files:
        raise BadInput(f'"{written}" names no folder with a {SETTINGS} in it')
    return sorted(file.parent for file in files)


def _has_link_beyond(folder: Path, reach: Path) -> bool:
    """Also where a link leads to a folder that holds one."""
    waiting, seen = [folder.resolve()], set[Path]()
    allowed = (reach.resolve(), *([] if reach.is_relative_to(cache_folder()) else [folder.resolve()]))
    while waiting:
        if not any(map((place := waiting.pop()).is_relative_to, allowed)):
            return True
        seen.add(place)
        targets = (link.resolve() for link in place.rglob("*") if link.is_symlink() and link.exists())
        waiting += set(targets) - seen
    return False


def _withhold_variables(settings: "TaskFile", passed: list[str]) -> list[str]:
    """A task that is fetched gets only those of options.passEnv. Returns what it cannot do without."""
    needed = []

    def withheld(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if matching({name: ""}, passed):
            return reference[0]
        if default is None:
            needed.append(f"your variable {name} (add it to options.passEnv)")
        return default or ""

    for env in settings.envs():
        env.update({name: REFERENCE.sub(withheld, text) for name, text in env.items()})
    return list(dict.fromkeys(needed))


def _exported(remote: RemoteFolders, base: Path) -> Path:
    repository = Repository.at(remote.url, base)
    commit = repository.commit(remote.ref)
    return made_once(cache_folder() / "tasks" / commit / "files", partial(repository.export, commit))


def _lacks(folder: Path, settings: "TaskFile") -> Iterator[str]:
    environment, agent = settings.environment, settings.agent
    verifiers = [settings.verifier, *(step.verifier for step in settings.steps)]
    agents = [step.agent.over(agent) for step in settings.steps]
    if environment.os.lower() != "linux":
        yield environment.os.capitalize()
    if any((folder / "environment").glob("*compose.y*ml")):
        yield "Docker Compose"
    elif not (environment.docker_image or (folder / "environment/Dockerfile").is_file()):
        yield "a docker_image or an environment/Dockerfile"
    if any(re.search(r"\$|\{(env|file):", server.model_dump_json()) for server in environment.mcp_servers):
        yield "a variable or file of yours in mcp_servers"
    if environment.gpus or environment.tpu:
        yield "a GPU" if environment.gpus else "a TPU"
    if environment.skills_dir:
        yield "skills from its image (skills_dir)"
    if any(each.environment is not None or each.environment_mode == "separate" for each in verifiers):
        yield "a separate container for its verifier"
    if any(
        each.user != agent.user or environment.only_hosts(each) != environment.only_hosts(agent)
        for each in agents
    ):
        yield "a user or network that changes between steps"
    if any(
        re.search("[/:]", host) for each in (agent, *verifiers) for host in environment.only_hosts(each) or ()
    ):
        yield "a range of addresses, or one of IPv6, in allowed_hosts"
    small = (file for file in folder.rglob("*") if file.is_file() and file.stat().st_size < LONGEST_POINTER)
    if any(file.read_bytes().startswith(LFS_POINTER) for file in small):
        yield "files that Git LFS has not fetched (name a checkout that has them)"


def _container(folder: Path, settings: "TaskFile") -> dict[str, Any]:
    environment = settings.environment
    return {
        "image": environment.docker_image,
        "dockerfile": None if environment.docker_image else str(folder / "environment/Dockerfile"),
        "workdir": environment.workdir,
        "user": settings.agent.user,
        "memory": f"{max(environment.memory_mb, LEAST_MEGABYTES)}m"
        if environment.memory_mb
        else environment.memory,
        "cpus": environment.cpus,
        "env": environment.env,
        "buildTimeout": environment.build_timeout_sec,
        "asHarbor": True,
    }


def _step(task: Path, place: Path, step: "TaskStep", settings: "TaskFile") -> dict[str, Any]:
    verifier, environment = step.verifier.over(settings.verifier), settings.environment
    tests = [each / "tests" for each in dict.fromkeys((task, place)) if (each / "tests").is_dir()]
    if not any((each / "test.sh").is_file() for each in tests):
        raise BadInput(f"{place} has no tests/test.sh")
    solutions = (str(each / "solution") for each in (place, task) if (each / "solution/solve.sh").is_file())
    is_first = not settings.steps or step is settings.steps[0]
    probes = filter(None, (environment.healthcheck if is_first else None, step.healthcheck))
    return {
        "name": step.name,
        "workdir": str(place / "workdir") if settings.steps and (place / "workdir").is_dir() else None,
        "healthchecks": [
            {to_camel(key.removesuffix("_sec")): value for key, value in probe} for probe in probes
        ],
        "agentTimeout": step.agent.over(settings.agent).timeout_sec,
        "solution": next(solutions, None),
        "solutionEnv": settings.solution.env,
        "tests": list(map(str, tests)),
        "timeout": verifier.timeout_sec,
        "user": verifier.user,
        "env": verifier.env,
        "onlyHosts": environment.only_hosts(verifier),
        "minReward": step.min_reward if isinstance(step.min_reward, dict) else {"reward": step.min_reward},
    }


def _server(server: "TaskServer") -> dict[str, Any]:
    if server.command:
        # Through the shell, it can only be the image's program.
        return {"command": "/bin/sh", "args": ["-c", f"exec {shlex.join([server.command, *server.args])}"]}
    return {
        "url": server.url,
        "headers": server.headers,
        "type": "sse" if server.transport == "sse" else None,
    }
