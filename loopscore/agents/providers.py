"""What the seal lets through, so that a CLI can log in and reach its model."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from loopscore.agents.login import note_tokens_in
from loopscore.environments.access import Access
from loopscore.environments.proxy import URL
from loopscore.environments.variables import CERTIFICATES, given, is_base, matching
from loopscore.spec.merging import merged
from loopscore.spec.models import Agent

GOOGLE_LOGIN = "application_default_credentials.json"
PERSONAL = ("*MODEL", "*MODEL_*", "*EFFORT*")
NAMING_A_FILE = (*CERTIFICATES, "*_FILE", "*_CREDENTIALS", "*_CERT", "*_CERTIFICATE", "*_CLIENT_KEY")
# How a CLI's settings refer to a variable and to a file.
VARIABLE_IN_SETTINGS = re.compile(
    r"""(?:env_key"?\s?[=:] "|\{env:|\$\{?|^\S+ = "(?=[A-Z\d_]+"$))(\w+)""", re.M
)
FILE_IN_SETTINGS = re.compile(r"\{file:([^}]+)\}")


@dataclass(frozen=True)
class Service:
    """A place that serves models. One with `switches` or `prefixes` counts only where they choose it."""

    variables: Sequence[str] = ()  # globs
    hosts: Sequence[str] = ()  # globs
    files: Sequence[str] = ()  # logins under the home folder, of which a run gets copies
    switches: Sequence[str] = ()  # variables that turn it on
    prefixes: Sequence[str] = ()  # of the models that it serves

    def is_used(self, env: Mapping[str, str], model: str | None) -> bool:
        if not (self.switches or self.prefixes):
            return True
        switched_on = any(env.get(name, "").lower() not in ("", "0", "false") for name in self.switches)
        named = bool(model and model.startswith(tuple(self.prefixes)))
        return switched_on or named


@dataclass(frozen=True)
class Provider:
    services: Sequence[Service] = ()
    without_web: Mapping[str, Any] = field(default_factory=dict)  # keys of an agent block

    def used(self, env: Mapping[str, str], model: str | None) -> list[Service]:
        return [service for service in self.services if service.is_used(env, model)]

    def login_variables(self, env: Mapping[str, str], model: str | None) -> dict[str, str]:
        """With the base set, and without what picks a model or its effort."""
        globs = [
            glob for service in self.used(env, model) for glob in (*service.variables, *service.switches)
        ]
        if model and "/" in model:  # a provider that is not listed here
            globs.append(re.sub(r"\W", "_", model.partition("/")[0]).upper() + "_API_KEY")
        personal = matching(env, PERSONAL)
        return {name: value for name, value in given(env, globs).items() if name not in personal}

    def opening(self, access: Access, env: Mapping[str, str], agent: Agent, settings: str) -> Access:
        """With the hosts and files that its variables, and the text of its settings, lead it to."""
        services, login = self.used(env, agent.model), self.login_variables(env, agent.model)
        home = Path(env.get("HOME") or Path.home()).resolve()
        logins = dict.fromkeys(home / name for service in services for name in service.files)
        copied = tuple(filter(os.path.exists, logins))
        named = [*matching(login, NAMING_A_FILE).values(), *FILE_IN_SETTINGS.findall(settings)]
        if "CLOUDSDK_CONFIG" in login:
            named.append(f"{login['CLOUDSDK_CONFIG']}/{GOOGLE_LOGIN}")
        paths = (Path(re.sub("^~(?=/)", lambda _: str(home), name)) for name in named)
        files = tuple(path for path in dict.fromkeys(paths) if path.is_absolute() and os.path.isfile(path))
        for path in (*copied, *files):
            note_tokens_in(path)
        # The address of the user's proxy is among the base variables, and would be a way round the seal.
        values = (value for name, value in (login | agent.env).items() if not is_base(name))
        urls = URL.findall("\n".join([*values, agent.model_dump_json(exclude={"env"}), settings]))
        hosts = (host for service in services for host in service.hosts)
        return replace(
            access,
            readable=(*access.readable, *files),
            copied=copied,
            hosts=(*access.hosts, *hosts),
            urls=tuple(sorted(set(urls) - set(URL.findall(" ".join(access.of_task))))),
        )

    def offline(self, agent: Agent) -> Agent:
        """With its web tools off. The provider runs some of them, so no closed network would stop those."""
        return agent.model_copy(
            update={key: merged(getattr(agent, key), value) for key, value in self.without_web.items()}
        )


BEDROCK = Service(
    ["AWS_*"],
    [
        "bedrock*.amazonaws.com",
        "bedrock*.api.aws",
        "sts.*amazonaws.com",
        "*.sso.*.amazonaws.com",
        "oidc.*.amazonaws.com",
    ],
    [".aws"],
    switches=["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE"],
    prefixes=["amazon-bedrock/"],
)
VERTEX = Service(
    [
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CLOUD_*",
        "GOOGLE_VERTEX_*",
        "GCLOUD_PROJECT",
        "CLOUD_ML_*",
        "VERTEX_*",
        "CLOUDSDK_CONFIG",
    ],
    [
        "*aiplatform.googleapis.com",
        "aiplatform.*.googleapis.com",
        "oauth2.googleapis.com",
        "sts.googleapis.com",
        "iamcredentials.googleapis.com",
    ],
    [f".config/gcloud/{GOOGLE_LOGIN}"],
    switches=["CLAUDE_CODE_USE_VERTEX", "GOOGLE_GENAI_USE_VERTEXAI"],
    prefixes=["google-vertex"],
)
AZURE = Service(
    ["AZURE_*"],
    [
        "*.services.ai.azure.com",
        "*.openai.azure.com",
        "*.cognitiveservices.azure.com",
        "login.microsoftonline.com",
    ],
    switches=["CLAUDE_CODE_USE_FOUNDRY"],
    prefixes=["azure"],
)
ANTHROPIC = Service(
    ["ANTHROPIC_*"], ["api.anthropic.com", "claude.ai", "platform.claude.com", "console.anthropic.com"]
)
OPENAI = Service(["OPENAI_*"], ["api.openai.com", "chatgpt.com", "auth.openai.com"])
GOOGLE = Service(
    [
        "GEMINI_API_KEY*",
        "GOOGLE_API_KEY",
        "GOOGLE_GENAI_*",
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "GOOGLE_*_BASE_URL",
    ],
    [
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
        "www.googleapis.com",
    ],
)
# github.com is left out: it is only needed to sign in, and it serves a task's later commits.
GITHUB = Service(
    ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GH_HOST"], ["*.githubcopilot.com", "api.github.com"]
)


def _for_models(prefix: str, service: Service) -> Service:
    return Service(service.variables, service.hosts, prefixes=[prefix])


CLAUDE = Provider(
    [
        ANTHROPIC,
        Service(
            [
                "CLAUDE_CODE_OAUTH_*",
                "CLAUDE_CODE_USE_*",
                "CLAUDE_CODE_SKIP_*_AUTH",
                "CLAUDE_CODE_CLIENT_*",
                "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                "DISABLE_TELEMETRY",
                "DISABLE_ERROR_REPORTING",
            ]
        ),
        BEDROCK,
        Service(VERTEX.variables, VERTEX.hosts, VERTEX.files, switches=["CLAUDE_CODE_USE_VERTEX"]),
        AZURE,
    ],
    {"options": {"disallowedTools": "WebFetch,WebSearch"}},
)
CODEX = Provider(
    [OPENAI, Service(["CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE"])],
    {"config": {"web_search": "disabled"}},
)
COPILOT = Provider(
    [GITHUB, Service(["COPILOT_PROVIDER_*", "COPILOT_OFFLINE", "COPILOT_GH_HOST"])],
    {"options": {"excludedTools": "web_fetch,web_search", "disableBuiltinMcps": True}},
)
GEMINI = Provider(
    [GOOGLE, VERTEX, Service(["GOOGLE_CLOUD_*", "GEMINI_DEFAULT_AUTH_TYPE", "GEMINI_CLI_CUSTOM_HEADERS"])],
    {"config": {"tools": {"exclude": ["google_web_search", "web_fetch"]}}},
)
OPENCODE = Provider(
    [
        # Without a model it takes the first provider that it has a key for.
        ANTHROPIC,
        OPENAI,
        GOOGLE,
        Service(
            ["OPENCODE_API_KEY", "OPENCODE_DISABLE_MODELS_FETCH"],
            ["opencode.ai", "*.opencode.ai", "models.dev"],
        ),
        Service(["OPENROUTER_API_KEY"], ["openrouter.ai"]),
        _for_models("github-copilot/", GITHUB),
        *(
            Service(each.variables, each.hosts, each.files, prefixes=each.prefixes)
            for each in (BEDROCK, VERTEX, AZURE)
        ),
    ],
    {"config": {"permission": {"webfetch": "deny", "websearch": "deny", "codesearch": "deny"}}},
)
_ALL = (CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE)
# For a program that may wrap any of them.
ANY = Provider([service for each in _ALL for service in each.services])
