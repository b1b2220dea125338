"""Fill in the templates, in which text stays text."""

import contextlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from loopscore.figures import UNKNOWN
from loopscore.results import wording
from loopscore.results.models import Summary
from loopscore.text import digest, one_line, printable
from loopscore.views import failures, outline
from loopscore.views.table import SUBJECT, TEXT_COLUMNS, address

TEMPLATES = Path(__file__).with_name("templates")

MARKUP = re.compile(
    r"""[\\`*\[\]<>|~&]
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, _ is no emphasis
    | \$(?!\d)                    # before a digit, $ cannot end a formula
    | ^[-+=\#](?!\$?\d)           # a list, rule or heading""",
    re.VERBOSE,
)
NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")
# GitHub links these even when they are escaped, but not with an invisible character inside.
AUTOLINK = re.compile(r"(?<![a-z0-9])@|@(?=[\w-]*\.\w)|#(?=\w)|:(?=//|[\w+-]+:)|www(?=\.)|\bgh(?=-\d)", re.I)


def markdown(text: object) -> str:
    """Text that stays text, on one line: no markup, HTML, link, @mention or #reference."""
    unlinked = AUTOLINK.sub(lambda found: f"{found[0]}\u200b", one_line(str(text)))
    return NUMBERED.sub(r"\1\\\2", MARKUP.sub(lambda found: f"\\{found[0]}", unlinked))


class _Compiled(FileSystemBytecodeCache):
    """Compiling takes longer than filling in, so templates are kept as Python keeps modules: where it may."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


def _printable(value: object) -> object:
    """Value by value: in the whole, a colour code that one left open would swallow the markup after it."""
    return value if hasattr(value, "__html__") else printable(str(value))


@cache
def _templates() -> Environment:
    settings = digest(Path(__file__).read_bytes())  # those below are compiled in
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        bytecode_cache=_Compiled(str(TEMPLATES / "__pycache__"), f"%s.{settings}.pyc"),
        autoescape=select_autoescape(["html", "xml"]),
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["md"] = cache(markdown)
    environment.globals.update(failures=failures, outline=outline, wording=wording, address=address)
    environment.globals.update(SUBJECT=SUBJECT, TEXT_COLUMNS=TEXT_COLUMNS, UNKNOWN=UNKNOWN)
    return environment


def render(template: str, summary: Summary | None, **values: object) -> str:
    return _templates().get_template(template).render(values, summary=summary)
