"""Generated questions, asked through a real CLI with and without a real code-index server."""

import yaml
from model_server import Call, Say
from real_clis import BIN, agent_block, environment, installed, serving
from test_questions import PYTHON, lay_out

KNOWN, LOOKED_UP = "taxed (shop/money.py)", {"weigh": "shop/cart.py"}


def model(request):
    """Knows one caller by itself, and the other only if the server's reply names it."""
    if not any(tool.endswith("codegraph_explore") for tool in request.tools):
        return Say(KNOWN)
    if request.step == 0:
        return Call("codegraph_explore", {"query": "rounded " + " ".join(LOOKED_UP)})
    reply = str(request.messages[-1])
    found = (f"{name} ({path})" for name, path in LOOKED_UP.items() if f"def {name}(" in reply)
    return Say("\n".join(["<answer>", KNOWN, *found, "</answer>"]))


def test_the_index_that_was_prepared_once_answers_in_each_run(project):
    lay_out(project.folder / "shop", PYTHON)
    project.commit(cwd="shop")
    project.env |= environment(project.root / "home")
    indexer = f"env DO_NOT_TRACK=1 CODEGRAPH_NO_DAEMON=1 {installed('codegraph')}"
    server = ("--mcp", f"{indexer} serve --mcp", "--prepare", f"{indexer} init --yes")
    project.cli("questions", "shop", "-o", "b.bench.yaml", *server)
    document = yaml.safe_load((project.folder / "b.bench.yaml").read_text())
    document["options"]["readable"] = [str(BIN.parent)]
    with serving(model) as scripted:
        document["variantDefaults"]["agent"] = agent_block("copilot", scripted)
        project.write("b.bench.yaml", yaml.safe_dump(document))
        project.run("--task", "callers", "--runs", 1)
    control, served = (run for run in project.summary["runs"] if run["task"] == "callers")
    assert (control["passed"], control["answer"]["missed"]) == (False, ["weigh (shop/cart.py)"])
    assert (served["passed"], served["toolCalls"]) == (True, {"index/codegraph_explore": 1})
    assert "prepare took" in project.output
