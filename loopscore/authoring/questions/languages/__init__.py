"""What is particular to a language: a table in languages.toml, and a tree-sitter query.

A query's captures:

    function, type, value, macro   a definition, with its `name`, and in Go its `container`
    scope                          other code that runs as a function does, but has no name to answer with
    block                          what is defined in here is local
    call, base, declaration        a name that is called; inherited from, by `subtype`; only announced
    binding                        a name that means something else here, such as a parameter
    export, private, registered    an exported name; a definition that is not; an accessor or decorated one
    signature                      a call in here is not sure to count as one
    interface                      the name of a Go type that is one
    module                         an import of a name (`imported`, `alias`), a `namespace` or a `wildcard`
    text                           comments and strings, whose words name nothing
    renamed, quoted                a name in an import or export that changes it; a string that may be a name
    doubt, opaque                  code whose names cannot be judged; exports that cannot be listed
    error                          code that the grammar has misread
    branch                         adds one to cyclomatic complexity
"""

import functools
import pkgutil
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Literal

import tree_sitter

TEST_FOLDERS = ("test", "tests", "__tests__")
PERIPHERAL = re.compile(
    r"(^|/)_*(\.\w+|docs?(_\w+)?|([\w-]+[_-])?(examples?|samples?|demos?|bench\w*|tests?)|tutorials?|playground|perf[\w-]*"
    r"|scripts?|tools|contrib|vendor|third.party|fixtures|testdata|mocks|e2e)_*/"
    r"|(^|[/._-])(bench(marks?)?|examples?|demo)([._-][^/]*)$|(^|/)(conftest|setup|noxfile)\.py$|\.config\.\w+$"
)


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    title: str
    grammars: dict[str, str]  # by file extension
    unparsed: Sequence[str]  # extensions of files that can use this language's names
    tests: Sequence[str]  # file names
    modules: Sequence[str]  # the paths that an import may mean; a folder ends in "/"
    words: dict[str, str]  # for the prompts
    server: Sequence[str] = ()  # the command of its language server
    install: str = ""  # how to get that
    ids: dict[str, str] = field(default_factory=dict)  # what servers call a file, where that is not `name`
    hides_unions: bool = False  # for a call on `A | B`, its server gives only the first definition
    unbuilt: str = "(?!)"  # paths that its own tools pass over
    public: str | None = None  # how an exported name starts, where no keyword says so
    visibility: Literal["file", "package", "global"] = "file"  # how far a name reaches without an import
    structural: bool = False  # a type implements an interface by having its methods
    classes_only: bool = False  # every function is a method, and its class calls it by its bare name
    access: Sequence[str] = (".",)  # the operators that reach a member
    include: str = "(?!)"  # an import that may stand where the grammar allows none
    stand_ins: str = "(?!)"  # paths of code that stands in for other code, or does so on some systems
    pasted: str = "(?!)"  # marks a name that, where no definition is written out, a macro may have made
    dotted: bool = False  # an import separates folders with dots
    rewrites: Sequence[Sequence[str]] = ()  # pattern and replacement, from an import to a path
    index: str | None = None  # the file that stands for its folder
    roots: str | None = None  # where imports may start, besides the folders above the importer
    manifest: Sequence[str] = ()  # the file that names a package, and the pattern of that name
    aliases: str = "(?!)"  # how an import starts that a build tool maps into the repository

    def is_test(self, path: str) -> bool:
        *folders, name = path.split("/")
        in_folder = any(folder in TEST_FOLDERS for folder in folders)
        return in_folder or any(fnmatchcase(name, glob) for glob in self.tests)

    def is_main(self, path: str) -> bool:
        # A Java package is often com/example.
        outside_packages = re.sub(r"\bsrc/main/java/.*", "", path)
        return not (
            self.is_test(path) or PERIPHERAL.search(outside_packages) or re.search(self.unbuilt, path)
        )


@functools.cache
def grammar(language: Language, loader: str) -> tuple[tree_sitter.Parser, tree_sitter.Query]:
    loaded = tree_sitter.Language(pkgutil.resolve_name(loader)())
    query = files(__name__).joinpath(f"{language.name}.scm").read_text("utf-8")
    return tree_sitter.Parser(loaded), tree_sitter.Query(loaded, query + "(ERROR) @error")


_TABLES = tomllib.loads(files(__name__).joinpath("languages.toml").read_text("utf-8"))
LANGUAGES = [Language(name, **table) for name, table in _TABLES.items()]
