"""What a Dockerfile takes from outside itself: images, and files of the folder that it is in."""

import json
import re
import string
from collections.abc import Iterator


def bases(text: str) -> list[str]:
    """The images that it starts from or copies from."""
    images: list[str] = []
    stages, arguments = {"scratch"}, dict[str, str]()
    for word, flags, rest in _instructions(text):
        words = rest.split()
        if word == "ARG" and "=" in rest:
            name, _, value = rest.partition("=")
            arguments.setdefault(name, value.strip("\"'"))
        named = words[:1] if word == "FROM" else re.findall(r"--from=(\S+)", flags)
        for image in (string.Template(each).safe_substitute(arguments) for each in named):
            if image.lower() not in stages and not image.isdigit() and "$" not in image:
                images.append(image)
        if word == "FROM" and len(words) == 3:
            stages.add(words[2].lower())
    return list(dict.fromkeys(images))


def copied(text: str) -> list[str]:
    """Globs. "." stands for the whole folder, also where the file does not say more."""
    globs = []
    for word, flags, rest in _instructions(text):
        if word == "RUN" and any(map(_binds_context, re.findall(r"--mount=(\S+)", flags))):
            globs.append(".")
        elif word in ("COPY", "ADD") and "--from=" not in flags:
            local = (each for each in _words(rest)[:-1] if not re.match(r"<<|\w+://|git@", each))
            globs += ("." if re.search(r"[$\"'\\]", each) else each.strip("/") or "." for each in local)
    return globs


def _binds_context(mount: str) -> bool:
    keys = dict(part.partition("=")[::2] for part in mount.split(","))
    return keys.get("type", "bind") == "bind" and "from" not in keys


def _words(rest: str) -> list[str]:
    try:
        return list(map(str, json.loads(rest))) if rest.startswith("[") else rest.split()
    except ValueError:
        return rest.split()


def _instructions(text: str) -> Iterator[tuple[str, str, str]]:
    """Each one's first word, its flags and the rest."""
    without_comments = re.sub(r"(?m)^[ \t]*#.*\n?", "", text)
    lines = [line.strip() for line in re.sub(r"\\[ \t]*\n\s*", " ", without_comments).splitlines()]
    while lines:
        line = lines.pop(0)
        if found := re.match(r"(\w+)\s+((?:--\S+\s+)*)(.*)", line):
            yield found[1].upper(), found[2], found[3]
        for end in filter(lines.__contains__, re.findall(r"""(?<!<)<<-?["']?([A-Za-z_]\w*)""", line)):
            del lines[: lines.index(end) + 1]  # a here-document holds no instructions
