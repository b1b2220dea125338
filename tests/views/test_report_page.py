import os

import pytest
from browser import CHROMIUM, browser
from fake_results import results, run, runs

from loopscore.records import Item, Measurement, Scored, Step, Transcript
from loopscore.results.summary import summarize
from loopscore.store import PATCH, TRANSCRIPT, measure_file
from loopscore.views import evidence
from loopscore.views.files import write_reports

MARKUP = '</script><!--<img src=x onerror="window.ran=1"><script>window.ran=1</script>"\'&amp;'
PANES = "[...document.querySelectorAll('article')].map(pane => pane.lastElementChild.textContent)"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def stored_run(folder, variant, repeat, text, steps=1):
    judged = Measurement(
        type="judge", items=[Item(name="Reads well", outcome=0.5, note=f"reason {text[:200]}")]
    )
    measures = [
        Scored(
            name="Tests",
            hash="h",
            value=0,
            passed=False,
            result=Measurement(type="shell", values={"exitCode": 1}),
        ),
        Scored(name="Judge", hash="j", value=0.5, passed=False, result=judged),
    ]
    made = run(variant, "main", repeat, 0.25, folder, measures=measures)
    os.makedirs(made.attempt.folder)
    made.attempt.write(TRANSCRIPT, Transcript(steps=[Step(kind="assistant", text=f"said {text}")] * steps))
    made.attempt.write(PATCH, f"+added {text}\n".encode() + b"\xff")
    made.attempt.write(measure_file("shell", "h", "log"), f"output {text}".encode())
    return made


def page_of(all_runs, folder):
    data = results(all_runs, folder)
    write_reports(data.store, summarize(data))
    return folder / "report.html"


def test_a_cell_opens_its_run_beside_the_baselines(tab, tmp_path):
    all_runs = [stored_run(tmp_path, name, n, f"{name}{n}") for name in ("plain", "skill") for n in (1, 2)]
    tab.open(page_of(all_runs, tmp_path))
    tab.evaluate("document.querySelector('[data-variant=skill]').click()")
    for text, name in zip(tab.evaluate(PANES), ("skill1", "plain1"), strict=True):
        assert all(f"{part} {name}" in text for part in ("said", "+added", "output", "reason"))
    tab.evaluate("{ const s = document.querySelector('select'); s.selectedIndex = 3; s.onchange() }")
    assert "said skill2" in tab.evaluate(PANES)[0]


def test_markup_stays_text_and_nothing_is_fetched(tab, tmp_path):
    all_runs = [stored_run(tmp_path, name, 1, MARKUP) for name in ("plain", MARKUP)]
    page = page_of([*all_runs, run(MARKUP, "main", 2, "error", message=MARKUP)], tmp_path)
    tab.open(page)
    tab.evaluate("document.querySelectorAll('#grid button')[1].click()")
    assert tab.evaluate(PANES)[0].count(MARKUP) == 4
    assert MARKUP in tab.evaluate("document.querySelector('.headline').textContent")
    assert tab.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert [sent["request"]["url"] for sent in tab.heard("Network.requestWillBeSent")] == [page.as_uri()]
    assert tab.heard("Log.entryAdded", "Runtime.exceptionThrown") == []


def test_the_page_fits_a_phone_and_follows_the_colour_scheme(tab, tmp_path):
    page = page_of(runs("plain", [0] * 6) + runs("long" * 30, [1] * 6), tmp_path)
    backgrounds = set()
    for scheme in ("light", "dark"):
        tab.open(page, width=360, scheme=scheme)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_an_interval_is_drawn_on_the_side_of_its_verdict(tab, tmp_path):
    tab.open(page_of(runs("a", [0.5] * 6) + runs("b", [1] * 6) + runs("c", [0] * 6), tmp_path))
    ends = """['better', 'worse'].map(verdict => {
        const [track, bar] = ['track', 'interval'].map(
            part => document.querySelector(`.${verdict} .${part}`).getBoundingClientRect());
        return [bar.left, bar.right].map(x => Math.sign(x - track.left - track.width / 2)) })"""
    assert tab.evaluate(ends) == [[1, 1], [-1, -1]]


def test_the_page_is_capped_and_says_what_it_left_out(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "PAGE_CHARACTERS", 40_000)
    monkeypatch.setattr(evidence, "MOST_RUNS", 10)
    long = "x" * 30_000 + " the end"
    page = page_of([stored_run(tmp_path, name, n, long, 30) for name in "ab" for n in range(1, 9)], tmp_path)
    assert page.stat().st_size < 100_000
    tab.open(page)
    tab.evaluate("document.querySelector('#grid button').click()")
    tab.evaluate("{ const s = document.querySelector('select'); s.selectedIndex = 7; s.onchange() }")
    late, early = tab.evaluate(PANES)
    assert "no room for this run" in late
    assert all(part in early for part in ("bytes left out", "steps left out", "the end"))
