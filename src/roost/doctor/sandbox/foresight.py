"""What a job's scripts and arguments will look for, before the job has run or when it says nothing."""

import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from roost.doctor.sandbox.contents import SYSTEM_PATH
from roost.doctor.sandbox.environment import gap_for
from roost.doctor.sandbox.gaps import NOT_INHERITED, NOT_SENT, RENAMED, BothSides, Gap
from roost.doctor.sandbox.needs import MOST_NEEDS, Need, NeedKind
from roost.doctor.sandbox.scripts import INTERPRETERS, JobScript, ShellCommand

# After one of these, the directory may hold anything; after one of those, so may the environment.
_BRINGS_FILES = re.compile(
    r"cd|pushd|tar|unzip|7z|gunzip|bunzip2|unxz|cp|mv|ln|rsync|scp|git|wget|curl|xrdcp|pelican|stashcp|make|cmake"
    r"|g(cc|\+\+|fortran)|cc|javac|eval|apptainer|singularity"
)
_SETS_UP = re.compile(
    r"(^|[;&|\s])(source|\.|module|ml|conda|eval|cmsenv|spack|export \$)\s|PATH=|\bpip3? install"
)
_READERS = re.compile(r"cat|source|\.|wc|head|tail|zcat|md5sum|sha\d+sum")
_UNPACKERS = re.compile(r"tar|unzip|gunzip")
_INPUT_OPTION = re.compile(r"-i|--?(in|input|infile|config|cfg|data)([-_]?(file|path))?", re.IGNORECASE)
_READ_CALL = re.compile(
    r"""\b(?:open|load\w*|read[\w.]*|source|include|genfromtxt)\(\s*["']([^"']+)["']\s*(?:\)|,(?!\s*(mode\s*=\s*)?["'][wax]))"""
)
_IMPORT = re.compile(r"(?:from|import)\s+(\w+)")
# HTCondor, or the shell that runs the script, sets these.
_PROVIDED = re.compile(
    r"_CONDOR_\w+|\w*THREADS?\w*|TE?MP(DIR)?|PWD|OLDPWD|HOME|PATH|SHELL|SHLVL|TERM|HOSTNAME|_|X509_USER_PROXY"
    r"|\w+_VISIBLE_DEVICES|LD_LIBRARY_PATH|PYTHONPATH"
)


def foreseen(sides: BothSides) -> Iterator[tuple[Need, Gap]]:
    """Only what the user has and the job will not: a name that is on neither side may be made later."""
    told = set()
    for need in islice(_needs(sides), MOST_NEEDS):
        gap = gap_for(need, sides) if (need.sort, need.name) not in told else None
        told.add((need.sort, need.name))
        if gap and gap.rule in (NOT_SENT, RENAMED, NOT_INHERITED):
            yield need, gap


def _needs(sides: BothSides) -> Iterator[Need]:
    login = any(re.match(r"#!.*\s(-\w*l|--login)", script.text) for script in sides.scripts)
    login = login or sides.sandbox.arguments[:1] in (("-l",), ("-lc",))
    fresh = not (login or sides.sandbox.image)
    moved = any(_BRINGS_FILES.fullmatch(each.name) for script in sides.scripts for each in script.commands)
    moved = moved or bool(sides.mentions(r"\b(chdir|setwd|tarfile|zipfile|shutil|untar)\b"))
    for index, script in enumerate(sides.scripts):
        # A later script inherits whatever the first has done.
        as_given = fresh and not (index and sides.mentions(_SETS_UP.pattern))
        if script.is_shell:
            yield from _files_of_shell(script, sides) if not (index and moved) else ()
            yield from _environment_of_shell(script, sides) if as_given else ()
        elif not moved:
            yield from _of_program(script, sides, as_given)
    if not moved:
        yield from _of_arguments(sides)


def _used(name: str, seen: str, sides: BothSides) -> Iterator[Need]:
    """A file that is read, unless a script first tests for it or may write it."""
    literal = re.fullmatch(r"[\w.+-][\w./+-]*", name)
    escaped = re.escape(name.removeprefix("./"))
    spared = (
        r"""(-[efdrsx] +["']?|exists\(["']|isfile\(["']|> *["']?|(touch|tee|-o"""
        rf"""|--out\S*)[ =])(\./)?{escaped}"""
    )
    written = rf"""{escaped}["']\s*,\s*(mode\s*=\s*)?["'][wax]|(save|write|to_)\w*[.\w]*\(.*{escaped}"""
    if literal and not sides.job_has(name) and not sides.mentions(f"{spared}|{written}"):
        yield Need(NeedKind.FILE, name.removeprefix("./"), seen, certain=False)


def _relocated(name: str, sides: BothSides) -> bool:
    """Whether it is how the submit file names an input."""
    path = PurePosixPath(name)
    return any(path.is_relative_to(each.written) and path.parts[1:] for each in sides.sandbox.inputs)


def _read_by(command: ShellCommand, sides: BothSides) -> Iterator[str]:
    yield from command.reads
    yield from (word for word in command.words[:1] if "/" in word)
    if _READERS.fullmatch(command.name or "".join(command.words[:1])):
        yield from command.operands
    elif INTERPRETERS.fullmatch(command.name) and not {"-c", "-m", "-e"} & set(command.words):
        yield from command.operands[:1]
    elif _UNPACKERS.fullmatch(command.name) and not re.match(r"-?\w*c", "".join(command.words[1:2])):
        yield from (word for word in command.operands if re.search(r"\.(tar|t?gz|zip|xz|bz2)$", word))
    yield from _among(command.words[1:], sides)


