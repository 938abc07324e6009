"""Pool files for the tests of policy, and what they render."""

from pathlib import Path

from roost.providers import kinds
from roost.render.settings import Wiring, settings


def pool_of(tables):
    return kinds.parse(f'schema = 1\nname = "tower"\n{tables}', Path("pool.toml"))


def knobs_of(pool, group):
    managers = tuple(host for manager in pool.with_role("manager").values() for host in manager.hosts)
    return {knob.name: knob.value for knob in settings(pool, group, Wiring("0" * 8, managers))}


def fixed_workers(nodes, cpus):
    """A local group that the controller keeps at this size."""
    return f"""
[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ min = {nodes}, max = {nodes} }}
machines = [{{ type = "small", cpus = {cpus}, memory = "8GiB" }}]
"""


def sleepers(count=1, more=""):
    return f"executable = /bin/sleep\narguments = 900\nrequest_memory = 128\n{more}\nqueue {count}\n"


def held_open(path, count=1, more=""):
    """Jobs that run until `path` exists."""
    wait = f"until [ -e {path} ]; do sleep 0.5; done"
    return f"executable = /bin/sh\narguments = \"-c '{wait}'\"\nlog = jobs.log\n{more}\nqueue {count}\n"


def running(pool, attribute):
    """That attribute of each running job."""
    return pool.tool("condor_q", "-allusers", "-run", "-af", attribute).stdout.split()


def slots(pool, attribute="Name", constraint="PartitionableSlot"):
    return pool.tool("condor_status", "-constraint", constraint, "-af", attribute).stdout.split()
