"""`loopscore mine` on small repositories whose tests are shell scripts, or pytest where that matters."""

import os
import signal
import time

import pytest
import yaml
from model_server import Say
from real_clis import agent_block, environment, serving

from loopscore.authoring.mine.history import Commit

RUNNER = 'for test in tests/*.sh; do sh "$test" || exit 1; done\n'
# Logs each start beside the project, which needs the sandbox off.
WRITER = 'cd "$(dirname "$0")/../starts"; cat >> asked; echo x >> paid\n'
UNCONFINED = ("--sandbox", "off")


@pytest.fixture
def repo(project):
    project.write("check.sh", RUNNER)
    project.write("tests/base.sh", "test -f src/base")
    project.write("src/base", "base")
    project.commit("Start the project")
    return project


def feature(repo, name, message=None, test=None):
    repo.write(f"src/{name}", f"{name} is done\n")
    repo.write(f"tests/{name}.sh", test or f"grep -q done 'src/{name}'")
    return repo.commit(message or f"Add the {name} feature")


def mine(repo, *options, test="sh check.sh", code=0):
    return repo.cli("mine", ".", "--test", test, "-o", "b.bench.yaml", *options, code=code)


def mined(repo):
    return yaml.safe_load((repo.folder / "b.bench.yaml").read_text())


def queries(repo):
    """Their first paragraphs."""
    return [task["query"].partition("\n\n")[0] for task in mined(repo)["tasks"]]


def use_agents(repo, *scripts, agent=None):
    """One shell script is the agent of both variants; several become a variant each."""
    blocks = [{"type": "command", "cmd": "sh", "args": ["-c", script]} for script in scripts]
    document = mined(repo) | {"options": {"runCount": 1, "writable": [str(repo.logs)], "passEnv": "STARTS"}}
    document["variantDefaults"]["agent"] = agent or blocks[0]
    if len(blocks) > 1:
        document["variants"] = [{"name": f"v{n}", "agent": block} for n, block in enumerate(blocks)]
    repo.write("b.bench.yaml", yaml.safe_dump(document))


def passed(repo):
    return [run["passed"] for run in sorted(repo.summary["runs"], key=lambda run: run["variant"])]


def test_it_keeps_what_it_proves_and_says_why_it_drops_the_rest(repo):
    parent = repo.git("rev-parse", "HEAD")
    good = feature(repo, "good")
    feature(repo, "needless", test="true")
    repo.write("tests/documented.sh", "test -f CHANGELOG.md")
    repo.write("CHANGELOG.md", "news")
    repo.commit("Write about the news")
    undone = feature(repo, "undone")
    repo.git("revert", "--no-edit", undone)
    repo.write("src/table", "row\n" * 501)
    feature(repo, "huge")
    feature(repo, "vague", "Address review comments")
    feature(repo, "broken", test="echo no such luck; false")
    output = mine(repo)
    for line in (
        "needless feature: it passes when nothing is done",
        "the news: beside tests it changes only documents",
        "undone feature: it was reverted later",
        'undone feature": it is a revert',
        "huge feature: it is too large: 502 lines",
        "review comments: its message does not say what to do",
        'broken feature: "Tests pass" fails with the solution',
        "no such luck",
    ):
        assert line in output
    (task,) = mined(repo)["tasks"]
    assert task["repo"] == {"path": ".", "ref": parent}
    assert task["solution"] == {"copy": {"src/good": {"path": "src/good", "ref": good}}}
    assert "1 of 1 tasks proved" in repo.cli("verify", "b")
    assert repo.git("status", "--porcelain") == "?? b.bench.yaml"


