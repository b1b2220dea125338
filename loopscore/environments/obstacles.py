"""Tell from a failed command's words whether the seal stopped it, and which key would let it through."""

import os
import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

LONGEST_LINE = 1000
NO_VARIABLE = re.compile(
    r"KeyError|not set|unset|missing|required|undefined|unbound|must be (set|def)|not (defined|present)"
    r"|not found|please set|environment variable",
    re.I,
)
# A bare word such as DEBUG is far more often the level of a log's line.
VARIABLE = re.compile(
    r"""\b[A-Z][A-Z\d]*_\w+|(?<=["'$])[A-Z]\w+|\b[A-Z]+(?=: (?:parameter|unbound)| is not| must)"""
)
NO_FILE = re.compile(
    r"no such file|not found|can(not|'t) (open|find|cd|access)|ENOENT|does not exist|not a directory", re.I
)
READ_ONLY = re.compile("read-only file system|EROFS", re.I)
NO_LISTENER = re.compile(r"refused|(could not|couldn't|failed to|cannot|can't|unable to) connect", re.I)
NO_NETWORK = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|name resolution|resolve host|UnknownHost|no such host"
    r"|translate host name",
    re.I,
)
PATH = re.compile(r"""(?<![\w.:/-])(?:file://)?(~?/[^\s;:&|<>()=,"'`‘’]+)|["'‘](/[^"'’\n]+)["'’]""")
LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{1,4}(?:\([\d.:]+\), )?(?:port )?(\d{2,5})\b")


def lines_with(pattern: re.Pattern[str], output: str) -> list[str]:
    return [line.strip() for line in output.splitlines() if len(line) < LONGEST_LINE and pattern.search(line)]


def missed_variable(output: str, withheld: Collection[str]) -> str | None:
    for line in lines_with(NO_VARIABLE, output):
        for name in VARIABLE.findall(line):
            if name in withheld:
                return f"a run does not get your variable {name}; add it to options.passEnv. It said: {line}"
    return None


def missed_file(
    output: str, command: str, env: Mapping[str, str], is_withheld: Callable[[Path], bool]
) -> str | None:
    """`is_withheld`: the user has it, and the command had not."""
    lines = lines_with(NO_FILE, output)
    named = string.Template(command).safe_substitute(env)
    entered = list(paths_in(re.findall(r"\bcd +(\S+)", named), env))
    words = {word for line in lines for word in re.findall(r"[\w.][\w./-]*", line)} if entered else set()
    relative = (folder / word for folder in entered for word in sorted(words) if re.search(r"\w[./]\w", word))
    for path in (*paths_in([*lines, named], env), *relative):
        is_a_route = len(path.parts) == 2 and os.path.isdir(path)  # as in "GET /home: not found"
        if not is_a_route and is_withheld(path):
            return f"the sandbox does not show {path}; add it to options.readable, or options.writable"
    return None


def refused_write(output: str, env: Mapping[str, str], is_users: Callable[[Path], bool]) -> str | None:
    for line in lines_with(READ_ONLY, output):
        if any(map(is_users, paths_in([line], env))):
            return f"the sandbox refused a write; to allow it, use options.writable: {line}"
    return None


def refused_hosts(hosts: Iterable[str]) -> str | None:
    names = ", ".join(sorted(hosts))
    return f"the sandbox refused {names}; to allow that, use options.hosts" if names else None


def missed_service(texts: Iterable[str], served: Collection[int]) -> str | None:
    for port in (int(port) for text in texts for port in LOCAL_PORT.findall(text)):
        if port in served:
            return (
                f"a run has a loopback of its own; to reach this machine's port {port}, "
                f'add "localhost:{port}" to options.hosts'
            )
    return None


def missed_network(output: str) -> str | None:
    for line in lines_with(NO_NETWORK, output):
        advice = "add its host:port to options.hosts, or set options.network to host"
        return f"a program that uses no proxy cannot leave the sandbox; {advice}. It said: {line}"
    return None


def paths_in(texts: Iterable[str], env: Mapping[str, str]) -> Iterator[Path]:
    for text in texts:
        for bare, quoted in PATH.findall(text):
            path = bare or quoted
            yield Path(os.path.normpath(env.get("HOME", "") + path[1:] if path[0] == "~" else path))
