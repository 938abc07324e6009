"""Compute Engine's driver."""

from collections.abc import Callable
from typing import Any

from roost.model.finding import Finding
from roost.places.listener import Listener
from roost.places.place import Place
from roost.providers.driver import Driver, ImageBuilder, PriceReport, QuotaReport
from roost.providers.gce import headroom, naming, preflight
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.prices.book import PriceBook
from roost.providers.gce.prices.report import report
from roost.providers.gce.provider import ComputeEngine, api_for
from roost.providers.gce.quotas import GLOBAL
from roost.state import projects

Row = dict[str, Any]


class GceDriver(Driver):
    def provider(self, name: str) -> ComputeEngine:
        return ComputeEngine(api_for(self.pool, name), self.pool, name, self.state)

    def findings(self, name: str) -> list[Finding]:
        return preflight.findings(self.pool, name, self.state)

    def place(self, listener: Listener) -> Place | None:
        from roost.providers.gce.deploy.place import CloudProjects

        in_use = naming.groups(self.pool) or projects.recorded(self.state)
        return CloudProjects(self.pool, self.state, listener) if in_use else None

    def quota_report(self, name: str) -> QuotaReport | None:
        if not naming.groups(self.pool, name):
            return None
        catalog = Catalog(api_for(self.pool, name), self.pool, name, self.state)
        catalog.require_sold()
        measured = headroom.measure(catalog)
        unknown = "what Google does not report, or a subnet that `roost up` has yet to make"
        return QuotaReport(_quotas(name, measured), _groups(name, measured), unknown)

    def price_report(self, name: str, refresh: bool) -> PriceReport:
        if not naming.groups(self.pool, name):
            return PriceReport([])
        api = api_for(self.pool, name)
        book = PriceBook(api, self.state, name, keep_before_up=True)
        return report(Catalog(api, self.pool, name, self.state, book), refresh)

    def image_builder(self, group: str, say: Callable[[str], None]) -> ImageBuilder:
        from roost.providers.gce.deploy.image import ImageBuild

        return ImageBuild(self.pool, self.state, group, say)


DRIVER = GceDriver


def _quotas(provider: str, measured: headroom.Headroom) -> list[Row]:
    return [
        {
            "provider": provider,
            "region": meter.region,
            "metric": meter.metric,
            "used": gauge.used,
            "used_by_nodes": gauge.ours,
            "limit": gauge.limit,
            "binds": sorted({reach.group for reach in measured.reaches if meter in reach.binding}),
        }
        for meter, gauge in measured.gauges.items()
        # Most projects have no project-wide quota at all.
        if gauge.limit is not None or meter.region != GLOBAL
    ]


def _groups(provider: str, measured: headroom.Headroom) -> list[Row]:
    return [
        {
            "provider": provider,
            "group": reach.group,
            "machine": reach.machine,
            "wanted": reach.wanted,
            "room": reach.nodes,
            "regions": [
                {"region": fit.region, "room": fit.nodes, "metric": fit.binds and fit.binds.metric}
                for fit in reach.fits
                if fit.binds or fit.region != GLOBAL
            ],
        }
        for reach in measured.reaches
    ]
