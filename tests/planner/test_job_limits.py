"""The pool's limits on jobs, in the pool file, the planner, the simulator and a gateway's routes."""

import pytest

from roost.errors import PoolFileError
from roost.model.job_limits import JobLimits
from roost.model.pool_view import Queue
from roost.model.resources import Resources
from roost.render.grid import routes
from roost.simulator import job_policy, setting
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, simulate
from roost.simulator.trace import Trace
from tests.planner.situations import Situation, bought, jobs
from tests.support.builders import pool_of

POOL = """
providers.here.type = "local"
groups.head = { roles = ["manager", "submit"], provider = "here" }
[groups.workers]
roles = ["execute"]
provider = "here"
size = { max = 100 }
machines = [{ type = "small", cpus = 4, memory = "8GiB", price = 1.0 }]
[jobs]
"""


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("cpus = { default = 8, max = 4 }", "jobs.cpus.default: is above `max`"),
        ('wall_time = { max = "0s" }', "jobs.wall_time.max: must be between"),
        ("concurrency_limits = { MATLAB = 1, matlab = 2 }", "given twice"),
        ("concurrency_limits = { detected_cpus = 1 }", "no name that HTCondor uses"),
        ("blocked_users = ['a\"b']", "name of a Unix account"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(line, said):
    with pytest.raises(PoolFileError, match=said):
        pool_of(POOL + line)


def test_a_rule_that_no_submit_host_would_get_is_refused():
    with pytest.raises(PoolFileError, match=r"jobs\.blocked_users: is set on submit hosts"):
        pool_of('htcondor.collectors = ["cm.invalid"]\njobs.blocked_users = ["mallory"]')


def test_only_jobs_that_may_start_are_bought_for():
    limits = JobLimits({"RequestCpus": 4}, running_per_user=20, blocked_users=frozenset({"mallory"}))
    shapes = jobs(100, user="ann"), jobs(100, user="bob"), jobs(7, user="mallory@site"), jobs(2, cpus=8)
    situation = Situation()
    situation.queues = (Queue("ap", shapes, limits=limits, running_by_user={"ann": 8}),)
    plan = situation.plan()
    assert bought(plan) == {"large": 2}
    assert [(count, cause) for count, cause, _ in plan.shortfall_totals()] == [
        (168, "max-running-per-user"),
        (7, "job-policy"),
        (2, "job-policy"),
    ]


def test_a_simulation_keeps_to_the_limits():
    pool = pool_of(POOL + 'cpus.max = 2\nwall_time.max = "1h"\nmax_running_per_user = 4')
    one = LoggedJob(0, 7200, Resources(1, 100), "ann")
    trace = Trace([*[one] * 12, one._replace(request=Resources(3, 100))])
    job_policy.apply(JobLimits.of(pool.jobs), trace)
    outcome = simulate(pool, setting.declared_offerings(pool), trace.jobs, Conditions(setting.habits(pool)))
    assert (outcome.finished, outcome.unrunnable, outcome.peak_cpus, trace.cut_short) == (12, 1, 4, 12)
    assert 3 * 3600 < outcome.span_s < 3.2 * 3600


def test_no_route_lets_in_what_the_pool_would_refuse():
    grid = '[grid]\nsite = "S"\nroutes = [{ name = "a", pilots = true, cpus.max = 2 }, { name = "b" }]'
    pool = pool_of(f'jobs = {{ cpus.max = 4, wall_time.max = "1h" }}\n{grid}')
    described = {knob.reason for knob in routes.knobs(pool, pool.grid.routes, [])}
    assert {"a: any VO, up to 2 cores, 58m", "b: any VO, up to 4 cores, 1h"} <= described
