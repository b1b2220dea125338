"""GitHub's API, with retries."""

import os
import time
from collections.abc import Iterator
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from loopscore.github import workflow
from loopscore.text import one_line

TRIES = 4
TIMEOUT_SECONDS = 30
LONGEST_WAIT_SECONDS = 120
# A POST that failed may still have had its effect, so repeating one is left to the caller.
RETRY = Retry(
    total=TRIES - 1,
    backoff_factor=1,
    status_forcelist=range(500, 600),
    allowed_methods=("GET", "PATCH"),
    raise_on_status=False,
    respect_retry_after_header=False,
)


class ApiError(OSError):
    pass


class Forbidden(ApiError):
    """The token lacks a permission."""


class Unavailable(ApiError):
    """GitHub failed or did not answer."""


class Api:
    def __init__(self, token: str) -> None:
        root = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self.repository = f"{root}/repos/{workflow.variable('GITHUB_REPOSITORY')}"
        self._graphql = os.environ.get("GITHUB_GRAPHQL_URL") or f"{root.removesuffix('/v3')}/graphql"
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or a .netrc would replace the token
        self._session.headers.update(
            {"Authorization": f"Bearer {token.strip()}", "Accept": "application/vnd.github+json"}
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=RETRY))

    def request(self, method: str, url: str, **how: Any) -> requests.Response:
        for tries_left in reversed(range(TRIES)):
            try:
                response = self._session.request(method, url, timeout=TIMEOUT_SECONDS, **how)
            except requests.RequestException as error:
                raise Unavailable(f"{method} {url} got no answer ({type(error).__name__})") from None
            wait = _rate_limit_wait(response)
            if wait is None or wait > LONGEST_WAIT_SECONDS or not tries_left:
                break
            time.sleep(wait)
        if response.ok:
            return response
        message = f"{method} {url} answered {response.status_code}: {one_line(response.text, 200)}"
        if response.status_code >= 500:
            raise Unavailable(message)
        if response.status_code == 403 and wait is None:
            raise Forbidden(message)
        raise ApiError(message)

    def pages(self, url: str, **params: str) -> Iterator[Any]:
        response = self.request("GET", url, params={**params, "per_page": "100"})
        yield response.json()
        while following := response.links.get("next"):
            response = self.request("GET", following["url"])
            yield response.json()

    def login(self) -> str:
        """Whose token it is. REST's /user refuses a workflow's token, and an app's."""
        answer = self.request("POST", self._graphql, json={"query": "{ viewer { login } }"}).json()
        if not answer.get("data"):
            raise ApiError(f"GitHub did not say whose token this is: {one_line(str(answer), 200)}")
        return str(answer["data"]["viewer"]["login"])


def _rate_limit_wait(response: requests.Response) -> float | None:
    """None if the answer is no rate limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(1, int(headers["x-ratelimit-reset"]) - time.time())
    return 60 if response.status_code == 429 or "rate limit" in response.text else None
