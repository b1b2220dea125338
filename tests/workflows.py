"""Run workflows under act, with the real action.yml, in a network namespace that has only loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import stand_in_actions
import yaml
from filelock import FileLock
from github_server import PULL_REQUEST, REPOSITORY, TOKEN, GitHub
from project import Project

ROOT = Path(__file__).parents[1]
TOOLS = ROOT / ".tools/conda/bin"
ACTION, PORT = "OWNER/loopscore@REF", 8080
# Runs inside the namespace: opens the server's port there, hands it out, and becomes act.
OPEN_PORT = f"""
import os, socket, sys
with socket.create_server(("127.0.0.1", {PORT})) as listener, socket.socket(fileno=int(sys.argv[1])) as out:
    socket.send_fds(out, [b"."], [listener.fileno()])
os.execv(sys.argv[2], sys.argv[2:])
"""


def wheels():
    """All that installing loopscore needs, fetched once for each list of dependencies."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*settings["build-system"]["requires"], *settings["project"]["dependencies"]]
    folder = ROOT / ".tools/wheels"
    listing = folder / "wanted.txt"
    with FileLock(ROOT / ".tools/wheels.lock"):
        if not listing.exists() or listing.read_text() != repr([sys.version, wanted]):
            subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "-w", folder, *wanted], check=True)
            listing.write_text(repr([sys.version, wanted]))
    return folder


class Runner:
    """A machine that runs jobs. Its folder must be outside /tmp, which the sandbox hides in any case."""

    def __init__(self, folder):
        self.folder, self.wheels = folder, wheels()
        action = folder / "action"
        action.mkdir()
        for name in ("action.yml", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, action)
        for name, litter in (("loopscore", "__pycache__"), ("benchmarks", "results")):
            shutil.copytree(ROOT / name, action / name, ignore=shutil.ignore_patterns(litter))
        self.options = [
            f"--local-repository={ACTION}={action}",
            f"--action-cache-path={folder / 'work'}",
            *stand_in_actions.install(folder / "stand-ins"),
        ]


class Hosted(Project):
    """A project on GitHub, with one pull request from the branch that `push` writes to."""

    def __init__(self, root, runner):
        super().__init__(root)
        self.runner, self.github = runner, GitHub(root / "github")
        self.remote = self.github.folder / REPOSITORY
        self.git("init", "-q", "--bare", self.remote)
        self.git("config", "uploadpack.allowAnySHA1InWant", "true", cwd=self.remote)
        (root / "empty").mkdir()
        self.run_id = self.attempt = 0

    def workflow(self, *later_steps, env=(), **inputs):
        """The ten-line workflow, then a step that prints the Action's outputs."""
        given = {"benchmarks": "b.bench.yaml"} | {key.replace("_", "-"): v for key, v in inputs.items()}
        steps = [
            {"uses": "actions/checkout@v6"},
            {"id": "it", "uses": ACTION, "with": given, "env": dict(env)},
            {"if": "always()", "env": {"O": "${{ toJSON(steps.it.outputs) }}"}, "run": "echo outputs: $O"},
            *later_steps,
        ]
        jobs = {"benchmark": {"runs-on": "ubuntu-latest", "steps": steps}}
        self.use({"on": ["push", "pull_request"], "jobs": jobs})

    def use(self, workflow):
        (self.root / "workflow.yml").write_text(yaml.safe_dump(workflow, width=1000))

    def push_main(self, merging=False):
        self.base = self.commit()
        self.git("push", "-qf", self.remote, "HEAD:refs/heads/main")
        self.github.merged |= {self.base} if merging else set()
        self._happens("push", "refs/heads/main", self.base, {})

    def push(self):
        head = self.commit()
        merge = self.git("commit-tree", "HEAD^{tree}", "-p", self.base, "-p", head, "-m", "Merge")
        ref = f"refs/pull/{PULL_REQUEST}/merge"
        self.git("push", "-qf", self.remote, f"{merge}:{ref}")
        sides = {"base": {"ref": "main", "sha": self.base}, "head": {"ref": "change", "sha": head}}
        self._happens("pull_request", ref, merge, {"pull_request": {"number": PULL_REQUEST, **sides}})

    def _happens(self, name, ref, commit, event):
        self.event, self.ref, self.sha = name, ref, commit
        self.run_id, self.attempt = self.run_id + 1, 0
        (self.root / "event.json").write_text(json.dumps(event | {"repository": {"default_branch": "main"}}))

    def act(self, *options, fails=False):
        """One more attempt at the latest event's workflow run. Returns how many agents that started."""
        self.attempt, before, url = self.attempt + 1, self.starts(), f"http://127.0.0.1:{PORT}"
        given = {
            "GITHUB_SERVER_URL": url,
            "GITHUB_API_URL": f"{url}/api/v3",
            "GITHUB_GRAPHQL_URL": f"{url}/api/graphql",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_REF": self.ref,
            "SHA_REF": self.sha,
            "GITHUB_RUN_ID": self.run_id,
            "GITHUB_RUN_ATTEMPT": self.attempt,
        }
        env = {name: self.env[name] for name in ("HOME", "TMPDIR", "LANG", "STARTS")} | {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.runner.wheels),
            "STAND_IN_FOLDER": str(self.github.folder),
            "ACT_DISABLE_VERSION_CHECK": "1",
        }
        ours, theirs = socket.socketpair()
        command = [
            *("bwrap", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"),
            *(sys.executable, "-S", "-c", OPEN_PORT, str(theirs.fileno()), TOOLS / "act", self.event),
            *(
                "-W",
                self.root / "workflow.yml",
                "-e",
                self.root / "event.json",
                "-s",
                f"GITHUB_TOKEN={TOKEN}",
            ),
            *("-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket=-", "--no-skip-checkout"),
            *("--no-cache-server", "--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"),
            *(f"--env={name}={value}" for name, value in given.items()),
            *self.runner.options,
            *options,
        ]
        how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        with ours, theirs:
            process = subprocess.Popen(
                command, cwd=self.root / "empty", env=env, pass_fds=[theirs.fileno()], text=True, **how
            )
            theirs.close()
            listeners = socket.recv_fds(ours, 1, 1)[1]
        assert listeners, process.communicate()[0]
        with self.github.serving(socket.socket(fileno=listeners[0])):
            self.output, _ = process.communicate(timeout=900)
        assert bool(process.returncode) == fails, self.output
        return self.starts() - before

    @property
    def outputs(self):
        return json.loads(re.findall(r"\| outputs: (.*)", self.output)[-1])

    @property
    def comment(self):
        (only,) = self.github.comments
        return only["body"]

    def evict_caches(self):
        shutil.rmtree(self.github.folder / "caches")
