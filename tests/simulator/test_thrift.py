"""What patience and the rule on small jobs cost and save, in whole simulated runs."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.condor.library import classad
from roost.errors import OutOfCapacity
from roost.model.reserve import reserve
from roost.model.resources import Resources
from roost.model.supply import Offering
from roost.providers import kinds
from roost.render import elastic
from roost.simulator import pace, run
from roost.simulator.job import LoggedJob
from roost.simulator.lines import QueuedJob
from roost.simulator.provider import SimulatedProvider
from roost.simulator.startds import SimulatedNode
from tests.simulator.test_simulate import POOL, play

PATIENT = POOL + '[scaling]\npatience = "20m"\n'
ONE_CORE = Resources(1, 2048)


def sweep(count, run_s, at=0, **more):
    return [LoggedJob(at, run_s, ONE_CORE, **more)] * count


def ratio(outcome):
    assert outcome.finished == outcome.jobs
    return outcome.cost / outcome.ideal_cost


@pytest.mark.parametrize(
    ("jobs", "most"),
    [
        (sweep(2000, 10), 1.5),
        (sweep(1000, 60), 1.5),
        (sweep(100, 7200), 1.1),
        (sweep(500, 10) + sweep(100, 3600), 1.15),
        (sweep(10, 3600) + sweep(2000, 10), 1.5),
    ],
    ids=["seconds", "a minute", "hours", "short and then long", "long and then short"],
)
def test_patience_costs_little_and_is_kept(jobs, most):
    outcome = play(jobs, PATIENT)
    assert ratio(outcome) <= most
    assert outcome.wait_longest_s <= 1200


def test_a_jobs_own_patience_counts_either_way():
    assert ratio(play(sweep(500, 10, patience_s=1200))) < 1.5
    assert play(sweep(500, 10, patience_s=0), PATIENT).wait_p95_s < 120


def test_an_impatient_job_is_not_kept_behind_its_users_sweep():
    outcome = play(sweep(20, 400) + sweep(1, 50_000, at=100, patience_s=0), PATIENT)
    assert outcome.span_s < 50_000 + 300


WIDE_AND_THEN_SMALL = [LoggedJob(0, 1000, Resources(9, 1024)), LoggedJob(500, 36_000, ONE_CORE)]


def test_a_small_long_job_does_not_outlive_a_wide_one_on_its_node():
    assert play(WIDE_AND_THEN_SMALL).cost < 13
    assert play(WIDE_AND_THEN_SMALL, POOL + "[htcondor.knobs]\nRoostReserved = false\n").cost > 80


def test_it_is_not_stranded_when_small_machines_are_out_of_stock(monkeypatch):
    class NoSmall(SimulatedProvider):
        def launch(self, offering, node_ids):
            if offering.machine == "small":
                raise OutOfCapacity("none left")
            super().launch(offering, node_ids)

    monkeypatch.setattr(run, "SimulatedProvider", NoSmall)
    outcome = play(WIDE_AND_THEN_SMALL)
    assert (outcome.finished, outcome.nodes_launched) == (2, 1)
    assert outcome.wait_p95_s <= 151


def test_the_ticks_left_out_under_a_limit_change_little(monkeypatch):
    rng = random.Random(1)
    jobs = [
        LoggedJob(0, rng.uniform(60, 600), Resources(rng.randint(1, 4), rng.randint(100, 8000)))
        for _ in range(150)
    ]
    text, ticks = POOL + "[limits]\nmax_cpus = 48\n", []
    monkeypatch.setattr(pace.TickPace, "ticked", lambda *a, real=pace.TickPace.ticked: ticks.append(real(*a)))
    quick, few = play(jobs, text), len(ticks)
    whole = play(jobs, text, every_tick=True)
    assert few < 0.7 * (len(ticks) - few)
    assert (quick.cost, quick.wait_mean_s) == pytest.approx((whole.cost, whole.wait_mean_s), rel=0.02)


MORE_TYPES = """
  { type = "gpu", cpus = 4, memory = "16GiB", gpus = 1, price = 9 },
  { type = "middling", cpus = 8, memory = "16GiB", price = 4 },"""
LADDER = kinds.parse(POOL.replace("machines = [", "machines = [" + MORE_TYPES), Path("pool.toml"))
AGE = st.sampled_from([5, 40, 100, 400])


@given(
    total=st.sampled_from(
        [Resources(2, 8192), Resources(8, 16384), Resources(16, 65536), Resources(4, 16384, 0, 1)]
    ),
    job=st.builds(
        Resources, st.integers(1, 9), st.sampled_from([0, 8192, 8193, 20_000, 40_000]), gpus=st.integers(0, 1)
    ),
    running=st.sampled_from([0, 0, 1, 3, 6, 7]),
    ages=st.tuples(AGE, AGE, st.none() | AGE),
)
def test_a_nodes_start_expression_says_what_the_simulated_node_does(total, job, running, ages):
    group = LADDER.groups["workers"]
    now = classad.ExprTree("time()").eval()
    queued, started, emptied = (age and now - age for age in ages)
    node = SimulatedNode(
        "", Offering("", "", "", "", total, 0), "", total, True, 0, started, reserve(LADDER, group)
    )
    node = replace(node, running=dict.fromkeys(range(running)), emptied=emptied or node.emptied)
    slot = classad.ClassAd(
        {
            **dict(
                zip(
                    ("TotalSlotCpus", "TotalSlotMemory", "TotalSlotDisk", "TotalSlotGPUs"), total, strict=True
                )
            ),
            "NumDynamicSlots": running,
            "NumDynamicSlotsTime": emptied or started,
            "JobStarts": int(bool(emptied)),
            "EnteredCurrentState": started,
        }
    )
    asked = {
        "RequestCpus": job.cpus,
        "RequestMemory": job.memory_mib,
        "RequestGPUs": job.gpus,
        "QDate": queued,
    }
    (text,) = (knob.value for knob in elastic.knobs(LADDER, group) if knob.name == "RoostReserved")
    refused = classad.ExprTree(text).eval(slot, classad.ClassAd(asked))
    assert refused is node.refuses(QueuedJob(LoggedJob(0, 1, job), queued, queued), now)
