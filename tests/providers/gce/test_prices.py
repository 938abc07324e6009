"""Looked-up prices, families of machine types, and the ranking of Spot offerings."""

import json
import math
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from roost.app.context import Context
from roost.app.simulate import offerings_of
from roost.cli.app import build
from roost.errors import PoolFileError, ProviderError
from roost.model.supply import InstanceState
from roost.providers.gce import preflight
from roost.providers.gce.catalog import Catalog as GceCatalog
from roost.providers.gce.prices.report import report as price_report
from roost.state import StateDir
from tests.standin import errors
from tests.standin.families.catalog import Catalog
from tests.standin.families.instances import Instances
from tests.standin.families.prices import Billing, SpotAdvice

N2 = '{ type = "n2-standard-4" }'
SPOT = 'purchase = "spot"'
EAST = ["us-east1-b"]
DISK = 50 * 0.146 / 730
N2_PRICE = 4 * 0.03 + 16 * 0.003
DAY = 86_400


def sold(site, **changes):
    return site.provider(**{"machines": N2, "zones": EAST, **changes}).offerings()


def pages_read(cloud):
    return sum(call.method.startswith("cloudbilling.") for call in cloud.calls)


@pytest.mark.parametrize(
    ("changes", "price"),
    [
        ({}, N2_PRICE + DISK),
        ({"gce": SPOT}, N2_PRICE / 4 + DISK),
        ({"zones": ["us-west1-a"]}, 1.25 * (N2_PRICE + DISK)),
        ({"gce": 'disk_type = "pd-standard"\ndisk = "100GiB"'}, N2_PRICE + 100 * 0.0365 / 730),
        ({"machines": '{ type = "c2-standard-4" }'}, 4 * 0.034 + 16 * 0.0034 + DISK),
        ({"machines": '{ type = "n4-highcpu-2" }'}, 2 * 0.031 + 2 * 0.0031 + DISK / 2),
        ({"machines": '{ type = "g2-standard-48" }'}, 48 * 0.025 + 192 * 0.0025 + 4 * 0.6 + DISK),
        (
            {
                "machines": '{ type = "n1-standard-4", gpus = 2 }',
                "gce": f'{SPOT}\naccelerator = "nvidia-tesla-t4"',
            },
            (4 * 0.032 + 16 * 0.0032 + 2 * 0.4) / 4 + DISK,
        ),
    ],
)
def test_a_price_is_the_sum_of_its_parts_and_of_no_look_alike(site, changes, price):
    [offering] = sold(site, **changes)
    assert offering.cost_per_hour == pytest.approx(price, abs=1e-6)


def test_typed_prices_win_and_alone_need_no_look_up(site, cloud):
    [typed] = sold(site, machines='{ type = "n2-standard-4", price = 0 }', gce=SPOT)
    assert (typed.cost_per_hour, typed.waste) == (0, 0)
    assert not [call for call in cloud.calls if "billing" in call.method or "advice" in call.method]
    mixed = sold(site, machines=f'{N2}, {{ type = "n2-standard-8", price = 9 }}')
    assert [each.cost_per_hour for each in mixed] == pytest.approx([N2_PRICE + DISK, 9])


def test_an_ambiguous_or_missing_price_is_unknown_with_its_cause(site, cloud):
    cloud[Billing].add("N2 Instance Core running in South Carolina", ["us-east1"], 0.05)
    cloud[Billing].add("N2 Instance Core running in Iowa", ["us-central1"], 0.03)
    zones = [*EAST, "us-central1-a"]
    east, central, missing, _ = sold(site, machines=f'{N2}, {{ type = "t2d-standard-4" }}', zones=zones)
    assert (east.cost_per_hour, missing.cost_per_hour) == (None, None)
    assert "ambiguous about n2 cores in us-east1" in east.why_unpriced
    assert "no price for t2d cores in us-east1" in missing.why_unpriced
    assert central.cost_per_hour == pytest.approx(N2_PRICE + DISK)


