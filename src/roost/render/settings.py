"""All the settings of one group, in the order in which they apply."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from roost.poolfile import Group, Pool
from roost.render import (
    defrag,
    elastic,
    execute,
    job_limits,
    kept_room,
    lifetime,
    lost,
    memory_limit,
    node_checks,
    owners,
    policy,
    roles,
    security,
    site,
)
from roost.render.grid import grid_pool
from roost.render.knob import Knob
from roost.render.raw_knobs import raw, with_sites

if TYPE_CHECKING:
    from roost.render.spec import Spec

__all__ = ["Wiring", "own_settings", "raw", "settings"]


@dataclass(frozen=True)
class Wiring:
    """What the pool file does not say, because it is settled when the pool comes up."""

    pool_id: str
    collectors: tuple[str, ...]
    """Each manager, as HOST or HOST:PORT."""


def settings(pool: Pool, group_name: str, wiring: Wiring, particular: Iterable[Knob] = ()) -> Iterator[Knob]:
    """`particular` is what one kind of deployment or one machine adds. The site's knobs follow it."""
    ours = list(own_settings(pool, group_name, wiring, particular))
    yield from with_sites(ours, {"htcondor": pool.htcondor, f"groups.{group_name}": pool.groups[group_name]})
    yield from _after_the_sites(pool, pool.groups[group_name])


def _after_the_sites(pool: Pool, group: Group) -> Iterator[Knob]:
    """Policies that add to START and the ranks, and that a site's own START must not switch off."""
    yield from execute.gpu_rule(group)
    yield from owners.knobs(pool, group)
    yield from kept_room.knobs(pool, group)
    yield from node_checks.knobs(pool, group)
    yield from memory_limit.hold(pool, group)
    yield from job_limits.on_node(pool, group)
    yield from defrag.knobs(group)


def own_settings(pool: Pool, group_name: str, wiring: Wiring, particular: Iterable[Knob]) -> Iterator[Knob]:
    """Those that roost makes, without the site's."""
    group = pool.groups[group_name]
    yield from roles.knobs(pool, group, wiring.collectors)
    yield from roles.membership(wiring.pool_id, group_name)
    yield from security.knobs(pool)
    yield from roles.guards(pool, group, wiring.pool_id)
    yield from site.knobs(pool, group)
    if "execute" in group.roles:
        yield from execute.knobs(group)
    yield from policy.knobs(pool, group, wiring.collectors)
    yield from elastic.knobs(pool, group)
    yield from lifetime.knobs(pool, group)
    yield from lost.knobs(pool, group)
    yield from grid_pool.knobs(pool, group)
    for name, provider in pool.providers.items():
        yield from cast("Spec", provider).pool_knobs(pool, name, group_name)
    yield from particular
