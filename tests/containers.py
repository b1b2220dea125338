"""Real podman, with the image and the account that `.ci/containers` makes."""

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from project import ROOT, wait_until

IMAGE, ACCOUNT = "localhost/loopscore-test", "loopscore-test"
SETTINGS = {"CONTAINERS_CONF": str(ROOT / ".ci/containers.conf"), "LOOPSCORE_ENGINE": "podman"}


def podman(*arguments, check=True, **how):
    done = subprocess.run(
        ["podman", *map(str, arguments)], env=os.environ | SETTINGS, capture_output=True, **how
    )
    assert not (check and done.returncode), done.stderr
    return done.stdout.decode().strip()


def use_containers(project):
    """Skips the test where it cannot run."""
    if os.getuid() or not shutil.which("podman") or not podman("images", "--quiet", IMAGE, check=False):
        (pytest.fail if os.environ.get("CI") and not os.getuid() else pytest.skip)(
            "run .ci/containers, as root"
        )
    project.env |= SETTINGS
    project.env["PATH"] += ":/usr/sbin:/sbin"
    return project


def containers_of(project):
    """The names of those, running or not, that have some of its files mounted."""
    ids = podman("ps", "--all", "--quiet").split()
    described = podman("inspect", "--format", "{{.Name}} {{.Mounts}}", *ids, check=False) if ids else ""
    return [line.split()[0] for line in described.splitlines() if str(project.root) in line]


def as_account(project):
    """A command prefix. Python and the source are shown to that user even where they lie under /root."""
    account = pwd.getpwnam(ACCOUNT)
    (project.root / "runtime").mkdir(mode=0o700, exist_ok=True)
    project.env["XDG_RUNTIME_DIR"] = str(project.root / "runtime")
    subprocess.run(["chown", "-R", f"{account.pw_uid}:{account.pw_gid}", project.root], check=True)
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT)}
    binds = (
        f"mkdir -p {path}; mount --bind /mnt{path} {path}" for path in needed if "root" in path.parts[:2]
    )
    script = "; ".join(
        [
            "mount -t tmpfs x /mnt; mkdir /mnt/root; mount --bind /root /mnt/root",
            "mount -t tmpfs x /root",
            *binds,
        ]
    )
    user = [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", "setpriv", *user]


@contextlib.contextmanager
def docker_daemon(project):
    """Docker's own client, on podman's service. As with Docker's daemon, containers then run as root."""
    socket = project.root / "api.sock"
    line = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
    with subprocess.Popen(line, env=os.environ | SETTINGS, stderr=subprocess.DEVNULL) as service:
        try:
            wait_until(socket.exists)
            del project.env["LOOPSCORE_ENGINE"]
            project.env |= {"DOCKER_HOST": f"unix://{socket}", "DOCKER_BUILDKIT": "0"}
            yield
        finally:
            service.terminate()


def harbor_task(project, name="greet", settings="", dockerfile="WORKDIR /app", **files):
    """Writes tasks/NAME. Its instruction is a shell script, for the agent of `Project`."""
    usual = {
        "task.toml": settings,
        "instruction.md": "<!-- canary 1234 -->\n\necho hello > hello.txt\n",
        "environment/Dockerfile": f"FROM {IMAGE}\n{dockerfile}\n",
        "solution/solve.sh": "#!/bin/bash\necho hello > hello.txt\n",
        "tests/test.sh": rewarding("grep hello hello.txt"),
    }
    named = {"instruction": "instruction.md", "solve": "solution/solve.sh", "test": "tests/test.sh"}
    for path, text in (usual | {named.get(key, key): text for key, text in files.items()}).items():
        if text is not None:
            project.write(f"tasks/{name}/{path}", text)


def rewarding(check):
    return f"#!/bin/bash\nif {check}; then echo 1; else echo 0; fi | tail -1 > /logs/verifier/reward.txt\n"
