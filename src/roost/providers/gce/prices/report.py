"""Compute Engine's part of `roost prices`."""

from roost.errors import ProviderError, ProviderUnavailable
from roost.providers.driver import PriceReport
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.prices.cache import KnownTypes


def report(catalog: Catalog, refresh: bool) -> PriceReport:
    """It reads only prices, zones and machine types, so it needs no image, network or quota."""
    book = catalog.price_book
    troubles: list[ProviderError] = []
    try:
        specs = catalog.specs
        troubles += catalog.unsold()
        if not specs:
            catalog.require_sold()
        KnownTypes(zones=catalog.machine_types).save(book.directory)
    except ProviderUnavailable as error:
        specs = catalog.specs_among(KnownTypes.load(book.directory).zones)
        if not specs:
            raise
        troubles.append(ProviderUnavailable(f"the machine types are the last known: {error}", error.fix))
    book.refresh(specs, force=refresh)
    if book.failure:
        troubles.append(ProviderError(f"the prices could not be refreshed: {book.failure}", book.failure.fix))
    elastic = [spec for spec in specs if catalog.groups[spec.group].elastic]
    fixed = [spec for spec in specs if not catalog.groups[spec.group].elastic]
    return PriceReport(book.prices(elastic), book.prices(fixed), troubles)
