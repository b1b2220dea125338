"""Which values are secret, and how they are kept out of what is stored."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from loopscore.errors import RunError
from loopscore.text import digest

PASSWORD = "PASSWORD|PASSWD|PASSPHRASE|_(?:PASS|PWD)$"
SECRET_NAME = re.compile(
    f"KEY|TOKEN|SECRET|AUTHORIZATION|CREDENTIAL|_(?:PAT|AUTH)$|{PASSWORD}", re.IGNORECASE
)
HARMLESS_NAME = re.compile(
    "TOKENIZER|KEYWORD|KEYBOARD|MAX.*TOKENS|TOKEN_?(LIMIT|BUDGET)|(SORT|CACHE|PRIMARY|HOT|MON)_?KEY",
    re.IGNORECASE,
)
# Under any other secret name a plain word is a setting, as in TOKEN_SAVER=aggressive.
CREDENTIAL_NAME = re.compile(
    f"SECRET|API_?KEY|(KEY|TOKEN|AUTHORIZATION|CREDENTIAL|PAT|AUTH)S?$|{PASSWORD}", re.IGNORECASE
)
SWITCH = re.compile("true|false|on|off|yes|no", re.IGNORECASE)
NUMBER = re.compile(r"-?[0-9.]{1,7}")
PLAIN_WORD = re.compile(r"[A-Za-z]{1,12}\d?")
# Code may hold such a value by chance, so no other value can take its place there.
ORDINARY = re.compile(r"([A-Za-z][a-z]{0,13}|[A-Z]{1,14})([_.-]?[A-Za-z][a-z]{0,9})?[_-]?\d{0,4}|\d{1,10}")
WELL_KNOWN = re.compile(
    "password|passwd|secret|changeme|postgres|postgresql|mariadb|rabbitmq|minioadmin|elastic|docker"
    "|example|default|testing|development|localhost",
    re.IGNORECASE,
)
# A URL's password or lone token, and a secret in its query or in a connection string.
INSIDE_A_VALUE = re.compile(
    r"""(?<=://)[^/@\s:]*:([^/\s"']+)@|(?<=://)([\w%.~-]{16,})@"""
    r"""|[?&; ](?P<name>\w*(?:key|token|secret|password)|pwd|sig|[\w-]*signature)=([^&;\s"']+)""",
    re.IGNORECASE,
)
HIDDEN = "[secret]"
SHORTEST_SECRET = 6  # redacting anything shorter would shred ordinary text
SHORTEST_LINE = 16
SCHEME = re.compile(r"\A(bearer|basic|token) +", re.IGNORECASE)
UNEXPANDED = re.compile(r"\$\{\w+\}")
MARK = re.compile(rb"\[secret:([\w-]+)\+*(#\w+)?\]")


def is_secret(name: str, value: str) -> bool:
    if not SECRET_NAME.search(HARMLESS_NAME.sub("", name)) or SWITCH.fullmatch(value):
        return False
    if NUMBER.fullmatch(value):
        return bool(re.search(PASSWORD, name, re.IGNORECASE))
    return bool(CREDENTIAL_NAME.search(name)) or not PLAIN_WORD.fullmatch(value)


def _credentials_in(value: str) -> Iterator[tuple[str, str]]:
    """Each with the text around it. One that names a variable is none yet."""
    if "://" not in value and not re.match(r"[\w ]+=", value):
        return
    for match in INSIDE_A_VALUE.finditer(value):
        credential, name = match[match.lastindex or 0], match["name"] or "password"
        is_long = len(credential) >= SHORTEST_SECRET and not HARMLESS_NAME.search(name)
        if not credential.startswith("$") and (is_long or name.lower() in ("password", "pwd")):
            yield credential, match[0]


def without_credentials(value: str) -> str:
    for credential, around in _credentials_in(value):
        value = value.replace(around, HIDDEN.join(around.rsplit(credential, 1)))
    return value


