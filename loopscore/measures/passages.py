"""Cut a message into passages, and tell by its wording which of them it stands by."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Stance = Literal["plain", "final", "working", "evidence", "denied"]


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


BLOCK_EDGE = _any(r"<(/?)answer>(?:(?!`)|(?<!`<answer>)(?<!`</answer>))")  # a quoted tag is only spoken of
BULLET = re.compile(r"\s*(?:[-*+•–]\s|\(?\d+[.)]\s|\|)")
HEADING = re.compile(r"#+\s|(\*\*|__)[^*]+\1:?\s*$")
FENCE = re.compile(r"\s*(?:```|~~~)(\w*)\s*$")
LIST_FENCES = ("", "text", "txt", "plaintext", "json", "yaml", "markdown")
SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=\]),")
CLAUSE_START = _any(
    r"(?=\s[-–]\s|—|:\s|\||\s#\s|\s//\s|\s\()",
    r"(?=\s(?:but|while|whereas|(?:al)?though|unlike|except|rather than|and not)\s)",
    r"(?=,\s(?:not|nor|so|which)\s)",
)
CLAUSE_OPENING = _any(r"^(?:[^\w`]|_\b|(?:but|and|so|while|whereas|(?:al)?though|however|actually)\b)+")
CODE = re.compile(r"`[^`]*`|\b\w+(?:[_./]\w+)+")
NAME = r"[\w$./`-]+"
BARE_ENTRY = re.compile(rf"(?![A-Z]){NAME}|{NAME} +(?:\({NAME}\.{NAME}\)|→(?: +{NAME},)* +{NAME})")
STRUCK = re.compile(r"~~[^~]+~~")

VERB = r"(?:call|use|import|implement|extend|reference|reach|invoke|depend|count|qualify|match|belong)s?"
EXCLUDES = _any(
    r"\brul(?:ed?|es) (?:\w+ )?out\b|\bexclu(?:ded|sions?)\b|\bfalse (?:positive|hit|match)|\bred herring",
    r"^(?:I |we )?(?:rejected|discarded|dismissed|eliminated|left out|omitted|ignored|skipped|unrelated)\b",
    r"\b(?:near[- ]miss|non-?caller|look-?alike)|[❌✗✘]",
    r"\bnot (?:included|counted|listed|relevant|part of)\b",
)
NOT_A = r"(?:\bnot|n['’]t) (?:an? |the )?(?:real |actual |direct |true )?"
THE_SUBJECT = r"(?:it|them|this|that|`[^`]*`|\w+_\w+|the (?:function|method|target))(?!\w)"
NEGATES = _any(
    rf"{NOT_A}(?:(?:calle[re]s?|implementations?|called (?:by|from))\b|(?:call|match|one)\W*$)",
    r"(?:\b(?:do|does|did)(?: not|n['’]t)|\bnever|\bno longer)(?: actually| really| directly)?"
    rf"(?: {VERB}(?: on)?(?: {THE_SUBJECT}.*| directly)?)?\W*$",
    r"\bonly (?:mention|(?:appears? )?in an? (?:comment|docstring|string))|\bmention\w+ (?:it )?only",
    r"\b(?:different|another|unrelated) (?:function|method|`)|^no\W*$",
)
CONTRAST = _any(r"(?:not|nor|neither|none of|unlike|except|rather than)\b")
SAID_OF_THE_ENTRY = _any(
    r"(?:it|this|that|these|they|which|an?|is|was|are|calls?|uses?|has|same|only|just|likely|probably)\b"
)
SIDE_CLAUSE = _any(r"(?:after|once|having|with|excluding|ignoring|since|because)\b")
FINAL = _any(
    r"\b(?:final(?!ly)|answer|conclusion|corrected|correction|revised|that leaves|in short)\b",
    r"^(?:so(?! far)|therefore|thus|after|having)\b|\b(?:the|only) (?:actual|real|confirmed|verified)\b",
)
WORKING = _any(
    r"\b(?:candidates?|suspects?|hits|matches|working|at first|initial(?:ly)?|first (?:guess|pass)|let me)\b",
    r"\b(?:I|we)(?:['’]\w+| will| have| also| then| first)*"
    r" (?:search|grep|look|check|read|ran|open|inspect|examin)",
    r"^(?:search|grepp|look|check|inspect|examin)(?:ed|ing)\b|^grep ",
    r"\b(?:files|functions) (?:checked|read|examined|searched)",
)
EVIDENCE = _any(
    r"^(?:it|its|both|each|this (?:type|class|function|method))\b(?!.*\b(?:by|from|are)\W*$)",
    r"^(?:evidence|why|details|explanation|reasoning|how|proof)\b",
    r"^(?:call (?:sites|chains?)|for (?:reference|context))\b",
)
ADDS = _any(
    r"\balso\b(?! \w+s `)|\b(?:too|as well|others?|additional(?:ly)?|plus|likewise|so (?:do|does))\b",
    r"\b(?:probably|possibl[ey]|maybe|perhaps|likely|might|may)\b",
)
GIVES_UP = _any(
    r"(?:\bnot|n['’]t|\bcannot|\bunable to|\bfailed to)(?: able to| manage to| get to| fully)? "
    r"(?:finish|complete (?:the|this|my)|answer\b|(?:determine|work out|tell) (?:the answer|which|who|what))",
    r"\b(?:ran|run|am|was) out of (?:time|turns|steps|budget|context)\b|\bI (?:give|gave|had to give) up\b",
)
WENT_ON = _any(r"\bso I\b|\binstead\b|\bfell back\b")
ASKS_FOR_ABSENCE = _any(r"^[^?\n]*(?:\b(?:not|never|no|without)\b|n['’]t\b)[^?\n]*\?")


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    depth: int
    bullet: bool  # it opens an item of a list
    section: int  # a heading or a lead-in starts the next
    stance: Stance
    leads: bool = False  # it is that heading or lead-in


def marked_block(message: str) -> str | None:
    """What stands in the last `<answer>` that is closed."""
    block = start = None
    for edge in BLOCK_EDGE.finditer(message):
        if edge[1] and start is not None:
            block = message[start : edge.start()]
        start = None if edge[1] else edge.end()
    return block


def gives_up(passage: Passage) -> bool:
    """Under an entry, "cannot finish" may well be said of the code."""
    speaks_of_itself = re.search(r"\b(?:I|[Ww]e)\b|^\W*(?:Could|Unable|Ran|Did|Sorry)", passage.text)
    return bool(speaks_of_itself and GIVES_UP.search(passage.text) and not WENT_ON.search(passage.text))


def passages(message: str, question: str) -> Iterator[Passage]:
    # To "Which do not call it?", the answer is given in the negative.
    denials = [EXCLUDES] if ASKS_FOR_ABSENCE.search(question) else [EXCLUDES, NEGATES]
    rows = message.splitlines()
    section, lead_depth, in_code, lead_has_rows = 0, 0, False, False
    of_heading: Stance = "plain"
    of_lead: Stance = "plain"
    for above, row, below in zip(["", *rows], rows, [*rows[1:], ""], strict=False):
        if fence := FENCE.match(row):
            in_code = fence[1] not in LIST_FENCES
        is_table_head = "|" in below and not below.strip("|:- ")
        if fence or not row.strip("|:- \t") or is_table_head:
            continue
        bullet = BULLET.match(row)
        depth = -1 if row.startswith("#") else len(row) - len(row.lstrip()) + bool(bullet)
        text = row[bullet.end() if bullet else 0 :]
        if in_code:
            yield Passage(text, depth, False, section, "evidence")
            continue
        new_paragraph = lead_has_rows and not above.strip() and depth <= 0
        if new_paragraph or 0 < depth <= lead_depth:
            of_lead, lead_depth = "plain", 0
        lead_has_rows = True
        if BARE_ENTRY.fullmatch(text.strip()):  # whatever its name may mean in English
            yield Passage(text, depth, bool(bullet), section, of_heading if of_lead == "plain" else of_lead)
            continue
        struck = [Passage(part, depth, True, section, "denied") for part in STRUCK.findall(text)]
        sentences = SENTENCE_END.split(STRUCK.sub("", text))
        for nth, sentence in enumerate(sentences):
            is_last = nth + 1 == len(sentences)
            leads = is_last and bool(HEADING.match(row) or sentence.rstrip("*_ ").endswith(":"))
            label, colon, rest = sentence.partition(": " if ": " in sentence else ":** ")
            said = _stance(sentence if leads else label, denials) if leads or colon else "plain"
            if leads and depth > 0 and said != "denied":
                leads = False  # an entry, whose details follow
            elif leads or (said != "plain" and not (bullet and CODE.search(label))):
                section += 1
                of_lead, lead_depth, lead_has_rows = said, depth, not leads
                of_heading = said if depth < 0 or said == "final" else of_heading
                sentence = rest if said == "denied" else sentence
            stance = of_heading if of_lead == "plain" else of_lead
            opens = bool(bullet) and not nth
            if stance == "denied":
                yield Passage("" if leads else sentence, depth, opens, section, stance)
                continue
            kept, denied = _less_denials(sentence, [] if leads else denials)
            if denied is None:
                denied = [sentences[0] if bullet else sentence]
            if not leads and not opens and stance == "plain" and WORKING.search(CODE.sub("", kept)):
                stance = "plain" if ADDS.search(kept) or re.search(r"\b(?:found|are)\b", kept) else "working"
            yield Passage(kept, depth, opens, section, stance, leads)
            yield from (Passage(part, depth, opens, section, "denied") for part in denied)
        yield from struck


def _stance(lead: str, denials: list[re.Pattern[str]]) -> Stance:
    """What a heading or lead-in says of what follows it."""
    clauses = [CLAUSE_OPENING.sub("", part) for part in re.split(r"[,(]", CODE.sub("it", lead))]
    for clause in clauses:
        sets_the_scope = SIDE_CLAUSE.match(clause) or re.search(r"\btests?\b", clause)
        if not sets_the_scope and any(denial.search(clause) for denial in denials):
            return "denied"
    words = CODE.sub("", lead).strip("#*_ ")
    if ADDS.search(words) or re.search(r"\b[Mm]ore\b", words):
        return "plain"
    if FINAL.search(words):
        return "final"
    if WORKING.search(words):
        return "working"
    return "evidence" if EVIDENCE.search(words) and not re.search(r"\bcallers\b", words) else "plain"


def _less_denials(sentence: str, denials: list[re.Pattern[str]]) -> tuple[str, list[str] | None]:
    """What is left of a sentence, and the words for what it denies: None if that is its own entry."""
    kept, denied = "", []
    for clause in CLAUSE_START.split(sentence):
        words = CLAUSE_OPENING.sub("", clause)
        if re.search("[❌✗✘]", clause):
            return "", None
        denial = next((found for pattern in denials if (found := pattern.search(words))), None)
        if not denial:
            kept += "" if CONTRAST.match(words) and NEGATES in denials and " " in words else clause
            continue
        before, after = words[: denial.start()], words[denial.end() :]
        if denial.re is EXCLUDES and (before.strip() in ("I", "We") or CODE.match(after.lstrip())):
            denied.append(CLAUSE_START.split(after)[0])
        elif not before.strip() or SAID_OF_THE_ENTRY.match(before):
            return "", None
        else:
            denied.append(before)
    return kept, denied