def _among(words: tuple[str, ...], sides: BothSides) -> Iterator[str]:
    for before, word in zip(("", *words), words, strict=False):
        option, _, value = word.rpartition("=")
        if _INPUT_OPTION.fullmatch(option or before) or _relocated(value, sides):
            yield value


def _files_of_shell(script: JobScript, sides: BothSides) -> Iterator[Need]:
    handed_on: set[str] = set()  # A program that is given a name may be the one that writes it.
    for command in script.commands:
        for name in _read_by(command, sides):
            if name not in handed_on:
                yield from _used(name, f"{script.name}: {command.line}", sides)
        if _BRINGS_FILES.fullmatch(command.name):
            return
        handed_on.update(command.operands)
        if command.words and not _is_plain(command, sides):
            # What follows a program of the user's may read what that program wrote.
            yield from _later_inputs(script, command, sides)
            return


def _is_plain(command: ShellCommand, sides: BothSides) -> bool:
    """Whether it writes no file that its line does not name."""
    return (
        "/" not in command.words[0]
        and not INTERPRETERS.fullmatch(command.name)
        and _is_standard(command.name, sides)
    )


def _is_standard(name: str, sides: BothSides) -> bool:
    found = sides.side.command(name)
    return found is None or any(sides.side.first(type(found)(each), [found.name]) for each in SYSTEM_PATH)


def _later_inputs(script: JobScript, after: ShellCommand, sides: BothSides) -> Iterator[Need]:
    for command in script.commands[script.commands.index(after) + 1 :]:
        if _BRINGS_FILES.fullmatch(command.name):
            return
        for name in _read_by(command, sides):
            if _relocated(name, sides) or name.endswith((".sh", ".py", ".R")):
                yield from _used(name, f"{script.name}: {command.line}", sides)


def _environment_of_shell(script: JobScript, sides: BothSides) -> Iterator[Need]:
    for command in script.commands:
        seen, name = f"{script.name}: {command.line}", "".join(command.words[:1])
        own = rf"(command -v|which|type|hash|function) +{re.escape(name)}\b|^\s*{re.escape(name)} *\(\)"
        if name == "module" or command.words[:2] == ("conda", "activate"):
            yield Need(NeedKind.COMMAND, name, seen)
        for variable in re.findall(r"\$(?:\{(\w+)\}|(\w+))", re.sub(r"'[^']*'", "", command.line)):
            yield from _inherited("".join(variable), seen, command, sides)
        if _SETS_UP.search(command.line):
            return
        if re.fullmatch(r"[\w.+-]+", name) and not _is_standard(name, sides) and not sides.mentions(own):
            yield Need(NeedKind.COMMAND, name, seen)


def _inherited(variable: str, seen: str, command: ShellCommand, sides: BothSides) -> Iterator[Need]:
    printed = command.name in ("echo", "printf") and not command.writes
    own = rf"\b(for|read( -\w+)*) +{variable}\b|-[zn] +\"?\$\{{?{variable}\b"
    if not (printed or _PROVIDED.fullmatch(variable)) and sides.lacks(variable) and not sides.mentions(own):
        yield Need(NeedKind.VARIABLE, variable, seen)


def _of_program(script: JobScript, sides: BothSides, as_given: bool) -> Iterator[Need]:
    by_env = re.match(r"#!\s*\S*/env\s", script.text) and script.path == sides.sandbox.program
    if as_given and by_env and not _is_standard(script.interpreter, sides):
        yield Need(NeedKind.COMMAND, script.interpreter, f"{script.name}: {script.text.splitlines()[0]}")
    for line in script.lines:
        seen = f"{script.name}: {line.strip()}"
        read = [match[1] for match in _READ_CALL.finditer(line)]
        read += [name for name in re.findall(r"""["']([^"']+)["']""", line) if _relocated(name, sides)]
        for name in read:
            yield from _used(name, seen, sides)
        imported = _IMPORT.match(line) if script.is_python and script.path else None
        if imported and script.path and imported[1] not in sys.stdlib_module_names:
            own = sides.side.first(script.path.parent, [f"{imported[1]}.py", f"{imported[1]}/__init__.py"])
            name = own and own.relative_to(script.path.parent).parts[0]
            if name and _travels_alone(script, sides) and not sides.job_has(name):
                yield Need(NeedKind.PYTHON, imported[1], seen)


def _travels_alone(script: JobScript, sides: BothSides) -> bool:
    carried = script.path and sides.in_scratch and sides.sandbox.carrier_of(script.path)
    searched = "PYTHONPATH" in sides.sandbox.variables or sides.mentions(
        r"sys\.path|PYTHONPATH|pip3? install"
    )
    return bool(carried and not carried[1].parts[1:] and not searched and not sides.sandbox.image)


def _of_arguments(sides: BothSides) -> Iterator[Need]:
    arguments = sides.sandbox.arguments
    read = list(_among(arguments, sides))
    if _READERS.fullmatch(sides.sandbox.program.name):
        read += arguments
    for command in sides.scripts[0].commands if sides.scripts and sides.scripts[0].path else ():
        numbers = (re.fullmatch(r"\$\{?([1-9])\}?", word) for word in _read_by(command, sides))
        read += [word for each in numbers if each for word in arguments[int(each[1]) - 1 :][:1]]
    for name in read:
        yield from _used(name, f"arguments: {' '.join(arguments)}", sides)
