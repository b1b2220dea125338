"""What a benchmark does with secrets, beyond what its variables' names and its agent blocks say."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loopscore.agents.providers import ANY
from loopscore.environments.container import Container
from loopscore.environments.variables import matching
from loopscore.plan.plan import Plan
from loopscore.secrets import Secrets, without_credentials
from loopscore.text import digest, texts_in

URL = re.compile(r"""\w+://[^\s"']+""")


@dataclass(frozen=True)
class Exposure:
    written: Sequence[
        tuple[str, str]
    ] = ()  # by name: URLs of commands with a login, and containers' variables
    unseen: frozenset[str] = frozenset()  # the user's variables that no command is given

    @staticmethod
    def of(plan: Plan) -> "Exposure":
        given = {*plan.options.pass_env, *(glob for service in ANY.services for glob in service.variables)}
        given |= {key for agent in plan.places for key, _ in texts_in(agent.settings.model_dump())}
        commands = set(plan.benchmark.file.build)
        for case in plan.cases:
            setup = [*case.recipe.prepare, *case.before]
            commands.update(command.text for command in (*setup, *case.after))
            given.update(
                case.named_variables, case.after_variables, case.seal.pass_env, ["*"] if setup else []
            )
        for each in {each for case in plan.cases for each in case.measures}:
            commands.add(each.measure.needs().command)
            given.update(each.named_variables)
        public = {url: without_credentials(url) for command in commands for url in URL.findall(command)}
        written = [(f"URL-{digest(shown)[:6]}", url) for url, shown in sorted(public.items()) if shown != url]
        containers = (case.environment for case in plan.cases if isinstance(case.environment, Container))
        written += sorted({entry for each in containers for entry in each.env.items()})
        return Exposure(written, frozenset(plan.env.keys() - matching(plan.env, given)))

    def secrets(self, named: Iterable[tuple[str, str]]) -> Secrets:
        return Secrets([*named, *self.written], lambda name: name not in self.unseen)
