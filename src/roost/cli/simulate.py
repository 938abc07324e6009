"""`roost simulate`."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import Progress

from roost.app.context import Context
from roost.app.simulate import by_patience, caveats, offerings_of, read_jobs
from roost.cli.listener import PRINTER
from roost.cli.options import File, Json
from roost.cli.output import emit_json, err, out, plain, print_table, table
from roost.errors import RoostError, UsageError
from roost.simulator import setting, trace
from roost.simulator.run import Conditions, SimulationResult, periods
from roost.units import format_span, parse_span

_BAR = 30


def command(
    log: Annotated[
        Path,
        typer.Argument(
            metavar="TRACE", help="An SWF log, condor_history -long or -json, a submit file or a DAG."
        ),
    ],
    file: File = None,
    boot: Annotated[str, typer.Option(metavar="SPAN", help="From a node's launch until it joins.")] = "90s",
    queue_wait: Annotated[
        str, typer.Option(metavar="SPAN", help="Until a node is granted, where its provider has a queue.")
    ] = "0s",
    spot_loss: Annotated[
        str, typer.Option(metavar="SHARE", help="Of Spot machines, the share lost each hour: 0.05 or 5%.")
    ] = "0",
    seed: Annotated[int, typer.Option(help="Decides which machines are lost, and when.")] = 0,
    runtime: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="How long each job of a submit file runs. By default 1h."),
    ] = None,
    ignore_requirements: Annotated[
        bool, typer.Option("--ignore-requirements", help="Go by the jobs' sizes alone.")
    ] = False,
    patience: Annotated[
        list[str] | None,
        typer.Option(metavar="SPAN,...", help="Also show the cost and the wait at each such patience."),
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with charts.")] = None,
    as_json: Json = False,
) -> None:
    """Work out what a job log would cost on this pool's elastic groups, and how long its jobs would wait.

    The real controller runs against a simulated pool. Nothing is started, and nothing is spent.
    """
    boot_s, loss = _seconds("--boot", boot), _share(spot_loss)
    spans = [each for given in patience or () for each in given.split(",") if each.strip()]
    patiences_s = [_seconds("--patience", each) for each in spans]
    context = Context.open(file)
    pool = context.pool
    if html and html.resolve() in (log.resolve(), context.file.resolve()):
        raise UsageError(f"--html would overwrite {html}", "Name another file.")
    if boot_s >= pool.scaling.join_timeout.total_seconds():
        raise UsageError("no node would join: --boot is not below scaling.join_timeout", "Raise that key.")
    offerings = offerings_of(context, PRINTER)
    run_s = None if runtime is None else _seconds("--runtime", runtime)
    read = read_jobs(log, context, offerings, run_s, PRINTER, match=not ignore_requirements)
    if not read.jobs:
        raise RoostError(f"{log}: holds no job that ran on a node")
    for caveat in caveats(context, read, loss):
        PRINTER.say(caveat)
    conditions = Conditions(setting.habits(pool), boot_s, loss, seed, _seconds("--queue-wait", queue_wait))
    with Progress(console=err, transient=True, disable=not err.is_terminal) as progress:
        task = progress.add_task("Simulating")
        outcomes = by_patience(
            pool,
            offerings,
            read.jobs,
            conditions,
            patiences_s,
            lambda done, total: progress.update(task, completed=done, total=total),
        )
    outcome = outcomes[conditions.habits.patience_s]
    if as_json:
        emit_json(_json(outcome, read) | {"patience": _trade(outcomes)})
    else:
        _show(outcome)
        if patiences_s:
            _show_trade(outcomes)
    if html:
        _write_page(html, log.name, outcome, pool.limits.max_cost_per_hour)


def _seconds(option: str, text: str) -> float:
    try:
        return parse_span(f"{text}s" if text.strip().isdecimal() else text).total_seconds()
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def _share(text: str) -> float:
    try:
        share = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        share = -1
    if not 0 <= share < 1:
        raise UsageError(f"--spot-loss: {text!r} is not a share below 1", "Write, say, 0.05 or 5%.")
    return share


def _json(outcome: SimulationResult, read: trace.Trace) -> dict[str, Any]:
    timeline = [period._asdict() for period in periods(outcome.timeline, 100)]
    figures = {field.name: getattr(outcome, field.name) for field in fields(outcome)}
    return {**figures, "skipped": read.skipped, "timeline": timeline}


def _facts(outcome: SimulationResult) -> list[tuple[str, str, str]]:
    ratio = f"{outcome.cost / outcome.ideal_cost:.2f} times the ideal" if outcome.ideal_cost else ""
    stuck = outcome.jobs - outcome.finished - outcome.unrunnable
    trouble = [(outcome.unrunnable, "fit no machine"), (stuck, "never finished")]
    return [
        ("Cost", f"{outcome.cost:,.2f}", ratio and f"{ratio}, {outcome.ideal_cost:,.2f}"),
        (
            "Jobs finished",
            f"{outcome.finished:,} of {outcome.jobs:,}",
            ", ".join(f"{n:,} {w}" for n, w in trouble if n),
        ),
        ("Mean wait", _span(outcome.wait_mean_s), ""),
        ("Wait, 95th percentile", _span(outcome.wait_p95_s), ""),
        ("Nodes launched", f"{outcome.nodes_launched:,}", f"{outcome.node_hours:,.1f} node-hours"),
        ("Peak cores", f"{outcome.peak_cpus:,}", ""),
        ("Evictions", f"{outcome.evictions:,}", "by lost machines" if outcome.evictions else ""),
        ("Time", _span(outcome.span_s), "from the first job"),
        *(
            ("Held back", f"{hours:,.1f} job-hours", cause)
            for cause, hours in outcome.held_back_job_hours.items()
        ),
    ]


def _show(outcome: SimulationResult) -> None:
    for label, value, note in _facts(outcome):
        out.print(f"{label:<23}{value}{f'  ({note})' if note else ''}")
    rows = periods(outcome.timeline, 14)
    most = max((row.cpus for row in rows), default=0) or 1
    cells = [
        (
            _span(row.start_s),
            f"{row.cpus:,.0f}",
            f"{row.idle_jobs:,.0f}",
            f"{row.cost:,.2f}",
            ("#" * round(_BAR * row.busy_cpus / most)).ljust(round(_BAR * row.cpus / most), "."),
        )
        for row in rows
    ]
    out.print()
    columns = ("From", "Cores", "Waiting", "Cost", "Cores: # busy, . idle or booting")
    print_table(table(columns, cells, right=columns[:4]))


def _trade(outcomes: Mapping[float, SimulationResult]) -> list[dict[str, float]]:
    names = ("cost", "finished", "wait_mean_s", "wait_p95_s", "wait_longest_s", "nodes_launched")
    return [
        {"patience_s": seconds, **{name: getattr(outcome, name) for name in names}}
        for seconds, outcome in outcomes.items()
    ]


def _show_trade(outcomes: Mapping[float, SimulationResult]) -> None:
    cells = [
        (
            _span(seconds),
            f"{each.cost:,.2f}",
            f"{each.cost / each.ideal_cost:.2f}" if each.ideal_cost else "",
            *map(_span, (each.wait_mean_s, each.wait_p95_s, each.wait_longest_s)),
        )
        for seconds, each in outcomes.items()
    ]
    out.print()
    columns = ("Patience", "Cost", "Over the ideal", "Mean wait", "95th percentile", "Longest")
    print_table(table(columns, cells, right=columns))


def _write_page(path: Path, title: str, outcome: SimulationResult, max_cost_per_hour: float | None) -> None:
    from roost.web.document import simulation_page

    try:
        path.write_text(simulation_page(title, _facts(outcome), outcome.timeline, max_cost_per_hour), "utf-8")
    except OSError as error:
        raise RoostError(f"cannot write {path}: {error.strerror}") from None
    err.print(plain(f"Wrote {path}."))


def _span(seconds: float) -> str:
    return format_span(timedelta(seconds=seconds))
