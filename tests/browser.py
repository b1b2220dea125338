"""Headless Chromium, driven over a pipe."""

import base64
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = ["--headless", "--disable-background-networking", "--disable-component-update", "--no-first-run"]


class Tab:
    def __init__(self, process):
        self.process, self.ids, self.unread, self.events, self.session = process, count(1), b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium exited"
            self.unread += chunk
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def send(self, method, **params):
        request = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._receive()).get("id") != request["id"]:
            pass
        return reply["result"]

    def heard(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, place="", width=1280, height=800, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._load("Page.navigate", url="about:blank")  # else another place in one page would load nothing
        self._load("Page.navigate", url=path.as_uri() + place)

    def reload(self):
        self._load("Page.reload")

    def _load(self, method, **params):
        self.events.clear()
        self.send(method, **params)
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def wait_for(self, expression):
        """Its value, once that is true."""
        deadline = time.monotonic() + 60
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, (expression, self.heard("Runtime.exceptionThrown"))
            time.sleep(0.02)
        return value

    def texts(self, selector):
        """Of the visible elements, once there are any."""
        shown = f"[...document.querySelectorAll({json.dumps(selector)})].filter(e => e.checkVisibility())"
        return self.wait_for(f"{shown}.length && {shown}.map(e => e.innerText)")

    def click(self, selector):
        self.texts(selector)
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def enter(self, selector, value):
        """Into a box or a menu."""
        self.texts(selector)
        self.evaluate(
            f"""{{ const field = document.querySelector({json.dumps(selector)});
            field.value = {json.dumps(value)};
            for (const name of ["input", "change"]) field.dispatchEvent(new Event(name)) }}"""
        )

    def press(self, key):
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key)

    def screenshot(self, path, height=None):
        """Of the screen, or of the page down to `height`."""
        clip = {"x": 0, "y": 0, "width": self.evaluate("innerWidth"), "height": height, "scale": 1}
        whole = {"clip": clip, "captureBeyondViewport": True} if height else {}
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot", **whole)["data"]))


@contextmanager
def browser(profile):
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    on_3_and_4 = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*on_3_and_4, CHROMIUM, *flags, "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
