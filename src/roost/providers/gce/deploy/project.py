"""One Google Cloud project, and the part of the pool that lives in it."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from roost.errors import ProviderError, ProviderRefused
from roost.poolfile import Group, Pool
from roost.providers.gce import naming
from roost.providers.gce.api import Api, Json, Operation
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.failures import AlreadyExists, NotFound
from roost.providers.gce.spec import GceProvider
from roost.providers.gce.tables import GcePlacement
from roost.state import StateDir

_PROPAGATION = timedelta(minutes=3)
_PAUSE_SECONDS = 3.0
NOUNS = {
    "instanceGroupManagers": "instance group",
    "instances": "VM",
    "disks": "disk",
    "instanceTemplates": "instance template",
    "images": "image",
    "addresses": "reserved address",
    "routers": "router",
    "firewalls": "firewall rule",
    "subnetworks": "subnet",
    "networks": "network",
}

Connect = Callable[[GceProvider], Api]


@dataclass(frozen=True, eq=False)
class Project:
    """A pool's groups in one project, and the means to make and delete resources there."""

    pool: Pool
    state: StateDir
    api: Api
    providers: tuple[str, ...]
    """The tables of the pool file that name this project."""

    @property
    def id(self) -> str:
        return self.api.project

    @property
    def pool_id(self) -> str:
        return self.state.pool_id

    @property
    def prefix(self) -> str:
        return naming.prefix(self.pool_id)

    @property
    def label_filter(self) -> str:
        # Quoted, since an id can look like a number.
        return f'labels.{naming.LABEL} = "{self.pool_id}"'

    @property
    def groups(self) -> dict[str, Group]:
        return {name: g for name, g in naming.groups(self.pool).items() if g.provider in self.providers}

    def where(self, group_name: str) -> GcePlacement:
        return naming.placement(self.pool, group_name)

    def description(self, purpose: str) -> str:
        return f"{naming.mark(self.pool_id)} {purpose}, for the HTCondor pool {self.pool.name}"

    def owns(self, record: Json) -> bool:
        """The one test of whether roost may delete something."""
        return owner(record) == self.pool_id

    def owns_member(self, member: str) -> bool:
        """Whether a member of an IAM policy is, or was, one of the accounts that roost made for the pool."""
        return member.removeprefix("deleted:").startswith(f"serviceAccount:{self.prefix}-")

    def creation(
        self,
        kind: str,
        name: str,
        body: Json | Callable[[], Json],
        text: str,
        *permissions: str,
        **scope: str,
    ) -> Change:
        """Inserting a resource into a Compute collection, such as `networks`.

        A body that takes a write to work out is given as a function, which a dry run never calls.
        """
        request_ids: list[str] = []

        def insert(whole: Json) -> None:
            request_ids.append(str(uuid.uuid4()))
            self.api.wait(self.api.write(f"{kind}.insert", whole, request_id=request_ids[-1], **scope))

        def apply() -> None:
            whole = {"name": name, **(body() if callable(body) else body)}
            accounts = [account["email"] for account in whole.get("serviceAccounts", ())]
            self.persist(lambda: insert(whole), lambda error: any(each in error.message for each in accounts))

        def undo() -> None:
            if request_ids:
                self._outlast(request_ids[-1], scope)
            found = self.api.find(f"{kind}.get", **{_parameter(kind): name}, **scope)
            if found and self.owns(found) and (deletion := self.start_deleting(kind, found)):
                self.api.wait(deletion)

        needed = (f"compute.{kind}.create", f"compute.{kind}.delete", *permissions)
        return Change(text, needed, apply, undo, f"delete the {NOUNS[kind]} {name}")

    def start_deleting(self, kind: str, record: Json) -> Operation | None:
        """None if it is gone already."""
        scope, place = record["selfLink"].split("/")[-4:-2]
        where = {scope.removesuffix("s"): place} if scope in ("zones", "regions") else {}
        with suppress(NotFound):
            return self.api.write(f"{kind}.delete", **{_parameter(kind): record["name"]}, **where)
        return None

    def persist(self, attempt: Callable[[], None], too_soon: Callable[[ProviderRefused], bool]) -> None:
        """Try until a new account or role, which IAM hands round slowly, is known everywhere."""
        deadline = self.api.clock.time() + _PROPAGATION.total_seconds()
        while True:
            try:
                return attempt()
            except ProviderRefused as error:
                if not too_soon(error) or self.api.clock.time() >= deadline:
                    raise
            self.api.clock.sleep(_PAUSE_SECONDS)

    def post_new(self, service: str, path: str, body: Json) -> None:
        """Create something whose name holds the pool's id, so that a namesake is a retry of our own."""
        with suppress(AlreadyExists):
            self.api.rest("POST", service, path, body)

    def delete(self, service: str, path: str) -> None:
        with suppress(NotFound):
            self.api.rest("DELETE", service, path)

    def _outlast(self, request_id: str, scope: dict[str, str]) -> None:
        """What Google is still making cannot be found. The request's id finds the work, even unanswered."""
        method, query = f"{next(iter(scope), 'global')}Operations.list", f'clientOperationId = "{request_id}"'
        with suppress(ProviderRefused):
            for operation in map(self.api.operation, self.api.items(method, filter=query, **scope)):
                try:
                    self.api.wait(operation)
                except ProviderError:
                    if not self.api.poll(operation).done:
                        raise


def owner(record: Json) -> str | None:
    """The id of the pool that made a resource, if one did."""
    key, _, marked = record.get("description", "").partition("=")
    label: str | None = record.get("labels", {}).get(naming.LABEL)
    return label or (marked[:8] if key == naming.LABEL else None)


def projects(pool: Pool, state: StateDir, connect: Connect) -> list[Project]:
    """Also those that no group uses any more: `down` still has to look there."""
    tables = {name: table for name, table in pool.providers.items() if isinstance(table, GceProvider)}
    names: dict[str, list[str]] = {}
    for name, table in tables.items():
        names.setdefault(table.project, []).append(name)
    return [Project(pool, state, connect(tables[each[0]]), tuple(each)) for each in names.values()]


def _parameter(kind: str) -> str:
    """What the client calls one resource of a collection: `instanceTemplates` gives `instance_template`."""
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in kind.removesuffix("s"))
