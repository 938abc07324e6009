"""Nodes that have joined and run nothing, each with a fault of its own, on real daemons."""

import contextlib
from dataclasses import replace

import pytest

from roost.app.doctor import examine_node
from roost.app.why import explain
from roost.condor import inquiry
from roost.controller import supervisor
from roost.engine import master
from tests.doctor.jobs import Project
from tests.doctor.jobs import said as said_in
from tests.support.pools import HEAD, pool_text
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

FAULTS = {
    "greedy": 'SLOT_TYPE_1 = "cpus=2, disk=900TB"',
    "comma": 'SLOT_TYPE_1 = "cpus=4 disk=50%, memory=100%"',
    "homeless": 'SLOT1_EXECUTE = "$(LOCAL_DIR)/gone/execute"',
    "wrapped": 'USER_JOB_WRAPPER = "$(LOCAL_DIR)/gone.sh"',
    "sound": "",
}
# It advertises an address on which nothing listens, as it would from behind NAT.
BEHIND_NAT = "TCP_FORWARDING_HOST = 127.0.0.2\nUSE_SHARED_PORT = false\nSEC_USE_FAMILY_SESSION = false"
STUBBORN = "SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS\nALLOW_ADMINISTRATOR = ada@elsewhere"
GROUP = """
[groups.{0}]
roles = ["execute"]
provider = "here"
size = {{ min = 1, max = 1 }}
machines = [{{ type = "small", cpus = 4, memory = "4GiB", disk = "10GiB" }}]
knobs = {{ {1} }}
"""
QUOTAS = """
[htcondor.knobs]
GROUP_NAMES = "physics, chemistry"
GROUP_QUOTA_physics = "1"
GROUP_QUOTA_DYNAMIC_chemistry = "0.01"
GROUP_ACCEPT_SURPLUS = "false"
"""


@pytest.fixture(scope="module")
def pool(pools):
    pool = pools.up(HEAD + QUOTAS + "".join(GROUP.format(*each) for each in FAULTS.items()))
    wait_until(
        lambda: sum(bool(node.process()) for node in pool.elastic_nodes()) == len(FAULTS), "launches", 300
    )
    supervisor.stop(pool.state.root)  # It would replace nodes that take no jobs.
    wait_until(lambda: len(pool.ads("condor_status")) == len(FAULTS), "the nodes", 300, 1)
    return pool


def restart(pool, group, settings):
    """With settings that a local node's own would override."""
    node = node_of(pool, group)
    master.stop([node])
    with node.config.open("a") as file:
        file.write(f"\n{settings}\nBack = true\nSTARTD_ATTRS = $(STARTD_ATTRS) Back\n")
    node.start(pool.context.engine)
    back = f'Back && RoostGroup == "{group}"'
    wait_until(lambda: pool.ads("condor_status", "-constraint", back), "its return", 300, 1)


def node_of(pool, group):
    return next(node for node in pool.elastic_nodes() if node.id.startswith(group))


def submit(pool, group, lines="", until="true"):
    project = Project("sleep 3000", f'requirements = RoostGroup == "{group}"\nlog = job.log\n{lines}')
    cluster = project.submit(pool, pool.directory / group)
    wait_until(
        lambda: pool.ads("condor_q", "-constraint", f"ClusterId == {cluster} && ({until})"), until, 300
    )
    return cluster


def why(pool, subject):
    return {each.id: said_in(each) for each in explain(pool.context, [subject])}


@pytest.mark.parametrize(
    ("group", "reason"), [("greedy", "Not enough Disk"), ("homeless", "execute directory")]
)
def test_a_broken_slot_is_not_blamed_on_start(pool, group, reason):
    for findings in (why(pool, submit(pool, group)), why(pool, node_of(pool, group).id)):
        assert reason in findings["slot-broken"]
        assert "START" not in str(findings)
    assert group == "greedy" or "gone/execute, which is not there" in findings["missing-path"]


def test_doctor_does_not_blame_start_either(pool):
    said = str(pool.json("doctor", check=False)["findings"])
    assert "Not enough Disk" in said and "START" not in said


def test_a_slot_type_that_lacks_a_comma(pool):
    findings = why(pool, node_of(pool, "comma").id)
    assert "`SLOT_TYPE_1 = cpus=4, disk=50%, memory=100%`" in findings["slot-type-comma"]
    assert "only 1 of its 4 cores" in str(findings)


