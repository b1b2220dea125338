"""A variant is refused, or its run is an error, unless all of it reaches the model."""

import json
import re

import pytest
from jobs import make_job, write
from model_server import Call, Say
from real_clis import CLIS, agent_block, installed, serving

from loopscore import api
from loopscore.agents import ADAPTERS, conversation
from loopscore.agents.job import AgentError
from loopscore.agents.placeholders import filled
from loopscore.records import Conversation, Tokens, Usage
from loopscore.results import receipt
from loopscore.results.models import VariantSummary
from loopscore.spec.merging import merged

SKILL = "---\nname: tidy\ndescription: Tidies.\n---\nTidy it.\n"
FRONT_MATTER = {
    "plain": "---\nname: NAME\ndescription: About.\n---\n",
    "windows": "---\r\nname: NAME\r\ndescription: About.\r\n---\r\n",
    "marked": "\ufeff---\nname: NAME\ndescription: About.\n---\n",
    "absent": "# NAME\n",
    "late": "\n---\nname: NAME\ndescription: About.\n---\n",
    "colon": "---\nname: NAME\ndescription: Use when: asked.\n---\n",
    "brackets": "---\nname: NAME\ndescription: About.\nargument-hint: [a] [b]\n---\n",
    "wordy": f"---\nname: NAME\ndescription: {'x' * 1025}\n---\n",
    "lengthy": f"---\nname: NAME{'x' * 60}\ndescription: About.\n---\n",
    "nameless": "---\ndescription: About.\n---\n",
    "manual": "---\nname: NAME\ndescription: About.\ndisable-model-invocation: true\n---\n",
    "undescribed": "---\nname: NAME\n---\n",
}


@pytest.mark.parametrize("cli", CLIS)
def test_the_skills_that_are_refused_are_those_that_the_real_cli_drops(cli, tmp_path):
    adapter = ADAPTERS[cli]
    files = {
        f"{adapter.skills}/zz-{kind}/SKILL.md": text.replace("NAME", f"zz-{kind}") + "Body.\n"
        for kind, text in FRONT_MATTER.items()
    }
    with serving([Say("Done.")]) as server:
        job = make_job(tmp_path, agent_block(cli, server), files=files, git=False)
        conversation.converse(job)
    told = server.requests[0].text  # Gemini also lists every folder, as a line that ends in a slash
    offered = {kind for kind in FRONT_MATTER if re.search(rf"zz-{kind}(?!/\\n)", told)}
    rules, home = adapter.skill_rules, job.workspace.folder / adapter.skills
    accepted = {kind for kind in FRONT_MATTER if not (rules and rules.objection(home / f"zz-{kind}"))}
    assert offered == (accepted - {"manual"} if adapter.hides_manual_skills else accepted)


@pytest.mark.parametrize("cli", CLIS)
def test_a_server_of_the_workspaces_own_that_fails_is_an_error(cli, tmp_path):
    servers = json.dumps({"mcpServers": {"own": {"command": "no-such-server", "args": []}}})
    files = {
        ".mcp.json": servers,
        ".gemini/settings.json": servers,
        "opencode.json": json.dumps({"mcp": {"own": {"type": "local", "command": ["no-such-server"]}}}),
        ".codex/config.toml": '[mcp_servers.own]\ncommand = "no-such-server"\n',
    }
    with serving([Say("Done.")]) as server, pytest.raises(AgentError, match='server "own" did not start'):
        conversation.converse(make_job(tmp_path, agent_block(cli, server), files=files))


def test_claude_asks_for_the_model_that_is_named_and_says_what_failed(tmp_path):
    pasted = {"type": "stdio", "command": installed("mcp-server-everything")}
    script = [
        Call("mcp__tools__echo"),
        Call("Skill", {"skill": "folder"}),
        Call("Skill", {"skill": "no"}),
        Say("Done."),
    ]
    with serving(script) as server:
        agent = merged(
            agent_block("claude", server), {"model": "claude-opus-4-1", "mcpServers": {"tools": pasted}}
        )
        job = make_job(tmp_path, agent, files={".claude/skills/folder/SKILL.md": SKILL})
        done = conversation.converse(job).conversation
        with pytest.raises(AgentError, match=r"plug-in .* did not load"):
            conversation.converse(make_job(tmp_path, agent | {"options": {"pluginDir": "gone"}}))
    assert done.model == server.requests[0].model == "claude-opus-4-1"
    assert (done.failed_calls["tools/echo"], done.skills_opened, done.skill_folders) == (
        1,
        ["tidy"],
        ["folder"],
    )


def test_a_pasted_server_gets_its_defaults_under_any_cli(tmp_path):
    pasted = {"command": "${RUNNER:-npx}", "args": ["${HOME:-none}"], "env": {"LEVEL": "${LEVEL:-low}"}}
    job = make_job(tmp_path, {"type": "codex", "mcpServers": {"a": pasted}}, git=False)
    server = filled(job, "").mcp_servers["a"]
    assert (server.command, server.args, server.env) == ("npx", [job.env["HOME"]], {"LEVEL": "low"})


def test_an_unknown_model_halts_its_variant_at_once(project):
    result = {"type": "result", "is_error": True, "api_error_status": 404, "result": "Nobody of that name."}
    project.write("bin/cli", f"#!/bin/sh\necho '{json.dumps(result)}'; exit 1").chmod(0o755)
    variants = [{"name": "a"}, {"name": "b", "agent": {"type": "claude", "cmd": "bin/cli", "model": "x"}}]
    project.benchmark(variants=variants, options={"runCount": 3, "parallel": 1})
    project.run(code=1)
    assert project.column("status") == [*["completed"] * 3, "error", "pending", "pending"]


