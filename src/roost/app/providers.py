"""`image build`, `quota` and `prices`: what only some kinds of provider can do."""

from roost.app.context import Context
from roost.errors import UsageError
from roost.places.listener import SILENT, Listener
from roost.poolfile.fields import nearest
from roost.providers.driver import ImageBuilder, PriceReport, QuotaReport
from roost.state import projects


def image_builder(context: Context, group: str, listener: Listener = SILENT) -> ImageBuilder:
    name = group.strip().lower()
    provided = [name for name, group in context.pool.groups.items() if group.provider]
    provider = context.pool.provider_of(name) if name in provided else None
    build = provider and context.drivers[provider.type].image_builder(name, listener.say)
    if not build:
        fix = (
            nearest(name, provided) if provided and not provider else "only a cloud's machines boot from one"
        )
        raise UsageError(f"the pool has no group {name} that boots from an image", fix[0].upper() + fix[1:])
    return build


def build_image(context: Context, builder: ImageBuilder) -> list[str]:
    """Returns the images' names."""
    context.state.create()
    projects.enter(context.pool, context.state)
    return builder.run()


def quotas(context: Context) -> list[QuotaReport]:
    """One for each provider that a quota applies to."""
    drivers = ((name, context.drivers[table.type]) for name, table in context.pool.providers.items())
    reports = [report for name, driver in drivers if (report := driver.quota_report(name))]
    if not reports:
        raise UsageError(
            f"no group of pool {context.pool.name} is in a cloud, so no quota applies",
            "`roost plan` shows what limits it.",
        )
    return reports


def prices(context: Context, refresh: bool = False) -> PriceReport:
    """Of every provider together."""
    whole = PriceReport([])
    for name, table in context.pool.providers.items():
        part = context.drivers[table.type].price_report(name, refresh)
        whole.offerings.extend(part.offerings)
        whole.fixed.extend(part.fixed)
        whole.troubles.extend(part.troubles)
    if not whole.offerings and not whole.fixed:
        raise UsageError(f"pool {context.pool.name} buys no machines, so it has no prices")
    return whole
