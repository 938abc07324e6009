"""What each example pool renders, proposes, plans and asks of Google, through the command line alone."""

import hashlib
import json
import os
import re
from importlib import resources
from pathlib import Path

import pytest

from tests.standin import StandIn
from tests.support.golden import assert_as_reviewed
from tests.support.pools import LocalPool, roost

HERE = Path(__file__).parent
SHIPPED = resources.files("roost.poolfile") / "examples"
EXAMPLES = {name: (SHIPPED / f"{name}.toml").read_text() for name in ("campus", "gce", "grid", "local")}
EXAMPLES["demo"] = (HERE.parents[1] / "examples/pool.toml").read_text()
POOL_ID = "0123abcd"
# Every host is new and has 8 cores, but for one, which is off.
SSH = """#!/bin/sh
cat >/dev/null
case "$*" in
*node08*) echo "ssh: connect to host node08.example.org port 22: No route to host" >&2; exit 255 ;;
*" plan "*) printf 'size: 8 32768\\nchange: install HTCondor\\n' ;;
esac
"""
JOBS = """
executable = /bin/true
request_memory = 512
queue request_cpus in (1 1 1 1 1 1 2 2 4 64)
"""


@pytest.fixture
def cloud():
    with StandIn() as cloud:
        yield cloud


class Example(LocalPool):
    """An example's file, with a known id, and with nothing to reach but the stand-in."""

    def __init__(self, directory, text, cloud):
        super().__init__(directory)
        self.cloud = cloud
        self.file.write_text(text.replace('type = "gce"', f'type = "gce"\nendpoint = "{cloud.url}"'))
        self.state.root.mkdir()
        (self.state.root / "pool.json").write_text(json.dumps({"format": 1, "id": POOL_ID}))
        (directory / "bin").mkdir()
        for name, script in {"ssh": SSH, "gcloud": "#!/bin/sh\nexit 1\n"}.items():
            (directory / "bin" / name).write_text(script)
            (directory / "bin" / name).chmod(0o755)

    def transcript(self, *arguments):
        environment = {"PATH": f"{self.directory / 'bin'}:{os.environ['PATH']}"}
        done = roost(*arguments, cwd=self.directory, env=environment, check=False)
        said = (
            f"$ roost {' '.join(arguments)}\n{done.stdout}-- stderr\n{done.stderr}-- exit {done.returncode}\n"
        )
        return self.steady(said)

    def steady(self, text):
        """Without what differs from one run to the next."""
        text = text.replace(self.cloud.url, "STAND-IN").replace(str(self.directory), "HERE")
        return re.sub(r"controller_[0-9a-f]{6}", "controller_RANDOM", text)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def described(example, path):
    """Settings and manifests in full, and other files by their digest. roost's own build is only named."""
    if "opt/roost" in str(path) or path.name in ("roost-controller.service", "roost-host"):
        return ""
    text = example.steady(path.read_text())
    if path.suffix != ".conf" and path.name != "manifest":
        return f"{digest(text)}\n"
    return "".join(f"{line}\n" for line in text.splitlines() if line and not line.startswith("#"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_rendered_files(name, tmp_path, cloud):
    example, out = Example(tmp_path, EXAMPLES[name], cloud), tmp_path / "out"
    example.roost("render", "--out", out)
    files = sorted(path for path in out.rglob("*") if path.is_file())
    text = "".join(f"==> {path.relative_to(out)}\n{described(example, path)}" for path in files)
    assert_as_reviewed(text, HERE / f"expected/{name}-rendered.txt")


@pytest.mark.parametrize("name", EXAMPLES)
def test_dry_runs(name, tmp_path, cloud):
    example = Example(tmp_path, EXAMPLES[name], cloud)
    text = example.transcript("up", "--dry-run") + example.transcript("down", "--dry-run")
    assert_as_reviewed(text, HERE / f"expected/{name}-dry-run.txt")
    assert cloud.writes == []


def test_requests_to_google(tmp_path, cloud):
    example = Example(tmp_path, EXAMPLES["gce"], cloud)
    bodies = {}  # Noted as they arrive, since the stand-in goes on to change what it keeps of them.
    cloud.guards.append(lambda call: bodies.update({id(call): json.dumps(call.body, sort_keys=True)}))
    text = example.transcript("up", "--yes", "--no-controller") + example.transcript("quota")
    provider = example.context.providers["google"]
    provider.launch(provider.offerings()[0], ["workers-a", "workers-b"])
    text += example.transcript("down", "--yes", "--force")

    for call in cloud.writes:
        # Scripts hold a new key or the stand-in's port, and templates and groups are named after them.
        body = re.sub(r'("(?:data|dataCrc32c|etag|value)": )"(?:[^"\\]|\\.)*"', r'\1"..."', bodies[id(call)])
        text += example.steady(f"{call.method} {call.path} {body}\n")
    text = re.sub(rf"(roost-{POOL_ID}-workers-)[0-9a-f-]+\b|(config\W+)[0-9a-f]{{12}}\b", r"\1\2DIGEST", text)
    assert_as_reviewed(text, HERE / "expected/gce-requests.txt")


def planned(pool):
    plan = pool.json("plan")
    del plan["seconds"]
    return json.dumps(plan, indent=2) + "\n"


def test_plans(pools, tmp_path, cloud):
    """The examples with elastic groups, each over the same real queue."""
    demo = pools.up(EXAMPLES["demo"], controller=False)
    demo.submit(JOBS)
    assert_as_reviewed(planned(demo), HERE / "expected/demo-plan.json")

    manager = (demo.state.root / "collectors").read_text().strip()
    token = demo.state.secrets / "client/user"
    for name in ("gce", "local"):
        workers = re.sub(
            r"\[(jobs|groups\.(head|manager|submit))\].*?\n\n", "", EXAMPLES[name], flags=re.DOTALL
        )
        workers += f'\n[htcondor]\ncollectors = ["{manager}"]\ntoken_file = "{token}"\n'
        (tmp_path / name).mkdir()
        example = Example(tmp_path / name, workers + f'worker_token_file = "{token}"\n', cloud)
        assert_as_reviewed(planned(example), HERE / f"expected/{name}-plan.json")
