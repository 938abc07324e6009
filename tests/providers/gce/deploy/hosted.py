"""A pool file on the stand-in, whose VMs are test hosts."""

from tests.support.pools import roost

_TOP = """
schema = 1
name = "{name}"
tick = "2s"

[htcondor.knobs]
NEGOTIATOR_INTERVAL = 2
SCHEDD_INTERVAL = 5
UPDATE_INTERVAL = 5

[providers.google]
type = "gce"
project = "my-project"
endpoint = "{endpoint}"
"""


class HostedPool:
    def __init__(self, guests, directory, name, groups):
        self.guests, self.cloud, self.directory = guests, guests.cloud, directory
        (directory / "pool.toml").write_text(_TOP.format(name=name, endpoint=self.cloud.url) + groups)

    def roost(self, *arguments, check=True):
        return roost(*arguments, cwd=self.directory, env=self.guests.environment, check=check, timeout=900)