def test_with_no_catalog_machines_are_still_sold_and_get_their_price_later(site, cloud):
    cloud[Catalog].disabled_apis.add("cloudbilling")
    site.publish_tokens(machines=N2, zones=EAST)
    provider = site.provider(machines=N2, zones=EAST)
    [unpriced] = provider.offerings()
    assert unpriced.cost_per_hour is None and "cloudbilling" in unpriced.why_unpriced
    provider.launch(unpriced, ["cloud-a"])
    assert pages_read(cloud) == 1
    [finding] = [
        each
        for each in preflight.findings(site.pool(machines=N2, zones=EAST), "google", site.state, cloud.api())
        if each.id == "gce-price"
    ]
    assert "gcloud services enable cloudbilling" in finding.fix

    cloud[Catalog].disabled_apis.clear()
    cloud.advance(600)
    [priced] = provider.offerings()
    assert (priced.cost_per_hour, priced.config) == (pytest.approx(N2_PRICE + DISK), unpriced.config)


def test_prices_are_kept_and_refreshed_daily_a_page_a_tick(site, cloud):
    site.publish_tokens(machines=N2, zones=EAST)
    sold(site)
    pages = pages_read(cloud)
    cloud[Billing].withdraw("N2 Instance Core running in Americas")
    cloud[Billing].add("N2 Instance Core running in Americas", ["us-east1"], 0.04)
    provider = site.provider(machines=N2, zones=EAST)

    def tick():
        provider.maintain()
        return provider.offerings()[0].cost_per_hour

    old = tick()
    assert pages_read(cloud) == pages > 1
    cloud.advance(DAY)
    assert tick() == old
    cloud.fail("cloudbilling.*", errors.denied("skus.list", "skus"))
    with pytest.raises(ProviderError, match="could not be refreshed"):
        tick()
    assert tick() == old
    cloud.advance(600)
    assert [tick() for _ in range(pages)] == pytest.approx([old] * (pages - 1) + [old + 0.04])


def test_a_damaged_cache_is_looked_up_again(site):
    sold(site)
    (site.state.prices / "google/catalog.json").write_text('{"fetched": 1, "rates": [')
    assert sold(site)[0].cost_per_hour == pytest.approx(N2_PRICE + DISK)


def test_a_family_stands_for_its_predefined_types_and_a_named_type_wins(site, cloud):
    cloud[Catalog].not_sold.add(("us-east1-b", "e2-highmem-8"))
    offerings = sold(site, machines='{ type = "E2-*" }, { type = "e2-standard-4", price = 7 }')
    prices = {each.machine: each.cost_per_hour for each in offerings}
    assert len(prices) == len(offerings) == 26
    assert not prices.keys() & {"e2-micro", "e2-highmem-8"}
    assert (prices["e2-standard-4"], prices["e2-highcpu-2"]) == pytest.approx((7, 0.044 + DISK))
    assert {each.machine[:3] for each in sold(site, machines='{ type = "n2-*" }')} == {"n2-"}
    with pytest.raises(ProviderError, match=r"x9-\*, which is not sold"):
        sold(site, machines='{ type = "x9-*" }')


@pytest.mark.parametrize(
    ("machine", "problem"),
    [('type = "n2-*", price = 1', "price: differs among"), ('type = "n2*"', r"a family ends in -\*")],
)
def test_a_family_is_written_one_way(site, machine, problem):
    with pytest.raises(PoolFileError, match=problem):
        site.pool(machines=f"{{ {machine} }}")


