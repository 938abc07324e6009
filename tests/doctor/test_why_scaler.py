"""What only the scaler knows."""

import time

import pytest

from roost.condor.fit import Fit
from roost.condor.inquiry import JobKind, Negotiation, PlainAd, UserShare
from roost.condor.park import Room
from roost.doctor.why.facts import Case, Scaler
from roost.doctor.why.jobs import judge
from roost.model import snapshot
from roost.model.plan import Cause, Plan, Shortfall
from roost.model.pool_view import PoolView, Queue, Shape
from roost.model.resources import Resources
from tests.support.pools import pool_text
from tests.support.waiting import wait_until

JOB = "executable = /bin/sleep\narguments = 3600\nrequest_cpus = 2\nqueue {}\n"
SMALL, LARGE = Resources(1, 128, 1024), Resources(16, 128, 1024)


def test_from_an_empty_pool_to_its_cost_limit(pools):
    pool = pools.up(pool_text(max_nodes=5, more="[limits]\nmax_cost_per_hour = 0.15"), controller=False)

    def why():
        return {finding["id"]: finding for finding in pool.json("why", check=False)["findings"]}

    pool.submit(JOB.format(3))
    assert "no controller runs" in wait_until(lambda: why().get("controller-down"), "a plan")["message"]

    pool.roost("up")
    wait_until(lambda: pool.ads("condor_q", "-run"), "a job to start")
    limit = wait_until(lambda: why().get("pool-at-limit"), "the limit to bind")
    assert "(and 1 like it) gets no new node: limits.max_cost_per_hour is 0.15" in limit["message"]
    assert "Raise limits.max_cost_per_hour" in limit["fix"]


def test_nodes_that_are_booting(pools):
    slow = 'knobs = { DAEMON_LIST = "MASTER" }'
    pool = pools.up(pool_text(max_nodes=1, more=slow))
    pool.submit(JOB.format(1))
    wait_until(pool.elastic_nodes, "a node to be started")
    first = pool.json("why")["findings"][0]
    assert (first["id"], "1 node to boot" in first["message"]) == ("nodes-booting", True)


def test_check_knows_the_machines_of_a_pool_that_is_down(pools):
    pool = pools.write(pool_text(more="attributes = { HasMatlab = true }"))
    (pool.directory / "job.sub").write_text(
        "executable = /bin/true\nrequest_memory = 8000000000\nrequirements = HasMatlab\n"
        "should_transfer_files = no\nqueue\n"
    )
    findings = {f["id"]: f for f in pool.json("check", "job.sub", check=False)["findings"]}
    assert sorted(findings) == ["memory-unit", "request-too-large"]
    assert "the largest has 4 GiB" in findings["request-too-large"]["message"]
    assert "counts in MiB" in findings["memory-unit"]["message"]
    assert not pool.state.root.exists()
    assert "is down" in pool.roost("why", "1", check=False).stderr


@pytest.mark.parametrize(
    ("cause", "detail", "rule", "lifts"),
    [
        (Cause.QUOTA, "the quota CPUS in us-east1 is 24", "quota-reached", "roost quota"),
        (Cause.STOCK_OUT, "us-east1-b has no n2-standard-16", "stock-out", "more zones"),
        (Cause.OVERRIDE, "cloud is paused", "pool-at-limit", "roost scale"),
        (Cause.PATIENCE, "these jobs wait on purpose", "waits-to-save", "condor_qedit 7.0 RoostPatience 0"),
    ],
)
def test_what_binds_is_named_with_what_lifts_it(cause, detail, rule, lifts):
    mine, other = (Shape("ada@x", 1, request, {}) for request in (SMALL, LARGE))
    shortfalls = (
        Shortfall("q", other, 1, Cause.MAX_CPUS, "not this one"),
        Shortfall("q", mine, 1, cause, detail),
    )
    seen = snapshot.Snapshot(time.time(), PoolView(queues=(Queue("q", (mine, other)),)))
    fit = Fit(SMALL, 0, 1, LARGE, 1, (), 1, (), (Room("cloud/n2-standard-16", True, LARGE, False, ()),))
    job = PlainAd({"clusterid": 7, "procid": 0, "jobstatus": 1, "jobuniverse": 5, "user": "ada@x"})
    (finding,) = judge(
        Case(JobKind(job, 1, fit), seen.now, scaler=Scaler(seen, Plan(shortfalls=shortfalls), True))
    )
    assert (finding.id, finding.message) == (rule, f"Job 7.0 gets no new node: {detail}.")
    assert lifts in finding.fix


@pytest.mark.parametrize(("mine", "outranked"), [(500.2, False), (502, True)])
def test_a_priority_is_called_better_only_if_the_figures_shown_differ(mine, outranked):
    fit = Fit(SMALL, 1, 0, LARGE, 1, (), 1, (), (Room("lab01", False, LARGE, False, ()),))
    job = PlainAd({"clusterid": 7, "procid": 0, "jobstatus": 1, "user": "ada@x"})
    negotiation = Negotiation(users={"ada@x": UserShare(mine, 0, 1, -1), "bob@x": UserShare(500, 1, 1, -1)})
    found = [finding.id for finding in judge(Case(JobKind(job, 1, fit), 600, negotiation=negotiation))]
    assert ("better-priority" in found) == outranked


@pytest.mark.parametrize(("waiting", "rule"), [(21, "not-offered"), (1, "about-to-start")])
def test_a_job_beside_a_free_node_that_the_schedd_never_offers(waiting, rule):
    fit = Fit(SMALL, 1, 0, LARGE, 1, (), 1, (), (Room("lab01", False, LARGE, False, ()),))
    job = PlainAd({"clusterid": 7, "procid": 0, "jobstatus": 1, "user": "ada@x", "enteredcurrentstatus": 0})
    negotiation = Negotiation(users={"ada@x": UserShare(500, 0, waiting, -1)})
    assert [finding.id for finding in judge(Case(JobKind(job, 1, fit), 600, negotiation=negotiation))] == [
        rule
    ]
