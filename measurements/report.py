"""Time writing and using the page of 1,000 runs with long transcripts. Needs Chromium and the dev extra."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import Tab, browser
from busy_results import busy_results

from loopscore.results.summary import summarize
from loopscore.views.files import write_reports

STATUS = "document.querySelector('[role=status]')?.innerText"
ACTIONS = {
    "List the runs": ("location.hash = 'runs'", f"{STATUS}?.startsWith('1000 of')"),
    "Filter them": ("location.hash = 'runs?variant=plain'", f"{STATUS}.startsWith('250 of')"),
    "Open two side by side": ("location.hash = 'run'", "document.querySelector('.steps')"),
    "Search all evidence": ("location.hash = 'runs?search=pytest'", f"/runs The steps/.test({STATUS})"),
    "Search it again": ("location.hash = 'runs?search=no+such+text'", f"{STATUS}.startsWith('0 of')"),
}


def report(what: str, seconds: float, cpu_seconds: float) -> None:
    print(f"{what:28}{seconds:6.2f} s {cpu_seconds:6.2f} s of CPU", flush=True)


def main_thread_seconds(tab: Tab) -> float:
    metrics = {each["name"]: each["value"] for each in tab.send("Performance.getMetrics")["metrics"]}
    return metrics["TaskDuration"]


def write(folder: Path) -> None:
    data = busy_results(folder, tasks=50, repeats=5, reads=25)
    summary = summarize(data)
    for what in ("Write the reports", "Write them again"):
        start, cpu_start = time.perf_counter(), time.process_time()
        write_reports(data.store, summary)
        report(what, time.perf_counter() - start, time.process_time() - cpu_start)
    transcripts = sum(path.stat().st_size for path in folder.rglob("transcript.json"))
    page = (folder / "report.html").stat().st_size
    print(f"{transcripts / 1e6:.0f} MB of transcripts, and a page of {page / 1e6:.0f} MB")


def use(tab: Tab, page: Path) -> None:
    tab.send("Performance.enable", timeDomain="threadTicks")
    tab.open(page)
    loaded = tab.evaluate("performance.getEntriesByType('navigation')[0].domComplete")
    report("Open the page", loaded / 1000, main_thread_seconds(tab))
    for what, (action, is_done) in ACTIONS.items():
        start, cpu_start = time.perf_counter(), main_thread_seconds(tab)
        tab.evaluate(action)
        tab.wait_for(f"Boolean({is_done})")
        report(what, time.perf_counter() - start, main_thread_seconds(tab) - cpu_start)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        write(Path(scratch, "results"))
        with browser(Path(scratch, "profile")) as opened:
            use(opened, Path(scratch, "results/report.html"))
