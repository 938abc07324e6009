"""What needs no cluster: the pool file, sbatch's options, the pace of squeue, and the simulator."""

import json
from pathlib import Path

import pytest

from roost.app.init import example_text
from roost.errors import OutOfQuota, PoolFileError, ProviderRefused, ProviderUnavailable
from roost.providers import kinds
from roost.providers.slurm import refusals
from roost.providers.slurm.allocations import Allocation
from roost.providers.slurm.batch_job import BatchJob, sbatch_options
from roost.providers.slurm.cluster import Cluster, ScriptOutput
from roost.providers.slurm.listing import Listing
from roost.providers.slurm.tables import request_of
from roost.state import StateDir
from tests.support.pools import HEAD, roost


def text(slurm="", provider="", machine='cpus = 2, memory = "4GiB"', roles="execute"):
    return f"""{HEAD.replace('tick = "1s"', "")}
[providers.hpc]
type = "slurm"
{provider}
[groups.borrowed]
roles = ["{roles}"]
provider = "hpc"
size.max = 5
machines = [{{ type = "standard", price = 1.0, {machine} }}]
slurm = {{ {slurm} }}
"""


def options(pool_text):
    group = kinds.parse(pool_text, Path("pool.toml")).groups["borrowed"]
    return list(sbatch_options(request_of(group), group.machines[0]))


def test_the_example_asks_for_what_it_says():
    wanted = {"--partition=main", "--account=physics", "--time=2880", "--cpus-per-task=32", "--mem=122880M"}
    assert wanted < set(options(example_text("slurm")))


@pytest.mark.parametrize(("manager", "apart"), [("cm.example.org", True), ("127.0.0.1", False)])
def test_a_startd_calls_the_collector_itself_unless_they_share_a_machine(manager, apart, tmp_path):
    attached = f'schema = 1\nname = "test"\nhtcondor.collectors = ["{manager}"]\nhtcondor.token_file = "t"\n'
    pool = kinds.parse(attached + text()[text().index("[providers.hpc]") :], tmp_path / "pool.toml")
    state = StateDir(tmp_path / ".roost")
    state.create()
    job = BatchJob.of(Cluster(pool, state, "hpc"), "borrowed", pool.groups["borrowed"].machines[0])
    assert ("\nSTARTD.USE_SHARED_PORT = False\n" in job.script) is apart


def test_a_sites_way_to_ask_for_memory_and_gpus_replaces_ours():
    machine = 'cpus = 2, memory = "4GiB", gpus = 1'
    assert {"--mem=4096M", "--gres=gpu:1", "--time=2"} < set(options(text('time = "61s"', machine=machine)))
    given = options(text('options = [" --mem-per-cpu=2G", "--gres=gpu:a100:1"]', machine=machine))
    assert [o for o in given if "mem" in o or "gpu" in o] == ["--mem-per-cpu=2G", "--gres=gpu:a100:1"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"slurm": 'options = ["--time=5"]'}, "use `time`"),
        ({"slurm": 'options = ["--array=1-9"]'}, "remove it"),
        ({"slurm": 'options = ["-p main"]'}, "long form"),
        ({"slurm": 'qos = "a", options = ["--qos=b"]'}, "keep one"),
        ({"slurm": 'time = "10s"'}, "slurm.time"),
        ({"machine": "cpus = 2"}, "needs its size"),
        ({"roles": "submit"}, "can only run jobs"),
        ({"provider": 'directory = "/my files"'}, "no space"),
        ({"provider": 'ssh.host = "-oProxyCommand=x"'}, "ssh.host"),
        ({"provider": 'ssh.host = "login.example.org"'}, "loopback"),
    ],
)
def test_a_mistake_is_named(change, said):
    with pytest.raises(PoolFileError, match=said):
        kinds.parse(text(**change), Path("pool.toml"))


@pytest.mark.parametrize(
    ("reason", "error"),
    [
        ("QOSMaxSubmitJobPerUserLimit", OutOfQuota),
        ("AssocMaxSubmitJobLimit", OutOfQuota),
        ("QOSMaxWallDurationPerJobLimit", ProviderRefused),
    ],
)
def test_only_a_limit_on_submissions_is_a_back_off(reason, error):
    said = f"sbatch: error: {reason}\nsbatch: error: Job violates accounting/QOS policy (job submit limit)"
    assert isinstance(refusals.of_sbatch("borrowed", ScriptOutput(1, "", said)), error)


class Polled:
    def __init__(self, file):
        self.file, self.now, self.asked, self.answer = file, 1000.0, [], []

    def query(self):
        self.asked.append(self.now)
        if self.answer is None:
            raise ProviderUnavailable("squeue: no answer")
        return self.answer

    def listing(self):
        return Listing(self.query, self.file, 10, lambda: self.now)


def test_squeue_runs_once_a_tick_at_most_and_less_while_nothing_changes(tmp_path):
    slurm = Polled(tmp_path / "kept")
    controller = slurm.listing()
    for second in range(0, 1000, 2):
        slurm.now = 1000 + second
        if second >= 900:
            slurm.answer = [Allocation(second, "a-b", "m", "c")]
        assert controller.current() == controller.current()
        controller.keep()
        assert slurm.listing().current() == controller.current()  # As `status` does.
    gaps = [later - earlier for earlier, later in zip(slurm.asked, slurm.asked[1:], strict=False)]
    assert (gaps[0], max(gaps), gaps[-1], min(gaps)) == (10, 58, 10, 10)


def test_silence_is_never_an_empty_list(tmp_path):
    slurm = Polled(tmp_path / "kept")
    slurm.answer, listing = None, slurm.listing()
    for _ in range(2):
        with pytest.raises(ProviderUnavailable):
            listing.current()
    assert len(slurm.asked) == 1


def test_simulate_adds_the_queue_wait_and_bills_none_of_it(tmp_path):
    (tmp_path / "pool.toml").write_text(text())
    (tmp_path / "log.swf").write_text("1 0 0 3600 2 -1 -1 -1 -1 -1 1 7 1 -1 -1 1 -1 -1\n")
    at_once, queued = (
        json.loads(roost("simulate", "log.swf", "--json", "--queue-wait", wait, cwd=tmp_path).stdout)
        for wait in ("0s", "2h")
    )
    assert queued["wait_mean_s"] - at_once["wait_mean_s"] == pytest.approx(7200, abs=10)
    assert queued["cost"] == pytest.approx(at_once["cost"], abs=0.01) and queued["nodes_launched"] == 1


def test_a_controller_on_a_host_needs_an_account_on_the_cluster(tmp_path):
    pool = kinds.parse(example_text("slurm").replace("ssh = ", "# "), tmp_path / "pool.toml")
    [finding] = kinds.drivers(pool, StateDir(tmp_path))["slurm"].findings("hpc")
    assert finding.id == "slurm-no-login"
