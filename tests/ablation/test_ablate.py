import json

import pytest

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
