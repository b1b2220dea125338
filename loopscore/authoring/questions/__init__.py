"""`loopscore questions`: a benchmark of questions about a repository, with answers from its source."""

import os
import re
import shlex
import tempfile
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from loopscore.authoring.writing import origin_of, relative_to, write_benchmark
from loopscore.errors import BadInput
from loopscore.git import Repository

PRESETS = tomllib.loads(files(__name__).joinpath("presets.toml").read_text("utf-8"))
TIMEOUT = 360
HEADER = "Written by `loopscore questions`. The answers come from the source, and hold for this commit only."


def write_questions(
    repo: str,
    *,
    ref: str | None,
    output: Path,
    mcp: str | None,
    per_kind: int,
    agent: str,
    model: str | None,
    prepare: Sequence[str],
) -> str:
    """Write the benchmark file, and return what to tell the user. A folder named as a preset is `./name`."""
    if per_kind < 1:
        raise BadInput("--per-kind must be at least 1")
    variants = _variants(mcp, prepare, output)
    preset = PRESETS.get(repo, {})
    repository = Repository.at(preset.get("url", repo), Path.cwd())
    commit = repository.commit(ref or preset.get("ref", "HEAD"))
    try:
        from loopscore.authoring.questions.choosing import choose

        with tempfile.TemporaryDirectory() as tree:
            repository.export(commit, Path(tree))
            chosen = choose(Path(tree), per_kind)
    except ModuleNotFoundError as error:
        raise BadInput(
            f'writing questions needs {error.name}: install loopscore with its "questions" extra'
        ) from None
    if not chosen:
        raise BadInput(f"{repo} has no Python, TypeScript, JavaScript, Go, Java or C at {commit}")
    origin = origin_of(repository, output)
    tasks = [
        {
            "name": f"{kind}-{number}" if number > 1 else kind,
            "repo": origin | {"ref": commit},
            "query": question.prompt,
            "measure": [question.measure.model_dump(exclude_defaults=True)],
        }
        for kind, questions in chosen.items()
        for number, question in enumerate(questions, 1)
    ]
    if not tasks:
        raise BadInput(f"no question about {repo} has a certain answer at {commit}")
    document = {
        "description": "Does the MCP server make the answers better?" if mcp else "How good are the answers?",
        "options": {"timeout": preset.get("timeout", TIMEOUT)},
        "variantDefaults": {"agent": {"type": agent} | ({"model": model} if model else {})},
        "variants": variants,
        "tasks": tasks,
    }
    write_benchmark(document, output, HEADER)
    missing = [kind for kind, questions in chosen.items() if not questions]
    lines = [f"Wrote {output}: {len(tasks)} questions, {len(chosen) - len(missing)} of {len(chosen)} kinds."]
    lines += [f"Left out for want of a certain answer: {', '.join(missing)}."] if missing else []
    return "\n".join([*lines, f"Next: loopscore plan {shlex.quote(str(output))}"])


def _variants(mcp: str | None, prepare: Sequence[str], output: Path) -> list[dict[str, Any]]:
    control = {"name": "control"}
    if mcp is None:
        if prepare:
            raise BadInput("--prepare builds the MCP server's index, so it needs --mcp")
        return [control]
    try:
        command, *args = (
            relative_to(output, word) if _is_script(word) else word for word in shlex.split(mcp)
        )
    except ValueError:
        raise BadInput(f"--mcp needs a command with its quotes closed, not {mcp!r}") from None
    server: dict[str, Any] = (
        {"url": mcp} if re.match("https?://", mcp) else {"command": command, "args": args}
    )
    commands = {"commands": {"prepare": list(prepare)}} if prepare else {}
    return [control, {"name": "with-mcp", "agent": {"mcpServers": {"index": server}}} | commands]


def _is_script(word: str) -> bool:
    return not os.path.isabs(word) and not word.isalnum() and os.path.isfile(word)
