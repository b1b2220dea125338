"""Each real CLI meets each way that a provider fails, in words that no provider uses."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from jobs import make_job
from model_server import Break, Call, Cut, Drop, Fail, Overflow, Refuse, Say, Shell
from real_clis import CLIS, MODELS, agent_block, installed, serving

from loopscore.agents import conversation, watch
from loopscore.agents.job import AgentError
from loopscore.spec.merging import merged

FEW_RETRIES = {
    "claude": {"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}},
    "codex": {"config": {"model_providers": {"local": {"request_max_retries": 0, "stream_max_retries": 0}}}},
    "gemini": {"config": {"general": {"maxAttempts": 1}}},
}
FAILURES = {
    "spending limit": Fail(400, "The piggy bank is empty."),
    "login": Fail(401, "Who goes there?"),
    "unknown model": Fail(404, "Nobody of that name."),
    "rate limit": Fail(429, "Easy does it."),
    "overload": Fail(529, "Gone fishing."),
    "error in the stream": Break("Gremlins."),
    "cut stream": Cut(),
    "dropped connection": Drop(),
}


def meet(root, cli, *replies, agent=(), **settings):
    """The outcome or error of a run given these replies, the last for ever; and what was served."""
    root.mkdir()
    left = list(replies)
    with serving(lambda _: left.pop(0) if left[1:] else left[0], headers={"retry-after-ms": "1"}) as server:
        model = {"model": MODELS[cli]} if cli in MODELS else {}
        block = merged(agent_block(cli, server), FEW_RETRIES.get(cli, {}), model, dict(agent))
        try:
            return conversation.converse(make_job(root, block, timeout=600, **settings)), server.served
        except AgentError as error:
            return error, server.served


@pytest.mark.parametrize("cli", CLIS)
def test_no_failure_of_a_provider_is_scored(cli, tmp_path):
    installed(cli)
    rows = {
        (kind, when): [*first, failure]
        for kind, failure in FAILURES.items()
        for when, first in (("before", []), ("after", [Shell("touch changed")]))
    }
    with ThreadPoolExecutor(4) as pool:
        met = pool.map(lambda row: meet(tmp_path / "-".join(row), cli, *rows[row]), rows)
    endings = dict(zip(rows, met, strict=True))
    # An error that carries an outcome may yet be scored.
    scored = [row for row, (ending, _) in endings.items() if getattr(ending, "outcome", ending)]
    assert scored == []
    for (kind, when), (error, served) in endings.items():
        if when == "after":
            assert error.usage.tokens.prompt == served.prompt, kind
    assert endings["unknown model", "before"][0].cause == "model"
    assert endings["unknown model", "after"][0].cause != "model"
    assert {endings["login", when][0].cause for when in ("before", "after")} == {"login"}


@pytest.mark.parametrize("cli", CLIS)
def test_a_full_context_and_a_refusal_are_the_agents_own(cli, tmp_path):
    full, served = meet(tmp_path / "full", cli, Shell("true"), Overflow())
    assert (full.conversation.status, full.conversation.usage.tokens.total) == ("crashed", served.total)
    refused, _ = meet(tmp_path / "refused", cli, Shell("true"), Refuse())
    assert refused.conversation.status == ("completed" if cli == "copilot" else "crashed")


@pytest.mark.parametrize(
    ("cli", "limit"),
    [("claude", {"options": {"maxTurns": "2"}}), ("gemini", {"config": {"model": {"maxSessionTurns": 2}}})],
)
def test_a_turn_limit_is_the_agents_own(cli, limit, tmp_path):
    outcome, _ = meet(tmp_path / "run", cli, Shell("true"), agent=limit)
    assert outcome.conversation.status == "crashed"


@pytest.mark.parametrize("cli", ["claude", "opencode"])
def test_a_run_that_compacts_and_goes_on_has_completed(cli, tmp_path):
    calls = [Shell(f"echo {n}") for n in range(3)]
    outcome, _ = meet(tmp_path / "run", cli, *calls, Overflow(), Say("Summary."), Shell("true"), Say("Done."))
    assert (outcome.conversation.status, outcome.conversation.answer) == ("completed", "Done.")
    assert [step.kind for step in outcome.transcript.steps].count("compaction") == 1


def test_codex_marks_its_compaction_and_the_summary_is_no_message(tmp_path):
    agent = {"model": "scripted", "config": {"model_auto_compact_token_limit": 1000}}
    outcome, _ = meet(tmp_path / "run", "codex", Shell("true"), Say("Summary."), Say("Done."), agent=agent)
    assert [step.kind for step in outcome.transcript.steps] == ["user", "tool", "compaction", "assistant"]
    assert [step.tokens.input for step in outcome.transcript.steps[1:]] == [1001, 1002, 1003]


def test_codex_shows_the_commands_of_a_script_and_goes_on_after_its_guard(tmp_path):
    outcome, _ = meet(tmp_path / "run", "codex", Shell("rm -f a"), Shell("echo hi; exit 3"), Say("Done."))
    calls = [(step.tool, step.command, step.failed) for step in outcome.transcript.steps if step.tool]
    assert calls == [
        ("exec", None, True),
        ("exec", None, None),
        ("command_execution", "echo hi; exit 3", True),
    ]


def test_a_cli_that_is_killed_is_an_error(tmp_path):
    error, served = meet(tmp_path / "run", "codex", Shell("kill $PPID; sleep 5"), agent={"model": "scripted"})
    assert (error.cause, error.usage.tokens.total) == ("machine", served.total)


def test_claudes_own_guard_does_not_cost_a_run_that_goes_on(tmp_path):
    guarded = Shell("mkdir -p build; touch build/x; cd build && rm -rf *")
    outcome, _ = meet(tmp_path / "run", "claude", guarded, Shell("touch done"), Say("Done."))
    assert (outcome.conversation.status, outcome.conversation.failed_calls) == ("completed", {"Bash": 1})


def test_claude_is_woken_by_a_job_and_not_kept_by_a_server(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "IDLE_SECONDS", 6)
    job = "until test -e stop; do :; done; touch late"
    stopper = Shell("(sleep 8; touch stop) >/dev/null 2>&1 &")
    start = [Call("Bash", {"command": command, "run_in_background": True}) for command in (job, "sleep 900")]
    outcome, _ = meet(tmp_path / "run", "claude", *start, stopper, Say("Waiting."), Say("Done."))
    done, steps = outcome.conversation, outcome.transcript.steps
    assert (done.status, done.answer) == ("completed", "Done.")
    assert done.seconds == pytest.approx((steps[-1].time - steps[0].time).total_seconds())
    assert not done.usage.tokens.estimated
