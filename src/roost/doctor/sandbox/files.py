"""A file that the job did not find: where the user has it, and why it is not where the job looked."""

import os
import re
from pathlib import Path, PurePosixPath

from roost.doctor.sandbox.contents import SentInput, normal
from roost.doctor.sandbox.gaps import NOT_INHERITED, NOT_SENT, NOT_THERE, NOWHERE, RENAMED, BothSides, Gap

INPUTS = "transfer_input_files"
_UNINFORMATIVE = ("PWD", "OLDPWD", "_")


def file_gap(name: str, sides: BothSides, *, certain: bool) -> Gap | None:
    """Without `certain`, the name is only a word of a complaint, so it counts only if it is a user's file."""
    if re.match(r"~/|\$", name) and certain:
        cause = f"No shell expands {name} in a submit file or a program's text, so it was taken as it stands."
        return Gap(
            NOT_INHERITED,
            cause,
            "Write the whole path; in a submit file, $ENV(HOME) gives yours.",
            "arguments",
        )
    if name.startswith("/"):
        return _absolute(normal(Path(name)), sides, certain)
    if sides.job_has(name):
        return _looked_elsewhere(name, sides) if certain else None
    sandbox = sides.sandbox
    places = (sandbox.directory, *(script.path.parent for script in sides.scripts if script.path))
    source = next(filter(sides.side.has, (normal(place / name) for place in places)), None)
    if source and (certain or not sides.side.is_directory(source) or "/" in name):
        return _not_arrived(name, source, sides) if sides.in_scratch else _not_beside(name, source, sides)
    if not certain and not re.search(r"\w[./]\w", name):
        return None
    return (
        _arrived_elsewhere(name, sides)
        or _no_directory(name, sides)
        or (_nowhere(name, sides) if certain else None)
    )


def _absolute(path: Path, sides: BothSides, certain: bool) -> Gap | None:
    side = sides.side
    if not side.has(path):
        return _empty_variable(path, sides) or (_nowhere(str(path), sides) if certain else None)
    if sides.sandbox.on_submit_host or not (certain or len(path.parts) > 3):
        return None
    cause = f"{path} is on this machine, but {sides.host} does not have it there."
    if sides.in_scratch and (carried := sides.sandbox.carrier_of(path)):
        return Gap(
            RENAMED, f"{cause} It was sent, and arrives as {carried[1]}.", f"Call it {carried[1]}.", INPUTS
        )
    turn_on = "" if sides.in_scratch else "Write `should_transfer_files = yes`. "
    return Gap(
        NOT_THERE,
        cause,
        f"{turn_on}Add {sides.as_written(path)} to {INPUTS}, and call it {path.name}.",
        INPUTS,
    )


def _empty_variable(path: Path, sides: BothSides) -> Gap | None:
    """`$DATA/in.txt` becomes `/in.txt` where DATA is not set."""
    for variable, value in sides.side.variables.items():
        rest = re.escape(path.parts[1]) if path.parts[1:] else "$"
        used = rf"\$\{{?{re.escape(variable)}\}}?\"?/{rest}"
        if variable not in _UNINFORMATIVE and value and sides.lacks(variable) and sides.mentions(used):
            cause = (
                f"{variable} is set in this shell and not in the job, so `${variable}{path}` became {path}."
            )
            return Gap(NOT_INHERITED, cause, sides.passing(variable), "getenv")
    return None


def _looked_elsewhere(name: str, sides: BothSides) -> Gap | None:
    if line := sides.mentions(r"(^|[;&|(\s])(cd|pushd)\s|\b(chdir|setwd)\("):
        cause = f"{name} is where the job starts, but the script leaves that directory: `{line}`."
        return Gap(
            RENAMED, cause, "Do without that line, or note the directory first: `here=$PWD`.", "executable"
        )
    return None


def _not_arrived(name: str, source: Path, sides: BothSides) -> Gap:
    if carried := sides.sandbox.carrier_of(source):
        return _renamed(name, *carried, sides)
    written, wanted = sides.as_written(source), PurePosixPath(name)
    cause = (
        f"{written} is on your side, but is not sent: "
        "a job starts in an empty directory with only its inputs."
    )
    fix = f"Add {written} to {INPUTS}"
    if ".." in wanted.parts:
        fix += f", and call it {wanted.name}: nothing arrives above the job's directory"
    elif wanted.parts[1:] and PurePosixPath(written) == wanted:
        fix += "" if sides.sandbox.keeps_paths else ", with `preserve_relative_paths = true`"
    elif wanted.parts[1:]:
        fix = f"Add {sides.as_written(source.parents[len(wanted.parts) - 2])} to {INPUTS}"
    return Gap(NOT_SENT, cause, f"{fix}.", INPUTS)


