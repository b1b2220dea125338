"""From a YAML or JSON file to YAML's nodes, refusing what the parser would silently read another way."""

import json
import re
from typing import Any

import yaml

MAX_BYTES = 20_000_000
MAX_DEPTH = 50
MAX_VALUES = 1_000_000  # with aliases expanded
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
PROSE_KEYS = {"name", "query", "followUps", "acceptanceCriteria", "expected"}
COMMENT = re.compile(r"[ \t]*(#[^\s#]\S*)")  # one that looks like part of a sentence
JSON_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|\t')
NOT_ASCII = re.compile(r"[^ -~]")
ADVICE = {
    "mapping values": 'check the indentation, and put text that holds ": " in quotes',
    "alias": 'put text that starts with "*" in quotes',
    "cannot start any token": "put text that starts with @, ` or % in quotes",
    "escape": "inside double quotes, write a backslash as \\\\",
    "hexdecimal": "inside double quotes, write a backslash as \\\\",
}


class Malformed(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def line_of(item: Any) -> int:
    return int(item.start_mark.line) + 1


def check_limits(item: Any, depth: int, values: int) -> None:
    if depth > MAX_DEPTH:
        raise Malformed(line_of(item), TOO_DEEP)
    if values > MAX_VALUES:
        raise Malformed(line_of(item), f"more than the limit of {MAX_VALUES:,} values, aliases expanded")


def compose(content: bytes, *, is_json: bool) -> yaml.Node:
    if len(content) > MAX_BYTES:
        raise Malformed(1, f"larger than the limit of {MAX_BYTES // 1_000_000} MB")
    text = _decoded(content)
    if is_json and text.strip():
        text = _as_yaml(text)
    try:
        _check_events(text)
        root: yaml.Node | None = yaml.compose(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text) from None
    if root is None:
        raise Malformed(1, "the file is empty")
    return root


def _decoded(content: bytes) -> str:
    try:
        text: str = yaml.reader.Reader(content).buffer.removeprefix("\ufeff").removesuffix("\0")
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise Malformed(line, f"{error.reason}; save the file as UTF-8 text") from None
    # Or a closing block of text would depend on whether the editor ends the last line.
    return text if text.endswith(("\n", "\r")) else text + "\n"


def _as_yaml(text: str) -> str:
    """The same data on the same lines. YAML differs from JSON on tabs, surrogates and line separators."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise Malformed(error.lineno, f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise Malformed(1, TOO_DEEP) from None

    def respelt(match: re.Match[str]) -> str:
        if not match[1]:
            return " "
        literal = json.dumps(json.loads(match[1]), ensure_ascii=False)
        escaped = NOT_ASCII.sub(lambda letter: f"\\U{ord(letter[0]):08x}", literal)
        return escaped + (": " + "\n" * match[2].count("\n") if match[2] else "")

    return JSON_STRING.sub(respelt, text)


def _check_events(text: str) -> None:
    """The composer recurses in C and forgets tags and comments, so this comes first."""
    keys: list[Any] = [None]  # the latest key at each depth
    for count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
        check_limits(event, len(keys) - 1, count)
        if (tag := getattr(event, "tag", None)) and not tag.startswith("tag:yaml.org"):
            raise Malformed(line_of(event), f'YAML reads "{tag}" as a tag; put the value in quotes')
        if isinstance(event, yaml.CollectionStartEvent):
            keys.append(keys[-1] if isinstance(event, yaml.SequenceStartEvent) else None)
        elif isinstance(event, yaml.CollectionEndEvent):
            keys.pop()
        elif isinstance(event, yaml.ScalarEvent) and (end := event.end_mark):
            if text.startswith(":", end.index):
                keys[-1] = event.value
            elif keys[-1] in PROSE_KEYS and not event.style and (lost := COMMENT.match(text, end.index)):
                advice = 'put the text in quotes, or start a real comment with "# "'
                raise Malformed(end.line + 1, f'YAML reads "{lost[1]}" as a comment; {advice}')


def _explained(error: yaml.MarkedYAMLError, text: str) -> Malformed:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # the scanner looks ahead, and has a limit of its own
        return Malformed(line, TOO_DEEP)
    message = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    advice = [advice for sign, advice in ADVICE.items() if sign in message]
    lines = text.splitlines()
    if re.match(r" *\t", "".join(lines[line - 1 : line])):
        advice = ["indent with spaces, not tabs"]
    elif "\xa0" in "".join(lines[max(line - 2, 0) : line]):
        advice = ["replace the no-break space on this line or the one above with a plain one"]
    return Malformed(line, "; ".join([message, *advice[:1]]))
