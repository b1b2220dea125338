"""What the attempts on one machine share: variables, secrets, environments and prepared trees."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from loopscore.agents import adapter_for, preflight
from loopscore.agents.job import AgentSetup
from loopscore.agents.login import tokens_seen
from loopscore.environments.access import Access, Cli, Perimeter
from loopscore.environments.base import Environment
from loopscore.environments.bubblewrap import Bubblewrap
from loopscore.environments.changes import now_on
from loopscore.environments.host import Host
from loopscore.environments.idle import IdleWorkspaces
from loopscore.environments.images import Image
from loopscore.environments.kept import PreparedTrees, limit
from loopscore.environments.layers import LocalSource, Recipe
from loopscore.environments.scratch import Scratch
from loopscore.environments.shell import Shell
from loopscore.environments.variables import given
from loopscore.environments.visibility import Visibility
from loopscore.environments.workspace import Workspace
from loopscore.errors import BadInput, RunError
from loopscore.files import copy_tree
from loopscore.once import Once
from loopscore.plan.case import Case
from loopscore.plan.exposure import Exposure
from loopscore.plan.plan import Plan
from loopscore.records import Record
from loopscore.secrets import Secrets
from loopscore.text import digest, fingerprint, map_text, texts_in

R = TypeVar("R", bound=Record)
WAYS_ON = (
    "Install bubblewrap (Linux; on Ubuntu 24.04 also set the sysctl "
    "kernel.apparmor_restrict_unprivileged_userns to 0), use a container (the key environment), "
    "or choose --sandbox off, which leaves your files in the agents' reach."
)


class Machine(contextlib.ExitStack):
    def __init__(
        self,
        env: Mapping[str, str],
        agents: Iterable[AgentSetup],
        perimeter: Callable[[], Perimeter],
        exposure: Exposure,
    ) -> None:
        super().__init__()
        self.env, self.perimeter = env, functools.cache(perimeter)
        self._named = sorted({*env.items(), *texts_in([agent.settings.model_dump() for agent in agents])})
        self._exposure, self._secrets = exposure, (0, exposure.secrets(self._named))
        self.plan: Plan | None = None
        self._names = frozenset(env)
        self._in_use: dict[Path, Workspace] = {}
        self._filled: dict[Workspace, str] = {}  # with the environment that each is of
        self._idle = self.enter_context(IdleWorkspaces())
        self.once = Once()
        self.noisy: set[str] = set()  # the hashes of verifiers that speak of an outage even when they pass

    @staticmethod
    def of(plan: Plan) -> "Machine":
        machine = Machine(plan.env, plan.places, plan.perimeter, Exposure.of(plan))
        machine.plan = plan
        return machine

    @property
    def secrets(self) -> Secrets:
        """Tokens from login files join them as runs carry those over and refresh them."""
        tokens = tokens_seen.copy()
        if self._secrets[0] == len(tokens):
            return self._secrets[1]
        of_logins = ((f"TOKEN-{digest(token)[:6]}", token) for token in tokens)
        secrets = self._exposure.secrets([*self._named, *of_logins])
        self._secrets = (len(tokens), secrets)
        return secrets

    def redacted(self, record: R) -> R:
        secrets = self.secrets
        if not secrets.occur_in(record.model_dump_json(fallback=str).encode()):
            return record
        return record.model_validate(map_text(record.model_dump(), lambda _, text: secrets.redact_text(text)))

    def version_of(self, agent: AgentSetup) -> str | None:
        return self.once(("version", agent.cmd), lambda: preflight.version(agent.settings, self.env))

    def check_agent(self, agent: AgentSetup) -> None:
        """Agents that differ only in instructions and skills, such as an ablation's, are checked once."""
        key = "checked", fingerprint([agent.described, agent.unset_secrets])
        self.once(key, lambda: preflight.check_ready(agent, self.env))

    def check_environment(self, case: Case) -> str | None:
        """Raises if the case cannot run here. Returns a warning if it has to run unconfined."""
        limit()
        wanted = _wanted_environment(case)
        reason = self._unavailable(wanted)
        if reason and case.environment:
            raise BadInput(f'the environment "{wanted.type}" cannot be used: {reason}')
        if reason and case.seal.mode == "required":
            raise BadInput(f"no sandbox: {reason}. {WAYS_ON}")
        return reason and f"Agents run unconfined, with your files in reach: {reason}."

    def check_system(self, case: Case) -> None:
        """Pull or build its image."""
        try:
            self.environment(case).system_of(case.recipe, self.env)
        except RunError as error:
            raise BadInput(self.secrets.redact_text(str(error))) from None

    def environment(self, case: Case) -> Environment:
        def choose() -> Environment:
            return Host(type="host") if Machine.check_environment(self, case) else _wanted_environment(case)

        return self.once(("environment", case), choose)

    def image(self, case: Case, recipe: Recipe | None = None) -> Image:
        """Built when it is first needed. If that fails, it fails for every run alike."""
        recipe = recipe or case.recipe
        return self.once(("trees", repr(self.environment(case))), lambda: self._trees(case)).of(recipe)

    def open(self, case: Case, folder: Path) -> Workspace:
        return self._in_use.get(folder) or self._hold(self.environment(case).open(folder, self.image(case)))

    def fill(self, case: Case, folder: Path) -> bool:
        """Lay a case's tree down. Returns whether any file had to be adapted to its new place."""
        image, kind = self.image(case), repr(self.environment(case))
        if Scratch.around(folder) and not folder.exists() and (idle := self._idle.take(kind, image, folder)):
            self._hold(idle)
        workspace = self.open(case, folder)
        adapted = workspace.fill()
        self._filled[workspace] = kind
        return adapted

    def lay_out(self, case: Case, live: Scratch) -> tuple[int, list[str]]:
        """Make the workspace that an agent starts in. Returns when it was copied, and its private paths."""
        adapted = self.fill(case, live.workspace)
        copied_at = now_on(live.folder)
        private_paths = Shell(self.open(case, live.workspace), self.env).run_all("before", case.before)
        if case.before or adapted:
            copy_tree(live.workspace, live.start)  # so that their output is not taken for the agent's
        return copied_at, private_paths

    def agent_access(self, case: Case, agent: AgentSetup) -> Access:
        measures = (each for each in case.measures if each.inputs.agent is agent)
        named = next((each.named_variables for each in measures), case.named_variables)
        sources = agent.inputs.values()
        access = self._access(case, agent, named, lambda seen: seen.of_agent(agent.settings, sources))
        package = adapter_for(agent.settings).package if self.environment(case).has_own_system else None
        cli = Cli(str(agent.settings.type), f"{package}@{self.version_of(agent)}") if package else None
        return replace(access, network=case.seal.network, cli=cli, of_task=case.named_by_task)

    def check_access(self, case: Case, sources: Iterable[LocalSource], named: Sequence[str] = ()) -> Access:
        """For a command that runs once the agent has gone. A closed network does not bind it."""
        files = tuple(sources)
        access = self._access(case, files, named, lambda seen: seen.of_check(files))
        return replace(access, entered=(self.once(case.folder, case.folder.resolve),))

    def shell(self, workspace: Workspace, access: Access) -> Shell:
        return Shell(workspace, given(self.env, access.variables), access)

    def _access(
        self, case: Case, key: object, named: Sequence[str], ask: Callable[[Visibility], Access]
    ) -> Access:
        seal, files, environment = case.seal, Access(), self.environment(case)
        if environment.confines:
            is_own = environment.has_own_system
            visibility = self.once(
                (seal, is_own), lambda: Visibility(self.perimeter(), seal, self.env, is_own)
            )
            files = self.once(("access", visibility, key), lambda: ask(visibility))
        return replace(
            files,
            variables=(*seal.pass_env, *named),
            users_variables=self._names,
            network="host" if seal.network == "host" else "open",
            hosts=seal.hosts,
        )

    def _trees(self, case: Case) -> PreparedTrees:
        return self.enter_context(PreparedTrees(self.environment(case), self.env, case.project))

    def _hold(self, workspace: Workspace) -> Workspace:
        if live := Scratch.around(workspace.folder):
            self._in_use[workspace.folder] = workspace
            live.closing.callback(self._release, workspace, live)
        return workspace

    def _release(self, workspace: Workspace, live: Scratch) -> None:
        del self._in_use[workspace.folder]
        kind = self._filled.pop(workspace, None)
        if kind and workspace.is_reusable and not live.conversation.exists():
            self._idle.put(kind, workspace)
        else:
            workspace.close()

    def _unavailable(self, environment: Environment) -> str | None:
        return self.once(("unavailable", repr(environment)), environment.unavailable)


def _wanted_environment(case: Case) -> Environment:
    return case.environment or (
        Host(type="host") if case.seal.mode == "off" else Bubblewrap(type="bubblewrap")
    )
