"""The files of `config`: HTCondor judges them with nothing run, and they travel with the pool file."""

import shutil

import pytest

from roost import engine, poolfile
from roost.condor import adverts, vetting
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.errors import PoolFileError
from roost.providers import kinds
from roost.render.bundle import bundle
from roost.render.knob import config_text
from roost.render.settings import Wiring, settings
from roost.simulator import setting
from tests.support.pools import pool_text

WIRING = Wiring("0" * 8, ("manager",))
SITE = """\
# As a site wrote it.
use POLICY : Preempt_If_Cpus_Exceeded
Rack = "r4"
if version >= 23.0
  STARTD_ATTRS = Rack
else
  START = (this is never read
endif
JOB_TRANSFORM_Site @=end
  REQUIREMENTS Owner isnt undefined
  SET Project "$(MY.Owner)"
@end
JOB_TRANSFORM_NAMES = Site
SCHEDD.IMMUTABLE_JOB_ATTRS = Project
START_VANILLA_UNIVERSE = JOB.Project isnt undefined \\
    && true
"""


def load(directory, *texts):
    """With one group of its own for each text."""
    more = pool_text(more='config = "0.conf"') + '[jobs]\nblocked_users = ["mallory"]\n'
    more += f"[htcondor]\nconfig = {[f'{number}.conf' for number in range(len(texts), len(texts) + 1)]}\n"
    for number, text in enumerate((*texts, "")):
        (directory / f"{number}.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        if 0 < number < len(texts):
            more += f'[groups.g{number}]\nroles = ["submit"]\nprovider = "here"\nconfig = ["{number}.conf"]\n'
    (directory / "pool.toml").write_text(more)
    return kinds.load(directory / "pool.toml")


def test_each_fault_is_named_by_its_file_and_line(tmp_path):
    faults = {
        "A = 1\nuse POLICY : Nonsense\n": "line 2: HTCondor stops at `use POLICY : Nonsense`",
        "A = 1\nif true\nB = 2\n": "line 2: HTCondor stops at `if true`",
        "A = 1\n\njust words\n": "line 3: HTCondor stops at `just words`",
        "A = 1\nX @=end\ntext\n": "line 2: HTCondor stops at `X @=end`",
        "A = \\\n 1\nif true\n  START = (1 >\nendif": "line 4: START: HTCondor cannot parse `(1 >`",
        "#\nJOB_TRANSFORM_X @=e\nSET A (1 +\n@e": "line 2: JOB_TRANSFORM_X: HTCondor cannot parse",
        "RANK =\xa01": "line 1: RANK: HTCondor cannot parse `<no-break space>1`",
        "include : other.conf": "line 1: other.conf is not sent to the nodes",
    }
    with pytest.raises(PoolFileError) as caught:
        vetting.refuse_bad_knobs(load(tmp_path, *faults, SITE), tmp_path / "pool.toml")
    lines = caught.value.message.splitlines()
    assert len(lines) == len(faults), lines
    for number, (said, line) in enumerate(zip(faults.values(), lines, strict=True)):
        assert f"{number}.conf: {said}" in line


def test_neither_vetting_nor_the_scaler_runs_a_command(tmp_path):
    touch = f"/usr/bin/touch {tmp_path}/ran"
    pool = load(
        tmp_path,
        f"include command : {touch}\n@Include : {touch} |\nincl\\\nude command : {touch}\n"
        f"include command into {tmp_path}/ran : {touch}\nif true\n:include ifexist command : {touch}\nendif\n"
        f"if false\nX @=end\nendif\ninclude command : {touch}\nif false\n@end\nendif\n"
        f"WHO = TOOL\n$(WHO).LOCAL_CONFIG_FILE = {touch} |\nLOCAL_CONFIG_FILE = {touch} |\n"
        "if ! defined FROM_THE_COMMAND\nerror : it is missing\nendif\n" + SITE,
    )
    vetting.refuse_bad_knobs(pool, tmp_path / "pool.toml")
    (prospect,) = setting.prospects(pool, setting.declared_offerings(pool))
    with Bindings(Client(tmp_path / "1.conf")) as bindings:
        assert bindings.call(adverts._configured, prospect.config).attributes["rack"] == '"r4"'
    assert not (tmp_path / "ran").exists()


def test_a_file_cannot_drop_what_roost_depends_on(tmp_path):
    text = config_text(settings(load(tmp_path, "", SITE), "g1", WIRING))
    assert SITE in text
    (tmp_path / "whole").write_text(text + "LOCAL_CONFIG_DIR =\n")
    names = "JOB_TRANSFORM_NAMES", "IMMUTABLE_JOB_ATTRS", "START_VANILLA_UNIVERSE"
    client = Client(tmp_path / "whole", engine.find())
    transforms, fixed, start = client.output("condor_config_val", "-subsystem", "SCHEDD", *names).splitlines()
    assert transforms.split()[:3] == ["RoostCharge", "RoostPatience", "Site"]
    assert {"AccountingGroup", "Project"} <= set(fixed.split())
    assert "JOB.Project" in start and "mallory" in start


def test_a_file_from_windows_renders_as_a_clean_one(tmp_path):
    clean = bundle(load(tmp_path, SITE), "workers", WIRING).tree()
    saved = b"\xef\xbb\xbf" + SITE.replace("\n", "\r\n").encode()
    assert bundle(load(tmp_path, saved), "workers", WIRING).tree() == clean
    with pytest.raises(PoolFileError, match=r"groups.workers.config.*0.conf: line 1 is not UTF-8"):
        load(tmp_path, SITE.encode("utf-16"))


def test_a_copy_of_the_pool_file_needs_none_of_its_files(tmp_path):
    (home := tmp_path / "admin").mkdir()
    pool = load(home, SITE)
    copy = poolfile.read_standalone(home / "pool.toml", pool)
    shutil.rmtree(home)
    (tmp_path / "pool.toml").write_text(copy)
    copied = kinds.load(tmp_path / "pool.toml")
    assert copied.groups == pool.groups
    assert poolfile.read_standalone(tmp_path / "pool.toml", copied) == copy
    with pytest.raises(PoolFileError, match=r"there is no file .*0\.conf"):
        kinds.parse(copy.partition("# roost added")[0], tmp_path / "pool.toml")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_what_is_added_below_the_copies_is_kept(tmp_path, line_end):
    (home := tmp_path / "admin").mkdir()
    copy = poolfile.read_standalone(home / "pool.toml", load(home, SITE))
    file = tmp_path / "pool.toml"
    file.write_text(f'{copy}[users]\ndomain = "added.example.org"\n', newline=line_end)
    edited = kinds.load(file)

    again = poolfile.read_standalone(file, edited)

    assert edited.domain == "added.example.org"
    assert kinds.parse(again, file) == edited
    assert again.count("#copy") == copy.count("#copy")
