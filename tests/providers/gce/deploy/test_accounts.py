"""Each elastic group has an account of its own, and its jobs have one that holds only their buckets."""

import os
import subprocess
import sys
from importlib.resources import files

import classad2 as classad
import pytest
from google.oauth2.credentials import Credentials

from roost.errors import ProviderError
from roost.providers.gce import naming
from roost.providers.gce.api import Api
from tests.standin.families.buckets import Buckets
from tests.standin.families.iam import Iam
from tests.standin.families.secrets import Secrets

PROJECT = "projects/my-project"
USER = "roles/iam.serviceAccountUser"
SECOND_GROUP = """
[groups.workers-large-memory]
roles = ["execute"]
provider = "google"
size = { max = 1 }
machines = [{ type = "n2-standard-4", price = 0.2 }]
gce = { zones = ["us-east1-b"] }
"""
BUCKETS = 'buckets = { "gs://Inputs/" = "read", results = "write" }'


def acting_as(cloud, email):
    return Api(cloud.project, cloud.url, Credentials(cloud[Iam].token(email)), cloud.clock)


def jobs_account(deployment):
    return naming.jobs_account(deployment.pool, "workers", deployment.state.pool_id)


def test_a_group_reads_its_own_token_and_no_other(cloud, deployment):
    deployment.edit(top=SECOND_GROUP).up()
    for group in deployment.pool.elastic_groups:
        account = naming.account(deployment.pool, group, deployment.state.pool_id)
        readable = [
            name
            for name in cloud[Secrets].items
            if "secretmanager.versions.access" in cloud[Iam].permissions(account, f"{PROJECT}/secrets/{name}")
        ]
        assert readable == [f"roost-{deployment.state.pool_id}-{group}"]
    deployment.site.down()
    assert cloud.leftovers() == []


def test_a_controller_that_may_not_act_as_the_group_starts_no_node(cloud, deployment):
    deployment.up()
    account = naming.account(deployment.pool, "workers", deployment.state.pool_id)
    del cloud[Iam].policies[f"{PROJECT}/serviceAccounts/{account}"]
    with pytest.raises(ProviderError, match="does not have access to service account"):
        deployment.launch("workers-a", api=acting_as(cloud, deployment.account("manager")))


def test_whoever_could_use_the_first_releases_shared_account_can_use_the_new_one(cloud, deployment):
    iam = cloud[Iam]
    deployment.state.create()
    mark, controller = naming.mark(deployment.state.pool_id), iam.seed_account("on-site")
    shared = iam.seed_account(f"roost-{deployment.state.pool_id}-worker")
    iam.accounts[shared]["description"] = mark
    binding = {"role": USER, "members": [f"serviceAccount:{controller}"]}
    iam.policies[f"{PROJECT}/serviceAccounts/{shared}"] = {"etag": "AA==", "bindings": [binding]}

    deployment.up()

    account = naming.account(deployment.pool, "workers", deployment.state.pool_id)
    assert iam.permissions(controller, f"{PROJECT}/serviceAccounts/{account}") == {
        "iam.serviceAccounts.actAs"
    }
    assert shared in iam.accounts and deployment.site.changes() == []
    deployment.site.down()
    assert shared not in iam.accounts


def test_jobs_have_the_buckets_in_the_file_as_it_is_now_and_nothing_else(cloud, deployment):
    iam = cloud[Iam]
    [missing] = deployment.edit(workers=BUCKETS).errors()
    assert "no bucket inputs" in missing.message
    cloud[Buckets].items |= {"inputs": {}, "results": {}}
    deployment.up()
    jobs, secret = jobs_account(deployment), f"{PROJECT}/secrets/{next(iter(cloud[Secrets].items))}"

    def writes():
        held = {name: iam.permissions(jobs, f"buckets/{name}") for name in cloud[Buckets].items}
        return {name: "storage.objects.create" in rights for name, rights in held.items() if rights}

    assert writes() == {"inputs": False, "results": True}
    assert iam.permissions(jobs, secret) == set() and deployment.site.changes() == []
    deployment.edit(workers='buckets = { results = "read" }').up()
    assert writes() == {"results": False}
    deployment.edit(workers="").site.down()
    assert cloud.leftovers() == []


def test_the_plugin_moves_files_whatever_their_names_and_says_why_it_cannot(cloud, deployment, tmp_path):
    name = 'run 1/caf\u00e9 "x" #?%.dat'
    cloud[Buckets].items |= {"inputs": {name: b"\0data"}, "results": {}, "private": {"key": b"secret"}}
    deployment.edit(workers=BUCKETS).up()
    (tmp_path / "access").write_text(f"{cloud.url}\n{cloud[Iam].token(jobs_account(deployment))}\n")
    local, asked, answered = tmp_path / 'a\\"\u00e9', tmp_path / "in", tmp_path / "out"

    def plugin(urls, *flags):
        asked.write_text(
            "".join(repr(classad.ClassAd({"Url": u, "LocalFileName": str(local)})) for u in urls)
        )
        program = files("roost.providers.gce") / "guest/gs_plugin.py"
        command = [sys.executable, "-I", program, "-infile", asked, "-outfile", answered, *flags]
        done = subprocess.run(command, env=os.environ | {"ROOST_STORAGE_FILE": str(tmp_path / "access")})
        ads = [classad.ClassAd(line) for line in answered.read_text().splitlines()]
        assert [ad["TransferUrl"] for ad in ads] == urls
        return done.returncode, [ad.get("TransferError") for ad in ads]

    assert plugin([f"gs://inputs/{name}"]) == (0, [None])
    status, (denied, absent) = plugin(["gs://private/key", "gs://inputs/typo"])
    assert status == 1 and "gce.buckets" in denied and "404" in absent
    status, (written, read_only) = plugin([f"gs://results/{name}", "gs://inputs/new"], "-upload")
    assert status == 1 and written is None and "403" in read_only
    assert cloud[Buckets].items["results"] == {name: b"\0data"}
