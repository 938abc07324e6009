"""Features that were built apart, in one pool."""

import base64
from pathlib import Path

import pytest

from roost.condor.batch import CondorBatch
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.model.resources import Resources
from roost.model.snapshot import Cause
from roost.providers import kinds
from roost.providers.gce import boot
from roost.render.settings import Wiring
from roost.simulator import job_ads, setting
from roost.simulator.job import LoggedJob
from roost.state import StateDir
from tests.simulator.test_simulate import POOL, play

ONE_CORE = Resources(1, 1024)
HEAD = """
schema = 1
name = "test"
providers.hpc.type = "slurm"
providers.cloud = { type = "gce", project = "test-project" }
groups.head = { roles = ["manager", "submit"], hosts = ["head"] }
"""
SLURM = f"""{HEAD}
[groups.borrowed]
roles = ["execute"]
provider = "hpc"
size.max = 50
machines = [{{ type = "standard", cpus = 4, memory = "16GiB", price = 0.5 }}]
slurm.time = "4h"
[limits]
max_cost_per_day = 4
"""


@pytest.mark.parametrize("queue_wait_s", [600, 10 * 3600], ids=["a short queue", "a long queue"])
@pytest.mark.parametrize(("over_budget", "most"), [("evict", 4), ("finish", 4.5)])
def test_slurm_keeps_to_a_budget_whenever_its_allocations_are_granted(over_budget, most, queue_wait_s):
    jobs = [LoggedJob(0, 3400, ONE_CORE)] * 60
    outcome = play(jobs, f'{SLURM}over_budget = "{over_budget}"', queue_wait_s=queue_wait_s)
    assert outcome.finished == 60 and outcome.held_back_job_hours[Cause.BUDGET]
    assert max(outcome.cost_by_day) <= most
    assert outcome.cost < 1.25 * outcome.ideal_cost


def stages(*widths):
    """A DAG in which each stage waits for the whole of the last."""
    jobs, parents = [], frozenset()
    for stage, width in enumerate(widths):
        names = [f"{stage}.{index}" for index in range(width)]
        jobs += [LoggedJob(0, 10, ONE_CORE, dag_node=name, after=parents) for name in names]
        parents = frozenset([frozenset(names)])
    return jobs


PATIENT = POOL + '[scaling]\npatience = "20m"\n'


def test_patience_saves_on_each_wide_stage_of_a_dag():
    jobs = stages(1, 100, 1, 100, 1)
    hasty, patient = play(jobs), play(jobs, PATIENT)
    assert patient.finished == len(jobs) and patient.wait_longest_s <= 1200
    assert patient.cost < hasty.cost / 3
    assert patient.span_s < hasty.span_s + 2 * 1200


def test_patience_does_not_slow_a_chain():
    jobs = stages(*[1] * 20)
    assert play(jobs, PATIENT).span_s == play(jobs).span_s


CLOUD = f"""{HEAD}
jobs = {{ cpus.max = 2, wall_time.max = "1h" }}
[groups.lab]
roles = ["execute"]
provider = "cloud"
size.max = 2
gce.zones = ["us-east1-b"]
machines = [{{ type = "g2-standard-4", cpus = 4, memory = "16GiB", gpus = 1, price = 1 }}]
owners = ["ann"]
gpu_jobs_only = true
health_check = "check.sh"
"""
CHECK = "test -d /data"
SOUND = {"owner": '"ann"', "requestcpus": "2", "requestgpus": "1", "qdate": "0", "committedtime": "1"}
REFUSED = [{"owner": '"bob"'}, {"requestgpus": "0"}, {"requestcpus": "3"}, {"allowedexecuteduration": "7200"}]


def test_a_cloud_node_starts_up_with_its_policies_and_is_bought_only_for_jobs_that_they_admit(tmp_path):
    (tmp_path / "check.sh").write_text(CHECK)
    pool, client = kinds.parse(CLOUD, tmp_path / "pool.toml"), Client(Path("/dev/null"))
    (offering,) = setting.declared_offerings(pool)
    state = StateDir(tmp_path / ".roost")
    state.create()
    foreseen = CondorBatch(client, pool, state).prospect(offering)
    script = boot.worker_script(pool, "lab", Wiring(state.pool_id, ("head",)), offering)
    marker, _, rest = script.partition("50-roost.conf <<'")[2].partition("'\n")
    config = rest.partition(marker)[0]
    assert base64.b64encode(CHECK.encode()).decode() in config and '"RoostFailsChecks"' in config

    ads = list(enumerate([SOUND, *(SOUND | change for change in REFUSED)]))
    with Bindings(client) as bindings:
        for prospect in (foreseen, foreseen._replace(config=config)):
            matched = bindings.call(job_ads.from_ads, tmp_path, ads, [prospect], True, timeout=120)
            assert [bool(job.matches) for job in matched.jobs] == [True] + [False] * len(REFUSED)
