"""Questions that need types, answered by the real language servers."""

import contextlib
import os
import shutil

import pytest
import yaml
from project import ROOT
from real_clis import BIN
from test_questions import LEFT_OUT, lay_out

from loopscore.authoring.questions.catalog import CATALOG
from loopscore.authoring.questions.choosing import choose
from loopscore.authoring.questions.codebase import Uncertain
from loopscore.authoring.questions.languages import LANGUAGES
from loopscore.authoring.questions.resolved import Resolved
from loopscore.authoring.questions.servers import started

PYTHON = {
    "app/__init__.py": "from .stores import connect as open_store",
    "app/stores.py": """
        from typing import Protocol, overload
        class Store(Protocol):
            def save(self) -> None: ...
            def drop(self) -> None: ...
        class Disk:
            def save(self) -> None: ...
            def drop(self) -> None: ...
            def size(self) -> int: ...
        class Cloud:
            def save(self) -> None: ...
            def size(self) -> int: ...
            @property
            def name(self) -> str: ...
        @overload
        def connect(where: int) -> Disk: ...
        @overload
        def connect(where: str) -> Disk: ...
        def connect(where): return Disk()
        """,
    "app/jobs.py": """
        from app import open_store as start
        from app.stores import Cloud, Disk as Local, Store
        class Fast(Local): ...
        def backup(store: Store): store.save()
        def upload(cloud: Cloud): cloud.save(); cloud.name
        def mirror(clouds: list[Cloud]): [cloud.save() for cloud in clouds]
        def flush(disk: Local): print("save", "𝄞é", disk.save())
        def boot(): start(1).save()
        def main(): boot(); upload(Cloud())
        def clear(anything): anything.drop()
        def sized(cloud: Cloud): cloud.size()
        def either(cloud: Cloud, first: bool): (Fast() if first else cloud).size()
        def wipe(disk: Local): disk.drop()
        """,
    "tests/test_jobs.py": "def test_it(fake): fake.save()",
}
TYPESCRIPT = {
    "src/index.ts": 'export { connect as openStore } from "./stores";',
    "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}',
    "src/stores.ts": """
        export interface Store { save(): void; drop(): void }
        export class Disk { save() {} drop() {} size() {} }
        export class Cloud { save() {} size() {} get name() { return ""; } }
        export function connect(where: number): Disk;
        export function connect(where: string): Disk;
        export function connect(where: unknown) { return new Disk(); }
        """,
    "src/jobs.ts": """
        import { openStore as start } from "@/index";
        import { Cloud, Disk as Local, type Store } from "./stores";
        class Fast extends Local {}
        function backup(store: Store) { store.save(); }
        function upload(cloud: Cloud) { cloud.save(); cloud.name; }
        function mirror(clouds: Cloud[]) { clouds.forEach((cloud) => cloud.save()); }
        function flush(disk: Local) { console.log("save", "𝄞é", disk.save()); }
        function boot() { start(1).save(); }
        function main() { boot(); upload(new Cloud()); }
        function clear(anything: any) { anything.drop(); }
        function sized(cloud: Cloud) { cloud.size(); }
        function either(store: Fast | Cloud) { store.size(); }
        function wipe(disk: Local) { disk.drop(); }
        """,
    "src/jobs.test.ts": "function testIt(fake: any) { fake.save(); }",
}
GO = {
    "stores/stores.go": """
        package stores
        type Store interface{ Save() int }
        type Disk struct{}
        func (Disk) Save() int { return 0 }
        func (Disk) Drop() {}
        type Cloud struct{}
        func (Cloud) Save() {}
        func Connect() Disk { return Disk{} }
        """,
    "go.mod": "module example.com/app\ngo 1.16\nrequire example.com/absent v1.0.0\n",
    "jobs/jobs.go": """
        package jobs
        import (s "example.com/app/stores"; "example.com/absent")
        type Fast struct{ s.Disk }
        func backup(store s.Store) { store.Save() }
        func upload(cloud s.Cloud) { cloud.Save() }
        func mirror(clouds []s.Cloud) { for _, cloud := range clouds { cloud.Save() } }
        func flush(disk s.Disk) { println("Save", "𝄞é", disk.Save()) }
        func boot() { s.Connect().Save() }
        func main() { boot(); upload(s.Cloud{}) }
        func purge() { absent.Thing().Drop() }
        func wipe(disk s.Disk) { disk.Drop() }
        """,
}
FILES = {"python": PYTHON, "typescript": TYPESCRIPT, "go": GO}


