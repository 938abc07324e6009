"""Bundles and the scripts that carry them. Nothing here lets `roost-host` touch this machine."""

import json
import subprocess
import zipfile
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.errors import PoolFileError
from roost.hosts import wheel
from roost.providers import kinds
from roost.render import script
from roost.render.bundle import File, Part, bundle
from roost.render.settings import Wiring
from tests.support.programs import need

POOL = """
schema = 1
name = "campus"
htcondor = { series = "25" }
filesystems = { shared = ["/home", "/our data"] }

[groups.head]
roles = ["manager", "submit"]
hosts = ["cm.example.org"]

[groups.workers]
roles = ["execute"]
hosts = ["n[1-2].example.org"]
overrides."n2.example.org" = { knobs = { NUM_CPUS = 2 } }
"""
WIRING = Wiring("0123abcd", ("cm.example.org",))


def workers(text=POOL, **options):
    return bundle(kinds.parse(text, Path("pool.toml")), "workers", WIRING, **options)


def sh(text, *arguments, **options):
    return subprocess.run(["sh", "-s", "--", *arguments], input=text.encode(), capture_output=True, **options)


def test_a_workers_manifest_names_its_files_and_only_a_token():
    lines = [line for line in workers().manifest().splitlines() if not line.startswith("restart-knobs")]

    assert lines == [
        "format 1",
        "pool 0123abcd",
        "group workers",
        "roles execute",
        "series 25",
        "shared /home",
        "shared /our data",
        "package deb:procps",
        "package rpm:procps-ng",
        "port 9618",
        "file /etc/condor/config.d/50-roost.conf 644 root condor.service - -",
        "file /etc/condor/config.d/60-roost-host.conf 644 root condor.service n2.example.org -",
        "secret /etc/condor/tokens.d/roost 600 root condor.service token",
        "service condor.service reload",
    ]


@given(st.binary() | st.text(st.sampled_from("$`\\'\"\n\t()END_ a")).map(lambda text: f"{text}\n".encode()))
def test_any_content_is_unpacked_as_it_was(content):
    assert sh(script.unpacking({"a/b": content}, 'cat "$stage/a/b"', "Test.")).stdout == content


def test_a_script_that_is_cut_short_anywhere_does_nothing():
    whole = script.unpacking({"file": b"echo ran\n"}, "echo ran", "Test.")
    end = whole.rindex("}")

    assert sh(whole).stdout == b"ran\n"
    assert [cut for cut in range(end + 1) if sh(whole[:cut]).stdout] == []


def test_a_script_leaves_no_copy_of_its_secrets(tmp_path):
    text = script.script_with_secrets(workers(), {"token": b"hush\n"})

    done = sh(text, "--help", env={"TMPDIR": str(tmp_path), "PATH": "/usr/bin:/bin"})

    assert done.stdout.startswith(b"usage: roost-host")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("listed", "said"), [("no", b"reload condor.service\n"), ("yes", b"")])
def test_a_master_that_the_collector_does_not_list_is_made_to_send_its_ad_again(listed, said, tmp_path):
    host = f"""
        scratch=. wait_s=600 listed={listed} looks=0
        : >refusal
        condor_config_val() {{ echo ap1; }}
        has_role() {{ false; }}
        check_daemons_live() {{ :; }}
        sleep() {{ [ $((looks += 1)) -lt 30 ] || exit 1; }}
        is_listed() {{ [ $listed = yes ]; }}
        systemctl() {{ echo "$@"; listed=yes; }}
        await_membership
    """
    done = sh((files("roost.render") / "host/services.sh").read_text() + host, cwd=tmp_path)

    assert (done.returncode, done.stdout) == (0, said), done.stderr


def test_the_host_program_passes_shellcheck():
    done = subprocess.run([need("shellcheck"), "-"], input=script.program(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "address", ["http://mirror.example.org", "https://m.example.org/ trusted=yes", "epel"]
)
def test_a_repository_that_could_weaken_signatures_is_refused(address):
    with pytest.raises(PoolFileError, match=r"htcondor\.repository"):
        workers(POOL.replace('series = "25"', f"repository = {json.dumps(address)}")).manifest()


def test_a_path_cannot_add_a_record_to_the_manifest():
    with pytest.raises(ValueError, match="manifest"):
        workers(extra=Part(files=(File("/etc/a\npackage b", ""),))).manifest()


@pytest.mark.parametrize("setting", ['ssh = { jump = "-oProxyCommand=x" }', 'ssh = { user = "-oX" }'])
def test_ssh_settings_cannot_be_options(setting):
    with pytest.raises(PoolFileError, match="ssh"):
        workers(POOL + setting)


def test_the_wheel_holds_the_package_with_its_data_and_pins_its_dependencies():
    names = zipfile.ZipFile(BytesIO(wheel.wheel())).namelist()

    assert {"roost/cli/app.py", "roost/render/host/main.sh"} <= set(names)
    assert not [name for name in names if name.endswith(".pyc")]
    pinned = {line.partition("==")[0] for line in wheel.constraints().splitlines()}
    assert {"htcondor", "pydantic-core"} <= pinned and "pytest" not in pinned