def obstacles(project, cli, given, *, baseline=(), **task):
    agent = {"type": cli, "cmd": "true"}
    variants = [
        {"name": "plain", "agent": agent, **dict(baseline)},
        {"name": "tried", "agent": agent | given},
    ]
    benchmark = {"variants": variants, "tasks": [{"name": "t", "query": "Go.", **task}]}
    return "\n".join(api.plan(benchmark, folder=project.folder).obstacles)


def test_what_would_be_dropped_cut_or_overridden_is_known_before_any_run(project):
    write(project.folder, {"tidy/SKILL.md": "Tidy it.", "long.md": "x" * 40_000, "short.md": "Be brief."})
    assert "front matter" in obstacles(project, "codex", {"skills": ["tidy"]})
    assert obstacles(project, "claude", {"skills": ["tidy"]}) == ""
    write(project.folder, {"hand/SKILL.md": FRONT_MATTER["manual"]})
    assert "disable-model-invocation" in obstacles(project, "claude", {"skills": ["hand"]})
    assert obstacles(project, "claude", {"skills": ["hand"]}, query="/hand Go.") == ""
    assert "first 32,768" in obstacles(project, "codex", {"instructions": "long.md"})
    assert (
        obstacles(project, "codex", {"instructions": "long.md", "config": {"project_doc_max_bytes": 50_000}})
        == ""
    )
    override = {"files": {"AGENTS.override.md": "Other."}}
    assert "AGENTS.override.md" in obstacles(project, "codex", {"instructions": "short.md"}, setup=override)
    assert "no plug-in" in obstacles(project, "claude", {"options": {"pluginDir": "tidy"}})
    assert obstacles(project, "claude", {"options": {"pluginDir": "{benchmarkDir}/tidy"}}) == ""
    assert (
        obstacles(project, "claude", {"options": {"pluginDir": "in"}}, setup={"copy": {"in": "tidy"}}) == ""
    )


def test_a_baseline_that_has_what_is_under_test_is_refused(project):
    write(project.folder, {".claude/skills/tidy/SKILL.md": SKILL, "AGENTS.md": "Be brief."})
    project.commit()
    repo, skill = {"path": ".", "ref": "main"}, {"skills": [".claude/skills/tidy"]}
    for cli, given in (("claude", skill), ("copilot", skill), ("claude", {"instructions": "AGENTS.md"})):
        assert re.search(r'baseline "plain" has it too', obstacles(project, cli, given, repo=repo))
    assert obstacles(project, "claude", skill, repo=repo, baseline={"setup": {"remove": [".claude"]}}) == ""
    assert obstacles(project, "codex", skill, repo=repo) == ""  # it does not look there
    write(project.folder, {".claude/skills/tidy/SKILL.md": f"{SKILL}Twice.\n"})
    assert obstacles(project, "claude", skill, repo=repo) == ""


def test_run_refuses_before_any_agent_starts(project):
    project.write("rules.md", "Be brief.")
    variants = [{"name": "a"}, {"name": "b", "agent": {"instructions": "rules.md"}}]
    project.benchmark(variants=variants, defaults={"setup": {"copy": {"AGENTS.md": "rules.md"}}})
    assert project.run(code=2) == 0
    assert re.search(r"b\.bench\.yaml:\d+.*has it too", project.output)


def test_the_report_names_what_served_what_failed_and_every_skill_opened():
    def variant(name, asked, skills, **run):
        done = Conversation(status="completed", seconds=1, usage=Usage(tokens=Tokens()), **run)
        fields = receipt.received(asked, skills, [done])
        return VariantSummary.model_construct(
            name=name, agent="gemini", runs=1, mcp_calls=done.tool_calls, **fields
        )

    calls = {"index/find": 3}
    old = variant("old", "gemini-3.5-flash", {}, model="gemini-3.8-flash", skills_opened=["tidy"])
    new = variant(
        "new",
        "gemini-3.8-flash",
        {"tidy": "folder"},
        model="gemini-3.8-flash",
        skills_opened=["folder"],
        tool_calls=calls,
        failed_calls=calls,
    )
    dated = variant("dated", "claude-haiku-4-5", {}, model="claude-haiku-4-5-20251001")
    assert (old.model, old.skills_opened, new.skills_opened) == ("gemini-3.8-flash", {"tidy": 1}, {"tidy": 1})
    assert [remark.text for remark in receipt.remarks([old, new, dated])] == [
        "old and new name different models, but gemini-3.8-flash served both.",
        "old asked for gemini-3.5-flash, and was served by gemini-3.8-flash.",
        "new: 3 of 3 calls to its server index failed.",
    ]


@pytest.mark.parametrize("key", ["instructions", "skills"])
def test_text_that_was_saved_as_utf_16_is_refused(project, key):
    project.write("tidy/SKILL.md", "").write_text(SKILL, "utf-16")
    agent = {"type": "claude", key: "tidy" if key == "skills" else "tidy/SKILL.md"}
    project.write("b.bench.yaml", json.dumps({"variants": [{"name": "a", "query": "Go.", "agent": agent}]}))
    assert '"tidy/SKILL.md" is not UTF-8 text' in project.cli("run", "b", code=2)
