"""Which of the user's variables a run gets, in any environment."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping

OF_THE_SESSION = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_*", "LOCALE_ARCHIVE", "TZ", "TZDIR", "__CF_USER_TEXT_ENCODING"),
)
PROXIES = tuple(
    spelling
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
    for spelling in (name, name.lower())
)
CERTIFICATES = (
    *("*SSL_CERT_FILE", "SSL_CERT_DIR", "*_CA_BUNDLE", "*_CA_CERTS", "*_CA_CERTS_FILE", "*_CAINFO"),
    *("PIP_CERT", "DENO_CERT", "npm_config_cafile", "NPM_CONFIG_CAFILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"),
    *("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "NODE_USE_SYSTEM_CA"),
)
# Each names a folder that is a toolchain as a whole.
TOOLCHAIN_ROOTS = (
    *("JAVA_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "GOROOT", "DOTNET_ROOT", "RUSTUP_HOME"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "RBENV_ROOT", "GEM_HOME", "NVM_DIR", "VOLTA_HOME"),
    *(
        "ASDF_DIR",
        "ASDF_DATA_DIR",
        "MISE_DATA_DIR",
        "UV_PYTHON_INSTALL_DIR",
        "ANDROID_HOME",
        "LD_LIBRARY_PATH",
    ),
)
TOOLCHAIN_SETTINGS = (
    *("CARGO_HOME", "GOPATH", "GOMODCACHE", "GOCACHE", "GRADLE_USER_HOME", "PNPM_HOME", "BUN_INSTALL"),
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR", "npm_config_cache", "NPM_CONFIG_CACHE"),
    *("XDG_CACHE_HOME", "PLAYWRIGHT_BROWSERS_PATH", "DEVELOPER_DIR", "SDKROOT"),
    *("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "GOTOOLCHAIN"),
)
OF_THIS_MACHINE = (*OF_THE_SESSION, *TOOLCHAIN_ROOTS, *TOOLCHAIN_SETTINGS)  # a container has its own
BASE = (*OF_THIS_MACHINE, *PROXIES, *CERTIFICATES)


def is_base(name: str) -> bool:
    """Whether every run gets it. These describe the machine, so no fingerprint covers them."""
    return bool(matching({name: ""}, BASE))


def matching(env: Mapping[str, str], globs: Iterable[str]) -> dict[str, str]:
    names, wildcards = _compiled(tuple(globs))
    return {name: value for name, value in env.items() if name in names or wildcards.match(name)}


def given(env: Mapping[str, str], globs: Iterable[str]) -> dict[str, str]:
    """The base set, and these."""
    return matching(env, BASE) | matching(env, globs)


@functools.cache
def _compiled(globs: tuple[str, ...]) -> tuple[frozenset[str], re.Pattern[str]]:
    wildcards = (fnmatch.translate(glob) for glob in dict.fromkeys(globs) if not glob.isidentifier())
    return frozenset(globs), re.compile("|".join(wildcards) or "(?!)")
