import pytest
from browser import CHROMIUM, browser
from busy_results import busy_results

from loopscore.results.summary import summarize
from loopscore.views.files import write_reports


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """The summary of 4 variants, 12 tasks and 5 repeats, with its reports written."""
    data = busy_results(tmp_path_factory.mktemp("busy"))
    summary = summarize(data)
    write_reports(data.store, summary)
    return summary


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def tab(chromium):
    yield chromium
    assert chromium.heard("Log.entryAdded", "Runtime.exceptionThrown") == []
