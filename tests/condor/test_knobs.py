"""Raw settings: HTCondor judges them first, and they cannot drop what roost depends on."""

import json
from pathlib import Path

import pytest

from roost import poolfile
from roost.condor import vetting
from roost.errors import PoolFileError
from roost.providers import kinds
from roost.render.bundle import bundle
from roost.render.settings import Wiring, settings
from tests.support.pools import pool_text, roost

FILE = Path("pool.toml")
HOSTS = """
schema = 1
name = "campus"
scheduling.accounting_groups.physics = { share = 1 }
groups.head = { roles = ["manager", "submit"], hosts = ["cm.invalid"] }
[groups.workers]
roles = ["execute"]
hosts = ["n[1-2].invalid"]
"""
BAD = {
    "START": "(KeyboardIdle > 900",
    "STARTD.RANK": "Owner ==",
    "SLOT_TYPE_1_PREEMPT": "true false",
    "NUM_CPUS": "4 # four",
    "MEMORY": "lots",
    "NEGOTIATOR_CYCLE_DELAY": "2 seconds",
    "enable_kernel_tuning": "maybe",
    "PRIORITY_HALFLIFE": '"1.5"',
    "SYSTEM_PERIODIC_HOLD_Memory": "MemoryUsage >",
    "SUBMIT_REQUIREMENT_Site": 'Owner == "alice',
}


def table(name, knobs):
    return f"\n[{name}]\n" + "".join(f'"{key}" = {json.dumps(value)}\n' for key, value in knobs.items())


def refusal(text):
    with pytest.raises(PoolFileError) as caught:
        vetting.refuse_bad_knobs(kinds.parse(text, FILE), FILE)
    return caught.value.message


def test_each_bad_setting_is_named_by_its_key():
    said = refusal(HOSTS + table("groups.workers.knobs", BAD))

    assert {line.split(": ")[1] for line in said.splitlines()} == {f"groups.workers.knobs.{k}" for k in BAD}


def test_overrides_the_gateway_and_macros_are_judged_too():
    grid = (Path(poolfile.__file__).parent / "examples/grid.toml").read_text()
    override = 'groups.workers.overrides."n2.invalid".knobs'
    said = refusal(
        HOSTS
        + table(override, {"START": "$(Policy) && true"})
        + table("htcondor.knobs", {"Policy": "(1 >", "Rack": "row 4", "STARTD_ATTRS": "Rack"})
    )

    assert f"{override}.START: " in said and "made with htcondor.knobs.Policy" in said
    assert "htcondor.knobs.Rack: " in said
    assert "grid.gateway.knobs.MAX_JOBS_RUNNING" in refusal(
        grid + table("grid.gateway.knobs", {"MAX_JOBS_RUNNING": "many"})
    )


def test_odd_but_valid_settings_pass_and_no_command_is_run(tmp_path):
    ran = tmp_path / "ran"
    odd = {
        "START": '($(START)) && Owner != ":-(" && $(SetInAnotherFile) &&\n regexp("a\\.b", Cmd)',
        "RANK": "$(Unset:0) + $ENV(ONLY_ON_THE_NODE)",
        "SITE_NOTE": "ask (Bob, it's his",
        "NUM_CPUS": "$(DETECTED_CPUS) * 2",
        "UPDATE_INTERVAL": "5 * $(MINUTE)",
        "MAX_DEFAULT_LOG": "10 Mb",
        "MAX_HISTORY_LOG": "1 Gb",
        "MachineMaxVacateTime": "JobMaxVacateTime",
        "SYSTEM_PERIODIC_HOLD_NAMES": "a, b",
        "PREEMPT": "",
        "LOCAL_CONFIG_FILE": f"/usr/bin/touch {ran} |",
        "SITE_TEXT": f"x\ninclude command : /usr/bin/touch {ran}",
    }

    vetting.refuse_bad_knobs(kinds.parse(HOSTS + table("htcondor.knobs", odd), FILE), FILE)

    assert not ran.exists()


@pytest.mark.parametrize(("text", "flag"), [(HOSTS, "--dry-run"), (pool_text(), "--yes")])
def test_up_exits_2_and_changes_nothing(tmp_path, text, flag):
    (tmp_path / "pool.toml").write_text(text + 'knobs = { START = "(KeyboardIdle > 900" }')

    done = roost("up", flag, cwd=tmp_path, check=False)

    assert done.returncode == 2 and "groups.workers.knobs.START" in done.stderr
    assert not (tmp_path / ".roost").exists()


def test_a_sites_condition_is_joined_to_our_guard():
    pool = kinds.parse(pool_text() + table("htcondor.knobs", {"START_VANILLA_UNIVERSE": "Site"}), FILE)

    knobs = settings(pool, "head", Wiring("0", ("cm",)))
    *_, given, joined = (knob for knob in knobs if knob.name == "START_VANILLA_UNIVERSE")

    assert given.value == "Site"
    assert joined.value.startswith("($(START_VANILLA_UNIVERSE)) && (") and "RoostLostNodes" in joined.value


def test_lists_keep_our_entries_whatever_the_site_sets():
    head = {
        "submit_requirement_names": "Site",
        "SCHEDD.JOB_TRANSFORM_NAMES": "",
        "SCHEDD_ATTRS": "$(SCHEDD_ATTRS) A",
    }
    override = table('groups.workers.overrides."n2.invalid".knobs', {"STARTD_ATTRS": "Rack, RoostPool"})
    pool, wiring = (
        kinds.parse(HOSTS + override + table("htcondor.knobs", head), FILE),
        Wiring("0", ("cm",)),
    )

    config = bundle(pool, "head", wiring).part.files[0].content.partition("From htcondor.knobs")[2]

    assert "submit_requirement_names = $(submit_requirement_names) RoostKnownGroup" in config
    assert "SCHEDD.JOB_TRANSFORM_NAMES = $(SCHEDD.JOB_TRANSFORM_NAMES) RoostTransfer" in config
    assert config.count("\nSCHEDD_ATTRS =") == 1
    own = bundle(pool, "workers", wiring).overrides["n2.invalid"].content
    assert own.endswith("STARTD_ATTRS = $(STARTD_ATTRS) RoostGroup\n")
