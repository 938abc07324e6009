"""A pool file on the stand-in, whose VMs are test hosts."""

from tests.support.pools import roost

_TOP = """
schema = 1
name = "{name}"

[providers.google]
type = "gce"
project = "my-project"
"""
_PROVIDER = "[providers.google]\n"
_HURRY = """tick = "2s"

[htcondor.knobs]
NEGOTIATOR_INTERVAL = 2
SCHEDD_INTERVAL = 5
UPDATE_INTERVAL = 5

"""


class HostedPool:
    def __init__(self, guests, directory, name, groups):
        self.guests, self.cloud, self.directory = guests, guests.cloud, directory
        self.write(_TOP.format(name=name) + groups)

    def write(self, text):
        """A whole pool file, pointed at the stand-in, and with short intervals."""
        assert _PROVIDER in text
        text = text.replace(_PROVIDER, f'{_HURRY}{_PROVIDER}endpoint = "{self.cloud.url}"\n')
        (self.directory / "pool.toml").write_text(text)

    def roost(self, *arguments, check=True):
        return roost(*arguments, cwd=self.directory, env=self.guests.environment, check=check, timeout=900)
