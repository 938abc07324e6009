"""Under a limit, nodes are bought for the jobs that the negotiator will start."""

from dataclasses import replace

from roost.model.pool_view import Standing
from tests.planner.situations import Situation, bought, jobs, offering, pool

WIDE, NARROW = offering("large", 16, 64, 1.0), offering("other", 4, 16, 0.25, group="b")
LIMIT = "limits.max_cpus = 128\n"


def plan(more="", accounts=("", ""), narrow_jobs=1000, **view):
    wide = replace(jobs(100, cpus=16, on=[WIDE], user="ann"), account=accounts[0])
    narrow = replace(jobs(narrow_jobs, on=[NARROW], user="bob"), account=accounts[1])
    return bought(Situation(wide, narrow, offerings=(WIDE, NARROW), file=pool(LIMIT + more), **view).plan())


def test_equals_share_the_limit_and_what_one_leaves_goes_to_the_other():
    assert plan() == {"large": 4, "other": 16}
    assert plan(narrow_jobs=16) == {"large": 7, "other": 4}


def test_priority_and_what_runs_already_count():
    assert plan(standings={"ann": Standing(1500, 0), "bob": Standing(500, 0)}) == {"large": 2, "other": 24}
    assert plan(standings={"ann": Standing(500, 128), "bob": Standing(500, 0)}) == {"other": 32}


def test_groups_go_by_their_shares_whatever_their_users_priority_and_before_jobs_in_no_group():
    groups = "scheduling.accounting_groups = { bio.share = 1, physics.share = 3 }"
    accounts, standings = ("bio.ann@x", "physics.bob@x"), {"physics.bob@x": Standing(10**6, 0)}
    assert plan(groups, accounts, standings=standings) == {"large": 2, "other": 24}
    assert plan(groups, ("", "physics.bob@x")) == {"other": 32}
