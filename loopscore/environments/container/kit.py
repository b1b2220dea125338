"""What a container needs and no image has to hold: a Python for the steward, and Linux builds of CLIs."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from loopscore.environments.container import engine
from loopscore.environments.container.engine import Bind
from loopscore.environments.variables import PROXIES, matching
from loopscore.errors import RunError
from loopscore.files import cache_folder
from loopscore.locks import made_once
from loopscore.text import fingerprint

INSIDE = Path(__file__).with_name("inside")
SOURCE = INSIDE.parents[3]  # the folder that holds the package
INSTALL_SECONDS = 1800
# Node goes beside the package. Both must end up as the user's, whoever runs in the container.
INSTALL = (
    'npm install --prefix /out --no-audit --no-fund "$0" && cp "$(command -v node)" /out/node; code=$?; '
    'chown -hR "$(stat -c %u:%g /out)" /out; exit $code'
)


@functools.cache
def stewards_kit() -> Path:
    sources = [*sorted(INSIDE.glob("*.py")), INSIDE.parents[1] / "holder.py"]
    image = None if engine.is_linux() else os.environ.get("LOOPSCORE_PYTHON_IMAGE") or "python:3.13-slim"

    def make(kit: Path) -> None:
        import certifi

        for file in sources:
            copy = kit / "lib" / file.relative_to(SOURCE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        shutil.copyfile(certifi.where(), kit / "certificates.pem")
        pack = Path("lib", INSIDE.relative_to(SOURCE), "pack.py")
        if image:
            argv = ["python3", "-I", "-S", f"/out/{pack}", "/out"]
            _run_in(engine.obtain(image).id, "copying Python for containers", argv, [Bind(kit, "/out", True)])
        elif (done := subprocess.run([sys.executable, "-I", "-S", kit / pack, kit], stderr=-1)).returncode:
            raise RunError(f"copying Python for containers failed: {done.stderr.decode(errors='replace')}")

    return _cached([image or sys.version, [file.read_text() for file in sources]], make)


def linux_build(release: str, platform: str, env: Mapping[str, str], *, is_musl: bool) -> Path:
    """A folder with `node`, and with the npm package `release`, such as "@openai/codex@0.177.4"."""
    image = os.environ.get("LOOPSCORE_NODE_IMAGE") or ("node:22-alpine" if is_musl else "node:22-slim")

    def make(folder: Path) -> None:
        variables = matching(env, (*PROXIES, "npm_config_registry", "NPM_CONFIG_REGISTRY"))
        binds = [Bind(folder, "/out", True)]
        files = {
            "NPM_CONFIG_USERCONFIG": env.get("NPM_CONFIG_USERCONFIG") or Path.home() / ".npmrc",
            "NODE_EXTRA_CA_CERTS": env.get("NODE_EXTRA_CA_CERTS", ""),
        }
        for name, file in files.items():
            if os.path.isfile(file):
                binds.append(Bind(Path(file).resolve(), f"/{name}"))
                variables[name] = f"/{name}"
        tools = engine.obtain(image)
        flags = [f"--env={name}={value}" for name, value in variables.items()]
        flags += [] if tools.platform == platform else ["--platform", platform]
        _run_in(image, f"installing {release} for containers", ["sh", "-c", INSTALL, release], binds, flags)

    return _cached([release, image, platform], make)


def _run_in(
    image: str, doing: str, argv: Sequence[str], binds: Sequence[Bind], flags: Sequence[str] = ()
) -> None:
    mounts = (word for bind in binds for word in bind.words())
    how = ["--rm", "--user=0", "--security-opt=label=disable", *engine.own_network(), *flags, *mounts]
    engine.work(doing, ["run", *how, f"--entrypoint={argv[0]}", image, *argv[1:]], INSTALL_SECONDS)


def _cached(described: object, make: Callable[[Path], None]) -> Path:
    def fill(folder: Path) -> None:
        folder.mkdir()
        make(folder)
        folder.chmod(0o755)

    return made_once(cache_folder() / "containers" / fingerprint(described) / "files", fill).resolve()
