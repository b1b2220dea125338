"""report.html: the summary as HTML, the viewer's script, and last the evidence, which nothing waits for."""

import json
import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from loopscore import __version__
from loopscore.results.models import Summary
from loopscore.text import printable
from loopscore.views import cells, evidence, grids, history, listed, plots
from loopscore.views.templating import render

HERE = Path(__file__).parent
STYLES = ("base", "summary", "viewer")
# Of the script's modules: each comes after those that it imports.
ORDER = ("libraries", "address", "evidence", "choosing", "text", "list", "sections", "run", "tables", "main")
IMPORT_OR_EXPORT = re.compile(r"^import [^;]+;\n|^export ", re.MULTILINE)
EVIDENCE = '<script type="text/plain" id="'
MOST_ROWS = 500  # of one table


def _joined(*names: str) -> str:
    return "\n".join((HERE / name).read_text("utf-8") for name in names)


def _scripts() -> list[str]:
    """A page that is one file cannot import, so its modules share one scope."""
    own = IMPORT_OR_EXPORT.sub("", _joined(*(f"script/{name}.js" for name in ORDER)))
    libraries = _joined("vendor/notice.js", "vendor/htm-preact.js", "vendor/marked.js")
    return [libraries, f'"use strict";\n{{\n{own}}}']


def _evidence_in(earlier: Path) -> dict[str, str]:
    """By id. It only saves time, so a page that is missing or cut short does no harm."""
    try:
        with earlier.open(encoding="utf-8", errors="replace") as lines:
            whole = (line for line in lines if line.startswith(EVIDENCE) and line.endswith("</script>\n"))
            parts = (line[len(EVIDENCE) :].removesuffix("</script>\n").partition('">') for line in whole)
            return {id: data for id, _, data in parts}
    except OSError:
        return {}


def page(summary: Summary, earlier: Path) -> str:
    scripts, runs = _scripts(), listed.selected(summary)
    hashes = [b64encode(sha256(script.encode()).digest()).decode() for script in scripts]
    packed = evidence.packed(runs, _evidence_in(earlier), edition=f"{__version__} {hashes}")
    html = render(
        "report.html",
        summary,
        roles=cells.roles(summary),
        passes=grids.passes(summary),
        panels=list(plots.differences(summary)),
        scatter=plots.quality_against_cost(summary),
        history=history.plot(summary),
        past=history.table(summary.history),
        most_rows=MOST_ROWS,
        run_count=len(runs),
        style=_joined(*(f"style/{name}.css" for name in STYLES)),
        script_hashes=hashes,
    )
    rows = json.dumps(listed.for_the_page(summary, packed), ensure_ascii=False, separators=(",", ":"))
    rows = printable(rows).replace("<", "\\u003c")
    data = {each.id: each.data for each in packed.values()}
    parts = [html, f'<script type="application/json" id="runs">{rows}</script>\n']
    parts += [f"<script>{script}</script>\n" for script in scripts]
    parts += [f'{EVIDENCE}{id}">{text}</script>\n' for id, text in data.items()]
    return "".join(parts)
