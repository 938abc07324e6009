"""Slurm's table in the pool file, and what follows from it with no call to the cluster."""

from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Literal

from roost.model.supply import Offering, QueueTerms
from roost.poolfile import Group, Machine, Pool
from roost.poolfile.fields import Flag, Folded, Invalid, Text, matching
from roost.providers.slurm.tables import ClusterPath, SlurmLogin, SlurmRequest, request_of
from roost.render import lifetime
from roost.render.spec import Spec

ZONE = "slurm"
_Variable = Annotated[str, matching(r"[A-Za-z_]\w{0,100}", "write the name of an environment variable")]


def is_loopback(host: str) -> bool:
    return host.lower() in ("localhost", "::1") or host.startswith("127.")


class SlurmProvider(Spec):
    """Allocations in one Slurm cluster, as one of its users."""

    type: Annotated[Literal["slurm"], Folded]
    """The kind of provider."""
    ssh: SlurmLogin | None = None
    """The login node, where Slurm's commands are not on the controller's machine."""
    directory: ClusterPath = "~/.roost-slurm"
    """Where roost keeps HTCondor, tokens and logs. The compute nodes must see it at the same path."""
    htcondor: ClusterPath | None = None
    """The site's HTCondor: the directory that holds `sbin/condor_master`. By default roost brings its own."""
    shared_files: Flag = False
    """Whether the compute nodes see the submit hosts' files, so that jobs need not transfer them."""
    environment: dict[_Variable, Text] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Variables for Slurm's commands, such as `PATH`, `SLURM_CONF` or `SLURM_CLUSTERS`."""

    group_table = SlurmRequest
    behind_nat = True

    def check_group(self, group: Group) -> None:
        group.refuse_gpu_rule_without_gpus()
        if group.scratch and request_of(group).scratch:
            raise Invalid(("scratch",), "is given as `slurm.scratch` too; keep one")
        if not group.elastic:
            raise Invalid(("roles",), 'an allocation ends, so it can only run jobs; write ["execute"]')
        for index, machine in enumerate(group.machines):
            key = ("machines", index)
            if machine.cpus is None or machine.memory is None:
                raise Invalid(key, 'an allocation needs its size; add, say, cpus = 8, memory = "30GiB"')
            if isinstance(machine.price, dict):
                raise Invalid((*key, "price"), "a cluster has no region; write one number")

    @property
    def reaches_loopback(self) -> bool:
        return self.ssh is None or is_loopback(self.ssh.host)

    @property
    def footprint(self) -> str:
        login = "@".join(filter(None, (self.ssh.user, self.ssh.host))) if self.ssh else "here"
        return ":".join(["slurm", login, *self.environment.get("SLURM_CLUSTERS", "").split()])

    def lifetime(self, group: Group) -> timedelta:
        return timedelta(minutes=request_of(group).minutes)

    def token_lag(self, group: Group) -> timedelta:
        """A node keeps the one that it started with."""
        return self.lifetime(group)

    def shares_files(self, pool: Pool) -> bool:
        return self.shared_files

    def declared_offering(self, pool: Pool, group_name: str, machine: Machine, zone: str) -> Offering:
        group = pool.groups[group_name]
        request = request_of(group)
        return replace(
            super().declared_offering(pool, group_name, machine, zone),
            queue=QueueTerms(request.max_pending, _seconds(request.overflow_after)),
            join_s=_seconds(request.join_timeout),
            lifetime=lifetime.of(pool, group),
        )


def _seconds(span: timedelta | None) -> float | None:
    return None if span is None else span.total_seconds()


SPEC = SlurmProvider
