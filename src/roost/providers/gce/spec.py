"""Compute Engine's table in the pool file, and what follows from it with no call to Google."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Literal

from roost.poolfile import Group, Machine, Pool
from roost.poolfile.fields import Folded, Invalid, matching
from roost.providers.gce import boot, naming, storage
from roost.providers.gce.tables import PROJECT, GcePlacement, Trimmed, region_of
from roost.render.knob import Knob
from roost.render.part import Part
from roost.render.settings import Wiring
from roost.render.spec import Spec


class GceProvider(Spec):
    """Machines in one Google Cloud project."""

    type: Annotated[Literal["gce"], Folded]
    """The kind of provider."""
    project: Annotated[
        str, Folded, matching(PROJECT, "write the project's id, as `gcloud projects list` shows it")
    ]
    """The project's id."""
    endpoint: (
        Annotated[
            str,
            Trimmed,
            matching(
                r"(https?://)?([\w.-]|\{service\}){1,253}(:\d{1,5})?/?",
                "write https://HOST or https://HOST:PORT",
            ),
        ]
        | None
    ) = None
    """Replaces the address of Google's APIs; `{service}` in it stands for `compute`, `iam` and so on.
    A plain `http://` address is for tests: nodes send it their credentials."""

    group_table = GcePlacement
    behind_nat = True
    looks_up_prices = True
    extra = "gce"

    def check_group(self, group: Group) -> None:
        if not naming.is_placed(group):
            raise Invalid(("gce",), 'is missing; add gce = { zones = ["us-central1-a"] }')
        naming.placement_of(group).check_kind(elastic=group.elastic)

    def fixed_hosts(self, pool: Pool, group_name: str, pool_id: str) -> list[str]:
        return [vm.host for vm in naming.fixed_vms(pool, pool_id) if vm.group == group_name]

    @property
    def footprint(self) -> str:
        return self.project

    def zones(self, group: Group) -> tuple[str, ...]:
        return naming.placement_of(group).zones

    def price(self, machine: Machine, zone: str) -> float | None:
        return machine.price_in(region_of(zone))

    def loses_machines(self, group: Group) -> bool:
        return naming.placement_of(group).purchase == "spot"

    def token_lag(self, group: Group) -> timedelta:
        """A node fetches it every hour, and may miss one turn."""
        return timedelta(hours=3)

    def knobs(self, pool: Pool, group_name: str, wiring: Wiring) -> Iterable[Knob]:
        return boot.knobs(pool, group_name, wiring)

    def pool_knobs(self, pool: Pool, name: str, group_name: str) -> Iterable[Knob]:
        return storage.knobs(pool, name, group_name)

    def part(self, pool: Pool, group_name: str) -> Part:
        return boot.part(pool, group_name)


SPEC = GceProvider
