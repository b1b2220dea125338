"""`loopscore init`: set a project up without overwriting or damaging a file."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import yaml

from loopscore import api
from loopscore.authoring.workflow import workflow_for
from loopscore.authoring.writing import rendered
from loopscore.errors import BadInput
from loopscore.plan.case import KINDS
from loopscore.sources.skill_evals import EVALS, SKILL, EvalsFile, evals_of
from loopscore.spec.discovery import FOLDER, benchmark_files, name_of
from loopscore.spec.models import Agent
from loopscore.spec.schema import schema

HERE = Path(__file__).parent
DEMO, MORE_EXAMPLES = ("demo*",), ("caveman-skill.*", "opencode.*", "examples")
EXAMPLE_NAMES = ("demo", "caveman-skill", "opencode")
DEFAULT_AGENT = "copilot"
WORKFLOW = ".github/workflows/loopscore.yml"
IGNORE_RULES = (f"/{FOLDER}/results/", ".env", "__pycache__/")
IF_KEPT = {
    "dodo.py": "; for `doit run NAME`, have one of its tasks yield from loopscore.dodo.benchmark_tasks()",
    WORKFLOW: "; delete it, and init writes one for today's benchmarks",
}


def initialize(*, agent: str | None, model: str | None, skill: Path | None, examples: bool) -> Iterator[str]:
    """In the working directory."""
    own = [file for file in benchmark_files() if name_of(file) not in EXAMPLE_NAMES]
    for_skill = dict(_skill_benchmarks(skill, agent or DEFAULT_AGENT, model)) if skill else {}
    has_demo = examples or not (agent or skill or own)
    files = for_skill | dict(_starter_files(has_demo, examples))
    if not has_demo:  # or a bare `doit run` would ask for it
        files["dodo.py"] = files["dodo.py"].replace(b'["demo"]', b"[]")
    yield from (_write(name, content) for name, content in files.items())
    guarded = (
        [*for_skill][:1] or list(map(str, own)) or [f"{FOLDER}/{'demo' if has_demo else '*'}.bench.yaml"]
    )
    yield _write(WORKFLOW, workflow_for(guarded, Agent.model_validate({"type": agent, "model": model})))
    yield from _add_ignore_rules(Path(".gitignore"))
    if for_skill or own:
        yield f"\nNext: loopscore plan {shlex.quote(name_of(Path(guarded[0])))}"
    elif has_demo:
        yield "\nNext: `doit run` runs the demo, which needs no key."
    else:
        mine = f'loopscore mine . --agent {agent} --test "COMMAND" -o {FOLDER}/history.bench.yaml'
        yield f"\nNext: write a benchmark in {FOLDER}/, or have one made from your history: {mine}"


def _write(name: str, content: bytes) -> str:
    path = Path(name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except (FileExistsError, NotADirectoryError):
        same = path.is_file() and path.read_bytes() == content
        return f"kept  {name}" + ("" if same else IF_KEPT.get(name, ""))
    return f"wrote {name}"


def _starter_files(has_demo: bool, more_examples: bool) -> Iterator[tuple[str, bytes]]:
    # A wheel carries the examples inside the package; a checkout has them at its top.
    examples = next(folder for folder in (HERE / FOLDER, HERE.parents[1] / FOLDER) if folder.is_dir())
    wanted = (*(DEMO if has_demo else ()), *(MORE_EXAMPLES if more_examples else ()))
    for prefix, root, patterns in (("", HERE / "starter", ("*",)), (f"{FOLDER}/", examples, wanted)):
        tops = (top for pattern in patterns for top in root.glob(pattern))
        for path in sorted(path for top in tops for path in (top, *top.rglob("*"))):
            if path.is_file() and "__pycache__" not in path.parts:
                yield f"{prefix}{path.relative_to(root)}", path.read_bytes()
    yield f"{FOLDER}/bench.schema.json", schema(KINDS).encode()


def _skill_benchmarks(given: Path, agent: str, model: str | None) -> Iterator[tuple[str, bytes]]:
    """With and without the skill. Its trigger queries need no baseline, so they get a file of their own."""
    skill = _skill_at(given)
    evals = evals_of(skill)
    triggers = [file for file in sorted(evals.parent.glob("*.json")) if _holds_triggers(file)]
    name = re.sub(r"[^\w.-]+", "-", skill.name).lstrip(".")
    sources = {
        name: [skill] if evals.is_file() and evals not in triggers else [],
        f"{name}-triggers": triggers,
    }
    if not any(sources.values()):
        raise BadInput(f"--skill {given}: it has no {EVALS}, nor trigger queries beside where that would be")
    for title, paths in ((title, paths) for title, paths in sources.items() if paths):
        content = rendered(
            "skill.yaml",
            name=skill.name,
            triggers=paths is triggers,
            agent=agent,
            model=model,
            skill=os.path.relpath(skill, FOLDER),
            sources=[os.path.relpath(path, FOLDER) for path in paths],
        )
        api.load(yaml.safe_load(content), name=title, folder=FOLDER)  # a faulty one is refused, not written
        yield f"{FOLDER}/{title}.bench.yaml", content


def _skill_at(given: Path) -> Path:
    """From its folder, its SKILL.md, or a plug-in that holds one skill."""
    path = Path(os.path.abspath(given.parent if given.name == SKILL else given))
    found = [*path.glob(SKILL)] or [*path.glob(f"skills/*/{SKILL}")]
    if len(found) != 1:
        raise BadInput(f"--skill {given}: name a folder that has a {SKILL}")
    return found[0].parent


def _holds_triggers(file: Path) -> bool:
    with contextlib.suppress(BadInput):  # other tools keep their own files there
        return EvalsFile(file).holds_triggers
    return False


def _add_ignore_rules(path: Path) -> Iterator[str]:
    present = path.read_bytes() if path.exists() else b""
    missing = [rule for rule in IGNORE_RULES if rule.encode() not in present.splitlines()]
    if missing:
        with path.open("ab") as file:
            ends_a_line = present[-1:] in (b"", b"\n")
            file.write("\n".join([*missing, ""] if ends_a_line else ["", *missing, ""]).encode())
        yield f"added {', '.join(missing)} to .gitignore"
