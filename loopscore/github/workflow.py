"""What a workflow tells a step, and what a step says back."""

import contextlib
import json
import os
import re
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from loopscore import boundary
from loopscore.errors import BadInput
from loopscore.text import plain


def variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise BadInput(f"{name} is not set; this command is for a step of a GitHub Actions workflow")
    return value


def event() -> dict[str, Any]:
    path = os.environ.get("GITHUB_EVENT_PATH")
    try:
        return dict(json.loads(Path(path).read_bytes())) if path else {}
    except (OSError, TypeError, ValueError) as error:
        raise BadInput(f"GITHUB_EVENT_PATH: cannot read the event: {error}") from None


def pull_request() -> dict[str, Any] | None:
    happened = event()
    issue = happened.get("issue", {})
    found: dict[str, Any] | None = issue if "pull_request" in issue else happened.get("pull_request")
    return found


def server_url() -> str:
    return os.environ.get("GITHUB_SERVER_URL") or "https://github.com"


def run_url() -> str | None:
    repository, run = os.environ.get("GITHUB_REPOSITORY"), os.environ.get("GITHUB_RUN_ID")
    return f"{server_url()}/{repository}/actions/runs/{run}" if repository and run else None


def working_directory() -> str:
    return os.path.relpath(Path.cwd(), Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve())


def annotate(level: Literal["notice", "warning", "error"], message: str) -> None:
    boundary.say(f"::{level}::{plain(message).replace('%', '%25').replace(chr(10), '%0A')}")


def say(text: str) -> None:
    """A line of the log that the runner cannot take for a command."""
    boundary.say(re.sub(r"(?<=:)(?=:)|(?<=##)(?=\[)", " ", plain(text)))


@contextlib.contextmanager
def ignoring_commands() -> Iterator[None]:
    """The runner obeys commands that it finds in a step's output, where an agent's words also appear."""
    os.dup2(1, 2)  # it reads the two streams in no fixed order
    resume = secrets.token_hex()
    print(f"::stop-commands::{resume}", flush=True)
    try:
        yield
    finally:
        sys.stderr.flush()
        print(f"\n::{resume}::", flush=True)


def set_outputs(**outputs: str) -> None:
    end = secrets.token_hex()
    _append("GITHUB_OUTPUT", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


def add_to_job_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{markdown}\n")


def _append(name: str, text: str) -> None:
    if path := os.environ.get(name):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
