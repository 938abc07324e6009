import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.errors import PoolFileError
from roost.poolfile.hostrange import expand
from roost.providers import kinds
from tests.support.pools import HEAD


def test_ranges_lists_and_several_brackets():
    assert expand(["r[1-2]n[08, 10-11].X.org"]) == tuple(
        f"r{rack}n{node}.x.org" for rack in "12" for node in ("08", "10", "11")
    )


@given(st.integers(0, 2000), st.integers(0, 50), st.integers(1, 6))
def test_a_range_names_each_number_once_and_keeps_its_width(first, more, width):
    hosts = expand([f"n[{first:0{width}}-{first + more}]"])
    assert [int(host[1:]) for host in hosts] == list(range(first, first + more + 1))
    assert all(len(host) > width for host in hosts)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("n[5-1]", "smaller number first"),
        ("n[1-3", "not a host name"),
        ("-oProxyCommand=x", "not a host name"),
        ("n[1-1000000000000]", "the limit is 50,000 hosts in a group and 200,000 in the whole file"),
        ("n[1,1]", "twice"),
        ("n[1-999999999][1-999999999]", "more than 50,000 hosts"),
    ],
)
def test_bad_patterns_name_their_fault(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        expand([pattern])


@given(st.text("ab01[]-,. $;\n", max_size=14))
def test_whatever_is_accepted_is_a_plain_host_name(pattern):
    with contextlib.suppress(ValueError):
        assert all(re.fullmatch(r"[a-z0-9][a-z0-9.-]*", host) for host in expand([pattern]))


@pytest.mark.parametrize(("groups", "each"), [(200, 50_000), (20_000, 11), (1, 10**12), (1, 10**40)])
def test_the_limit_holds_for_the_whole_file(groups, each):
    tables = (f'[groups.g{n}]\nroles = ["execute"]\nHosts = ["g{n}n[1-{each}]"]\n' for n in range(groups))
    with pytest.raises(
        PoolFileError, match=r"groups\.g\d+\.Hosts: too many hosts; .* 200,000 in the whole file"
    ):
        kinds.parse('schema = 1\nname = "big"\n' + "".join(tables), Path("pool.toml"))


def test_many_faulty_overrides_get_ten_messages():
    overrides = "".join(f"n{n}.typo = 1\n" for n in range(5_000))
    text = f'schema = 1\nname = "big"\n[groups.g]\nroles = "execute"\n[groups.g.overrides]\n{overrides}'
    with pytest.raises(PoolFileError) as raised:
        kinds.parse(text, Path("pool.toml"))
    assert len(raised.value.message.splitlines()) == 10


def test_the_fixed_nodes_of_a_provider_count_as_hosts():
    text = HEAD + "size = { min = 1000000000, max = 1000000000 }"
    with pytest.raises(PoolFileError, match=r"groups\.head: too many hosts"):
        kinds.parse(text, Path("pool.toml"))
