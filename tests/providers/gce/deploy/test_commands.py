"""The guide's commands, as a user types them."""

import json
import re
import shutil

from tests.standin.errors import HttpError
from tests.support.pools import pool_text, roost


def test_the_example_needs_only_a_project_and_its_dry_run_writes_nothing(cloud, deployment, tmp_path):
    roost("init", "--example", "gce", cwd=tmp_path)
    file = tmp_path / "pool.toml"
    file.write_text(file.read_text().replace('type = "gce"', f'type = "gce"\nendpoint = "{cloud.url}"'))

    done = roost("up", "--dry-run", cwd=tmp_path)

    assert "create a VM for group manager: e2-standard-2" in done.stdout
    assert "warning" not in done.stderr
    assert cloud.writes == [] and not (tmp_path / ".roost").exists()


def test_a_pool_whose_state_was_lost_can_be_taken_down_by_its_id(cloud, deployment):
    deployment.up()
    deployment.launch("workers-a")
    pool_id = deployment.vm("manager").properties["labels"]["roost-pool"]
    shutil.rmtree(deployment.state.root)
    deployment.state.root.mkdir()
    (deployment.state.root / "pool.json").write_text(json.dumps({"format": 1, "id": pool_id}))
    cloud.pace = 0  # The command runs on the wall clock.

    roost("down", "--force", "--yes", cwd=deployment.directory)

    assert cloud.leftovers() == []


def test_a_project_is_remembered_from_a_failed_up_until_down(cloud, deployment):
    cloud.pace = 0
    deployment.write()
    cloud.fail("*serviceAccounts.create", HttpError(412, "conditionNotMet", "A policy forbids it"))
    file = deployment.directory / "pool.toml"
    assert "forbids" in roost("up", "--yes", cwd=file.parent, check=False).stderr
    in_the_cloud = file.read_text()
    here = re.sub('name = ".*"', f'name = "{deployment.pool.name}"', pool_text())

    file.write_text(here)
    for verb in ("up", "down"):
        done = roost(verb, "--dry-run", cwd=file.parent, check=False)
        assert (done.returncode, "which its file no longer names" in done.stderr) == (2, True)

    file.write_text(in_the_cloud)
    roost("down", "--yes", cwd=file.parent)
    file.write_text(here)
    assert "Would start" in roost("up", "--dry-run", cwd=file.parent).stdout
