"""`loopscore mine`: a benchmark of proved tasks from a repository's history."""

import contextlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loopscore.authoring.mine.describing import describer
from loopscore.authoring.mine.draft import Draft
from loopscore.authoring.mine.history import commits, touching
from loopscore.authoring.mine.paths import STEERING
from loopscore.authoring.mine.proving import Prover
from loopscore.authoring.mine.tasks import Suite, candidates
from loopscore.authoring.mine.variants import current
from loopscore.authoring.writing import origin_of
from loopscore.errors import DONE, INCOMPLETE, INTERRUPTED, BadInput, Interrupted
from loopscore.git import Repository
from loopscore.process import stopping, stopping_on_signals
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
    repository = _whole_repository(repo)
    history, suite = commits(repository, since), Suite.of(test, timeout, test_files, junit)
    if append and output.exists():
        draft = Draft.continuing(output)
        if agent or model:
            say(f"The variants of {output} stay as they are; --agent and --model are for a new file.")
    else:
        draft = _new_draft(repository, suite, output, prepare, agent or "copilot", model)
    wanted = {commit.hash for commit in history if draft.mined.isdisjoint((commit.hash, commit.hash[:8]))}
    wanted &= touching(repository, path) if path else wanted
    shared = {"commands": {"prepare": own}} if (own := draft.lacking(prepare)) else {}
    found = candidates(history, wanted, suite, origin_of(repository, output), shared)
    say(f"Looking for changes to both source and tests in {plural(len(wanted), 'commit')}, newest first.")
    if (repository.common_dir / "shallow").exists():
        say("The clone is shallow; `git fetch --unshallow` would bring more.")
    prover, interrupted = Prover(draft, writer, sandbox, say), False
    try:
        with _workers(jobs := jobs or DEFAULT_PARALLEL) as pool:
            prover.prove(found, pool, jobs, limit)
            prover.reword(pool)
    except Interrupted:
        interrupted = True
        prover.keep_finished(limit)
    finally:
        if kept := prover.fair():
            draft.save(kept)
    if kept:
        done = f"Added to {output}" if draft.exists else f"Wrote {output}"
        say("\n".join([f"\n{done}: {plural(len(kept), 'proved task')}.", *draft.notes]))
    else:
        say("No task, so nothing was written.")
    if interrupted:
        say("Interrupted. The same command with --append goes on from here.")
        return INTERRUPTED
    if kept:
        say(f"Next: loopscore plan {shlex.quote(str(output))}")
    return DONE if kept and not prover.writer_failed else INCOMPLETE


def _new_draft(
    repository: Repository, suite: Suite, output: Path, prepare: Sequence[str], agent: str, model: str | None
) -> Draft:
    today, notes = current(repository, agent, suite.files, output.resolve().parent)
    document = {
        "description": "Do the repository's instruction files help?",
        # With the network open, an agent could download the fix.
        "options": {"network": "closed", "stopEarly": True},
        "variantDefaults": {
            "agent": {"type": agent} | ({"model": model} if model else {}),
            "setup": {"remove": STEERING.globs()},
            **({"commands": {"prepare": list(prepare)}} if prepare else {}),
            "query": "Make the following change in this repository.\n",
        },
        "variants": [{"name": "none"}, today],
    }
    return Draft.new(document, output, notes)


@contextlib.contextmanager
def _workers(jobs: int) -> Iterator[ThreadPoolExecutor]:
    with stopping_on_signals():
        try:
            with ThreadPoolExecutor(jobs) as pool:
                yield pool
        finally:
            # Ctrl-C also reaches git, whose failure would pass for bad input.
            if stopping.is_set():
                raise Interrupted


def _whole_repository(repo: str) -> Repository:
    repository = Repository.at(repo, Path.cwd())
    if repository.checkout and Path(repo).expanduser().resolve() != repository.checkout:
        raise BadInput(
            f'"{repo}" is inside a repository; name its top, {repository.checkout}, and cd in --test'
        )
    return repository
