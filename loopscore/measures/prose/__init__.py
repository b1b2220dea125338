"""Score an agent's final message against the expected lines, whatever form it takes.

A marked block decides. Without one, the answer is what the message stands by: its last list, and the
names that its sentences add to that.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from loopscore.measures.grading import Grade
from loopscore.measures.prose.passages import ADDS, gives_up, marked_block, passages
from loopscore.measures.prose.reader import WORD, Line, Reader, Word, owners

QUOTED_CODE = re.compile(r"^\s*>|\w\(\w|=|→")
STANDING = ("plain", "final")
ENDLESS = re.compile(r"([\w$@./-]{300})[\w$@./-]+|(\W{100})\W+(?=\W{100})")  # cut short, to bound the time
MOST_EXTRAS = 200  # kept for the reports; precision counts them all


def grade(reader: Reader, message: str, question: str) -> Grade:
    block = marked_block(message)
    text = reader.plain(ENDLESS.sub(r"\1\2", message if block is None else block))
    lines = reader.lines(passages(text, question))
    unfinished = block is None and any(gives_up(line.passage) for line in lines)
    if block is None:
        lines = _from_the_final_list(lines)
    paths = {reader.term(word) for word in WORD.findall(text)}
    names = paths | {part for word in WORD.findall(text.casefold()) for part in owners(word)}
    asked_about = {part for quoted in re.findall("`(.+?)`", question) for part in (quoted, *owners(quoted))}
    lines = _standing(_less_what_is_taken_back(lines))
    entries = [entry for entry in _put_forward(lines, asked_about) if entry.listed or not unfinished]
    given = dict.fromkeys(reader.claims(entries, all_files_named=reader.files <= paths))
    missed = [line for line, claims in reader.expected.items() if not claims <= given.keys()]
    extra = [claim for claim in given if claim not in reader.wanted]
    return Grade(
        correctness=(len(reader.expected) - len(missed)) / len(reader.expected),
        precision=(len(given) - len(extra)) / len(given) if given else 0,
        file_coverage=_share(reader.files, paths),
        symbol_coverage=_share(reader.symbols, names),
        missed=missed,
        extra=[f"{key} → {value}" if key else value for key, value in extra[:MOST_EXTRAS]],
        unfinished=unfinished,
    )


def _from_the_final_list(lines: list[Line]) -> list[Line]:
    """Leave out what comes before a list that is called final, or that goes over earlier entries again."""
    start = 0
    seen: set[tuple[str, str | None]] = set()
    standing = [at for at, line in enumerate(lines) if line.passage.stance in STANDING]
    last_entry = max((at for at in standing if lines[at].listed and not lines[at].passage.leads), default=-1)
    for _, group in groupby(enumerate(lines), lambda pair: pair[1].passage.section):
        places, section = zip(*group, strict=True)
        opening = section[0].passage
        is_the_answer = re.search("(?i)answer", opening.text) and any(line.named for line in section)
        is_final = opening.stance == "final" and (is_the_answer or last_entry >= places[0])
        entries = [line for line in section if line.passage.stance == "plain" and not line.arrow]
        listed = {(word.written, word.place) for line in entries for word in line.listed}
        is_a_key = opening.leads and section[0].listed
        if is_final or (not is_a_key and len(listed & seen) > len(listed) / 2):
            start = places[0]
        seen |= listed
    return lines[start:]


def _less_what_is_taken_back(lines: list[Line]) -> list[Line]:
    kept: list[Line] = []
    denied: set[tuple[str, str | None]] = set()
    withdrawn: set[int] = set()

    def left(words: list[Word]) -> list[Word]:
        return [word for word in words if not denied & {(word.written, None), (word.written, word.place)}]

    for line in reversed(lines):
        if line.passage.stance == "denied":
            denied |= {(word.written, word.place) for word in line.listed or line.named}
        elif line.passage.stance == "withdrawn":
            withdrawn.add(line.passage.section)
        elif line.passage.section not in withdrawn and left(line.listed or line.named):
            kept.append(replace(line, listed=left(line.listed), named=left(line.named)))
    return kept[::-1]


def _standing(lines: list[Line]) -> list[Line]:
    """Less the working, and the asides that hold no part of the answer."""
    standing = [line for line in lines if line.passage.stance in STANDING]
    given = {word.text for line in standing for word in line.named}
    asides = (line for line in lines if line.passage.stance == "aside")
    needed = {line.passage.section for line in asides for w in line.listed if w.known and w.text not in given}
    found = [line for line in lines if line.passage.stance in STANDING or line.passage.section in needed]
    has_only_its_working = all(line.passage.leads for line in found)
    return lines if has_only_its_working else found


def _put_forward(lines: list[Line], asked_about: set[str]) -> Iterator[Line]:
    """Each line with just the names that it gives as answers, and none that only explain one."""
    in_the_list = {word.text for line in lines for word in line.listed}
    first_entry = next((at for at, line in enumerate(lines) if line.listed), 0)
    has_arrows = any(line.arrow for line in lines)
    asked_about = asked_about | {_subject(lines)}
    entry_depth = None
    for at, line in enumerate(lines):
        passage = line.passage
        others = [word for word in line.named if word not in line.listed]
        others = [word for word in others if word.known or word.written not in asked_about]
        gives_more = any(word.known and word.text not in in_the_list for word in line.named)
        only_names = (
            not line.prose and all(word.code for word in others) and not QUOTED_CODE.search(passage.text)
        )
        adds = ADDS.search(passage.text) or gives_more or (len(others) > 1 and only_names)
        under_an_entry = entry_depth is not None and passage.depth > entry_depth
        quotes_code = QUOTED_CODE.search(passage.text) and not any(word.known for word in line.listed)
        is_evidence = under_an_entry and (line.prose or quotes_code)
        is_a_remark = has_arrows and not line.arrow and passage.text.endswith(".")
        is_working = at < first_entry and not passage.leads and not gives_more
        if is_working or ((is_evidence or is_a_remark) and not adds):
            continue
        if not under_an_entry and (line.listed or passage.leads):
            entry_depth = passage.depth if line.listed else None
        explains = line.listed or under_an_entry or any(word.text in in_the_list for word in others)
        introduces = passage.leads and in_the_list
        yield replace(line, named=line.listed + (others if adds or not (explains or introduces) else []))


def _subject(lines: list[Line]) -> str:
    """The first name of a sentence such as "`parse` is called by `main`": it repeats the question."""
    first = next((line for line in lines if line.named), None)
    return first.named[0].written if first and first.named[0] not in first.listed else ""


def _share(wanted: set[str], named: set[str | None]) -> float | None:
    return len(wanted & named) / len(wanted) if wanted else None
