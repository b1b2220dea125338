"""The environment that agents inherit, and `${VARIABLES}`."""

import io
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from loopscore.errors import BadInput

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
IN_A_SHELL = re.compile(r"\$(?:\{[#!]?)?([A-Za-z_][A-Za-z0-9_]*)")
SET_FOR_EACH_RUN = {"AGENT_USAGE_FILE", "AGENT_TRAJECTORY_FILE", "TRAJECTORY_FILE"}
# These would tell an agent where it was started from, or point its git at the user's repository.
WITHHELD = re.compile(r"_|OLDPWD|LOOPSCORE_.*|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX)")


def load_environment() -> dict[str, str]:
    """The process's environment, over `.env` in the working directory."""
    found = _dotenv() if Path(".env").is_file() else {}
    return {name: value for name, value in (found | os.environ).items() if not WITHHELD.fullmatch(name)}


def _dotenv() -> dict[str, str]:
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    try:
        text = Path(".env").read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f".env: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f".env:{line}: {error.reason}; save the file as UTF-8 text") from None
    # The library passes over a line that it cannot read, and the variable would then be missing unnoticed.
    for binding in parse_stream(io.StringIO(text)):
        written, line = binding.original
        if binding.error or "\0" in written or "=" in (binding.key or ""):
            line += written.count("\n", 0, len(written) - len(written.lstrip()))
            raise BadInput(f".env:{line}: expected NAME=value")
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value is not None}


def variables_in(text: str) -> list[str]:
    return [name for escaped, name in VARIABLE.findall(text) if not escaped and name not in SET_FOR_EACH_RUN]


def named_in(*texts: str) -> list[str]:
    """Also those that a shell would fill in, such as `$X` and `${X:-default}`."""
    return sorted({name for text in texts for name in IN_A_SHELL.findall(text)} - SET_FOR_EACH_RUN)


def expand(text: str, env: Mapping[str, str], *, hides: Callable[[str, str], bool] | None = None) -> str:
    """Fill in `${NAME}`; `$${NAME}` is the text `${NAME}`. Unset and hidden ones stay as they are."""

    def value(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        hidden = name not in env or (hides and hides(name, env[name]))
        return match[0] if hidden or name in SET_FOR_EACH_RUN else env[name]

    return VARIABLE.sub(value, text)


def is_not_set(name: str) -> str:
    return f"${{{name}}} is not set, in the environment or in .env (for the text itself, write $${{{name}}})"
