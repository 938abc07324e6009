"""From 0 to 25,000 cores on Compute Engine and back, against the stand-in, on a simulated clock.

The controller, the provider and Google's client are the real ones, in a process of their own. The cloud is
the stand-in at Google's pace; the nodes and the queue are a model. Of four zones the cheapest is stocked
out, and its region has quota for only 40% of the cores. A tenth of the nodes are preempted on the way up,
and the controller gets SIGKILL in the middle of a launch. On the way down, new jobs start on nodes just
after the controller has looked. Then the same again at ten times the size.
"""

import argparse
import json
import math
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, deque
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.model.pool_view import Node, NodeState, PoolView, Queue, Shape
from roost.model.protocols import SCALE_IN, Drain
from roost.model.resources import Resources
from roost.providers import kinds
from roost.providers.gce.api import Api
from roost.providers.gce.provider import ComputeEngine
from roost.state import StateDir
from tests.providers.gce.site import Site
from tests.standin import SimulatedClock, StandIn
from tests.standin.families.catalog import Catalog
from tests.standin.families.groups import Groups
from tests.standin.families.instances import Instances
from tests.standin.families.networks import Subnets
from tests.standin.families.quotas import Quotas

TICK_S = 10
NODE_CPUS = 16
JOB = Resources(1, 2048, 1024)
JOIN_S = 90
"""From a VM's start to its first ad."""
WIND_DOWN_TICKS = 12
IDLE_TIMEOUT_S = 120
LATE_TICKS = WIND_DOWN_TICKS + IDLE_TIMEOUT_S // TICK_S + 6
"""For this long after the peak, well into the removals, one node in twenty gets a new job each tick."""
TICKS_MAX = 600
ZONES = ["us-east1-b", "us-east1-c", "us-central1-a", "us-central1-b"]
PROCESSES = multiprocessing.get_context("spawn")


class SharedClock(SimulatedClock):
    """One simulated time for both processes. It has no lock, which a killed process could take with it."""

    def __init__(self):
        self._shared = PROCESSES.RawValue("d", 1_800_000_000.0)

    def time(self):
        return self._shared.value

    def sleep(self, seconds):
        self._shared.value += seconds


class RemoteBatch:
    """The controller's end of the pipe to `ModelPool`."""

    def __init__(self, pipe):
        self._pipe = pipe

    def __getattr__(self, method):
        def call(argument):
            self._pipe.send((method, argument))
            return self._pipe.recv()

        return call


class UnguardedBatch(RemoteBatch):
    """Trusts the last look: it drains with no check, and asks no schedd."""

    def drain_if_empty(self, nodes):
        return {node.name: Drain.ACCEPTED for node in nodes}

    def occupied(self, node_ids):
        return []


def control(file, clock, pipe, guarded):
    """The controller's process: one tick each time that it is asked."""
    pool = kinds.load(file)
    state, table = StateDir(pool.state_dir), pool.providers["google"]
    api = Api(table.project, table.endpoint, clock=clock)
    api.get("projects.get")  # Imports the client, which is no part of a tick.
    providers = {"google": ComputeEngine(api, pool, "google", state)}
    batch = RemoteBatch(pipe) if guarded else UnguardedBatch(pipe)
    controller = Controller(pool, batch, providers, Store(state.database), clock.time)
    while pipe.recv():
        started = time.process_time()
        failures = [str(action) for action in controller.tick().actions if action.failure]
        pipe.send(("done", (time.process_time() - started, failures)))


class Supervisor:
    """Runs the controller, kills it once, and starts it again."""

    def __init__(self, file, cloud, batch, guarded):
        self._file, self._cloud, self._batch, self._guarded = file, cloud, batch, guarded
        self.kills, self.peak_rss, self.cpu_s, self.failures = 0, 0, [], []
        cloud.guards.append(self._kill_once)
        self._start()

    def _start(self):
        self._pipe, far_end = PROCESSES.Pipe()
        self._process = PROCESSES.Process(
            target=control, args=(self._file, self._cloud.clock, far_end, self._guarded)
        )
        self._process.start()
        far_end.close()

    def _kill_once(self, call):
        # Google acts on this call, and the controller never hears of it.
        if not self.kills and sum(w.method.endswith(".createInstances") for w in self._cloud.writes) == 2:
            self.kills += 1
            self._process.kill()

    def tick(self):
        try:
            self._pipe.send(True)
            while (request := self._pipe.recv())[0] != "done":
                self._cloud.catch_up()
                self._pipe.send(getattr(self._batch, request[0])(request[1]))
        except (EOFError, ConnectionError):
            self._process.join()
            assert self._process.exitcode == -9, "the controller crashed"
            self._start()
            return
        self.cpu_s.append(request[1][0])
        self.failures += request[1][1]
        self.peak_rss = max(self.peak_rss, psutil.Process(self._process.pid).memory_info().rss)

    def close(self):
        self._process.kill()
        self._process.join()


