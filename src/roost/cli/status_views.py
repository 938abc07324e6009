"""The pool's picture as text: its warnings, and an overview like the page's or one table."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from roost.cli.output import err, number, one_line, out, print_table
from roost.cli.status_tables import MARKS, TABLES
from roost.monitor.census import STATES
from roost.monitor.picture import MOST_BATCHES, Json
from roost.units import counted, format_span, some_of

_BAR_WIDTH = 24
_MOST_ROWS = 5
_MOST_MATRIX_LINES = 4
_LEVELS = "▁▂▃▄▅▆▇█"


def show(status: Json, view: str | None) -> None:
    if view is None:
        out.print(screen(status, None), soft_wrap=False)
        return
    for line in _warnings(status):
        err.print(line)
    print_table(TABLES[view](status))
    if view == "jobs" and len(status["batches"]) >= MOST_BATCHES:
        err.print(
            f"These are the first {MOST_BATCHES} batches; `roost exec -- condor_q -allusers` lists all."
        )


def screen(status: Json, view: str | None) -> RenderableType:
    parts: list[RenderableType] = [Group(_heading(status), *_warnings(status))]
    if status["up"]:
        parts += [TABLES[view](status)] if view else _overview(status)
    return Group(*itertools.islice(itertools.chain.from_iterable(("", part) for part in parts), 1, None))


def pointer_to(stuck: Json) -> str:
    """The end of a line about stuck jobs: their batches, and the command that explains one of them."""
    batches = f" in {some_of(stuck['batches'])}" if stuck["batches"] else ""
    return "".join(f"; see `roost why {job}`{batches}" for job in stuck["job_ids"][:1])


def _first(rows: Sequence[Json]) -> tuple[Sequence[Json], int]:
    """The rows to show, and how many are left out. A line that says "1 more" would save nothing."""
    return (rows, 0) if len(rows) <= _MOST_ROWS + 1 else (rows[:_MOST_ROWS], len(rows) - _MOST_ROWS)


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC).astimezone():%H:%M:%S}"


def _heading(status: Json) -> Text:
    state = ("up", "green") if status["up"] else ("down", "red")
    lacking = {True: "no page: see the controller's log", False: "no controller is running"}
    page = status["url"] or lacking.get(status["controller"], "as its users see it")
    return Text.assemble(
        (f"Pool {status['pool']} is ", "bold"),
        (state[0], f"bold {state[1]}"),
        f" · {_clock(status['time'])} · {one_line(page)}",
    )


def _warnings(status: Json) -> Iterator[Text]:
    for each in status["unavailable"]:
        yield Text.assemble(
            (f"{one_line(each['source'])} is unavailable: ", "bold yellow"), one_line(each["reason"])
        )
    faults, rest = _first(status["faults"])
    for fault in faults:
        what = one_line(f"the {fault['daemon']} of {fault['node']} {fault['problem']}:")
        yield Text.assemble((what, "bold red"), " ", one_line(fault["cause"]))
    if rest:
        yield Text(f"and {rest:,} more: roost doctor", "dim")
    closed, rest = _first(status["closed"])
    for each in closed:
        what = one_line(f"{each['node']} {each['problem']}:")
        yield Text.assemble((what, "bold red"), " ", one_line(f"{each['cause'].rstrip('.')}. {each['fix']}"))
    if rest:
        yield Text(f"and {rest:,} more: roost status nodes", "dim")
    for hold in status["hold"] if status["up"] else ():
        yield Text.assemble(("holding back: ", "bold yellow"), one_line(hold))


def _overview(status: Json) -> Iterator[RenderableType]:
    yield _totals(status)
    if status["accounting"]:
        yield _pairs([(Text("APEL", "bold"), _apel(each, status["time"])) for each in status["accounting"]])
    if status["nodes"]:
        yield _matrix(status)
    if status["users"]:
        users, rest = _first(status["users"])
        yield TABLES["users"]({**status, "users": users})
        if rest:
            yield Text(f"and {rest:,} more: roost status users", "dim")
    if stuck := list(_stuck(status)):
        yield _pairs([(Text(what, "yellow"), one_line(why)) for what, why in stuck])
    if decisions := status["decisions"][:_MOST_ROWS]:
        yield _pairs(
            [(Text(_clock(d["time"]), "dim"), one_line(f"{d['summary']}: {d['reason']}")) for d in decisions]
        )


def _apel(standing: Json, now: float) -> Text:
    when = standing["last_success"]
    last = f"last success {format_span(timedelta(seconds=now - when))} ago" if when else "no success yet"
    jobs, messages = (
        counted(standing["waiting_jobs"], "job"),
        counted(standing["waiting_messages"], "message"),
    )
    troubles = [
        standing["failure"],
        *(f"totals of {month} withheld" for month in standing["refused_months"]),
        standing["second_reporter"] and "htcondor-ce-apel reports too",
    ]
    return Text.assemble(
        one_line(f"{standing['gateway']}: {jobs} to account, {messages} to send, {last}"),
        *((f"; {one_line(trouble)}", "red") for trouble in troubles if trouble),
    )


def _stuck(status: Json) -> Iterator[tuple[str, str]]:
    unserved, rest = _first(status["shortfall"])
    for each in unserved:
        yield (
            f"{counted(each['jobs'], 'job')} not served",
            f"{each['detail']} [{each['cause']}]{pointer_to(each)}",
        )
    if rest:
        yield "", f"and {rest:,} more causes: roost plan"
    holds, rest = _first(status["held"])
    for each in holds:
        yield f"{counted(each['jobs'], 'job')} held", f"{each['reason']}{pointer_to(each)}"
    if rest:
        yield "", "and more reasons: roost why --all"


def _pairs(rows: Sequence[Sequence[str | Text]]) -> Table:
    """Only the last column wraps."""
    grid = Table.grid(padding=(0, 2))
    for _ in rows[0][:-1]:
        grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    return grid


def _bar(whole: float | None, *parts: tuple[float | None, str, str]) -> Text:
    bar, total = Text(), 0.0
    for amount, mark, style in parts if whole else ():
        total += amount or 0
        bar.append(mark * (min(_BAR_WIDTH, round(_BAR_WIDTH * total / (whole or 1))) - len(bar)), style)
    return bar.append("─" * (_BAR_WIDTH - len(bar)), "dim")


def _budget(budget: Json) -> tuple[str, Text, str]:
    spent = "{spent:,.2f} of {limit:,.2f} " + ("taken as spent" if budget["assumed"] else "spent")
    return (
        budget["period"].capitalize(),
        _bar(budget["limit"], (budget["spent"], "█", "green" if budget["left"] else "red")),
        (spent + ", {left:,.2f} left, forecast {forecast:,.2f}").format_map(budget),
    )


def _totals(status: Json) -> Table:
    cpus, gpus, jobs = status["cpus"], status["gpus"], status["jobs"]
    cost, limit = status["cost_per_hour"], status["max_cost_per_hour"]
    rows = [
        (
            "Cores",
            _bar(
                cpus["total"] + cpus["booting"],
                (cpus["busy"], "█", "blue"),
                (cpus["total"] - cpus["busy"], "░", "blue"),
                (cpus["booting"], "▒", "yellow"),
            ),
            f"{cpus['busy']:,} busy of {cpus['total']:,}, {cpus['free']:,} free, {cpus['booting']:,} booting",
        ),
        (
            "GPUs",
            _bar(gpus["total"], (gpus["busy"], "█", "blue")),
            f"{gpus['busy']:,} busy of {gpus['total']:,}",
        ),
        (
            "Jobs",
            _bar(
                sum(n or 0 for n in jobs.values()),
                (jobs["running"], "█", "blue"),
                (jobs["idle"], "▒", "yellow"),
                (jobs["held"], "x", "red"),
            ),
            "{} running, {} waiting, {} held".format(*(number(jobs[k]) for k in ("running", "idle", "held")))
            + (f", {status['jobs_to_come']:,} to come" if status["jobs_to_come"] else ""),
        ),
        (
            "Cost",
            _bar(limit, (cost, "█", "green")),
            f"{number(cost, 2)} per hour, " + ("no limit" if limit is None else f"limit {limit:,.2f}"),
        ),
        *map(_budget, status["budgets"]),
    ]
    left_out = {"GPUs": not gpus["total"], "Cost": status["controller"] is None}
    shown = (row for row in rows if not left_out.get(row[0]))
    return _pairs([(Text(name, "bold"), bar, figures) for name, bar, figures in shown])


def _matrix(status: Json) -> RenderableType:
    """A mark for each node, as high as the node is full. In a large group, a mark stands for several."""
    members: dict[str, list[Json]] = {}
    for node in status["nodes"]:
        members.setdefault(node["group"] or "-", []).append(node)
    room = _MOST_MATRIX_LINES * max(20, out.width - max(map(len, members)) - 2)
    rows: list[tuple[Text, Text]] = []
    for group, nodes in members.items():
        nodes = sorted(nodes, key=lambda node: (STATES.index(node["state"]), -_fill(node)))
        each = -(-len(nodes) // room)
        marks = Text()
        for state, alike in itertools.groupby(nodes, lambda node: node["state"]):
            mark, style = MARKS[state]
            for node in list(alike)[::each]:
                marks.append(_LEVELS[max(0, round(8 * _fill(node)) - 1)] if state == "busy" else mark, style)
        counts = Counter(node["state"] for node in nodes)
        key = ", ".join(f"{MARKS[state][0]} {count:,} {state}" for state, count in counts.items())
        rows += [
            (Text(group, "bold"), marks),
            (Text(), Text(key + (f"; a mark is {each} nodes" if each > 1 else ""), "dim")),
        ]
    return _pairs(rows)


def _fill(node: Json) -> float:
    return min(1.0, float(node["busy_cpus"] / (node["cpus"] or 1)))
