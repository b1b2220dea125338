"""`loopscore init`: set a project up without overwriting or damaging a file."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from loopscore import api
from loopscore.authoring.workflow import workflow_for
from loopscore.authoring.writing import HERE, rendered
from loopscore.environments.layers import LITTER
from loopscore.errors import BadInput
from loopscore.plan.case import KINDS
from loopscore.sources.skill_evals import EVALS, SKILL, EvalsFile, evals_of
from loopscore.spec.discovery import FOLDER, benchmark_files, name_of
from loopscore.spec.models import Agent
from loopscore.spec.schema import schema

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
    """In the working directory. Yields what to tell the user."""
    files = dict(_skill_benchmarks(skill, agent or DEFAULT_AGENT, model)) if skill else {}
    own = list(files)[:1] or [str(file) for file in benchmark_files() if name_of(file) not in EXAMPLE_NAMES]
    has_demo = examples or not (agent or own)
    files |= _files_under(HERE / "starter", ["*"], "")
    if has_demo:
        # A wheel carries the examples inside the package; a checkout has them at its top.
        folder = next(each for each in (HERE / FOLDER, HERE.parents[1] / FOLDER) if each.is_dir())
        files |= _files_under(folder, DEMO + MORE_EXAMPLES if examples else DEMO, f"{FOLDER}/")
    else:  # or a bare `doit run` would ask for it
        files["dodo.py"] = files["dodo.py"].replace('["demo"]', "[]")
    files[f"{FOLDER}/bench.schema.json"] = schema(KINDS)
    yield from (_write(name, text) for name, text in files.items())

    guarded = own or [f"{FOLDER}/{'demo' if has_demo else '*'}.bench.yaml"]
    workflow, secrets = workflow_for(guarded, Agent.model_validate({"type": agent, "model": model}))
    to_do = ["replace OWNER/loopscore@REF in it", *(f"add the secret {name}" for name in secrets)]
    yield _write(WORKFLOW, workflow, f"; before you push it, {' and '.join(to_do)}")
    yield from _add_ignore_rules(Path(".gitignore"))

    if own:
        yield f"\nNext: loopscore plan {shlex.quote(name_of(Path(own[0])))}"
    elif has_demo:
        yield "\nNext: `doit run` runs the demo, which needs no key."
    else:
        chosen = shlex.join(["--agent", str(agent), *(["--model", model] if model else [])])
        yield f"\nNext: write a benchmark in {FOLDER}/, or have one made from your history:"
        yield f'  loopscore mine . {chosen} --test "COMMAND" -o {FOLDER}/history.bench.yaml'


def _write(name: str, text: str, if_written: str = "") -> str:
    path = Path(name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode())
    except (FileExistsError, NotADirectoryError):
        is_same = path.is_file() and path.read_bytes() == text.encode()
        return f"kept  {name}" + ("" if is_same else IF_KEPT.get(name, ""))
    return f"wrote {name}{if_written}"


def _files_under(root: Path, patterns: Sequence[str], prefix: str) -> dict[str, str]:
    tops = (top for pattern in patterns for top in root.glob(pattern))
    return {
        f"{prefix}{path.relative_to(root)}": path.read_text("utf-8")
        for path in sorted(path for top in tops for path in (top, *top.rglob("*")))
        if path.is_file() and LITTER.isdisjoint(path.relative_to(root).parts)
    }


def _skill_benchmarks(given: Path, agent: str, model: str | None) -> Iterator[tuple[str, str]]:
    """With and without the skill. Its trigger queries need no baseline, so they get a file of their own."""
    skill = _skill_at(given)
    evals = evals_of(skill)
    triggers = [file for file in sorted(evals.parent.glob("*.json")) if _holds_triggers(file)]
    has_evals = evals.is_file() and evals not in triggers
    if not (has_evals or triggers):
        raise BadInput(f"--skill {given}: it has no {EVALS}, nor trigger queries beside where that would be")

    def benchmark(suffix: str, sources: Sequence[Path]) -> tuple[str, str]:
        name = re.sub(r"[^\w.-]+", "-", skill.name).lstrip(".") + suffix
        text = rendered(
            "templates/skill.yaml",
            name=skill.name,
            triggers=sources is triggers,
            agent=agent,
            model=model,
            skill=os.path.relpath(skill, FOLDER),
            sources=[os.path.relpath(path, FOLDER) for path in sources],
        )
        api.load(yaml.safe_load(text), name=name, folder=FOLDER)  # a faulty one is refused, not written
        return f"{FOLDER}/{name}.bench.yaml", text

    if has_evals:
        yield benchmark("", [skill])
    if triggers:
        yield benchmark("-triggers", triggers)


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
    there = path.read_bytes() if path.exists() else b""
    if missing := [rule for rule in IGNORE_RULES if rule.encode() not in there.splitlines()]:
        with path.open("a") as file:
            if there and not there.endswith(b"\n"):
                file.write("\n")
            file.writelines(f"{rule}\n" for rule in missing)
        yield f"added {', '.join(missing)} to .gitignore"
