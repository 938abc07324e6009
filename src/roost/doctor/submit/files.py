"""The files that jobs read and write: missing, closed or overwritten."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from roost.doctor.sandbox.scripts import INTERPRETERS
from roost.doctor.submit.disk import interpreter
from roost.doctor.submit.facts import GRID, JAVA, PARALLEL, VM, DryRunJob, FileFacts, Presence, SubmitFacts
from roost.doctor.submit.words import arguments_of
from roost.model.finding import Finding, Rule, Severity
from roost.units import format_mib

MISSING_INPUT = Rule("missing-input", Severity.ERROR, "An input file is not there, so the job would be held.")
CLOSED = Rule("file-closed", Severity.ERROR, "The job's user may not read an input or write an output.")
NO_DIRECTORY = Rule("missing-directory", Severity.WARNING, "The directory for an output or log is not there.")
SHARED_OUTPUT = Rule(
    "shared-output", Severity.WARNING, "Several jobs write one file, so only one result is kept."
)
CLASH = Rule("file-clash", Severity.WARNING, "One file name has two uses, and one overwrites the other.")
NO_SHEBANG = Rule("bad-script", Severity.ERROR, "A script has no usable `#!` line, so it cannot be started.")
NO_INTERPRETER = Rule(
    "missing-interpreter", Severity.WARNING, "The program in a script's `#!` line is not here."
)
NOT_SENT = Rule(
    "script-not-sent", Severity.WARNING, "An interpreter's script is not transferred to the node."
)
TOO_BIG = Rule("inputs-exceed-disk", Severity.WARNING, "The inputs are larger than `request_disk`.")

_MAKES_DIRECTORIES_SINCE = (25,)


def inputs(facts: SubmitFacts) -> Iterator[Finding]:
    missing: dict[tuple[int, str], tuple[DryRunJob, dict[PurePosixPath | None, str]]] = {}
    for job in facts.jobs:
        for command, name in (*job.inputs(), ("executable", job.text("Cmd")), ("initialdir", ".")):
            file = facts.file_at(job.path(name))
            if file and file.presence is Presence.MISSING and command not in ("executable", "initialdir"):
                line = (job.said(command) or job.queue).line
                missing.setdefault((line, command), (job, {}))[1][job.path(name)] = name
            elif file and (closed := _closed(facts, job, file)):
                fix = f"Open it with chmod, or move {name if name != '.' else 'the job'} out of it."
                yield job.finding(command, CLOSED, f"{closed}, so the job would be held.", fix)
    for (_, command), (job, found) in missing.items():
        names = list(found.values())
        others = f" (nor are {len(names) - 1} more)" if names[1:] else ""
        message = f"{names[0]} is not there{others}, so the job would be held once it is matched."
        finding = job.finding(command, MISSING_INPUT, message, _finding_it(names[0], job, facts))
        # An earlier step of the DAG may be the one that writes it.
        yield replace(finding, severity=Severity.NOTE) if facts.in_dag else finding


def _closed(facts: SubmitFacts, job: DryRunJob, file: FileFacts) -> str:
    if file.presence is Presence.BARRED:
        return f"The job's user cannot read {file.barrier}"
    if facts.site.runs_as_nobody and job.text("ShouldTransferFiles") == "NO" and file.private:
        return f"Jobs run as nobody, who cannot read {file.private}"
    return ""


def _finding_it(name: str, job: DryRunJob, facts: SubmitFacts) -> str:
    if re.search(r"[*?]", name):
        return "Wildcards are not expanded here. Name the directory, or use `queue file matching PATTERN`."
    if re.search(r"[\s;]", name):
        return "Separate the names with commas."
    if name[0] in "\"'":
        return "Remove the quotes."
    if (file := facts.file_at(job.path(name))) and file.near:
        return (
            f"Did you mean {os.path.relpath(file.near, job.text('Iwd'))}? Relative names start from "
            f"{job.text('Iwd')}."
        )
    return f"Make the file, or mend its name. Relative names start from {job.text('Iwd')}."


def input_layout(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        sent = {name: facts.file_at(job.path(name)) for _, name in job.inputs() if job.path(name)}
        distinct = {file.target: name for name, file in sent.items() if file and not name.endswith("/")}
        flat = Counter(PurePosixPath(name).name for name in distinct.values())
        twice = [name for name, times in flat.items() if times > 1]
        if twice and job.ad.get("preserverelativepaths") != "true":
            message = f"Two inputs are called {twice[0]}, and all land in one directory on the node."
            yield job.finding("transfer_input_files", CLASH, message, "Add `preserve_relative_paths = true`.")
        size_mib = sum(file.size_bytes for file in sent.values() if file) / 2**20
        if job.said("request_disk") and size_mib > (job.number("RequestDisk") or size_mib * 1024) / 1024:
            message = f"The inputs alone take {format_mib(size_mib)}, which is more than `request_disk`."
            yield job.finding(
                "request_disk", TOO_BIG, message, "Ask for the inputs and the outputs together."
            )


def scripts_left_behind(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        script = next(iter(arguments_of(job)), "")
        file = facts.file_at(job.path(script))
        if not file or file.presence is not Presence.FILE or job.text("ShouldTransferFiles") != "YES":
            continue
        sent = [name for _, name in job.inputs()]
        arriving = {part for name in sent for part in PurePosixPath(name).parts}
        unknown = script.startswith("/") or any(name.endswith(("/", ".")) for name in sent)
        interpreted = INTERPRETERS.fullmatch(PurePosixPath(job.text("Cmd")).name)
        if interpreted and not unknown and PurePosixPath(script).parts[0] not in arriving:
            message = f"Only the executable is sent by itself, so the node would not find {script}."
            yield job.finding("arguments", NOT_SENT, message, f"Add {script} to transfer_input_files.")


def outputs(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.jobs:
        others = {job.path(name): command for command, name in job.inputs()}
        others |= {job.path(job.text("Cmd")): "executable", job.path(job.text("UserLog")): "log"}
        for command, name in job.outputs():
            path = job.path(name)
            if path is None or (job.text("OutputDestination") and command != "log"):
                continue
            file, parent = facts.file_at(path), facts.file_at(path.parent)
            if others.get(path, command) != command:
                message = f"{name} is both `{command}` and `{others[path]}`, so one would spoil the other."
                yield job.finding(command, CLASH, message, f"Give `{command}` a name of its own.")
            elif file and file.presence is Presence.DIRECTORY:
                yield job.finding(command, CLASH, f"{name} is a directory.", "Name a file inside it.")
            elif parent and parent.presence is Presence.MISSING:
                if facts.site.version < _MAKES_DIRECTORIES_SINCE and not facts.in_dag:
                    message = f"{path.parent} is not there, and this HTCondor does not make it."
                    yield job.finding(
                        command, NO_DIRECTORY, message, f"mkdir -p {shlex.quote(str(path.parent))}"
                    )
            elif file and parent and not (file if file.presence is Presence.FILE else parent).writable:
                message = f"The job's user cannot write {path}, so the job would be held."
                yield job.finding(command, CLOSED, message, "Choose a directory of your own.")


def remaps_of(job: DryRunJob) -> dict[str, str]:
    return dict(re.findall(r"\s*([^=;]+?)\s*=\s*([^;]+?)\s*(?:;|$)", job.text("TransferOutputRemaps")))


def _returned(job: DryRunJob) -> Iterator[tuple[str, str]]:
    yield from ((command, name) for command, name in job.outputs() if command != "log")
    remaps = remaps_of(job)
    for name in filter(None, map(str.strip, job.text("TransferOutput").split(","))):
        # A name with no suffix may be a directory, into which each job adds files of its own.
        if PurePosixPath(name).suffix and not name.endswith("/"):
            base = name if job.ad.get("preserverelativepaths") == "true" else PurePosixPath(name).name
            yield "transfer_output_files", remaps.get(base, remaps.get(name, base))


def shared_outputs(facts: SubmitFacts) -> Iterator[Finding]:
    writers: dict[tuple[str, PurePosixPath], list[tuple[DryRunJob, str]]] = {}
    for job in facts.jobs:
        if not job.text("OutputDestination") and not job.text("OutputDirectory") and job.universe != PARALLEL:
            for command, name in _returned(job):
                if (path := job.path(name)) and path.parts[1:2] != ("dev",):
                    writers.setdefault((command, PurePosixPath(os.path.normpath(path))), []).append(
                        (job, name)
                    )
    for (command, path), sharing in writers.items():
        if len(sharing) > 1:
            job, name = sharing[0]
            jobs = facts.total if len(sharing) == len(facts.jobs) else len(sharing)
            message = f"{jobs:,} jobs write {name}, so the output of {jobs - 1:,} of them is lost."
            statement = job.said(command)
            written = (
                statement.value if statement and statement.name and command in ("output", "error") else name
            )
            better = (
                f"{written.removesuffix(path.suffix)}.$(Process){path.suffix * written.endswith(path.suffix)}"
            )
            fix = f"Add $(Process): `{command} = {better}`."
            if command == "transfer_output_files":
                fix = f'Add `transfer_output_remaps = "{path.name} = {better}"`.'
            yield job.finding(command, SHARED_OUTPUT, message, fix)


def scripts(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        name = job.text("Cmd")
        file = facts.file_at(job.path(name))
        foreign = job.universe in (JAVA, VM, GRID) or '"WINDOWS"' in job.ad.get("requirements", "").upper()
        contained = job.text("ContainerImage") or job.text("DockerImage")
        sent = job.ad.get("transferexecutable") != "false"
        if not file or foreign or (contained and not sent) or not job.said("executable"):
            continue
        name, program = PurePosixPath(name).name, interpreter(file.head)
        if file.presence is Presence.DIRECTORY:
            yield job.finding("executable", NO_SHEBANG, f"{name} is a directory.", "Name the program in it.")
        elif fault := _script_fault(file.head, program):
            first = "#!/usr/bin/env python3" if name.endswith(".py") else "#!/bin/bash"
            message = f"{name} {fault}, so the job would be held."
            yield job.finding(
                "executable", NO_SHEBANG, message, f"Start the file with a line such as `{first}`."
            )
        elif file.presence is Presence.FILE and not file.runnable and job.text("ShouldTransferFiles") == "NO":
            message = f"{name} is not executable, and only a transferred copy would be made so."
            yield job.finding("executable", CLOSED, message, f"chmod +x {shlex.quote(job.text('Cmd'))}")
        elif program and not contained and facts.files[PurePosixPath(program)].presence is Presence.MISSING:
            message = f"{name} starts with #!{program}, which is not on this machine."
            yield job.finding(
                "executable", NO_INTERPRETER, message, "Mend the line, unless the nodes have it."
            )


def _script_fault(head: bytes, program: str) -> str:
    if not head or (b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff"))):
        return ""
    if head.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        return "starts with a byte-order mark (BOM) instead of `#!`"
    if not head.startswith(b"#!"):
        return "has its `#!` after the very start" if re.search(rb"(?m)^\s*#!", head) else "has no `#!` line"
    return "" if program.startswith("/") else "does not give a full path after `#!`"


CHECKS = (inputs, input_layout, scripts_left_behind, outputs, shared_outputs, scripts)
