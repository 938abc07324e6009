"""A local pool with gateways, and a remote client's ways of using it."""

import json
import os
import re
import subprocess
import textwrap

from roost.engine import account
from roost.grid.endpoints import endpoints
from roost.grid.local_trust import ISSUER, LocalTrust
from tests.grid.pki import VOMS, Authority
from tests.support.waiting import wait_until

ODD_SUBJECT = 'a.*b/"$(LOG)\\%%é'
TWO_LINES = "x\nSCITOKENS /.*/ root"
POOL = f"""
schema = 1
name = "grid"
tick = "1s"

[providers.here]
type = "local"

[groups.head]
roles = ["manager", "gateway"]
provider = "here"

[groups.second]
roles = ["gateway"]
provider = "here"

[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 1 }}
idle_timeout = "1h"
machines = [{{ type = "big", cpus = 12, memory = "64GiB", gpus = 1 }}]
benchmarks = {{ hepscore23_per_cpu = 15.0, hs06_per_cpu = 14.0 }}
knobs = {{ DETECTED_CPUS = 16, DETECTED_CORES = 16 }}

[grid]
site = "TOWER"
benchmarks = {{ hepscore23_per_cpu = 12.0 }}
gateway = {{ alias = "ce.example.org", authorities = ["pki/ca.pem"] }}
mappings = [
  {{ issuer = "{ISSUER}", subject = "pilot", user = "pilot001", vo = "physics" }},
  {{ issuer = "{ISSUER}", subject = {json.dumps(ODD_SUBJECT)}, user = "odd", vo = "odd.example.org" }},
  {{ issuer = "{ISSUER}", subject = {json.dumps(TWO_LINES)}, user = "odd", vo = "physics" }},
  {{ issuer = "{ISSUER}", subject = "banned", refuse = true }},
  {{ dn = "/DC=test/CN=Mallory", refuse = true }},
  {{ dn = "/DC=test/CN=Renée (a.b), x&y", user = "renee", vo = "odd.example.org" }},
  {{ fqan = "/biology/Role=pilot", user = "pilot002" }},
]

[[grid.routes]]
name = "multi-core"
vos = ["physics"]
cpus = {{ default = 8, max = 8 }}
gpus = {{ max = 0 }}
wall_time = {{ max = "2d" }}

[[grid.routes]]
name = "single"
cpus = {{ max = 1 }}
memory = {{ default = "1GiB", max = "4GiB" }}
groups = ["workers"]
{VOMS}
"""


class LocalSite:
    def __init__(self, pool, env=None):
        self.pool, self.authority = pool, Authority(pool.directory / "pki")
        self.authority.revoke()
        pool.roost("up", "--allow-undersized", env=env)
        self.trust = LocalTrust(pool.state)
        self.context = pool.context
        gateways = endpoints(self.context.pool, pool.state)
        self.gateway, self.second = gateways[0], gateways[-1]

    def token(self, **claims):
        return self.keep(self.trust.token(**{"sub": "pilot", "aud": str(self.gateway), **claims}))

    def keep(self, token):
        (file := self.pool.directory / "token").write_text(token + "\n")
        return file

    def probe(self, *options, gateway=None, env=None):
        done = self.pool.roost(
            "gateway", "test", gateway or self.gateway, *options, "--json", check=False, env=env
        )
        [result] = json.loads(done.stdout)["gateways"]
        assert done.returncode == (0 if result["ok"] else 1)
        return {stage["stage"]: stage for stage in result["stages"]}

    def client(self, tool, *arguments, token=None, proxy=None, stdin="", gateway=None, **more):
        """One of HTCondor's tools, set up as a remote user would have it."""
        settings = {
            "SEC_CLIENT_AUTHENTICATION_METHODS": "SSL" if proxy else "SCITOKENS",
            "AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR": bool(proxy),
            "AUTH_SSL_CLIENT_CAFILE": self.trust.authority,
            "SEC_KNOWN_HOSTS": self.pool.directory / "known_hosts",
            "LOG": self.pool.directory,
            "COLLECTOR_HOST": gateway or self.gateway,
            "NETWORK_HOSTNAME": "client.example.org",
            **more,
        }
        environment = {f"_CONDOR_{name}": str(value) for name, value in settings.items()}
        environment |= {"CONDOR_CONFIG": "ONLY_ENV", "BEARER_TOKEN_FILE": str(token or self.token())}
        environment |= {"X509_USER_PROXY": str(proxy)} if proxy else {}
        return subprocess.run(
            [*account.wrapper(), self.context.engine.program(tool), *map(str, arguments)],
            env={**environment, "PATH": os.environ["PATH"]},
            cwd=self.pool.directory,
            input=textwrap.dedent(stdin),
            capture_output=True,
            text=True,
            timeout=240,
        )

    def submit(self, lines="", seconds=3600, **options):
        job = f"executable = /bin/sleep\narguments = {seconds}\n{textwrap.dedent(lines)}\nqueue\n"
        done = self.client(
            "condor_submit", "-remote", "head-1@localhost", "-terse", "-", stdin=job, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return re.search(r"\d+\.\d+", done.stdout)[0]

    def queue(self, constraint="true"):
        """The pool's queue behind the first gateway."""
        return self.pool.ads("condor_q", "-allusers", "-constraint", constraint)

    def routed(self, job, status=None):
        wanted = f'RoutedFromJobId == "{job}"' + (f" && JobStatus == {status}" if status else "")
        return wait_until(lambda: self.queue(wanted), wanted, interval=1)[0]

    def hold_reason(self, job):
        query = (
            "-name",
            "head-1@localhost",
            job,
            "-af",
            "JobStatus == 5 && HoldReasonCode != 16 ? HoldReason : 0",
        )
        return wait_until(lambda: self.client("condor_q", *query).stdout.strip("0\n"), "a hold", interval=1)

    def remove_all(self):
        self.client("condor_rm", "-name", "head-1@localhost", "-all")
        wait_until(lambda: not self.queue(), "an empty queue", interval=1)
