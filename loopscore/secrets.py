"""Which values are secret, and how they are kept out of what is stored."""

import json
import os
import re
from typing import Any
from urllib.parse import quote

SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|AUTHORIZATION", re.IGNORECASE)
# MAX_TOKENS=4096 is a setting, and a change to it has to show in the fingerprint.
SETTING = re.compile(r"-?[0-9.]{1,7}|true|false", re.IGNORECASE)
SHORTEST_SECRET = 6  # redacting anything shorter would shred ordinary text
SHORTEST_LINE = 16
SCHEME = re.compile(r"\A(bearer|basic|token) +", re.IGNORECASE)
UNEXPANDED = re.compile(r"\$\{\w+\}")


def is_secret(name: str, value: str) -> bool:
    is_setting = SETTING.fullmatch(value) and "PASSWORD" not in name.upper()
    return bool(SECRET_NAME.search(name)) and not is_setting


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

    def __init__(self, named: list[tuple[str, str]]) -> None:
        self._values: dict[bytes, bytes] = {}
        for name, value in named:
            if is_secret(name, value) and not UNEXPANDED.search(value):
                for form in _forms(value):
                    self._add(re.sub(r"[^\w-]", "_", name), os.fsencode(form))
        self._longest_first = sorted(self._values.items(), key=lambda item: -len(item[1]))

    def _add(self, name: str, value: bytes) -> None:
        if value not in self._values.values():
            while (mark := f"[secret:{name}]".encode()) in self._values:
                name += "+"
            self._values[mark] = value

    def occur_in(self, content: Any) -> bool:
        return any(content.find(value, 0) >= 0 for value in self._values.values())

    def redact(self, content: bytes) -> bytes:
        if not self.occur_in(content):
            return content
        marks = {value: mark for mark, value in self._longest_first}
        return re.sub(b"|".join(map(re.escape, marks)), lambda match: marks[match[0]], content)

    def redact_text(self, text: str) -> str:
        return self.redact(text.encode(errors="replace")).decode(errors="replace")

    def reveal_text(self, text: str) -> str:
        return self.reveal(text.encode(errors="replace")).decode(errors="replace")

    def reveal(self, content: bytes) -> bytes:
        for mark, value in self._longest_first:
            content = content.replace(mark, value)
        return content
