"""Which files a run changed, and which of them are test settings or installed packages."""

import contextlib
import re
import tarfile

from loopscore.files import quoted_paths, unquoted_paths
from loopscore.measures import packages, settings
from loopscore.measures.blinding import DIFF_HEADER, sections_of
from loopscore.measures.paths import LOCKS
from loopscore.records import Change, ChangedFiles
from loopscore.store import ARCHIVE, PATCH, Attempt

CUT = re.compile(r"^\[\d+ bytes left out\]$", re.M)  # what stands for the middle of a long text


def files_of(attempt: Attempt) -> ChangedFiles | None:
    """None where its changes could not be measured."""
    code = attempt.agent.code if attempt.agent else None
    return (code.files or _from_patch_and_archive(attempt)) if code else None


def changes_of(attempt: Attempt) -> dict[str, Change] | None:
    """By path."""
    files = files_of(attempt)
    if files is None:
        return None
    return dict(zip(unquoted_paths(list(files.paths)), files.paths.values(), strict=True))


def _from_patch_and_archive(attempt: Attempt) -> ChangedFiles | None:
    """0.3 kept no list, and left lock files and packages out of the patch."""
    if CUT.search(patch := attempt.text(PATCH)):
        return None
    paths: dict[str, Change] = {}
    test_settings, written = [], []
    for section in sections_of(patch):
        if not (header := DIFF_HEADER.match(section)):
            continue
        old, new = header.groups()
        if re.search("^deleted file mode", section, re.M) or old != new:
            paths[old] = "removed"
        if re.search("^new file mode", section, re.M) or old != new:
            paths[new] = "added"
        paths.setdefault(new, "edited")
        if settings.looks_changed(new, "\n".join(re.findall("^[-+].*", section, re.M))):
            test_settings.append(new)
    with contextlib.suppress(OSError, EOFError, tarfile.TarError), tarfile.open(attempt.path(ARCHIVE)) as tar:
        written = [member.name for member in tar if member.isfile()]
    edited_packages = packages.probably_edited(written)
    locks = (path for path in written if path in LOCKS and not re.search(r"(^|/)\.|node_modules/", path))
    for path in (*locks, *edited_packages):
        paths.setdefault(path, "edited")
    return ChangedFiles(
        paths=dict(zip(quoted_paths(list(paths)), paths.values(), strict=True)),
        test_settings=quoted_paths(test_settings),
        packages=quoted_paths(edited_packages),
    )