@pytest.fixture(scope="module", params=LANGUAGES[:3], ids=lambda language: language.name)
def code(request, tmp_path_factory):
    language, root = request.param, tmp_path_factory.mktemp("a folder")
    lay_out(root, FILES[language.name])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{BIN}:{ROOT}/.tools/go/bin", prepend=":")
        if language.name != "python" and not shutil.which(
            language.server[0], path=f"{BIN}:{ROOT}/.tools/go/bin"
        ):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f".ci/run installs {language.server[0]}")
        with started(language, root) as server:
            yield Resolved(root, sorted(FILES[language.name]), language, server)


def ask(code, kind, title):
    """In lower case, and without the paths."""
    subjects, question = CATALOG[kind]
    (subject,) = (each for each in subjects(code) if each.title.lower() == title)
    with contextlib.suppress(Uncertain):
        return [line.partition(" (")[0].lower() for line in question(code, subject).expected]
    return LEFT_OUT


def test_methods_that_share_a_name_have_callers_of_their_own(code):
    assert ask(code, "callers", "disk.save") == ["boot", "flush"]
    assert ask(code, "callers", "cloud.save") == ["mirror", "upload"]
    assert ask(code, "blast-radius", "disk.save") == LEFT_OUT  # no function is three calls away


def test_a_call_through_an_interface_is_a_call_of_its_method(code):
    assert ask(code, "callers", "store.save") == ["backup"]
    assert ask(code, "callees", "backup") == ["store.save"]


def test_a_function_is_followed_through_renaming_exports_and_imports(code):
    assert ask(code, "callers", "connect") == ["boot"]
    assert sorted(ask(code, "callees", "boot")) == ["connect", "disk.save"]


def test_reading_a_property_is_no_call(code):
    assert ask(code, "callees", "upload") == ["cloud.save"]


def test_types_are_followed_through_renaming_and_embedding(code):
    assert ask(code, "consumers", "disk") == ["flush", "wipe"]
    if code.language.structural:
        assert ask(code, "implementations", "store") == ["disk", "fast"]
    else:
        assert ask(code, "implementations", "disk") == ["fast"]


def test_a_call_on_a_value_of_unknown_type_costs_the_question(code):
    assert ask(code, "callers", "disk.drop") is LEFT_OUT
    if not code.language.structural:  # so does one on either of two types, which Go does not have
        assert ask(code, "callers", "cloud.size") is ask(code, "callers", "disk.size") is LEFT_OUT


def test_a_question_is_hard_only_if_a_search_by_name_gets_it_wrong(tmp_path):
    lay_out(tmp_path, PYTHON)
    callers = [each for each in choose(tmp_path, 20, easy=True).questions if each.kind == "callers"]
    hardness = {each.subject.title: each.measure.hard for each in callers}
    assert hardness == {
        "Store.save": True,
        "Disk.save": True,
        "Cloud.save": True,
        "connect": True,
        "upload": False,
    }


def test_most_of_the_default_questions_are_hard_and_easy_keeps_every_kind(project):
    lay_out(project.folder / "app", PYTHON)
    project.commit(cwd="app")
    said = project.cli("questions", "app", "-o", "a.bench.yaml")
    project.cli("questions", "app", "-o", "b.bench.yaml", "--easy")
    usual, easy = (yaml.safe_load((project.folder / f"{name}.bench.yaml").read_text()) for name in "ab")
    hard = [task["measure"][0].get("hard", False) for task in usual["tasks"]]
    assert sum(hard) >= 0.8 * len(hard) > 3
    assert f"{len(hard)} questions, {sum(hard)} of them hard" in said and "Warning" not in said
    assert all("`<answer>` and `</answer>`" in task["query"] for task in easy["tasks"])
    assert [task["name"] for task in easy["tasks"] if task["name"][-1].isdigit()] == []
