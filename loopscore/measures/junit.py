"""Read test reports in JUnit's XML, and hold them against the tests that must pass."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from loopscore.text import one_line

MAX_REPORT_BYTES = 100_000_000
MOST_NAMED = 50
# Runners copy a test's output into the report, colours and all, and XML forbids these.
FORBIDDEN = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:[0-8]|1[124-9]|2\d|3[01]|x1[0-9a-fA-F]);")
OUTCOME_OF_TAG = {"failure": "failed", "error": "failed", "skipped": "skipped"}
BEST_FIRST = ("passed", "skipped", "failed")
BOUNDARY = r"(?:^|(?<=[./: ]))"


class Tested(NamedTuple):
    outcome: str  # one of BEST_FIRST
    group: str  # its class, file or package
    note: str = ""


Tests = Mapping[str, Tested]  # by "class.name"


def is_report(file: Path) -> bool:
    with file.open("rb") as opened:
        return b"<testsuite" in opened.read(4096)


def read(files: Iterable[Path]) -> Tests:
    """Of tests that share a name, the worst counts. Raises ValueError on a report that cannot be read."""
    tests: dict[str, Tested] = {}
    for file in files:
        if file.stat().st_size > MAX_REPORT_BYTES:
            raise ValueError(f"{file.name} is larger than {MAX_REPORT_BYTES // 10**6} MB")
        try:
            root = ElementTree.fromstring(FORBIDDEN.sub(b"", file.read_bytes()))
        except (ElementTree.ParseError, LookupError) as error:
            raise ValueError(f"{file.name} is not XML: {error}") from None
        for name, found in map(_test, root.iter("testcase")):
            tests[name] = max(tests.get(name, found), found, key=lambda each: BEST_FIRST.index(each.outcome))
    return tests


def _test(case: ElementTree.Element) -> tuple[str, Tested]:
    group, name = (one_line(case.get(key, ""), 500) for key in ("classname", "name"))
    if not (group or name):  # as pytest leaves the test in which it was told to exit
        return "(the run was cut short)", Tested("failed", "")
    whole = name if group in ("", name) else f"{group}.{name}"  # jest gives the same text as both
    marks = [child for tag in OUTCOME_OF_TAG for child in case.findall(tag)]
    if not marks:
        return whole, Tested("passed", group)
    outcome, message, text = OUTCOME_OF_TAG[marks[0].tag], marks[0].get("message"), marks[0].text
    # The text of a skip says where it was asked for.
    note = (text or message) if outcome == "skipped" else (message or text)
    return whole, Tested(outcome, group, one_line(note or "", 500))


def passing(tests: Tests) -> set[str]:
    return {name for name, test in tests.items() if test.outcome == "passed"}


def matching(glob: str, tests: Tests) -> list[str]:
    """A glob may leave out the folders, packages or class in front. Only * and ? are special in it."""
    if ".py::" in glob:  # as pytest prints it
        path, _, rest = glob.partition(".py::")
        glob = f"{path.replace('/', '.')}.{rest.replace('::', '.')}"
    pieces = re.split(r"(\*+|\?)", glob)
    wildcards = {"*": ".*", "?": "."}
    finder = re.compile(BOUNDARY + "".join(wildcards.get(p[:1]) or re.escape(p) for p in pieces) + "$")
    longest = max(pieces[::2], key=len)
    return [name for name in tests if longest in name and (finder.search(name) or tests[name].group == glob)]


def unmet(must_pass: Iterable[str], tests: Tests) -> Iterator[tuple[str, str]]:
    """Each test that had to pass and did not, or glob that names none, with its outcome."""
    for glob in must_pass:
        names = matching(glob, tests)
        if not names:
            yield glob, "missing"
        yield from ((name, tests[name].outcome) for name in names if tests[name].outcome != "passed")


def globs_for(fixed: Sequence[str], solved: Tests) -> list[str]:
    """A short `mustPass` for all that a solution passes: what it fixes by name, and the rest by class."""
    by_group = defaultdict(list)
    for name, test in solved.items():
        if test.outcome == "passed":
            by_group[test.group].append(name)
    globs = list(fixed[:MOST_NAMED])
    for group, names in by_group.items():
        rest = [name for name in names if name not in fixed[:MOST_NAMED]]
        is_all_passing = len(rest) > 1 and not any(unmet([f"{group}.*"], solved))
        globs += [f"{group}.*"] if is_all_passing else rest
    return [glob for glob in globs if not any(unmet([glob], solved))]
