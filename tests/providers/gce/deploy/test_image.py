"""`roost image build`, with a console that is a script. tests/hosts/ runs the real thing."""

import os
import signal
import subprocess
import sys

import pytest

from roost.app import providers
from roost.app.context import Context
from roost.errors import OutOfCapacity, RoostError, UsageError
from roost.providers.gce.deploy.image import SETUP_BYTES_MAX, ImageBuild
from tests.providers.gce.deploy.deployment import ON_SITE
from tests.standin import OperationFailed
from tests.standin.families.consoles import SCRIPT_TAG, Consoles
from tests.standin.families.images import Images, boot_disk
from tests.standin.families.instances import Instances
from tests.standin.families.operations import Operations
from tests.support.pools import roost


@pytest.fixture
def pool(deployment):
    deployment.edit(heads=ON_SITE, zones=["us-east1-b"], workers='purchase = "spot"').write()
    deployment.state.create()
    console(deployment.cloud, "roost-image step: installing", "roost-image ready")
    return deployment


def console(cloud, *lines, tag=SCRIPT_TAG):
    """Every VM's, growing a few bytes at a time."""
    text = "kernel: hello\r\n" + "".join(f"{tag}{line}\r\n" for line in lines)
    shown = {}

    def read(vm):
        shown[vm.id] = shown.get(vm.id, 0) + 37
        return text[: shown[vm.id]]

    cloud[Consoles].read = read


def build(pool, group="workers"):
    return ImageBuild(pool.pool, pool.state, group, pool.said.append, pool.connect)


def test_only_the_image_is_left_and_new_nodes_boot_from_it(cloud, pool):
    assert build(pool).check() == [] and build(pool).changes()
    assert cloud.writes == []

    [name] = build(pool).run()

    assert cloud.leftovers() == [f"projects/my-project/global/images/{name}"]
    assert f"delete the VM {cloud[Images].sources[name].name}" in pool.said
    builder = cloud[Images].sources[name].properties
    assert "serviceAccounts" not in builder and "provisioningModel" not in builder["scheduling"]
    assert builder["scheduling"]["instanceTerminationAction"] == "DELETE"
    pool.up()
    pool.launch("workers-a")
    assert boot_disk(pool.vm("workers").properties)["sourceImage"].endswith(name)
    pool.site.down()
    assert cloud.leftovers() == []


def test_a_pool_that_is_up_keeps_its_network_and_its_two_newest_images(cloud, pool):
    pool.up()
    before = cloud.leftovers()
    names = [name for _ in range(3) for name in build(pool).run()]
    assert [path.rpartition("/")[2] for path in cloud.leftovers() if path not in before] == names[1:]


def test_the_bake_goes_to_a_zone_with_room_and_stops_a_vm_that_has_local_ssds(cloud, pool):
    pool.edit(zones=["us-east1-b", "us-central1-a"], machines='{ type = "c3-standard-4-lssd" }')
    cloud[Instances].stocked_out |= {"us-east1-b", "us-central1-a"}
    with pytest.raises(OutOfCapacity, match="us-central1-a"):
        build(pool).run()
    assert cloud.leftovers() == []

    cloud[Instances].stocked_out.remove("us-central1-a")
    [name] = build(pool).run()
    assert cloud[Images].sources[name].zone == "us-central1-a"
    assert cloud.leftovers() == [f"projects/my-project/global/images/{name}"]


def test_gpus_need_an_image_that_was_baked_on_a_machine_with_them(cloud, pool):
    build(pool).run()
    pool.edit(machines='{ type = "n2-standard-4" }, { type = "g2-standard-4" }')
    assert [finding.id for finding in pool.errors()] == ["gce-gpu-driver"]

    [name] = build(pool).run()
    assert "\nGPUS=1\n" in cloud[Images].sources[name].metadata["startup-script"]
    assert pool.errors() == []


def test_each_architecture_gets_an_image(cloud, pool):
    pool.edit(machines='{ type = "n2-standard-4" }, { type = "t2a-standard-4" }, { type = "n2-standard-8" }')
    images = [cloud[Images].find(f"global/images/{name}") for name in build(pool).run()]
    assert [image["architecture"] for image in images] == ["X86_64", "ARM64"]


@pytest.mark.parametrize("tag", [SCRIPT_TAG, "runner[9]: startup-script: "], ids=["new agent", "old agent"])
def test_a_failing_script_is_quoted_and_leaves_nothing(cloud, pool, tag):
    lines = ("roost-image step: setting up", "E: no package matlab", "roost-image failed: setting up")
    console(cloud, *lines, tag=tag)
    with pytest.raises(RoostError, match=r"failed while setting up\n +E: no package matlab"):
        build(pool).run()
    assert cloud.leftovers() == []


