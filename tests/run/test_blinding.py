"""What a judge sees is the same whichever variant did the same work."""

import json

VERDICT = json.dumps({"criteria": [{"score": 1, "reason": "fine"}]})
JUDGE = f"""
    {{ cat; find . | sort; grep -r . . | sort; }} > "$(mktemp "$STARTS/seen-XXXXXX")"
    echo '{VERDICT}'
"""


def seen_by_judges(project, variants, **judge):
    agent = {"type": "command", "cmd": "sh", "args": ["-c", JUDGE], **judge}
    files = {"config.txt": "of the task", "docs/old.txt": "of the task", "requirements.md": "Be polite."}
    task = {"name": "t", "query": "echo work > out.txt", "setup": {"files": files}}
    measure = [{"type": "judge", "agent": agent}]
    project.benchmark(None, variants=variants, tasks=[task], measure=measure, options={"runCount": 1})
    project.run()
    return [path.read_text() for path in project.logs.glob("seen-*")]


def test_nothing_that_only_one_variant_has_reaches_the_judge(project):
    project.write("kit/hints/a.txt", "giveaway")
    project.write("kit/config.txt", "giveaway")
    commands = {key: [f"mkdir {key}; echo giveaway > {key}/x"] for key in ("prepare", "before", "after")}
    variants = [
        {"name": "plain"},
        {"name": "talks", "query": ": giveaway", "followUps": [": giveaway"]},
        {"name": "copies", "setup": {"copy": {".": "kit"}}},
        {
            "name": "edits",
            "setup": {"remove": ["docs"], "files": {"requirements.md": "giveaway", "out": "giveaway"}},
        },
        {"name": "builds", "commands": commands},
    ]
    seen = seen_by_judges(project, variants)
    assert len(seen) == 5
    assert [text for text in seen if "giveaway" in text] == []
    listings = {text.partition("\n.\n")[2] for text in seen}
    assert len(listings) == 1 and "docs/old.txt:of the task" in listings.pop()


def test_a_judges_instructions_are_found_beside_the_benchmark(project):
    project.write("rubrics/strict.md", "Be strict.")
    (seen,) = seen_by_judges(project, [{"name": "a"}], instructions="rubrics/strict.md")
    assert "AGENTS.md:Be strict." in seen
    project.write("elsewhere/rubrics/strict.md", "Be lenient.")
    project.folder /= "elsewhere"
    project.cli("run", "../b.bench.yaml", "--fresh")
    assert not any("lenient" in path.read_text() for path in project.logs.glob("seen-*"))
