"""Make an agent block ready to start: fill in its variables, and find the files that it names."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from loopscore.agents import adapter_for
from loopscore.agents.job import AgentSetup
from loopscore.agents.preflight import check_settings, context_files
from loopscore.environments.layers import LocalSource, Overlay
from loopscore.environments.variables import matching
from loopscore.errors import BadInput
from loopscore.plan import former
from loopscore.plan.programs import started_by
from loopscore.plan.reach import Reach, Reached, Reader
from loopscore.plan.resolve import Resolver, digests_of
from loopscore.secrets import HIDDEN, SCHEME, SECRET_NAME, is_secret, without_credentials
from loopscore.spec.document import Place
from loopscore.spec.models import Agent, McpServer
from loopscore.spec.variables import VARIABLE, expand, named_in, variables_in
from loopscore.text import digest, map_text, texts_in

NOT_FINGERPRINTED = {"pricing", "costPerMillionTokens", "instructions", "skills", "inputs"}
FLAG = re.compile(r"(--?[\w-]+=)?(.*)", re.DOTALL)
BENCHMARK_DIR = re.compile(r"\{benchmarkDir\}((?:/\.\.(?![\w.-]))*)")
OF_A_LOGIN = re.compile(f"{SECRET_NAME.pattern}|CERT|_CA_", re.IGNORECASE)
# Any other type of agent may wrap one of these.
PICK_THE_MODEL = {
    "claude": ["ANTHROPIC_*MODEL*", "CLAUDE_*MODEL*"],
    "copilot": ["COPILOT_*MODEL*"],
    "gemini": ["GEMINI_*MODEL*"],
    "codex": [],
    "opencode": [],
}


@dataclass(frozen=True, eq=False)
class PlannedAgent:
    setup: AgentSetup
    named_variables: list[str]
    programs: dict[str, str]
    former: AgentSetup  # with the description and context that 0.3 gave it
    untracked: list[str]
    writes_a_credential: bool


def plan_agent(agent: Agent, resolver: Resolver, place: Place, laid_down: Collection[str] = ()) -> AgentSetup:
    return planned_agent(agent, resolver, Reach(resolver), place, laid_down).setup


def planned_agent(
    agent: Agent, resolver: Resolver, reach: Reach, place: Place, laid_down: Collection[str] = ()
) -> PlannedAgent:
    """`laid_down` are set-up's destinations: an argument that names one means the workspace's copy."""
    env = resolver.env
    written = agent.model_dump(by_alias=True, exclude_defaults=True)
    if agent.cmd == agent.type != "command":
        del written["cmd"]  # the default, spelt out
    unset = [name for _, text in texts_in(written) for name in variables_in(text) if name not in env]
    for key, text in texts_in(written):
        for name in variables_in(text):
            if name in unset and not (SECRET_NAME.search(name) or SECRET_NAME.search(key)):
                raise resolver.unset(name, place)
    ready = map_text(written, lambda _, text: expand(text, env))
    hashed = {key: written[key] for key in written.keys() - NOT_FINGERPRINTED}
    named = resolver.mentioned([text for _, text in texts_in(ready)], place, required=True)

    def found(word: str, as_written: str) -> tuple[str, str]:
        """The word as it is run and as it is fingerprinted."""
        flag, name = FLAG.findall(word)[0]
        path = resolver.benchmark.resolve(name)
        if os.path.normpath(name) in laid_down or not os.path.isfile(resolver.moved(path)):
            return word, as_written
        if name.startswith(("/", "~")) and not path.is_relative_to(resolver.benchmark.project):
            return f"{flag}{path}", as_written
        relative = os.path.relpath(path, resolver.benchmark.folder)
        named[relative] = resolver.source(name, place)
        return f"{flag}{resolver.moved(path)}", f"{flag}{relative}"

    for block, shown, key in _command_blocks(ready, hashed):
        if key in block:
            block[key], shown[key] = found(block[key], shown[key])
        for index, word in enumerate(block.get("args", ())):
            block["args"][index], shown["args"][index] = found(word, shown["args"][index])

    def folder(mention: re.Match[str]) -> str:
        """The sandbox may lack the folder that a `..` passes through."""
        return os.path.normpath(f"{resolver.folder}{mention[1]}")

    settings = Agent.model_validate(map_text(ready, lambda _, text: BENCHMARK_DIR.sub(folder, text)))
    settings = settings.model_copy(update={"skills": [_named(each, resolver) for each in settings.skills]})
    context = _context(settings, resolver, place)

    listed = {text: resolver.source(text, place) for text in ready.get("inputs", ())}
    reached = _reached(settings, named, reach, place)
    beside = reached.digests(named | listed)
    globs = PICK_THE_MODEL.get(str(agent.type), chain(*PICK_THE_MODEL.values()))
    picking = sorted(matching(env, globs).keys() - agent.env.keys())
    texts = [text for _, text in texts_in(hashed)]
    by_a_shell = named_in(*(VARIABLE.sub(r"\1\1{\2}", text) for text in texts))
    variables = digests_of(resolver.values([*by_a_shell, *picking]))
    files = {"inputs": {name: source.digest for name, source in (named | listed).items()}}
    more = {key: part for key, part in {"beside": beside, "variables": variables}.items() if part}
    described = map_text(hashed, partial(_public, env=env)) | files | more
    setup = AgentSetup(settings, described, listed | reached.sources, context, unset)

    values = [(key, text, _public(key, text, env)) for key, text in texts_in(hashed)]
    taken_for_secrets = [key for key, text, _ in values if former.setting(key, text, env) == HIDDEN]
    now_count = [key for key, _, shown in values if key in taken_for_secrets and not shown.startswith(HIDDEN)]
    in_texts = resolver.values(name for text in texts for name in variables_in(text))
    now_count += [f"${name}" for name in in_texts if former.was_secret(name, env[name])]
    return PlannedAgent(
        setup=setup,
        named_variables=[*named_in(*texts), *picking],
        programs=reached.programs,
        former=replace(setup, described=map_text(hashed, partial(former.setting, env=env)) | files),
        untracked=[*beside, *(f"${name}" for name in variables), *now_count],
        writes_a_credential=any(shown.startswith(f"{HIDDEN} ") for _, _, shown in values),
    )


def with_servers(
    agent: AgentSetup, servers: Mapping[str, McpServer], resolver: Resolver, place: Place
) -> AgentSetup:
    """Those of a task's image. Nothing that they name is looked for on this machine."""
    settings = agent.settings.model_copy(update={"mcp_servers": {**agent.settings.mcp_servers, **servers}})
    _context(settings, resolver, place)  # refuses an agent that they would not reach
    described = {name: server.model_dump(exclude_defaults=True) for name, server in servers.items()}
    return replace(agent, settings=settings, described=agent.described | {"serversOfTask": described})


