"""Records of format 1 in today's shape. They are changed as they are read; the files stay as they are."""

from typing import Any

ANSWER_VALUES = ("correctness", "precision", "fileCoverage", "symbolCoverage")


def look(stored: Any) -> Any:
    if not isinstance(stored, str):
        return stored
    run_count, mode, tasks = stored.split("-", 2)
    return {"runCount": run_count, "stopEarly": mode == "early", "tasks": tasks}


def measurement(stored: Any) -> Any:
    """Checks, judges and answers each had a record of their own."""
    if not isinstance(stored, dict) or stored.get("format") != 1:
        return stored
    try:
        values, items = _values_and_items(stored)
    except (KeyError, TypeError) as error:
        raise ValueError(f"it lacks {error}") from None
    known = {name: value for name, value in values.items() if value is not None}
    return stored | {"format": 2, "values": known, "items": items}


def _values_and_items(stored: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    if stored["type"] == "shell":
        return {"exitCode": stored["exitCode"], "seconds": stored["seconds"]}, []
    if stored["type"] == "judge":
        criteria = stored["criteria"]
        items = [{"name": c["criterion"], "outcome": c["score"], "note": c["reason"]} for c in criteria]
        return {"seconds": stored["seconds"]}, items
    items = [{"name": line, "outcome": kind} for kind in ("missed", "extra") for line in stored[kind]]
    return {name: stored[name] for name in ANSWER_VALUES}, items