def _renamed(name: str, carrier: SentInput, arrives: PurePosixPath, sides: BothSides) -> Gap:
    wanted, written = PurePosixPath(name), PurePosixPath(carrier.written)
    cause = f"{name} is sent, but arrives as {arrives}"
    other = f"have the program use {arrives}"
    if carrier.written.endswith("/") and wanted == written.name / arrives:
        cause += f": with its closing slash, `{carrier.written}` sends what is in the directory"
        fix = f"Remove the slash, or {other}."
    elif carrier.command == INPUTS and wanted.is_relative_to(written) and ".." not in written.parts:
        cause += ": inputs lose the directories in front of their names"
        fix = f"Add `preserve_relative_paths = true`, or {other}."
    else:
        fix = f"Have the program use {arrives}."
    return Gap(RENAMED, f"{cause}.", fix, carrier.command)


def _not_beside(name: str, source: Path, sides: BothSides) -> Gap:
    cause = f"{name} is in {source.parent}, but the job starts in {sides.sandbox.directory}."
    return Gap(RENAMED, cause, f"Use the whole path, {source}, or change `initialdir`.", "initialdir")


def _arrived_elsewhere(name: str, sides: BothSides) -> Gap | None:
    base = PurePosixPath(name).name
    for each in sides.sandbox.inputs:
        for inside in ([""] if each.arrives.name == base else []) + [base]:
            if each.source and sides.side.has(each.source / inside):
                if sides.in_scratch:
                    there = each.arrives / inside
                    return Gap(
                        RENAMED, f"The job has no {name}; it has {there}.", f"Use {there}.", each.command
                    )
                return _not_copied(sides.as_written(each.source / inside), each.command, sides)
    return None


def _not_copied(name: str, command: str, sides: BothSides) -> Gap:
    where, fix = "where a node shares your files", "Write `should_transfer_files = yes`."
    if sides.sandbox.on_submit_host:
        where, fix = "in the local and scheduler universes", f"Use {name}, or the vanilla universe."
    effect = f"the job starts in {sides.sandbox.directory}, and {INPUTS} is ignored"
    return Gap(RENAMED, f"{name} was not copied: {where}, {effect}.", fix, command)


def _no_directory(name: str, sides: BothSides) -> Gap | None:
    """A program that cannot create its output says the same as one that cannot find its input."""
    parent = PurePosixPath(name).parent
    if parent.name in ("", "..") or sides.job_has(str(parent)) or not sides.in_scratch:
        return None
    if not sides.side.is_directory(sides.sandbox.directory / parent):
        return None
    cause = f"The directory {parent} is on your side, but a job starts in an empty one with only its inputs."
    fix = f"Start the script with `mkdir -p {parent}`, and add {parent.parts[0]} to transfer_output_files."
    return Gap(NOT_SENT, cause, fix, "transfer_output_files")


def _nowhere(name: str, sides: BothSides) -> Gap:
    path = normal(sides.sandbox.directory / name)
    if path.name == "condor_exec.exe":
        cause = "HTCondor no longer renames the executable to condor_exec.exe: it arrives under its own name."
        return Gap(RENAMED, cause, f"Call it ./{sides.sandbox.program.name}.", "executable")
    if near := sides.side.nearby(path):
        written, fix = sides.as_written(near), "use its exact name, and send it"
        if near.name == path.name and sides.in_scratch:
            written = os.path.relpath(near, sides.sandbox.directory)
            fix = f"add {written} to {INPUTS}: it arrives as {near.name}"
        cause = f"There is no {name} in the job or on your side, but you have {written}."
        return Gap(NOWHERE, cause, f"If that was meant, {fix}.")
    cause = f"The program looked for {name}, which is neither in the job nor at {path} on this machine."
    return Gap(NOWHERE, cause, "Check the name, and whether an earlier step should have made it.")
