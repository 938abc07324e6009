"""How a node ends a running job and has it held."""

from collections.abc import Iterator

from roost.render.knob import Knob


def by_node(macro: Knob, subcode: int, reason: str) -> Iterator[Knob]:
    """`macro` is true of such a job. These add to the group's other policies, so they come after them."""
    yield macro
    over = f"$({macro.name})"
    yield Knob("PREEMPT", f"{over} || ($(PREEMPT:false))")
    yield Knob("WANT_HOLD", f"{over} || ($(WANT_HOLD:false))")
    yield Knob("WANT_SUSPEND", f"!{over} && ($(WANT_SUSPEND:false))")
    yield Knob("WANT_VACATE", f"!{over} && ($(WANT_VACATE:true))")
    for name, value, otherwise in (
        ("MAXJOBRETIREMENTTIME", -1, 0),
        ("WANT_HOLD_SUBCODE", subcode, "undefined"),
        ("WANT_HOLD_REASON", reason, "undefined"),
    ):
        yield Knob(name, f"ifThenElse({over}, {value}, $({name}:{otherwise}))")
