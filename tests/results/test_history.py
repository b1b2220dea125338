import json


def test_each_answer_is_kept_once_with_its_commit(project):
    def write(query):
        variants = [{"name": "old", "query": "true"}, {"name": "new", "query": query}]
        project.benchmark(None, variants=variants, options={"runCount": 6, "stopEarly": True})

    write("touch out.txt")
    assert "no verdict yet" in project.cli("history", "b")
    first = project.commit()
    project.run()
    project.cli("report", "b")
    write("touch other.txt")
    project.run()
    second = project.commit()
    project.cli("report", "b")
    past = json.loads(project.cli("history", "b", "--json"))
    assert [(each["commit"], each["dirty"], each["verdict"]) for each in past] == [
        (first, False, "better"),
        (first, True, "inconclusive"),
        (second, False, "inconclusive"),
    ]
    assert (past[0]["decision"]["variant"], project.summary["history"]) == ("new", past)
    listed = project.cli("history", "b").splitlines()
    assert [first[:7] in listed[1], "better" in listed[1], f"{first[:7]}+" in listed[2]] == [True] * 3
