"""Merging and fingerprints, on generated files: what must change one does, and nothing else does."""

import contextlib
import copy
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from loopscore import api
from loopscore.api import load

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=25)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0$"), max_size=8).map("q{}".format)
LINES = st.lists(TEXT, max_size=2)
KEYS = st.sampled_from(["a", "b", "c"])
MAP = st.dictionaries(KEYS, TEXT, max_size=2)
PRICES = {"inputCostPerMillionTokens": 1, "outputCostPerMillionTokens": 2}


def some_of(**keys):
    return st.fixed_dictionaries({}, optional=keys)


COMMANDS = some_of(prepare=LINES, before=LINES, after=LINES)
LAYER = some_of(
    agent=some_of(
        model=TEXT, args=LINES, env=MAP, options=MAP, config=st.dictionaries(KEYS, MAP, max_size=2)
    ),
    setup=some_of(files=MAP, remove=st.lists(KEYS, max_size=2), commands=COMMANDS),
    commands=COMMANDS,
    query=LINES,
    followUps=LINES,
)


def at(data, path, default=None):
    for key in path.split("."):
        if key not in data:
            return default
        data = data[key]
    return data


def put(data, path, value):
    *above, last = path.split(".")
    for key in above:
        data = data[int(key)] if key.isdigit() else data.setdefault(key, {})
    data[last] = value


def document(defaults, variant):
    data = {"variantDefaults": defaults, "variants": [variant], "tasks": [{"name": "t", "query": "Go."}]}
    data = json.loads(json.dumps(data))
    put(data, "variantDefaults.agent.type", "copilot")
    put(data, "variants.0.name", "v")
    return data


