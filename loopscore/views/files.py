"""The reports that are files."""

from loopscore.results.models import Summary
from loopscore.store import PAGE, SUMMARY, Store
from loopscore.views.listed import as_csv
from loopscore.views.page import page
from loopscore.views.templating import render


def write_reports(store: Store, summary: Summary) -> None:
    write = store.write_report
    write(SUMMARY, summary.model_dump_json(indent=1) + "\n")
    write("summary.md", render("summary.md", summary))
    write("junit.xml", render("junit.xml", summary))
    write("runs.csv", as_csv(summary))
    write(PAGE, page(summary, store.report(PAGE)))
