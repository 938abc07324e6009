"""How `run` and `wait` show progress and the result."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Self

import typer
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from roost.app.runs.result import Headway, RunListener, RunResult, combined
from roost.cli.listener import Printer
from roost.cli.output import emit_json, err, plain, print_findings
from roost.model.job_result import DagCounts, JobResult, JobState
from roost.units import counted, format_mib, format_span, some_of

_MOST_FAULTS_NAMED = 10


class RunPrinter(Printer, RunListener):
    """A bar on a terminal; elsewhere, a line whenever a count changes. Use it in a `with`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        # The bar must not carry a command's stdout off to stderr.
        self._live = Live(
            console=err, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._streams = {"stdout": sys.stderr if as_json else sys.stdout, "stderr": sys.stderr}
        self._shown = ""
        self._has_output = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def headway(self, headway: Headway) -> None:
        if self._has_output:
            return
        line, dag = _counts(headway), headway.dag
        left = f"  about {_span(headway.left_s)} left" if headway.left_s else ""
        if err.is_terminal:
            total = dag.total if dag else headway.done + headway.waiting + headway.running + headway.held
            bar = ProgressBar(total or 1, dag.total - dag.to_do if dag else headway.done, width=50)
            self._live.start()
            self._live.update(Group(bar, Text(f"{line}  {_span(headway.seconds):>7}{left}")), refresh=True)
        elif line != self._shown:
            err.print(f"{_span(headway.seconds):>7}  {line}{left}")
        self._shown = line

    def output(self, stream: str, data: bytes) -> None:
        self._has_output = True
        self._live.stop()
        self._streams[stream].buffer.write(data)
        self._streams[stream].flush()


def finish(results: Sequence[RunResult], as_json: bool) -> None:
    """Print, and exit as the runs call for."""
    for result in results:
        if len(results) > 1:
            err.print(f"Cluster {result.clusters[0]}:")
        _print_summary(result)
    whole = combined(results)
    if as_json:
        emit_json(whole.as_json())
    raise typer.Exit(whole.exit_status)


def _print_summary(result: RunResult) -> None:
    if result.wall_s:
        for line in _faults(result):
            err.print(plain(line))
        print_findings(result.findings, console=err)
        for line in (_outcome(result), *_use(result)):
            err.print(line)
    if result.next_step:
        err.print(plain(result.next_step))


def _counts(headway: Headway) -> str:
    line = f"waiting {headway.waiting:,}  running {headway.running:,}  done {headway.done:,}"
    line += f"  held {headway.held:,}" * bool(headway.held)
    line += f"  nodes {headway.nodes}" * (headway.nodes is not None)
    return f"{line}  DAG: {_nodes(headway.dag)}" if headway.dag else line


def _nodes(dag: DagCounts) -> str:
    others = ((dag.failed, "failed"), (dag.futile, "cannot run"))
    parts = [f"{count:,} {how}" for count, how in others if count]
    return ", ".join([f"{dag.done:,} of {counted(dag.total, 'node')} done", *parts])


def _faults(result: RunResult) -> Iterator[str]:
    alike = defaultdict(list)
    for job in result.jobs:
        stuck = (
            f"cannot run: {result.why.rstrip('.')}" if result.why and job.state is JobState.WAITING else ""
        )
        if fault := job.fault or stuck:
            alike[fault].append(job.id)
    for fault, (first, *others) in sorted(alike.items(), key=lambda pair: -len(pair[1]))[:_MOST_FAULTS_NAMED]:
        yield f"Job {first} {fault}." + (f" The same for {some_of(others)}." if others else "")
    if result.why and not result.counts[JobState.WAITING]:
        yield f"The run ended early: {result.why}."


def _outcome(result: RunResult) -> str:
    counts = result.counts
    failed = counts[JobState.FAILED] + counts[JobState.REMOVED]
    left = len(result.jobs) - counts[JobState.SUCCEEDED] - failed
    parts = [f"{counted(counts[JobState.SUCCEEDED], 'job')} succeeded"]
    parts += [f"{count:,} {how}" for count, how in ((failed, "failed"), (left, "did not finish")) if count]
    line = f"{', '.join(parts)} in {_span(result.wall_s)}."
    line += f" {result.skipped:,} had succeeded before." * bool(result.skipped)
    return f"{line} DAG: {_nodes(result.dag)}." if result.dag else line


def _use(result: RunResult) -> Iterator[str]:
    ran = [job for job in result.jobs if job.request_memory_mib and job.node]
    if ran:
        cost = f" Cost: {_money(result.cost)}." if result.cost else ""
        yield f"Memory: {_memory(ran)}. Cores: {_cores(ran)}.{cost}"
    if over := [job for job in ran if job.overused_memory]:
        worst = max(over, key=lambda job: (job.peak_memory_mib or 0) / (job.request_memory_mib or 1))
        used, asked = (format_mib(mib or 0) for mib in (worst.peak_memory_mib, worst.request_memory_mib))
        others = f" {counted(len(over) - 1, 'other job')} did too." * (len(over) > 1)
        yield f"warning: job {worst.id} used more memory than it asked for: {used}, of {asked}.{others}"
    if result.suggested_requests:
        lines = (f"`{name} = {value}`" for name, value in result.suggested_requests.items())
        yield f"Next time, ask for {' and '.join(lines)}."


def _memory(jobs: Sequence[JobResult]) -> str:
    asked = max(job.request_memory_mib or 0 for job in jobs)
    peak = max(job.peak_memory_mib or 0 for job in jobs)
    return f"asked for {format_mib(asked)}, " + (
        f"used up to {format_mib(peak)}" if peak else "too brief to measure"
    )


def _cores(jobs: Sequence[JobResult]) -> str:
    timed = [job for job in jobs if job.cpu_s is not None and job.wall_s]
    asked = f"asked for {max(job.request_cpus or 1 for job in jobs)}"
    if not timed:
        return f"{asked}, too brief to measure"
    return f"{asked}, used {sum(job.cpu_s or 0 for job in timed) / sum(job.wall_s for job in timed):.1f}"


def _money(cost: float) -> str:
    return "under 0.01" if cost < 0.01 else f"{cost:,.2f}"


def _span(seconds: float) -> str:
    return format_span(timedelta(seconds=seconds))
