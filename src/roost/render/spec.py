"""The pure half of a kind of provider: what its machines offer, and what it adds to their configuration."""

from collections.abc import Iterable
from datetime import timedelta
from typing import ClassVar

from roost.model.resources import UNLIMITED_DISK_MIB, Resources
from roost.model.supply import Offering
from roost.poolfile import Group, Machine, Pool
from roost.poolfile.provider import ProviderTable
from roost.render.knob import Knob
from roost.render.part import Part
from roost.render.settings import Wiring


class Spec(ProviderTable):
    """A provider's table in the pool file, and all that follows from it with no I/O."""

    extra: ClassVar[str | None] = None
    """The extra of roost's package that holds the libraries that this kind needs."""

    def zones(self, group: Group) -> tuple[str, ...]:
        """Where the group's machines can be made."""
        return (self.type,)

    def price(self, machine: Machine, zone: str) -> float | None:
        """Per hour, as the pool file gives it. None where it is left to be looked up."""
        return machine.price if isinstance(machine.price, float) else 0.0

    def loses_machines(self, group: Group) -> bool:
        """Whether a machine can be taken away while it works."""
        return True

    def token_lag(self, group: Group) -> timedelta:
        """How long a running elastic node may go on with a token that the controller has replaced."""
        return timedelta(0)

    def declared_offering(self, pool: Pool, group_name: str, machine: Machine, zone: str) -> Offering:
        """The machine as the pool file describes it. With no `disk`, a node is left to measure its own."""
        disk_mib = machine.disk or UNLIMITED_DISK_MIB
        resources = Resources(machine.cpus or 0, machine.memory or 0, disk_mib, machine.gpus or 0)
        provider = pool.groups[group_name].provider or ""
        price = self.price(machine, zone)
        why = "the pool file gives none" if price is None else ""
        return Offering(provider, group_name, machine.type, zone, resources, price, why_unpriced=why)

    def knobs(self, pool: Pool, group_name: str, wiring: Wiring) -> Iterable[Knob]:
        """What each of its hosts adds to the group's settings."""
        return ()

    def pool_knobs(self, pool: Pool, name: str, group_name: str) -> Iterable[Knob]:
        """What the provider `name` asks of any group, wherever it is. The scaler plans with these."""
        return ()

    def part(self, pool: Pool, group_name: str) -> Part:
        """What each of its hosts adds to the group's bundle."""
        return Part()


def spec_of(pool: Pool, group_name: str) -> Spec:
    """For a group that has a provider."""
    found = pool.provider_of(group_name)
    assert isinstance(found, Spec), f"group {group_name} has no provider"
    return found


def specs(pool: Pool) -> dict[str, Spec]:
    """By the provider's name."""
    return {name: table for name, table in pool.providers.items() if isinstance(table, Spec)}
