"""Opens a job log, tells its format, and reads the Standard Workload Format."""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TextIO

from roost.errors import RoostError
from roost.model.resources import Resources
from roost.simulator.job import LoggedJob

MOST_JOBS = 2_000_000
MOST_LINES = 300_000_000
LONGEST_LINE = 1_000_000
LONGEST_S = 10 * 365 * 86_400
EXPORT = "Export the log with `condor_history -long` or `-json`."
_ROW = re.compile(r"\n[ \t]*\d")
_AD = re.compile(r'qdate"?\s*[=:]')
_SWF_FIELDS = 18
_MEMORY_PER_CPU_KIB = 2 * 1024**2
"""Where the log does not say."""


class BadTrace(RoostError):
    """Mend the log, or export it again."""


class TraceFormat(StrEnum):
    """The kinds of file that jobs can be read from."""

    SWF = "swf"
    ADS = "condor_history -long"
    JSON = "condor_history -json"
    SUBMIT = "submit file"


@dataclass
class Trace:
    """The jobs that were read from a file, and what was left out."""

    jobs: list[LoggedJob] = field(default_factory=list)
    cut_short: int = 0
    """Jobs that ran longer than the pool allows."""
    skipped: int = 0
    """Rows of jobs that never ran on a node."""
    mismatches: dict[str, int] = field(default_factory=dict)
    """How many jobs no machine type matches, by the reason."""


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    """The file may be gzipped."""
    try:
        if path.exists() and not path.is_file():
            raise BadTrace(f"{path}: not a regular file", "Save the log in a file, and name that.")
        with path.open("rb") as file:
            opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as text:
            yield text
    except (OSError, EOFError, zlib.error) as error:
        raise BadTrace(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, trimmed, with its number."""
    with opened(path) as text:
        for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
            if len(line) >= LONGEST_LINE:
                raise BadTrace(f"{path}: line {number}: more than {LONGEST_LINE:,} characters, the limit")
            if "\0" in line:
                raise BadTrace(f"{path}: line {number} is not UTF-8 text", "Save the log as UTF-8.")
            if trimmed := line.strip():
                yield number, trimmed


def refuse_oversized(path: Path) -> None:
    """Counts without parsing, in a small part of the time that it would take to read up to the limit."""
    rows = ads = breaks = 0
    with opened(path) as text:
        while piece := text.read(LONGEST_LINE) + text.readline(LONGEST_LINE):
            breaks += piece.count("\n")
            piece = piece.strip().lower()
            rows += len(_ROW.findall(f"\n{piece}"))
            ads += len(_AD.findall(piece))
            if max(rows, ads) > MOST_JOBS or breaks > MOST_LINES:
                limits = f"{MOST_JOBS:,} jobs or {MOST_LINES:,} lines"
                raise BadTrace(f"{path}: more than {limits}, the limits", "Simulate a shorter period.")


def detect(path: Path) -> TraceFormat:
    with opened(path) as text:
        if text.read(LONGEST_LINE).lstrip().startswith(("[", "{")):
            return TraceFormat.JSON
    settings = False
    for number, line in lines(path):
        if re.match(r"queue(\s+[^\s=].*)?$", line, re.IGNORECASE):
            return TraceFormat.SUBMIT
        if re.match(r"(QDate|JobStatus|RemoteWallClockTime)\s*=", line, re.IGNORECASE):
            return TraceFormat.ADS
        if settings or line.startswith(("#", ";", "***")):
            continue
        if re.match(r"-?\d", line):
            return TraceFormat.SWF
        if not re.match(r"[+\w.]+\s*[=:@]|(if|include|use)\s", line, re.IGNORECASE):
            problem = f"{line[:40]!r} begins no SWF log, job ad or submit file"
            if re.match(r"ID\s+OWNER\s", line):
                problem = "this is condor_history's short table, which has no cores or memory"
            raise BadTrace(f"{path}: line {number}: {problem}", EXPORT)
        settings = True
    if settings:
        return TraceFormat.SUBMIT
    raise BadTrace(f"{path}: holds no jobs")


def read_swf(path: Path) -> Trace:
    trace = Trace()
    for number, line in lines(path):
        if line.startswith((";", "#")):
            continue
        try:
            job = _swf_job(line.partition(";")[0].split())
        except ValueError as error:
            fix = "Mend or remove that line. An SWF row is 18 numbers, with spaces between them."
            raise BadTrace(f"{path}: line {number}: {error}", fix) from None
        if job:
            trace.jobs.append(job)
        else:
            trace.skipped += 1
    return trace


def _swf_job(fields: list[str]) -> LoggedJob | None:
    if len(fields) < _SWF_FIELDS:
        raise ValueError(f"has {len(fields)} of the {_SWF_FIELDS} fields")
    if len(fields) >= 2 * _SWF_FIELDS:
        raise ValueError(f"has {len(fields)} fields, so several rows have run together")

    def number(position: int, name: str, most: float) -> float:
        text = fields[position - 1]
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= most:
            raise ValueError(
                f"field {position}, {name}, is {text[:40]!r}; it should be a number up to {most:,}"
            )
        return value

    submitted, run_s = number(2, "the submit time", 10**10), number(4, "the run time", LONGEST_S)
    asked, given = number(8, "the cores asked for", 10**9), number(5, "the cores", 10**9)
    cpus = math.ceil(asked if asked > 0 else given)
    per_cpu_kib = number(10, "the memory", 10**15)
    if run_s <= 0 or cpus <= 0:
        return None
    if submitted < 0:
        raise ValueError(f"field 2, the submit time, is {fields[1]}")
    memory_mib = math.ceil(cpus * (per_cpu_kib if per_cpu_kib > 0 else _MEMORY_PER_CPU_KIB) / 1024)
    return LoggedJob(submitted, run_s, Resources(cpus, memory_mib), fields[11])
