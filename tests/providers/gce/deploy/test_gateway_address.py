"""Where a gateway on Compute Engine is found."""

from roost.grid.endpoints import endpoints
from tests.providers.gce.deploy.deployment import IN_CLOUD

GRID = """
[grid]
site = "EXAMPLE"
benchmarks = { hepscore23_per_cpu = 15.0 }
mappings = [{ issuer = "https://issuer.example.org", subject = "pilot", user = "pilot", vo = "physics" }]
"""


def test_a_gateway_vm_has_an_endpoint(deployment):
    deployment.edit(top=GRID, heads=IN_CLOUD.replace('["submit"]', '["gateway"]')).up()

    (endpoint,) = endpoints(deployment.pool, deployment.state)

    assert str(endpoint) == f"{deployment.vm('submit').name}.us-east1-b.c.my-project.internal:9619"
