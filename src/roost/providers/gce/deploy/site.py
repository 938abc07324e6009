"""`up` and `down` for all of a pool's projects."""

from roost.errors import ProviderError, RoostError
from roost.model.finding import Finding, Severity
from roost.places.place import Target
from roost.poolfile import Machine, Pool
from roost.providers.gce import preflight
from roost.providers.gce.api import Api
from roost.providers.gce.deploy import access, buckets, checks, identity, machines, network, teardown
from roost.providers.gce.deploy.change import Change, Say, alone, journal
from roost.providers.gce.deploy.project import Connect, Project, projects
from roost.providers.gce.failures import Denied
from roost.providers.gce.machines import of_group
from roost.providers.gce.secrets import supplied_token
from roost.render import sizing
from roost.state import StateDir


class Cloud:
    """Checks, makes and deletes a pool's resources in all of its projects. Only `up` and `down` write."""

    def __init__(self, pool: Pool, state: StateDir, say: Say, connect: Connect = Api.of) -> None:
        self._pool = pool
        self._state = state
        self._say = say
        self._projects = projects(pool, state, connect)
        self._in_use = [project for project in self._projects if project.groups]

    def check(self, *, allow_undersized: bool = False) -> list[Finding]:
        """Each round assumes that the one before found no error."""
        if self._pool.htcondor.collectors and self._in_use:
            supplied_token(self._pool)
        findings = list(checks.layout(self._pool, self._state.pool_id))
        for project in self._in_use:
            for name in project.providers:
                findings += preflight.findings(self._pool, name, self._state, project.api)
        if any(finding.severity is Severity.ERROR for finding in findings):
            return findings
        try:
            for project in self._in_use:
                findings += _obstacles(project)
            if self._in_use and not allow_undersized:
                self._refuse_undersized()
        except ProviderError as error:
            findings.append(checks.CANNOT_DEPLOY(error.message, error.fix or ""))
        return findings

    def changes(self) -> list[str]:
        return [change.text for project in self._in_use for change in _changes(project)]

    def up(self) -> list[Target]:
        """Makes what is missing. If a step fails, the earlier steps of this run are taken back."""
        with alone(self._state), journal(self._say) as changes:
            changes.apply([change for project in self._in_use for change in _changes(project)])
        return self.targets()

    def targets(self) -> list[Target]:
        return access.targets(self._pool, self._state)

    def existing(self) -> list[Target]:
        """The targets that are running, and so may have jobs."""
        running = {
            vm.host
            for project in self._in_use
            for vm, record in machines.fixed(project).items()
            if record and record["status"] == "RUNNING"
        }
        return [target for target in self.targets() if target.name in running]

    def logins(self) -> list[str]:
        """The commands with which users reach the submit VMs."""
        return access.login_commands(self._pool, self._state)

    def removals(self) -> list[str]:
        return self.survey()[0]

    def survey(self) -> tuple[list[str], list[str]]:
        """What `down` would delete, and what it cannot tell."""
        found = {project.id: teardown.survey(project) for project in self._projects}
        return (
            [removal.text for remains in found.values() for removal in remains.removals],
            [f"{name}: cannot {doubt}" for name, remains in found.items() for doubt in remains.doubts()],
        )

    def down(self) -> list[str]:
        """Returns a line for each kind of thing that still costs money."""
        errors = []
        for project in self._projects:
            try:
                teardown.remove_all(project, self._say)
            except RoostError as error:
                errors.append(error)  # The other projects' machines cost money too.
        if errors:
            raise RoostError("\n".join(map(str, errors)), errors[0].fix)
        return [
            f"{project.id}: {line}" for project in self._projects for line in teardown.still_billed(project)
        ]

    def _refuse_undersized(self) -> None:
        """Before any VM is paid for."""
        memory_mib: dict[str, int] = {}
        cpus: dict[str, int] = {}
        for project in self._in_use:
            for vm, record in machines.fixed(project).items():
                chosen = of_group(self._pool, vm.group)[0]
                if record:
                    chosen = Machine(type=record["machineType"].rpartition("/")[2])
                size = machines.spec(project, vm.group, vm.zone, chosen).type.memory_mib
                memory_mib[vm.group] = min(size, memory_mib.get(vm.group, size))
            for name, group in project.groups.items():
                if "execute" in group.roles:
                    largest = max(each.resources.cpus for each in machines.on_offer(project, name))
                    cpus[name] = largest * group.bounds.max
        sizing.refuse_undersized(self._pool, memory_mib, cpus)


def _obstacles(project: Project) -> list[Finding]:
    try:
        return [*checks.permissions(project, _changes(project)), *checks.drift(project)]
    except Denied:
        if missing := list(checks.permissions_to_look(project)):
            return missing
        raise


def _changes(project: Project) -> list[Change]:
    # Accounts first: they take minutes to be known everywhere, which the network's making then covers.
    parts = (identity, network, buckets, machines)
    return [change for part in parts for change in part.changes(project)]
