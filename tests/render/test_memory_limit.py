from roost.render.settings import Wiring, settings
from tests.web.scenes import DESKTOPS, pool


def values(text, group, name):
    return [
        knob.value for knob in settings(pool(text), group, Wiring("0123abcd", ("head",))) if knob.name == name
    ]


def test_it_is_opt_in_and_adds_to_each_execute_groups_own_policy():
    plain = DESKTOPS.format(2) + 'policy = "desktop"\n'
    strict = plain + "[jobs]\nenforce_memory = true"
    groups = ("head", "cloud", "desktops")
    assert not any(values(plain, group, "WANT_HOLD") for group in groups)
    assert [bool(values(strict, group, "WANT_HOLD")) for group in groups] == [False, True, True]
    owners, ours = values(strict, "desktops", "PREEMPT")
    assert "Suspended" in owners
    assert "$(PREEMPT" in ours
