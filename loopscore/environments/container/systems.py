"""The images of prepared trees: built from a Dockerfile, or kept after `commands.prepare`."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from loopscore.environments.container import dockerfile, engine
from loopscore.environments.container.block import ContainerBlock
from loopscore.environments.container.engine import System
from loopscore.environments.layers import Overlay, Recipe
from loopscore.environments.scratch import scratch
from loopscore.errors import RunError
from loopscore.files import cache_folder
from loopscore.text import fingerprint, one_line

DOCKERFILE, CONTEXT = "Dockerfile", "context"  # the places in a recipe's `system`
NOTE = "system.json"  # among what a prepared tree has outside its workspace
USUAL_WORKDIR = "/project"


def names_in(block: ContainerBlock, files: Overlay) -> list[str]:
    """The images that an environment starts from."""
    return [block.image] if block.image else dockerfile.bases(files.files[DOCKERFILE])


def built(block: ContainerBlock, recipe: Recipe) -> System:
    """A Dockerfile is built once for as long as it, the files that it copies and its bases stay the same."""
    files = recipe.system
    bases = [engine.obtain(name) for name in names_in(block, files)]
    if block.image:
        return _as_used(bases[0], block)
    tag = f"localhost/loopscore-built:{fingerprint([files.describe(), [base.version for base in bases]])}"
    with scratch(f"building {tag}") as site:
        if found := engine.inspect(tag):
            return _as_used(found, block)
        (site.folder / CONTEXT).mkdir()
        files.apply(site.folder)
        flags = ["--force-rm", *engine.own_network(), "--tag", tag, "--file", str(site.folder / DOCKERFILE)]
        doing = f"building the image for {recipe.system_name}"
        engine.work(doing, ["build", *flags, str(site.folder / CONTEXT)], block.build_timeout)
    return _as_used(engine.existing(tag), block)


def _as_used(system: System, block: ContainerBlock) -> System:
    workdir = block.workdir or system.workdir.rstrip("/") or ("/" if block.as_harbor else USUAL_WORKDIR)
    return replace(system, workdir=workdir)


def write(system: System, outside: Path) -> None:
    (outside / NOTE).write_text(json.dumps(asdict(system), sort_keys=True))


def read(outside: Path) -> System:
    return System(**json.loads((outside / NOTE).read_text()))


def committed(container: str) -> str:
    """Make an image of a container. Returns its id."""
    done = engine.ask("commit", container, f"localhost/loopscore-prepared:{container}")
    if done.returncode:
        raise RunError(f"what commands.prepare installed could not be kept: {one_line(done.stderr, 300)}")
    return done.stdout.split()[-1].removeprefix("sha256:")


def hold(system: System, outside: Path) -> None:
    """A committed image lasts as long as its prepared tree."""
    _holders().mkdir(parents=True, exist_ok=True)
    (_holders() / system.id).symlink_to(outside / NOTE)


def drop_unheld() -> None:
    for link in _holders().glob("*"):
        is_held = link.exists() and read(link.readlink().parent).id == link.name
        if not (is_held or engine.unavailable()):
            engine.ask("rmi", link.name)
            link.unlink(missing_ok=True)


def _holders() -> Path:
    return cache_folder() / "containers" / "prepared"
