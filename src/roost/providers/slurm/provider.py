"""Lists, submits and cancels a pool's allocations."""

import contextlib
import functools
import re
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence

from roost.errors import ProviderRefused, ProviderUnavailable
from roost.model.supply import Instance, InstanceState, Offering, Quota
from roost.providers.slurm import allocations, refusals
from roost.providers.slurm.allocations import CANCELLING, PENDING, Allocation
from roost.providers.slurm.batch_job import BatchJob
from roost.providers.slurm.cluster import Cluster
from roost.providers.slurm.listing import Listing
from roost.providers.slurm.node_tokens import NodeTokens

_NOT_SET_UP = 78

# A mark in `asked` lasts until the node is deleted. So an allocation that ends by itself is reported once.
_SUBMIT = """
cd "$pool" && [ -x htcondor/sbin/condor_master ] || exit {not_set_up}
{token}
script=$(mktemp node.XXXXXX) && printf %s {script} >"$script" || exit
trap 'rm -f "$script"' EXIT
for node in {nodes}; do
    : >"asked/$node"
    job=$(timeout 20 sbatch {options} --parsable --job-name="{name}" \\
        --output="logs/$node.out" "$script" "$node") || exit
    echo "submitted:$node $job"
done
"""
_LOGS_KEPT = 100
_UNMARK = """
cd "$pool/asked" 2>/dev/null || exit 0
rm -f {nodes}
cd ../logs && ls -t | tail -n +{first_to_go} | while read -r log; do
    [ -e "../asked/${{log%.out}}" ] || rm -f "$log"
done
exit 0
"""


def listing_of(cluster: Cluster) -> Listing:
    file = cluster.state.root / f"squeue-{cluster.name}.json"
    return Listing(functools.partial(allocations.query, cluster), file, cluster.pool.tick.total_seconds())


class SlurmAllocations:
    """The `Provider` for one cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._listing = listing_of(cluster)
        self._tokens = NodeTokens(cluster)

    @functools.cached_property
    def _jobs(self) -> dict[str, BatchJob]:
        groups = self._cluster.groups.items()
        jobs = (
            BatchJob.of(self._cluster, name, machine) for name, group in groups for machine in group.machines
        )
        return {job.offering.key: job for job in jobs}

    def offerings(self) -> Sequence[Offering]:
        return [job.offering for job in self._jobs.values()]

    def instances(self) -> Sequence[Instance]:
        current = allocations.by_node(self._allocations()).values()
        return [allocations.instance(each) for each in current if each.asked or not each.gone]

    def quotas(self) -> Sequence[Quota]:
        return ()

    def launch(self, offering: Offering, node_ids: Sequence[str]) -> None:
        existing = {each.node for each in self._allocations()}
        if not (new := [node for node in node_ids if node not in existing]):
            return
        job, cluster = self._jobs[offering.key], self._cluster
        script = _SUBMIT.format(
            not_set_up=_NOT_SET_UP,
            token=self._tokens.sending(offering.group),
            script=shlex.quote(job.script),
            nodes=shlex.join(new),
            options=shlex.join(job.options),
            name=allocations.job_name(cluster.state.pool_id, "$node", job.offering),
        )
        with self._writing():
            done = cluster.run(script, 45 + len(new) / 4)
            rows = filter(None, (re.match(r"(\S+) (\d+)", line) for line in done.said("submitted")))
            kind = offering.machine, job.offering.config
            made = [Allocation(int(row[2]), row[1], *kind, since=time.time()) for row in rows]
            self._listing.amend(made)
            if done.status == _NOT_SET_UP:
                raise ProviderRefused("the cluster has no HTCondor for this pool; run `roost up`")
            if done.status:
                if not refusals.is_silent(done):
                    self._unmark(set(new) - {each.node for each in made})
                raise refusals.of_sbatch(offering.group, done)

    def delete(self, instances: Sequence[Instance]) -> None:
        states = {instance.id: instance.state for instance in instances}
        if not (ours := [each for each in self._allocations() if each.node in states]):
            return
        ungranted = (InstanceState.QUEUED, InstanceState.FAILED)
        queued = [each for each in ours if each.live and states[each.node] in ungranted]
        others = [each for each in ours if each not in queued]
        with self._writing():
            # In this order, or Slurm would grant the queued ones the room that the others leave.
            withdrawn = self._withdraw(queued)
            cancel(self._cluster, [each for each in others if each.live])
            self._forget([*withdrawn, *others])

    def maintain(self) -> None:
        try:
            current = self._allocations()
        except ProviderUnavailable:
            return  # The tick has said so already.
        finally:
            self._listing.keep()
        counting = allocations.by_node(current)
        pending = [each for each in current if each.state == PENDING]
        if doubles := [each for each in pending if counting[each.node] != each]:
            with self._writing():
                self._listing.amend(each._replace(state=CANCELLING) for each in self._withdraw(doubles))
        for group in {each.group for each in pending} & self._cluster.groups.keys():
            self._tokens.renew(group)

    def _allocations(self) -> list[Allocation]:
        """Of the providers on one cluster, the first also answers for groups that none of them has."""
        cluster = self._cluster
        peers = [
            n for n, table in cluster.pool.providers.items() if table.footprint == cluster.table.footprint
        ]
        owners = {
            name: group.provider for name, group in cluster.pool.groups.items() if group.provider in peers
        }
        return [each for each in self._listing.current() if owners.get(each.group, peers[0]) == cluster.name]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self._listing.discard()
        try:
            yield
        except ProviderUnavailable as error:
            self._listing.amend((), error.message)
            raise

    def _withdraw(self, queued: Sequence[Allocation]) -> list[Allocation]:
        """Returns those that were still pending."""
        if not queued:
            return []
        ids = [str(each.job) for each in queued]
        # scancel looks at a job's state and then kills it. A job that is on hold cannot start in between.
        for command in (f"scontrol uhold {','.join(ids)}", f"scancel -v --state=PENDING {' '.join(ids)}"):
            # Both complain of a job that has ended or cannot start, and go on with the others.
            if (done := self._cluster.run(f"timeout 30 {command}")).status and refusals.is_silent(done):
                raise ProviderUnavailable(f"cannot withdraw allocations: {done.complaint}")
        cancelled = set(re.findall(r"Terminating job (\d+)", done.err))
        return [each for each in queued if str(each.job) in cancelled]

    def _forget(self, deleted: Sequence[Allocation]) -> None:
        self._unmark(each.node for each in deleted)
        self._listing.amend(
            each._replace(asked=False, state=CANCELLING if each.live else each.state) for each in deleted
        )

    def _unmark(self, nodes: Iterable[str]) -> None:
        self._cluster.run(_UNMARK.format(nodes=shlex.join(nodes), first_to_go=_LOGS_KEPT + 1))


def cancel(cluster: Cluster, doomed: Sequence[Allocation]) -> None:
    """Whatever their state. One that has ended meanwhile is no error."""
    if not doomed:
        return
    done = cluster.run(f"timeout 30 scancel --quiet {' '.join(str(each.job) for each in doomed)}")
    if done.status:
        raise ProviderUnavailable(f"scancel: {done.complaint}")
