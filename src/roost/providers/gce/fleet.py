"""Every write that scaling makes: adding members, removing them, and clearing away what is unused."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from roost.errors import ProviderError, ProviderUnavailable
from roost.model.supply import InstanceState
from roost.providers.gce import failures, naming, shards
from roost.providers.gce.api import Api, Json, together
from roost.providers.gce.catalog import Blueprint
from roost.providers.gce.lanes import Lanes
from roost.providers.gce.shards import ManagedInstance, Shard

Roster = dict[Shard, list[ManagedInstance]]

_GROUPS = "instanceGroupManagers"
_DELETE_BATCH = 1000


class InstanceGroups:
    """The pool's managed instance groups in one project, and their templates."""

    def __init__(
        self, api: Api, pool_id: str, zones: Collection[str], owns: Callable[[str], bool], budget: timedelta
    ) -> None:
        """`owns` tells this provider's groups from the pool's others; `budget` bounds a call's retries."""
        self.pool_id = pool_id
        self._api = api
        self._zones = set(zones)
        self._owns = owns
        self._budget = budget
        self._lanes = Lanes(api, naming.prefix(pool_id), budget)

    def roster(self, wanted: Callable[[Shard], bool] = lambda _: True) -> Roster:
        with self._api.within(self._budget):
            found = [shard for shard in self._shards() if wanted(shard)]
            members = together(lambda shard: shards.members(self._api, shard), found)
        return dict(zip(found, members, strict=True))

    def add(self, blueprint: Blueprint, names: Sequence[str]) -> None:
        offering = blueprint.offering
        candidates = Shard.sequence(self.pool_id, offering)
        template = shards.template_name(self.pool_id, offering)
        self._settle(offering.zone)
        # A write that is still in flight may be adding these very names.
        own = (lane for lane in self._lanes.in_zone(offering.zone) if lane.startswith(template))
        self._lanes.require_free(lane for lane in own if not self._lanes.deleting(lane))
        roster = self.roster(lambda shard: (shard.zone, shard.group) == (offering.zone, offering.group))
        known = {member.name for members in roster.values() for member in members}
        waiting = [name for name in dict.fromkeys(names) if name not in known]
        sizes = {shard.name: len(members) for shard, members in roster.items()}
        bodies: dict[Shard, Json] = {}
        while waiting:
            shard = next(candidates)
            room = shards.SIZE_MAX - sizes.get(shard.name, 0)
            if room > 0 and not self._lanes.deleting(shard.name):
                bodies[shard] = {"instances": [{"name": name} for name in waiting[:room]]}
                del waiting[:room]
        # Whatever fits in the shards that exist is asked for even if a new one cannot be made.
        new = {shard: bodies.pop(shard) for shard in list(bodies) if shard.name not in sizes}
        self._write_each("createInstances", bodies)
        if new:
            self._build(blueprint, list(new))
            self._write_each("createInstances", new)

    def remove(self, names_by_zone: Mapping[str, Collection[str]]) -> None:
        """By name only: a resize would let Google choose the victims, and it knows nothing of jobs."""
        for zone in names_by_zone:
            self._settle(zone)
        batches: dict[Shard, list[str]] = defaultdict(list)
        for shard, members in self.roster(lambda shard: shard.zone in names_by_zone).items():
            for member in members:
                if member.name in names_by_zone[shard.zone] and member.state is not InstanceState.DELETING:
                    batches[shard].append(f"zones/{shard.zone}/instances/{member.name}")
        while batches:
            bodies = {
                shard: {"instances": links[:_DELETE_BATCH], "skipInstancesOnValidationError": True}
                for shard, links in batches.items()
            }
            with suppress(failures.NotFound):
                self._write_each("deleteInstances", bodies)
            batches = {shard: rest for shard, links in batches.items() if (rest := links[_DELETE_BATCH:])}

    def sweep(self, configs: Collection[str]) -> None:
        """Start to delete the empty shards, and the unused templates, of every other configuration."""
        stale = {
            shard.name: shard.zone for shard in self._shards() if shard.empty and shard.config not in configs
        }
        for zone in set(stale.values()):
            self._settle(zone)
        # Deleting a shard deletes its VMs, so only a look taken after its last write has ended will do.
        found = self._shards()
        for shard in found:
            if shard.name in stale and shard.empty and not self._lanes.busy(shard.name):
                self._lanes.send(shard.name, f"{_GROUPS}.delete", None, **shard.address)
        in_use = {shard.template for shard in found}
        for template in self._api.items("instanceTemplates.list", filter=shards.name_filter(self.pool_id)):
            facts = shards.marked(template, self.pool_id)
            outdated = facts and self._owns(facts["group"]) and facts["config"] not in configs
            if outdated and template["name"] not in in_use:
                self._delete_template(template["name"])

    def _shards(self) -> list[Shard]:
        with self._api.within(self._budget):
            found = shards.find(self._api, self.pool_id, self._zones)
        self._zones.update(shard.zone for shard in found)
        return [shard for shard in found if self._owns(shard.group)]

    def _settle(self, zone: str) -> None:
        """Let earlier writes land, so that the next listing shows what they did."""
        self._lanes.survey(zone)
        self._lanes.settle(self._lanes.in_zone(zone))

    def _write_each(self, verb: str, bodies: Mapping[Shard, Json]) -> None:
        """The shards work side by side; one that is stuck, or refuses, does not keep the others waiting."""
        errors: list[ProviderError] = []
        for shard, body in bodies.items():
            address = {"zone": shard.zone} if verb == "insert" else shard.address
            if self._lanes.busy(shard.name):
                errors.append(ProviderUnavailable(f"Google is still working on {shard.name}"))
                continue
            try:
                self._lanes.send(shard.name, f"{_GROUPS}.{verb}", body, **address)
            except ProviderUnavailable:
                raise
            except ProviderError as error:
                errors.append(error)
        self._lanes.finish([shard.name for shard in bodies])
        if errors:
            raise errors[0]

    def _build(self, blueprint: Blueprint, new: list[Shard]) -> None:
        template = new[0].template
        self._lanes.survey()
        self._lanes.settle([template])
        self._lanes.require_free([template])
        with self._api.within(self._budget):
            exists = self._api.find("instanceTemplates.get", instance_template=template)
        if not exists:
            description = new[0].description(self.pool_id)
            body = {"name": template, "description": description, "properties": blueprint.properties}
            self._lanes.send(template, "instanceTemplates.insert", body)
            self._lanes.finish([template])
        try:
            self._write_each("insert", {shard: shard.body(self.pool_id, self._api.project) for shard in new})
        except ProviderUnavailable:
            raise
        except ProviderError:
            with suppress(ProviderError):
                if all(shard.template != template for shard in self._shards()):
                    self._delete_template(template)
                    self._lanes.settle([template])
            raise

    def _delete_template(self, name: str) -> None:
        self._lanes.settle([name])
        if not self._lanes.busy(name):
            with suppress(failures.NotFound):
                self._lanes.send(name, "instanceTemplates.delete", None, instance_template=name)
