"""Pick the subjects to ask about, the same ones for the same files."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import jinja2

from loopscore.authoring.questions.catalog import CATALOG, Answer, Folder
from loopscore.authoring.questions.codebase import Codebase, Uncertain
from loopscore.authoring.questions.languages import LANGUAGES, TEST_FOLDERS, Language
from loopscore.measures.answer import AnswerMeasure

PERIPHERAL = re.compile(
    r"(^|/)(\.\w+|docs?\w*|examples?|samples?|bench\w*|scripts?|tools|contrib|vendor|third.party)/"
)
LEAST_SHARE = 0.1  # of the source's bytes, for a language to be asked about
GOOD_LINES = range(3, 16)
GOOD_ITEMS, MOST_ITEMS = 60, 200
PROMPT = jinja2.Template(files(__package__).joinpath("prompts.jinja").read_text("utf-8"), trim_blocks=True)


@dataclass(frozen=True)
class Question:
    prompt: str
    measure: AnswerMeasure


def choose(root: Path, per_kind: int) -> dict[str, list[Question]]:
    """Up to `per_kind` questions of each kind, taking the languages in turn from the largest."""
    paths = sorted(
        path.relative_to(root).as_posix()
        for path in root.rglob("*")
        if path.is_file() and not path.is_symlink()
    )
    codebases = [Codebase(root, paths, language) for language in _main_languages(root, paths)]
    chosen = {}
    for kind in CATALOG if codebases else ():
        turns = zip_longest(*(_questions(code, kind) for code in codebases))
        chosen[kind] = list(islice((question for turn in turns for question in turn if question), per_kind))
    return chosen


def _main_languages(root: Path, paths: list[str]) -> list[Language]:
    def size(language: Language) -> float:
        return sum(
            (root / path).stat().st_size * (0.01 if language.is_test(path) or PERIPHERAL.search(path) else 1)
            for path in paths
            if path.endswith(tuple(language.grammars))
        )

    sizes = {language: size(language) for language in LANGUAGES}
    main = [language for language in LANGUAGES if sizes[language] > LEAST_SHARE * sum(sizes.values())]
    return sorted(main, key=lambda language: -sizes[language])


def _questions(code: Codebase, kind: str) -> Iterator[Question]:
    """First those about the main code whose answers are neither trivial nor long."""
    subjects, ask = CATALOG[kind]
    spare, seen = [], set()
    for subject in sorted(subjects(code), key=_order):
        try:
            answer = ask(code, subject)
        except Uncertain:
            continue
        lines, items = len(answer.expected), sum(line.count(",") + 1 for line in answer.expected)
        if not 0 < items <= MOST_ITEMS or tuple(answer.expected) in seen:
            continue
        seen.add(tuple(answer.expected))
        peripheral = bool(PERIPHERAL.search(subject.path))
        if lines in GOOD_LINES and items <= GOOD_ITEMS and not peripheral:
            yield from _if_fair(code.language, kind, subject, answer)
        else:
            spare.append(((peripheral, lines == 1, items), subject, answer))
    for _, subject, answer in sorted(spare, key=lambda entry: entry[0]):
        yield from _if_fair(code.language, kind, subject, answer)


def _order(subject: Any) -> tuple[int, bytes]:
    """The largest folder first; anything else in an order that favours no part of the repository."""
    size = sum(not source.is_test for source in subject.sources) if isinstance(subject, Folder) else 0
    return -size, hashlib.sha256(ascii((subject.path, getattr(subject, "name", ""))).encode()).digest()


def _if_fair(language: Language, kind: str, subject: Any, answer: Answer) -> Iterator[Question]:
    """The question, unless echoing it earns something or its own answer would not get full marks."""
    context = {"language": language, "words": language.words, "test_folders": TEST_FOLDERS}
    prompt = PROMPT.render(context, kind=kind, subject=subject).strip()
    measure = AnswerMeasure(type="answer", **vars(answer))
    # Names are read as Latin-1, so only those in ASCII are sure to be spelled as the source spells them.
    if not all(word.isascii() for word in (getattr(subject, "name", ""), *answer.symbols)):
        return
    own = measure.grade("\n".join(answer.expected))
    if own.correctness == own.precision == 1 and not measure.grade(prompt).correctness:
        yield Question(prompt, measure)
