"""Whatever goes wrong, the user gets a line, and the exit code is true."""

import os

import pytest

FAULTY = "import loopscore.{0} as m; m.{1} = lambda *a, **k: 1 / 0; import loopscore.__main__"


@pytest.mark.parametrize(
    ("module", "function"), [("api", "planned"), ("run.stages", "score"), ("run.session", "write_reports")]
)
def test_an_unexpected_error_is_a_line_and_its_traceback_is_logged(project, module, function):
    project.benchmark()
    output = project.cli("-c", FAULTY.format(module, function), "run", "b", program="python", code=1)
    assert "an unexpected ZeroDivisionError" in output and "Traceback" not in output
    assert "Traceback" in (project.root / "home/.cache/loopscore/errors.log").read_text()
    project.run()
    assert project.starts() == 2


def test_a_report_that_cannot_be_written_is_a_line_and_loses_no_run(project):
    project.benchmark()
    (project.results / "summary.md").mkdir(parents=True)
    project.run(code=1)
    assert project.output.splitlines()[-1] == "loopscore: cannot write results/b/summary.md: Is a directory"
    (project.results / "summary.md").rmdir()
    assert project.run() == 0


def test_no_agent_starts_if_its_run_could_not_be_stored(project):
    project.benchmark()
    project.write("results/b/runs", "a file in the way")
    assert project.run(code=1) == 0
    assert "cannot write to the store" in project.output and "Traceback" not in project.output


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--fail-on", "worse"], 3)])
def test_a_closed_pipe_stops_no_run_and_keeps_the_exit_code(project, flags, code):
    variants = [{"name": "good", "query": "touch out.txt"}, {"name": "bad", "query": "true"}]
    project.benchmark(None, variants=variants, options={"runCount": 5})
    reader, writer = os.pipe()
    os.close(reader)
    assert project.start("run", "b", *flags, stdout=writer).wait(120) == code
    assert project.start("show", "b", "good", stdout=writer).wait(120) == 0
    os.close(writer)
    assert project.starts() == project.summary["counts"]["scored"] == 10
