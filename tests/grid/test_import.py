"""`roost gateway import`"""

import tomllib

import pytest

from roost.grid.mapfile_import import convert, toml
from roost.poolfile.grid import Grid
from tests.support.pools import roost

OLD = r"""
# From the old CE.
GSI "^\/DC\=org\/CN\=Alice Example$" atlas01
GSI ".*,\/atlas\/Role\=pilot\/Capability\=NULL.*" atlas01
gsi	/,\/cms\/Role=NULL\/Capability=NULL(,|$)/	cms01   # members
SCITOKENS /^https:\/\/cms-auth\.example\.org\/,pilot$/ cms01@users.htcondor.org
SSL "/DC=org/CN=Renée \"R\" (test)" nobody@banned.htcondor.org
FS (.*) \1
CLAIMTOBE .* anonymous@claimtobe
"""


def test_gsi_lines_and_their_successors_become_mappings_in_order(tmp_path):
    (tmp_path / "mapfile").write_bytes(OLD.replace("\n", "\r\n").encode("utf-8-sig"))

    printed = roost("gateway", "import", "mapfile", cwd=tmp_path).stdout

    assert tomllib.loads(printed)["grid"]["mappings"] == [
        {"dn": "/DC=org/CN=Alice Example", "user": "atlas01", "vo": "atlas"},
        {"fqan": "/atlas/Role=pilot", "user": "atlas01"},
        {"fqan": "/cms", "user": "cms01"},
        {"issuer": "https://cms-auth.example.org/", "subject": "pilot", "user": "cms01", "vo": "cms"},
        {"dn": '/DC=org/CN=Renée "R" (test)', "refuse": True},
    ]
    assert Grid(site="T", **tomllib.loads(printed)["grid"]).vos == ["atlas", "cms"]


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ('"/DC=org/CN=Bob" bob,other', {"dn": "/DC=org/CN=Bob"}),
        ('"/ops/Role=lcgadmin" bob', {"fqan": "/ops/Role=lcgadmin"}),
        (r"SCITOKENS /^https:\/\/a\.org,/ bob", {"issuer": "https://a.org"}),
        (r"SCITOKENS /^https:\/\/a\.org,.*$/ bob", {"issuer": "https://a.org"}),
        ('"/DC=org/CN=B\x85\u2028ob" bob', {"dn": "/DC=org/CN=B\x85\u2028ob"}),
        (r'GSI "^/DC=org/CN=Bob,.*" bob', {"dn": "/DC=org/CN=Bob"}),
    ],
)
def test_other_ways_of_writing_a_line(line, keys):
    [converted] = convert(line, "ops")

    assert tomllib.loads(toml(converted))["grid"]["mappings"] == [
        {**keys, "user": "bob", **({} if "fqan" in keys else {"vo": "ops"})}
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("GSI (.*) GSS_ASSIST_GRIDMAP", "more than one name"),
        (r'GSI "^\/DC\=org\/CN\=(Al|Bob)$" bob', "more than one name"),
        (r'GSI "^\/DC\=org\/OU\=People\/.*" bob', "more than one name"),
        (r"SCITOKENS /^https:\/\/a\.org,pilot-.*/ bob", "more than one name"),
        ('"/DC=org/CN=Bob" .atlas', "pool of accounts"),
        ('GSI "/DC=org/CN=Bob,/atlas" bob', "a DN and an FQAN together"),
        ('SSL "/DC=org/CN=ce.example.org" ce@daemon.htcondor.org', "not a user's account"),
        ('SSL "/DC=org/CN=Bob" root', "administers HTCondor"),
        ("@include /etc/condor-ce/mapfiles.d/", "included files"),
        ("nonsense", "is not METHOD KEY ACCOUNT"),
    ],
)
def test_a_line_that_would_change_its_meaning_is_left_out_and_named(line, cause):
    [converted] = convert(f"\n{line}", "ops")

    assert (converted.number, converted.keys) == (2, {}) and cause in converted.problem


def test_an_account_with_no_known_vo_fails_the_import(tmp_path):
    (tmp_path / "mapfile").write_text('GSI "/DC=org/CN=Bob" bob\n')

    done = roost("gateway", "import", "mapfile", cwd=tmp_path, check=False)

    assert (done.returncode, done.stderr) == (1, "mapfile:1: needs a `vo`; add it, or give --vo\n")