class ModelPool:
    """One-core jobs on the stand-in's VMs: the Batch, and the witness of evictions."""

    def __init__(self, cloud, jobs, rng):
        self._cloud, self._rng = cloud, rng
        self.idle, self.evictions, self.preempted = jobs, 0, 0
        self.arriving, self.late_jobs, self.refused_drains = False, 0, 0
        self.running = {}
        """Jobs by node, for every node that has joined."""
        self._closed = set()
        cloud[Instances].on_start.append(lambda vm: cloud.after(JOIN_S, lambda: self._join(vm)))
        cloud[Instances].on_stop.append(lambda vm: self._leave(vm.name, vm.preempted))

    def _join(self, vm):
        if vm.status == "RUNNING":
            self.running[vm.name] = 0

    def _leave(self, name, preempted):
        jobs = self.running.pop(name, 0)
        self.idle += jobs
        self.evictions += 0 if preempted else jobs

    def negotiate(self):
        for name, jobs in self.running.items() if self.idle else ():
            started = 0 if name in self._closed else min(NODE_CPUS - jobs, self.idle)
            self.running[name] += started
            self.idle -= started

    def preempt(self, count):
        joined = [vm for vm in self._cloud[Instances].vms.values() if vm.name in self.running]
        for vm in self._rng.sample(joined, count):
            self._cloud[Instances].preempt(vm)
        self.preempted += count

    def finish(self, chance):
        for name, jobs in self.running.items():
            self.running[name] = sum(self._rng.random() >= chance for _ in range(jobs))

    def observe(self, offerings):
        total = offerings[0].resources
        free = [total.minus(JOB, jobs) for jobs in range(NODE_CPUS + 1)]
        nodes = []
        for name, jobs in self.running.items():
            closed = name in self._closed
            state = NodeState.DRAINING if closed else NodeState.BUSY if jobs else NodeState.IDLE
            reason = SCALE_IN if closed else ""
            nodes.append(Node(name, total, free[jobs], state, "node", name, "cloud", drain_reason=reason))
        fits = dict.fromkeys(["node", *(offering.key for offering in offerings)], JOB)
        shapes = (Shape("user", self.idle, JOB, fits),) if self.idle else ()
        queue = Queue("submit", shapes, self.idle, sum(self.running.values()), max_running=10**6)
        if self.arriving:
            self._start_late_jobs()
        return PoolView(tuple(nodes), (queue,))

    def _start_late_jobs(self):
        with_room = [
            name for name, jobs in self.running.items() if jobs < NODE_CPUS and name not in self._closed
        ]
        for name in self._rng.sample(with_room, math.ceil(len(with_room) / 20)):
            self.running[name] += 1
            self.late_jobs += 1

    def drain_if_empty(self, nodes):
        self._closed.update(node.name for node in nodes if not self.running.get(node.name))
        self.refused_drains += sum(node.name not in self._closed for node in nodes)
        return {node.name: Drain.ACCEPTED if node.name in self._closed else Drain.BUSY for node in nodes}

    def cancel_drain(self, nodes):
        self._closed.difference_update(node.name for node in nodes)
        return {}

    def stop(self, nodes):
        for node in nodes:
            self._leave(node.name, preempted=False)

    def occupied(self, node_ids):
        return [name for name in node_ids if self.running.get(name)]


class Debts:
    """Each node that the jobs lack is owed from the first tick that could see it, until one is requested."""

    def __init__(self, cloud, nodes):
        self._groups = cloud[Groups]
        self._owed = deque([(0, cloud.now())] * nodes)
        self._requested, self._lost = set(), set()
        self.worst_ticks, self.worst_s = 0, 0.0

    @property
    def requested(self):
        return len(self._requested)

    def settle(self, tick, now):
        """Call it between ticks, with the number of the one that is about to start."""
        members = [member for group in self._groups.items.values() for member in group.members.values()]
        for member in members:
            if member.name not in self._requested:
                self._requested.add(member.name)
                if self._owed:
                    since_tick, since = self._owed.popleft()
                    self.worst_ticks = max(self.worst_ticks, tick - since_tick)
                    self.worst_s = max(self.worst_s, now - since)
        for member in members:
            if (member.error or (member.vm and member.vm.preempted)) and member.name not in self._lost:
                self._lost.add(member.name)
                self._owed.append((tick, now))


