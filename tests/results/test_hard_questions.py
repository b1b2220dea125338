"""What the summary says of a benchmark of questions."""


def ask(project, control, **hardness):
    """`control` is what the first variant says to every question; the second says the right answer."""
    tasks = [
        {"name": name, "measure": [{"type": "answer", "expected": [name], "hard": hard}]}
        for name, hard in hardness.items()
    ]
    variants = [{"name": "control", "query": f"echo {control}"}, {"name": "index", "query": "echo one two"}]
    project.benchmark(None, None, variants=variants, tasks=tasks)
    return project.run()


def test_hard_questions_have_figures_of_their_own_and_marking_one_starts_no_agent(project):
    ask(project, "one", one=False, two=False)
    assert [variant["hard"] for variant in project.summary["variants"]] == [None, None]
    assert ask(project, "one", one=False, two=True) == 0
    control, index = project.summary["variants"]
    assert [task["hard"] for task in project.summary["tasks"]] == [False, True]
    assert (control["easy"]["passRate"], control["hard"]["passRate"], index["hard"]["passRate"]) == (1, 0, 1)
    assert (control["hard"]["runs"], control["hard"]["answer"]["missed"]) == (2, ["two"])
    assert project.summary["ceiling"] is None


def test_a_control_that_passes_everything_is_the_first_thing_said(project):
    ask(project, "two one", one=False, two=False)
    assert project.summary["ceiling"].startswith("control already passes 4 of 4 runs")
    assert project.summary["headline"][0] == project.summary["ceiling"]
