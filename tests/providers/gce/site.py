"""A pool on the stand-in, as `roost up` would leave it, with nodes that are only records."""

from dataclasses import dataclass
from pathlib import Path

from roost.providers import kinds
from roost.providers.gce.provider import ComputeEngine
from roost.providers.gce.secrets import WorkerTokens
from roost.state import StateDir
from roost.state.tokens import Issuer
from tests.standin import StandIn

POOL = """
schema = 1
name = "tower"
{top}
[providers.google]
type = "gce"
project = "{project}"
endpoint = "{endpoint}"

[groups.head]
roles = ["manager", "submit"]
hosts = ["cm.example.org"]

[groups.{group}]
roles = ["execute"]
provider = "google"
size = {size}
machines = [{machines}]

[groups.{group}.gce]
zones = {zones}
{network}
{gce}
"""
DEFAULTS = {
    "top": "",
    "project": "my-project",
    "group": "cloud",
    "size": "{ max = 100 }",
    "machines": '{ type = "n2-standard-16", price = 0.2 }',
    "zones": ["us-east1-b", "us-central1-a"],
    "network": 'network = "default"',
    "gce": "",
}


@dataclass
class Site:
    cloud: StandIn
    directory: Path

    def __post_init__(self):
        self.file = self.directory / "pool.toml"
        self.state = StateDir(self.directory / ".roost")
        self.state.create()

    def pool(self, **changes):
        self.file.write_text(POOL.format(**{**DEFAULTS, "endpoint": self.cloud.url, **changes}))
        return kinds.load(self.file)

    def provider(self, name="google", api=None, **changes):
        """A new one each time, as after a restart."""
        pool = self.pool(**changes)
        api = api or self.cloud.api()
        api.project = pool.providers[name].project
        return ComputeEngine(api, pool, name, self.state)

    def publish_tokens(self, **changes):
        pool = self.pool(**changes)
        Issuer(self.state, pool.domain).create_key()
        tokens = WorkerTokens(self.cloud.api(), pool, "google", self.state)
        for group in pool.elastic_groups:
            tokens.create(group)
        tokens.maintain()
        self.cloud.writes.clear()
