"""Write a generated benchmark as YAML that a person would care to edit."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment

from loopscore.errors import BadInput
from loopscore.git import CREDENTIALS, Repository

TEMPLATES = Path(__file__).with_name("templates")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def relative_to(output: Path, path: str | Path) -> str:
    """A path is typed relative to the working directory, and read relative to the benchmark file."""
    return os.path.relpath(path, output.resolve().parent)


def origin_of(repository: Repository, output: Path) -> dict[str, str]:
    if not repository.url:
        return {"path": relative_to(output, repository.checkout or repository.git_dir)}
    # Over HTTP, what stands before the host is a token or a password; over SSH it is only a user.
    return {
        "url": CREDENTIALS.sub("", repository.url) if repository.url.startswith("http") else repository.url
    }


def as_yaml(data: Any, header: str = "") -> str:
    comment = "".join(f"# {line}".rstrip() + "\n" for line in header.splitlines())
    return comment + yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def write_benchmark(document: dict[str, Any], output: Path, header: str) -> None:
    content = as_yaml(document, header).encode()
    try:
        if output.exists() and output.read_bytes() != content:
            raise BadInput(f"{output} exists with other content; delete it, or choose another name with -o")
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}") from None


def rendered(template: str, **values: Any) -> bytes:
    # Not with braces, which GitHub's expressions have.
    jinja = Environment("<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True)
    jinja.filters["scalar"] = _scalar
    return jinja.from_string((TEMPLATES / f"{template}.jinja").read_text("utf-8")).render(values).encode()


def _scalar(text: str) -> str:
    """In quotes, unless YAML reads it as it is, also within brackets."""
    is_plain = re.fullmatch(r"[\w./][\w./* -]*", text) and yaml.safe_load(text) == text
    return text if is_plain else json.dumps(text, ensure_ascii=False)
