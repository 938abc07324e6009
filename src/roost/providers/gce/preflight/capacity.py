"""Whether quotas and subnets hold what the pool file allows."""

import ipaddress
import math
from collections import defaultdict
from collections.abc import Iterator

from roost.model.finding import Finding, Rule, Severity
from roost.providers.gce import failures, headroom, quotas
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.headroom import Gauge, Headroom, Reach
from roost.providers.gce.quotas import Meter
from roost.units import counted

EXHAUSTED = Rule("gce-quota-exhausted", Severity.ERROR, "Quota does not cover what the pool must have.")
SHORT = Rule("gce-quota", Severity.WARNING, "Quota stops a group short of its maximum.")
SMALL_SUBNET = Rule("gce-subnet-size", Severity.WARNING, "A subnet stops a group short of its maximum.")
SHARED = Rule("gce-quota-shared", Severity.NOTE, "Groups that share a quota cannot all be full at once.")
UNKNOWN = Rule("gce-quota-unknown", Severity.NOTE, "Google does not report a quota that the pool draws on.")


def quotas_suffice(catalog: Catalog) -> Iterator[Finding]:
    measured = headroom.measure(catalog)
    ask = f"at {failures.quota_page(catalog.api.project)}"
    for gauge in measured.gauges.values():
        if gauge.room < 0:
            yield EXHAUSTED(
                f"Fixed machines need {gauge.planned:,.0f} of {_name(gauge.meter)}; {_state(gauge)}.",
                f"Ask for a limit of at least {(gauge.used or 0) + gauge.planned:,.0f} {ask}.",
            )
    for reach in measured.reaches:
        if reach.binding:
            yield _shortfall(catalog, measured, reach)
    yield from _shared(catalog, measured)
    # A project that lacks a project-wide quota has no such limit, and roost's own subnets come later.
    unknown = [
        _name(meter)
        for meter, gauge in measured.gauges.items()
        if gauge.limit is None and meter.region != quotas.GLOBAL and not _is_subnet(meter)
    ]
    if unknown:
        yield UNKNOWN(
            f"Google does not report {', '.join(unknown)}; only a failed launch will show the limit.",
            f"Look the limits up {ask}. For those by family, enable cloudquotas.googleapis.com.",
        )


def _shortfall(catalog: Catalog, measured: Headroom, reach: Reach) -> Finding:
    gauges = [measured.gauges[meter] for meter in reach.binding]
    causes = "; ".join(f"{_name(gauge.meter)}: {_state(gauge)}" for gauge in gauges)
    message = (
        f"Group {reach.group} has room for {reach.nodes:,} of its {counted(reach.wanted, 'node')} "
        f"as {reach.machine} ({causes})."
    )
    needs = _needs(measured, reach)
    steps = [_widen(catalog, meter, limit) for meter, limit in needs.items() if _is_subnet(meter)]
    rule = SMALL_SUBNET
    if raises := [
        f"{_name(meter)} to {limit:,.0f}" for meter, limit in needs.items() if not _is_subnet(meter)
    ]:
        steps.insert(0, f"Raise {' and '.join(raises)} at {failures.quota_page(catalog.api.project)}")
        rule = SHORT
    altogether = sum(other.nodes for other in measured.reaches if other.group == reach.group)
    if altogether < max(1, min(catalog.groups[reach.group].bounds.min, reach.wanted)):
        rule = EXHAUSTED
    other_ways = f"Or add a zone in another region, or lower `groups.{reach.group}.size`."
    return rule(message, "\n".join([*steps, other_ways]))


def _needs(measured: Headroom, reach: Reach) -> dict[Meter, float]:
    """Every limit that has to rise, and to what, for the group's first region to take all that is missing.

    All at once, because Google takes days over a request, and the next quota hides behind the first.
    """
    first, *others = (fit for fit in reach.fits if fit.region != quotas.GLOBAL)
    elsewhere = sum(reach.wanted if fit.nodes is None else fit.nodes for fit in others)
    nodes = {first.region: reach.wanted - elsewhere, quotas.GLOBAL: reach.wanted}
    needs = {}
    for meter, amount in reach.draws.items():
        gauge, taken = measured.gauges[meter], nodes.get(meter.region, 0) * amount
        if taken > max(gauge.room, 0):
            needs[meter] = (gauge.used or 0) - gauge.ours + gauge.planned + taken
    return needs


def _widen(catalog: Catalog, meter: Meter, addresses: float) -> str:
    subnet = catalog.subnets[meter]
    assert isinstance(subnet, dict)
    length = ipaddress.IPV4LENGTH - math.ceil(math.log2(addresses + quotas.RESERVED_ADDRESSES))
    project = subnet["selfLink"].partition("/projects/")[2].partition("/")[0]
    return (
        f"Run `gcloud compute networks subnets expand-ip-range {subnet['name']} --project {project} "
        f"--region {meter.region} --prefix-length {length}`"
    )


def _shared(catalog: Catalog, measured: Headroom) -> Iterator[Finding]:
    """Counts only what a group cannot avoid: a quota that it draws on with every machine, in every zone."""
    unavoidable: dict[Meter, dict[str, float]] = defaultdict(dict)
    for group in dict.fromkeys(reach.group for reach in measured.reaches):
        reaches = [reach for reach in measured.reaches if reach.group == group]
        regions = {fit.region for reach in reaches for fit in reach.fits} - {quotas.GLOBAL}
        for meter in reaches[0].draws:
            if meter.region == quotas.GLOBAL or regions == {meter.region}:
                unavoidable[meter][group] = min(reach.nodes * reach.draws.get(meter, 0) for reach in reaches)
    for meter, needs in unavoidable.items():
        gauge, total = measured.gauges[meter], sum(needs.values())
        if "CPUS" in meter.metric and catalog.pool.limits.max_cpus is not None:
            total = min(total, catalog.pool.limits.max_cpus)
        if total > max(gauge.room, 0):
            groups = " and ".join(group for group, need in needs.items() if need)
            yield SHARED(
                f"Groups {groups} together need {total:,.0f} of {_name(meter)}; {_state(gauge)}.",
                "Raise it if they must be full at the same time; otherwise the first to grow gets it.",
            )


def _is_subnet(meter: Meter) -> bool:
    return meter.metric.startswith(quotas.SUBNET)


def _name(meter: Meter) -> str:
    what = f"subnet {meter.metric.partition(':')[2]}" if _is_subnet(meter) else meter.metric
    return what if meter.region == quotas.GLOBAL else f"{what} in {meter.region}"


def _state(gauge: Gauge) -> str:
    others = (gauge.used or 0) - gauge.ours
    return f"the limit is {gauge.limit:,.0f}" + (
        f", and {others:,.0f} are in other use" if others > 0 else ""
    )
