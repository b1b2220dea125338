import json
import re
import time

import pytest
from busy_results import busy_results
from github_server import BOT, PULL_REQUEST, REPOSITORY, TOKEN, GitHub
from markdown_it import MarkdownIt
from project import Project

from loopscore.errors import BadInput
from loopscore.github import checkout, comment, workflow
from loopscore.github.job import ActionInputs, ActionJob
from loopscore.results.summary import summarize
from loopscore.views.files import write_reports
from loopscore.views.templating import markdown

HOSTILE = "@octocat #1 </details><img src=x> [a](https://example.com) | `x`\n# big\n<!-- ::error::x"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ran"))
    variants = [{"name": "a"}, {"name": "b", "agent": {"args": ["-c", 'echo "$0" >&2; exit 1', HOSTILE]}}]
    project.benchmark(variants=variants)
    project.run(code=1)
    return project


@pytest.fixture
def github(tmp_path, monkeypatch):
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": PULL_REQUEST, "head": {"sha": "abc1234"}}}))
    with GitHub(tmp_path).serving() as server:
        server.env = {
            "GITHUB_API_URL": f"{server.url}/api/v3",
            "GITHUB_SERVER_URL": server.url,
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_STEP_SUMMARY": str(tmp_path / "job.md"),
            "GITHUB_TOKEN": TOKEN,
            "NO_PROXY": "127.0.0.1",
        }
        for name in ("GH_TOKEN", "GITHUB_GRAPHQL_URL", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


@pytest.fixture
def summary_file(ran, tmp_path):
    def write(**changes):
        folder = tmp_path / changes.get("benchmark", "b")
        folder.mkdir(exist_ok=True)
        (folder / "summary.json").write_text(json.dumps(ran.summary | changes))
        return folder / "summary.json"

    return write


def bodies(github):
    return [found["body"] for found in github.comments]


def test_the_command_posts_the_verdict_the_table_and_the_spend(ran, github, monkeypatch):
    monkeypatch.setattr(ran, "env", ran.env | github.env)
    assert "#issuecomment-1" in ran.cli("comment", "b")
    (body,) = bodies(github)
    for part in (
        "### b: withheld",
        "| Agent | Variant |",
        "2 runs scored (0 reused)",
        "<details>",
        "abc1234",
    ):
        assert part in body
    assert body in (github.folder / "job.md").read_text()


def test_the_comment_opens_with_the_decision_and_shows_its_grounds_unfolded(github, tmp_path):
    data = busy_results(tmp_path / "busy", reads=0)
    write_reports(data.store, summary := summarize(data))
    comment([tmp_path / "busy/summary.json"])
    unfolded = bodies(github)[0].partition("<details>")[0]
    parts = [
        *(markdown(summary.decision.reason), "unlikely to be luck", "> - big-model: 4 runs timed out"),
        *("| plain (baseline) |", "| runs the tests |", "| claimed success |", "Tasks that changed most"),
    ]
    assert sorted(parts, key=unfolded.index) == parts


def test_each_benchmark_keeps_one_comment_however_many_pages_there_are(github, summary_file):
    for number in range(250):
        github.add_comment("dev", f"remark {number}")
    assert comment([summary_file(), summary_file(benchmark="c")]) == 0
    assert comment([summary_file(benchmark="c", headline=["Second"])]) == 0
    assert ["Second" in body for body in bodies(github)[250:]] == [False, True]


@pytest.mark.parametrize("login", [BOT, "an-app[bot]", "owner-of-a-personal-token"])
def test_a_copy_of_the_comment_by_someone_else_is_never_edited(github, summary_file, login):
    github.login = "other[bot]"
    comment([summary_file()])
    (copied,) = bodies(github)
    github.add_comment(None, copied)  # a deleted account
    github.add_comment(login, f"> {copied}")
    github.login = login
    before = bodies(github)
    comment([summary_file(headline=["First"])])
    comment([summary_file(headline=["Second"])])
    assert bodies(github)[:-1] == before
    assert "Second" in bodies(github)[-1]


def test_an_agents_words_stay_text(github, ran):
    comment([ran.results / "summary.json"])
    html = MarkdownIt("commonmark").enable("table").render(bodies(github)[0])
    assert "octocat" in html
    assert not re.search(r"@octocat|#1\b|<img|<h1|https://example", html)
    assert html.count("</details>") == html.count("<details>")
    assert html.count("<!--") == 1


def test_a_long_comment_loses_detail_first(github, ran, summary_file):
    tasks = [ran.summary["tasks"][0] | {"name": f"任务-{number}"} for number in range(2000)]
    comment([summary_file(tasks=tasks)])
    (body,) = bodies(github)
    assert len(body.encode()) <= 60_000
    assert all(part in body for part in ("任务-0", "| command | b |", "octocat", "Shortened", "runs scored"))

    comment([summary_file(tasks=tasks, notes=["long " * 20_000])])
    (body,) = bodies(github)
    assert all(part in body for part in ("### b: withheld", "Shortened", "runs scored"))


@pytest.mark.parametrize("request_line", ["graphql", "GET .*/comments", "POST .*/comments"])
@pytest.mark.parametrize("took_effect", [False, True])
def test_a_server_error_is_retried_and_makes_no_second_comment(
    github, summary_file, waits, request_line, took_effect
):
    github.faults = [[request_line, 502, {}, took_effect]]
    assert comment([summary_file()]) == 0
    assert (len(github.comments), github.faults) == (1, [])


@pytest.mark.parametrize(("status", "header", "wait"), [(403, "after", 7), (403, "reset", 30), (429, "", 60)])
def test_a_rate_limit_is_waited_out(github, summary_file, waits, status, header, wait):
    reset = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + wait}
    headers = {"after": {"retry-after": wait}, "reset": reset}.get(header, {})
    github.faults = [["POST .*/comments", status, headers, False]]
    assert comment([summary_file()]) == 0
    assert len(github.comments) == 1
    assert waits == [pytest.approx(wait, rel=0.5)]


