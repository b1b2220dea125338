from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore import api
from loopscore.ablation.parts import SetUp, sections
from loopscore.stats.mixes import mixes


def set_up(folder, files, **agent):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(errors="surrogateescape"))
    (folder / ".git").mkdir()
    block = {"type": "claude", "instructions": next(iter(files)), **agent}
    with api.opened({"variants": [{"name": "a", "query": "go", "agent": block}]}, folder=folder) as plan:
        return SetUp(plan.benchmark, plan.benchmark.variants[0].agent, plan.cases)


def test_only_real_headings_start_sections(tmp_path):
    text = (
        "---\ntitle: x\n---\nIntro\n\n# Title\n\n## Tests\n```sh\n# a comment\n```\n~~~\n## nor this\n~~~\n"
        "    # indented\n\n<!--\n# hidden\n-->\n> # quoted\n\nStyle\n-----\nTabs.\n## Tests\n#hashtag\n"
    )
    made = set_up(tmp_path, {"AGENTS.md": text})
    assert [part.name for part in made.parts] == ["(top)", "Tests", "Style", "Tests (2)"]
    assert made.write([], tmp_path / "out").read_text() == "---\ntitle: x\n---\n# Title\n\n"


def test_a_windows_file_with_a_stray_byte_is_written_back_as_it_was(tmp_path):
    made = set_up(tmp_path, {"AGENTS.md": "\ufeff# A\r\ncaf\udce9\r\n# B\r\nb"})
    assert [part.name for part in made.parts] == ["A", "B"]
    assert made.write(made.parts, tmp_path / "all").read_bytes() == (tmp_path / "AGENTS.md").read_bytes()
    assert made.write(made.parts[1:], tmp_path / "b").read_bytes() == b"\xef\xbb\xbf# B\r\nb"


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(
        st.sampled_from(["# a", "b", "===", "```", "\n", "\n", "\r\n", "\r", "\f", "\u2028", "- ", "> "])
    )
)
def test_sections_add_up_to_the_text(words):
    text = "".join(words)
    assert "".join(heading + body for _, heading, body in sections(text)) == text


def test_an_import_is_a_part_of_its_own_whatever_becomes_of_the_section_that_names_it(tmp_path):
    files = {
        "conf/CLAUDE.md": "@../AGENTS.md\n\n# Style\nFollow @style.md closely.\n",
        "conf/style.md": "Tabs.\n",
        "AGENTS.md": "# Build\nmake\n# Test\nmake test\n",
    }
    made = set_up(tmp_path, files)
    by_title = {part.title: part for part in made.parts}
    assert sorted(part.kind for part in made.parts) == ["import", "import", "import", "section"]
    file = made.write([by_title["(top)"], by_title["Test"]], tmp_path / "out")
    assert file.read_text() == "@./.imports/AGENTS.md\n\n@style.md\n\n"
    assert (file.parent / "style.md").read_text() == "Tabs.\n"
    assert (file.parent / ".imports/AGENTS.md").read_text() == "# Test\nmake test\n"


def test_skills_and_servers_are_parts(tmp_path):
    files = {"AGENTS.md": "Be brief.", "terse/SKILL.md": "---\nname: terse\ndescription: d\n---\nShort."}
    made = set_up(tmp_path, files, skills=["terse"], mcpServers={"index": {"command": "true"}})
    assert [(p.name, p.kind, p.tokens) for p in made.parts] == [
        ("(top)", "section", 3),
        ("terse", "skill", 11),
        ("index", "server", None),
    ]
    with_skill, with_server = (made.agent([part], tmp_path / part.name / "x") for part in made.parts[1:])
    assert (with_skill.skills, with_skill.mcp_servers) == (["terse"], {})
    assert (with_server.skills, list(with_server.mcp_servers)) == ([], ["index"])


@pytest.mark.parametrize(("parts", "runs"), [(2, 12), (11, 24), (12, 20), (23, 24), (30, 32)])
def test_any_two_parts_are_together_in_a_quarter_of_the_mixes(parts, runs):
    dealt = mixes("seed", parts, runs)
    assert {sum(mix[a] and mix[b] for mix in dealt) for a, b in combinations(range(parts), 2)} == {runs // 4}
    assert mixes("seed", parts, runs + 5)[:runs] == dealt != mixes("another", parts, runs)
