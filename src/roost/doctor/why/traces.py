"""Reads a job's output, log and submit file, and the daemons' logs, where they are on this machine."""

import contextlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from roost.condor.inquiry import DONE, PlainAd
from roost.condor.job_history import last_node
from roost.doctor import source
from roost.doctor.scan import brief, scan
from roost.doctor.source import tail
from roost.doctor.submit.facts import command_of
from roost.doctor.why.facts import Traces
from roost.model.statements import Statement, StatementKind

_OUTPUT_BYTES = 2**16
_OUTPUT_LINES = 200
LOG_BYTES = 2**20
_COMPLAINTS = 3
_CLOCK_SLACK_S = 300
_COMPLAINT = re.compile(
    r"error|fail|cannot|can't|unable|denied|refused|no longer talk|not found", re.IGNORECASE
)
_ROUTINE = re.compile(r"D_ERROR|Success = True|Error file:|ClaimId")
_STAMP = re.compile(r"^[\d/]+ [\d:.]+ (\([^)]*\):? )*")
_CLAIM_FAILED = re.compile(
    r"(?:Failed to send REQUEST_CLAIM to startd|Request was NOT accepted for claim"
    r"|Response problem from startd when "
    r"requesting claim) (?:\S*@)?(\S+) (.*)"
)


@dataclass(frozen=True)
class DaemonLogs:
    """Where the daemons' logs would be on this machine."""

    schedd: Path | None = None
    shadow: Path | None = None
    of_node: Callable[[str], Path | None] = lambda node: None
    """A node's LOG directory, if it is on this machine."""


def traces(job: PlainAd) -> Traces:
    ran = job.number("NumJobStarts") or job.number("JobCurrentStartExecutingDate")
    job_id = f"{job.number('ClusterId'):03}.{job.number('ProcId'):03}"
    event = rf"^\d+ \({job_id}\.\d+\).*(?:Error|exception|reconnection failed).*\n\s*(.*)"
    log = (
        tail(file_of(job, "UserLog") or file_of(job, "DAGManNodesLog"), LOG_BYTES)
        if job.number("NumShadowStarts")
        else ""
    )
    unread = _unread(job, "Err")
    return Traces(
        last_lines(tail(file_of(job, "Err"), _OUTPUT_BYTES)) if ran and not unread else (),
        last_lines(tail(file_of(job, "Out"), _OUTPUT_BYTES)) if ran and not _unread(job, "Out") else (),
        unread,
        _public("".join(re.findall(event, log, re.MULTILINE)[-1:])),
        _commands(job),
    )


def _commands(job: PlainAd) -> dict[str, Statement]:
    """The ad does not say where the job was submitted from; with `initialdir`, that is not its Iwd."""
    own = file_of(job, "JobSubmitFile")
    above = (place / job.text("JobSubmitFile") for place in Path(job.text("Iwd")).parents[:3])
    for path in [own] if own else filter(source.is_file, above):
        text = source.read(path)
        statements = scan(text) if isinstance(text, source.Source) else []
        found = {command_of(each): each for each in statements if each.kind is StatementKind.ASSIGNMENT}
        if own or "initialdir" in found:
            return found
    return {}


def with_daemon_logs(found: Traces, job: PlainAd, logs: DaemonLogs) -> Traces:
    own = f"({job.job_id})"
    shadow = [line for line in tail(logs.shadow, LOG_BYTES).splitlines() if own in line]
    schedd = tail(logs.schedd, LOG_BYTES)
    dropped = re.findall(rf"Match record \((?:\S*@)?(\S+) .*, {re.escape(job.job_id)}\) deleted", schedd)
    claims = {node: why for node, why in failed_claims(schedd).items() if node in dropped}
    directory = logs.of_node(last_node(job)) if last_node(job) else None
    starter = _starter_lines(directory, job.job_id) if directory else []
    return replace(found, failed_claims=claims, shadow=_complaints(shadow), starter=_complaints(starter))


def failed_claims(schedd_log: str) -> dict[str, str]:
    """The last reason for each node that could not be claimed since it last ran a job."""
    found = {}
    for line in schedd_log.splitlines():
        if failure := _CLAIM_FAILED.search(line):
            found[failure[1]] = _public(failure[2].partition(": ")[2] or _STAMP.sub("", line))
        elif started := re.search(r"Started shadow for job \S+ on (?:\S*@)?(\S+)", line):
            found.pop(started[1], None)
    return found


def _starter_lines(directory: Path, job_id: str) -> list[str]:
    """Those of the last starter that had the job."""
    logs = []
    with contextlib.suppress(OSError):
        logs = sorted(directory.glob("StarterLog*"), key=lambda log: -log.stat().st_mtime)
    for log in logs[:100]:
        runs = tail(log, LOG_BYTES // 8).split("STARTING UP")
        if mine := [run for run in runs if re.search(rf"\b(Job|ID:) {re.escape(job_id)}\b", run)]:
            return mine[-1].splitlines()
    return []


def _complaints(lines: Iterable[str]) -> tuple[str, ...]:
    said = (_STAMP.sub("", line) for line in lines if _COMPLAINT.search(line) and not _ROUTINE.search(line))
    return tuple(dict.fromkeys(map(_public, said)))[-_COMPLAINTS:]


def _public(line: str) -> str:
    """Without the claim's id, which is its key, and without the options of an address."""
    return brief(re.sub(r"<([^<>?]+)[^<>]*>(#\S*)?", r"\1", line), 300)


def _unread(job: PlainAd, attribute: str) -> str:
    name = job.text(attribute)
    if name in ("", "/dev/null"):
        return "Its stderr was not kept."
    if (path := file_of(job, attribute)) is None:
        return f"Its stderr, {name}, is not in {job.text('Iwd')} on this machine."
    with contextlib.suppress(OSError):
        if (
            job.number("JobStatus") == DONE
            and path.stat().st_mtime > job.number("EnteredCurrentStatus") + _CLOCK_SLACK_S
        ):
            return f"Its stderr, {name}, has been written to since it ended, so is another job's."
    return ""


def file_of(job: PlainAd, attribute: str) -> Path | None:
    """A spooled job's files are in the spool until they are fetched, and then where it was submitted."""
    for directory in filter(None, (job.text("Iwd"), job.text("SUBMIT_Iwd"))):
        if source.is_file(path := Path(directory, job.text(attribute))):
            return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return None


def last_lines(text: str) -> tuple[str, ...]:
    return tuple([line.rstrip("\n ")[:500] for line in text.split("\n") if line.strip()][-_OUTPUT_LINES:])