def prepare(cloud, directory, cores, options):
    nodes = math.ceil(cores / NODE_CPUS)
    cloud[Instances].stocked_out.add(ZONES[0])
    metric = "CPUS_PER_VM_FAMILY" if options.hidden_quota else "PREEMPTIBLE_CPUS"
    cloud[Catalog].disabled_apis.add("cloudquotas")
    cloud[Quotas].limits["us-east1"][metric] = 0.4 * cores
    for index, subnet in enumerate(cloud[Subnets].items.values()):
        subnet["ipCidrRange"] = f"10.{index}.0.0/16"
    series, price = "n4" if options.hidden_quota else "n2", "{ us-east1 = 0.19, us-central1 = 0.21 }"
    # The default of 200 a tick, raised in step with the pool so that scaling in takes as many ticks.
    removals = options.max_removals or max(200, 200 * cores // 25_000)
    site = Site(cloud, directory)
    site.publish_tokens(
        top=f'tick = "{TICK_S}s"\nscaling = {{ max_removals = {removals} }}',
        size=f"{{ max = {math.ceil(nodes * (1 + options.headroom))} }}\nidle_timeout = '{IDLE_TIMEOUT_S}s'",
        machines=f'{{ type = "{series}-standard-{NODE_CPUS}", price = {price} }}',
        zones=ZONES,
        gce='purchase = "spot"',
    )
    return site.file


def drive(cloud, model, supervisor, cores, waves):
    nodes = math.ceil(cores / NODE_CPUS)
    debts, started, peak = Debts(cloud, nodes), cloud.now(), None
    peak_cpus = 0
    # The waves come between half and 95% of the way up, so that the peak has to be reached in spite of them.
    due = deque(
        (0.5 + 0.45 * wave / max(waves - 1, 1), nodes * (wave + 1) // 10 // waves) for wave in range(waves)
    )
    for tick in range(TICKS_MAX):
        began = cloud.now()
        while due and len(model.running) >= due[0][0] * nodes:
            model.preempt(due.popleft()[1] - model.preempted)
        model.negotiate()
        debts.settle(tick, began)
        if peak:
            left = WIND_DOWN_TICKS - (tick - peak["tick"])
            model.finish(1 / left if left > 0 else 0.5)
            model.arriving = tick - peak["tick"] < LATE_TICKS
            if not cloud[Instances].vms:
                break
        elif not model.idle and not due:
            peak = {"tick": tick, "write_calls": len(cloud.writes), "seconds_to_peak": round(began - started)}
        peak_cpus = max(peak_cpus, sum(model.running.values()))
        supervisor.tick()
        cloud.advance(max(0.0, began + TICK_S - cloud.now()))
    assert peak, f"{model.idle} jobs never ran; the controller said: {supervisor.failures[-3:]}"
    return {
        "peak_cpus": peak_cpus,
        "ticks_to_request": debts.worst_ticks,
        "seconds_to_request": round(debts.worst_s),
        "write_calls": peak["write_calls"],
        "seconds_to_peak": peak["seconds_to_peak"],
        "seconds_to_zero": round(cloud.now() - started) - peak["seconds_to_peak"],
        "nodes_requested": debts.requested,
    }


def burst(cores, options):
    with (
        tempfile.TemporaryDirectory() as directory,
        StandIn(clock=SharedClock(), check_replies=False) as cloud,
    ):
        file = prepare(cloud, Path(directory), cores, options)
        model = ModelPool(cloud, cores, random.Random(options.seed))
        supervisor = Supervisor(file, cloud, model, not options.unguarded)
        try:
            result = drive(cloud, model, supervisor, cores, options.waves)
        finally:
            supervisor.close()
        # Long enough for a forgotten member that Google keeps trying to make to show up as a VM.
        cloud[Instances].stocked_out.clear()
        cloud.advance(3600)
        members = {name for group in cloud[Groups].items.values() for name in group.members}
        return {
            "cores": cores,
            **result,
            "evictions": model.evictions,
            "late_jobs": model.late_jobs,
            "refused_drains": model.refused_drains,
            "leaked": len(members | {vm.name for vm in cloud[Instances].vms.values()}),
            "preempted": model.preempted,
            "kills": supervisor.kills,
            "overlapping_writes": len(cloud[Groups].overlapping_writes),
            "failed_actions": len(supervisor.failures),
            "all_write_calls": dict(Counter(call.method.removeprefix("compute.") for call in cloud.writes)),
            "ticks": len(supervisor.cpu_s),
            "tick_cpu_seconds_mean": round(statistics.mean(supervisor.cpu_s), 3),
            "tick_cpu_seconds_max": round(max(supervisor.cpu_s), 3),
            "controller_cpu_seconds": round(sum(supervisor.cpu_s), 1),
            "controller_peak_mib": supervisor.peak_rss >> 20,
        }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--cores", type=int, default=25_000)
    parser.add_argument("--times", type=int, default=10, help="the size of the second run; 1 leaves it out")
    parser.add_argument("--headroom", type=float, default=0.0, help="how far size.max is above the need")
    parser.add_argument("--waves", type=int, default=3, help="of preemption")
    parser.add_argument("--hidden-quota", action="store_true", help="use a quota that Google does not report")
    parser.add_argument(
        "--unguarded", action="store_true", help="remove nodes without the checks, to see evictions"
    )
    parser.add_argument("--max-removals", type=int, help="a tick; by default 200 for each 25,000 cores")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    result = burst(options.cores, options)
    if options.times > 1:
        larger = burst(options.cores * options.times, options)
        costs = (
            "ticks",
            "tick_cpu_seconds_mean",
            "tick_cpu_seconds_max",
            "controller_cpu_seconds",
            "controller_peak_mib",
        )
        growth = {key: round(larger[key] / result[key], 2) for key in ("peak_cpus", *costs)}
        result |= {"larger": larger, "growth": growth}
    if options.json:
        print(json.dumps(result, indent=2))
        return
    for key in result:
        if key not in ("larger", "growth", "all_write_calls"):
            print(f"{key:24}" + "".join(f"{run[key]:>12,}" for run in (result, result.get("larger")) if run))


if __name__ == "__main__":
    main()
