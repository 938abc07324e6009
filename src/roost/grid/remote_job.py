"""What a remote client does with a gateway. These run in the child of `Bindings`."""

import os
from typing import Any, NamedTuple

from roost.condor.library import classad, htcondor
from roost.errors import BatchUnavailable

_unspooled: dict[int, Any] = {}


class RemoteSchedd(NamedTuple):
    """A gateway's schedd, as its collector lists it."""

    name: str
    address: str
    version: str

    def open(self) -> Any:
        location = {"MyType": "Scheduler", "Name": self.name, "MyAddress": self.address}
        return htcondor.Schedd(classad.ClassAd({**location, "CondorVersion": self.version}))


class RemoteJob(NamedTuple):
    """The state of a test job in a gateway's queue."""

    status: int
    routed_to: str
    hold_reason: str
    exit_code: int | None


def prepare(environment: dict[str, str]) -> None:
    os.environ.update(environment)
    # The bindings' exceptions do not say why authentication failed. The log does.
    htcondor.enable_log()


def knock(address: str) -> str | None:
    """The name under which the gateway would let us submit; None if it would not."""
    try:
        answer = htcondor.ping(address, "WRITE")
    except htcondor.HTCondorException:
        return None
    return str(answer["MyRemoteUserName"]) if answer.get("AuthorizationSucceeded") else None


def locate(collector: str) -> RemoteSchedd:
    """Behind an alias, this is how a client learns which gateway it has reached."""
    queues = htcondor.Collector(collector).locateAll(htcondor.DaemonType.Schedd)
    if not queues:
        raise BatchUnavailable("the gateway's collector knows of no schedd", "See its SchedLog.")
    return RemoteSchedd(queues[0]["Name"], queues[0]["MyAddress"], queues[0]["CondorVersion"])


def submit(queue: RemoteSchedd, description: dict[str, str]) -> int:
    result = queue.open().submit(htcondor.Submit(description), spool=True)
    _unspooled[result.cluster()] = result
    return int(result.cluster())


def spool(queue: RemoteSchedd, cluster: int) -> None:
    """Apart from `submit`, so that the caller knows which job to remove if this fails."""
    queue.open().spool(_unspooled.pop(cluster))


def job(queue: RemoteSchedd, cluster: int) -> RemoteJob:
    wanted = ["JobStatus", "RoutedToJobId", "HoldReason", "HoldReasonCode", "ExitCode"]
    ads = queue.open().query(f"ClusterId == {cluster}", wanted)
    if not ads:
        raise BatchUnavailable(f"job {cluster}.0 has left the gateway's queue")
    ad = ads[0]
    # A job is held, with code 16, until its input has arrived.
    held = ad["JobStatus"] == htcondor.JobStatus.HELD and ad.get("HoldReasonCode") != 16
    return RemoteJob(
        ad["JobStatus"],
        ad.get("RoutedToJobId") or "",
        str(ad.get("HoldReason")) if held else "",
        ad.get("ExitCode"),
    )


def fetch(queue: RemoteSchedd, cluster: int) -> None:
    queue.open().retrieve(f"ClusterId == {cluster}")


def remove(queue: RemoteSchedd, cluster: int) -> None:
    queue.open().act(htcondor.JobAction.Remove, f"ClusterId == {cluster}")