def test_spot_is_ranked_by_googles_history_and_then_by_our_own(site, cloud):
    cloud[SpotAdvice].preempted = {"us-east1-b": 0.4, "us-east1-c": 0.05}
    spot = {"machines": N2, "zones": ["us-east1-b", "us-east1-c"], "gce": SPOT}
    provider = site.provider(**spot)
    risky, calm = provider.offerings()
    assert risky.cost_per_hour == calm.cost_per_hour
    assert (risky.waste, calm.waste) == pytest.approx((0.25, 0.05 / 1.95))

    provider.launch(calm, [f"cloud-n{n}" for n in range(10)])
    cloud.advance(120)
    for vm in cloud[Instances].vms.values():
        cloud[Instances].preempt(vm)
    provider.delete(provider.instances())
    assert {(each.state, each.halted) for each in provider.instances()} == {(InstanceState.DELETING, True)}
    risky, calm = sold(site, **spot)
    assert calm.cost_of_work > risky.cost_of_work
    cloud.advance(60 * DAY)
    risky, calm = sold(site, **spot)
    assert calm.cost_of_work < risky.cost_of_work


def test_a_running_vm_that_is_being_deleted_keeps_its_place(site, cloud):
    provider = site.provider()
    provider.launch(provider.offerings()[0], ["cloud-a"])
    cloud.advance(120)
    provider.delete(provider.instances())
    assert [(each.state, each.halted) for each in provider.instances()] == [(InstanceState.DELETING, False)]


def prices(site, *flags):
    done = CliRunner().invoke(build(lambda verb: verb == "prices"), ["prices", "-f", str(site.file), *flags])
    assert done.exit_code == 0, done.exception
    return done


def test_the_command_works_before_up_with_only_prices_zones_and_machine_types(site, cloud):
    site.pool(top='state_dir = "state"', machines=N2, zones=EAST, gce=SPOT)
    cloud[Billing].withdraw("Balanced PD")
    cloud.fail("compute.advice.*", errors.denied("compute.advice.capacityHistory", "p"), times=math.inf)
    [row] = json.loads(prices(site, "--json").stdout)["prices"]
    assert (row["group"], row["machine"], row["zone"]) == ("cloud", "n2-standard-4", "us-east1-b")
    assert (row["price"], row["source"]) == (pytest.approx(N2_PRICE / 4), "catalog")
    assert row["note"].startswith("without its disk")
    assert {call.method.rsplit(".", 2)[1] for call in cloud.calls} == {
        "zones",
        "machineTypes",
        "skus",
        "advice",
    }
    assert cloud.writes == []
    state = StateDir(site.directory / "state")
    assert not state.exists
    state.create()


def test_the_command_shows_the_last_figure_and_its_age_when_google_refuses(site, cloud):
    site.pool(machines=N2, zones=EAST)
    prices(site)
    cache = site.state.prices / "google/catalog.json"
    kept = json.loads(cache.read_text())
    cache.write_text(json.dumps({**kept, "fetched": kept["fetched"] - 3 * DAY - 60}))
    cloud[Catalog].disabled_apis.add("cloudbilling")
    done = prices(site)
    assert "0.1780" in done.stdout and "catalog, 3d old" in done.stdout
    assert "could not be refreshed" in done.stderr and "gcloud services enable" in done.stderr


def test_the_report_outlasts_an_outage_of_every_api(site, cloud):
    def report():
        api = cloud.api()
        return price_report(GceCatalog(api, site.pool(machines=N2, zones=EAST), "google", site.state), False)

    [before] = report().offerings
    cloud.advance(2 * DAY)
    cloud.fail("*", errors.unavailable(), times=math.inf)
    after = report()
    assert after.offerings[0].per_hour == before.per_hour
    assert after.offerings[0].age_s >= 2 * DAY and len(after.troubles) == 2


def test_a_simulation_says_which_prices_it_lacks(site):
    site.pool(machines='{ type = "n2-standard-4", cpus = 4, memory = "15GiB" }')
    said = []
    offerings_of(Context.open(site.file), SimpleNamespace(say=said.append))
    assert [line.partition(",")[0] for line in said] == ["cloud/n2-standard-4 has no price"]
