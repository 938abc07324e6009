"""The limits on jobs, one user against another, on two hosts that queue and run them: 23.9 and 25."""

import pytest

from tests.hosts import images
from tests.hosts.harness import wait_for
from tests.hosts.site import HEAD, Site, finished, group, shell_job, submit

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

RULES = """
[scheduling]
priority_factors = { alice = 50_000 }

[jobs]
cpus = { default = 2, max = 4 }
memory = { default = "200MiB", max = "1GiB" }
disk = { default = "10MiB", max = "20MiB" }
wall_time = { default = "4s", max = "10m" }
enforce_memory = true
max_running_per_user = 4
blocked_users = ["mallory"]
concurrency_limits = { matlab = 1 }
"""
CONFIG = """\
use FEATURE : ScheddUserMapFile(Projects, /dev/null)
# Test hosts' cgroups cannot limit or measure memory, so the node measures it.
BASE_CGROUP =
NUM_CPUS=32
MEMORY=16000
if version >= 23.0
  OFTEN = 1
endif
PERIODIC_EXPR_INTERVAL = $(OFTEN)
STARTER_UPDATE_INTERVAL = $(OFTEN)
STARTER_INITIAL_UPDATE_INTERVAL = $(OFTEN)
PID_SNAPSHOT_INTERVAL = $(OFTEN)
POLLING_INTERVAL = $(OFTEN)
SHADOW_QUEUE_UPDATE_INTERVAL = $(OFTEN)
JOB_TRANSFORM_Site @=end
  SET Site "campus"
@end
JOB_TRANSFORM_NAMES = Site
SUBMIT_REQUIREMENT_NAMES =
"""
POOL = HEAD.replace("[htcondor]", '[htcondor]\nconfig = ["site.conf"]').replace(
    "INTERVAL = 3", "INTERVAL = 1"
)
LONG = "allowed_execute_duration = 600"


@pytest.fixture(scope="module")
def site(module_network, tmp_path_factory):
    old, new = map(module_network.add, ("old", "new"))
    new.write("/etc/apt/sources.list.d/next.list", images.stock_newer_condor() + "\n")
    new.run("apt-get update -q; apt-get install -qy --no-install-recommends condor")
    for host in (old, new):
        host.run("useradd -m -u 4242 mallory")
    assert [host.run("condor_version").stdout.split()[1][:3] for host in (old, new)] == ["23.", "25."]
    # This way round, since the negotiator of 23.9 matches no job with a node of 25.14.
    groups = group("old", "submit execute", old) + group("new", "manager submit execute", new)
    site = Site(module_network, tmp_path_factory.mktemp("limits"), POOL + groups + RULES)
    (site.directory / "site.conf").write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    site.up()
    return site


@pytest.fixture
def hosts(site):
    both = list(site.network.hosts.values())
    yield both
    for host in both:
        host.run("condor_rm -all", check=False)


def job(host, more="", script="sleep 900", user="alice"):
    return submit(host, f"{shell_job(script, host)}\n{more}", user=user)


def refusal(host, more="", user="alice"):
    done = host.run("condor_submit -", user=user, input=f"{shell_job('true')}\n{more}\nqueue", check=False)
    assert done.returncode, done.stdout
    return " ".join(done.stderr.split())


def shown(host, which, attributes):
    return host.run(f"condor_q -allusers {which} -af {attributes}").stdout.strip()


def held(host, which):
    return wait_for(lambda: shown(host, f"{which} -hold", "HoldReason"), f"job {which} to be held")


def running(host):
    return sorted(shown(host, "-constraint 'JobStatus == 2 && JobUniverse == 5'", "Owner").split())


def test_defaults_fill_in_and_more_than_a_maximum_is_refused(hosts):
    for host in hosts:
        requests = "RequestCpus RequestMemory RequestDisk"
        assert shown(host, job(host, "hold = true"), f"{requests} Site") == "2 200 10240 campus"
        most = "hold = true\nrequest_cpus = 4\nrequest_memory = 1GB\nrequest_disk = 20MB"
        assert shown(host, job(host, most), requests) == "4 1024 20480"
        for line, said in {
            "request_cpus = 5": "5 cores, and this pool's limit is 4 cores. Lower request_cpus to 4",
            "request_memory = 2 * 1024": "limit is 1 GiB. Lower request_memory to 1024MB",
            "request_disk = 21MB": "limit is 20 MiB. Lower request_disk to 20MB",
            "allowed_execute_duration = 601": "limit is 10m. Lower allowed_execute_duration to 600",
            "allowed_job_duration = 601": "Lower allowed_job_duration to 600",
        }.items():
            assert said in refusal(host, line)
        assert "mallory is blocked" in refusal(host, user="mallory")
        assert "mallory is blocked" in refusal(host, "universe = local\nmax_idle = 1", user="mallory")


def test_more_cannot_be_had_afterwards(hosts):
    edits = {}
    for host in hosts:
        whole = job(host, "request_cpus = TARGET.Cpus ?: 1")
        grows = job(host, "request_memory = isUndefined(MY.LastHoldReason) ? 100 : 4000\nhold = true")
        edited = job(host, f"hold = true\n{LONG}")
        host.run(f"condor_qedit {edited} RequestCpus 8; condor_release {edited}", user="alice")
        edits[host] = whole, grows, edited
    for host, (*_, edited) in edits.items():
        assert "8 cores, and this pool's limit is 4 cores" in held(host, edited)
        host.run(f"condor_qedit {edited} RequestCpus 3", user="alice")
    for host, (whole, grows, _) in edits.items():
        wait_for(lambda h=host: running(h), "the job to go on by itself")
        host.run(f"condor_release {grows}", user="alice")
        assert "4000 MiB of memory" in held(host, grows)
        assert shown(host, f"{whole} {grows}", "NumShadowStarts").split() == ["undefined"] * 2


