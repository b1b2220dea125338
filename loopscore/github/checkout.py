"""The job's checkout: the commit to compare with, and the credentials that came with it."""

import contextlib
import os
import re
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

from loopscore.errors import BadInput
from loopscore.git import GitError, Repository, git
from loopscore.github import workflow

HEADER_KEYS = r"^http\..*extraheader$"


def against(given: str | None, token: str) -> str | None:
    """A name that the checkout knows, fetching the commit if need be."""
    pull_request = workflow.event().get("pull_request", {})
    if given == "none" or not (given or pull_request):
        return None
    repository = Repository.at(".", Path.cwd())
    ref = given or _base(pull_request["base"]["sha"], pull_request["head"]["sha"])
    is_known = repository.object_id(f"{ref}^{{commit}}")
    if given and is_known:
        return given
    if not is_known:
        _fetch(ref, token)
        ref = "FETCH_HEAD"
    return git("rev-parse", "--short", f"{ref}^{{commit}}").decode().strip()


def _base(base: str, head: str) -> str:
    """The checkout merges the pull request into its base, which may have moved on from the event's."""
    headers = git("cat-file", "commit", "HEAD").decode(errors="replace").partition("\n\n")[0]
    parents = re.findall(r"^parent (\w+)", headers, re.MULTILINE)
    return parents[0] if parents[1:] == [head] else base


def _fetch(ref: str, token: str) -> None:
    header = f"Authorization: basic {b64encode(f'x-access-token:{token}'.encode()).decode()}"
    key = f"http.{workflow.server_url()}/.extraheader"
    # The empty value drops a header that the checkout left; GitHub refuses a request with two.
    env = {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_KEY_1": key}
    env |= {"GIT_CONFIG_VALUE_0": "", "GIT_CONFIG_VALUE_1": header}
    depth = ["--depth=1"] if git("rev-parse", "--is-shallow-repository").strip() == b"true" else []
    try:
        git("fetch", "--no-tags", *depth, "--", "origin", ref.removeprefix("origin/"), env=env)
    except GitError as error:
        advice = "For a ref such as HEAD~1, check out with `fetch-depth: 0`."
        raise BadInput(f'cannot fetch "{ref}" to compare with: {error}\n{advice}') from None


@contextlib.contextmanager
def without_credentials() -> Iterator[None]:
    """actions/checkout leaves the token in git's settings. Later steps may need it, so it is put back."""
    try:
        listed = git("config", "--local", "--includes", "--show-origin", "-z", "--get-regexp", HEADER_KEYS)
        top = Path(os.fsdecode(git("rev-parse", "--show-toplevel").rstrip(b"\n")))
    except GitError:
        listed = b""
    fields = os.fsdecode(listed).split("\0")
    origins = zip(fields[:-1:2], fields[1::2], strict=True)
    headers = {(top / origin.removeprefix("file:"), entry.partition("\n")[0]) for origin, entry in origins}
    with contextlib.ExitStack() as afterwards:
        for file, key in headers:
            afterwards.callback(file.write_bytes, file.read_bytes())
            git("config", "--file", file, "--unset-all", key)
        yield