@pytest.mark.parametrize("trouble", ["not finished after an hour", "stopped before", "Disk is corrupt"])
def test_other_failures_leave_nothing(cloud, pool, trouble):
    if "hour" in trouble:
        console(cloud)
        cloud.guards.append(lambda call: cloud.clock.sleep(600 * call.method.endswith("PortOutput")))
    elif "stopped" in trouble:
        cloud[Instances].on_start.append(cloud[Instances].power_off)
    else:
        cloud[Operations].fail("compute.images.insert", OperationFailed("INVALID_USAGE", trouble))
    with pytest.raises(RoostError, match=trouble):
        build(pool).run()
    assert cloud.leftovers() == []


def test_ctrl_c_leaves_nothing(cloud, pool):
    def say(line):
        if line.strip() == "installing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ImageBuild(pool.pool, pool.state, "workers", say, pool.connect).run()
    assert cloud.leftovers() == []


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def test_a_build_that_is_told_to_end_or_loses_its_terminal_leaves_nothing(cloud, pool, ending):
    cloud.pace = 0  # The command runs on the wall clock.
    console(cloud)
    terminal, its_end = os.openpty()
    command = [sys.executable, "-m", "roost", "image", "build", "workers", "--yes"]
    with subprocess.Popen(command, cwd=pool.directory, stderr=its_end) as process:
        os.close(its_end)

        def end(call):
            if call.method.endswith("PortOutput"):
                cloud.guards.remove(end)
                os.close(terminal)
                process.send_signal(ending)

        cloud.guards.append(end)
    assert end not in cloud.guards and cloud.leftovers() == []


def test_a_script_saved_on_windows_is_the_same_script(cloud, pool):
    scripts = set()
    cloud[Instances].on_create.append(lambda vm: scripts.add(vm.metadata["startup-script"]))
    pool.edit(workers='setup = "setup.sh"')
    for content in (b"#!/bin/sh\necho 'hi' $HOME\n", b"\xef\xbb\xbf\r\n#!/bin/sh\r\necho 'hi' $HOME\r\n"):
        (pool.directory / "setup.sh").write_bytes(content)
        build(pool).run()
    [script] = scripts
    assert "\n#!/bin/sh\necho 'hi' $HOME\n" in script


def test_the_largest_script_fits_in_metadata(pool):
    (pool.directory / "setup.sh").write_text("é" * (SETUP_BYTES_MAX // 2))
    assert build(pool.edit(workers='setup = "setup.sh"')).run()


@pytest.mark.parametrize(
    "workers, content, cause",
    [
        ('setup = "absent.sh"', b"", "No such file"),
        ('setup = "setup.sh"', b"\x7fELF\xff\xfe", "not UTF-8"),
        ('setup = "setup.sh"', b"#" * (SETUP_BYTES_MAX + 1), "larger than 100 KiB"),
        ('image = "mine"', b"", "would not use a baked one"),
        ('base_image = "centos-cloud/centos-7"', b"", "no image or image family centos-7"),
        ('base_image = "debian-cloud/debian-13-arm64"', b"", "cannot boot a n2-standard-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_before_any_write(cloud, pool, workers, content, cause):
    (pool.directory / "setup.sh").write_bytes(content)
    with pytest.raises(RoostError, match=cause):
        build(pool.edit(workers=workers))
    assert cloud.writes == []


@pytest.mark.parametrize(
    "mistake, named",
    [
        ({"project": "not-my-project"}, "no project not-my-project"),
        ({"zones": ["us-east1-z"]}, "us-east1-z"),
        ({"machines": '{ type = "n2-standard-4" }, { type = "t2a-standrad-4" }'}, "t2a-standrad-4"),
    ],
    ids=["project", "zone", "machine"],
)
def test_a_wrong_place_or_machine_is_named(pool, mistake, named):
    with pytest.raises(RoostError, match=named) as caught:
        build(pool.edit(**mistake))
    assert caught.value.fix


def test_up_does_not_build_on_a_network_that_a_running_build_will_remove(cloud, pool):
    refusals = []

    def say(line):
        if line == "stop it":
            with pytest.raises(RoostError) as caught:
                pool.up()
            refusals.append(caught)

    ImageBuild(pool.pool, pool.state, "workers", say, pool.connect).run()
    assert "another roost" in str(refusals[0].value)


def test_a_misspelt_group_gets_the_nearest(pool):
    with pytest.raises(UsageError, match="no group worker ") as caught:
        providers.image_builder(Context.open(pool.write()), "worker")
    assert "`workers`" in caught.value.fix


def test_the_command_asks_before_it_spends(cloud, pool):
    done = roost("image", "build", "workers", cwd=pool.directory, check=False)
    assert done.returncode == 2
    assert (
        "will start a n2-standard-16 in us-east1-b from debian-13" in done.stderr and "--yes" in done.stderr
    )
    assert cloud.writes == []
