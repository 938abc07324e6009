"""`roost plan`."""

from rich.text import Text

from roost.app import status
from roost.cli.opening import open_pool
from roost.cli.options import File, Json
from roost.cli.output import emit_json, out, plain
from roost.cli.status_views import pointer_to
from roost.errors import ProviderUnavailable
from roost.model.plan import Plan
from roost.model.pool_view import Unavailable
from roost.units import counted

_MOST_LINES = 20


def command(file: File = None, as_json: Json = False) -> None:
    """Show what the controller would do now, and which jobs it cannot serve. Nothing is changed."""
    context = open_pool(file, at_manager=True)
    tick = status.next_tick(context)
    if as_json:
        seconds = {"observe": round(tick.seconds.observe, 4), "decide": round(tick.seconds.decide, 4)}
        emit_json({**tick.plan.as_json(), "seconds": seconds})
    else:
        _show(tick.plan)
    for name, supply in tick.snapshot.supplies.items():
        if isinstance(supply, Unavailable):
            raise ProviderUnavailable(
                f"the plan leaves out provider {name}: {supply.reason}", "Run `roost doctor`."
            )


def _show(plan: Plan) -> None:
    _lines(
        "launch", "green", [f"{each.count:,} x {each.offering.key}: {each.reason}" for each in plan.launches]
    )
    _lines("reopen", "green", [f"{each.node.name}: {each.reason}" for each in plan.reopenings])
    _lines("close", "red", [f"{each.node.name}: {each.reason}" for each in plan.closures])
    _lines("remove", "red", [f"{each.instance.id}: {each.reason}" for each in plan.removals])
    shortfalls = [
        f"{counted(each['jobs'], 'job')}: {each['detail']} [{each['cause']}]{pointer_to(each)}"
        for each in plan.shortfall_json()
    ]
    _lines("unmet", "yellow", shortfalls)
    _lines("hold", "yellow", list(plan.holds))
    if not plan.acts:
        out.print("Nothing to launch or remove.")
    change = sum(each.count * each.offering.known_cost for each in plan.launches if not each.ids)
    change -= sum(plan.memory.records[each.instance.id].cost_per_hour for each in plan.removals)
    if any(each.offering.cost_per_hour is None for each in plan.launches):
        out.print("Cost per hour: unknown; `roost prices` says why.")
    elif change:
        before = sum(record.cost_per_hour for record in plan.memory.records.values())
        out.print(f"Cost per hour: {before:,.2f} now, {max(0.0, before + change):,.2f} afterwards.")


def _lines(label: str, colour: str, lines: list[str]) -> None:
    if len(lines) > _MOST_LINES + 1:
        lines = [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES:,} more; --json lists them all"]
    for line in lines:
        out.print(Text.assemble((f"{label:<8}", f"bold {colour}"), plain(line)))
