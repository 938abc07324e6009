"""Whether a pool file undoes what another admin applied."""

import pytest

from roost.poolfile.comparison import undone

BASE = 'tick = "5s"\n[groups.w]\nhosts = ["a", "b"]\n'
THEIRS = 'tick = "9s"\n[groups.w]\nhosts = ["a", "c"]\n'


def test_a_stale_file_undoes_each_change_even_with_one_of_its_own():
    assert undone(BASE, THEIRS, f"{BASE}[limits]\nmax_cpus = 1\n") == [
        'tick: would go from "9s" to "5s"',
        'groups.w.hosts: would lose "c"',
        'groups.w.hosts: would get back "b"',
    ]


@pytest.mark.parametrize(
    "ours",
    [
        "# Ours.\r\ntick='9s'\r\n\r\ngroups.w.hosts = ['c', 'a']\r\n",
        THEIRS.replace('"c"', '"c", "d"') + "[limits]\nmax_cpus = 1\n",
        f'state_dir = "mine"\n{THEIRS}ssh.user = "me"\n',
    ],
)
def test_a_file_that_has_taken_them_in_undoes_nothing(ours):
    assert undone(BASE, THEIRS, ours) == []


def test_an_admin_may_take_back_a_change_of_their_own():
    assert undone(THEIRS, THEIRS, BASE) == []


def test_with_no_common_past_any_difference_counts():
    assert undone(None, BASE, f"{BASE}size = 1\n") == ["groups.w.size: would go from nothing to 1"]
