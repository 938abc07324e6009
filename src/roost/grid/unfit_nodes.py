"""The nodes that lack what their group declares for pilots."""

from collections import defaultdict
from collections.abc import Iterator

from roost.condor.client import Client
from roost.errors import BatchUnavailable
from roost.model.finding import Finding, Rule, Severity
from roost.poolfile import Pool
from roost.render.grid.pilot_needs import VERDICT, declared
from roost.units import some_of

UNFIT = Rule("gateway-node-unfit", Severity.WARNING, "A node lacks a CVMFS repository or Apptainer.")


def findings(pool: Pool, client: Client) -> Iterator[Finding]:
    if not any(map(declared, pool.groups.values())):
        return
    unfit = f'PartitionableSlot && {VERDICT} != ""'
    try:
        listed = client.run("condor_status", "-constraint", unfit, "-af", "Machine", VERDICT).stdout
    except BatchUnavailable:
        return  # A collector that does not answer has a finding of its own.
    nodes = defaultdict(list)
    for line in listed.splitlines():
        node, _, verdict = line.partition(" ")
        nodes[verdict].append(node)
    for verdict, names in nodes.items():
        yield UNFIT(
            f"Grid jobs keep off {some_of(names)}: {verdict}.",
            "Mend that, and they come back by themselves; or change the group's `cvmfs` or `apptainer`.",
        )
