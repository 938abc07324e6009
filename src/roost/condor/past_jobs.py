"""Jobs' results from their ads, in a queue or its history. Runs in the bindings' process."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from roost.condor import observe, queues
from roost.condor.ads import Ad
from roost.condor.library import classad
from roost.model.job_result import JobResult, JobState
from roost.model.pool_view import Unavailable

ACCOUNT = ("AcctGroup", "AccountingGroup")
ATTRIBUTES = (
    *ACCOUNT,
    *("ClusterId", "ProcId", "JobStatus", "ExitCode", "ExitSignal", "ExitBySignal", "HoldReason"),
    *("RemoveReason", "RemoteWallClockTime", "CommittedTime", "RemoteUserCpu", "RemoteSysCpu"),
    *("MemoryUsage", "ResidentSetSize", "ImageSize", "RequestMemory", "MemoryProvisioned", "RequestCpus"),
    *("RequestGPUs", "LastRemoteHost", "DAGNodeName", "GlobalJobId", "User", "QDate", "JobStartDate"),
    *("EnteredCurrentStatus", "JobBatchName", "JobSubmitFile", "Cmd", "IsNoopJob"),
)
_STATES = {1: JobState.WAITING, 3: JobState.REMOVED, 4: JobState.SUCCEEDED, 5: JobState.HELD}
_WANTED_LINE = re.compile(rf"(?:{'|'.join(ATTRIBUTES)}) = ", re.IGNORECASE)


class PastJob(NamedTuple):
    """A job that has left its queue, with whose it was and when."""

    result: JobResult
    queue: str
    user: str
    batch: str
    """Its batch name; failing that, the name of its submit file or its program."""
    ended: float
    waited_s: float = 0.0
    lost_s: float = 0.0
    """Of runs that were evicted, held or removed."""
    accounting_group: str = ""


def accounting_group(job: Ad) -> str:
    """The one in AccountingGroup, GROUP.USER, by which the negotiator goes; else the one the job named."""
    charged, named = job.text("accountinggroup").lower(), job.text("acctgroup").lower()
    return named if not charged or charged.startswith(f"{named}.") else charged.rpartition(".")[0]


def result_of(job: Ad) -> JobResult:
    state = _STATES.get(int(job.number("jobstatus")), JobState.RUNNING)
    status = signal = None
    if state is JobState.SUCCEEDED:
        by_signal = job.values.get("exitbysignal") is True
        status, signal = (None, _whole(job, "exitsignal")) if by_signal else (_whole(job, "exitcode"), None)
    reason = {JobState.HELD: "holdreason", JobState.REMOVED: "removereason"}.get(state, "")
    memory = filter(None, (_whole(job, "requestmemory"), _whole(job, "memoryprovisioned")))
    return JobResult(
        id=f"{job.number('clusterid')}.{job.number('procid')}",
        state=JobState.FAILED if status or signal else state,
        exit_code=status,
        signal=signal,
        reason=job.text(reason) or None,
        wall_s=max(0.0, job.number("remotewallclocktime")),
        cpu_s=job.number("remoteusercpu") + job.number("remotesyscpu"),
        peak_memory_mib=_whole(job, "memoryusage"),
        request_memory_mib=min(memory, default=None),
        request_cpus=_whole(job, "requestcpus"),
        request_gpus=_whole(job, "requestgpus") or 0,
        node=job.text("lastremotehost").rpartition("@")[2] or None,
        dag_node=job.text("dagnodename") or None,
    )


def in_files(paths: Sequence[Path]) -> list[PastJob]:
    """From a schedd's history files, whether or not it runs."""
    return [_past(job) for path in paths for job in _ads_in(path) if _is_users_work(job)]


def in_pool(not_before: float, which: str = "true") -> tuple[list[PastJob], dict[str, Unavailable]]:
    """From each schedd that answers; and those that do not."""

    def history(schedd: Any, _: Ad) -> list[PastJob]:
        stop = queues.ENDED_BEFORE.format(int(not_before))
        ads = map(Ad, schedd.history(which, list(ATTRIBUTES), since=stop))
        return [_past(job) for job in ads if _is_users_work(job)]

    heard, silent = queues.ask(observe.collector()[0], history).partial()
    return [job for _, jobs in heard for job in jobs], dict(silent)


def _ads_in(path: Path) -> Iterator[Ad]:
    """Only the wanted lines are parsed: they are a fifth of an ad. One that is half written has no banner."""
    lines: list[str] = []
    with path.open(errors="replace") as file:
        for line in file:
            if line.startswith("***"):
                yield Ad(classad.parseOne("".join(lines), classad.ParserType.Old))
                lines = []
            elif _WANTED_LINE.match(line):
                lines.append(line)


def _is_users_work(job: Ad) -> bool:
    """Not DAGMan itself, nor a job that a resumed run passed over."""
    return not (job.text("cmd").endswith("/condor_dagman") or is_noop(job))


def is_noop(job: Ad) -> bool:
    return "isnoopjob" in job.values and job.raw.eval("IsNoopJob") is True


def _past(job: Ad) -> PastJob:
    result, started = result_of(job), job.number("jobstartdate")
    return PastJob(
        result,
        queue=job.text("globaljobid").partition("#")[0],
        user=job.text("user"),
        batch=job.text("jobbatchname") or PurePosixPath(job.text("jobsubmitfile") or job.text("cmd")).name,
        ended=job.number("enteredcurrentstatus"),
        waited_s=max(0, started - job.number("qdate")) if started else 0,
        lost_s=max(0, result.wall_s - job.number("committedtime")),
        accounting_group=accounting_group(job),
    )


def _whole(job: Ad, name: str) -> int | None:
    number = job.number(name, -1)
    return round(number) if number >= 0 else None
