"""Make an agent block ready to start: fill in its variables, and find the files that it names."""

import os
import re
from collections.abc import Collection
from typing import Any

from loopscore.agents.job import AgentSetup
from loopscore.agents.preflight import check_settings, context_files
from loopscore.environments.layers import Overlay
from loopscore.errors import BadInput
from loopscore.plan.resolve import Resolver
from loopscore.secrets import SECRET_NAME, is_secret
from loopscore.spec.document import Place
from loopscore.spec.models import Agent
from loopscore.spec.variables import expand, variables_in
from loopscore.text import map_text, texts_in

NOT_FINGERPRINTED = {"pricing", "costPerMillionTokens", "instructions", "skills", "inputs"}
# A CLI's own settings, where a change has to show in the fingerprint.
NOT_A_SECRET = re.compile("[Tt]okenizer|[Kk]eyword|[Mm]ax.*[Tt]okens|[Tt]oken_?([Ll]imit|[Bb]udget)")
FLAG = re.compile(r"(--?[\w-]+=)?(.*)", re.DOTALL)


def plan_agent(agent: Agent, resolver: Resolver, place: Place, laid_down: Collection[str] = ()) -> AgentSetup:
    """`laid_down` are set-up's destinations: an argument that names one means the workspace's copy."""
    env = resolver.env
    written = agent.model_dump(by_alias=True, exclude_defaults=True)
    if agent.cmd == agent.type != "command":
        del written["cmd"]  # the default, spelt out
    unset = [name for _, text in texts_in(written) for name in variables_in(text) if name not in env]
    for key, text in texts_in(written):
        for name in variables_in(text):
            if name in unset and not SECRET_NAME.search(f"{name} {key}"):
                raise resolver.unset(name, place)

    def public(key: str, text: str) -> str:
        hidden = is_secret(key, expand(text, env)) and not NOT_A_SECRET.search(key)
        return "[secret]" if hidden else expand(text, env, secrets=False)

    described = map_text({key: written[key] for key in written.keys() - NOT_FINGERPRINTED}, public)
    ready = map_text(written, lambda _, text: expand(text, env))
    inputs = resolver.mentioned([text for _, text in texts_in(ready)], place, required=True)
    inputs |= {text: resolver.source(text, place) for text in ready.get("inputs", ())}

    def found(word: str) -> tuple[str, str]:
        """The word as it is run and as it is fingerprinted."""
        flag, name = FLAG.findall(word)[0]
        path = resolver.benchmark.resolve(name)
        elsewhere = name.startswith(("/", "~")) and not path.is_relative_to(resolver.benchmark.project)
        if elsewhere or os.path.normpath(name) in laid_down or not os.path.isfile(resolver.moved(path)):
            return word, ""
        relative = os.path.relpath(path, resolver.benchmark.folder)
        inputs[relative] = resolver.source(name, place)
        return f"{flag}{resolver.moved(path)}", f"{flag}{relative}"

    for block, shown, key in _command_blocks(ready, described):
        if key in block:
            block[key], relative = found(block[key])
            shown[key] = relative or shown[key]
        for index, word in enumerate(block.get("args", ())):
            block["args"][index], relative = found(word)
            shown["args"][index] = relative or shown["args"][index]
    folder = str(resolver.folder)
    settings = Agent.model_validate(map_text(ready, lambda _, text: text.replace("{benchmarkDir}", folder)))
    try:
        located = [str(resolver.locate(skill)) for skill in settings.skills]
        check_settings(settings.model_copy(update={"skills": located}))
        if settings.instructions and resolver.locate(settings.instructions).is_dir():
            raise BadInput(f'"{settings.instructions}" is a folder; instructions are one file')
        wanted = context_files(settings) if settings.instructions or settings.skills else {}
    except BadInput as error:
        raise resolver.benchmark.document.placed(error, place) from None
    context = Overlay((), {target: resolver.source(text, place) for target, text in wanted.items()}, {})
    described["inputs"] = {name: source.digest for name, source in inputs.items()}
    return AgentSetup(settings, described, inputs, context, unset)


def _command_blocks(ready: dict[str, Any], described: dict[str, Any]) -> list[tuple[Any, Any, str]]:
    servers = ready.get("mcpServers", {}).items()
    return [
        (ready, described, "cmd"),
        *((block, described["mcpServers"][name], "command") for name, block in servers),
    ]
