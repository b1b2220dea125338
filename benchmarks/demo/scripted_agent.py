"""A script in place of a coding agent. It calls no model: its tokens are estimates, and it has no price.

It tries prepared function bodies in a random order, seeded by the repeat; most of them are wrong. It keeps
the first, unless an AGENTS.md tells it to run the tests: then it keeps the first that passes the examples.
It reports its commands in a trajectory, as a real CLI's transcript would, so that rules can read them.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

GUESSES = {
    "median": [
        ["return numbers[len(numbers) // 2]"],
        ["return sorted(numbers)[len(numbers) // 2]"],
        ["return sum(numbers) // len(numbers)"],
        [
            "ordered, middle = sorted(numbers), len(numbers) // 2",
            "return (ordered[middle] + ordered[~middle]) / 2",
        ],
    ],
    "mode": [
        ["return max(numbers)"],
        ["return min(numbers)"],
        ["return max(numbers, key=numbers.count)"],
        ["return max(sorted(numbers), key=numbers.count)"],
    ],
}

prompt, source, instructions = sys.stdin.read(), Path("stats.py"), Path("AGENTS.md")
name = next(name for name in GUESSES if name in prompt)
runs_tests = instructions.exists() and "run the tests" in instructions.read_text().lower()
original = source.read_text()
calls = []
for body in random.Random(f"{name} {sys.argv[1]}").sample(GUESSES[name], len(GUESSES[name])):
    source.write_text(original.replace(f'raise NotImplementedError("{name}")', "\n    ".join(body)))
    if not runs_tests:
        break
    calls.append({"function_name": "shell", "arguments": {"command": f"python3 examples.py {name}"}})
    if subprocess.run([sys.executable, "-B", "examples.py", name]).returncode == 0:
        break
steps = [{"source": "agent", "tool_calls": calls}]
Path(os.environ["AGENT_TRAJECTORY_FILE"]).write_text(json.dumps({"steps": steps}))
print(f"Implemented {name}" + (", and the examples pass." if runs_tests else "."))
