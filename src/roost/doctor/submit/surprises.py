"""Lines that HTCondor takes without a word, and that give other jobs than were meant."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from roost.doctor.mismatch import NO_DEDICATED, NOT_A_NUMBER, undefined_request
from roost.doctor.scan import unquoted
from roost.doctor.submit.facts import PARALLEL, DryRunJob, SubmitFacts, command_of
from roost.doctor.submit.files import remaps_of
from roost.doctor.vocabulary import KEYWORDS, is_attribute
from roost.model.finding import Finding, Rule, Severity
from roost.units import counted, format_mib

UNSET = Rule("unset-variable", Severity.WARNING, "`$ENV(NAME)` names a variable that this shell lacks.")
BAD_TIME = Rule("bad-deferral-time", Severity.WARNING, "`deferral_time` is not a moment in the near future.")
REPEATED = Rule(
    "repeated-transfer", Severity.WARNING, "Many jobs are each sent the same large file or directory."
)
LINKED = Rule("linked-directory", Severity.ERROR, "An input directory holds a link to a directory.")
IDLE_POLICY = Rule(
    "undefined-in-policy", Severity.WARNING, "A periodic or exit policy reads what the job lacks."
)
NOT_REMAPPED = Rule(
    "remap-ignored", Severity.WARNING, "A remap does not apply to streamed output, or beside a destination."
)

_LARGE_FILE_MIB = 20
_LARGE_TOTAL_MIB = 20 * 1024
_MANY_FILES = 1000
_MANY_FILES_IN_ALL = 200_000
_YEAR_S = 365 * 86_400
_ATTRIBUTE = re.compile(r"(?<![\w.])(?:MY\.)?([a-z_]\w*)(?![\w.]|\s*\()", re.IGNORECASE)
# An expression that has one of these may provide for a name's being undefined.
_GUARD = re.compile(r"\?:|\?\?|=[?!]=|\bis(nt|[A-Z]\w+)?\b|\b(max|min|sum|avg)\s*\(", re.IGNORECASE)


def unset_variables(facts: SubmitFacts) -> Iterator[Finding]:
    for statement in facts.statements:
        for name in re.findall(r"\$ENV\((\w+)\)", statement.value):
            # A job may be handed a variable that is unset, to have it unset too.
            if name in facts.environment or re.search(rf"\b{name}=", statement.value) or not statement.line:
                continue
            command = command_of(statement)
            effect = "there is no proxy" if command == "x509userproxy" else f"$ENV({name}) gives no value"
            make = (
                "Make a proxy with voms-proxy-init, and name its file"
                if command == "x509userproxy"
                else "Write the value"
            )
            finding = statement.finding(
                UNSET,
                f"{name} is unset in this shell, so {effect}.",
                f"{make}, or `export {name}=...` before you submit.",
            )
            refused = any(message.fatal and place == statement for message, place in facts.messages)
            yield replace(finding, severity=Severity.ERROR) if refused else finding


def undefined_requests(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command in ("request_cpus", "request_memory", "request_disk", "request_gpus"):
            value = unquoted(job.ad.get(command.replace("_", ""), ""))
            known = job.ad.keys() | KEYWORDS | facts.site.attributes
            names = [
                name
                for name in _ATTRIBUTE.findall(value)
                if name.lower() not in known and not _of_some_machine(name, facts)
            ]
            if names and job.said(command) and job.runs_on_a_node and not _GUARD.search(value):
                finding = undefined_request(command, names[0])
                message, fix = finding.message, finding.fix
                if names[0].lower() in facts.defined:
                    fix = f"It is a macro, so write $({names[0]})."
                yield job.finding(command, NOT_A_NUMBER, message, fix)


def _of_some_machine(name: str, facts: SubmitFacts) -> bool:
    """With no pool to ask, any name of HTCondor's may be, but for what is measured of a job as it runs."""
    return not facts.site.attributes and is_attribute(name) and not re.search(r"(?i)usage$|setsize$", name)