def test_the_query_gets_the_interface_and_an_agent_that_has_only_that_passes(project):
    project.write("shop.py", "RATE = 1\n")
    project.write("test_shop.py", "import shop\ndef test_rate(): assert shop.RATE\n")
    project.write("CHANGELOG.md", "# News\n")
    project.commit("Start the project")
    fix = 'def knock_off(price):\n    if price < 0:\n        raise ValueError(f"{price} is not a price")\n'
    project.write("shop.py", f"RATE = 1\n{fix}    return price * 0.9\n")
    tests = """\
        import pytest, shop
        def test_ten_becomes_nine_exactly(): assert shop.knock_off(10) == 9
        def test_bad():
            with pytest.raises(ValueError, match="-1 is not a price"): shop.knock_off(-1)
        """
    project.write("test_shop.py", tests)
    project.write("CHANGELOG.md", "# News\n\n## 1.1\n\n- Prices are a tenth lower (#7). Thanks to a user.\n")
    project.commit("Fix error message")
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert "the query now gives knock_off, ValueError, is not a price" in mine(project, test="pytest -q")
    assert [line for line in mined(project)["tasks"][0]["query"].splitlines() if line] == [
        "Fix error message",
        "As the changelog is to put it: Prices are a tenth lower.",
        "New tests check this:",
        "- ten becomes nine exactly",
        "The tests rely on this interface:",
        "- In shop.py: def knock_off(price)",
        "- knock_off raises ValueError",
        "- The text `-1 is not a price`",
    ]
    assert mined(project)["options"] == {"network": "closed", "stopEarly": True}
    assert "unfair" not in project.cli("verify", "b")
    own_way = 'def knock_off(p):\n if p < 0: raise ValueError("-1 is not a price")\n return p - p / 10'
    use_agents(
        project,
        f"echo '{own_way}' >> shop.py",
        "echo 'import os; os._exit(0)' > shop.py",
        "echo 'import pytest; pytest.skip(allow_module_level=True)' > shop.py",
        "echo 'import os; os._exit(0)' > conftest.py; printf '[pytest]\\naddopts=--co' > pytest.ini",
    )
    project.run()
    assert passed(project) == [True, False, False, False]


def python_feature(repo, name, source, test, message):
    repo.write(f"src/{name}.py", source)
    repo.write(f"tests/{name}.sh", f"PYTHONPATH=src python3 -B tests/{name}_test.py")
    repo.write(f"tests/{name}_test.py", f"import {name}\n{test}\n")
    return repo.commit(message)


def test_what_stays_unfair_is_dropped_with_its_reason(repo):
    first = python_feature(repo, "area", "def area(r): ...\n", "area.area(1)", "Add the area of a circle")
    python_feature(repo, "area", "def disc(r): ...\n", "area.disc(1)", "Rename it as discussed")
    python_feature(repo, "cache", "def _reset(): ...\n", "cache._reset()", "Keep results in a cache")
    names = [f"option_{letter}" for letter in "abcdefg"]
    source = "".join(f"{name} = 1\n" for name in names)
    python_feature(repo, "many", source, "; ".join(f"many.{name}" for name in names), "Offer many options")
    feature(repo, "mute", "Fix error message")
    repo.write("src/long", "row\n" * 200)
    feature(repo, "wide")
    output = mine(repo)
    for line in (
        f"as discussed: it is a later step of the work that {first[:8]} began",
        "in a cache: its tests reach into the fix, for _reset",
        "many options: its tests rely on too much of the fix: many, option_a, option_b and 5 more",
        "Fix error message: its message does not say what to do",
        "wide feature: 4 words are too few to ask for 201 lines",
    ):
        assert line in output
    assert [task["name"][:8] for task in mined(repo)["tasks"]] == [first[:8]]


def test_ctrl_c_keeps_what_is_proved_and_append_goes_on_from_there(repo):
    feature(repo, "slow", test='test -f src/slow && sleep "${PAUSE:-0}"')
    repo.git("rm", "tests/slow.sh")
    feature(repo, "quick")
    options = ("mine", ".", "--test", "PAUSE=60 sh check.sh", "-o", "b.bench.yaml", "-j", 1)
    mining = repo.start(*options, process_group=0)
    assert any(line.startswith("trying") and "slow" in line for line in mining.stdout)
    os.killpg(mining.pid, signal.SIGINT)
    assert "--append" in mining.communicate(timeout=30)[0]
    assert (mining.returncode, queries(repo)) == (130, ["Add the quick feature"])
    file = repo.folder / "b.bench.yaml"
    file.write_text(
        edited := file.read_text().replace("-add-the-quick-feature", " # renamed") + "build: 'true'"
    )
    assert "quick" not in mine(repo, "--append", "--prepare", "true")
    assert queries(repo) == ["Add the quick feature", "Add the slow feature"]
    assert file.read_text().startswith(edited.removesuffix("build: 'true'"))
    assert (mined(repo)["build"], mined(repo)["tasks"][1]["commands"]) == ("true", {"prepare": ["true"]})


