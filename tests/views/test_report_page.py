"""The page's summary, in Chromium."""

import subprocess
from datetime import timedelta

import pytest
from busy_results import LONG_TASK, check, stored
from fake_results import page_of, results, run, runs
from project import ROOT
from real_clis import installed

from loopscore.records import Step
from loopscore.results.history import with_latest
from loopscore.results.summary import summarize
from loopscore.views.files import write_reports

MARKUP = '</script><!--<img src=x onerror="window.ran=1"><script>window.ran=1</script>"\'&amp;'
MARKDOWN = (
    "[a](javascript:window.ran=1) ![b](http://127.0.0.1:9/b.png) <iframe src=x></iframe>\n\n" + ">" * 9000
)
OUT_OF_VIEW = """[...document.querySelectorAll('td, th, pre, select, button, .tag')].filter(
    e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth).map(e => e.innerText)"""
CIRCLES = """[...document.querySelectorAll('#scatter circle[r="10"]')].map(
    e => e.getBoundingClientRect()).map(box => [box.x, box.y])"""


def test_the_script_and_the_styles_pass_the_linter():
    command = [installed("biome"), "check", "--error-on-warnings"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_screen_fits_and_the_first_has_the_decision(tab, busy, width, scheme):
    tab.open(busy.folder / "report.html", width=width, height=700, scheme=scheme)
    (decision,) = tab.texts("#decision")
    assert all(part in decision for part in ("Use agents-md", "$0.24", "luck", "4 runs timed out"))
    assert tab.evaluate("document.querySelector('#decision').getBoundingClientRect().bottom") < 700
    red = tab.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")
    tab.evaluate("for (const fold of document.querySelectorAll('details')) fold.open = true")
    for place, part in (("summary", ".grid"), ("runs", ".runs"), (f"run?task={LONG_TASK}", ".steps")):
        tab.evaluate(f"location.hash = '{place}'")
        tab.texts(part)
        assert tab.evaluate(OUT_OF_VIEW) == []
        assert tab.evaluate(
            "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
        )
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_every_note_cell_and_row_leads_to_some_runs(tab, busy):
    tab.open(busy.folder / "report.html")
    assert tab.evaluate("document.querySelectorAll('#summary :is(li, tbody tr):not(:has(a))').length") == 0
    counts = """(async () => { const counts = {};
        for (const link of document.querySelectorAll('#summary a')) {
            if (link.hash in counts || link.closest('details') || !link.hash.startsWith('#runs')) continue;
            location.replace(link.hash);
            dispatchEvent(new Event('hashchange'));
            await new Promise(done => setTimeout(done));
            counts[link.hash] = parseInt(document.querySelector('[role=status]').innerText);
        } return counts })()"""
    found = tab.evaluate(counts)
    assert len(found) > 40 and all(found.values())
    assert found["#runs?variant=big-model&status=timeout"] == 4
    claimed = next(each for each in busy.why.causes if each.name == "claimed-success")
    assert found["#runs?variant=plain&cause=claimed-success"] == len(claimed.runs["plain"])


def test_a_grid_is_one_stop_for_tab_and_its_cells_have_whole_names(tab, busy):
    tab.open(busy.folder / "report.html")
    assert tab.evaluate("[...document.querySelectorAll('#passes a')].filter(a => !a.tabIndex).length") == 1
    tab.evaluate("document.querySelector('#passes a').focus()")
    for key in ("ArrowDown", "ArrowRight", "ArrowRight"):
        tab.press(key)
    passed = busy.tasks[1].variants["agents-md"].passed
    assert tab.evaluate("document.activeElement.ariaLabel").endswith(f"retry-uploads, agents-md: {passed}/5")


def test_a_few_runs_without_a_price_leave_the_plot_on_cost(tab, busy):
    tab.open(busy.folder / "report.html")
    assert tab.texts("#scatter h2") == ["Overall against cost"]
    assert "(56 of 60 runs)" in tab.texts("#scatter li")[3]
    across = [x for x, _ in tab.evaluate(CIRCLES)]
    assert across.index(max(across)) == 3


def test_dots_in_one_place_can_all_be_read_and_a_variant_without_a_price_is_named(tab, tmp_path):
    all_runs = [each for name in "abcde" for each in runs(name, [1, 1])] + runs("free", [1, 1], cost=None)
    tab.open(page_of(all_runs, tmp_path), width=390)
    dots = tab.evaluate(CIRCLES)
    assert len(dots) == 5
    assert all(max(abs(x - a), abs(y - b)) >= 20 for n, (x, y) in enumerate(dots) for a, b in dots[:n])
    assert "known cost: free" in tab.texts("#scatter")[0]


def test_an_interval_is_drawn_on_the_side_of_its_verdict(tab, tmp_path):
    tab.open(page_of(runs("a", [0.5] * 6) + runs("b", [1] * 6) + runs("c", [0] * 6), tmp_path))
    ends = """['better', 'worse'].map(verdict => {
        const [track, bar] = ['track', 'interval'].map(
            part => document.querySelector(`.bar.${verdict} .${part}`).getBoundingClientRect());
        return [bar.left, bar.right].map(x => Math.sign(x - track.left - track.width / 2)) })"""
    assert tab.evaluate(ends) == [[1, 1], [-1, -1]]


def test_the_history_is_plotted_oldest_first_and_a_dot_leads_to_its_verdict(tab, tmp_path):
    past = []
    for outcomes in ([0, 0], [0, 1], [1, 1]):
        summary = summarize(data := results(runs("a", outcomes), tmp_path))
        past += with_latest(data.store, summary, tmp_path)
        past[-1].date += timedelta(days=len(past))
    summary.history = past
    write_reports(data.store, summary)
    tab.open(tmp_path / "report.html")
    dots = """[...document.querySelectorAll('#history circle')].map(
        dot => [dot.cx, dot.cy].map(at => at.baseVal.valueInSpecifiedUnits))"""
    assert tab.evaluate(dots) == [[0, 100], [50, 50], [100, 0]]
    tab.evaluate("document.querySelectorAll('#history svg a')[1].dispatchEvent(new MouseEvent('click'))")
    (row,) = tab.texts("tr:has(:target)")
    assert f"{past[1].date:%Y-%m-%d}" in row and "50%" in row
    tab.wait_for("document.querySelector(':target').getBoundingClientRect().bottom < innerHeight")


def test_markup_stays_text_and_nothing_is_fetched(tab, tmp_path):
    steps = [
        Step(kind="assistant", text=MARKDOWN),
        Step(kind="tool", tool=MARKUP, text="", command=MARKUP, output=MARKUP),
    ]
    made = run(MARKUP, MARKUP, 1, 0, tmp_path, measures=[check("Tests", False)], failed_tests=[MARKUP])
    stored(made, steps, f"+{MARKUP}", {"Test": MARKUP}, f"{MARKDOWN[:90]}\n\n{MARKUP}")
    page = page_of([made, run(MARKUP, MARKUP, 2, "error", message=MARKUP)], tmp_path)
    tab.open(page)
    assert MARKUP in tab.texts("#decision")[0]
    tab.click("#passes td a")
    tab.texts(".steps")
    for part in ("#Result", "#Steps", "#Diff", "#Checks", ".names", ".title"):
        assert MARKUP in tab.texts(part)[0]
    assert "<iframe src=x>" in tab.texts("#Answer")[0]
    assert tab.evaluate("[window.ran, document.querySelector('img, iframe, .pane a')]") == [None, None]
    assert [sent["request"]["url"] for sent in tab.heard("Network.requestWillBeSent")] == [page.as_uri()]
