"""`report glue2`: a grid site's description."""

from datetime import UTC, datetime

from roost.app.context import Context
from roost.condor.bindings import Bindings
from roost.errors import PoolFileError
from roost.grid import grid_census
from roost.grid.endpoints import endpoints
from roost.grid.glue2 import PublishedGateway, PublishedSite


def glue2(context: Context) -> PublishedSite:
    """The live pool, its gateways and each VO's share."""
    pool = context.pool
    if pool.grid is None or not pool.with_role("gateway"):
        raise PoolFileError(
            f"{context.file}: there is no gateway to publish", "Add [grid] and the role `gateway`."
        )
    with Bindings(context.client) as bindings:
        census = bindings.call(grid_census.take, list(pool.with_role("gateway")), timeout=240)
    gateways = [PublishedGateway(e.node, e.host, e.port, e.trouble()) for e in endpoints(pool, context.state)]
    return PublishedSite(pool.name, pool.grid, gateways, census, datetime.now(UTC))
