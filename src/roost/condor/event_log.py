"""Jobs' results from their event log, which needs no daemon. Runs in the bindings' process."""

import contextlib
import functools
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from roost.condor.ads import as_number
from roost.condor.library import htcondor
from roost.model.job_result import JobResult, JobState

_STATES = {
    "SUBMIT": JobState.WAITING,
    "EXECUTE": JobState.RUNNING,
    "JOB_EVICTED": JobState.WAITING,
    "SHADOW_EXCEPTION": JobState.WAITING,
    "JOB_RECONNECT_FAILED": JobState.WAITING,
    "JOB_RELEASED": JobState.WAITING,
    "JOB_HELD": JobState.HELD,
    "JOB_ABORTED": JobState.REMOVED,
    "JOB_TERMINATED": JobState.SUCCEEDED,
    "IMAGE_SIZE": None,
}
_CPU_TIME = re.compile(r"(\d+) (\d+):(\d+):(\d+)")


class _LogReader:
    """Keeps its place in one log, and each job as the events so far have left it."""

    def __init__(self, path: Path) -> None:
        self._log = htcondor.JobEventLog(str(path))
        self._jobs: dict[str, JobResult] = {}
        self._started: dict[str, float] = {}

    def news(self) -> dict[str, JobResult]:
        changed = {}
        for event in self._log.events(stop_after=0):
            if event.type.name in _STATES and event.proc >= 0:
                job_id = f"{event.cluster}.{event.proc}"
                job = self._jobs.get(job_id) or JobResult(job_id)
                changed[job_id] = self._jobs[job_id] = self._after(job, event)
        return changed

    def _after(self, job: JobResult, event: Any) -> JobResult:
        kind = event.type.name
        if used := _whole(event, "MemoryUsage"):
            job = replace(job, peak_memory_mib=max(used, job.peak_memory_mib or 0))
        if (state := _STATES[kind]) is None:
            return job
        ran_s = max(0, event.timestamp - self._started.pop(job.id, event.timestamp))
        reason = _text(event, "HoldReason" if kind == "JOB_HELD" else "Reason")
        keeps_reason = state in (JobState.HELD, JobState.REMOVED)
        job = replace(job, state=state, wall_s=job.wall_s + ran_s, reason=reason if keeps_reason else None)
        if kind == "SUBMIT":
            return replace(job, dag_node=_dag_node(event))
        if kind == "EXECUTE":
            self._started[job.id] = event.timestamp
            return _placed(job, event)
        return _terminated(job, event) if kind == "JOB_TERMINATED" else job


def news(path: Path) -> dict[str, JobResult]:
    """By id, the jobs that have changed since this process last asked."""
    return _reader(path).news() if path.exists() else {}


@functools.cache
def _reader(path: Path) -> _LogReader:
    return _LogReader(path)


def _dag_node(event: Any) -> str | None:
    """Newer versions write an ad where older ones wrote a line."""
    named = _text(event.get("StructuredNotes") or {}, "DAGNodeName")
    return named or (_text(event, "LogNotes") or "").partition("DAG Node: ")[2] or None


def _placed(job: JobResult, event: Any) -> JobResult:
    """The slot's size stands in for the request, which only the job's end reports."""
    slot = event.get("ExecuteProps") or {}
    return replace(
        job,
        node=(_text(event, "SlotName") or "").rpartition("@")[2] or None,
        request_cpus=_whole(slot, "Cpus"),
        request_memory_mib=_whole(slot, "Memory"),
        request_gpus=_whole(slot, "GPUs") or 0,
    )


def _terminated(job: JobResult, event: Any) -> JobResult:
    status, signal = event.get("ReturnValue"), event.get("TerminatedBySignal")
    times = _CPU_TIME.findall(_text(event, "TotalRemoteUsage") or "")
    # A request may be an expression that follows the use, and has by now outgrown the slot.
    memory = filter(None, (_whole(event, "RequestMemory"), _whole(event, "Memory")))
    return replace(
        job,
        state=JobState.FAILED if status or signal else JobState.SUCCEEDED,
        exit_code=status,
        signal=signal,
        cpu_s=sum(int(d) * 86_400 + int(h) * 3600 + int(m) * 60 + int(s) for d, h, m, s in times),
        peak_memory_mib=job.peak_memory_mib or _whole(event, "MemoryUsage"),
        request_memory_mib=min(memory, default=job.request_memory_mib),
        request_cpus=_whole(event, "RequestCpus") or job.request_cpus,
    )


def _whole(values: Any, name: str) -> int | None:
    number = as_number(values.get(name), -1)
    return round(number) if number >= 0 else None


def _text(event: Any, name: str) -> str | None:
    with contextlib.suppress(UnicodeDecodeError):
        return str(event.get(name, "")) or None
    return None
