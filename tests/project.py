"""A user's project in a temporary folder, driven through the real command line."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
# Logs each start outside the project, then does what the benchmark's prompt says, as a shell script.
AGENT = 'echo "$1" >> "$STARTS/agents"\nREPEAT=$1 exec sh -s\n'
COUNTED_CHECK = 'echo x >> "$STARTS/checks"; '


class Project:
    def __init__(self, root):
        self.root, self.folder, self.logs = root, root / "project", root / "starts"
        for folder in (self.folder, self.logs, root / "home", root / "tmp"):
            folder.mkdir()
        self.env = {
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(root / "home"),
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            "STARTS": str(self.logs),
            **{
                f"GIT_{role}_{key}": "dev@localhost"
                for role in ("AUTHOR", "COMMITTER")
                for key in ("NAME", "EMAIL")
            },
        }
        self.write("agent.sh", AGENT)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def benchmark(self, query="echo done > out.txt", check="test -f out.txt", options=(), agent=(), **keys):
        """Writes b.bench.yaml. The query is a shell script that the agent runs, with $REPEAT set."""
        usual = {"runCount": 2, "writable": [str(self.logs)], "passEnv": ["STARTS"]}
        document = {
            "options": {key: value for key, value in (usual | dict(options)).items() if value is not None},
            "variantDefaults": {
                "agent": {"type": "command", "cmd": "sh", "args": ["agent.sh", "{repeat}"], **dict(agent)},
                **({"query": query} if query else {}),
                **keys.pop("defaults", {}),
            },
            "variants": [{"name": "a"}],
            "measure": [{"type": "shell", "name": "works", "command": COUNTED_CHECK + check}]
            if check
            else [],
        }
        self.write("b.bench.yaml", yaml.safe_dump(document | keys, sort_keys=False))

    def start(self, *args, program="loopscore", **how):
        """Starts a command and does not wait."""
        how = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL} | how
        return subprocess.Popen(
            [BIN / program, *map(str, args)], cwd=self.folder, env=self.env, text=True, **how
        )

    def cli(self, *args, code=0, program="loopscore"):
        """Returns all that the command printed."""
        process = self.start(*args, program=program)
        output, _ = process.communicate(timeout=300)
        assert process.returncode == code, output
        return output

    def run(self, *args, code=0):
        """Runs the benchmark, and returns how many agents that started."""
        before = self.starts()
        self.output = self.cli("run", "b.bench.yaml", *args, code=code)
        return self.starts() - before

    def starts(self, kind="agents"):
        log = self.logs / kind
        return len(log.read_text().splitlines()) if log.exists() else 0

    @property
    def results(self):
        return self.folder / "results" / "b"

    @property
    def summary(self):
        return json.loads((self.results / "summary.json").read_text())

    def column(self, key):
        return [run[key] for run in self.summary["runs"]]

    def stored(self):
        """Every file under runs/, with its content."""
        return {path: path.read_bytes() for path in (self.results / "runs").rglob("*") if path.is_file()}

    def live_folders(self):
        return list((self.root / "tmp" / f"ws-{os.getuid()}").glob("*"))

    def git(self, *args, cwd="."):
        done = subprocess.run(
            ["git", *args], cwd=self.folder / cwd, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, message="change", cwd="."):
        if not (self.folder / cwd / ".git").exists():
            self.git("init", "-q", "-b", "main", cwd=cwd)
            (self.folder / cwd / ".git/info/exclude").write_text("results/\n")
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-q", "--allow-empty", "-m", message, cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
