"""Cut a message into passages, and tell by its wording which of them it stands by."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

Stance = Literal[
    "plain",
    "final",  # it outranks what came before
    "working",  # it counts only if there is nothing else
    "aside",  # evidence or context, which counts only if it holds a part of the answer
    "denied",  # it takes back the names in it
    "withdrawn",  # it takes back its section
]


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
    r"\brul(?:ed?|es) (?:\w+ )?out\b|\bexclu(?:ded|sions?)\b",
    r"\bfalse (?:positive|hit|match|lead)|\bred herring",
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
    r"\b(?:different|another|unrelated) (?:function|method|`)|^no(?:t these)?\W*$",
    r"\b(?:calls?|uses?) something else|\b(?:is|are|was|were) wrong|^none of (?:them|these|those)\b",
)
WITHDRAWS = _any(r"\W*(?:(?:actually|no|wait)\W+)*(?:none of (?:them|these|those)|that\S* (?:\w+ )?wrong)")
CONTRAST = _any(r"(?:not|nor|neither|none of|unlike|except|rather than)\b")
SAID_OF_THE_ENTRY = _any(
    r"(?:it|this|that|these|those|they|which|an?|is|was|are|calls?|uses?|has|same|only|just|likely|probably)\b"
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
    r"\b(?:grep|rg|search)\w* (?:gave|gives|finds|found|shows|returned|turned up)|\bI (?:\w+ )?thought",
    r"^(?:search|grepp|look|check|inspect|examin)(?:ed|ing)\b|^grep ",
    r"\b(?:files|functions) (?:checked|read|examined|searched)",
)
SETS_ASIDE = _any(
    r"\b(?:indirect(?:ly)?|transitive|for (?:reference|context)|in use|(?:not |un)used)\b|^used\b",
    r"^(?:it|its|both|each|this (?:type|class|function|method))\b(?!.*\b(?:by|from|are)\W*$)",
    r"^(?:evidence|why|details|explanation|reasoning|how|proof)\b",
    r"^call (?:sites|chains?)\b",
)
ADDS = _any(
    r"\balso\b(?! \w+s `)",
    r"\b(?:too|as well|along with|others?|additional(?:ly)?|plus|likewise|so (?:do|does))\b",
    r"\b(?:probably|possibl[ey]|maybe|perhaps|likely|might|may)\b",
)
GIVES_UP = _any(
    r"(?:\bnot|n['’]t|\bcannot|\bunable to|\bfailed to)(?: able to| manage to| get to| fully)? "
    r"(?:finish|complete (?:the|this|my)|answer\b"
    r"|(?:determine|work out|tell) (?:the answer|this|which|who|what))",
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
    outline = _Outline([EXCLUDES] if ASKS_FOR_ABSENCE.search(question) else [EXCLUDES, NEGATES])
    rows, in_code = message.splitlines(), False
    for above, row, below in zip(["", *rows], rows, [*rows[1:], ""], strict=False):
        if fence := FENCE.match(row):
            in_code = fence[1] not in LIST_FENCES
        is_table_head = "|" in below and not below.strip("|:- ")
        if not (fence or is_table_head) and row.strip("|:- \t"):
            yield from outline.read(above, row, below, in_code)


@dataclass
class _Outline:
    """Which heading and which lead-in a row stands under."""

    denials: list[re.Pattern[str]]
    section: int = 0
    of_heading: Stance = "plain"
    of_lead: Stance = "plain"
    lead_depth: int = 0
    lead_has_rows: bool = False

    @property
    def stance(self) -> Stance:
        return self.of_heading if self.of_lead == "plain" else self.of_lead

    def read(self, above: str, row: str, below: str, in_code: bool) -> Iterator[Passage]:
        bullet = BULLET.match(row)
        depth = -1 if row.startswith("#") else len(row) - len(row.lstrip()) + bool(bullet)
        text = row[bullet.end() if bullet else 0 :]
        is_bare = BARE_ENTRY.fullmatch(text.strip())  # whatever its name may mean in English
        if in_code and not is_bare:
            yield Passage(text, depth, False, self.section, "working")
            return
        new_paragraph = self.lead_has_rows and not above.strip() and depth <= 0
        if new_paragraph or 0 < depth <= self.lead_depth:
            self.of_lead, self.lead_depth = "plain", 0
        self.lead_has_rows = True
        if is_bare:
            yield Passage(text, depth, bool(bullet), self.section, self.stance)
            return
        is_title = not bullet and BULLET.match(below) and _stance(text, self.denials) == "denied"
        is_heading = bool(HEADING.match(row) or (is_title and not CODE.search(text)))
        sentences = SENTENCE_END.split(STRUCK.sub("", text))
        for nth, sentence in enumerate(sentences):
            leads = nth + 1 == len(sentences) and (is_heading or sentence.rstrip("*_ ").endswith(":"))
            passage = self._opened(Passage(sentence, depth, bool(bullet) and not nth, 0, "plain", leads))
            is_about_the_one_before = nth and (bullet or not CODE.search(sentence))
            referred_to = sentences[0 if bullet else nth - 1] if is_about_the_one_before else sentence
            if not nth and not bullet and passage.stance != "denied" and WITHDRAWS.match(sentence):
                yield replace(passage, text="", stance="withdrawn")
            else:
                yield from self._weighed(passage, referred_to)
        yield from (Passage(part, depth, True, self.section, "denied") for part in STRUCK.findall(text))

    def _opened(self, passage: Passage) -> Passage:
        """A lead-in, or a label such as "Ruled out: ", starts a section."""
        text, leads = passage.text, passage.leads
        label, colon, rest = text.partition(": " if ": " in text else ":** ")
        said = _stance(text if leads else label, self.denials) if leads or colon else "plain"
        if leads and passage.depth > 0 and said != "denied":
            leads = False  # an entry, whose details follow
        elif leads or (said != "plain" and not (passage.bullet and CODE.search(label))):
            self.section += 1
            self.of_lead, self.lead_depth, self.lead_has_rows = said, passage.depth, not leads
            if said == "final":
                self.of_heading = "plain"
            elif passage.depth < 0:
                self.of_heading = said
            if said == "denied":
                text = "" if leads else rest
        return Passage(text, passage.depth, passage.bullet, self.section, self.stance, leads)

    def _weighed(self, passage: Passage, referred_to: str) -> Iterator[Passage]:
        if passage.leads or passage.stance == "denied":
            yield passage
            return
        kept, denied = _less_denials(passage.text, self.denials)
        tells_of_work = WORKING.search(CODE.sub("", kept)) and not re.search(r"\b(?:found|are)\b", kept)
        is_working = tells_of_work and passage.stance == "plain" and not passage.bullet
        yield replace(passage, text=kept, stance="working" if is_working else passage.stance)
        for part in [referred_to] if denied is None else denied:
            yield replace(passage, text=part, stance="denied")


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
    return "aside" if SETS_ASIDE.search(words) else "plain"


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
