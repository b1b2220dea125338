"""Real work inside the seal: `prepare` installs, the agent adds a dependency, and the check uses both."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from jobs import Elsewhere, needs_sandbox
from project import BIN, ROOT
from registries import DEBIANS_MAVEN, URL, registry

from loopscore.files import link_or_copy, make_room

COMPILER = DEBIANS_MAVEN / "org/apache/maven/plugins/maven-compiler-plugin"
PLUGIN = (
    f"org.apache.maven.plugins:maven-compiler-plugin:{min(COMPILER.glob('3.1?.*'), default=COMPILER).name}"
)
MVN = f"mvn -B -q -gs settings.xml {PLUGIN}:compile"
DEPENDENCY = (
    "<dependency><groupId>{0}</groupId><artifactId>{0}</artifactId><version>{1}</version></dependency>"
)
PYTHON_PROJECT = (
    '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["first"]\n'
)


@dataclass
class Work:
    installed: dict  # by its place in the home folder, what is put there
    path: str  # the folder of that which goes on PATH
    files: dict
    prepare: str
    add: str
    check: str  # offline, so that it cannot make up for an install that was lost
    env: dict = field(default_factory=dict)


def found(program):
    return Path(shutil.which(program) or f"/missing/{program}").resolve()


WORK = {
    "uv": Work(
        {".local/bin/uv": BIN / "uv"},
        ".local/bin",
        {"pyproject.toml": f'{PYTHON_PROJECT}[[tool.uv.index]]\nurl = "{URL}/simple"\ndefault = true'},
        "uv sync",
        "uv add second",
        "uv run --offline python -c 'import first, second'",
    ),
    "poetry": Work(
        {".local/share/pypoetry/venv": ROOT / ".tools/poetry"},
        ".local/share/pypoetry/venv/bin",
        {
            "pyproject.toml": f"{PYTHON_PROJECT}[tool.poetry]\npackage-mode = false\n"
            f'[[tool.poetry.source]]\nname = "own"\nurl = "{URL}/simple"',
            "poetry.toml": "[virtualenvs.options]\nno-pip = true\n[keyring]\nenabled = false",
        },
        "python3 -m poetry install",
        "python3 -m poetry add second",
        "python3 -m poetry run python -c 'import first, second, sys; assert \".cache\" in sys.prefix'",
    ),
    "npm": Work(
        {
            ".nvm/versions/node/v1/bin/node": found("node"),
            ".nvm/versions/node/v1/lib/marker": Path(__file__),
        },
        ".nvm/versions/node/v1/bin",
        {
            "package.json": '{"dependencies": {"first": "1"}}',
            ".npmrc": f"registry={URL}/npm/\naudit=false\nupdate-notifier=false",
        },
        "npm install",
        "npm install second && npm install --global second --userconfig .npmrc",
        "node -r first -r second -e 1 && ls ~/.nvm/versions/node/v1/lib/node_modules/second",
    ),
    "go": Work(
        {"sdk/go": ROOT / ".tools/go/go"},
        "sdk/go/bin",
        {"go.mod": "module app\ngo 1.21", "a.go": 'package app\nimport _ "example.test/first"\n'},
        "go mod tidy",
        """echo 'import _ "example.test/second"' >> a.go && go mod tidy""",
        "grep second go.sum && GOPROXY=off go build",
        {"GOPROXY": f"{URL}/go", "GOSUMDB": "off"},
    ),
    "cargo": Work(
        {".cargo/bin": Path.home() / ".cargo/bin", ".rustup": Path.home() / ".rustup"},
        ".cargo/bin",
        {
            "Cargo.toml": '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nfirst = "1"\n',
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "own"\n'
            f'[source.own]\nregistry = "sparse+{URL}/cargo/"',
            "src/lib.rs": "extern crate first;\n",
        },
        "cargo fetch",
        """echo 'second = "1"' >> Cargo.toml && echo 'extern crate second;' >> src/lib.rs && cargo fetch""",
        "grep second Cargo.lock && cargo check --offline",
    ),
    "maven": Work(
        {"plugin": COMPILER},
        "",
        {
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>"
            "<artifactId>app</artifactId><version>1</version><properties>"
            "<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>"
            f"</properties><dependencies>{DEPENDENCY.format('junit', '4.x')}</dependencies></project>",
            "settings.xml": "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf>"
            f"<url>{URL}/maven</url></mirror></mirrors></settings>",
        },
        # `prepare` is the user's own, and Java reads none of the usual variables for a proxy.
        f'MAVEN_OPTS="$MAVEN_OPTS -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=${{http_proxy##*:}}" {MVN}',
        f"sed -i 's|</dependencies>|{DEPENDENCY.format('commons-cli', 'debian')}&|' pom.xml && {MVN}",
        "mkdir -p src/main/java && echo 'class A { org.junit.Test a; org.apache.commons.cli.Options b; }' "
        f"> src/main/java/A.java && {MVN} -o && ls target/classes/A.class",
        {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1"},
    ),
}


@needs_sandbox
@pytest.mark.parametrize(("name", "user"), list(zip(WORK, ["ordinary", "root"] * 3, strict=True)))
def test_a_dependency_that_the_agent_adds_is_there_for_its_check_and_for_a_rescore(tmp_path, name, user):
    work, project = WORK[name], Elsewhere(tmp_path, user)
    for place, source in work.installed.items():
        if not source.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{source} is missing; see .ci/run")
        if source.is_dir():
            project.wrapper += ["--ro-bind", source.resolve(), f"/mnt/home/{place}"]
        else:
            link_or_copy(source, make_room(tmp_path / "home", place))
    project.env |= work.env | {"PATH": f"/mnt/home/{work.path}:/usr/local/bin:/usr/bin:/bin"}
    for path, text in work.files.items():
        project.write(f"app/{path}", text)
    project.commit(cwd="app")
    task = {"name": "t", "repo": {"path": "app", "ref": "main"}, "commands": {"prepare": [work.prepare]}}
    options = {"runCount": 1, "passEnv": ["STARTS", *work.env]}
    with registry() as port:
        project.env["http_proxy"] = project.env["HTTP_PROXY"] = f"http://127.0.0.1:{port}"
        for edit in ("", " # edited"):
            check = f"test $(git rev-list --count HEAD) = 2 && {work.check}{edit}"
            project.benchmark(f"{work.add} && git commit -qam Add", check, options=options, tasks=[task])
            project.run()
            assert project.column("passed") == [True], project.cli("show", "b.bench.yaml", "a")
    assert (project.starts(), project.starts("checks")) == (1, 2)
    assert project.column("hosts") == [{"reached": ["registry.test"], "refused": []}]
    assert not [path for path in (tmp_path / "home").rglob("*second*") if "loopscore" not in path.parts]
