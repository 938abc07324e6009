"""A whole controller tick at scale, beside the two bare grouped queries that any scaler needs.

The schedd and the collector are real. The slot ads are copies of a real node's, and the provider only
remembers what it is told, so that no machine is started.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from roost.app.context import Context
from roost.app.control import Control
from roost.condor import demand, slots
from roost.condor.bindings import Bindings
from roost.condor.library import classad, htcondor
from roost.controller import supervisor
from roost.model.supply import Instance, InstanceState
from roost.monitor.journal import HistoryDatabase
from roost.monitor.reader import JobPoller
from roost.monitor.recorder import Recorder, Seen
from roost.web.site import PageHost
from tests.support.pools import HEAD, LocalPool
from tests.support.waiting import wait_until

JOBS, SHAPES, SLOT_ADS, CORES, TICKS = 100_000, 500, 26_000, 16, 6
MACHINES = [
    f'{{ type = "m{c}-{g}", cpus = {c}, memory = "{c * g}GiB", price = {c * (0.022 + 0.003 * g) + 0.003} }}'
    for c in (16, 2, 4, 8, 12, 24, 32, 48, 64, 96)
    for g in (4, 1, 2, 6, 8)
]
POOL = f"""{HEAD}
[htcondor.knobs]
MAX_JOBS_RUNNING = 200000
MAX_JOBS_PER_OWNER = 200000
CLASSAD_LIFETIME = 7200
[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 3200 }}
machines = [{", ".join(MACHINES)}]
"""
JOB = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nshould_transfer_files = yes\n"


class Remembering:
    """The pool's real offerings, and machines that exist only as records."""

    def __init__(self, local, running):
        self._offerings = local.offerings()
        self._instances = {}
        self.launch(self._offerings[0], running, InstanceState.RUNNING)

    def offerings(self):
        return self._offerings

    def instances(self):
        return list(self._instances.values())

    def quotas(self):
        return ()

    def launch(self, offering, node_ids, state=InstanceState.STARTING):
        for name in node_ids:
            where = (offering.group, offering.machine, offering.zone)
            self._instances[name] = Instance(name, *where, state, offering.config, time.time())

    def delete(self, instances):
        raise AssertionError("every node is busy or booting")

    def maintain(self):
        pass


def node_ids(count):
    return [f"workers-{number:08}" for number in range(count)]


def real_ads(pool):
    """The ads of a partitionable slot and of a dynamic one, from a node that runs a job."""
    provider = pool.context.providers["here"]
    provider.launch(provider.offerings()[0], ["workers-template"])
    cluster = pool.submit(JOB + "queue")
    wait_until(lambda: pool.ads("condor_status", "-constraint", 'Activity == "Busy"'))
    wait_until(lambda: pool.ads("condor_status", "-constraint", "NumDynamicSlots == 1"))
    ads = [
        pool.tool("condor_status", "-long", "-constraint", kind).stdout
        for kind in ("PartitionableSlot", "DynamicSlot")
    ]
    pool.tool("condor_rm", cluster)
    provider.delete(provider.instances())
    # The negotiator would try to claim the copies.
    wait_until(lambda: pool.tool("condor_off", "-negotiator", "-all", check=False).returncode == 0)
    return ads


def advertise(ads, count):
    for name in node_ids(count):
        parent, child = (text.replace("workers-template", name) for text in ads)
        whole = classad.parseOne(parent)
        for attribute in [a for a in whole if a.startswith("Child")]:
            whole[attribute] = list(whole[attribute]) * CORES
        whole["ChildEnteredCurrentState"] = [int(time.time()) - 37 * n for n in range(CORES)]
        whole["Cpus"], whole["NumDynamicSlots"] = 0, CORES
        parts = [classad.parseOne(child.replace("slot1_1@", f"slot1_{n + 1}@")) for n in range(CORES)]
        htcondor.Collector().advertise([whole, *parts], "UPDATE_STARTD_AD")


