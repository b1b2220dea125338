"""No credential is stored, and no stored work is changed by keeping one out."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore.errors import RunError
from loopscore.secrets import Secrets, is_secret, without_credentials

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=100)
WORDS = st.sampled_from(["password", "postgres", "invoice", "Welcome1", "test_user", "123456", "my-app"])


@pytest.mark.parametrize(
    ("setting", "is_one"),
    [
        *((each, True) for each in ("GH_TOKEN=word", "API_KEY_2=word", "TOKEN_FOR_CI=a1-b2", "DB_PASS=1234")),
        *((each, False) for each in ("TOKEN_SAVER=aggressive", "USE_TOKEN=on", "MAX_TOKENS=40960000")),
        *((each, False) for each in ("TOKENIZER=cl100k_base", "SORT_KEY=name", "BYPASS=proxy", "PWD=/work")),
    ],
)
def test_a_setting_is_told_from_a_secret(setting, is_one):
    assert is_secret(*setting.split("=")) == is_one


@pytest.mark.parametrize(
    ("shape", "credential"),
    [
        ("postgres://me:{}@db:5432/app", "s3cr3t-9f8e7d"),
        ("postgres://postgres:{}@db/app", "postgres"),
        ("redis://:{}@cache", "pw"),
        ("mysql://me:{}@db", "p@ss%2Fw0rd"),
        ("https://{}@example.org/repo.git", "dummy0123456789abcdef"),
        ("https://example.org/v1?user=me&api_key={}&page=2", "dummy-0123"),
        ("Server=db;Password={};Port=1", "dummy-0123"),
    ],
)
def test_a_credential_inside_a_value_is_a_secret(shape, credential):
    value = shape.format(credential)
    assert without_credentials(value) == shape.format("[secret]")
    secrets = Secrets([("ADDRESS", value)])
    stored = secrets.redact_text(f"at {value} now")
    assert stored.count(credential) < value.count(credential)
    assert secrets.reveal_text(stored) == f"at {value} now"


@pytest.mark.parametrize(
    "value",
    ["ssh://git@host:22/a", "https://a:1/@b?sort_key=newest&key=2", "X=1;TOKEN=on", "x://me:${PW}@db"],
)
def test_what_only_looks_like_one_is_left_alone(value):
    assert without_credentials(value) == value


@QUICK
@given(WORDS, st.none() | WORDS | st.just("s3cr3t-9f8e7d"), st.lists(WORDS | st.text(" (=\n", max_size=2)))
def test_an_ordinary_word_comes_back_as_it_was_or_not_at_all(then, now, parts):
    code = "".join(parts).encode()
    stored = Secrets([("DB_PASSWORD", then)]).redact(code)
    try:
        assert Secrets([("DB_PASSWORD", now)] if now else []).reveal(stored) == code
    except RunError as error:
        assert now != then and "set DB_PASSWORD" in str(error)


def everything_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return b"".join(
        gzip.decompress(each.read_bytes()) if each.suffix == ".gz" else each.read_bytes() for each in files
    )


def test_no_stored_file_has_the_password_of_a_url_and_a_new_one_redoes_nothing(project):
    project.env["DATABASE_URL"] = "postgres://me:dummy-9f8e-7d6c@db/app"
    project.env["CACHE_URL"] = "redis://me:sunshine@cache"
    in_the_file = {"DB": "${DATABASE_URL}", "QUEUE": "amqp://me:q1z@queue"}
    check = 'echo ${CACHE_URL} https://me:dummy-1a2b-3c4d@host; cat saved; grep -F "$DATABASE_URL" saved'
    project.benchmark(
        'echo "$DB $QUEUE" | tee saved',
        options={"runCount": 1},
        agent={"env": in_the_file},
        defaults={"commands": {"prepare": ["true ${CACHE_URL} https://me:dummy-5e6f-7a8b@host"]}},
        measure=[{"type": "shell", "command": check}],
    )
    assert project.run() == 1
    project.env["DATABASE_URL"] = "postgres://me:dummy-0000-1111@db/app"
    assert project.run("--rerun", "checks") == 0
    assert project.column("passed") == [True]
    stored = everything_in(project.results) + project.output.encode()
    assert b"@db/app" in stored
    assert [each for each in (b"dummy-", b"sunshine", b":q1z@") if each in stored] == []


def test_a_password_that_is_a_word_leaves_the_work_and_the_stored_case_alone(project):
    project.env |= {"DB_PASSWORD": "invoice", "OTHER_PASSWORD": "receipt", "PG_PASSWORD": "postgres"}
    options = {"runCount": 1, "passEnv": ["STARTS", "DB_PASSWORD", "PG_PASSWORD"]}
    tasks = [
        {"name": "chance", "query": "echo receipt postgres > out", "setup": {"files": {"given": "invoice"}}},
        {"name": "given", "query": "echo $DB_PASSWORD > out"},
    ]
    project.benchmark(None, "grep -e 'receipt postgres' -e invoic out", options, tasks=tasks)
    project.run()
    folder = project.results / project.column("dir")[0]
    project.env |= {"DB_PASSWORD": "changed", "OTHER_PASSWORD": "another", "PG_PASSWORD": "different"}
    assert project.run("--rerun", "checks", code=1) == 0
    assert project.column("passed") == [True, None]
    assert "set DB_PASSWORD to it again" in project.column("message")[1]

    project.benchmark("true")
    project.cli("show", "b", folder, "--checkout", project.root / "restored")
    assert [(project.root / "restored" / name).read_text() for name in ("given", "out")] == [
        "invoice",
        "receipt postgres\n",
    ]
