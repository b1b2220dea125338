"""Are the expected answers of `loopscore questions` right, and does a plain search get them wrong?

    python measurements/questions.py [--per-kind N] CLONE[@REF]...

Needs tsc 7, gopls and go on PATH, and for the second opinion `pyright-langserver` on PATH and typescript@5
on NODE_PATH. A question of a kind that the search script does not try counts as one that it passes.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from answers import python_uses
from answers.grep import Grep

from loopscore.authoring.questions.choosing import choose
from loopscore.git import Repository

HERE = Path(__file__).resolve().parent / "answers"
PROGRAMS = {"typescript": ["node", HERE / "typescript_uses.cjs"], "go": ["go", "run", HERE / "go_uses.go"]}


class SecondTool:
    """Answers from a table of uses: path, function, what it names, that one's path, is it called, heir."""

    def __init__(self, root, paths, language):
        if language.name == "python":
            self.uses = list(python_uses.uses(root, paths))
        else:
            env = os.environ | {"GOPROXY": "off", "GOTOOLCHAIN": "local"}
            output = subprocess.check_output(
                PROGRAMS[language.name], cwd=root, env=env, input=json.dumps(paths).encode()
            )
            self.uses = json.loads(output)
        self.uses = [use for use in self.uses if use[3] in set(paths)]
        self.of = defaultdict(list)
        for use in self.uses:
            self.of[use[2], use[3]].append(use)

    def callers(self, *subject):
        return {(use[1], use[0]) for use in self.of[subject] if use[4]}

    def callees(self, title, path):
        return {(use[2], use[3]) for use in self.uses if use[:2] == [path, title] and use[4]}

    def blast_radius(self, *subject):
        reached = {subject}
        for _ in range(3):
            reached |= {caller for callee in reached for caller in self.callers(*callee)}
        return reached - {subject}

    def consumers(self, title, path):
        return {(use[1], use[0]) for use in self.of[title, path] if use[1] and use[0] != path}

    def implementations(self, *subject):
        return {(use[5], use[0]) for use in self.of[subject] if use[5]}

    def fan_in(self, title, path):
        calls = {(use[2], use[0]) for use in self.uses if use[3] == path != use[0] and use[4]}
        files = Counter(name for name, _ in calls if not name.rpartition(".")[2].startswith("__"))
        return {(name, path) for name, _ in files.most_common(3)}

    def deletion_impact(self, title, path):
        named = {(use[2], use[0]) for use in self.uses if use[3] == path != use[0] and "implied" not in use}
        is_public = {".py": lambda name: name[0] != "_", ".go": lambda name: name[0].isupper()}
        return {
            (name, user) for name, user in named if "." not in name and is_public.get(path[-3:], bool)(name)
        }


def graded(tool, question):
    """None if the tool does not try this kind."""
    method = getattr(tool, question.kind.replace("-", "_"), None)
    if not method:
        return None
    found = method(getattr(question.subject, "title", ""), question.subject.path)
    form = "{} → {}" if question.kind == "deletion-impact" else "{} ({})"
    return question.measure.grade(
        "\n".join(["<answer>", *(form.format(*each) for each in found), "</answer>"])
    )


def measure(root, per_kind):
    started, before = time.monotonic(), sum(os.times()[:4])
    default = choose(root)
    print(f"  {time.monotonic() - started:.1f} s, {sum(os.times()[:4]) - before:.1f} s of CPU")
    assert not default.unserved, default.unserved
    sample, counts = choose(root, per_kind, easy=True), Counter()
    files = [path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()]
    for language in default.languages:
        paths = sorted(
            path for path in files if path.endswith(tuple(language.grammars)) and not language.is_test(path)
        )
        grep, second = Grep(root, paths), SecondTool(root, paths, language)
        for question in (each for each in default.questions if language.title in each.prompt):
            searched, own = graded(grep, question), question.measure.grade(question.measure.model_answer())
            counts["default questions"] += 1
            counts["hard"] += question.measure.hard
            counts["passed by their own answer"] += question.measure.succeeded(own)
            counts["passed by search"] += not searched or question.measure.succeeded(searched)
        asked = {
            each.prompt: each
            for each in (*default.questions, *sample.questions)
            if language.title in each.prompt
        }
        for question in asked.values():
            if searched := graded(grep, question):
                sort = "hard" if question.measure.hard else "easy"
                counts[f"{sort} in the sample"] += 1
                counts[f"{sort} passed by search"] += question.measure.succeeded(searched)
            if opinion := graded(second, question):
                counts["checked by a second tool"] += 1
                counts["agree"] += opinion.f1 == 1
                if opinion.f1 < 1:
                    subject = f"{getattr(question.subject, 'title', '')} ({question.subject.path})"
                    print(f"  {question.kind} {subject}: it lacks {opinion.missed} and adds {opinion.extra}")
    print("".join(f"  {name}: {count}\n" for name, count in sorted(counts.items())), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clones", nargs="+")
    parser.add_argument("--per-kind", type=int, default=10, help="the size of the sample")
    arguments = parser.parse_args()
    for clone, _, ref in (each.partition("@") for each in arguments.clones):
        repository = Repository.at(clone, Path.cwd())
        commit = repository.commit(ref or "HEAD")
        print(clone, commit[:12], flush=True)
        with tempfile.TemporaryDirectory() as tree:
            repository.export(commit, Path(tree))
            measure(Path(tree).resolve(), arguments.per_kind)
