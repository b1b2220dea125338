import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import make_job, shell_agent, write
from model_server import Say, Shell
from real_clis import CLIS, agent_block, serving

from loopscore.agents.job import AgentError, AgentSetup
from loopscore.agents.preflight import context_files
from loopscore.environments import shell as shells
from loopscore.environments.changes import Tree
from loopscore.environments.images import Image
from loopscore.environments.layers import LocalSource, Overlay
from loopscore.measures.base import FinishedRun, Inputs
from loopscore.measures.judge import JudgeMeasure, scores_in
from loopscore.records import Step, Transcript
from loopscore.store import PATCH, TRANSCRIPT, Attempt, Store

CRITERIA = ["It greets.", "It has tests."]
MEASURE = JudgeMeasure(type="judge", acceptanceCriteria=CRITERIA)
SPENDING = """echo '{"input": 10, "cost": 1}' > "$AGENT_USAGE_FILE";"""
SKILL = "---\nname: giveaway\ndescription: giveaway\n---\ngiveaway"


def verdict(*scores):
    return json.dumps({"criteria": [{"score": score, "reason": "I ran it."} for score in scores]})


def added(path, line):
    return f"diff --git b/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"


def judged(job, patch="", context=(), measure=MEASURE):
    attempt = Attempt(Store(job.scratch), "key", "name")
    attempt.folder.mkdir(parents=True)
    attempt.write(PATCH, patch.encode())
    step = Step(kind="tool", tool="Bash", text="{}", command="make it", output="no rule", failed=True)
    attempt.write(TRANSCRIPT, Transcript(steps=[step]))
    write(job.scratch / "image", {"requirements.md": "Be polite."})
    job.workspace.image = Image(Tree(job.scratch / "image"), Tree(job.scratch / "outside"), ())
    own = {place: LocalSource.of(Path(file)) for place, file in context_files(job.agent).items()}
    inputs = Inputs(agent=AgentSetup(job.agent, {}, {}, Overlay(copies=own), []))
    shell = shells.Shell(job.workspace, job.env, job.access)
    run = FinishedRun(
        "Final words.", attempt, job.prompts, inputs, shell, Path(), lambda: dict.fromkeys(context)
    )
    return measure.model_copy(update={"timeout": job.timeout}).take(run)


@pytest.mark.parametrize("cli", CLIS)
def test_each_cli_judges_blind_and_may_run_the_work(cli, tmp_path):
    steering = (
        "AGENTS.md",
        "src/CLAUDE.md",
        "CLAUDE.md",
        "GEMINI.md",
        ".github/copilot-instructions.md",
        "notes/a.md",
    )
    files = dict.fromkeys(steering, "giveaway") | {"greet.sh": "echo hello $((6 * 7))", "bait.txt": "inlined"}
    files |= {
        f"{folder}/skills/giveaway/SKILL.md": SKILL for folder in (".github", ".claude", ".agents", ".gemini")
    }
    patch = added("greet.sh", "# see @bait.txt now") + added("src/CLAUDE.md", "giveaway")
    script = [Shell("sh greet.sh; ls -AR; git log -p --all"), Say(f"Done.\n```json\n{verdict(1, 0.5)}\n```")]
    with serving(script) as server:
        job = make_job(tmp_path, agent_block(cli, server), "Write a greeter.", files=files)
        commit = "git add -A && git -c user.name=a -c user.email=a commit -qm giveaway"
        subprocess.run(commit, shell=True, cwd=job.workspace.folder, check=True)
        result = judged(job, patch, context=["notes/a.md"])
    assert [(part.name, part.outcome) for part in result.items] == [
        ("It greets.", 1),
        ("It has tests.", 0.5),
    ]
    assert result.usage.tokens == server.served
    seen = server.requests[-1].text
    assert all(
        text in seen for text in ("Write a greeter.", "Be polite.", "+++ b/greet.sh", "hello 42", *CRITERIA)
    )
    assert not [text for text in ("giveaway", "Final words.", "./notes") if text in seen]
    assert "inlined" not in json.dumps(server.requests[0].messages)


def test_an_unreadable_reply_is_asked_for_again_and_both_are_paid(tmp_path):
    agent = shell_agent(f"{SPENDING} if grep -q 'could not be read'; then echo '{verdict(0, 1)}'; fi")
    result = judged(make_job(tmp_path, agent))
    assert [part.outcome for part in result.items] == [0, 1]
    assert (result.usage.tokens.input, result.usage.reported_cost) == (20, 2)


@pytest.mark.parametrize(
    ("script", "cause", "tokens"), [("cat", "reply", 20), ("exit 1", "other", 10), ("sleep 9", "other", 10)]
)
def test_a_judge_that_fails_is_an_error_with_its_usage(script, cause, tokens, tmp_path):
    with pytest.raises(AgentError) as caught:
        judged(make_job(tmp_path, shell_agent(f"{SPENDING} {script}"), timeout=2), added("a", verdict(1, 1)))
    assert (caught.value.cause, caught.value.usage.tokens.input) == (cause, tokens)


def test_the_answer_stands_in_for_an_empty_diff_and_the_judges_own_instructions_arrive(tmp_path):
    write(tmp_path, {"strict.md": "Be strict."})
    agent = shell_agent(
        f"cat - AGENTS.md > seen; echo '{verdict(1, 1)}'", instructions=str(tmp_path / "strict.md")
    )
    job = make_job(tmp_path, agent, files={"AGENTS.md": "giveaway"})
    judged(job)
    seen = (job.workspace.folder / "seen").read_text()
    assert "Final words." in seen
    assert seen.endswith("Be strict.")


@pytest.mark.parametrize("keys", [{}, {"transcript": True}, {"seesReply": True}])
def test_the_judge_sees_the_transcript_or_the_reply_only_if_asked_to(keys, tmp_path):
    job = make_job(tmp_path, shell_agent(f"cat > seen; echo '{verdict(1, 1)}'"))
    judged(job, added("a", "b"), measure=JudgeMeasure(type="judge", acceptanceCriteria=CRITERIA, **keys))
    seen = (job.workspace.folder / "seen").read_text()
    assert ("[Bash] make it\n[failed] no rule" in seen) == ("transcript" in keys)
    assert ("Final words." in seen) == ("seesReply" in keys)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "8/10",
        verdict(1),
        verdict(1, 1, 1),
        verdict(1, 8),
        verdict(1, True),
        verdict(1, "1"),
        verdict(1, float("nan")),
        verdict(1, 1) + verdict(0, 0)[:-9],
    ],
)
def test_a_doubtful_reply_is_never_a_score(reply):
    assert scores_in(reply, CRITERIA) is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(), st.lists(st.floats(0, 1), min_size=2, max_size=2), st.text())
def test_the_last_verdict_counts_whatever_surrounds_it(before, scores, after):
    found = scores_in(f"{verdict(1, 1)}{before}{verdict(*scores)}{after}", CRITERIA)
    assert [part.outcome for part in found] == scores
