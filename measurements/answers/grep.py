"""Answer a question with `git grep` and indentation alone. It shares nothing with the generator."""

import functools
import re
import subprocess
from collections import Counter

FUNCTION = re.compile(
    r"\s*(?:async )?def (\w+)|func (?:\(\w* ?\*?(?P<receiver>\w+).*?\) )?(\w+)"
    r"|\s*(?:export )?(?:default )?(?:async )?function\*? (\w+)"
    r"|(?:export )?const (\w+)\b[^=]*= (?:async )?[(<]"
    r"|(?:  |\t)(?:(?:public|private|protected|static|async|override|abstract) )*"
    r"#?(\w+)(?:<.*>)?\((?:.*[{(;]|)$"
)
TYPE = re.compile(r"(?:export )?(?:default )?(?:abstract )?(?:class|interface|type|enum) (\w+)")
VALUE = re.compile(r"(?:export (?:const|let)|var|const) (\w+)|(\w+)(?::.*)? = ")


class Grep:
    def __init__(self, root, paths):
        self.root, self.paths = root, set(paths)
        self.hits, self.outline = functools.cache(self._hits), functools.cache(self._outline)

    def _hits(self, name):
        command = ["git", "grep", "--no-index", "-Inwz", "-F", name]
        found = subprocess.run(
            command, cwd=self.root, capture_output=True, text=True, errors="replace"
        ).stdout
        rows = (row.split("\0", 2) for row in found.split("\n") if row.count("\0") >= 2)
        code = (row for row in rows if row[0] in self.paths and not re.match(r"\s*(#|//|\*)", row[2]))
        return [(path, int(number) - 1, text) for path, number, text in code]

    def _outline(self, path):
        """For each line: its text, the outermost function around it, and whether that starts there."""
        lines, owner, holder, depth = [], None, None, 0
        for text in (self.root / path).read_text(errors="replace").split("\n"):
            indent, starts = len(text) - len(text.lstrip()), False
            if re.match(r"\s*[\w@]", text) and indent <= depth:
                owner = None
            if re.match(r"\w", text):
                holder = found[1] if (found := TYPE.match(text)) else None
            if not owner and (found := FUNCTION.match(text)) and (holder or not indent):
                holder = found["receiver"] or holder
                owner, depth, starts = ".".join(filter(None, [holder, found[found.lastindex]])), indent, True
            lines.append((text, owner, starts))
        return lines

    def _owners(self, hits):
        return {(owner, path) for path, number, _ in hits if (owner := self.outline(path)[number][1])}

    def _calls(self, title):
        name = title.rpartition(".")[2]
        calls = (hit for hit in self.hits(name) if re.search(rf"\b{name}(<.*>)?\(", hit[2]))
        return [hit for hit in calls if not self.outline(hit[0])[hit[1]][2]]

    def _definitions(self, name):
        starts = self._owners(hit for hit in self.hits(name) if self.outline(hit[0])[hit[1]][2])
        return {(title, path) for title, path in starts if title.rpartition(".")[2] == name}

    def _exports(self, path):
        rows = [text for text, _, _ in self.outline(path) if re.match(r"\w", text)]
        rows = [text for text in rows if not text.startswith("func (")]
        found = filter(None, (FUNCTION.match(text) or TYPE.match(text) or VALUE.match(text) for text in rows))
        public = {".py": r"(?!_)", ".go": r"[A-Z]"}.get(path[-3:])
        return [
            each[each.lastindex]
            for each in found
            if (re.match(public, each[each.lastindex]) if public else each[0].startswith("export"))
        ]

    def callers(self, title, path):
        return self._owners(self._calls(title)) - {(title, path)}

    def callees(self, title, path):
        body = [text for text, owner, starts in self.outline(path) if owner == title and not starts]
        names = set(re.findall(r"(\w+)\(", "\n".join(body)))
        return {each for name in names for each in self._definitions(name)} - {(title, path)}

    def blast_radius(self, title, path):
        reached = {(title, path)}
        for _ in range(3):
            reached |= {caller for callee in sorted(reached)[:200] for caller in self.callers(*callee)}
        return reached - {(title, path)}

    def consumers(self, title, path):
        return self._owners(hit for hit in self.hits(title.rpartition(".")[2]) if hit[0] != path)

    def implementations(self, title, path):
        if not path.endswith(".go"):
            heir = re.compile(rf".*?(?:class|interface) (\w+).*\b{title}\b")
            return {(found[1], where) for where, _, text in self.hits(title) if (found := heir.match(text))}
        body = re.search(rf"(?s)\b{title} interface ?{{(.*?)\n}}", (self.root / path).read_text())
        methods = re.findall(r"(?m)^\s*(\w+)\(", body[1] if body else "")
        having = (
            {(t.partition(".")[0], p) for t, p in self._definitions(name) if "." in t} for name in methods
        )
        return {
            each for each, count in Counter(e for s in having for e in s).items() if count == len(methods)
        }

    def fan_in(self, title, path):
        functions = sorted({owner for _, owner, starts in self.outline(path) if starts and "__" not in owner})
        functions.sort(key=lambda each: -len({hit[0] for hit in self._calls(each)} - {path}))
        return {(each, path) for each in functions[:3]}

    def dead_code(self, title, path):
        functions = {owner for _, owner, _ in self.outline(path)}
        return {(name, path) for name in self._exports(path) if name in functions and not self._calls(name)}

    def deletion_impact(self, title, path):
        return {(name, hit[0]) for name in self._exports(path) for hit in self.hits(name) if hit[0] != path}
