"""Requests that are not what they seem: HTCondor's units, threads, and GPUs."""

import math
import re
from collections.abc import Iterator

from roost.doctor.mismatch import NOT_A_NUMBER
from roost.doctor.submit.facts import DryRunJob, SubmitFacts
from roost.doctor.submit.words import arguments_of
from roost.model.finding import Finding, Rule, Severity
from roost.units import counted, format_mib

MEMORY_UNIT = Rule("memory-unit", Severity.WARNING, "A memory request with no unit counts in MiB.")
DISK_UNIT = Rule("disk-unit", Severity.WARNING, "A disk request with no unit counts in KiB.")
BAD_COUNT = Rule("bad-count", Severity.WARNING, "A request is not a whole, positive number.")
THREADS = Rule("threads-exceed-cpus", Severity.WARNING, "The job starts more threads than it has cores.")
NO_GPU = Rule("gpu-not-requested", Severity.WARNING, "The job asks for a kind of GPU, but not for a GPU.")

# Below these, a bare number was surely meant in a larger unit; above them, in a smaller one.
_PLAUSIBLE_MEMORY_MIB = range(100, 1_000_000)
_PLAUSIBLE_DISK_KIB = range(100_000, 1_000_000_000)
_NUMBER = r"\d{1,20}(?:\.\d{0,20})?(?:[eE]\+?\d\d?)?"
_THREAD_VARIABLE = re.compile(
    r"(?:^|[\s;'])((?:\w+_)?(?:N_?|(?:NUM|MAX|MAXIMUM)_(?:[A-Z]+_)?)THREADS|OMP_THREAD_LIMIT|GOMAXPROCS)"
    r"='?(\d{1,6})\b"
)
_THREAD_OPTION = re.compile(
    r"(?<!\S)(--?(?:n|num[-_]?)?(?:threads|cores|cpus))[= ](\d{1,6})(?!\S)", re.IGNORECASE
)

# Clauses that keep a job away from nodes with GPUs.
_AVOIDED = re.compile(
    r"(?:!|(?<!!)isUndefined)\s*\([^()]*\)|\b\w+\s*(?:=\?=|\sis)\s*undefined", re.IGNORECASE
)


def _bare_number(facts: SubmitFacts, job: DryRunJob, command: str, attribute: str) -> float | None:
    """The request, if the user gave it with no unit."""
    statement = job.said(command)
    if statement is None:
        return None
    factors = re.sub(r"[()\s]", "", statement.value)
    if re.fullmatch(rf"{_NUMBER}(\*{_NUMBER}){{0,4}}", factors):
        return math.prod(map(float, factors.split("*")))
    # For a value that comes from a macro, condor_submit's own warning says whether it had a unit.
    value = job.number(attribute)
    warning = f"{command}={value or 0:.0f} defaults"
    return value if any(message.text.startswith(warning) for message, _ in facts.messages) else None


def units(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command, attribute in (
            ("request_memory", "RequestMemory"),
            ("retry_request_memory", "RetryRequestMemory"),
            ("gpus_minimum_memory", "GPUsMinMemory"),
        ):
            mib = _bare_number(facts, job, command, attribute)
            if (
                mib
                and int(mib) not in _PLAUSIBLE_MEMORY_MIB
                and not 1000 < mib <= facts.site.largest_memory_mib
            ):
                message = f"`{command}` counts in MiB, so {mib:.15g} is {format_mib(mib)}."
                yield job.finding(command, MEMORY_UNIT, message, _with_unit(command, mib, small=mib < 1000))
        kib = _bare_number(facts, job, "request_disk", "RequestDisk")
        if kib and int(kib) not in _PLAUSIBLE_DISK_KIB:
            size = format_mib(kib / 1024) if kib >= 1024 else f"{kib:g} KiB"
            message = f"`request_disk` counts in KiB, so {kib:.15g} is {size}."
            fix = _with_unit("request_disk", kib, small=kib < _PLAUSIBLE_DISK_KIB.start)
            yield job.finding("request_disk", DISK_UNIT, message, fix)


def _with_unit(command: str, number: float, *, small: bool) -> str:
    if small:
        guess = f"{number:g}{'GB' if number < 200 else 'MB'}"
    else:
        scale = 1024 if number % 1024**2 == 0 else 1000
        guess = f"{number / scale ** (3 if number >= 250e6 else 2):.4g}GB"
    return f"Give the unit: `{command} = {guess}`, if that was meant."


def amounts(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command in ("request_cpus", "request_memory", "request_disk", "request_gpus"):
            statement, attribute = job.said(command), command.replace("_", "")
            if statement is None:
                continue
            if text := job.text(attribute):
                message = f"In quotes, `{command}` is text and not a number, so it matches no node."
                yield statement.finding(NOT_A_NUMBER, message, f"Write `{command} = {text}`.")
            elif comma := re.fullmatch(r"(\d+),(\d+)\s*([A-Za-z]*)", statement.value):
                whole, rest, unit = comma.groups()
                message = f"HTCondor stops reading at the comma, so `{command}` is {whole}, with no unit."
                fix = f"Write `{command} = {whole}{'' if len(rest) == 3 else '.'}{rest}{unit}`."
                yield statement.finding(BAD_COUNT, message, fix)


def counts(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        for command, least in (("request_cpus", 1), ("request_gpus", 0), ("request_memory", 1)):
            number = job.number(command.replace("_", ""))
            if number is not None and job.said(command) and (number < least or number % 1):
                message = f"`{command}` is {number:g}, and nodes hand out only whole, positive amounts."
                yield job.finding(command, BAD_COUNT, message, f"Ask for at least 1, or remove `{command}`.")


def threads(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        cpus = job.number("RequestCpus")
        if cpus is None or not job.runs_on_a_node:
            continue
        variables = _THREAD_VARIABLE.findall(job.text("Environment") or job.text("Env"))
        options = _THREAD_OPTION.findall(" ".join(arguments_of(job)))
        for command, settings in (("environment", variables), ("arguments", options)):
            name, most = max(settings, key=lambda setting: int(setting[1]), default=("", "0"))
            if int(most) > cpus and job.said(command):
                message = f"{name} asks for {most} threads, but the job gets {counted(int(cpus), 'core')}."
                fix = (
                    f"Write `request_cpus = {most}`. HTCondor then sets OMP_NUM_THREADS and its kin to match."
                )
                yield job.finding(command, THREADS, message, fix)


def gpus(facts: SubmitFacts) -> Iterator[Finding]:
    for job in facts.distinct_jobs:
        asked = _AVOIDED.sub("", getattr(job.said("requirements"), "value", ""))
        wanted = re.search(r"\b(CUDA\w+|GPUs_\w+|(?:Total)?GPUs(?=\s*>))", asked, re.IGNORECASE)
        if wanted and job.ad.get("requestgpus", "0") == "0":
            message = f"The requirements name {wanted[1]}, but the job requests no GPU, so it is given none."
            fix = "Add `request_gpus = 1`, and choose the kind with gpus_minimum_capability."
            yield job.finding("requirements", NO_GPU, message, fix)


CHECKS = (units, amounts, counts, threads, gpus)
