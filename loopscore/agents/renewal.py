"""A refresh token works once, so runs that find their login expired must not all renew it."""

import base64
import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from loopscore.agents.login import Login, settings
from loopscore.agents.output import ODD_OUTPUT, parsed
from loopscore.process import WATCH_SECONDS, stopping

EARLY_SECONDS = 600  # the CLIs renew some minutes before the end
RENEWING_SECONDS = 5

_renewing = threading.Lock()
_harmless: set[float] = set()  # the ends of logins that a run has done without, as with a key


class Renewal:
    def __init__(self, logins: Sequence[Login]) -> None:
        self._logins = logins
        self._at_start: set[float] = set()
        self._holds = False

    @contextlib.contextmanager
    def taking_turns(self) -> Iterator[None]:
        """Waits while another run renews the login, and else may become the one that does."""
        while self._due() and not self._holds and not stopping.is_set():
            self._holds = _renewing.acquire(timeout=WATCH_SECONDS)
        self._at_start = self._ends()
        try:
            yield
        finally:
            self._let_go()

    def notice(self, *, replied: bool) -> None:
        if self._holds and replied:
            _harmless.update(self._due())
        if self._holds and not self._due():
            self._let_go()

    def was_overtaken(self) -> bool:
        """Whether a refusal may only mean that another run renewed the login first."""
        deadline = time.monotonic() + RENEWING_SECONDS
        while self._ends() == self._at_start and self._due() and time.monotonic() < deadline:
            time.sleep(WATCH_SECONDS)
        return self._ends() != self._at_start

    def _let_go(self) -> None:
        if self._holds:
            self._holds = False
            _renewing.release()

    def _ends(self) -> set[float]:
        return {end for login in self._logins for end in _ends_in(settings(login.original, login.keys))}

    def _due(self) -> set[float]:
        return {end for end in self._ends() - _harmless if end < time.time() + EARLY_SECONDS}


def _ends_in(login: Any) -> Iterator[float]:
    """When its tokens expire, in seconds."""
    match login:
        case {"expiresAt": int(end) | float(end)} | {"expires": int(end) | float(end)}:
            yield end / 1000
        case {"access_token": str(token)}:
            with contextlib.suppress(*ODD_OUTPUT):
                yield float(parsed(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
        case dict():
            for part in login.values():
                yield from _ends_in(part)
