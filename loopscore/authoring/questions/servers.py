"""The one client for every language's server."""

import contextlib
import http.client
import json
import os
import queue
import re
import shutil
import signal
import sysconfig
import tempfile
import threading
import venv
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any
from urllib.parse import unquote, urlparse

from loopscore.authoring.questions.languages import Language
from loopscore.authoring.questions.source import Source
from loopscore.errors import BadInput

PATIENCE_SECONDS = 300  # the first answer waits for the whole project to load
# Nothing is downloaded or compiled, and the answers do not depend on what this machine has installed.
OFFLINE = {
    "GOPROXY": "off",
    "GOTOOLCHAIN": "local",
    "GOFLAGS": "-mod=readonly",
    "GOOS": "linux",
    "CGO_ENABLED": "0",
}
SETTINGS = {"disableAutomaticTypeAcquisition": True, "diagnosticMode": "off", "diagnosticsDelay": "1h"}

Location = tuple[str, int, int]  # a path from the root, or an absolute one outside it; line; UTF-16 column


class ServerFailed(BadInput):
    pass


class LanguageServer:
    def __init__(self, to_it: IO[bytes], from_it: Any, root: Path, name: str) -> None:
        self.root, self.name, self.asked = root, name, 0
        self._to_it = to_it
        self._opened: set[Source] = set()
        self._heard: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[from_it], daemon=True).start()
        start = {
            "processId": os.getpid(),
            "rootUri": root.as_uri(),
            "workspaceFolders": [{"uri": root.as_uri(), "name": root.name}],
            "capabilities": {"workspace": {"configuration": True}},
            "initializationOptions": SETTINGS,
        }
        self._request("initialize", start)
        self._send(method="initialized", params={})

    def find(self, what: str, source: Source, at: int) -> list[Location]:
        """`what` is "definition", "typeDefinition" or "implementation"."""
        document = {"uri": (self.root / source.path).as_uri()}
        if source not in self._opened:
            self._opened.add(source)
            text = source.content.decode(errors="replace")
            language = source.language.ids.get(Path(source.path).suffix, source.language.name)
            opened = document | {"languageId": language, "version": 1, "text": text}
            self._send(method="textDocument/didOpen", params={"textDocument": opened})
        line, character = source.position(at)
        asked = {"textDocument": document, "position": {"line": line, "character": character}}
        found = self._request(f"textDocument/{what}", asked) or []
        return [self._location(each) for each in (found if isinstance(found, list) else [found])]

    def _location(self, found: dict[str, Any]) -> Location:
        path, start = unquote(urlparse(found["uri"]).path), found["range"]["start"]
        return path.removeprefix(f"{self.root}/"), start["line"], start["character"]

    def _request(self, method: str, params: dict[str, Any]) -> Any:
        """None if the server declines it, as gopls does for a name that it cannot resolve."""
        self.asked += 1
        self._send(id=self.asked, method=method, params=params)
        try:
            while message := self._heard.get(timeout=PATIENCE_SECONDS):
                if "method" not in message:
                    return message.get("result")
                if message["method"] == "workspace/configuration":
                    self._send(id=message["id"], result=[SETTINGS for _ in message["params"]["items"]])
                elif "id" in message:
                    self._send(id=message["id"], result=None)
        except queue.Empty:
            raise ServerFailed(f"`{self.name}` gave no answer in {PATIENCE_SECONDS} s") from None
        raise ServerFailed(f"`{self.name}` stopped")

    def _send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with contextlib.suppress(BrokenPipeError):  # the wait for its answer finds that it has stopped
            self._to_it.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            self._to_it.flush()

    def _listen(self, from_it: Any) -> None:
        with contextlib.suppress(ValueError, http.client.HTTPException):
            while length := http.client.parse_headers(from_it)["Content-Length"]:
                self._heard.put(json.loads(from_it.read(int(length))))
        self._heard.put(None)


@contextlib.contextmanager
def started(language: Language, root: Path) -> Iterator[LanguageServer]:
    """`root` is a copy, which this may change."""
    if not language.server:
        raise ServerFailed("no language server is supported for it")
    name, *args = language.server
    program = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")]))
    if not program:
        raise ServerFailed(f"`{name}` is not installed")
    # One dependency that is not at hand can stop a whole Go module from loading.
    for manifest in root.rglob("go.mod"):
        if manifest.is_file() and not manifest.is_symlink():
            manifest.write_bytes(b"".join(re.findall(rb"(?m)^(?:module|go)\s.*\n?", manifest.read_bytes())))
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(f"{scratch}/venv")
        env = os.environ | OFFLINE | {"VIRTUAL_ENV": f"{scratch}/venv", "GOMODCACHE": f"{scratch}/modules"}
        env.pop("PYTHONPATH", None)
        process = Popen(
            [program, *args], cwd=root, env=env, process_group=0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL
        )
        assert process.stdin
        try:
            yield LanguageServer(process.stdin, process.stdout, root, " ".join(language.server))
        finally:
            with contextlib.suppress(ProcessLookupError, BrokenPipeError), process:
                os.killpg(process.pid, signal.SIGKILL)
