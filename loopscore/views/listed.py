"""The runs as rows: for the page's list, and for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from loopscore.figures import UNKNOWN, alike, marked
from loopscore.results.metrics import METRICS, RULE
from loopscore.results.models import Summary
from loopscore.results.rows import Result
from loopscore.text import one_line
from loopscore.views.evidence import TOKEN_KINDS, Packed
from loopscore.views.failures import outcome, reason

FACETS = {
    "variant": "Variant",
    "task": "Task",
    "status": "Result",
    "cause": "Cause",
    "flag": "Flag",
    "rule": "Broke the rule",
    "kept": "Kept the rule",
    "check": "Failed the check",
    "test": "Failed the test",
    "question": "Question",
    "tool": "MCP tool",
    "host": "Host",
}
FIGURES = {name: METRICS[name] for name in ("overall", "seconds", "tokens", "cost")}
# A spreadsheet may be set to split cells at semicolons, so each of those may start one.
FORMULA = re.compile(r'(^|;)(?=[\s"]*[-=+@＝＋－＠])')


def selected(summary: Summary) -> list[Result]:
    return [run for run in summary.runs if run.status != "skipped"]


def _facets(run: Result, is_hard: bool) -> dict[str, list[str]]:
    has_failed = run.passed is False
    return {
        "variant": [run.variant],
        "task": [run.task],
        "status": [outcome(run), "did not pass"] if has_failed else [outcome(run)],
        "cause": (run.causes or ["other"]) if has_failed else [],
        "flag": [*run.flags, *(name for name in ("stale", "unconfined") if getattr(run, name))],
        "rule": [name for name, is_kept in run.rules.items() if is_kept is False],
        "kept": [name for name, is_kept in run.rules.items() if is_kept],
        "check": [name for name, has_passed in run.check_results.items() if not has_passed],
        "test": run.failed_tests,
        "question": ["hard" if is_hard else "other"] if run.answer else [],
        "tool": list(run.mcp_calls),
        "host": run.hosts.reached + run.hosts.refused if run.hosts else [],
    }


def for_the_page(summary: Summary, evidence: Mapping[str, Packed]) -> dict[str, Any]:
    runs, hard = selected(summary), {task.name for task in summary.tasks if task.hard}
    shows = {name: alike(metric.show, map(metric.of, runs)) for name, metric in FIGURES.items()}

    def row(run: Result) -> dict[str, Any]:
        values, packed = {name: metric.of(run) for name, metric in FIGURES.items()}, evidence.get(run.label)
        return {
            **{name: getattr(run, name) for name in ("label", "variant", "task", "repeat", "passed", "dir")},
            **values,
            "status": outcome(run),
            "why": reason(run) + (" It passed on retry." if run.passed_on_retry else ""),
            "figures": [
                UNKNOWN if value is None else marked(shows[name](value), name in run.estimated)
                for name, value in values.items()
            ],
            "facets": {facet: names for facet, names in _facets(run, run.task in hard).items() if names},
            "evidence": packed and packed.id,
            "whole": bool(packed and packed.is_whole),
        }

    rows = list(map(row, runs))
    return {
        "runs": rows,
        "facets": FACETS,
        "figures": {name: metric.title for name, metric in FIGURES.items()},
        "agents": {variant.name: variant.agent for variant in summary.variants},
        "baselines": {variant.name: variant.baseline for variant in summary.variants},
        "against": summary.against,
        "shortened": sum(bool(each["dir"]) and not each["whole"] for each in rows),
    }


@lru_cache(1024)
def _as_text(text: str) -> str:
    return FORMULA.sub(r"\1'", one_line(text))


def _spreadsheet_cell(value: object) -> object:
    match value:
        case bool():
            return "true" if value else "false"
        case float():
            return f"{value:.8g}"
        case list():
            return _as_text("; ".join(value))
        case str():
            return _as_text(value)
    return value


def _spreadsheet_row(run: Result, rules: Sequence[str]) -> dict[str, object]:
    def fields(*names: str) -> dict[str, object]:
        return {name: getattr(run, name) for name in names}

    return {
        **fields("variant", "task", "repeat", "status", "passed", "overall", "judge", "checks", "seconds"),
        **fields("cost", "judge_cost", "lines", "complexity"),
        **{f"{kind}_tokens": run.tokens and getattr(run.tokens, kind) for kind in TOKEN_KINDS},
        "estimated": run.tokens and run.tokens.estimated,
        "why": reason(run),
        **fields("causes", "flags", "failed_tests", "stale", "unconfined"),
        **{RULE + name: run.rules.get(name) for name in rules},
        **fields("reused", "dir"),
    }


def as_csv(summary: Summary) -> str:
    text, rules = io.StringIO(), [rule.name for rule in summary.rules]
    rows = [_spreadsheet_row(run, rules) for run in selected(summary)]
    lines: list[Iterable[object]] = [*rows[:1], *(row.values() for row in rows)]  # the first gives the titles
    csv.writer(text).writerows(map(_spreadsheet_cell, line) for line in lines)
    return text.getvalue()