def test_a_missing_wrapper_is_a_failure_to_start(pool):
    cluster = submit(pool, "wrapped", until="NumShadowStarts >= 4")
    findings = why(pool, cluster)
    assert "restart-loop" not in findings
    assert "in a loop: Cannot find/execute USER_JOB_WRAPPER" in findings["start-loop"]
    assert "#" not in findings["start-loop"], "a claim's id must not be shown"
    assert "USER_JOB_WRAPPER names" in why(pool, node_of(pool, "wrapped").id)["missing-path"]
    pool.tool("condor_rm", cluster)


def told_of_quota(pool, cluster, numbers):
    """Until its next cycle, the negotiator charges a new match for the whole node."""
    return wait_until(
        lambda: numbers in (said := why(pool, cluster).get("share-used-up", "")) and said, numbers
    )


def test_a_groups_quota_with_its_numbers(pool):
    submit(pool, "sound", "accounting_group = physics", "JobStatus == 2")
    for group, numbers in (
        ("physics", "which is 1 core: 1 in use, and it needs 1"),
        ("chemistry", "GROUP_QUOTA_DYNAMIC_chemistry is 0.01"),
    ):
        cluster = submit(pool, "sound", f"accounting_group = {group}\nrequest_memory = 256MB")
        assert f"its group, {group}," in told_of_quota(pool, cluster, numbers)


def test_a_node_that_the_schedd_cannot_reach(pool):
    restart(pool, "comma", BEHIND_NAT)
    cluster = submit(pool, "comma", until="FirstJobMatchDate > 0")
    said = wait_until(lambda: why(pool, cluster).get("claim-fails"), "the claim to fail")
    assert "the schedd cannot reach it" in said and "CCB_ADDRESS" in said and "127.0.0.2" in said
    assert "the schedd cannot reach it" in why(pool, node_of(pool, "comma").id)["claim-fails"]
    pool.tool("condor_rm", cluster)


def test_a_nodes_own_condor_off_is_denied(pool):
    restart(pool, "greedy", STUBBORN)
    for group, words in (
        ("greedy", "who lacks the right ADMINISTRATOR"),
        ("sound", "cannot tell who you are"),
    ):
        node = node_of(pool, group)
        assert "own-master-refuses" not in [each.id for each in examine_node(node, pool.context)]
        replace(pool.context.client, config=node.config).run("condor_off", "-startd")
        found = wait_until(
            lambda node=node: [
                each for each in examine_node(node, pool.context) if each.id == "own-master-refuses"
            ],
            "the refusal",
        )
        assert words in found[0].message


def test_a_new_collector_that_lists_no_negotiator_does_not_prove_it_down(pools):
    pool = pools.up(HEAD, controller=False)

    def said():
        return [each["id"] for each in pool.json("doctor", check=False)["findings"] if "negot" in each["id"]]

    def masters():
        return pool.tool("condor_status", "-master", "-af", "Name", check=False).stdout

    wait_until(lambda: pool.ads("condor_status", "-negotiator"), "the negotiator's first report")
    daemons = {each.name(): each for each in pool.processes()}
    negotiator = daemons["condor_negotiator"]
    negotiator.suspend()  # Elsewhere it is silent for up to five minutes by itself.
    try:
        daemons["condor_collector"].kill()
        wait_until(masters, "a new collector")
        assert said() == ["negotiator-unheard"]
    finally:
        negotiator.resume()
    pool.tool("condor_off", "-negotiator")
    wait_until(lambda: said() == ["negotiator-down"], "its master to say that it has stopped")


def test_a_negotiator_in_a_long_cycle_is_neither_waited_for_nor_called_down(pools):
    text = pool_text(idle_timeout="10m").replace("{ max", "{ min = 1, max")
    pool = pools.up(f"{text}\n[htcondor.knobs]\nNEGOTIATOR_TIMEOUT = 3\n")
    supervisor.stop(pool.state.root)
    pool.submit("executable = /bin/true\nrequirements = false\nqueue")
    users = ("condor_status", "-any", "-constraint", "IsAccountingGroup =?= false")
    [user] = wait_until(lambda: pool.ads(*users), "the user to be known")
    daemons = {each.name(): each for each in pool.processes()}
    long = ("condor_status", "-negotiator", "-constraint", "LastNegotiationCycleDuration0 >= 2")
    with contextlib.ExitStack() as frozen, pool.context.batch() as batch:
        frozen.callback(daemons["condor_schedd"].resume)
        frozen.callback(daemons["condor_negotiator"].resume)
        daemons["condor_schedd"].suspend()
        wait_until(lambda: pool.ads(*long), "a cycle that waits for the schedd")
        daemons["condor_negotiator"].suspend()
        negotiation = batch.bindings.call(inquiry.negotiation)
    assert (negotiation.trouble, list(negotiation.users)) == ("", [user["Name"]])
