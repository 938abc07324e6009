"""The Provider for Compute Engine."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

from roost.errors import ProviderError, ProviderRefused, ProviderUnavailable, RoostError
from roost.model.supply import Failure, Instance, InstanceState, Offering, Quota
from roost.poolfile import Pool
from roost.providers.gce import naming, quotas
from roost.providers.gce.api import Api
from roost.providers.gce.boot_failures import BootFailures
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.fleet import InstanceGroups, Roster
from roost.providers.gce.machines import VmSpec
from roost.providers.gce.prices.book import PriceBook
from roost.providers.gce.quotas import Meter
from roost.providers.gce.secrets import WorkerTokens
from roost.providers.gce.shards import ManagedInstance, Shard
from roost.providers.gce.spec import GceProvider
from roost.state import StateDir

_BUDGET_MIN, _BUDGET_MAX = timedelta(seconds=5), timedelta(seconds=30)
_CATALOG_SECONDS = 300.0
_SWEEP_SECONDS = 60.0
_NOT_RUNNING = (InstanceState.STOPPED, InstanceState.FAILED)


def api_for(pool: Pool, name: str) -> Api:
    table = pool.providers[name]
    assert isinstance(table, GceProvider)
    return Api.of(table)


class ComputeEngine:
    """Lists, launches and deletes the elastic VMs of one `gce` provider.

    Everything that it remembers can be read again from Google, so a restart loses nothing.
    """

    def __init__(self, api: Api, pool: Pool, name: str, state: StateDir) -> None:
        self._api = api
        self._pool = pool
        self._name = name
        self._state = state
        self._budget = min(max(pool.tick, _BUDGET_MIN), _BUDGET_MAX)
        self._projects = {
            key: each.project for key, each in pool.providers.items() if isinstance(each, GceProvider)
        }
        self._tokens = WorkerTokens(api, pool, name, state)
        self._prices = PriceBook(api, state, name)
        self._boot_failures = BootFailures(api)
        self._known_fleet: InstanceGroups | None = None
        self._known_catalog: Catalog | None = None
        self._readings: quotas.Readings = {}
        self._roster: Roster | None = None
        self._halted: set[str] = set()
        """Those that had stopped, or were never made, when their deletion began. Google then hides that."""
        self._due = {"catalog": 0.0, "sweep": 0.0, "retries": 0.0}

    def offerings(self) -> Sequence[Offering]:
        catalog = self._catalog()
        if not catalog.blueprints:
            catalog.require_sold()
        prices = self._prices.prices(self._specs())
        return [
            replace(
                blueprint.offering,
                quota_use={self._key(meter): amount for meter, amount in self._draws(key).items()},
                cost_per_hour=price.per_hour,
                why_unpriced=price.note if price.per_hour is None else "",
                waste=price.waste,
            )
            for (key, blueprint), price in zip(catalog.blueprints.items(), prices, strict=True)
        ]

    def instances(self) -> Sequence[Instance]:
        self._roster = None
        with self._reading():
            self._roster = self._fleet.roster()
        self._halted &= {member.name for members in self._roster.values() for member in members}
        listed = [self._instance(shard, each) for shard, members in self._roster.items() for each in members]
        return self._boot_failures.added_to(listed)

    def quotas(self) -> Sequence[Quota]:
        catalog = self._catalog()
        if self._roster is None:
            self.instances()
        with self._reading():
            self._readings = catalog.readings()
        promised = self._promised(self._roster or {})
        wanted = {meter for key in catalog.blueprints for meter in self._draws(key)}
        return [
            Quota(self._region(meter), meter.metric, reading.limit, reading.used + promised[meter])
            for meter, reading in sorted(self._readings.items())
            if meter in wanted
        ]

    def launch(self, offering: Offering, node_ids: Sequence[str]) -> None:
        blueprint = self._catalog().blueprints.get(offering.key)
        if blueprint is None:
            raise ProviderRefused(f"Google no longer sells {offering.key}", "Run `roost doctor`.")
        if blueprint.obstacle:
            raise blueprint.obstacle.with_traceback(None)
        self._roster = None
        if node_ids:
            self._fleet.add(blueprint, node_ids)

    def delete(self, instances: Sequence[Instance]) -> None:
        names: dict[str, set[str]] = defaultdict(set)
        for instance in instances:
            names[instance.zone].add(instance.id)
        self._roster = None
        if names:
            self._fleet.remove(names)
        self._halted |= {each.id for each in instances if each.state in _NOT_RUNNING}
        sold = self._known_catalog.blueprints if self._known_catalog else {}
        self._prices.note_endings(
            (sold[each.offering].spec, each.state is InstanceState.STOPPED)
            for each in instances
            if each.offering in sold and each.state in (InstanceState.RUNNING, InstanceState.STOPPED)
            if not each.boot_failure
        )

    def maintain(self) -> None:
        errors = []
        for chore in (self._tokens.maintain, self._sweep, self._refresh_prices, self._require_sold):
            try:
                with self._reading():
                    chore()
            except ProviderError as error:
                errors.append(error)
            except RoostError as error:
                # Such as a supplied token that has expired. The nodes that run still need their controller.
                errors.append(ProviderRefused(error.message, error.fix))
        if errors:
            raise errors[0]

    def _require_sold(self) -> None:
        self._catalog().require_sold()

    def _refresh_prices(self) -> None:
        before = self._prices.failure
        self._prices.step(self._specs())
        if (failure := self._prices.failure) and failure is not before:
            raise ProviderError(f"the prices could not be refreshed: {failure}", failure.fix)

    def _specs(self) -> list[VmSpec]:
        return [blueprint.spec for blueprint in self._catalog().blueprints.values()]

    @property
    def _fleet(self) -> InstanceGroups:
        # Not in __init__: a provider may be connected before `up` has given the pool its id.
        if self._known_fleet is None or self._known_fleet.pool_id != self._state.pool_id:
            groups = naming.groups(self._pool, self._name)
            zones = {zone for name in groups for zone in naming.placement(self._pool, name).zones}
            self._known_fleet = InstanceGroups(
                self._api, self._state.pool_id, zones, self._owns, self._budget
            )
        return self._known_fleet

    def _owns(self, group: str) -> bool:
        """Of several providers in one project, the first sees to the groups that none of them has now."""
        neighbours = [name for name, project in self._projects.items() if project == self._api.project]
        owner = self._pool.groups[group].provider if group in self._pool.groups else None
        return self._name == (owner if owner in neighbours else neighbours[0])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Once a call has spent a tick on retries, the rest of that tick's calls get one try each."""
        patient = self._api.clock.time() >= self._due["retries"]
        try:
            with self._api.within(self._budget if patient else timedelta()):
                yield
        except ProviderUnavailable:
            if patient:
                self._due["retries"] = self._api.clock.time() + self._budget.total_seconds()
            raise

    def _catalog(self) -> Catalog:
        known, now = self._known_catalog, self._api.clock.time()
        if known and now < self._due["catalog"] and known.pool_id == self._state.pool_id:
            return known
        fresh = Catalog(self._api, self._pool, self._name, self._state, self._prices)
        try:
            with self._reading():
                readings, blueprints = fresh.readings(), fresh.blueprints
        except ProviderError:
            # Machine types and images rarely change, and the old ones are enough to scale in with.
            if known is None:
                raise
            self._due["catalog"] = now + _SWEEP_SECONDS
            return known
        for key, blueprint in blueprints.items():
            # A lost image must not make the running nodes look outdated: they could not be replaced.
            if blueprint.obstacle and known and key in known.blueprints:
                blueprints[key] = replace(known.blueprints[key], obstacle=blueprint.obstacle)
        mended_soon = any(blueprint.obstacle for blueprint in blueprints.values())
        self._due["catalog"] = now + (_SWEEP_SECONDS if mended_soon else _CATALOG_SECONDS)
        self._known_catalog, self._readings = fresh, readings
        return fresh

    def _sweep(self) -> None:
        if self._api.clock.time() >= self._due["sweep"]:
            self._due["sweep"] = self._api.clock.time() + _SWEEP_SECONDS
            self._fleet.sweep(
                {blueprint.offering.config for blueprint in self._catalog().blueprints.values()}
            )

    def _draws(self, offering_key: str) -> dict[Meter, float]:
        catalog = self._known_catalog
        if catalog is None or offering_key not in catalog.blueprints:
            return {}
        return catalog.draws(catalog.blueprints[offering_key].spec, self._readings)

    def _promised(self, roster: Roster) -> Counter[Meter]:
        """What the members take, or will, that Google's own figures leave out."""
        promised: Counter[Meter] = Counter()
        for shard, members in roster.items():
            unmade = sum(
                not m.made and m.state in (InstanceState.STARTING, InstanceState.FAILED) for m in members
            )
            made, alive = sum(m.made for m in members), sum(m.alive for m in members)
            for meter, amount in self._draws(shard.offering).items():
                # A stopped VM keeps its address, and gives back its cores.
                holders = made if meter.metric.startswith(quotas.SUBNET) else alive
                promised[meter] += int(amount) * (unmade + holders * (not meter.use_is_reported))
        return promised

    def _instance(self, shard: Shard, member: ManagedInstance) -> Instance:
        failure = None
        if trouble := member.trouble:
            meter = quotas.named(trouble.metric, self._draws(shard.offering)) if trouble.metric else None
            failure = Failure(trouble.kind, trouble.detail, self._key(meter) if meter else None)
        where = shard.group, shard.machine, shard.zone
        halted = member.state is InstanceState.DELETING and (member.halted or member.name in self._halted)
        return Instance(member.name, *where, member.state, shard.config, failure=failure, halted=halted)

    def _region(self, meter: Meter) -> str:
        """Quotas belong to a project, so a pool with several says which."""
        several = len(set(self._projects.values())) > 1
        return f"{self._api.project}/{meter.region}" if several else meter.region

    def _key(self, meter: Meter) -> str:
        return Quota(self._region(meter), meter.metric, 0, 0).key
