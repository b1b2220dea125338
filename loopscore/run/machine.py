"""What the attempts on one machine share: variables, secrets, environments and prepared trees."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from loopscore.agents import preflight
from loopscore.agents.job import AgentSetup
from loopscore.agents.login import tokens_seen
from loopscore.environments.access import Access, Perimeter
from loopscore.environments.base import Environment
from loopscore.environments.bubblewrap import Bubblewrap
from loopscore.environments.host import Host
from loopscore.environments.images import Image
from loopscore.environments.layers import LocalSource, Recipe
from loopscore.environments.scratch import scratch
from loopscore.environments.visibility import Visibility
from loopscore.environments.workspace import Workspace
from loopscore.errors import BadInput, RunError
from loopscore.plan.case import Case
from loopscore.plan.plan import Plan
from loopscore.records import Record
from loopscore.secrets import Secrets
from loopscore.text import digest, map_text, texts_in

T = TypeVar("T")
R = TypeVar("R", bound=Record)


class Machine(contextlib.ExitStack):
    def __init__(
        self, env: Mapping[str, str], agents: Iterable[AgentSetup], perimeter: Callable[[], Perimeter]
    ) -> None:
        super().__init__()
        self.env, self.perimeter = env, functools.cache(perimeter)
        self._named = sorted({*env.items(), *texts_in([agent.settings.model_dump() for agent in agents])})
        self._secrets = (0, Secrets(self._named))
        self._once: dict[object, Any] = {}
        self._locks: dict[object, threading.Lock] = {}

    @staticmethod
    def of(plan: Plan) -> "Machine":
        return Machine(plan.env, plan.places, plan.perimeter)

    def once(self, key: object, make: Callable[[], T]) -> T:
        """Threads that want the same thing wait for the first to make it."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._once:
                self._once[key] = make()
        return cast(T, self._once[key])

    @property
    def secrets(self) -> Secrets:
        """Tokens from login files join them as runs carry those over and refresh them."""
        tokens = tokens_seen.copy()
        if self._secrets[0] == len(tokens):
            return self._secrets[1]
        secrets = Secrets([*self._named, *((f"TOKEN-{digest(token)[:6]}", token) for token in tokens)])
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
        preflight.check_ready(agent, self.env)

    def check_environment(self, case: Case) -> str | None:
        """Raises if the case cannot run here. Returns a warning if it has to run unconfined."""
        wanted = _wanted_environment(case)
        reason = self._unavailable(wanted)
        if reason and case.environment:
            raise BadInput(f'the environment "{wanted.type}" cannot be used: {reason}')
        if reason and case.seal.mode == "required":
            raise BadInput(f"no sandbox: {reason}")
        return reason and f"Agents run unconfined, with your files in reach: {reason}."

    def environment(self, case: Case) -> Environment:
        def choose() -> Environment:
            return Host(type="host") if Machine.check_environment(self, case) else _wanted_environment(case)

        return self.once(("environment", case), choose)

    def image(self, case: Case, recipe: Recipe | None = None) -> Image:
        """Built when it is first needed. If that fails, it fails for every run alike."""
        recipe, environment = recipe or case.recipe, self.environment(case)

        def build() -> Image | str:
            try:
                return environment.prepare(recipe, self.env, self.enter_context(scratch()).workspace)
            except (RunError, BadInput, OSError) as error:
                return str(error)

        built = self.once(("image", recipe.key, repr(case.environment)), build)
        if isinstance(built, str):
            raise RunError(built)
        return built

    def open(self, case: Case, folder: Path) -> Workspace:
        return self.environment(case).open(folder, self.image(case))

    def agent_access(self, case: Case, agent: AgentSetup) -> Access:
        return self._access(case, agent, lambda seen: seen.of_agent(agent.settings, agent.inputs.values()))

    def check_access(self, case: Case, sources: Iterable[LocalSource], command: str = "") -> Access:
        """For a command that runs once the agent has gone."""
        given = tuple(sources)
        return self._access(case, (given, command), lambda seen: seen.of_check(given, command, case.folder))

    def _access(self, case: Case, key: object, ask: Callable[[Visibility], Access]) -> Access:
        if not self.environment(case).confines:
            return Access()
        visibility = self.once(case.seal, lambda: Visibility(self.perimeter(), case.seal, self.env))
        return self.once(("access", case.seal, key), lambda: ask(visibility))

    def _unavailable(self, environment: Environment) -> str | None:
        return self.once(("unavailable", repr(environment)), environment.unavailable)


def _wanted_environment(case: Case) -> Environment:
    return case.environment or (
        Host(type="host") if case.seal.mode == "off" else Bubblewrap(type="bubblewrap")
    )
