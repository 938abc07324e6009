"""What a site publishes in GLUE2, and what is rendered for its BDII."""

import io
import subprocess
from collections import Counter

import pytest
from ldif import LDIFParser

from roost.grid import glue2
from roost.grid.grid_census import Census, MachineClass, VoLoad
from roost.render.grid import bdii
from tests.grid.test_site import EXAMPLE, NOW, pool

GATEWAYS = [glue2.PublishedGateway(name, f"{name}.example.org", 9619, "") for name in ("ce1", "ce2")]
NODE = MachineClass("X86_64", "LINUX", "Debian", 13, 12, 1024, ())
CENSUS = Census(Counter({NODE: 2}), 0, "25.0.1", {})
NO_BDII = EXAMPLE.replace("bdii = true", "")


def ldif(census=CENSUS, text=EXAMPLE, gateways=GATEWAYS):
    return glue2.PublishedSite("grid", pool(text=text).grid, gateways, census, NOW).ldif()


def by_dn(text):
    return dict(LDIFParser(io.BytesIO(text.encode())).parse())


def described(*arguments, **options):
    entries = by_dn(ldif(*arguments, **options))
    return {dn.partition(",")[0].partition("=")[2]: entry for dn, entry in entries.items()}


@pytest.mark.parametrize(("host", "port"), [("ce1.example.org", 9619), ("ce1.example.org", 9), ("ce1", 9619)])
def test_a_share_leads_to_an_endpoint_whose_id_gives_dirac_the_host_and_the_kind(host, port):
    entries = described(gateways=[glue2.PublishedGateway(host, host, port, "")])

    [endpoint] = entries[f"EXAMPLE-SITE_grid_{host}_{port}_physics"]["GLUE2ShareEndpointForeignKey"]
    assert entries[endpoint]["GLUE2EndpointURL"] == [f"condor://{host}:{port}"]
    assert endpoint.split("_")[0] == host and endpoint.rsplit(".", 1)[1].lower().endswith("htcondorce")


def test_a_share_states_the_limits_that_dirac_would_otherwise_guess():
    text = EXAMPLE.replace("cpus = { max = 1 }", 'wall_time = { max = "5d" }')

    share = described(text=text)["EXAMPLE-SITE_grid_ce1.example.org_9619_biology"]

    limits = [share[f"GLUE2ComputingShareMax{key}"] for key in ("CPUTime", "SlotsPerJob", "RunningJobs")]
    assert limits == [["432000"], ["12"], ["10000"]]


def test_our_own_bdii_has_all_under_the_sites_domain_with_parents_first():
    seen = ["o=glue"]
    for dn in by_dn(ldif()):
        assert dn.endswith("GLUE2DomainID=EXAMPLE-SITE,o=glue") and dn.partition(",")[2] in seen
        seen.append(dn)


def test_a_site_bdii_elsewhere_finds_the_same_resources_whoever_runs_the_gateways_bdii(tmp_path):
    def provided(text):
        (tmp_path / "site.ldif").write_text(ldif(text=text))
        [provider] = (file for file in bdii.part(pool(text=text).grid).files if "provider" in file.path)
        script = provider.content.replace("/run/roost-glue2", str(tmp_path))
        return by_dn(subprocess.check_output(["sh", "-c", script], text=True))

    resources = provided(NO_BDII)

    assert all(dn.endswith(",GLUE2GroupID=resource,o=glue") for dn in resources)
    assert provided(EXAMPLE) == by_dn(ldif()) | resources


def test_no_bdii_is_installed_and_no_port_opened_unless_it_is_asked_for():
    asked, unasked = (bdii.part(pool(text=text).grid) for text in (EXAMPLE, NO_BDII))

    assert asked.ports == (2170,) and "bdii" in asked.packages
    assert unasked.ports == unasked.packages == ()


def test_a_queue_that_does_not_answer_is_published_as_unknown_not_empty():
    entries = described(Census(Counter(), 0, "25.0.1", {"ce1": Counter({VoLoad("physics", 2, 8): 3})}))

    assert entries["EXAMPLE-SITE_grid_ce1.example.org_9619_physics"]["GLUE2ComputingShareUsedSlots"] == ["24"]
    assert entries["ce2.example.org_HTCondorCE"]["GLUE2EndpointHealthState"] == ["critical"]
    assert "GLUE2ComputingShareTotalJobs" not in entries["EXAMPLE-SITE_grid_ce2.example.org_9619_physics"]
    assert "GLUE2ComputingServiceTotalJobs" not in entries["EXAMPLE-SITE_grid"]


def test_what_a_node_advertises_stays_text_in_ldif_and_each_kind_has_its_own_benchmark():
    odd = NODE._replace(system_name="x\n\ndn: o=glue")
    fast = odd._replace(scores=(("hepscore23", 20.0),))

    entries = described(Census(Counter({odd: 2, fast: 1}), 0, "25.0.1", {})).values()

    assert {name for e in entries for name in e.get("GLUE2ExecutionEnvironmentOSName", ())} == {
        r"x\x0A\x0Adn: o=glue"
    }
    assert sorted(value for e in entries for value in e.get("GLUE2BenchmarkValue", ())) == ["15.0", "20.0"]