def test_an_overrun_is_held_and_dagman_is_not(hosts):
    dag = "JOB a {\nexecutable = /bin/sleep\narguments = 6\nallowed_execute_duration = 60\n}\n"
    jobs = {}
    for host in hosts:
        host.write("/home/bob/one.dag", dag, user="bob")
        said = host.run("condor_submit_dag -f one.dag", user="bob").stdout
        jobs[host] = (
            {
                "default time of 4 seconds. Ask for more with allowed_execute_duration": job(host),
                "allowed execute duration": job(host, "allowed_execute_duration = 1"),
                "request_memory": job(host, LONG, "head -c 400000000 /dev/zero | tail | sleep 900"),
                "of disk, and this pool's limit is 20 MiB": job(
                    host, LONG, "head -c 30000000 /dev/zero >big; sleep 900"
                ),
            },
            said.split("cluster ")[1].split(".")[0],
        )
    for host, (overruns, dagman) in jobs.items():
        for said, each in overruns.items():
            assert said in held(host, each)
        assert finished(host, dagman, "ExitCode", "RequestCpus") == ["0", "1"]


def test_one_user_is_capped_while_another_runs_and_a_licence_is_shared(hosts):
    for host in hosts:
        host.run("condor_submit -", user="alice", input=f"{shell_job('sleep 900', host)}\n{LONG}\nqueue 8")
    for host in hosts:
        wait_for(lambda h=host: len(running(h)) >= 4, "alice's jobs to start")
        job(host, f"{LONG}\nconcurrency_limits = MATLAB", user="bob")
    wait_for(lambda: any("bob" in running(host) for host in hosts), "the licence to be taken")
    for host in hosts:
        finished(host, job(host, LONG, "true", user="bob"))
    assert sorted(map(running, hosts)) == [["alice"] * 4, ["alice"] * 4 + ["bob"]]


def test_a_job_is_charged_to_its_owner_whatever_it_says(hosts):
    for host in hosts:
        for line, of_alice, of_bob in (
            ("accounting_group_user = carol", "undefined", "undefined"),
            ("accounting_group = lab\naccounting_group_user = carol", "undefined", "lab.bob"),
            ('+AccountingGroup = "lab.a.carol"', "undefined", "lab.a.bob"),
            ('+AccountingGroup = JobStatus == 5 ? undefined : "carol"', "undefined", "undefined"),
            ('+AcctGroupUser = "carol"', "undefined", "undefined"),
            ("nice_user = true\naccounting_group_user = carol", "nice-user.alice", "nice-user.bob"),
        ):
            for user, account in (("alice", of_alice), ("bob", of_bob)):
                each = job(host, f"hold = true\n{line}", user=user)
                assert shown(host, each, "AccountingGroup AcctGroupUser") == f"{account} {user}", line
        plain = job(host, "hold = true")
        assert host.run(f"condor_qedit {plain} AccountingGroup '\"x\"'", user="alice", check=False).returncode
        job(host, f"{LONG}\naccounting_group = lab\naccounting_group_user = carol\nmax_idle = 1")
    for host in hosts:
        slots = f"condor_status {host.name} -constraint 'Activity == \"Busy\"' -af RemoteUser AccountingGroup"
        charged = wait_for(lambda h=host, q=slots: h.run(q).stdout.split(), "the job to start")
        assert charged[0].startswith("alice@")
        assert "carol" not in host.run("condor_userprio -allusers -af Name").stdout + " ".join(charged)


def test_a_change_of_policy_holds_or_frees_waiting_jobs_and_spares_running_ones(site, hosts):
    before, jobs = site.text, {}
    for host in hosts:
        runs = job(host, LONG)
        later = f"{shell_job('true', host)}\nmax_materialize = 1\nrequest_cpus = 1 + 4 * $(Process)\nqueue 3"
        factory = host.run("condor_submit -terse -", user="alice", input=later).stdout.partition(".")[0]
        jobs[host] = runs, factory, job(host, "requirements = false", user="bob")
    for host, (_, factory, _) in jobs.items():
        assert "5 cores" in held(host, factory)

    site.write(before.replace('"mallory"', '"bob"').replace("max = 4 ", "max = 16 ").replace('"10m"', '"4s"'))
    site.up()
    for host, (runs, factory, waits) in jobs.items():
        assert "bob is blocked" in held(host, waits)
        assert finished(host, f"{factory}.2") == ["0"]
        edited = job(host, "hold = true", user="mallory")
        host.run(f"condor_qedit {edited} RoostWallTime 900; condor_release {edited}", user="mallory")
        jobs[host] = edited, job(host, "+RoostLongestTime = 900", user="mallory"), runs
    for host, (_, timeless, *_) in jobs.items():
        wait_for(lambda h=host, j=timeless: shown(h, j, "JobStatus") != "1", "the job to start", every_s=0.1)
        host.run(f"condor_qedit {timeless} JobCurrentStartDate 9999999999", user="mallory")
    for host, (edited, timeless, runs) in jobs.items():
        assert "ran past this pool's limit of 4s" in held(host, edited)
        assert "ran past this pool's" in held(host, timeless)
        assert shown(host, runs, "JobStatus NumShadowStarts") == "2 1"
