"""What the policy tables refuse, and what their expressions say."""

import ctypes

import htcondor2  # noqa: F401  (gives ClassAds HTCondor's functions)
import pytest
from classad2 import ClassAd, ExprTree

from roost.errors import PoolFileError
from tests.support.builders import knobs_of, pool_of

HOSTS = """
groups.head = { roles = ["manager", "submit"], hosts = ["head"] }
groups.servers = { roles = ["execute"], hosts = ["n1"] }
groups.lab = { roles = ["execute"], hosts = ["lab1"], policy = "desktop" }
providers.google = { type = "gce", project = "my-project" }
[groups.cloud]
roles = ["execute"]
provider = "google"
size = { max = 2 }
machines = [{ type = "n2-standard-16" }]
gce.zones = ["us-east1-b"]
"""
DESKTOP = '[groups.more]\nroles = ["execute"]\nhosts = ["d"]\npolicy = "desktop"\n'


def value(expression, **attributes):
    ad = ClassAd(attributes)
    ad["Answer"] = ExprTree(expression)
    return ad.eval("Answer")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('[scheduling]\nplacement = "breadth"', "scheduling.placement"),
        ("[scheduling.accounting_groups]\nphysics.share = 0", "physics.share"),
        ("[scheduling.accounting_groups]\nphysics.shares = 1", "did you mean `share`"),
        ('[scheduling.accounting_groups]\n"a b".share = 1', "use letters, digits and underscores"),
        ('[scheduling.accounting_groups]\n"physics.cms".share = 1', "no group `physics` above it"),
        ("[scheduling.accounting_groups]\na.share = 1\na.b.share = 1", '"a.b"'),
        ("[scheduling.accounting_groups]\na.share = 1\nA.share = 2", "given twice"),
        ("[scheduling.accounting_groups]\na = { share = 1, users = ['x\") || true'] }", "Unix account"),
        ("[scheduling.priority_factors]\nalice = 0.5", "priority_factors.alice"),
        ('[scheduling.priority_factors]\n"-all" = 5', "Unix account"),
        (DESKTOP + 'desktop.start_after = "2s"', 'at least "10s"'),
        (DESKTOP + "desktop.evict_after = 10", "a number and a unit"),
    ],
)
def test_a_fault_is_named(table, complaint):
    with pytest.raises(PoolFileError) as refusal:
        pool_of(f"{HOSTS}\n{table}")

    assert complaint in f"{refusal.value.message} {refusal.value.fix}"


def test_subgroups_divide_their_parents_share():
    groups = 'a.share = 3\nb.share = 1\n"a.x".share = 10\n"a.y".share = 40'
    knobs = knobs_of(pool_of(f"{HOSTS}\n[scheduling.accounting_groups]\n{groups}"), "head")

    fractions = [float(knobs[f"GROUP_QUOTA_DYNAMIC_{name}"]) for name in ("a", "b", "a.x", "a.y")]
    assert fractions == pytest.approx([0.75, 0.25, 0.2, 0.8])


@pytest.mark.parametrize("placement", ["pack", "spread"])
def test_the_order_of_nodes_survives_the_negotiators_single_precision(placement):
    pool = pool_of(f'{HOSTS}\n[scheduling]\nplacement = "{placement}"')
    rank = knobs_of(pool, "head")["NEGOTIATOR_PRE_JOB_RANK"]
    free_cpus = [1, 2, 255, 256] if placement == "pack" else [256, 255, 2, 1]

    best_first = [
        ctypes.c_float(
            value(rank, Rank=0, RoostGroup=group, TotalGpus=gpus, Cpus=cpus, TotalSlotCpus=256)
        ).value
        for group in ("servers", "lab", "cloud")
        for gpus in (0, 4)
        for cpus in free_cpus
    ]

    assert best_first == sorted(set(best_first), reverse=True)


@pytest.mark.parametrize(
    ("seen", "free"),
    [
        ({}, True),
        ({"KeyboardIdle": 899}, False),
        ({"RoostScreenUsed": ExprTree("time() - 60")}, False),
        ({"TotalLoadAvg": 1.0}, False),
        ({"TotalLoadAvg": 4.2, "TotalCondorLoadAvg": 4.0}, True),
        ({"TotalLoadAvg": 1.0, "State": "Claimed"}, True),
    ],
)
def test_a_desktop_is_free_when_its_owner_and_their_programs_are_away(seen, free):
    quiet = {"KeyboardIdle": 900, "TotalLoadAvg": 0.1, "TotalCondorLoadAvg": 0.0, "State": "Unclaimed"}

    assert value(knobs_of(pool_of(HOSTS), "lab")["ROOST_DESKTOP_FREE"], **quiet | seen) is free