def _forms(secret: str) -> list[str]:
    """The ways in which it turns up. A diff marks each line, so those of a key file count one by one."""
    bare = SCHEME.sub("", secret.strip())
    lines = [
        line for line in bare.splitlines() if len(line) >= SHORTEST_LINE and not line.startswith("-----")
    ]
    forms = (secret, bare, json.dumps(bare)[1:-1], quote(os.fsencode(bare), safe=""), *lines)
    return [form for form in forms if len(form) >= SHORTEST_SECRET]


class Secrets:
    """Swaps secret values for marks and back, so a stored workspace holds none and still restores whole."""

    def __init__(
        self, named: Iterable[tuple[str, str]], is_given: Callable[[str], bool] = lambda _: True
    ) -> None:
        """`is_given` says whether runs get a name's value. If not, the same ordinary word is mere chance."""
        self._named = list(named)
        self._values: dict[bytes, bytes] = {}  # by mark
        self._marks: dict[bytes, bytes] = {}  # by value, for those that are redacted
        for name, value in self._named:
            label = re.sub(r"[^\w-]", "_", name)
            inside = list(_credentials_in(value))
            secrets = [value] if is_secret(name, value) and not UNEXPANDED.search(value) else []
            secrets += [form for credential, _ in inside for form in (credential, unquote(credential))]
            for form in (form for secret in secrets for form in _forms(secret)):
                is_ordinary = bool(ORDINARY.fullmatch(form))
                is_redacted = not WELL_KNOWN.fullmatch(form) and (is_given(name) or not is_ordinary)
                self._add(label, form, is_ordinary=is_ordinary, is_redacted=is_redacted)
            for credential, around in inside:
                if len(credential) < SHORTEST_SECRET or ORDINARY.fullmatch(credential):
                    self._add(f"{label}-login", around, is_ordinary=True, is_redacted=True)
        self._pattern = b"|".join(map(re.escape, sorted(self._marks, key=len, reverse=True)))

    def _add(self, name: str, text: str, *, is_ordinary: bool, is_redacted: bool) -> None:
        value = os.fsencode(text)
        if value in self._marks:
            return
        while (mark := f"[secret:{name}]".encode()) in self._values and self._values[mark] != value:
            name += "+"
        self._values[mark] = value
        if is_ordinary:
            # Enough to notice another value, and too little to tell which one it was.
            mark = f"[secret:{name}#{digest(value)[:3]}]".encode()
            self._values[mark] = value
        if is_redacted:
            self._marks[value] = mark

    @cached_property
    def less_ordinary_words(self) -> "Secrets":
        """For text that the user wrote, where such a word is not the secret."""
        return Secrets(self._named, lambda _: False)

    def occur_in(self, content: Any) -> bool:
        return any(content.find(value, 0) >= 0 for value in self._marks)

    def redact(self, content: bytes) -> bytes:
        if not self.occur_in(content):
            return content
        return re.sub(self._pattern, lambda match: self._marks[match[0]], content)

    def redact_text(self, text: str) -> str:
        return self.redact(text.encode(errors="replace")).decode(errors="replace")

    def reveal_text(self, text: str) -> str:
        return self.reveal(text.encode(errors="replace")).decode(errors="replace")

    def reveal_known(self, text: str) -> str:
        """A mark that has no value today stays."""
        return os.fsdecode(MARK.sub(lambda mark: self._values.get(mark[0], mark[0]), os.fsencode(text)))

    def reveal(self, content: bytes, *, needs_passwords: bool = False) -> bytes:
        """With today's values. 0.3 did not note whether a password was an ordinary word, so all may be."""

        def value(mark: re.Match[bytes]) -> bytes:
            name = mark[1].decode().removesuffix("-login")
            is_needed = mark[2] or (needs_passwords and "PASSWORD" in name.upper())
            if is_needed and mark[0] not in self._values:
                raise RunError(
                    f"this run's work holds the value that {name} had, which is not stored; "
                    f"set {name} to it again, or redo the run with --fresh"
                )
            return self._values.get(mark[0], mark[0])

        return MARK.sub(value, content)
