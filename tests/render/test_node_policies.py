"""The keys for sharing nodes: what is refused, and what reaches each kind of node."""

import base64
import subprocess
from importlib import resources

import pytest

from roost.errors import PoolFileError
from roost.providers import kinds
from roost.render.bundle import bundle
from roost.render.settings import Wiring, settings

WIRING = Wiring("0123abcd", ("head",))
HEAD = """
schema = 1
name = "test"
filesystems.shared = ["/home"]
scheduling.accounting_groups = { open.share = 1, bio = { share = 1, users = ["ann"] } }
providers.hpc.type = "slurm"
providers.cloud = { type = "gce", project = "test-project" }
groups.head = { roles = ["manager", "submit"], hosts = ["head"] }
[groups.lab]
"""
LISTED = 'roles = ["execute"]\nhosts = ["n1"]\n'
ELASTIC = 'roles = ["execute"]\nsize.max = 1\n'
SLURM = ELASTIC + 'provider = "hpc"\nmachines = [{ type = "a", cpus = 1, memory = "1GiB" }]\n'
CLOUD = ELASTIC + 'provider = "cloud"\nmachines = [{ type = "n2-standard-4" }]\n'


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (LISTED + 'owners = ["ann", "Open"]', r"owners\[1\]: anyone may use the accounting group open"),
        (LISTED + 'guest_grace = "1h"', "no effect without `owners`"),
        (LISTED + 'scratch = "/home/scratch"', "which all hosts share"),
        (LISTED + 'scratch = "/"', "write a whole path"),
        (LISTED + 'scratch = "/scratch/../home"', "write a whole path"),
        (LISTED + 'health_check = "absent.sh"', "there is no file"),
        (LISTED + 'health_check = "blank.sh"', "blank.sh is empty"),
        ('roles = ["submit"]\nhosts = ["n1"]\ngpu_jobs_only = true', "the role `execute`"),
        (SLURM + "gpu_jobs_only = true", "give each its `gpus`"),
        (SLURM + 'scratch = "/a"\nslurm.scratch = "/b"', "keep one"),
    ],
)
def test_a_policy_that_could_not_bind_is_refused(tmp_path, group, message):
    (tmp_path / "blank.sh").write_text("\n")
    with pytest.raises(PoolFileError, match=message):
        kinds.parse(HEAD + group, tmp_path / "pool.toml")


def test_a_cloud_node_gets_its_scratch_space_and_its_check_whatever_start_the_site_gives(tmp_path):
    (tmp_path / "check.sh").write_text("test -d /data")
    more = (
        'gce.zones = ["us-east1-b"]\nscratch = "/mnt/ssd/"\nhealth_check = "check.sh"\nknobs.START = "true"'
    )
    pool = kinds.parse(HEAD + CLOUD + more, tmp_path / "pool.toml")
    part = bundle(pool, "lab", WIRING).part
    assert [directory.path for directory in part.directories] == ["/mnt/ssd/roost-execute"]
    assert "EXECUTE = /mnt/ssd/roost-execute\n" in part.files[0].content
    assert base64.b64encode(b"test -d /data").decode() in part.files[0].content
    assert "RoostFailsChecks" in [k.value for k in settings(pool, "lab", WIRING) if k.name == "START"][-1]


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("echo fine", ""),
        ("exit 3", "its check failed: it exited with status 3"),
        ("echo first; printf '\"a\"\\t\\\\ \\377é\\n\\n' >&2; false", "its check failed: 'a' / é"),
        ("#!/usr/bin/env bash\n[[ -e /absent ]] || { echo bash; exit 1; }", "its check failed: bash"),
        ("sleep 9 &", ""),
    ],
)
def test_whatever_a_check_prints_becomes_one_string(tmp_path, script, verdict):
    runner = resources.files("roost.render") / "node_check.sh"
    arguments = ["Verdict", "check", "60", base64.b64encode(script.encode())]
    said = subprocess.run(["sh", runner, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=8)
    assert said.stdout.splitlines()[0] == f'Verdict = "{verdict}"'
    assert not list(tmp_path.iterdir())
