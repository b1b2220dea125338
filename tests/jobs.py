"""Jobs for the agent runner, confined as the product confines them, and a project away from /tmp."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from project import BIN, ROOT, Project
from real_clis import BIN as CLIS
from real_clis import environment

from loopscore.agents.job import Job
from loopscore.environments.access import Perimeter, Seal
from loopscore.environments.bubblewrap import Bubblewrap, Sandbox
from loopscore.environments.visibility import Visibility
from loopscore.environments.workspace import Workspace
from loopscore.spec.models import Agent

NETWORK = os.environ.get("TEST_NETWORK", "open")  # "closed" runs the tests of the CLIs under that
NO_SANDBOX = Bubblewrap(type="bubblewrap").unavailable()
needs_sandbox = pytest.mark.skipif(bool(NO_SANDBOX) and not os.environ.get("CI"), reason=str(NO_SANDBOX))


class Elsewhere(Project):
    """The project at /mnt/project, away from /tmp, or where `place` says; run as root or as a user."""

    def __init__(self, root, user="ordinary", place="elsewhere"):
        super().__init__(root)
        self.at = "/tmp" if place == "tmp" else "/mnt/project"
        self.wrapper = ["--dev-bind", "/", "/", "--bind", root, "/mnt"]
        if user == "ordinary":
            self.wrapper += ["--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"]
        elif os.getuid():
            self.wrapper += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
        moved = {name: self.env[name].replace(str(root), "/mnt") for name in ("HOME", "TMPDIR", "STARTS")}
        if place == "home":
            moved["HOME"] = self.at
        if place == "tmp":
            self.wrapper += ["--bind", self.folder, "/tmp", "--tmpfs", "/mnt/project"]
            for needed in (ROOT, Path(sys.prefix)):
                self.wrapper += ["--ro-bind", needed, needed]
            moved["TMPDIR"] = "/tmp"
        moved["PLACES"] = "/mnt /tmp" if place == "tmp" else "/mnt"
        moved["CHECKOUT"] = str(ROOT)  # it may lie under /tmp, and holds marks
        for name, value in moved.items():
            self.wrapper += ["--setenv", name, value]

    def start(self, *args, program="loopscore", **how):
        inside = ("--chdir", self.at, BIN / program, *args)
        return super().start(*self.wrapper, *inside, program=shutil.which("bwrap"), **how)

    def benchmark(self, *args, options=(), **keys):
        usual = {"writable": ["/mnt/starts"], "passEnv": ["STARTS", "PLACES", "CHECKOUT"]}
        super().benchmark(*args, options=usual | dict(options), **keys)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_job(root, agent, *prompts, files=(), timeout=90, confined=True, git=True, shows_root=True):
    """The workspace is `root`/work, and the user's home `root`/home."""
    workspace, home = root / "work", root / "home"
    workspace.mkdir(exist_ok=True)
    write(workspace, dict(files))
    if git:
        subprocess.run(["git", "init", "-q", workspace], check=True)
    opened = Sandbox(workspace) if confined and not NO_SANDBOX else Workspace(workspace)
    env = environment(home)
    seal = Seal(readable=(CLIS.parent, root) if shows_root else (CLIS.parent,))
    access = Visibility(Perimeter(), seal, env).of_check([])
    access = replace(access, network=NETWORK)
    scratch = Path(tempfile.mkdtemp(dir=root.parent))
    return Job(
        Agent.model_validate(agent), prompts or ["Do the work."], opened, scratch, env, timeout, access
    )


def shell_agent(script, *args, **settings):
    return {"type": "command", "cmd": "sh", "args": ["-c", script, "sh", *args], **settings}
