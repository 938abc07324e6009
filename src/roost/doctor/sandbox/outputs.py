"""What a job writes, and HTCondor does not bring back."""

import difflib
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import PurePosixPath

from roost.doctor.sandbox.gaps import LEFT_BEHIND, BothSides, Gap
from roost.doctor.scan import brief

OUTPUTS = "transfer_output_files"
_OUTPUT_OPTION = re.compile(
    r"-o|--?(out|output|results?|save)([-_]?(file|path|prefix|dir|directory))?", re.IGNORECASE
)
_WRITE_CALL = re.compile(
    r"""\bopen\(\s*f?["']([^"']+)["']\s*,\s*(?:mode\s*=\s*)?["'][wax]"""
    r"""|\b(?:save\w*|to_\w+|write[._]\w+|ggsave|pdf|png)\((?:[\w$]+,\s*)?(?:file\w*\s*=\s*)?f?["']([^"']+\.\w+)["']"""
)
_MAKE_CALL = re.compile(
    r"""\b(?:makedirs|mkdir|mkpath|dir\.create)\(\s*["']([^"']+)["']|Path\(["']([^"']+)["']\)\.mkdir"""
)
# A script that uses one of these sees to its results itself.
_TAKES_AWAY = re.compile(
    r"(^|[;&|(\s])(cd|pushd|mv|cp|rm|tar +-?\w*c\w*|zip|rsync|scp|xrdcp|gfal-copy|pelican|stashcp|gsutil"
    r"|aws|rclone)\s"
    r"|\b(chdir|setwd|shutil|tarfile|zipfile|os\.rename)\b"
)
_SCRATCH_NAME = re.compile(r"\.|te?mp|cache|scratch|build|env|home|packages|lib|bin|work", re.IGNORECASE)


def left_behind(sides: BothSides) -> Iterator[tuple[str, Gap]]:
    """Each with the line that writes it."""
    listed = sides.sandbox.outputs
    if not sides.in_scratch or listed is not None or sides.mentions(_TAKES_AWAY.pattern):
        return
    told = set()
    for name, seen in _written(sides):
        path = PurePosixPath(name)
        top = path.parts[0] if path.parts else "."
        if top in told or not re.fullmatch(r"\w[\w.+-]*", top) or _SCRATCH_NAME.match(top):
            continue
        below = bool(path.parts[1:]) or name.endswith("/")
        if below and not _read_back(top, sides):
            told.add(top)
            cause = f"The job writes into {top}/, and only new files at the top of its directory come back."
            fix = (
                f"Add `{OUTPUTS} = {top}`. Only what that line names comes back, "
                "so list other results there too."
            )
            yield seen, Gap(LEFT_BEHIND, cause, fix, OUTPUTS)


def _read_back(directory: str, sides: BothSides) -> bool:
    """Whether the script goes on to make a file at the top from what is in the directory."""
    commands = (command for script in sides.scripts for command in script.commands)
    return any(
        any(word.startswith(f"{directory}/") for word in (*each.operands, *each.reads))
        and any("/" not in word for word in each.writes)
        for each in commands
    )


def _written(sides: BothSides) -> Iterator[tuple[str, str]]:
    arguments = sides.sandbox.arguments
    yield from ((name, f"arguments: {' '.join(arguments)}") for name in _output_options(arguments))
    for script in sides.scripts:
        for command in script.commands:
            names = [*command.writes, *_output_options(command.words)]
            names += command.operands if command.name in ("touch", "tee") else []
            yield from ((name, f"{script.name}: {command.line}") for name in names)
        for command in script.commands:
            made = command.operands if command.name == "mkdir" else []
            yield from (
                (f"{name}/", f"{script.name}: {command.line}") for name in made if not name.isdecimal()
            )
        for line in () if script.is_shell else script.lines:
            names = ["".join(found) for found in _WRITE_CALL.findall(line)]
            names += ["".join(found) + "/" for found in _MAKE_CALL.findall(line)]
            yield from ((name, f"{script.name}: {line.strip()}") for name in names)


def _output_options(words: tuple[str, ...]) -> Iterator[str]:
    for before, word in zip(("", *words), words, strict=False):
        option, _, value = word.rpartition("=")
        if _OUTPUT_OPTION.fullmatch(option or before):
            yield value + "/" * (option or before).lower().endswith(("dir", "directory"))


def why_unwritten(name: str, sides: BothSides) -> Iterator[str]:
    """What the job's scripts show about an output that it was to write, and did not."""
    base = PurePosixPath(name).name
    written = {
        each: seen for each, seen in _written(sides) if "$" not in each and not each.startswith("/dev/")
    }
    elsewhere = [
        each
        for each in written
        if PurePosixPath(each).name == base and PurePosixPath(each) != PurePosixPath(name)
    ]
    if not (line := sides.mentions(re.escape(base))):
        elsewhere = difflib.get_close_matches(name, written, 1, 0.7)
    for each in elsewhere[:1]:
        yield f"It writes {each} instead, in `{brief(written[each])}`."
    for script in sides.scripts if line and not elsewhere else ():
        before = list(takewhile(lambda each: base not in each, script.lines))
        if len(before) < len(script.lines):
            yield f"{script.name} names it in `{brief(line)}`."
            if moved := [each for each in before if re.search(r"(^|[;&\s])(cd|pushd)\s|chdir|setwd", each)]:
                yield f"By then it has left the directory from which outputs are taken: `{brief(moved[-1])}`."
            if early := [each for each in before if re.search(r"\b(exit|quit)\b", each)]:
                yield f"It can end before that, in `{brief(early[-1])}`."
