"""Pick the questions to ask: the hard ones first, and the same ones for the same files."""

import contextlib
import hashlib
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import zip_longest
from pathlib import Path
from typing import Any

from loopscore.authoring.questions.catalog import CATALOG, MOST_ITEMS, Answer, Folder
from loopscore.authoring.questions.codebase import Codebase, Uncertain
from loopscore.authoring.questions.languages import LANGUAGES, TEST_FOLDERS, Language
from loopscore.authoring.questions.resolved import Resolved
from loopscore.authoring.questions.search import GUESSES, Search
from loopscore.authoring.questions.servers import ServerFailed, started
from loopscore.authoring.writing import rendered
from loopscore.measures.answer import AnswerMeasure, Thresholds

LEAST_SHARE = 0.1  # of the source's bytes, for a language to be asked about
GOOD_LINES, GOOD_ITEMS = range(3, 16), 60
HARD_BY_DEFAULT, HARD_OF_A_KIND = 9, 4
ENOUGH_HARD = 3  # with fewer, leaving out the easy ones would leave no benchmark
HARD_FOR_EACH_EASY = 4
LOOKUPS, CANDIDATES = 600, 30  # the most that are spent, and weighed, for each question that is wanted
# At the usual 0.5, an answer that takes every other namesake for a caller would pass.
STRICT = Thresholds(precision=0.8)


class Difficulty(IntEnum):
    HARDEST = 0  # every kind of search fails, even at the usual thresholds
    HARD = 1
    EASY = 2


@dataclass(frozen=True)
class Question:
    kind: str
    subject: Any
    prompt: str
    measure: AnswerMeasure
    difficulty: Difficulty
    awkward: int  # 0 if its answer is neither trivial nor long, nor about examples


@dataclass
class Selection:
    questions: list[Question] = field(default_factory=list)
    languages: list[Language] = field(default_factory=list)
    unserved: dict[Language, str] = field(default_factory=dict)  # with the reason
    uncertain: list[str] = field(default_factory=list)  # kinds
    too_easy: list[str] = field(default_factory=list)  # kinds


def choose(root: Path, per_kind: int | None = None, easy: bool = False) -> Selection:
    """The languages take turns, from the largest."""
    root = root.resolve()
    paths = sorted(
        path.relative_to(root).as_posix()
        for path in root.rglob("*")
        if path.is_file() and not path.is_symlink()
    )
    chosen = Selection(languages=_main_languages(root, paths))
    wanted, found = per_kind or (1 if easy else HARD_OF_A_KIND), []
    for language in chosen.languages:
        try:
            with started(language, root) as server:
                resolved = Resolved(root, paths, language, server)
                found.append({kind: _best(resolved, kind, wanted) for kind in CATALOG})
        except ServerFailed as failure:
            chosen.unserved[language] = str(failure)
            code = Codebase(root, paths, language)
            found.append({kind: _best(code, kind, per_kind or 1) for kind in CATALOG})
    pools = {}
    for kind in CATALOG:
        turns = (question for turn in zip_longest(*(each[kind] for each in found)) for question in turn)
        pools[kind] = sorted(filter(None, turns), key=lambda question: question.difficulty)[:wanted]
    kept = _mostly_hard(pools, per_kind)
    if easy or not kept:
        kept = [question for pool in pools.values() for question in pool[: per_kind or 1]]
    chosen.questions = [question for pool in pools.values() for question in pool if question in kept]
    chosen.uncertain = [kind for kind, pool in pools.items() if not pool]
    chosen.too_easy = [kind for kind, pool in pools.items() if pool and pool[0] not in kept]
    return chosen