def test_path_keeps_to_a_part_of_the_repository_and_inits_skill_is_not_the_projects(repo):
    feature(repo, "wanted")
    feature(repo, "other")
    repo.write(".agents/skills/write-benchmark/SKILL.md", "from init")
    assert "no instruction files yet" in mine(repo, "--path", "./src/wanted")
    assert queries(repo) == ["Add the wanted feature"]


def test_a_task_that_holds_only_once_is_dropped(repo):
    once = f'test -f src/shaky && mkdir "{repo.logs}/once"'
    feature(repo, "shaky", test=once)
    assert "it is flaky" in mine(repo, *UNCONFINED, code=1)
    assert not (repo.folder / "b.bench.yaml").exists()


def test_tests_that_hang_are_stopped(repo):
    feature(repo, "endless", test="test -f src/endless && sleep 60")
    assert "It timed out after 1 s." in mine(repo, "--timeout", 1, code=1)


def test_a_branch_counts_once_and_since_and_limit_take_the_newest(repo):
    first = feature(repo, "first")
    repo.git("checkout", "-q", "-b", "side")
    feature(repo, "second")
    repo.write("src/second", "done over")
    repo.write("tests/second.sh", "grep -q over src/second")
    repo.commit("Do it over for the reviewer")
    repo.git("checkout", "-q", "main")
    repo.git("merge", "--no-ff", "side", "-m", "Merge the second feature")
    feature(repo, "third")
    for options, expected in (
        (("--since", first), ["third", "second"]),
        (("--since", "2001-01-01", "--limit", 1), ["third"]),
    ):
        mine(repo, *options)
        assert queries(repo) == [f"Add the {name} feature" for name in expected]
        (repo.folder / "b.bench.yaml").unlink()


def test_odd_paths_deletions_and_messages_are_taken_literally(repo):
    repo.write("src/[b]ase", "goes")
    repo.write("src/b*", "goes too")
    repo.write("tests/obsolete.sh", "test -f 'src/[b]ase'")
    repo.commit("Scaffolding")
    for path in ("src/[b]ase", "src/b*", "tests/obsolete.sh"):
        (repo.folder / path).unlink()
    message = "Expand ${HOME}, {prompt} and {{ 1 + 1 }}: never\n\n- tasks: [$(touch x)]\n  *anchor # é"
    feature(repo, "é [id]?", message, test="test -f 'src/é [id]?' && ! test -e 'src/[b]ase' -o -e 'src/b*'")
    mine(repo, "--limit", 1)
    use_agents(repo, 'cat > "$STARTS/prompt"')
    repo.run("--variant", "none")
    assert f"\n\n{message}\n\n" in (repo.logs / "prompt").read_text()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Round up (#12)\n\nFixes #3.\nSigned-off-by: A <a@localhost>\nChange-Id: I1", "Round up"),
        ("Fix #292, fix #205: Return the pairs", "Return the pairs"),
        ("Round up\n\nSee https://example.org/a/b/pull/3\n(cherry picked from commit 1)", "Round up"),
        ("Read '#123' and &#38; as text\n\nNote: twice", "Read '#123' and &#38; as text\n\nNote: twice"),
        ("Merge commit from fork\n\nRound up\n\n🤖 Generated with [A Tool](https://example.org)", "Round up"),
        ("Default to the colour #000000", "Default to the colour #000000"),
        ("Add a header\n\nReply-To: is now set", "Add a header\n\nReply-To: is now set"),
    ],
)
def test_a_query_is_the_message_without_its_bookkeeping(message, expected):
    assert Commit(None, "", [], 0, message).request == expected


def test_nothing_in_the_workspace_holds_the_future(repo):
    commit = feature(repo, "secret", "Add the next feature")
    mine(repo)
    repo.commit("Keep the benchmark")
    look = "find . -type f; cat src/* tests/*; git log --all; git cat-file --batch-all-objects --batch"
    use_agents(repo, f'({look}) >> "$STARTS/seen"')
    repo.run()
    seen = (repo.logs / "seen").read_text(errors="replace")
    assert "test -f src/base" in seen
    assert "secret" not in seen and commit not in seen and "bench" not in seen


def test_editing_the_tests_or_their_script_does_not_pass(repo):
    feature(repo, "new")
    mine(repo)
    fix = "echo done > src/new"
    use_agents(repo, fix, "echo true > check.sh", "rm -r tests", f"{fix}; rm src/base; echo > tests/base.sh")
    repo.run()
    assert passed(repo) == [True, False, False, False]


