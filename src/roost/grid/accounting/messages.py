"""APEL's formats: the messages that its server loads, and the logs that `apelparser` reads."""

import time
from collections.abc import Iterable, Iterator

from roost.grid.accounting.ledger import Month, Total
from roost.grid.accounting.record import JobRecord

HEADERS = {
    "jobs": "APEL-individual-job-message: v0.4",
    "summary": "APEL-summary-job-message: v0.4",
    "normalised": "APEL-normalised-summary-message: v0.4",
    "sync": "APEL-sync-message: v0.1",
}
MAX_RECORDS = 1000
# The broker takes 1 MB, and the sender signs a message and encodes it in base 64 first.
MAX_BYTES = 600_000
# Part of the key by which the server replaces summaries. Changing it would count every resent month twice.
_DESCRIPTION = "APEL-ROOST-HTCONDOR"


def job(site: str, record: JobRecord) -> str:
    return _fields(
        Site=site,
        SubmitHost=record.submit_host,
        MachineName=record.machine,
        Queue=record.queue[:100],
        LocalJobId=record.job_id,
        LocalUserId=record.account,
        GlobalUserName=record.user,
        FQAN=record.fqan,
        VO=record.vo,
        VOGroup=record.vo_group,
        VORole=record.vo_role,
        WallDuration=record.wall_s,
        CpuDuration=record.user_cpu_s + record.system_cpu_s,
        Processors=record.cpus,
        NodeCount=1,
        StartTime=record.start,
        EndTime=record.end,
        InfrastructureDescription=_DESCRIPTION,
        InfrastructureType="grid",
        MemoryReal=record.memory_kib,
        MemoryVirtual=record.virtual_kib,
        ServiceLevel=f"{{{record.benchmark}: {record.score}}}",
    )


def summary(site: str, month: Month, total: Total) -> str:
    level = f"{{{total.benchmark}: {total.score}}}"
    return _fields(**_shared(site, month, total), InfrastructureType="grid", ServiceLevel=level)


def normalised(site: str, month: Month, total: Total) -> str:
    return _fields(
        **_shared(site, month, total),
        Infrastructure="grid",
        NormalisedWallDuration=f"{{{total.benchmark}: {round(total.normalised_wall)}}}",
        NormalisedCpuDuration=f"{{{total.benchmark}: {round(total.normalised_cpu)}}}",
    )


def sync(site: str, month: Month, submit_host: str, jobs: int) -> str:
    return _fields(Site=site, SubmitHost=submit_host, NumberOfJobs=jobs, Month=month.month, Year=month.year)


def batch_line(record: JobRecord) -> str:
    """Every column is always there: the parser counts them, and would read a gap as the next one."""
    columns = (
        *(record.job_id, record.account, record.wall_s, record.user_cpu_s, record.system_cpu_s),
        *(record.start, record.end, record.memory_kib or 0, record.virtual_kib or 0, record.cpus),
        round(record.scale, 6),
    )
    return "".join(str(column).replace("|", r"\x7C") + "|" for column in columns) + "\n"


def blah_line(record: JobRecord) -> str:
    items = {
        "timestamp": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(record.end)),
        "userDN": record.user,
        # The parser refuses a line with no FQAN, and takes the VO from it.
        "userFQAN": record.fqan or f"{record.vo_group or '/None'}/Role=NULL/Capability=NULL",
        "ceID": record.submit_host,
        "jobID": f"{record.gateway_job}_{record.machine}" if record.gateway_job else record.job_id,
        "lrmsID": record.job_id.replace("|", r"\x7C"),
        "localUser": record.account,
    }
    return " ".join('"' + f"{key}={value}".replace('"', r"\x22") + '"' for key, value in items.items()) + "\n"


def packed(kind: str, records: Iterable[str]) -> Iterator[list[str]]:
    """The records of each message, with its header first. A log has no header."""
    header = [f"{HEADERS[kind]}\n"] if kind in HEADERS else []
    message: list[str] = []
    size = 0
    for record in records:
        if len(message) == MAX_RECORDS or size + len(record) > MAX_BYTES:
            yield header + message
            message, size = [], 0
        message.append(record)
        size += len(record)
    if message:
        yield header + message


def _shared(site: str, month: Month, total: Total) -> dict[str, object]:
    return {
        "Site": site,
        "Month": month.month,
        "Year": month.year,
        "GlobalUserName": total.user,
        "VO": total.vo,
        "VOGroup": total.vo_group,
        "VORole": total.vo_role,
        "SubmitHost": total.submit_host,
        "InfrastructureDescription": _DESCRIPTION,
        "NodeCount": 1,
        "Processors": total.cpus,
        "EarliestEndTime": total.earliest,
        "LatestEndTime": total.latest,
        "WallDuration": total.wall_s,
        "CpuDuration": total.cpu_s,
        "NumberOfJobs": total.jobs,
    }


def _fields(**fields: object) -> str:
    return "".join(f"{key}: {value}\n" for key, value in fields.items() if value not in (None, "")) + "%%\n"
