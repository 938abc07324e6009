"""Finding and announcing nodes that are gone. Runs in the bindings' process."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from roost.condor import observe, peers, queues
from roost.condor.library import classad, htcondor
from roost.model.pool_view import Unavailable
from roost.render.availability import with_port
from roost.render.knob import string
from roost.render.lost import AD_TYPE

_LISTED_FOR_S = 120


def jobs_by_host() -> tuple[Counter[str], dict[str, Unavailable]]:
    """Running jobs, by the host name of their node; and the schedds whose jobs are not among them."""
    running = "JobStatus == 2 && isString(RemoteHost)"
    replies = queues.ask(observe.collector()[0], lambda schedd, _: schedd.query(running, ["RemoteHost"]))
    heard, silent = replies.partial()
    hosts = (str(job["RemoteHost"]).rpartition("@")[2].lower() for _, jobs in heard for job in jobs)
    return Counter(hosts), silent


def announce(pool_id: str, node_ids: Collection[str]) -> None:
    """List the nodes for the script on each submit host."""
    ad = {
        "MyType": AD_TYPE,
        "Name": pool_id,
        "RoostNodes": ",".join(node_ids),
        "ClassAdLifetime": _LISTED_FOR_S,
    }
    _send(classad.ClassAd(ad), "UPDATE_AD_GENERIC")


def withdraw(pool_id: str, node_ids: Collection[str]) -> None:
    """Remove the nodes' ads, to which the negotiator would go on matching jobs for minutes."""
    # The collector evaluates this inside each ad, where `TARGET.` would name nothing.
    theirs = f"stringListMember(RoostNodeId, {string(','.join(node_ids))})"
    for kind, command in (("Machine", "INVALIDATE_STARTD_ADS"), ("DaemonMaster", "INVALIDATE_MASTER_ADS")):
        request = classad.ClassAd({"MyType": "Query", "TargetType": kind})
        request["Requirements"] = classad.ExprTree(f"RoostPool == {string(pool_id)} && {theirs}")
        _send(request, command)


def _send(ad: Any, command: str) -> None:
    """To every collector that answers: the negotiator and the submit hosts may each ask another one."""
    addresses, errors = observe.collector_addresses(), []
    for address in addresses:
        try:
            if len(addresses) > 1:
                peers.reach(with_port(address))
            htcondor.Collector(address).advertise([ad], command)
        except (htcondor.HTCondorException, OSError) as error:
            errors.append(error)
    if errors and len(errors) == len(addresses):
        raise errors[0]
