"""Changes that parse and still break a host, under running jobs. The tests share the pool, in order."""

from types import SimpleNamespace

import pytest

from tests.hosts.harness import wait_for
from tests.hosts.site import HEAD, Site, finish_undisturbed, group, shell_job, start_held_job, submit

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(900)]

CONFIG = "/etc/condor/config.d/50-roost.conf"
NO_SUCH_SLOT = 'SLOT_TYPE_1 = "cpus=999"'


@pytest.fixture(scope="module")
def pool(module_network, tmp_path_factory):
    head, one, two = (module_network.add(name) for name in ("head", "one", "two"))
    text = HEAD + group("head", "manager submit", head) + group("workers", "execute", one, two)
    site = Site(module_network, tmp_path_factory.mktemp("canary"), text)

    def up_with(knobs, *arguments):
        site.write(f"{text}knobs = {{ NUM_CPUS = 1, {knobs} }}\n")
        return site.up(*arguments, check=False)

    first = up_with("RANK = 0", "--only", "head", one.name)
    assert first.returncode == 0, first.stderr
    return SimpleNamespace(head=head, one=one, two=two, up_with=up_with, job=start_held_job(head, one))


def test_a_new_host_that_waiting_jobs_fill_is_a_good_deploy(pool):
    pool.two.run("! test -e /var/lib/roost")
    submit(pool.head, shell_job("sleep 999", pool.two), user="bob")
    pool.head.run("condor_userprio -setfactor nobody@campus.roost.internal 1e9")

    done = pool.up_with("RANK = 0")

    assert done.returncode == 0 and "two.pool.test: in use, so not probed" in done.stderr, done.stderr
    pool.head.run("condor_rm bob")
    wait_for(lambda: not pool.two.run("pgrep -x condor_starter", check=False).stdout, "the job to go")


def test_a_setting_that_kills_the_startd_touches_one_host_and_is_rolled_back(pool):
    before, written = pool.two.read(CONFIG), pool.one.run(f"stat -c %y {CONFIG}").stdout

    done = pool.up_with(NO_SUCH_SLOT)

    assert done.returncode == 1
    assert "two.pool.test: the startd" in done.stderr and "It was rolled back" in done.stderr, done.stderr
    assert "ERROR" in done.stderr
    assert (pool.two.read(CONFIG), pool.one.run(f"stat -c %y {CONFIG}").stdout) == (before, written)
    pool.two.run("pgrep -x condor_startd")


def test_a_busy_canary_is_waited_for_and_rolls_itself_back(pool):
    job, before = start_held_job(pool.head, pool.two), pool.one.read(CONFIG)

    for _ in range(2):
        assert "two.pool.test: left as it was: one.pool.test tries" in pool.up_with(NO_SUCH_SLOT).stderr
    finish_undisturbed(pool.head, pool.one, pool.job)
    wait_for(lambda: pool.one.run("systemctl is-active roost-restart", check=False).returncode, "the trial")

    assert pool.one.read(CONFIG) == before
    assert "after its jobs, and was rolled back" in pool.up_with(NO_SUCH_SLOT).stderr
    good = pool.up_with("RANK = 7")
    assert good.returncode == 0, good.stderr
    assert "RANK = 7" in pool.two.read(CONFIG)
    finish_undisturbed(pool.head, pool.two, job)
