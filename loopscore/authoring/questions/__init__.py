"""`loopscore questions`: a benchmark of questions about a repository, with answers from its source."""

import os
import re
import shlex
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopscore.authoring.writing import as_yaml, origin_of, present, relative_to, write_benchmark
from loopscore.errors import BadInput
from loopscore.git import Repository
from loopscore.plan.trees import whole
from loopscore.text import plural

if TYPE_CHECKING:
    from loopscore.authoring.questions.choosing import Selection

PRESETS = tomllib.loads(files(__name__).joinpath("presets.toml").read_text("utf-8"))
TIMEOUT = 360
SHELL_WORD = re.compile(r"""(>\s*)?(?:"[^"]*"|'[^']*'|\\.|[^\s;&|<>()"'\\])+""")
HEADER = "Written by `loopscore questions`. The answers come from the source, and hold for this commit only."


def write_questions(
    repo: str,
    *,
    ref: str | None,
    output: Path,
    mcp: str | None,
    per_kind: int | None,
    easy: bool,
    agent: str,
    model: str | None,
    prepare: Sequence[str],
) -> str:
    """Write the benchmark file, and return what to tell the user. A folder named as a preset is `./name`."""
    variants = _variants(mcp, prepare, output)
    preset = PRESETS.get(repo, {})
    repository = Repository.at(preset.get("url", repo), Path.cwd())
    commit = repository.commit(ref or preset.get("ref", "HEAD"))
    try:
        from loopscore.authoring.questions.choosing import choose

        with tempfile.TemporaryDirectory() as tree:
            if source := whole(repository, commit):
                source.copy_to(Path(tree), ".")
            chosen = choose(Path(tree), per_kind, easy)
    except ModuleNotFoundError as error:
        raise BadInput(
            f'writing questions needs {error.name}: install loopscore with its "questions" extra'
        ) from None
    if not chosen.languages:
        raise BadInput(f"{repo} has no Python, TypeScript, JavaScript, Go, Java or C at {commit}")
    origin = origin_of(repository, output)
    tasks = [
        {
            "name": f"{kind}-{number}" if number > 1 else kind,
            "repo": origin | {"ref": commit},
            "query": question.prompt,
            "measure": [question.measure.model_dump(exclude_defaults=True)],
        }
        for kind, questions in groupby(chosen.questions, lambda question: question.kind)
        for number, question in enumerate(questions, 1)
    ]
    if not tasks:
        raise BadInput(f"no question about {repo} has a certain answer at {commit}")
    document = {
        "description": "Does the MCP server make the answers better?" if mcp else "How good are the answers?",
        "options": {"timeout": preset.get("timeout", TIMEOUT)},
        "variantDefaults": {"agent": present(type=agent, model=model)},
        "variants": variants,
        "tasks": tasks,
    }
    write_benchmark(as_yaml(document, HEADER), output)
    return "\n".join([*_account(chosen, output), f"Next: loopscore plan {shlex.quote(str(output))}"])


def _account(chosen: "Selection", output: Path) -> Iterator[str]:
    hard = sum(question.measure.hard for question in chosen.questions)
    yield f"Wrote {output}: {plural(len(chosen.questions), 'question')}, {hard} of them hard."
    if chosen.uncertain:
        yield f"Left out for want of a certain answer: {', '.join(chosen.uncertain)}."
    if chosen.too_easy:
        yield f"Left out in favour of harder ones: {', '.join(chosen.too_easy)}. --easy keeps every kind."
    for language, reason in chosen.unserved.items():
        way_on = f" For hard ones, run `{language.install}` and put it on PATH." if language.install else ""
        yield f"Warning: a plain search answers questions about {language.title}, since {reason}.{way_on}"
    if not chosen.unserved and hard < len(chosen.questions) / 2:
        yield "Warning: a plain search answers most of these, so an index can save only tokens and time."


def _variants(mcp: str | None, prepare: Sequence[str], output: Path) -> list[dict[str, Any]]:
    control = {"name": "control"}
    if mcp is None:
        if prepare:
            raise BadInput("--prepare builds the MCP server's index, so it needs --mcp")
        return [control]
    server = {"url": mcp} if re.match("https?://", mcp) else _started_by(mcp, output)
    commands = present(prepare=[_with_paths(line, output) for line in prepare])
    return [control, present(name="with-mcp", agent={"mcpServers": {"index": server}}, commands=commands)]


def _started_by(line: str, output: Path) -> dict[str, Any]:
    try:
        command, *args = (relative_to(output, w) if _is_script(w) else w for w in shlex.split(line))
    except ValueError:
        raise BadInput(f"--mcp needs a command with its quotes closed, not {line!r}") from None
    return {"command": command, "args": args}


def _with_paths(command: str, output: Path) -> str:
    """A shell command runs in the workspace, so its scripts are named from the benchmark's folder."""

    def moved(word: re.Match[str]) -> str:
        path = re.sub(r"[\"']|\\(.)", r"\1", word[0])
        if word[1] or not _is_script(path):
            return word[0]
        path = relative_to(output, path)
        named = f"{{benchmarkDir}}/{path}"
        return named if shlex.quote(path) == path else shlex.quote(named)

    return SHELL_WORD.sub(moved, command)


def _is_script(word: str) -> bool:
    return not os.path.isabs(word) and not word.isalnum() and os.path.isfile(word)