@pytest.mark.parametrize("fault", [(500, {}), (403, {"retry-after": 3600}), (401, {})])
def test_a_comment_that_cannot_be_posted_is_a_failure(github, summary_file, waits, capsys, fault):
    github.faults = [["POST .*/comments", *fault, False]] * 10
    assert comment([summary_file()]) == 1
    assert f"answered {fault[0]}" in capsys.readouterr().out
    assert sum(waits) < 60


def test_a_read_only_token_gives_a_warning_and_the_job_summary(github, summary_file, capsys):
    github.forbidden = "POST .*/comments"
    assert comment([summary_file()]) == 0
    assert capsys.readouterr().out.startswith("::warning::")
    assert "### b: withheld" in (github.folder / "job.md").read_text()


def test_outside_a_pull_request_there_is_only_the_job_summary(github, summary_file):
    (github.folder / "event.json").write_text("{}")
    assert comment([summary_file()]) == 0
    assert github.requests == []
    assert "### b: withheld" in (github.folder / "job.md").read_text()


def test_bad_input_is_refused_before_anything_is_posted(github, summary_file, project, monkeypatch):
    project.benchmark()
    with pytest.raises(BadInput, match="run the benchmark first"):
        comment([summary_file(), project.folder / "b.bench.yaml"])
    with pytest.raises(BadInput, match="is not a readable summary"):
        comment([summary_file(counts=None)])
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(BadInput, match="GITHUB_TOKEN is not set"):
        comment([summary_file()])
    assert github.requests == []


def test_text_in_the_log_is_no_command(capsys):
    workflow.say("::add-mask::x\n  ::error::y ##[error]z")
    assert not re.search(r"::|##\[", capsys.readouterr().out)
    workflow.annotate("error", "100%\r\n::error::y")
    assert capsys.readouterr().out == "::error::100%25%0A::error::y\n"


@pytest.mark.parametrize(
    "given", [{"max-cost": "nan"}, {"max-cost": "-1"}, {"shard": "4/3"}, {"fail-on": "bad"}, {"comment": "2"}]
)
def test_a_bad_input_of_the_action_is_named(given):
    with pytest.raises(BadInput, match=f'the input "{next(iter(given))}"'):
        ActionInputs.parse({"benchmarks": "b", **given})


@pytest.mark.parametrize(
    ("keys", "inputs", "expected"),
    [
        ({}, {}, True),
        ({}, {"sandbox": "off"}, False),
        ({}, {"shard": "merge"}, False),
        ({"options": {"sandbox": "off"}}, {}, False),
        ({"options": {"sandbox": "off"}}, {"sandbox": "required"}, True),
        ({"environment": {"type": "host"}}, {}, False),
        ({"tasks": [{"name": "a", "environment": {"type": "host"}}, {"name": "b"}]}, {}, True),
    ],
)
def test_bubblewrap_is_set_up_only_for_runs_that_use_it(project, keys, inputs, expected):
    project.benchmark(**keys)
    job = ActionJob.model_construct(
        inputs=ActionInputs(benchmarks="b", **inputs), files=[project.folder / "b.bench.yaml"]
    )
    assert job.needs_sandbox() == expected


def test_pull_request_target_is_refused(project):
    project.env["GITHUB_EVENT_NAME"] = "pull_request_target"
    output = project.cli("-m", "loopscore.github", "prepare", program="python", code=2)
    assert output.startswith("::error::pull_request_target would give")


def test_benchmarks_are_paths_names_or_globs_and_each_must_match(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name in ("benchmarks/a.bench.yaml", "x/y z/b.bench.json", "x/notes.md", "other/a.bench.yaml"):
        project.write(name, "")
    files = ActionInputs(benchmarks="a, x/**\nbenchmarks/a.bench.yaml\n").files()
    assert list(map(str, files)) == ["benchmarks/a.bench.yaml", "x/y z/b.bench.json"]
    for patterns, problem in (("a, c*", "matches no benchmark"), ("*/a.*", "have one name")):
        with pytest.raises(BadInput, match=problem):
            ActionInputs(benchmarks=patterns).files()


def test_the_base_is_what_the_checkout_merged_into_and_a_full_clone_stays_full(project, github, monkeypatch):
    stale_base, head = project.commit("base"), project.commit("head")
    moved_base = project.git("commit-tree", "HEAD^{tree}", "-p", stale_base, "-m", "moved")
    project.git(
        "checkout", project.git("commit-tree", "HEAD^{tree}", "-p", moved_base, "-p", head, "-m", "m")
    )
    sides = {"base": {"sha": stale_base}, "head": {"sha": head}}
    (github.folder / "event.json").write_text(json.dumps({"pull_request": sides}))
    monkeypatch.chdir(project.folder)
    assert checkout.against(None, TOKEN) == moved_base[:7]
    assert checkout.against("none", TOKEN) is None

    project.git("clone", "--bare", ".", github.folder / REPOSITORY)
    project.git("branch", "release", head, cwd=github.folder / REPOSITORY)
    project.git("remote", "add", "origin", f"{github.url}/{REPOSITORY}")
    assert checkout.against("release", TOKEN) == head[:7]
    assert project.git("rev-parse", "--is-shallow-repository") == "false"
    with pytest.raises(BadInput, match='cannot fetch "nowhere"'):
        checkout.against("nowhere", TOKEN)
