"""The first plan for a real schedd's queue."""

import pytest

from tests.support.pools import HEAD
from tests.support.waiting import wait_until

POOL = f"""{HEAD}
[htcondor.knobs]
MAX_JOBS_RUNNING = 10000
Licence_limit = 40

[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 2000 }}
attributes = {{ HasMatlab = true }}
knobs = {{ START = "TARGET.Banned =!= true" }}
machines = [{{ type = "node", cpus = 16, memory = "64GiB", disk = "1TiB", price = 1.0 }}]
"""
IMPOSSIBLE = 'requirements = Arch == "VAX"'
QUEUES = {
    "mixed": (
        [
            (1000, "request_memory = 2GB"),
            (100, "request_cpus = 8", "request_memory = 32GB"),
            (50, IMPOSSIBLE),
        ],
        113,
        {"no-match": 50},
    ),
    "bound by memory": ([(1000, "request_memory = 16GB")], 250, {}),
    "nine cores": ([(100, "request_cpus = 9")], 100, {}),
    "factory": ([(10_000, "max_idle = 100")], 625, {}),
    "expression": ([(160,), (1, "request_cpus = ifThenElse(JobStatus > 0, 1, 2)")], 11, {}),
    "held": ([(160, "hold = true")], 0, {}),
    "past MAX_JOBS_RUNNING": ([(12_000, "max_idle = 10")], 625, {"max-jobs-running": 2000}),
    # Fifteen such jobs would fit a node, but each is rounded up to 4,480 MiB.
    "rounded": ([(30, "request_memory = 4353")], 3, {}),
    "attribute and START": ([(16, "requirements = HasMatlab"), (16, "+Banned = true")], 1, {"no-match": 16}),
    "concurrency limit": ([(100, "concurrency_limits = licence:2")], 2, {"concurrency-limit": 80}),
    "deferred": ([(16, "deferral_time = 4102444800")], 0, {"deferred": 16}),
}


@pytest.fixture(scope="module")
def up(pools):
    return pools.up(POOL, controller=False)


@pytest.fixture
def pool(up):
    yield up
    up.tool("condor_rm", "-all", check=False)
    wait_until(lambda: not up.ads("condor_q", "-attributes", "ClusterId"), "an empty queue")


def submit(pool, count, *lines):
    pool.submit("\n".join(["executable = /bin/true", *lines, f"queue {count}\n"]))


def answer(plan):
    causes = {}
    for each in plan["shortfall"]:
        causes[each["cause"]] = causes.get(each["cause"], 0) + each["jobs"]
    return sum(each["count"] for each in plan["launch"]), causes


@pytest.mark.parametrize(("clusters", "nodes", "shortfall"), QUEUES.values(), ids=QUEUES)
def test_the_first_plan(pool, clusters, nodes, shortfall):
    for cluster in clusters:
        submit(pool, *cluster)
    if "licence" in str(clusters):
        wait_until(lambda: pool.ads("condor_status", "-negotiator"), "the negotiator, which knows the limit")
    if "max_idle" in str(clusters):
        most = int(clusters[0][1].split()[-1])
        wait_until(
            lambda: len(pool.ads("condor_q", "-attributes", "ProcId")) == most, "the factory's first jobs"
        )
    assert answer(pool.json("plan")) == (nodes, shortfall)


def test_jobs_that_nothing_can_run_each_get_their_cause(pool):
    submit(pool, 3, IMPOSSIBLE)
    submit(pool, 2, "request_cpus = 64")
    submit(pool, 1, "request_gpus = 1")
    plan = pool.json("plan")
    assert answer(plan) == (0, {"no-match": 6})
    for each, words in zip(plan["shortfall"], ("requirements", "64 cores", "1 GPU"), strict=True):
        assert words in each["detail"]


def written(pool):
    """Every file of the pool, less what its daemons write by themselves."""
    nodes = pool.state.nodes
    own = (
        each
        for each in pool.directory.rglob("*")
        if nodes not in each.parent.parents and each.parent != nodes
    )
    return {each: (each.lstat().st_mtime_ns, each.is_file() and each.read_bytes()) for each in own}


def test_plan_writes_nothing(pool):
    submit(pool, 20)
    for database in (None, b"not a database"):
        if database:
            pool.state.database.write_bytes(database)
        before = written(pool)
        assert "2 x workers/node/local" in pool.roost("plan").stdout
        assert written(pool) == before
    assert not pool.elastic_nodes()


def test_scale_lasts_and_plan_follows_it(pool):
    submit(pool, 160)
    pool.roost("scale", "workers", "3", "--dry-run")
    assert answer(pool.json("plan")) == (10, {})
    pool.roost("scale", "Workers", "3")
    assert answer(pool.json("plan")) == (3, {"override": 112})
    assert "3 -> auto" in pool.roost("scale", "workers", "auto").stdout


@pytest.mark.parametrize(
    ("group", "size", "words"),
    [
        ("worker", "1", "did you mean `workers`"),
        ("head", "1", "not elastic"),
        ("workers", "1.5", "whole number"),
        ("workers", "2001", "size.max"),
    ],
)
def test_scale_refuses_bad_input(up, group, size, words):
    done = up.roost("scale", group, size, check=False)
    assert (done.returncode, words in done.stderr) == (2, True)