@contextlib.contextmanager
def saved(data, files=(), env=(), as_json=True):
    """In a new folder each time, so every comparison also moves the checkout."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, text in dict(files).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        path = Path("b.bench.json" if as_json else "b.bench.yaml")
        path.write_text(json.dumps(data) if as_json else yaml.safe_dump(data))
        with mock.patch.dict(os.environ, env):
            yield path


def merged(data):
    with saved(data) as path:
        return load(path).variants[0].model_dump(by_alias=True)


@QUICK
@given(LAYER, LAYER)
def test_maps_merge_commands_concatenate_and_the_rest_is_replaced(defaults, variant):
    result = merged(document(defaults, variant))
    for path in ("agent.env", "agent.options", "setup.files", *(f"agent.config.{key}" for key in "abc")):
        assert at(result, path, {}) == at(defaults, path, {}) | at(variant, path, {})
    for path in ("agent.model", "agent.args", "setup.remove", "query", "followUps"):
        assert (at(result, path) or None) == (at(variant, path, at(defaults, path)) or None)
    for key in ("prepare", "before", "after"):
        parts = [
            at(x, f"{path}.{key}", []) for x in (defaults, variant) for path in ("setup.commands", "commands")
        ]
        assert result["commands"][key] == [line for part in parts for line in part]


@QUICK
@given(LAYER)
def test_another_type_inherits_nothing_that_belongs_to_one_cli(defaults):
    data = document(defaults, {"agent": {"type": "codex"}})
    put(data, "variantDefaults.agent.pricing", PRICES)
    agent = merged(data)["agent"]
    assert {key: value for key, value in agent.items() if value and key != "env"} == {"type": "codex"}
    assert agent["env"] == at(defaults, "agent.env", {})


def test_a_variant_overrides_one_price_and_one_destination():
    defaults = {"agent": {"pricing": PRICES}, "setup": {"files": {"a": "text", "b": "text"}}}
    variant = {"agent": {"pricing": {"outputCostPerMillionTokens": 9}}, "setup": {"copy": {"./a": "x"}}}
    result = merged(document(defaults, variant))
    assert [result["agent"]["pricing"][key] for key in PRICES] == [1, 9]
    assert (result["setup"]["files"], result["setup"]["copy"]) == ({"b": "text"}, {"a": "x"})


FILES = ("notes.md", "skill/SKILL.md", "server.js", "data/x", "copied/x", "prepare.sh", "hidden", "solution")
WIRING = {
    "variants.0.agent.instructions": "notes.md",
    "variants.0.agent.skills": ["skill"],
    "variants.0.agent.inputs": ["data"],
    "variants.0.agent.mcpServers.s": {"command": "node", "args": ["server.js", "${ZONE}", "${A_TOKEN}"]},
    "tasks.0.setup.copy": {"copied": "copied"},
    "tasks.0.commands.prepare": ["sh {benchmarkDir}/prepare.sh ${LEVEL}"],
    "tasks.0.solution.copy": {"s": "solution"},
    "measure": [{"type": "shell", "command": "true", "setup": {"copy": {"h": "hidden"}}}],
}
MATTERS = {
    **dict.fromkeys(f"file:{name}" for name in FILES[:6]),
    **dict.fromkeys(("env:ZONE", "env:LEVEL")),
    "variants.0.agent.type": "gemini",
    "variants.0.agent.model": "new",
    "variants.0.agent.cmd": "new",
    "variants.0.agent.args": ["new"],
    "variants.0.agent.env.a": "new",
    "variants.0.agent.env.MAX_TOKENS": "4096",
    "variants.0.agent.env.API_KEY": "dummy-new",
    "variants.0.agent.options.a": False,
    "variants.0.agent.options.tokenizer": "new",
    "variants.0.agent.model_params.a": "new",
    "variants.0.agent.config.a.a": "new",
    "variants.0.agent.mcpServers.s.env": {"A": "new"},
    "variants.0.setup.files.a": "new",
    "variants.0.setup.remove": ["new"],
    "variants.0.query": ["new"],
    "tasks.0.query": "new",
    "tasks.0.followUps": ["new"],
    "tasks.0.commands.before": ["new"],
}
DOES_NOT = {
    **dict.fromkeys(("file:hidden", "file:solution", "file:unrelated", "file:data/.DS_Store")),
    **dict.fromkeys(("env:A_TOKEN", "env:UNUSED")),
    "description": "new",
    "options": {"runCount": 2, "timeout": 5, "parallel": 2, "maxCost": 1, "sandbox": "off", "outputDir": "o"},
    "variants.0.name": "new",
    "variants.0.agent.pricing": PRICES,
    "variants.0.agent.costPerMillionTokens": 3,
    "tasks.0.name": "new",
    "tasks.0.timeout": 7,
    "tasks.0.commands.after": ["new"],
    "tasks.0.measure": [{"type": "judge"}],
}


def fingerprints(data, changes=(), as_json=True):
    data, files = copy.deepcopy(data), dict.fromkeys(FILES, "old")
    env = dict.fromkeys(("ZONE", "LEVEL", "A_TOKEN"), "dummy-old")
    earlier = {f"variants.0.agent.{key}": "dummy-old" for key in ("env.API_KEY", "options.tokenizer")}
    for path, value in (WIRING | earlier | {"variants.0.agent.env.MAX_TOKENS": "1"}).items():
        put(data, path, copy.deepcopy(value))
    for change in changes:
        kind, _, name = change.partition(":")
        if name:
            {"file": files, "env": env}[kind][name] = "dummy-new"
        else:
            put(data, change, (MATTERS | DOES_NOT)[change])
    with saved(data, files, env, as_json) as path, api.opened(path) as plan:
        return [case.fingerprint for case in plan.cases]


@pytest.mark.parametrize("change", MATTERS)
@settings(QUICK, max_examples=3)
@given(LAYER, LAYER)
def test_what_the_agent_is_given_changes_the_fingerprint(change, defaults, variant):
    data = document(defaults, variant)
    assert fingerprints(data, [change]) != fingerprints(data)


@QUICK
@given(LAYER, LAYER, st.sets(st.sampled_from(list(DOES_NOT))))
def test_nothing_else_does_nor_the_format_nor_the_order_of_keys(defaults, variant, left_out):
    data = document(defaults, variant)
    changes = [change for change in DOES_NOT if change not in left_out]
    assert fingerprints(data, changes, as_json=False) == fingerprints(data)


@QUICK
@given(LAYER)
def test_it_is_the_same_in_the_defaults_as_in_the_variant_and_a_twin_gets_its_own(layer):
    twins = document(layer, {})
    twins["variants"].append({"name": "twin"})
    with saved(twins) as path, api.opened(path) as both:
        first, second = (case.fingerprint for case in both.cases)
    with saved(document({}, layer)) as path, api.opened(path) as alone:
        assert alone.cases[0].fingerprint == first != second