def parallel_jobs(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        if job.universe == PARALLEL and "dedicatedscheduler" not in facts.site.attributes:
            fix = (
                "On one node, use the vanilla universe with `request_cpus`. For several, "
                "the admin must dedicate nodes."
            )
            if facts.site.attributes:
                yield job.finding(
                    "universe",
                    NO_DEDICATED,
                    "The pool has no dedicated scheduler, so a parallel job never starts.",
                    fix,
                )
            else:
                message = (
                    "A parallel job starts only in a pool with a dedicated scheduler, and no pool was asked."
                )
                yield replace(job.finding("universe", NO_DEDICATED, message, fix), severity=Severity.NOTE)


def deferrals(facts: SubmitFacts) -> Iterator[Finding]:
    now = time.time()
    for job in facts.distinct_jobs:
        if (due := job.number("DeferralTime")) is None or now - (
            job.number("DeferralWindow") or 0
        ) <= due < now + 10 * _YEAR_S:
            continue
        effect = (
            "more than ten years away, so the job never starts"
            if due > now
            else "past, so the job would be held"
        )
        message = f"`deferral_time` counts seconds since 1970, and {job.ad['deferraltime']} is {effect}."
        finding = job.finding(
            "deferral_time",
            BAD_TIME,
            message,
            "For an hour from now, write `deferral_time = $(SUBMIT_TIME) + 3600`.",
        )
        # A file that is kept has the date of its last use.
        yield replace(finding, severity=Severity.NOTE) if 10 * _YEAR_S < due < now else finding


def repeated_transfers(facts: SubmitFacts) -> Iterator[Finding]:
    sent = [job for job in facts.jobs if job.text("ShouldTransferFiles") != "NO" and job.runs_on_a_node]
    uses = Counter(
        (command, path) for job in sent for command, name in _sent(job) if (path := job.path(name))
    )
    for (command, path), times in uses.items():
        size_mib = file.size_bytes / 2**20 if (file := facts.file_at(path)) else 0
        jobs = round(times * facts.total / len(facts.jobs))
        if file and times > 1 and file.count >= _MANY_FILES and file.count * jobs >= _MANY_FILES_IN_ALL:
            message = (
                f"{counted(jobs, 'job')} are each sent {path.name}, with {file.count:,} files or more, "
                "one at a time."
            )
            yield sent[0].finding(command, REPEATED, message, "Pack it with tar, and unpack it in the job.")
        elif times > 1 and jobs >= 10 and size_mib >= _LARGE_FILE_MIB and size_mib * jobs >= _LARGE_TOTAL_MIB:
            message = (
                f"{counted(jobs, 'job')} are each sent {path.name}, of {format_mib(size_mib)}: "
                f"{format_mib(size_mib * jobs)} in all, through the submit host."
            )
            fix = (
                "Put it on a file system that the nodes share, or at a URL that a cache near them serves, "
                "and name that. Or give each job more of the work, or only its own part of the file."
            )
            yield sent[0].finding(command, REPEATED, message, fix)


def linked_directories(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command, name in job.inputs() if job.text("ShouldTransferFiles") == "YES" else ():
            if (file := facts.file_at(job.path(name))) and file.linked_directory:
                message = (
                    f"{file.linked_directory} is a link to a directory, which HTCondor does not send, "
                    "so the job would be held."
                )
                yield job.finding(
                    command, LINKED, message, "Put a copy in its place, or send a tar file made with -h."
                )


def undefined_policies(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command in (
            "periodic_hold",
            "periodic_release",
            "periodic_remove",
            "on_exit_hold",
            "on_exit_remove",
        ):
            value = unquoted(job.ad.get(command.replace("_", ""), ""))
            for name in _ATTRIBUTE.findall(value) if job.said(command) and not _GUARD.search(value) else ():
                # HTCondor adds many attributes as a job runs, but no limits.
                later = is_attribute(name) and not re.match(r"(?i)max|min|want", name)
                if name.lower() not in job.ad.keys() | KEYWORDS and not later:
                    message = (
                        f"The job has no attribute {name}, "
                        f"so the part of `{command}` that reads it is never true."
                    )
                    fix = (
                        f"Write $({name}), since it is a macro."
                        if name.lower() in facts.defined
                        else f"Add `+{name} = ...`, unless your site sets it."
                    )
                    yield job.finding(command, IDLE_POLICY, message, fix)


def ignored_remaps(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        remaps = remaps_of(job)
        if remaps and (destination := job.text("OutputDestination")):
            message = f"`output_destination` sends each file to {destination} as it is called."
            fix = "Remove `output_destination`, and remap each file to its whole URL."
            yield job.finding("transfer_output_remaps", NOT_REMAPPED, message, fix)
        for command, attribute in (("output", "Out"), ("error", "Err")):
            name = job.text(attribute)
            if job.ad.get(f"stream{attribute.lower()}") == "true" and name in remaps:
                message = f"{name} is streamed and not transferred, so it is not moved to {remaps[name]}."
                yield job.finding(
                    "transfer_output_remaps", NOT_REMAPPED, message, f"Write `{command} = {remaps[name]}`."
                )


def _sent(job: DryRunJob) -> Iterator[tuple[str, str]]:
    yield from job.inputs()
    if job.ad.get("transferexecutable") != "false":
        yield "executable", job.text("Cmd")


CHECKS = (
    unset_variables,
    undefined_requests,
    parallel_jobs,
    deferrals,
    repeated_transfers,
    linked_directories,
    undefined_policies,
    ignored_remaps,
)
