"""Read a shell script far enough to say which programs it starts."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

WORD = r"""(?:\$\([^()]*\)|[^\s;&|()<>'"\\`]|\\[^\n]|'[^']*'|"(?:\\.|[^"\\])*+")++"""
TOKEN = re.compile(
    rf"\\\n|#[^\n]*|(?:\d?[<>]{{1,3}}&?|&>>?)[ \t]*(?:{WORD})?|(?P<word>{WORD})|(?P<joint>&&|\|\||[;&|\n])",
    re.DOTALL,
)
QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*+)"|\\(.)""", re.DOTALL)
HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?(\w+)[^\n]*\n(.*?(?:^\s*\1$|\Z))""", re.DOTALL | re.M)
INTERPRETER = re.compile(r"python[\d.]*|(ba|z|da)?sh|node|ruby|perl|php")
KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
# Programs that only start the one that is named after them.
LAUNCHERS = {"env", "exec", "time", "timeout", "nice", "sudo", "xvfb-run", "npx", "bunx", "uvx"}
LAUNCHERS |= {f"{name} run" for name in ("uv", "poetry", "pipenv", "pdm", "hatch", "conda", "coverage")}
LAUNCHERS |= {"pnpm exec", "npm exec", "bundle exec"}
TAKE_A_VALUE = {"--with", "--with-requirements", "--extra", "--group", "--python", "--project", "--directory"}
TAKE_A_VALUE |= {"--package", "--from", "--source", "--prefix", "--filter", "-n", "-p", "-C", "-W", "-X"}
WITH_SUBCOMMANDS = {"git", "npm", "pnpm", "yarn", "bun", "deno", "go", "cargo", "make", "just", "pip", "uv"}
WITH_SUBCOMMANDS |= {"mvn", "mvnw", "gradle", "gradlew", "dotnet", "docker", "rake", "mix", "swift", "bazel"}
WITH_SUBCOMMANDS |= {"manage.py", "setup.py", "composer", "flutter", "hatch", "sbt"}


@dataclass
class Call:
    """A simple command, less its redirections."""

    words: list[str] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # where each word ends in the script
    joint: str = ";"  # the operator that follows it

    @cached_property
    def start(self) -> int:
        """Which word is the program, behind variables, launchers, interpreters and their options."""
        words, at = self.words, 0
        while at < len(words) - 1:
            word, name = words[at], posixpath.basename(words[at])
            is_given_no_file = re.fullmatch(r"-\w*[ce]|-|--test", words[at + 1])
            runs_a_file = INTERPRETER.fullmatch(name) and not is_given_no_file
            if f"{name} {words[at + 1]}" in LAUNCHERS or word in TAKE_A_VALUE:
                at += 2
            elif runs_a_file or name in LAUNCHERS or word in KEYWORDS or re.match(r"\w+=|-|[\d.]+\w?$", word):
                at += 1
            else:
                break
        return min(at, len(words) - 1)

    @property
    def program(self) -> str:
        return re.sub(r"^(python|pip)[\d.]+$", r"\1", posixpath.basename(self.words[self.start]))

    @property
    def arguments(self) -> list[str]:
        return self.words[self.start + 1 :]

    @property
    def operands(self) -> list[str]:
        pairs = zip(self.words[self.start :], self.arguments, strict=False)
        return [word for last, word in pairs if not word.startswith(("-", "+")) and last not in TAKE_A_VALUE]

    @property
    def name(self) -> str:
        """Such as "pytest", "git diff" or "npm run lint"."""
        operands = self.operands if self.program in WITH_SUBCOMMANDS else []
        if self.program == "node" and "--test" in self.arguments:
            return "node --test"
        goes_on = operands[:1] in (["run"], ["clean"], ["pip"])
        return " ".join([self.program, *operands[: 2 if goes_on else 1]])


def calls_in(script: str) -> list[Call]:
    """In order. Brackets are passed over, and so is the text of a here-document."""
    script = HERE_DOCUMENT.sub(lambda found: found[0].removesuffix(found[2]).ljust(len(found[0])), script)
    calls = [Call()]
    for token in TOKEN.finditer(script):
        if token["word"]:
            calls[-1].words.append(QUOTED.sub(lambda part: part[part.lastindex or 0], token["word"]))
            calls[-1].ends.append(token.end())
        elif token["joint"] and calls[-1].words:
            calls[-1].joint = token["joint"].replace("\n", ";")
            calls.append(Call())
    return [call for call in calls if call.words]


def all_calls_in(script: str) -> Iterator[Call]:
    """With those that it hands to `sh -c`."""
    for call in calls_in(script):
        if call.program in ("sh", "bash", "zsh") and call.operands:
            yield from all_calls_in(call.operands[0])
        else:
            yield call