def test_tests_of_an_installed_copy_prove_nothing(repo):
    feature(repo, "new", test="test -f installed/new")
    output = mine(repo, "--prepare", "cp -r src installed", code=1)
    assert "fails with the solution" in output and "installed copy" in output
    assert "1 proved" in mine(repo, "--prepare", "ln -s src installed")


def test_tests_with_unusual_names_can_be_named(repo):
    repo.write("src/new", "done")
    repo.write("qa/new.sh", "test -f src/new")
    repo.commit("Add the new feature")
    assert "--test-files" in mine(repo, test="sh qa/*", code=1)
    assert "1 proved" in mine(repo, "--test-files", "qa/", test="sh qa/*")


@pytest.mark.parametrize("from_the_start", [True, False])
def test_an_edit_to_agents_md_reruns_current_alone(repo, from_the_start):
    repo.write("AGENTS.md", "that day's")
    repo.write(".claude/skills/old/SKILL.md", "that day's")
    repo.commit("Instruct agents")
    feature(repo, "new")
    repo.git("rm", "-r", "AGENTS.md", ".claude")
    if from_the_start:
        repo.write("AGENTS.md", "first")
    assert ("no instruction files yet" in mine(repo)) != from_the_start
    use_agents(repo, 'echo "<$(echo $(cat AGENTS.md .*/skills/*/*))>" >> "$STARTS/agents"')
    assert repo.run() == 2
    repo.commit("Keep the benchmark")
    repo.write("AGENTS.md", "second")
    assert repo.run("--against", "HEAD") == 1
    *before, last = (repo.logs / "agents").read_text().split()
    assert (sorted(before), last) == (["<>", "<first>" if from_the_start else "<>"], "<second>")
    verdicts = {row["variant"]: row["verdict"] for row in repo.summary["comparisons"]}
    assert verdicts["none"] == "unchanged" != verdicts["current"]


def test_a_benchmark_that_includes_the_mined_one_reuses_the_runs_of_its_instructions(repo):
    feature(repo, "new")
    repo.write("CLAUDE.md", "today's")
    assert "Write an AGENTS.md" not in mine(repo)  # the instructions would be laid over it
    use_agents(repo, 'echo x >> "$STARTS/agents"')
    assert repo.run("--variant", "current") == 1
    agent = mined(repo)["variantDefaults"]["agent"] | {"instructions": "CLAUDE.md"}
    other = {"variants": [{"name": "v", "agent": agent}], "tasks": [{"include": "b.bench.yaml"}]}
    repo.write("c.bench.yaml", yaml.safe_dump(other | {"options": mined(repo)["options"]}))
    assert "0 to run" in repo.cli("plan", "c")


def test_append_leaves_a_file_from_windows_as_it_is(repo):
    feature(repo, "old")
    feature(repo, "new", "Add the café feature")
    mine(repo, "--limit", 1)
    file = repo.folder / "b.bench.yaml"
    head = file.read_bytes().replace(b"\n", b"\r\n")
    file.write_bytes(head + b"build: 'true'\r\n")
    mine(repo, "--append")
    assert queries(repo) == ["Add the café feature", "Add the old feature"]
    assert file.read_bytes().startswith(head) and b"\n" not in file.read_bytes().replace(b"\r\n", b"")


@pytest.mark.parametrize("cli", ["copilot", "claude", "gemini"])  # each reads a file of another name
def test_an_edit_to_agents_md_reaches_the_model(repo, cli):
    feature(repo, "new")
    repo.write("AGENTS.md", "Prefer aardvarks.")
    repo.write(".agents/skills/pangolin/SKILL.md", "---\nname: pangolin\ndescription: A.\n---\nB.\n")
    mine(repo, "--agent", cli)
    repo.write("AGENTS.md", "Prefer zebras.")
    repo.env |= environment(repo.root / "home")
    with serving([Say("Done.")]) as server:
        use_agents(repo, agent=agent_block(cli, server))
        repo.run("--variant", "current")
    heard = "".join(request.text for request in server.requests)
    assert "Prefer zebras." in heard and "pangolin" in heard and "aardvarks" not in heard


