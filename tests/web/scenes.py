"""Ticks made from values, for pools that are too large, too old or too odd to start."""

import contextlib
import math
import random
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from roost.condor.activity import Activity
from roost.condor.batches import JobBatch, JobSpan, StuckJobs, merged
from roost.controller.act import Action
from roost.controller.tick import Seconds, Tick
from roost.model.job_sample import JobSample
from roost.model.plan import Plan, Shortfall
from roost.model.pool_view import Claim, Node, NodeState, PoolView, Queue, Shape
from roost.model.resources import Resources
from roost.model.snapshot import Cause, Memory, Snapshot, Supply
from roost.model.supply import Instance, InstanceState, Offering, Quota
from roost.monitor.history import Sample
from roost.monitor.journal import HistoryDatabase
from roost.monitor.recorder import Recorder, Seen
from roost.poolfile.web import ListenAddress
from roost.providers import kinds
from roost.state import StateDir
from roost.web.server import Server
from tests.support.waiting import wait_until

TEXT = """
schema = 1
name = "tower"
users = { domain = "example.org" }
limits = { max_cpus = 30_000, max_cost_per_hour = 400.0 }
providers.google = { type = "gce", project = "my-project" }
groups.head = { roles = ["manager", "submit"], hosts = ["head.example.org"] }

[groups.cloud]
roles = ["execute"]
provider = "google"
size = { max = 1800 }
machines = [{ type = "n2-standard-16", price = 0.2 }]
gce = { zones = ["us-east1-b"] }
"""
DESKTOPS = '[groups.desktops]\nroles = ["execute"]\nhosts = ["lab[001-{:03}].example.org"]\n'
SIZE = Resources(16, 65_536, 100_000)
OFFERING = Offering("google", "cloud", "n2-standard-16", "us-east1-b", SIZE, 0.2)
NOON = 1_774_958_400.0
"""2026-03-31, in UTC."""


def pool(more=""):
    return kinds.parse(TEXT + more, Path("pool.toml"))


def claim(user, cpus=1, memory_mib=1024, gpus=0):
    return Claim(f"{user}@example.org", Resources(cpus, memory_mib, 0, gpus), 0)


def node(name, *claims, state=None, total=SIZE, **more):
    free = total
    for each in claims:
        free = free.minus(each.resources)
    ours = {"id": name, "group": "cloud"} if name.startswith("cloud-") else {}
    shown = state or (NodeState.BUSY if claims else NodeState.IDLE)
    return Node(name, total, Resources() if state else free, shown, "kind", claims=claims, **ours, **more)


def instance(name, state=InstanceState.RUNNING):
    return Instance(name, "cloud", OFFERING.machine, OFFERING.zone, state)


def tick(
    *nodes,
    instances=None,
    view=None,
    supply=None,
    now=NOON,
    actions=(),
    plan=None,
    records=None,
    idle=0,
    held=0,
):
    """Each node in `cloud` has its machine, unless `instances` says otherwise."""
    if instances is None:
        instances = [instance(each.name) for each in nodes if each.id]
    queue = Queue("head.example.org", idle=idle, held=held, running=sum(len(each.claims) for each in nodes))
    cpus = 16 * len(instances)
    quotas = [
        Quota("us-east1", "N2_CPUS", 26_000, cpus),
        Quota("us-east1", "INSTANCES", 6000, len(instances)),
    ]
    supplies = {"google": supply or Supply([OFFERING], instances, quotas)}
    snapshot = Snapshot(now, view or PoolView(nodes, (queue,)), supplies, Memory(records or {}))
    return Tick(snapshot, plan or Plan(), Seconds(0.2, 0.01), tuple(actions))


def launch(count, reason="190 waiting jobs fit no running node", failure=None):
    return Action("launch", OFFERING.key, reason, tuple(f"cloud-new{n}" for n in range(count)), failure)


def shortfall(jobs, cause, detail):
    return Shortfall(
        "head.example.org", Shape("user01@example.org", jobs, Resources(1), {}), jobs, cause, detail
    )


def batch(cluster, user, name="", *, on=(), idle=0, holds=(), command="/home/bin/run.sh", to_come=0):
    """A cluster with a job on each node of `on`, then waiting ones, then held ones by count and reason."""
    spans = [JobSpan(cluster, n, n, 1, "running", host) for n, host in enumerate(on)]
    stuck, at = [], len(on)
    for jobs, reason in ((idle, None), *holds):
        if jobs:
            spans.append(JobSpan(cluster, at, at + jobs - 1, jobs, "held" if reason else "idle"))
        if reason:
            stuck.append(StuckJobs(jobs, reason, JobSample(((cluster, at),), (name,) if name else ())))
        at += jobs
    counts = len(on), idle, sum(jobs for jobs, _ in holds), to_come
    return JobBatch("head", f"{cluster}.0", f"{user}@example.org", name, command, *counts, stuck, spans)


