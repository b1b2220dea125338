"""Find the names in a message's passages: the expected terms, and their rivals."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from loopscore.measures.prose.passages import Passage

ARROW = re.compile(r"--?>|=>|[→⇒⟶]")
WORD = re.compile(r"[\w$@./-]+")
MARKED_WORD = re.compile(r"([`'\"]?)([\w$@./-]+)(\(\))?")
QUALIFIER = re.compile(r"(?<=\w)(?:::|\.?#|\)\.)(?=[^\W\d])")
LINE_NUMBER = re.compile(r"(?<=\w)(?::|#L)\d+(?:[-:]L?\d+)?\b")
ACCESSOR = re.compile(r"(?<=\w)\.(?:setter|getter|deleter)\b")
LOCATED = re.compile(r"\s*`?([\w$.]+)(?:\(\))?`? \(`?([^\s()`]+\.\w+)`?\)\s*")
MODULE_PATH = re.compile(
    r"(?<![\w./-])(?:[\w.-]+/)*([\w-]+)(?:\.(?:pyi?|[cm]?[jt]sx?|go|java|[ch])\b|/(?![\w.]))"
)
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
JSON_KEY = re.compile(r'"\w+":\s*(?=["\d])')

Claim = tuple[str | None, str]  # a value, and the key that it stands under


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # the expected term if it matches one, else as written
    known: bool
    code: bool  # written as code is, so not a word of a sentence
    written: str = ""
    place: str | None = None  # the file that the message puts it in


@dataclass(slots=True)
class Line:
    passage: Passage
    arrow: bool = False
    listed: list[Word] = field(default_factory=list)  # what it opens with, if it is an entry of a list
    named: list[Word] = field(default_factory=list)  # every name in it
    prose: bool = False


class Reader:
    """For one measure's terms."""

    def __init__(self, expected: Iterable[str], files: Iterable[str], symbols: Iterable[str]) -> None:
        self.phrases: dict[str, str] = {}  # a pattern of several words, and the one word that stands for it
        self.located: dict[tuple[str, str], str] = {}  # by name and path: "name (path)"
        self.expected = {line: self._expect(line) for line in expected}
        self.files = {self._learn(path) for path in files}
        self.symbols = {self._learn(name) for name in symbols}
        self.wanted = {claim for claims in self.expected.values() for claim in claims}
        self.keys = {key for key, _ in self.wanted if key}  # what stands before an arrow
        self.answers = self.keys | {value for _, value in self.wanted}
        self.answers = (self.answers - set(self.located.values())) | {name for name, _ in self.located}
        self.paths = self.files | {path for _, path in self.located}
        self.terms = self.answers | self.paths | self.symbols
        self.names = {name.rpartition(".")[2] for name, _ in self.located} | self.answers
        # Whether the answers are paths (True), names (False) or both; then the same of what lines open with.
        self.sorts = {self._is_path(term) for term in self.answers - {"none"}} or {False, True}
        self.key_sorts = {self._is_path(key or value) for key, value in self.wanted}
        self.longest = max(map(len, self.terms))

    def _expect(self, line: str) -> set[Claim]:
        if located := LOCATED.fullmatch(line):
            name, path = map(self._learn, located.groups())
            return {(None, self.located.setdefault((name, path), f"{name} ({path})"))}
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
        message = ARROW.sub(" → ", message)
        if self.keys and True not in self.sorts:  # modules may be given as their files
            return "\n".join(map(self._as_modules, message.splitlines()))
        return message if self.keys else JSON_KEY.sub("", message)

    def _as_modules(self, row: str) -> str:
        bare = ASIDE.sub("", row)
        gives_files = any(stem.casefold() in self.answers for stem in MODULE_PATH.findall(bare))
        return MODULE_PATH.sub(r"\1", bare) if gives_files else row

    def term(self, word: str) -> str | None:
        return next(self._terms(word), None)

    def _terms(self, word: str) -> Iterator[str]:
        """The terms that a word may be, less its class or the workspace's path."""
        word = _trim(word.casefold())
        tail = word[-self.longest - 1 :]
        cut = "/" if word.startswith("/") else None if self._is_path(word) else "."
        shorter = (tail[at + 1 :] for at, letter in enumerate(tail) if letter == cut)
        unemphasised = word[1:-1] if word[:1] == word[-1:] == "_" != word[1:2] else word
        return (form for form in (word, unemphasised, *shorter) if form in self.terms)

    def _is_path(self, word: str) -> bool:
        """`Response.json` is none, where `json` is asked for."""
        word = _trim(word.casefold())
        is_name = word.rpartition(".")[2] in self.names and "/" not in word and word not in self.paths
        return bool(PATH.search(word)) and not is_name

    def lines(self, found: Iterable[Passage]) -> list[Line]:
        """A path on a line of its own belongs to the entry above if that has none, or else to those below."""
        lines: list[Line] = []
        heading, last = None, None
        for passage in found:
            if located := LOCATED.fullmatch(passage.text):
                word = self._word("`", located[1], "")
                if word and not self.keys and self.sorts == {False}:
                    entry = [replace(word, place=_trim(located[2]))]
                    lines.append(last := Line(passage, False, entry, entry))
                    continue
            paths = [path for word in WORD.findall(passage.text) if self._is_file(path := _trim(word))]
            for line in self._entries(passage):
                lines.append(line)
                if self.keys:
                    continue
                has_entries = line.listed or any(word.known for word in line.named)
                if not has_entries and paths and last and not last.named[0].place and not passage.leads:
                    self._place(last, paths[0])
                elif not has_entries and (paths or passage.leads):
                    heading = paths[0] if len(paths) == 1 and not line.named else None
                self._place(line, heading)
                last = line if has_entries else last
        return lines

    def _is_file(self, word: str) -> bool:
        return self._is_path(word) and bool(re.search(r"\.\w+$", word))

    def _place(self, line: Line, otherwise: str | None) -> None:
        """Give each name the path after it, or the one before where the line opens with a path."""
        words = [_trim(word) for word in WORD.findall(line.passage.text)]
        names = {word.written for word in line.named if word.known or word in line.listed}
        words = [word for word in words if word in names or self._is_file(word)]
        if words and words[0] in names:
            words.reverse()
        places: dict[str, list[str | None]] = {}
        place = next((word for word in words if word not in names), otherwise)
        for word in words:
            if word in names:
                places.setdefault(word, []).append(place)
            else:
                place = word

        def placed(words: list[Word]) -> list[Word]:
            distinct = dict.fromkeys(words)
            return [replace(word, place=at) for word in distinct for at in places.get(word.written, [None])]

        line.listed, line.named = placed(line.listed), placed(line.named)

    def _entries(self, passage: Passage) -> Iterator[Line]:
        sentence = passage.text
        none = NONE.search(sentence.casefold()) if "none" in self.answers else None
        if none and not self.keys and not re.search(r"\bif\b", sentence[: none.end()], re.IGNORECASE):
            yield Line(passage, False, [Word("none", True, True)], [Word("none", True, True)])
            return
        parts = [self._names(part) for part in REMARK.split(sentence)]
        named = [word for names, _ in parts for word in names]
        bare = ASIDE.sub(" ", sentence)
        key, arrow, rest = bare.partition("→")
        if arrow and self.keys:
            keys = self._names(key)[0][-1:]
            for part in rest.split("→")[:-1]:  # several on a line: the word before an arrow is the next key
                values = self._names(part)[0]
                yield Line(passage, True, keys + values[:-1], keys + values[:-1])
                keys = values[-1:]
            listed = keys + self._opening(rest.rpartition("→")[2], True)
            yield Line(passage, True, listed, listed)
        elif self.keys:
            listed = [word for part in REMARK.split(bare) for word in self._opening(part, False)]
            is_entry = listed[:1] == named[:1]
            yield Line(passage, False, listed if is_entry else [], listed if is_entry and listed else named)
        else:
            listed = self._opening(bare, passage.bullet)
            named = listed + [word for word in named if word.text not in {each.text for each in listed}]
            yield Line(passage, False, listed, named, any(prose for _, prose in parts))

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
            for word in words:
                if not prose or word.code or (word.known and not denied and word.text != "none"):
                    names.append(word)
        return [word for word in names if self._competes(word)], any_prose

    def _word(self, quote: str, text: str, call: str) -> Word | None:
        term, text = self.term(text), _trim(text)
        if term is None and not any(map(str.isalpha, text)):
            return None
        code = bool(quote == "`" or call or CODE_LIKE.search(text)) and text not in ("e.g", "i.e")
        return Word(text if term is None else term, term is not None, code and term != "none", text)

    def _competes(self, word: Word) -> bool:
        """A path beside the functions that were asked for says where they are; it is no wrong item."""
        if word.known:
            return word.text in self.answers and (word.text != "none" or bool(self.keys))
        return self._is_path(word.text) in self.sorts and word.text.casefold() != "none"

    def claims(self, lines: Iterable[Line], all_files_named: bool) -> Iterator[Claim]:
        if not self.keys:
            yield from ((None, self._entry(word, all_files_named)) for line in lines for word in line.named)
            return
        head, head_depth = None, 0
        for line in lines:
            words = [word.text for word in line.named]
            if not words:
                continue
            nested = head in self.answers and line.passage.depth > head_depth and not line.arrow
            could_be_key = line.arrow or self._is_path(words[0]) in self.key_sorts
            if head is None or (could_be_key and not (nested and head in self.keys)):
                head, head_depth = words.pop(0), line.passage.depth
                if (None, head) in self.wanted:
                    yield None, head
            if head in self.keys or (None, head) not in self.wanted:
                yield from ((head, word) for word in words if word != head or (head, word) in self.wanted)

    def _entry(self, word: Word, all_files_named: bool) -> str:
        """What a name stands for. In the wrong file, it is another function."""
        if not word.place or (True in self.sorts and self._is_path(word.text)):
            return word.text
        path = self.term(word.place) or ""
        for name in self._terms(word.written):
            if (name, path) in self.located:
                return self.located[name, path]
        # `files` may hold only some of the places, unless `symbols` too spells out the whole answer.
        files_decide = self.files and (not all_files_named or self.answers <= self.symbols)
        is_listed = path in self.files or any(f.endswith(f"/{word.place.casefold()}") for f in self.files)
        if (None, word.text) in self.wanted and (is_listed or not files_decide):
            return word.text
        return f"{word.written} ({word.place})"


def _is_prose(words: list[Word]) -> bool:
    if all(word.code or word.known for word in words):
        return False
    pattern = "".join(" " if not word.code and word.text.casefold() in PROSE_WORDS else "w" for word in words)
    title = 2 <= len(words) <= 5 and words[0].text.istitle() and not words[0].code
    return title or (" " in pattern and "w" * LONGEST_PHRASE not in pattern)


def _unify(text: str) -> str:
    text = LINE_NUMBER.sub("", text.replace("\\_", "_").replace("\\", "/").replace("file://", ""))
    text = ACCESSOR.sub("", text)
    return QUALIFIER.sub(
        lambda at: " " if PATH.search(text[max(at.start() - 5, 0) : at.start()]) else ".", text
    )


def _trim(word: str) -> str:
    return word.rstrip("./-").removeprefix("./") or word


def owners(word: str) -> list[str]:
    """The parts of a dotted name."""
    return [] if PATH.search(_trim(word)) else word.split(".")