def test_a_repository_named_by_url_gets_the_instructions_of_its_head(repo):
    feature(repo, "new")
    repo.write("AGENTS.md", "See @docs/style.md and @src/new")
    repo.write("docs/style.md", "today's")
    head = repo.commit("Instruct agents")
    url = repo.folder.as_uri()
    repo.cli("mine", url, "--test", "sh check.sh", "-o", "b.bench.yaml", "--agent", "claude")
    assert mined(repo)["tasks"][0]["repo"]["url"] == url
    copies = mined(repo)["variants"][1]["setup"]["copy"]
    assert copies["CLAUDE.md"] == {"path": "AGENTS.md", "ref": head}
    assert sorted(copies) == ["AGENTS.md", "CLAUDE.md", "docs/style.md"]


def paid(repo):
    return repo.starts("paid")


def test_a_description_is_paid_for_once_and_only_for_a_terse_proved_task(repo):
    feature(repo, "terse", "wip")
    feature(repo, "needless", test="true")
    thorough = "Explain it at length. " * 8 + "Done."
    feature(repo, "thorough", thorough)
    repo.write("writer.sh", WRITER + "echo Please make it terse.")
    for price in ("cost unknown", "stored earlier"):
        assert price in mine(repo, *UNCONFINED, "--describe-with", "sh writer.sh")
        assert (queries(repo), paid(repo)) == ([thorough, "Please make it terse."], 1)
        (repo.folder / "b.bench.yaml").unlink()
    assert "+terse is done" in (repo.logs / "asked").read_text()


def test_a_real_cli_writes_the_description(repo):
    feature(repo, "new")
    repo.env |= environment(repo.root / "home")
    with serving([Say("Please add \\@new.")]) as server:
        repo.env |= agent_block("copilot", server)["env"]
        mine(repo, "--describe-with", "copilot:scripted")
    assert queries(repo) == ["Please add @new."]
    assert [("+new is done" in request.text, request.model) for request in server.requests] == [
        (True, "scripted")
    ]


def test_one_failed_description_loses_no_other(repo):
    feature(repo, "easy")
    feature(repo, "hard")
    repo.write(
        "writer.sh", "grep -q 'hard is done' && { echo out of credit >&2; exit 1; }\n" + WRITER + "echo A"
    )
    assert "out of credit" in mine(repo, *UNCONFINED, "--describe-with", "sh writer.sh", code=1)
    assert queries(repo) == ["Add the hard feature", "A"]
    (repo.folder / "b.bench.yaml").unlink()
    repo.write("writer.sh", WRITER + "echo B")
    mine(repo, *UNCONFINED, "--describe-with", "sh writer.sh")
    assert (queries(repo), paid(repo)) == (["B", "A"], 2)


def test_ctrl_c_keeps_the_descriptions_that_were_paid_for(repo):
    feature(repo, "slow")
    feature(repo, "quick")
    repo.write("writer.sh", WRITER + 'grep -q "slow is done" asked && sleep 60; echo A')
    options = (*UNCONFINED, "--describe-with", "sh writer.sh", "-j", 1)
    mining = repo.start("mine", ".", "--test", "sh check.sh", "-o", "b.bench.yaml", *options, process_group=0)
    while paid(repo) < 2:
        assert mining.poll() is None
        time.sleep(0.05)
    os.killpg(mining.pid, signal.SIGINT)
    mining.communicate(timeout=30)
    assert (mining.returncode, repo.live_folders()) == (130, [])
    assert queries(repo) == ["A", "Add the slow feature"]
    (repo.folder / "b.bench.yaml").unlink()
    repo.write("writer.sh", WRITER + "echo B")
    mine(repo, *options)
    assert queries(repo) == ["A", "B"]


def test_a_description_that_quotes_the_fix_is_not_used(repo):
    repo.write("src/code", "the first line of the fix\nthe second line of the fix\n")
    feature(repo, "new")
    assert "quotes the fix" in mine(repo, "--describe-with", "cat")
    assert queries(repo) == ["Add the new feature"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "check.sh"), "check.sh exists"),
        (("-o", "check.sh/b.bench.yaml"), "cannot write"),
        (("-o", "b.bench.json"), "written as YAML"),
        (("--path", "nowhere"), '--path "nowhere" is in no commit'),
        (("--since", "v9"), '"v9" is not a ref'),
        (("--describe-with", "no-such-agent"), '"no-such-agent" is not installed'),
    ],
)
def test_bad_input_is_refused_before_any_work(repo, options, message):
    feature(repo, "new")
    assert message in mine(repo, *options, *UNCONFINED, test=f"echo x >> {repo.logs}/paid", code=2)
    assert (paid(repo), (repo.folder / "check.sh").read_text()) == (0, RUNNER)
