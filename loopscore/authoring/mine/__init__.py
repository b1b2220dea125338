"""`loopscore mine`: a benchmark of proved tasks from a repository's history."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from loopscore.authoring.mine.describing import describer
from loopscore.authoring.mine.draft import Draft
from loopscore.authoring.mine.history import commits, touching
from loopscore.authoring.mine.paths import names_of_tests
from loopscore.authoring.mine.proving import Prover
from loopscore.authoring.mine.tasks import Suite, candidates
from loopscore.authoring.mine.variants import current
from loopscore.authoring.writing import origin_of, present
from loopscore.errors import DONE, INCOMPLETE, INTERRUPTED, BadInput
from loopscore.git import Repository
from loopscore.spec.models import DEFAULT_PARALLEL
from loopscore.text import plural


def mine(
    repo: str,
    *,
    test: str,
    output: Path,
    append: bool,
    prepare: Sequence[str],
    test_files: Sequence[str],
    junit: str | None,
    timeout: int | None,
    since: str | None,
    path: Sequence[str],
    limit: int,
    describe_with: str | None,
    agent: str | None,
    model: str | None,
    jobs: int | None,
    sandbox: str | None,
    say: Callable[[str], None],
) -> int:
    """Write the benchmark file. Returns the exit code."""
    if not test.strip():
        raise BadInput("--test needs the command that runs the repository's tests")
    writer = describer(describe_with) if describe_with is not None else None
    repository, tests = _whole_repository(repo), names_of_tests(test_files)
    history = commits(repository, since)
    if append and output.exists():
        draft = Draft.continuing(output)
        if agent or model:
            say(f"The variants of {output} stay as they are; --agent and --model are for a new file.")
    else:
        agent = agent or "copilot"
        variant, notes = current(repository, agent, tests, output.resolve().parent)
        draft = Draft.new(output, present(type=agent, model=model), prepare, variant, notes)

    wanted = {commit.hash for commit in history if not draft.has(commit.hash)}
    if path:
        wanted &= touching(repository, path)
    say(f"Looking for changes to both source and tests in {plural(len(wanted), 'commit')}, newest first.")
    if (repository.common_dir / "shallow").exists():
        say("The clone is shallow; `git fetch --unshallow` would bring more.")
    suite = Suite(origin_of(repository, output), tests, draft.lacking(prepare), test, timeout, junit)
    prover = Prover(draft, writer, limit, jobs or DEFAULT_PARALLEL, sandbox, say)
    try:
        prover.work(candidates(history, wanted, suite))
    finally:
        if kept := prover.fair():
            draft.save(kept)

    if kept:
        say(f"\n{'Added to' if draft.exists else 'Wrote'} {output}: {plural(len(kept), 'proved task')}.")
        for note in draft.notes:
            say(note)
    else:
        say("No task, so nothing was written.")
    if prover.was_interrupted:
        say("Interrupted. The same command with --append goes on from here.")
        return INTERRUPTED
    if kept:
        say(f"Next: loopscore plan {shlex.quote(str(output))}")
    return DONE if kept and not prover.writer_failed else INCOMPLETE


def _whole_repository(repo: str) -> Repository:
    repository = Repository.at(repo, Path.cwd())
    top = repository.checkout
    if top and Path(repo).expanduser().resolve() != top:
        raise BadInput(f'"{repo}" is inside a repository; name its top, {top}, and cd in --test')
    return repository
