"""Install loopscore and its peers as their users have them."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
OLDEST_NODE = (22, 22)
# coder-eval sets no upper bound on typer, and does not start with 0.36. Harbor drives podman through Compose.
PINS = {"coder-eval": ["typer==0.24.1"], "harbor": ["podman-compose"]}
VENV_SEED = ("pip", "setuptools", "pkg_resources", "_distutils_hack")


@dataclass(frozen=True)
class Install:
    description: str
    programs: tuple[Path, ...] = ()
    packages: Path | None = None

    def megabytes(self) -> float | None:
        """The package with its dependencies, less the interpreter and what every venv starts with."""
        if not self.packages:
            return None
        tops = (top for top in self.packages.iterdir() if top.name.partition("-")[0] not in VENV_SEED)
        paths = (path for top in tops for path in (top, *top.rglob("*")))
        return sum(path.lstat().st_size for path in paths if path.is_file()) / 1e6


def from_checkout(venv: Path, python: str) -> Install:
    """pip builds a wheel each time. The dependencies are kept while pyproject.toml and Python stay."""
    stamp, wanted = venv / "installed", python + (CHECKOUT / "pyproject.toml").read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        _new_venv(venv, python)
    _say("Installing loopscore from the checkout")
    _output(venv / "bin/pip", "install", "--compile", CHECKOUT)
    stamp.write_text(wanted)
    commit = _output("git", "-C", CHECKOUT, "describe", "--always", "--dirty")
    return _in_venv(venv, f"loopscore at {commit}")


def from_commit(venv: Path, python: str, ref: str) -> Install:
    commit = _output("git", "-C", CHECKOUT, "rev-parse", f"{ref}^{{commit}}")
    stamp = venv / "installed"
    if not stamp.exists() or stamp.read_text() != python + commit:
        _say(f"Installing loopscore at {ref}")
        _new_venv(venv, python)
        _output("git", "-C", CHECKOUT, "archive", "--prefix=source/", f"--output={venv}/source.tar", commit)
        _output(venv / "bin/pip", "install", "--compile", venv / "source.tar")
        stamp.write_text(python + commit)
    return _in_venv(venv, f"loopscore at {commit[:7]}")


def from_pypi(folder: Path, name: str, version: str, python: str) -> Install:
    venv = folder / name
    if not any(venv.glob(f"lib/*/site-packages/{name.replace('-', '_')}-{version}.dist-info")):
        _say(f"Installing {name} {version}")
        _new_venv(venv, python)
        _output(venv / "bin/pip", "install", "--compile", f"{name}=={version}", *PINS.get(name, ()))
    return _in_venv(venv, f"{name} {version}")


def from_npm(folder: Path, name: str, version: str) -> Install:
    node = shutil.which("node", path=folder / "node/bin") or shutil.which("node")
    node_version = _output(node, "--version").lstrip("v") if node else "0"
    if not node or tuple(map(int, node_version.split("."))) < OLDEST_NODE:
        oldest = ".".join(map(str, OLDEST_NODE))
        raise SystemExit(f"{name} needs Node {oldest} or newer, on PATH or in {folder / 'node/bin'}.")
    packages, node_folder = folder / name / "node_modules", Path(node).parent
    manifest = packages / name / "package.json"
    if not manifest.exists() or json.loads(manifest.read_text())["version"] != version:
        _say(f"Installing {name} {version}")
        path = f"PATH={node_folder}{os.pathsep}{os.environ['PATH']}"
        # Install scripts would run the peer's code while there is still a network.
        _output(
            "env", path, "npm", "install", "--ignore-scripts", "--prefix", folder / name, f"{name}@{version}"
        )
    return Install(f"{name} {version} on Node {node_version}", (packages / ".bin", node_folder), packages)


def _new_venv(venv: Path, python: str) -> None:
    if any(venv.glob("*")) and not (venv / "pyvenv.cfg").exists():
        raise SystemExit(f"{venv} holds something other than a venv; choose another folder.")
    _output(python, "-m", "venv", "--clear", venv)


def _in_venv(venv: Path, name: str) -> Install:
    python = _output(venv / "bin/python", "--version")
    return Install(f"{name} on {python}", (venv / "bin",), next(venv.glob("lib/*/site-packages")))


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def _output(*argv: str | Path) -> str:
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    if not shutil.which(argv[0]):
        raise SystemExit(f"{argv[0]} was not found; see --help for how to name an interpreter.")
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"`{' '.join(map(str, argv))}` failed:\n{done.stderr[-3000:]}")
    return done.stdout.strip()