def _public(key: str, text: str, env: Mapping[str, str]) -> str:
    """A value as it is hashed and stored. One that the file itself holds counts, whatever its name."""
    if not is_secret(key, expand(text, env)):
        return without_credentials(expand(text, env, hides=is_secret))
    is_written = SCHEME.sub("", VARIABLE.sub("", text)).strip()
    return f"{HIDDEN} {digest(text)}" if is_written else HIDDEN


def _context(settings: Agent, resolver: Resolver, place: Place) -> Overlay:
    try:
        located = [str(resolver.locate(skill)) for skill in settings.skills]
        check_settings(settings.model_copy(update={"skills": located}))
        if settings.instructions and resolver.locate(settings.instructions).is_dir():
            raise BadInput(f'"{settings.instructions}" is a folder; instructions are one file')
        wanted = context_files(settings) if settings.instructions or settings.skills else {}
    except BadInput as error:
        raise resolver.benchmark.document.placed(error, place) from None
    return Overlay((), {target: resolver.source(text, place) for target, text in wanted.items()}, {})


def _named(skill: str, resolver: Resolver) -> str:
    """A skill such as `..` is known to runs and reports by the name of today's folder."""
    name = resolver.benchmark.resolve(skill).name
    return skill if Path(skill).name == name else os.path.join(skill, "..", name)


def _reached(settings: Agent, named: Mapping[str, LocalSource], reach: Reach, place: Place) -> Reached:
    servers = [[each.command, *each.args] for each in settings.mcp_servers.values() if each.command]
    cmd = Path(settings.executable)
    # A CLI tells its own version, unless a script of the user's stands in for it.
    has_version = adapter_for(settings).can_be_probed and (reach.is_installed(cmd) or not _has_shebang(cmd))
    lines = servers if has_version else [[settings.executable, *settings.args], *servers]
    others = settings.model_dump(exclude={"cmd", "instructions", "skills", "inputs"})
    paths = [FLAG.findall(text)[0][1] for key, text in texts_in(others) if not OF_A_LOGIN.search(key)]
    started = [word for line in lines for word in started_by(line)]
    reader: Reader = "listed" if settings.inputs else "agent"
    return reach.of(
        named, started, paths, place, reader, [line[0] for line in lines], settings.env.get("PATH")
    )


def _has_shebang(file: Path) -> bool:
    if not (file.is_absolute() and os.access(file, os.R_OK) and file.is_file()):
        return False
    with file.open("rb") as opened:
        return opened.read(2) == b"#!"


def _command_blocks(ready: dict[str, Any], hashed: dict[str, Any]) -> list[tuple[Any, Any, str]]:
    servers = ready.get("mcpServers", {}).items()
    return [
        (ready, hashed, "cmd"),
        *((block, hashed["mcpServers"][name], "command") for name, block in servers),
    ]
