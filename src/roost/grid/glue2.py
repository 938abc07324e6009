"""The site as GLUE2 entries, and as the LDIF that a BDII reads."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from ldif import LDIFWriter

from roost.grid.grid_census import Census, MachineClass, VoLoad
from roost.model.hostnames import HostIndex
from roost.poolfile.grid import GATEWAY_PORT, Grid
from roost.render.grid.identity import openssl_text
from roost.render.grid.routes import DEFAULT_WALL_TIME
from roost.render.knob import digest

Entry = tuple[str, dict[str, list[str]]]

_RESOURCES = "GLUE2GroupID=resource,o=glue"
_RESOURCE_GROUP = {"objectClass": ["GLUE2Group"], "GLUE2GroupID": ["resource"]}
_BASE: list[Entry] = [
    ("o=glue", {"objectClass": ["organization"], "o": ["glue"]}),
    (_RESOURCES, _RESOURCE_GROUP),
]
_HTCONDOR_CE = "org.opensciencegrid.htcondorce"
_CAPABILITY = "executionmanagement.jobexecution"
_PLATFORMS = {"x86_64": "amd64", "intel": "i386", "ppc64le": "powerpc"}
_BENCHMARKS = {"hepscore23": "hepscore23", "hepspec": "hep-spec06"}
_VALID_FOR_S = 600
_IDLE, _RUNNING, _HELD, _SENDING_OUTPUT, _SUSPENDED = 1, 2, 5, 6, 7


class PublishedGateway(NamedTuple):
    """A gateway as GLUE2 describes it, with the reason if its port does not answer."""

    name: str
    """Its host's name in the pool, which may lack the domain."""
    host: str
    port: int
    trouble: str
    """Why its port does not answer; empty if it does."""

    @property
    def endpoint_id(self) -> str:
        """DIRAC takes the host from before the first `_`, and the kind from after a dot, which it needs."""
        usual = "." in self.host and self.port == GATEWAY_PORT
        return f"{self.host}_HTCondorCE" if usual else f"{self.host}_{self.port}.HTCondorCE"


