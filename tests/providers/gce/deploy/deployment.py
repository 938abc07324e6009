"""A pool file on the stand-in, whose VMs are only records."""

from dataclasses import dataclass, field
from pathlib import Path

from roost.model.finding import Severity
from roost.providers import kinds
from roost.providers.gce import naming
from roost.providers.gce.deploy import Cloud
from roost.providers.gce.provider import ComputeEngine
from roost.state import StateDir
from roost.state.tokens import Issuer
from tests.standin import StandIn
from tests.standin.families.instances import Instances

_TOP = """
schema = 1
name = "burst"
{top}
[providers.google]
type = "gce"
project = "{project}"
endpoint = "{endpoint}"

[groups.workers]
roles = ["execute"]
provider = "google"
size = {{ max = {most} }}
machines = [{machines}]
[groups.workers.gce]
zones = {zones}
{everywhere}
{workers}
"""
IN_CLOUD = """
[groups.manager]
roles = ["manager"]
provider = "google"
[groups.manager.gce]
zones = ["us-east1-b"]
{everywhere}
{manager}

[groups.submit]
roles = ["submit"]
provider = "google"
{submit_group}
[groups.submit.gce]
zones = {submit_zones}
{everywhere}
{submit}
"""
ON_SITE = """
[groups.head]
roles = ["manager", "submit"]
hosts = ["cm.example.org"]
"""
_DEFAULTS = dict.fromkeys(("top", "everywhere", "workers", "manager", "submit", "submit_group"), "") | {
    "heads": IN_CLOUD,
    "project": "my-project",
    "most": 10,
    "machines": '{ type = "n2-standard-16", price = 0.2 }',
    "zones": ["us-east1-b", "us-central1-a"],
    "submit_zones": ["us-east1-b"],
}


@dataclass
class Deployment:
    cloud: StandIn
    directory: Path
    settings: dict = field(default_factory=dict)
    said: list[str] = field(default_factory=list)

    @property
    def state(self):
        return StateDir(self.directory / ".roost")

    @property
    def pool(self):
        return kinds.load(self.write())

    @property
    def site(self):
        """A new one each time, as for each command."""
        return Cloud(self.pool, self.state, self.said.append, self.connect)

    def connect(self, provider):
        api = self.cloud.api()
        api.project = provider.project
        return api

    def edit(self, **settings):
        self.settings |= settings
        return self

    def write(self):
        values = _DEFAULTS | {"endpoint": self.cloud.url} | self.settings
        self.directory.mkdir(exist_ok=True)
        file = self.directory / "pool.toml"
        file.write_text((_TOP + values["heads"]).format(**values))
        return file

    def errors(self):
        return [finding for finding in self.site.check() if finding.severity is Severity.ERROR]

    def up(self):
        self.state.create()
        Issuer(self.state, self.pool.domain).create_key()
        targets = self.site.up()
        self.cloud.advance(60)
        return targets

    def provider(self, api=None):
        return ComputeEngine(api or self.cloud.api(), self.pool, "google", self.state)

    def launch(self, *node_ids, api=None):
        provider = self.provider(api)
        provider.launch(provider.offerings()[0], node_ids)
        for _ in range(4):
            self.cloud.advance(30)
            provider.maintain()
            provider.instances()
        return provider

    def vm(self, start):
        """The one VM of this pool whose name starts so."""
        [vm] = [
            vm
            for vm in self.cloud[Instances].vms.values()
            if vm.name.startswith(start) and vm.properties["labels"].get("roost-pool") == self.state.pool_id
        ]
        return vm

    def account(self, role):
        if role == "worker":
            return naming.account(self.pool, "workers", self.state.pool_id)
        return f"roost-{self.state.pool_id}-{role}@my-project.iam.gserviceaccount.com"
