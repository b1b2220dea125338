import json

import pytest
from fake_results import results, run
from model_server import Say
from project import BIN
from real_clis import agent_block, environment, serving

from loopscore.ablation.findings import findings
from loopscore.ablation.parts import Part
from loopscore.stats.mixes import mixes
from loopscore.text import fingerprint

INSTRUCTIONS = """\
# Testing
Say MAGIC.
# History
VERBOSE words.
# Safety
Delete nothing.
# Manners
Be nice. @style.md
"""
QUERY = """\
grep -qs MAGIC AGENTS.md && touch out.txt
grep -qs TIDY style.md && echo tidied
grep -qs VERBOSE AGENTS.md && n=3 || n=1
echo "{\\"input\\": ${n}000000}" > $AGENT_USAGE_FILE
"""


@pytest.fixture
def ablated(project):
    project.write("AGENTS.md", INSTRUCTIONS)
    project.write("style.md", "Be TIDY.\n")
    measure = [
        {"type": "shell", "command": "test -f out.txt"},
        {"type": "rule", "name": "tidies", "said": "tidied"},
        {"type": "rule", "name": "is polite", "said": "rude", "never": True, "part": "Manners"},
        {"type": "rule", "name": "is never known", "ran": "pytest"},
    ]
    project.benchmark(
        QUERY,
        agent={"instructions": "AGENTS.md", "costPerMillionTokens": 1},
        options={"margin": 0.6},
        measure=measure,
        tasks=[{"name": "x"}, {"name": "y"}],
    )
    return project


def test_ablation_keeps_what_helps_cuts_what_only_costs_and_pays_for_nothing_twice(ablated):
    shown = ablated.cli("ablate", "b", "--plan")
    assert "a has 5 parts" in shown and "48 to run" in shown
    assert ablated.starts() == 0

    ablated.cli("ablate", "b", "--max-cost", "12", code=1)
    capped = json.loads((ablated.results / "ablation.json").read_text())
    assert 0 < capped["spentNow"]["agents"]["dollars"] <= 12
    assert {part["advice"] for part in capped["parts"]} == {"unknown"}

    ablated.cli("ablate", "b")
    found = json.loads((ablated.results / "ablation.json").read_text())
    assert {part["name"]: part["advice"] for part in found["parts"]} == {
        "Testing": "keep",
        "History": "cut",
        "Safety": "unknown",
        "Manners": "cut",
        "style.md": "keep",
    }
    effects = {(part["name"], e["metric"]): e for part in found["parts"] for e in part["effects"]}
    assert [effects[key]["difference"] for key in (("Testing", "overall"), ("History", "cost"))] == [1, 2]
    assert effects["style.md", "rule:tidies"]["verdict"] == "better"
    assert found["trimmed"]["verdict"] in ("noWorse", "equivalent")
    trimmed = (ablated.results / found["trimmed"]["instructions"]).read_text()
    assert trimmed == "# Testing\nSay MAGIC.\n# Safety\nDelete nothing.\n@style.md\n\n"
    assert (ablated.folder / "AGENTS.md").read_text() == INSTRUCTIONS

    paid = ablated.starts()
    assert paid <= 48 + 2 * 2 * 12
    ablated.cli("ablate", "b")
    assert ablated.starts() == paid
    ablated.write("AGENTS.md", INSTRUCTIONS.replace("Delete nothing", "Remove nothing"))
    assert "24 to run, for about $" in ablated.cli("ablate", "b", "--plan")


def test_ablation_refuses_what_it_cannot_study(project):
    project.benchmark()
    assert 'variant "a" has no parts' in project.cli("ablate", "b", code=2)
    assert 'did you mean "a"?' in project.cli("ablate", "b", "--variant", "aa", code=2)


def test_a_fault_that_the_mixes_share_stops_the_ablation_early(ablated):
    ablated.benchmark("exit 1", agent={"instructions": "AGENTS.md"})
    assert "24 runs did not finish" in ablated.cli("ablate", "b", code=1)
    assert ablated.starts() == 6


def test_a_skill_that_the_task_has_too_cannot_be_left_out(project):
    project.write("terse/SKILL.md", "---\nname: terse\ndescription: Short.\n---\nBe terse.\n")
    tasks = [{"name": "t", "setup": {"copy": {".agents/skills/terse": "terse"}}}]
    project.benchmark(agent={"skills": ["terse"]}, tasks=tasks)
    assert "has it too" in project.cli("ablate", "b", code=2)
    assert project.starts() == 0


def test_a_real_cli_sends_the_model_just_the_parts_of_its_mix(project):
    words = ("MAGIC", "VERBOSE", "Delete nothing", "Be nice", "TIDY")
    seen = set()

    def script(request):
        seen.add(tuple(word in request.text for word in words))
        return Say("done")

    env = environment(project.root / "home")
    project.env |= env | {"PATH": f"{BIN}:{env['PATH']}"}
    project.write("AGENTS.md", INSTRUCTIONS)
    project.write("style.md", "Be TIDY.\n")
    with serving(script) as server:
        agent = agent_block("claude", server) | {"instructions": "AGENTS.md"}
        variants, measure = (
            [{"name": "a", "query": "go", "agent": agent}],
            [{"type": "shell", "command": "true"}],
        )
        project.write("b.bench.json", json.dumps({"variants": variants, "measure": measure}))
        project.cli("ablate", "b", "--runs", "2")
    dealt = {tuple(mix) for mix in mixes(f"{fingerprint([])} 1", len(words), 2)}
    assert len(dealt) == 2 and seen - {(False,) * 5} == dealt - {(False,) * 5}


def test_a_part_that_lowers_overall_is_said_to():
    dealt = mixes("seed", 2, 48)
    runs = [(run("a", "t", n, float(not mix[0])), mix) for n, mix in enumerate(dealt, 1)]
    parts = [Part(name, "section", 1, name) for name in ("Harmful", "Idle")]
    harmful, idle = findings(results([each for each, _ in runs]), parts, runs, 0.1)
    assert (harmful.advice, harmful.reason[:24]) == ("unknown", "Overall is lower with it")
    assert idle.reason.endswith("raise --runs")
