"""Write generated files: a benchmark as YAML that a person would care to edit, and text from templates."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader

from loopscore.errors import BadInput
from loopscore.git import CREDENTIALS, Repository

HERE = Path(__file__).parent


class _Dumper(yaml.SafeDumper):
    """No anchors, indented lists, and text of several lines as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def present(**keys: Any) -> dict[str, Any]:
    """The keys that have a value."""
    return {key: value for key, value in keys.items() if value}


def relative_to(output: Path, path: str | Path) -> str:
    """A path is typed relative to the working directory, and read relative to the benchmark file."""
    return os.path.relpath(path, output.resolve().parent)


def origin_of(repository: Repository, output: Path) -> dict[str, str]:
    url = repository.url
    if not url:
        return {"path": relative_to(output, repository.checkout or repository.git_dir)}
    # Over HTTP, what stands before the host is a token or a password; over SSH it is only a user.
    return {"url": CREDENTIALS.sub("", url) if url.startswith("http") else url}


def as_yaml(data: Any, header: str = "") -> str:
    comment = "".join(f"# {line}\n" for line in header.splitlines())
    return comment + yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def write_benchmark(text: str, output: Path) -> None:
    if output.name.startswith("."):
        raise BadInput(f"-o {output}: a benchmark is named by its file, which cannot start with a dot")
    if output.suffix == ".json":
        raise BadInput(f"-o {output}: the benchmark is written as YAML, so name it NAME.bench.yaml")
    try:
        if output.exists() and output.read_bytes() != text.encode():
            raise BadInput(f"{output} exists with other content; delete it, or choose another name with -o")
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text.encode())
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}") from None


def _scalar(text: str) -> str:
    """In quotes, unless YAML reads it as it is, also within brackets."""
    is_plain = re.fullmatch(r"[\w./][\w./* -]*", text) and yaml.safe_load(text) == text
    return text if is_plain else json.dumps(text, ensure_ascii=False)


_JINJA = Environment(
    loader=FileSystemLoader(HERE), trim_blocks=True, keep_trailing_newline=True, auto_reload=False
)
_JINJA.filters["scalar"] = _scalar


def rendered(template: str, **values: Any) -> str:
    """`template` is a path from this package, without `.jinja`."""
    return _JINJA.get_template(f"{template}.jinja").render(values)
