"""All that makes a host a member of a group. Every way of deploying applies this one thing."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from roost.errors import PoolFileError
from roost.poolfile import Group, Pool
from roost.render import execute, lost, scratch
from roost.render.grid import grid_pool
from roost.render.knob import Knob, config_text
from roost.render.part import Directory, File, Part, Secret, Service
from roost.render.settings import Wiring, own_settings, raw, settings

__all__ = ["Bundle", "Directory", "File", "Part", "Secret", "Service", "bundle"]

FORMAT = 1
CONDOR = "condor.service"
CONDOR_PORT = 9618
CONFIG_DIR = "/etc/condor/config.d"
TOKEN = Secret("token", "/etc/condor/tokens.d/roost", service=CONDOR)
SIGNING_KEY = Secret("signing-key", "/etc/condor/passwords.d/POOL", service=CONDOR)

# HTCondor ignores a change to these until it restarts, and does not say so. It does follow DAEMON_LIST,
# but by evicting the jobs of a startd that leaves the list.
RESTART_KNOBS = (
    "DAEMON_LIST|NUM_CPUS|MEMORY|DISK|RESERVED_(MEMORY|DISK)|COUNT_HYPERTHREAD_CPUS|EXECUTE|SPOOL|LOG|LOCK"
    "|NUM_SLOTS(_TYPE_[0-9]+)?|SLOT_TYPE_[0-9]+(_PARTITIONABLE)?|SLOTS_CONNECTED_TO_[A-Z]+"
    "|MACHINE_RESOURCE_[A-Z0-9_]+|GPU_DISCOVERY_EXTRA|BASE_CGROUP|CONDOR_IDS|DOCKER|SINGULARITY"
    "|NETWORK_(HOSTNAME|INTERFACE)|PRIVATE_NETWORK_[A-Z]+|BIND_ALL_INTERFACES|ENABLE_IPV[46]|PREFER_IPV4"
    "|USE_SHARED_PORT|SHARED_PORT_PORT|COLLECTOR_HOST|PROCD_ADDRESS|[A-Z_]*MAX_FILE_DESCRIPTORS"
    "|(STARTD|SCHEDD|MASTER)_NAME|UID_DOMAIN|TRUST_DOMAIN|HAD_LIST|REPLICATION_LIST"
)
_WORD = re.compile(r"[A-Za-z0-9_./:@+?~%=,-]+")


@dataclass(frozen=True)
class Bundle:
    """The files, packages, services and secrets' names for the hosts of one group."""

    pool: Pool
    pool_id: str
    group: str
    part: Part
    overrides: dict[str, File]
    """For each host that has settings of its own, the file that only it gets."""

    def manifest(self) -> str:
        """The bundle as `roost-host` reads it: a record a line, which is split into words and never run."""
        return "".join(" ".join(record) + "\n" for record in self._records())

    def _records(self) -> Iterator[tuple[str, ...]]:
        group, part, htcondor = self.pool.groups[self.group], self.part, self.pool.htcondor
        yield _words("format", FORMAT)
        yield _words("pool", self.pool_id)
        yield _words("group", self.group)
        yield _words("roles", *group.roles)
        if htcondor.series:
            yield _words("series", htcondor.series)
        if htcondor.repository:
            yield _words("repository", _repository(htcondor.repository))
        yield ("restart-knobs", RESTART_KNOBS)
        if group.provider is None and {"submit", "execute"} & set(group.roles):
            yield from (("shared", directory) for directory in self.pool.filesystems.shared)
        yield from (_words("package", package) for package in part.packages)
        yield from (_words("port", port) for port in part.ports)
        yield from (_words("directory", d.path, f"{d.mode:o}", d.owner) for d in part.directories)
        yield from (_placed("file", file, "-", file.unless or "-") for file in part.files)
        yield from (_placed("file", file, host, "-") for host, file in self.overrides.items())
        yield from (_placed("secret", secret, secret.name) for secret in part.secrets)
        yield from (_words("service", s.unit, "reload" if s.reload else "restart") for s in part.services)

    def tree(self) -> dict[str, bytes]:
        """The bundle as files, by their path below one directory."""
        tree = {"manifest": self.manifest().encode()}
        tree |= {f"files{file.path}": file.data for file in self.part.files}
        return tree | {f"hosts/{host}{file.path}": file.data for host, file in self.overrides.items()}


def bundle(
    pool: Pool, group_name: str, wiring: Wiring, particular: Iterable[Knob] = (), extra: Part | None = None
) -> Bundle:
    """`particular` and `extra` are what one way of deploying adds: settings, and everything else."""
    group = pool.groups[group_name]
    particular = [*scratch.knobs(group), *particular]
    ours = list(own_settings(pool, group_name, wiring, particular))
    config = config_text(settings(pool, group_name, wiring, particular))
    part = Part(
        files=(File(f"{CONFIG_DIR}/50-roost.conf", config, service=CONDOR),),
        secrets=(TOKEN, SIGNING_KEY) if holds_key(group) else (TOKEN,),
        services=(Service(CONDOR, reload=True),),
        packages=("deb:procps", "rpm:procps-ng"),
        ports=(CONDOR_PORT,),
    )
    added = (
        scratch.part(group)
        + lost.part(pool, group)
        + grid_pool.part(pool, group_name, wiring.collectors)
        + (extra or Part())
    )
    overrides = {
        host: File(
            f"{CONFIG_DIR}/60-roost-host.conf",
            config_text(_own(pool, group_name, host, ours)),
            service=CONDOR,
        )
        for host in group.overrides
    }
    return Bundle(pool, wiring.pool_id, group_name, part + added, overrides)


def holds_key(group: Group) -> bool:
    """Whether the group's daemons must check other people's tokens, which takes the signing key."""
    return set(group.roles) != {"execute"}


def _own(pool: Pool, group_name: str, host: str, of_group: list[Knob]) -> Iterator[Knob]:
    override = pool.groups[group_name].overrides[host]
    ours = [
        *execute.attributes(override.attributes),
        *grid_pool.host_knobs(pool, pool.groups[group_name], host),
    ]
    yield from ours
    yield from raw(override.knobs, f'groups.{group_name}.overrides."{host}".knobs', [*of_group, *ours])


def _repository(repository: str) -> str:
    # The signing key comes from the same place, so plain HTTP would make the signatures worthless.
    if repository != "system" and not (
        repository.startswith(("https://", "file:/")) and _WORD.fullmatch(repository)
    ):
        raise PoolFileError(
            f"htcondor.repository: {repository!r} is not a repository's address",
            'Write "system", or the https:// or file:// address of a mirror of HTCondor\'s repositories.',
        )
    return repository.rstrip("/")


def _placed(kind: str, item: File | Secret, *rest: str) -> tuple[str, ...]:
    return _words(kind, item.path, f"{item.mode:o}", item.owner, item.service or "-", *rest)


def _words(*values: str | int) -> tuple[str, ...]:
    words = tuple(map(str, values))
    if not all(map(_WORD.fullmatch, words)):
        raise ValueError(f"{words!r} cannot stand in a manifest")
    return words
