"""Which file or folder of the repository an import means."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from posixpath import basename, dirname, join, normpath, splitext

from loopscore.authoring.questions.languages import Language
from loopscore.authoring.questions.source import Import, Source

OUTSIDE = "<outside>"
UNKNOWN = "<unknown>"  # it may be in the repository


class Importer:
    def __init__(self, root: Path, paths: Collection[str], sources: dict[str, Source], language: Language):
        self.sources, self.language = sources, language
        self.places = {*sources, *(dirname(path) + "/" for path in sources)}
        self.endings = defaultdict(list)
        for place in sorted(self.places):
            for at in (0, *(slash.end() for slash in re.finditer("/(?=.)", place))):
                self.endings[place[at:]].append(place)
        self.packages: dict[str, str] = {}
        self.entry_words: set[str] = {language.index or ""}
        for path in paths:
            if language.manifest and basename(path) == language.manifest[0]:
                manifest = (root / path).read_text("latin-1")
                self.entry_words.update(re.findall(r"[\w-]+", manifest))
                if named := re.search(language.manifest[1], manifest):
                    self.packages[named[1]] = dirname(path)

    def may_mean(self, entry: Import, path: str) -> bool:
        """Whether an import with an UNKNOWN target could lead to a file."""
        stem = basename(path).partition(".")[0]
        return stem in entry.module or stem == entry.local or stem in self.entry_words

    def follow(self, importer: str, entry: Import) -> tuple[Import, str]:
        """An import and its target: a path, OUTSIDE or UNKNOWN."""
        module = entry.module
        if self.language.dotted:
            dots = len(module) - len(module.lstrip("."))
            start = "./" + "../" * (dots - 1) if dots else ""
            module = start + module[dots:].replace(".", "/")
            if entry.name and (inner := self._find(importer, join(module, entry.name))):
                if self._shadowed(self._find(importer, module), entry.name):
                    return entry, UNKNOWN
                return entry if self.language.classes_only else entry._replace(name=None), inner
        lost = module.startswith(".") and splitext(module)[1] in ("", *self.language.grammars)
        return entry, self._find(importer, module) or (UNKNOWN if lost else OUTSIDE)

    def _shadowed(self, package: str | None, name: str) -> bool:
        """Whether a package's __init__ gives the name of one of its modules to something else."""
        if self.language.classes_only or package not in self.sources:
            return False
        index = self.sources[package]
        imported = (entry.local for entry in index.imports if entry.module != ".")
        return name in {*imported, *(definition.name for definition in index.definitions)}

    def _find(self, importer: str, module: str) -> str | None:
        language = self.language
        for pattern, replacement in language.rewrites:
            module = re.sub(pattern, replacement, module)
        relative = module.startswith(".")
        if relative or language.visibility == "global":
            beside = self._at(join(dirname(importer), module))
            if beside or relative:
                return beside
        for package in sorted(self.packages, key=len, reverse=True):
            if f"{module}/".startswith(f"{package}/"):
                # Only Go promises that a package's paths are its folders.
                inside = join(self.packages[package], module[len(package) + 1 :])
                return self._at(inside) if language.structural else UNKNOWN
        if language.roots is None:
            if language.structural:
                return None if self.packages else UNKNOWN
            return UNKNOWN if re.match(language.aliases, module) or self._ending(module, "/") else None
        return self._under_a_root(importer, module, language.roots)

    def _at(self, module: str) -> str | None:
        forms = (form.format(normpath(module)) for form in self.language.modules)
        places = (form.removeprefix("./") or "/" for form in forms)
        found = self.places.intersection(places)
        return UNKNOWN if len(found) > 1 else next(iter(found), None)

    def _ending(self, module: str, needs: str = "") -> list[tuple[str, str]]:
        """The places whose paths end as `module` does, each with what comes before."""
        forms = [form.format(module) for form in self.language.modules if needs in module]
        return [(place, place[: -len(form)]) for form in forms for place in self.endings.get(form, ())]

    def _under_a_root(self, importer: str, module: str, roots: str) -> str | None:
        index = self.language.index
        found = self._ending(module)
        if index:  # a folder that has one is a package, and no root
            found = [(place, root) for place, root in found if not self._at(root + index)]
        found = [entry for entry in found if not self.language.is_test(entry[0])] or found
        if not found:
            return None
        place, root = found[0]
        # The folder above may be a namespace package, whose json.py is not what `import json` means.
        is_root = not root or re.fullmatch(roots, root) or (importer.startswith(root) and "/" in module)
        return place if len(found) == 1 and is_root else UNKNOWN
