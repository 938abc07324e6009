"""What `up` puts on a pool's clusters, and what `down` takes away."""

import shlex
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from tenacity import RetryError, retry, retry_if_result, stop_after_delay, wait_exponential

from roost import engine
from roost.errors import ProviderError, ProviderUnavailable, RoostError
from roost.places.listener import Listener
from roost.places.place import Failures, Place, Proposal, UpRequest
from roost.providers.slurm import allocations, preflight, programs
from roost.providers.slurm.cluster import Cluster, ScriptOutput, shell_path
from roost.providers.slurm.provider import cancel, listing_of
from roost.units import counted

_LOOK = """
release={release}
echo "release:$release"
[ ! -x "$release/sbin/condor_master" ] || echo installed:
[ ! -d "$pool" ] || echo "pool:$(readlink "$pool/htcondor")"
"""
_SET_UP = """
mkdir -p "$pool/asked" "$pool/logs" "$pool/tokens" && ln -sfn {release} "$pool/htcondor"
"""
# Moved into place whole, so that an upload that breaks off, or a second one at once, does no harm.
_UNPACK = (
    'mkdir -p {base} && new=$(mktemp -d {home}.XXXXXX) && tar -xzof - -C "$new" && mv -T "$new" {home}; '
    'rm -rf "$new"; test -x {home}/sbin/condor_master'
)
_END_WITHIN_S = 90


class ClusterContents(NamedTuple):
    """What a cluster has of roost's."""

    release: PurePath
    """Where the nodes' HTCondor is, or is to be."""
    installed: bool
    linked: str | None
    """The HTCondor that the pool's directory leads to. None if there is no such directory."""


class Clusters(Place):
    """A local pool never asks, and need not here: nothing is allocated until jobs wait."""

    def __init__(self, clusters: Sequence[Cluster], listener: Listener) -> None:
        self._clusters = clusters
        self._used = [cluster for cluster in clusters if cluster.groups]
        self._pool = clusters[0].pool
        self._listener = listener

    def plan(self, request: UpRequest) -> Proposal:
        if faults := [finding for cluster in self._used for finding in preflight.findings(cluster)]:
            self._listener.found(faults)
            raise RoostError("the Slurm cluster is not ready for this pool", "Mend that, and try again.")
        steps = []
        for cluster in self._used:
            found = self._look(cluster)
            if not found.installed:
                steps.append(f"copy HTCondor to {cluster.table.directory} on cluster {cluster.name}")
            if found.linked != str(found.release):
                steps.append(f"set up the pool in {cluster.table.directory} on cluster {cluster.name}")
        return Proposal(steps, needs_consent=not self._pool.local)

    def prepare(self, request: UpRequest) -> None:
        if not all(cluster.table.htcondor for cluster in self._used):
            with self._listener.progress() as show:
                engine.ensure(self._pool.htcondor.series, show)

    def apply(self, request: UpRequest) -> Failures:
        for cluster in self._used:
            found = self._look(cluster)
            if not found.installed:
                self._install(cluster, found.release)
            _checked(cluster, cluster.run(_SET_UP.format(release=shlex.quote(str(found.release)))))
        return {}

    def plan_removal(self, *, force: bool) -> Proposal:
        steps, doubts = [], []
        for cluster in self._clusters:
            try:
                if live := _unended(cluster):
                    steps.append(f"cancel {counted(len(live), 'allocation')} on cluster {cluster.name}")
                if self._look(cluster).linked is not None:
                    steps.append(f"remove the pool's tokens and logs from cluster {cluster.name}")
            except ProviderError as error:
                doubts.append(f"cluster {cluster.name} may still have allocations: {error}")
        return Proposal(steps, doubts=doubts, needs_consent=not self._pool.local)

    def remove(self, *, force: bool) -> Failures:
        """The copy of HTCondor stays, for the next `up` and for the user's other pools."""
        errors = []
        for cluster in self._clusters:
            try:
                _empty(cluster)
            except ProviderError as error:
                errors.append(f"cluster {cluster.name} may still have allocations: {error}")
            cluster.disconnect()
        if errors:
            raise RoostError("\n".join(errors), "Run `roost down` again when Slurm answers.")
        return {}

    def _look(self, cluster: Cluster) -> ClusterContents:
        if cluster.table.htcondor:
            release = shell_path(cluster.table.htcondor)
        else:
            ours = engine.find(self._pool.htcondor.series)
            release = f'"$base"/htcondor-{ours.version if ours else "to-be-fetched"}'
        done = _checked(cluster, cluster.run(_LOOK.format(release=release)))
        linked = next(iter(done.said("pool")), None)
        return ClusterContents(PurePath(done.said("release")[-1]), bool(done.said("installed")), linked)

    def _install(self, cluster: Cluster, home: PurePath) -> None:
        ours = engine.require(self._pool.htcondor.series)
        line = _UNPACK.format(base=shlex.quote(str(home.parent)), home=shlex.quote(str(home)))
        _checked(cluster, cluster.feed(line, programs.archive(ours, home), 1800))
        self._listener.say(f"Copied HTCondor {ours.version} to {home} on cluster {cluster.name}")


def _checked(cluster: Cluster, done: ScriptOutput) -> ScriptOutput:
    if done.status:
        fix = f"Check the space and the rights in providers.{cluster.name}.directory."
        raise ProviderUnavailable(f"cluster {cluster.name}: {done.complaint}", fix)
    return done


def _unended(cluster: Cluster) -> list[allocations.Allocation]:
    return [each for each in allocations.query(cluster) if not each.gone]


def _empty(cluster: Cluster) -> None:
    """Waits for the end, so that the nodes hand their jobs back while the submit hosts are still there."""

    @retry(retry=retry_if_result(bool), stop=stop_after_delay(_END_WITHIN_S), wait=wait_exponential(max=10))
    def cancel_all() -> list[allocations.Allocation]:
        left = _unended(cluster)
        cancel(cluster, [each for each in left if each.live])
        return left

    listing_of(cluster).discard()
    try:
        cancel_all()
    except RetryError:
        raise ProviderUnavailable(f"they were cancelled, and have not ended in {_END_WITHIN_S} s") from None
    _checked(cluster, cluster.run('rm -rf "$pool"'))
