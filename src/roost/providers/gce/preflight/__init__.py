"""What would stop a pool on Compute Engine, found before any money is spent. It only reads."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from roost.errors import ProviderError
from roost.model.finding import Finding, Severity
from roost.poolfile import Pool
from roost.providers.gce.api import Api
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.preflight import access, capacity, hardware, network, organisation
from roost.providers.gce.provider import api_for
from roost.state import StateDir

_BUDGET = timedelta(seconds=20)
_CHECKS: dict[str, Callable[[Catalog], Iterator[Finding]]] = {
    "permissions": access.permissions,
    "service accounts": access.service_accounts,
    "Secret Manager": access.secret_manager,
    "machine types": hardware.machines,
    "GPUs": hardware.gpus,
    "images": hardware.images,
    "GPU drivers": hardware.drivers,
    "disk types": hardware.disk_types,
    "reservations": hardware.reservations,
    "organisation policies": organisation.policies,
    "prices": hardware.prices,
    "subnets": network.subnets,
    "egress": network.egress,
    "quotas": capacity.quotas_suffice,
}


def findings(pool: Pool, name: str, state: StateDir, api: Api | None = None) -> list[Finding]:
    """For the provider `name`, worst first. What `roost up` is yet to make is no error."""
    api = api or api_for(pool, name)
    catalog = Catalog(api, pool, name, state)
    if not catalog.groups:
        return []
    # Without credentials, a project and the API, every other check would only repeat the same failure.
    try:
        with api.within(_BUDGET):
            _ = catalog.zones
    except ProviderError as error:
        return [access.explain(catalog, error)]
    found: list[Finding] = []
    for subject, check in _CHECKS.items():
        try:
            with api.within(_BUDGET):
                found.extend(check(catalog))
        except ProviderError as error:
            found.append(access.explain(catalog, error, subject))
            if found[-1].id in (access.UNAVAILABLE.id, access.CREDENTIALS.id):
                break
    return sorted(dict.fromkeys(found), key=lambda finding: list(Severity).index(finding.severity))
