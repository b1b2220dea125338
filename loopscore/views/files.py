"""The reports that are files."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from loopscore.figures import UNKNOWN
from loopscore.results import wording
from loopscore.results.models import Summary
from loopscore.store import PAGE, SUMMARY, Store
from loopscore.text import one_line, printable
from loopscore.views import plots, tables
from loopscore.views.evidence import evidence

TEMPLATES = Path(__file__).with_name("templates")
PAGE_ROWS = 500  # of one table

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


def markdown(text: str) -> str:
    """Text that stays text, on one line: no markup, HTML, link, @mention or #reference."""
    unlinked = AUTOLINK.sub(lambda found: f"{found[0]}\u200b", one_line(text))
    return NUMBERED.sub(r"\1\\\2", MARKUP.sub(lambda found: f"\\{found[0]}", unlinked))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=select_autoescape(["html", "xml"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["md"] = cache(markdown)
    environment.globals.update(tables=tables, wording=wording, UNKNOWN=UNKNOWN)
    return environment


def render(template: str, summary: Summary | None, **values: object) -> str:
    return printable(_templates().get_template(template).render(values, summary=summary))


def write_reports(store: Store, summary: Summary) -> None:
    write, script = store.write_report, (TEMPLATES / "report.js").read_text("utf-8")
    page = {
        "panels": list(plots.differences(summary)),
        "scatter": plots.quality_against_cost(summary),
        "most_rows": PAGE_ROWS,
        "style": (TEMPLATES / "report.css").read_text("utf-8"),
        "script": script,
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    write(SUMMARY, summary.model_dump_json(indent=1) + "\n")
    write("summary.md", render("summary.md", summary))
    write("junit.xml", render("junit.xml", summary))
    write(PAGE, render("report.html", summary, runs="".join(evidence(summary)), **page))