@dataclass(frozen=True)
class PublishedSite:
    """The whole site as GLUE2 describes it.

    Every gateway publishes the same entries under the same ids, so a site BDII counts each core once.
    """

    pool_name: str
    grid: Grid
    gateways: Sequence[PublishedGateway]
    census: Census
    now: datetime

    def ldif(self, *, with_base: bool = False) -> str:
        """A BDII has the two entries at the top of the tree already."""
        buffer = io.BytesIO()
        writer = LDIFWriter(buffer, cols=10_000)  # bdii-update reads some lines before it unfolds them
        for dn, attributes in [*(_BASE if with_base else []), *self.entries()]:
            writer.unparse(dn, attributes)
        return buffer.getvalue().decode()

    @property
    def _service(self) -> str:
        return f"{self.grid.site}_{self.pool_name}"

    @property
    def _resources(self) -> str:
        """Clients know a site by the domain in the DN. A BDII that only feeds a site's leaves that to it."""
        return (
            f"GLUE2GroupID=resource,GLUE2DomainID={self.grid.site},o=glue" if self.grid.bdii else _RESOURCES
        )

    @property
    def _root(self) -> str:
        return f"GLUE2ServiceID={self._service},{self._resources}"

    @property
    def _manager(self) -> str:
        return f"{self._service}_manager"

    def _environment(self, kind: MachineClass) -> str:
        return f"{self._service}_{kind.cpus}cpu_{digest(repr(tuple(kind)))}"

    def entries(self) -> Iterator[Entry]:
        machines, answered = self.census.machines, HostIndex(self.census.jobs)
        loads = [self.census.jobs.get(answered.find(g.name)) for g in self.gateways]
        shares = len(self.gateways) * len(self.grid.vos)
        # A queue that did not answer is unknown, not empty, and so is any sum that it is part of.
        total = None if None in loads else sum(filter(None, loads), Counter[VoLoad]())
        if self.grid.bdii:
            yield self._entry("o=glue", "Domain", "AdminDomain", self.grid.site, EntityName=self.grid.site)
            yield self._resources, _RESOURCE_GROUP
        yield self._entry(
            self._resources, "Service", "ComputingService", self._service,
            EntityName=self.grid.site,
            ServiceType=_HTCONDOR_CE,
            ServiceQualityLevel="production",
            ServiceCapability=_CAPABILITY,
            ServiceComplexity=f"endpointType={len(self.gateways)}, share={shares}, resource={len(machines)}",
            ServiceAdminDomainForeignKey=self.grid.site,
            **_job_counts("ComputingService", total),
        )  # fmt: skip
        cpus = sum(kind.cpus * count for kind, count in machines.items())
        yield self._entry(
            self._root, "Manager", "ComputingManager", self._manager,
            ManagerProductName="condor",
            ManagerProductVersion=self.census.version,
            ManagerServiceForeignKey=self._service,
            ComputingManagerComputingServiceForeignKey=self._service,
            ComputingManagerTotalLogicalCPUs=cpus,
            ComputingManagerTotalSlots=cpus,
            ComputingManagerHomogeneous=len(machines) <= 1,
        )  # fmt: skip
        for kind in sorted(machines):
            yield from self._machines(kind)
        for gateway, load in zip(self.gateways, loads, strict=True):
            yield from self._endpoint(gateway, load)

    def _machines(self, kind: MachineClass) -> Iterator[Entry]:
        name = self._environment(kind)
        environment = self._entry(
            self._root, "Resource", "ExecutionEnvironment", name,
            ResourceManagerForeignKey=self._manager,
            ExecutionEnvironmentComputingManagerForeignKey=self._manager,
            ExecutionEnvironmentPlatform=_PLATFORMS.get(kind.arch.lower(), kind.arch.lower() or "unknown"),
            ExecutionEnvironmentOSFamily=kind.system.lower() or "unknown",
            ExecutionEnvironmentOSName=kind.system_name.lower(),
            ExecutionEnvironmentOSVersion=kind.system_version or None,
            ExecutionEnvironmentMainMemorySize=kind.memory_mib,
            ExecutionEnvironmentLogicalCPUs=kind.cpus,
            ExecutionEnvironmentTotalInstances=self.census.machines[kind],
            ExecutionEnvironmentConnectivityIn=False,
            ExecutionEnvironmentConnectivityOut=True,
        )  # fmt: skip
        yield environment
        average = self.grid.benchmarks.scores if self.grid.benchmarks else {}
        for benchmark, score in kind.scores or [(key.lower(), value) for key, value in average.items()]:
            if label := _BENCHMARKS.get(benchmark):
                yield self._entry(
                    environment[0], "Benchmark", None, f"{name}_{label}",
                    BenchmarkType=label,
                    BenchmarkValue=score,
                    BenchmarkExecutionEnvironmentForeignKey=name,
                    BenchmarkComputingManagerForeignKey=self._manager,
                )  # fmt: skip

    def _endpoint(self, gateway: PublishedGateway, load: Counter[VoLoad] | None) -> Iterator[Entry]:
        name = gateway.endpoint_id
        trouble = gateway.trouble or ("its queue in the pool does not answer" if load is None else "")
        endpoint = self._entry(
            self._root, "Endpoint", "ComputingEndpoint", name,
            EndpointURL=f"condor://{gateway.host}:{gateway.port}",
            EndpointInterfaceName=_HTCONDOR_CE,
            EndpointCapability=_CAPABILITY,
            EndpointQualityLevel="production",
            EndpointServingState="production",
            EndpointHealthState="critical" if trouble else "ok",
            EndpointHealthStateInfo=trouble or "answers",
            EndpointImplementor="HTCondor",
            EndpointImplementationName="HTCondor",
            EndpointImplementationVersion=self.census.version,
            EndpointServiceForeignKey=self._service,
            ComputingEndpointComputingServiceForeignKey=self._service,
            **_job_counts("ComputingEndpoint", load),
        )  # fmt: skip
        yield endpoint
        if self.grid.vos:
            yield self._policy(endpoint[0], "AccessPolicy", self.grid.vos, name, "Endpoint")
        for vo in self.grid.vos:
            own = None if load is None else Counter({job: n for job, n in load.items() if job.vo == vo})
            yield from self._share(gateway, vo, own)

    def _share(self, gateway: PublishedGateway, vo: str, load: Counter[VoLoad] | None) -> Iterator[Entry]:
        name, endpoint = f"{self._service}_{gateway.host}_{gateway.port}_{vo}", gateway.endpoint_id
        environments = [self._environment(kind) for kind in sorted(self.census.machines)]
        widest = max((kind.cpus for kind in self.census.machines), default=None)
        routes = [route for route in self.grid.all_routes if not route.vos or vo in route.vos]
        longest = _loosest(
            span.total_seconds() if (span := route.wall_time.max) else None for route in routes
        )
        usual = (
            min(filter(None, (routes[0].wall_time.default or DEFAULT_WALL_TIME, routes[0].wall_time.max)))
            if routes
            else None
        )
        share = self._entry(
            self._root, "Share", "ComputingShare", name,
            ShareServiceForeignKey=self._service,
            ShareEndpointForeignKey=endpoint,
            ShareResourceForeignKey=environments,
            ComputingShareComputingServiceForeignKey=self._service,
            ComputingShareComputingEndpointForeignKey=endpoint,
            ComputingShareExecutionEnvironmentForeignKey=environments,
            ComputingShareServingState="production" if routes else "closed",
            ComputingShareMaxWallTime=longest,
            # For a limit that is left out, DIRAC assumes a day, one core and 10,000 jobs.
            ComputingShareMaxCPUTime=longest,
            ComputingShareDefaultWallTime=usual and int(usual.total_seconds()),
            ComputingShareMaxSlotsPerJob=_loosest([route.cpus.max for route in routes]) or widest,
            ComputingShareMaxMainMemory=_loosest([route.memory.max for route in routes]),
            ComputingShareMaxTotalJobs=sum(route.max_jobs for route in routes),
            ComputingShareMaxRunningJobs=sum(route.max_jobs for route in routes),
            ComputingShareMaxWaitingJobs=sum(route.max_idle for route in routes),
            ComputingShareFreeSlots=self.census.free_cpus,
            ComputingShareUsedSlots=None if load is None else _used_cpus(load),
            **_job_counts("ComputingShare", load),
        )  # fmt: skip
        yield share
        yield self._policy(share[0], "MappingPolicy", [vo], name, "Share")

    def _policy(self, parent: str, kind: str, vos: list[str], owner: str, owner_kind: str) -> Entry:
        return self._entry(
            parent, "Policy", kind, f"{owner}_policy",
            PolicyScheme="org.glite.standard",
            PolicyRule=[f"vo:{vo}" for vo in vos],
            PolicyUserDomainForeignKey=vos,
            **{f"{kind}{owner_kind}ForeignKey": owner},
        )  # fmt: skip

    def _entry(self, parent: str, base: str, kind: str | None, name: str, **attributes: object) -> Entry:
        """Names are made of validated words and digests, so they need no escaping in a DN."""
        stamp = {"EntityCreationTime": f"{self.now:%Y-%m-%dT%H:%M:%SZ}", "EntityValidity": _VALID_FOR_S}
        values = {
            f"GLUE2{key}": _values(value) for key, value in {f"{base}ID": name, **attributes, **stamp}.items()
        }
        classes = [f"GLUE2{each}" for each in ("Entity", base, kind) if each]
        return f"GLUE2{base}ID={name},{parent}", {
            "objectClass": classes,
            **{k: v for k, v in values.items() if v},
        }


def _values(value: object) -> list[str]:
    """LDAP has no empty values. Text that a node advertises is made to stay on its line."""
    if isinstance(value, bool):
        return [str(value).upper()]
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [text for item in items if (text := openssl_text(str(item)).strip())]


def _job_counts(prefix: str, load: Counter[VoLoad] | None) -> dict[str, int]:
    if load is None:
        return {}
    states = {"Running": (_RUNNING, _SENDING_OUTPUT), "Waiting": (_IDLE,), "Suspended": (_HELD, _SUSPENDED)}
    counts = {
        state: sum(n for job, n in load.items() if job.status in codes) for state, codes in states.items()
    }
    return {f"{prefix}{state}Jobs": n for state, n in {"Total": sum(counts.values()), **counts}.items()}


def _used_cpus(load: Counter[VoLoad]) -> int:
    return sum(job.cpus * n for job, n in load.items() if job.status in (_RUNNING, _SENDING_OUTPUT))


def _loosest(caps: Iterable[float | None]) -> int | None:
    """None if any route has no cap."""
    given = list(caps)
    return int(max(filter(None, given))) if given and all(given) else None
