"""Score an agent's final message against the expected lines, whatever form it takes.

The message is read twice, as the list it holds and as a whole, and the better reading counts. In both,
whatever can earn correctness can also cost precision, so naming everything never pays.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from loopscore.records import Item, Measurement, Record

ARROW = re.compile(r"--?>|=>|[→⇒⟶]")
WORD = re.compile(r"[\w$@./-]+")
MARKED_WORD = re.compile(r"([`'\"]?)([\w$@./-]+)(\(\))?")
QUALIFIER = re.compile(r"(?<=\w)(?:::|#|\)\.)(?=[^\W\d])")
LINE_NUMBER = re.compile(r"(?<=\w)(?::|#L)\d+(?:[-:]L?\d+)?\b")
BULLET = re.compile(r"\s*(?:[-*+•–]\s|\(?\d+[.)]\s|\|)")
FENCE = re.compile(r"\s*(?:```|~~~)(\w*)\s*$")
LIST_FENCES = ("", "text", "txt", "plaintext", "json", "yaml", "markdown")
SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=\]),")
ASIDE = re.compile(r"\([^()]+\)")
REMARK = re.compile(r"\s[-–]\s|—|:\s|\||\s#\s|\s//\s")
SEPARATOR = re.compile(r",|\s(?:and|or|&)\s")
CODE_LIKE = re.compile(r"[_$./\d]|[a-z][A-Z]|[A-Z]{2}[a-z]")
PATH = re.compile(r"/|\.(?:pyi?|[cm]?[jt]sx?|go|java|[ch]|[ch]pp|cc|cs|rs|rb|kt|php|md|json|ya?ml|toml)$")
DENIAL = re.compile(r"\b(?:not|cannot|unable|sorry|apologi[sz]e)\b|n['’]t\b", re.IGNORECASE)
NONE = re.compile(r"(?:^|:|\b(?:is|are|found)\b)[\W_]{0,9}none[*_`'\"]*(?:\s?[^\w\s]|\s[-–—(]|\s*$| found)")
PROSE_WORDS = frozenset(
    re.findall(
        r"\S+",
        "a an the i it its is are was be been has have of in on to by at from for with via that this these "
        "which there no not only also both if as call calls called use uses used depends imports line lines "
        "extends implements function functions method methods class file files directly e.g i.e "
        "answer note done thanks",
    )
)
LONGEST_PHRASE = 10  # this many words in a row without one of PROSE_WORDS are a list
LISTS = ("missed", "extra")
MOST_EXTRAS = 200  # kept for the reports; precision counts them all

Claim = tuple[str | None, str]  # a value, and the key that it stands under


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # the expected term if it matches one, else as written
    known: bool
    code: bool  # written as code is, so not a word of a sentence


@dataclass(frozen=True, slots=True)
class Line:
    depth: int
    arrow: bool
    listed: list[Word]  # what it opens with, if it is an entry of a list
    named: list[Word]  # every name in it
    prose: bool = False


class Grade(Record):
    correctness: float
    precision: float
    file_coverage: float
    symbol_coverage: float
    missed: list[str]
    extra: list[str]

    @property
    def f1(self) -> float:
        both = self.correctness + self.precision
        return 2 * self.correctness * self.precision / both if both else 0

    @staticmethod
    def of(found: Measurement) -> "Grade":
        lines = {kind: [item.name for item in found.items if item.outcome == kind] for kind in LISTS}
        return Grade.model_validate(found.values | lines)

    @staticmethod
    def mean(grades: "Sequence[Grade]") -> "Grade | None":
        """With the lines that any of them missed or added."""
        if not grades:
            return None
        figures = {
            name: fmean(getattr(each, name) for each in grades)
            for name in Grade.model_fields
            if name not in LISTS
        }
        lines = {
            kind: list(dict.fromkeys(line for each in grades for line in getattr(each, kind)))
            for kind in LISTS
        }
        return Grade.model_validate(figures | lines)

    def as_measurement(self) -> Measurement:
        items = [Item(name=line, outcome=kind) for kind in LISTS for line in getattr(self, kind)]
        return Measurement(values=self.model_dump(exclude=set(LISTS)), items=items)


def grade(reader: "Reader", message: str) -> Grade:
    message = reader.plain(message)
    lines = list(reader.lines(message))
    paths = {reader.term(word) for word in WORD.findall(message)}
    names = paths | {part for word in WORD.findall(message.casefold()) for part in _owners(word)}

    def reading(whole: bool) -> Grade:
        given = dict.fromkeys(reader.claims(lines, whole))
        missed = [line for line, claims in reader.expected.items() if not claims <= given.keys()]
        extra = [claim for claim in given if claim not in reader.wanted]
        right = len(given) - len(extra)
        if whole and right and extra and extra[0] == (None, _subject(lines)):
            del extra[0]
        return Grade(
            correctness=(len(reader.expected) - len(missed)) / len(reader.expected),
            precision=right / (right + len(extra)) if right else 0,
            file_coverage=_share(reader.files, paths),
            symbol_coverage=_share(reader.symbols, names),
            missed=missed,
            extra=[f"{key} → {value}" if key else value for key, value in extra[:MOST_EXTRAS]],
        )

    readings = [reading(whole) for whole in (False, True) if whole or any(line.listed for line in lines)]
    return max(readings, key=lambda result: result.f1)


class Reader:
    """Finds one measure's terms, and their rivals, in a message."""

    def __init__(self, expected: Iterable[str], files: Iterable[str], symbols: Iterable[str]) -> None:
        self.phrases: dict[str, str] = {}
        self.expected = {line: self._expect(line) for line in expected}
        self.files = {self._learn(path) for path in files}
        self.symbols = {self._learn(name) for name in symbols}
        self.wanted = {claim for claims in self.expected.values() for claim in claims}
        self.keys = {key for key, _ in self.wanted if key}
        self.answers = self.keys | {value for _, value in self.wanted}
        self.terms = self.answers | self.files | self.symbols
        self.sorts = {bool(PATH.search(term)) for term in self.answers - {"none"}} or {False, True}
        self.key_sorts = {bool(PATH.search(key or value)) for key, value in self.wanted}
        self.longest = max(map(len, self.terms))

    def _expect(self, line: str) -> set[Claim]:
        key, _, values = ARROW.sub("→", line).partition("→")
        if not values.strip():
            return {(None, self._learn(key))}
        return {(self._learn(key), self._learn(value)) for value in values.split(",") if value.strip(" ")}

    def _learn(self, text: str) -> str:
        """An expected term. One of several words is joined, here and in the message, to count as one."""
        term = _unify(text).strip().strip("`").removesuffix("()").casefold()
        if WORD.fullmatch(term):
            return _trim(term)
        pattern = r"[\s`*]+".join(map(re.escape, term.split())) or "(?!)"
        return self.phrases.setdefault(rf"(?<!\w){pattern}(?!\w)", f"phrase_{len(self.phrases)}_")

    def plain(self, message: str) -> str:
        message = _unify(message)
        for pattern in sorted(self.phrases, key=len, reverse=True):
            message = re.sub(pattern, self.phrases[pattern], message, flags=re.IGNORECASE)
        return ARROW.sub(" → ", message)

    def term(self, word: str) -> str | None:
        """The term that a word is, less its class or the workspace's path."""
        word = _trim(word.casefold())
        tail = word[-self.longest - 1 :]
        cut = "/" if word.startswith("/") else None if PATH.search(word) else "."
        shorter = (tail[at + 1 :] for at, letter in enumerate(tail) if letter == cut)
        unemphasised = word[1:-1] if word[:1] == word[-1:] == "_" != word[1:2] else word
        return next((form for form in (word, unemphasised, *shorter) if form in self.terms), None)

    def lines(self, message: str) -> Iterator[Line]:
        rows, in_code = message.splitlines(), False
        for row, below in zip(rows, [*rows[1:], ""], strict=False):
            if fence := FENCE.match(row):
                in_code = fence[1] not in LIST_FENCES
            if fence or not row.strip() or ("|" in below and not below.strip("|:- ")):  # or a table's head
                continue
            bullet = BULLET.match(row)
            depth = -1 if row.startswith("#") else len(row) - len(row.lstrip()) + bool(bullet)
            for nth, sentence in enumerate(SENTENCE_END.split(row[bullet.end() if bullet else 0 :])):
                for line in self._entries(sentence, depth, bool(bullet) and not nth):
                    yield replace(line, listed=[]) if in_code else line

    def _entries(self, sentence: str, depth: int, bullet: bool) -> Iterator[Line]:
        none = NONE.search(sentence.casefold()) if "none" in self.answers else None
        if none and not self.keys and not re.search(r"\bif\b", sentence[: none.end()], re.IGNORECASE):
            yield Line(depth, False, [Word("none", True, True)], [Word("none", True, True)])
            return
        named = [word for part in REMARK.split(sentence) for word in self._names(part)[0]]
        bare = ASIDE.sub(" ", sentence)
        key, arrow, rest = bare.partition("→")
        if arrow and self.keys:
            keys = self._names(key)[0][-1:]
            for part in rest.split("→")[:-1]:  # several on a line: the word before an arrow is the next key
                values = self._names(part)[0]
                yield Line(depth, True, keys + values[:-1], keys + values[:-1])
                keys = values[-1:]
            listed = keys + self._opening(rest.rpartition("→")[2], True)
            yield Line(depth, True, listed, listed)
        elif self.keys:
            listed = [word for part in REMARK.split(bare) for word in self._opening(part, False)]
            yield Line(depth, False, listed if listed[:1] == named[:1] else [], named)
        else:
            yield Line(depth, False, self._opening(bare, bullet), named, self._names(bare)[1])

    def _opening(self, text: str, bullet: bool) -> list[Word]:
        """The names that an entry opens with, before any remark on them."""
        parts = REMARK.split(text + " ")
        for nth, part in enumerate(parts):
            names, prose = self._names(part)
            set_off = nth + 1 < len(parts) or (part.startswith(("#", "**")) and part.istitle())
            if set_off and not bullet and len(names) == 1 and not (names[0].known or names[0].code):
                continue  # a label or a heading
            if names and (bullet or not prose):
                return names[:1] if prose and not SEPARATOR.search(part) else names
        return []

    def _names(self, text: str) -> tuple[list[Word], bool]:
        """The names in a clause that are of the sort asked for, and whether it holds prose too."""
        names, any_prose, denied = [], False, bool(DENIAL.search(text))
        for cell in SEPARATOR.split(text):
            words = [word for match in MARKED_WORD.findall(cell) if (word := self._word(*match))]
            prose = _is_prose(words) or (denied and len(words) == 1 and not words[0].code)
            any_prose |= prose
            names += [
                word
                for word in words
                if not prose or word.code or (word.known and not denied and word.text != "none")
            ]
        return [word for word in names if self._competes(word)], any_prose

    def _word(self, quote: str, text: str, call: str) -> Word | None:
        term, text = self.term(text), _trim(text)
        if term is None and not any(map(str.isalpha, text)):
            return None
        code = bool(quote == "`" or call or CODE_LIKE.search(text)) and text not in ("e.g", "i.e")
        return Word(text if term is None else term, term is not None, code and term != "none")

    def _competes(self, word: Word) -> bool:
        """A path beside the functions that were asked for says where they are; it is no wrong item."""
        if word.known:
            return word.text in self.answers and (word.text != "none" or bool(self.keys))
        return bool(PATH.search(word.text)) in self.sorts and word.text.casefold() != "none"

    def claims(self, lines: Iterable[Line], whole: bool) -> Iterator[Claim]:
        head, head_depth = None, 0
        for line in lines:
            words = [word.text for word in (line.named if whole else line.listed)]
            if not words:
                continue
            nested = head in self.answers and line.depth > head_depth and not line.arrow
            if not self.keys:
                if whole or not (nested and line.prose):  # a sentence under an entry explains it
                    head, head_depth = words[0], line.depth
                    yield from ((None, word) for word in words)
                continue
            could_be_key = line.arrow or bool(PATH.search(words[0])) in self.key_sorts
            if head is None or (could_be_key and not (nested and head in self.keys)):
                head, head_depth = words.pop(0), line.depth
                if (None, head) in self.wanted:
                    yield None, head
            if head in self.keys or (None, head) not in self.wanted:
                yield from ((head, word) for word in words if word != head or (head, word) in self.wanted)


def _is_prose(words: list[Word]) -> bool:
    if all(word.code or word.known for word in words):
        return False
    pattern = "".join(" " if not word.code and word.text.casefold() in PROSE_WORDS else "w" for word in words)
    title = 2 <= len(words) <= 5 and words[0].text.istitle() and not words[0].code
    return title or (" " in pattern and "w" * LONGEST_PHRASE not in pattern)


def _subject(lines: list[Line]) -> str | None:
    """The first name of a sentence such as "`parse` is called by `main`": it repeats the question."""
    first = next((line for line in lines if line.named), None)
    return first.named[0].text if first and first.named[0] not in first.listed else None


def _unify(text: str) -> str:
    text = LINE_NUMBER.sub("", text.replace("\\_", "_").replace("\\", "/").replace("file://", ""))
    return QUALIFIER.sub(
        lambda at: " " if PATH.search(text[max(at.start() - 5, 0) : at.start()]) else ".", text
    )


def _trim(word: str) -> str:
    return word.rstrip("./-").removeprefix("./") or word


def _owners(word: str) -> list[str]:
    return [] if PATH.search(_trim(word)) else word.split(".")


def _share(wanted: set[str], named: set[str | None]) -> float:
    return len(wanted & named) / len(wanted) if wanted else 1