def activity(*batches, priorities=None):
    jobs = defaultdict(Counter)
    for each in batches:
        jobs[each.user].update(
            running=each.running, on_nodes=each.running, idle=each.idle, held=each.held, to_come=each.to_come
        )
    holds = merged(hold for each in batches for hold in each.holds)
    return Activity(list(batches), dict(jobs), priorities or {}, holds=holds)


def large(now):
    """2,000 nodes in every state: the pool, its tick and its queue."""
    rng = random.Random(1)
    users = [f"user{n:02}" for n in range(1, 31)]
    weights = [1 / n**1.3 for n in range(1, 31)]

    def claims(cpus, full):
        main, count = rng.choices(users, weights)[0], cpus if rng.random() < full else rng.randrange(cpus)
        return [
            claim(main if rng.random() < 0.85 else rng.choices(users, weights)[0], 1, 3000)
            for _ in range(count)
        ]

    names = [f"cloud-{rng.getrandbits(32):08x}" for _ in range(1600)]
    nodes = [node(name, *claims(16, 0.8)) for name in names[:1480]]
    nodes += [
        node(name, *claims(8, 0), state=NodeState.DRAINING, drain_reason="new kernel")
        for name in names[1480:1510]
    ]
    for number in range(1, 394):
        owned = rng.random() < 0.35
        taken, state = ([], NodeState.OWNER) if owned else (claims(8, 0.6), None)
        nodes.append(node(f"lab{number:03}.example.org", *taken, state=state, total=Resources(8, 32_768)))
    running = defaultdict(list)
    for one in nodes:
        for each in one.claims:
            running[each.user.partition("@")[0]].append(one.name)
    reason = "Job has gone over its memory limit of 3,000 MB"
    batches = [
        batch(
            400 + n, user, f"sweep-{n}", on=on, idle=len(on) // 3, holds=[(12, reason)] * (len(on) % 5 == 0)
        )
        for n, (user, on) in enumerate(running.items())
    ]
    plan = Plan(shortfalls=(shortfall(5200, Cause.QUOTA, "us-east1 has 400 N2_CPUS left"),))
    removals = [Action("remove", f"cloud-old{n}", "empty for 2m", (f"cloud-old{n}",)) for n in range(14)]
    seen = tick(
        *nodes,
        instances=[instance(name) for name in names[:1510]],
        now=now,
        plan=plan,
        actions=[launch(90), launch(25, failure="us-east1-b has no such machines to sell"), *removals],
        idle=sum(each.idle for each in batches),
        held=sum(each.held for each in batches),
    )
    priorities = {each.user: 500.0 * each.running for each in batches}
    return pool(DESKTOPS.format(400)), seen, activity(*batches, priorities=priorities)


def fill_history(recorder, now):
    """A full month of waves."""
    for series in recorder.notes.series.values():
        for at in range(int(now - series.span), int(now), series.step):
            level = 0.62 + 0.25 * math.cos((now - at) / 13_751) + 0.1 * math.cos((now - at) / 410) ** 3
            booting = max(0, 1500 * math.sin((now - at) / 410 + 1))
            sample = Sample(
                at, 27_000 * level, 24_000 * level, booting, 24_000 * level, 5 * booting, 60, 330 * level
            )
            series.add(sample, at + series.step)


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes


def get(url, method="GET", **headers):
    request = urllib.request.Request(
        url, method=method, headers={k.replace("_", "-"): v for k, v in headers.items()}
    )
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return Reply(reply.status, reply.headers, reply.read())


class Stage:
    """The real recorder and server, fed by the test in place of a controller."""

    def __init__(self, directory, pool):
        self.pool = pool
        self.journal = HistoryDatabase(StateDir(directory))
        self.recorder = Recorder(self.journal)
        web = pool.web.model_copy(update={"listen": ListenAddress("127.0.0.1", 0)})
        self.server = Server(pool.name, web, self.recorder.latest)
        self.url = self.server.url
        self._ticks = 0

    def show(self, tick, activity=None):
        self._ticks += 1
        self.recorder.take_activity(activity)
        self.recorder.take_tick(Seen(self.pool, tick, self.url))
        wait_until(
            lambda: (latest := self.recorder.latest(1)) and latest.ticks == self._ticks, interval=0.002
        )
        return self.recorder.latest()

    def close(self):
        self.server.close()
        self.recorder.close()


@contextlib.contextmanager
def large_stage(directory):
    now = time.time()
    its_pool, its_tick, activity = large(now)
    with contextlib.closing(Stage(directory, its_pool)) as stage:
        fill_history(stage.recorder, now)
        stage.show(its_tick, activity)
        yield stage
