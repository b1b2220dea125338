"""Jobs for the agent runner, confined as the product confines them."""

import subprocess
import tempfile
from pathlib import Path

from real_clis import BIN, environment

from loopscore.agents.job import Job
from loopscore.environments.access import Perimeter, Seal
from loopscore.environments.bubblewrap import Bubblewrap, Sandbox
from loopscore.environments.visibility import Visibility
from loopscore.environments.workspace import Workspace
from loopscore.spec.models import Agent

NO_SANDBOX = Bubblewrap(type="bubblewrap").unavailable()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def make_job(root, agent, *prompts, files=(), timeout=90, confined=True, git=True):
    """The workspace is `root`/work, and the user's home `root`/home."""
    workspace, home = root / "work", root / "home"
    workspace.mkdir(exist_ok=True)
    write(workspace, dict(files))
    if git:
        subprocess.run(["git", "init", "-q", workspace], check=True)
    opened = Sandbox(workspace) if confined and not NO_SANDBOX else Workspace(workspace)
    env = environment(home)
    access = Visibility(Perimeter(), Seal(readable=(BIN.parent, root)), env).of_check([])
    scratch = Path(tempfile.mkdtemp(dir=root.parent))
    return Job(
        Agent.model_validate(agent), prompts or ["Do the work."], opened, scratch, env, timeout, access
    )


def shell_agent(script, *args, **settings):
    return {"type": "command", "cmd": "sh", "args": ["-c", script, "sh", *args], **settings}