def submit(pool, jobs, shapes):
    """A shape's jobs are a cluster. With no shapes, every job asks for something different."""
    clusters = shapes or max(1, jobs // 10_000)
    for index in range(clusters):
        memory = 512 + 128 * (index // 4) if shapes else "512 + ProcId % 125 * 128"
        disk = "1GB" if shapes else f"1000000 + ProcId + {index * 10_000}"
        sizes = f"request_cpus = {2 ** (index % 4)}\nrequest_memory = {memory}\nrequest_disk = {disk}\n"
        own = f'requirements = OpSys == "LINUX" && CondorVersion =!= "{index % 50}"\n'
        pool.submit(f"{JOB}{sizes}{own}queue {jobs // clusters}")


def bare_queries():
    began = time.perf_counter()
    htcondor.Schedd().query(demand.WAITING, list(demand.ATTRIBUTES), opts=htcondor.QueryOpt.GroupBy)
    htcondor.Collector().query(htcondor.AdType.Startd, slots.CONSTRAINT, list(slots.ATTRIBUTES))
    return time.perf_counter() - began


def control(file, nodes, results):
    """As `roost serve`, in a process of its own so that its memory can be told apart."""

    class Benched(Control):
        def _open(self, file):
            context = Context.open(file)
            context.providers["here"] = Remembering(context.providers["here"], node_ids(nodes))
            return context

    from benchmarks import tick as by_name  # The bindings' process cannot import `__main__`.

    rows = []
    with Benched(file) as benched, ExitStack() as parts:
        context = benched.context
        recorder = parts.enter_context(closing(Recorder(HistoryDatabase(context.state))))
        site = parts.enter_context(closing(PageHost(context.pool, context.state, recorder.latest, None)))
        reader = parts.enter_context(closing(JobPoller(context.client, context.pool, recorder)))
        bare, ticks = parts.enter_context(Bindings(context.client)), benched.ticks()
        bare_pid = bare.call(os.getpid)
        for _ in range(TICKS):
            bare_s = bare.call(by_name.bare_queries, timeout=600)
            supervisor.wake(context.state.root)  # No sleep between ticks.
            began = time.perf_counter()
            tick = next(ticks)
            rows.append({"tick_s": time.perf_counter() - began, "bare_s": bare_s, **tick.seconds._asdict()})
            recorder.take_tick(Seen(context.pool, tick, site.url, []))
        reader.follow(context.pool)
        wait_until(lambda: psutil.Process().cpu_percent(2) < 5, "the page's data")
        family = [
            psutil.Process(),
            *(child for child in psutil.Process().children() if child.pid != bare_pid),
        ]
        memory_mib = sum(process.memory_full_info().pss for process in family) / 2**20
    view = tick.snapshot.view
    results.put(
        {
            "jobs": sum(shape.count for queue in view.queues for shape in queue.shapes),
            "slot_ads": sum(1 + len(node.claims) for node in view.nodes),
            "offerings": len(tick.snapshot.offerings),
            "launched": len(tick.snapshot.instances) - nodes,
            "first": rows[0],
            "later": {name: statistics.median(row[name] for row in rows[1:]) for name in rows[0]},
            "memory_mib": round(memory_mib),
        }
    )


def measure(scale, distinct):
    from benchmarks import tick as by_name

    nodes = round(SLOT_ADS * scale / (CORES + 1))
    with tempfile.TemporaryDirectory() as directory:
        pool = LocalPool(Path(directory))
        pool.file.write_text(POOL)
        pool.roost("up", "--no-controller", "--allow-undersized")
        try:
            ads = real_ads(pool)
            submit(pool, round(JOBS * scale), 0 if distinct else round(SHAPES * scale))
            with pool.context.batch(learn=True) as batch:
                batch.bindings.call(by_name.advertise, ads, nodes, timeout=900)
            spawn = multiprocessing.get_context("spawn")
            results = spawn.Queue()
            process = spawn.Process(target=control, args=(pool.file, nodes, results))
            process.start()
            process.join()
            figures = results.get(timeout=1)
        finally:
            pool.roost("down", "--force")
    for part in (figures["first"], figures["later"]):
        part["ratio"] = part["tick_s"] / figures["later"]["bare_s"]
    for part in (figures["first"], figures["later"]):
        part.update({name: round(value, 3) for name, value in part.items()})
    return figures


def main():
    cases = {"tenth": (0.1, False), "full": (1, False), "distinct-tenth": (0.1, True), "distinct": (1, True)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=cases, action="append", help="by default all")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), sys.path[0]]))
    figures = {name: measure(*cases[name]) for name in options.case or cases}
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