def _mostly_hard(pools: dict[str, list[Question]], per_kind: int | None) -> list[Question]:
    """Empty if there are too few hard ones."""
    turns = [(nth, question) for pool in pools.values() for nth, question in enumerate(pool)]
    turns.sort(key=lambda turn: turn[0] + 2 * turn[1].difficulty + turn[1].awkward)
    hard = [question for _, question in turns if question.measure.hard]
    if not per_kind:
        hard = hard[:HARD_BY_DEFAULT]
    easy = [question for _, question in turns if not question.measure.hard]
    return hard + easy[: len(hard) // HARD_FOR_EACH_EASY] if len(hard) >= ENOUGH_HARD else []


def _main_languages(root: Path, paths: list[str]) -> list[Language]:
    def size(language: Language) -> float:
        return sum(
            (root / path).stat().st_size * (1 if language.is_main(path) else 0.01)
            for path in paths
            if path.endswith(tuple(language.grammars))
        )

    sizes = {language: size(language) for language in LANGUAGES}
    main = [language for language in LANGUAGES if sizes[language] > LEAST_SHARE * sum(sizes.values())]
    return sorted(main, key=lambda language: -sizes[language])


def _best(code: Codebase, kind: str, wanted: int) -> list[Question]:
    """The effort is counted and not timed, so that a busy machine finds the same ones."""
    subjects, ask = CATALOG[kind]
    can_be_hard = bool(_search_for(code, kind))
    ideal = (Difficulty.HARDEST if can_be_hard else Difficulty.EASY, 0)
    found: dict[tuple[str, ...], Question] = {}
    allowance = max(wanted, HARD_OF_A_KIND)
    most_effort = code.effort + LOOKUPS * allowance
    for subject in sorted(subjects(code), key=lambda subject: _order(code, kind, subject)):
        with contextlib.suppress(Uncertain):
            answer = ask(code, subject)
            if tuple(answer.expected) not in found and (question := _question(code, kind, subject, answer)):
                found[tuple(answer.expected)] = question
        has_enough = sum(_rank(question) <= ideal for question in found.values()) >= wanted
        is_spent = code.effort > most_effort or len(found) >= CANDIDATES * allowance
        if has_enough or (is_spent and can_be_hard):
            break
    return sorted(found.values(), key=_rank)[:wanted]


def _search_for(code: Codebase, kind: str) -> Any:
    """The method of `Search` that answers this kind, if it can be wrong where the codebase is right."""
    return getattr(Search, kind.replace("-", "_"), None) if code.has_types else None


def _rank(question: Question) -> tuple[Difficulty, int]:
    return question.difficulty, question.awkward


def _order(code: Codebase, kind: str, subject: Any) -> tuple[int, bytes]:
    """The largest folder, or the names that mislead, first; then in an order that favours no part."""
    if isinstance(subject, Folder):
        weight = sum(source in code.main_sources for source in subject.sources)
    else:
        namesakes = [
            d for d in code.definitions.get(getattr(subject, "name", ""), ()) if code.counts(d.source)
        ]
        misleads = kind != "callees" and (len(namesakes) > 1 or subject in code.aliases)
        weight = 1 if misleads else 0
    return -weight, hashlib.sha256(ascii((subject.path, getattr(subject, "title", ""))).encode()).digest()


def _question(code: Codebase, kind: str, subject: Any, answer: Answer) -> Question | None:
    """None if echoing it earns something, or its own answer would not get full marks."""
    lines, items = len(answer.expected), sum(line.count(",") + 1 for line in answer.expected)
    # Names are read as Latin-1, so only those in ASCII are sure to be spelled as the source spells them.
    if not 0 < items <= MOST_ITEMS or not "".join([getattr(subject, "title", ""), *answer.symbols]).isascii():
        return None
    language, search = code.language, _search_for(code, kind)
    context = {"language": language, "words": language.words, "test_folders": TEST_FOLDERS}
    prompt = rendered("questions/prompts", kind=kind, subject=subject, typed=bool(search), **context).strip()
    usual = AnswerMeasure(type="answer", **vars(answer))
    own = usual.grade(_marked(answer.expected))
    if not own.correctness == own.precision == 1 or usual.grade(prompt).correctness:
        return None
    is_good_size = lines in GOOD_LINES and items <= GOOD_ITEMS
    awkward = 0 if is_good_size else 1
    if lines == 1:
        awkward += 1
    if not all(language.is_main(path) or language.is_test(path) for path in answer.files):
        awkward += 1
    strict = usual.model_copy(update={"hard": True, "thresholds": STRICT})

    def passes(measure: AnswerMeasure, guess: Any) -> bool:
        return not search or measure.succeeded(measure.grade(_marked(search(Search(code, guess), subject))))

    if passes(strict, GUESSES[0]):
        return Question(kind, subject, prompt, usual, Difficulty.EASY, awkward)
    difficulty = Difficulty.HARD if any(passes(usual, guess) for guess in GUESSES) else Difficulty.HARDEST
    return Question(kind, subject, prompt, strict, difficulty, awkward)


def _marked(lines: list[str]) -> str:
    return "\n".join(["<answer>", *lines, "</answer>"])
