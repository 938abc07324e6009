"""Fair share, on a real negotiator. A match is for a whole node, so these have one core each."""

from collections import Counter

import pytest

from roost.engine import account
from tests.support.builders import fixed_workers, running, sleepers, slots
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

BASE = HEAD + fixed_workers(nodes=4, cpus=1)
ME = account.name()


@pytest.fixture(scope="module")
def pool(pools):
    return pools.up(BASE)


def with_policy(pool, tables):
    """Empty the pool, then change its file."""
    pool.tool("condor_rm", "-all", check=False)
    wait_until(lambda: not pool.ads("condor_q") and slots(pool, "Cpus") == ["1"] * 4, "empty nodes")
    pool.file.write_text(f"{BASE}\n{tables}")
    return pool.roost("up")


def setting(pool, daemon, name):
    """As the running daemon has it."""
    (address,) = pool.tool("condor_status", f"-{daemon}", "-af", "MyAddress").stdout.split()
    return pool.tool("condor_config_val", "-address", address, name, check=False).stdout.strip()


def factors(pool):
    rows = pool.tool(
        "condor_userprio", "-negotiator", "-allusers", "-af", "Name", "PriorityFactor"
    ).stdout.splitlines()
    return {name.partition("@")[0]: float(factor) for name, factor in map(str.split, rows)}


def test_a_full_pool_is_divided_by_the_shares(pool):
    with_policy(pool, "[scheduling.accounting_groups]\nphysics.share = 3\nchemistry.share = 1")
    wait_until(lambda: setting(pool, "negotiator", "GROUP_NAMES") == "physics, chemistry")

    head = ("-constraint", 'RoostGroup == "head"')
    pool.tool("condor_off", "-negotiator", *head)
    wait_until(lambda: not pool.ads("condor_status", "-negotiator"), "the negotiator to stop")
    for group in ("chemistry", "physics"):
        pool.submit(sleepers(10, f"accounting_group = {group}"))
    wait_until(lambda: len(pool.ads("condor_status", "-submitters", "-constraint", "IdleJobs == 10")) == 2)
    pool.tool("condor_on", "-negotiator", *head)

    wait_until(lambda: len(running(pool, "AcctGroup")) == 4, "the pool to fill")
    assert Counter(running(pool, "AcctGroup")) == {"physics": 3, "chemistry": 1}


def test_unused_shares_are_lent_only_to_groups_that_may_borrow(pool):
    groups = "small = { share = 1, borrow = false }\nguest.share = 1\nabsent.share = 2"
    with_policy(pool, f"[scheduling.accounting_groups]\n{groups}")
    wait_until(lambda: setting(pool, "negotiator", "GROUP_NAMES") == "small, guest, absent")

    pool.submit(sleepers(10, "accounting_group = small"))
    wait_until(lambda: running(pool, "AcctGroup"), "the small group's share to fill")
    pool.submit(sleepers())
    wait_until(lambda: "undefined" in running(pool, "AcctGroup"), "a job of no group to run")
    pool.submit(sleepers(10, "accounting_group = guest"))

    wait_until(lambda: len(running(pool, "AcctGroup")) == 4, "the pool to fill")
    assert Counter(running(pool, "AcctGroup")) == {"small": 1, "undefined": 1, "guest": 2}


def test_listed_users_join_their_group_and_nobody_else_does(pool):
    groups = f"""
        theirs = {{ share = 1, users = ["somebody"] }}
        "theirs.open" = {{ share = 1 }}
        mine = {{ share = 1, users = ["somebody", "{ME}"] }}
    """
    with_policy(pool, f"[scheduling.accounting_groups]\n{groups}")
    wait_until(lambda: "RoostGroup" in setting(pool, "schedd", "JOB_TRANSFORM_NAMES"))

    def outcome(line):
        done = pool.tool(
            "condor_submit", "-terse", "-", stdin=sleepers(1, f"hold = true\n{line}"), check=False
        )
        return done.stderr or pool.tool("condor_q", done.stdout.split()[0], "-af", "AccountingGroup").stdout

    assert outcome("") == f"mine.{ME}\n"
    assert outcome("accounting_group = theirs.open") == f"theirs.open.{ME}\n"
    assert outcome("accounting_group = MINE\naccounting_group_user = somebody") == f"mine.{ME}\n"
    assert outcome("accounting_group_user = somebody") == f"mine.{ME}\n"
    assert "is not among the users of accounting_group Theirs" in outcome("accounting_group = Theirs")
    assert "is not among the users" in outcome(f'+AccountingGroup = "theirs.{ME}"')
    assert "there is no accounting_group mien; this pool has theirs" in outcome("accounting_group = mien")


def test_priority_factors_follow_the_file_and_leave_others_alone(pool):
    pool.tool("condor_userprio", "-setfactor", f"carol@{pool.context.pool.domain}", "7")
    tables = "[scheduling]\naccounting_groups.physics.share = 1\npriority_factors = "

    with_policy(pool, tables + "{ alice = 500, bob = 2000.5 }")
    assert factors(pool).items() >= {"alice": 500, "physics.alice": 500, "bob": 2000.5}.items()
    assert "priority factor" not in pool.roost("up").stderr

    with_policy(pool, tables + "{ bob = 10 }")
    assert factors(pool).get("alice", 1000) == 1000
    assert factors(pool).items() >= {"bob": 10, "carol": 7}.items()
